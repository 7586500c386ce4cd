"""Read an Excel workbook, with each cell as the spreadsheet shows it."""

import logging
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, suppress
from datetime import date, datetime, time, timedelta
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError, iterparse
from zipfile import BadZipFile
from zlib import error as ZlibError  # noqa: N812

from howsure.evals.data.files.cells import Entries
from howsure.evals.data.files.columns import Anchor, Roles
from howsure.evals.data.files.read import HEAD, TableRow, filled, read_table

UNCOMPUTED = "#UNCOMPUTED!"
"""Stands for a formula that was saved without its value."""

_log = logging.getLogger("howsure")
# Formats that say nothing, are ISO's, or follow the settings of whoever opens the file.
_NEUTRAL = re.compile(
    r"General|@|mm-dd-yy|m/d/yy h:mm|yyyy\\?-mm\\?-dd.*|\[\$-(?:F[48]00|x-sys).*", re.I
)
_ORDINARY = re.compile(r"(?:0|[1-9][\d,]*)(?:\.\d+)?")


def read_workbook(path: Path, roles: Roles) -> Entries:
    """Yield the entries of the first visible sheet that has a question column."""
    from openpyxl import load_workbook

    with ExitStack() as stack:
        # Given a path, openpyxl would judge the file by its name.
        file = stack.enter_context(path.open("rb"))
        try:
            with warnings.catch_warnings(action="ignore"):  # about features that are not read
                book = load_workbook(file, read_only=True, data_only=True)
            stack.enter_context(closing(book))
            sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            fitting = [sheet for sheet in sheets if _has_header(sheet, roles)]
            for other in fitting[1:]:
                _log.warning("only the sheet %r is read, not %r", fitting[0].title, other.title)
            for sheet in (fitting or sheets)[:1]:
                # A confidence is compared with a threshold, so it needs all its digits.
                read = plain if isinstance(roles, Anchor) else shown
                yield from read_table(_complete(sheet, read), roles, ragged=True)
        except (BadZipFile, KeyError, OSError, ParseError, ZlibError) as error:
            raise ValueError(f"it is not an xlsx workbook, or is damaged ({error})") from None


def _has_header(sheet: Any, roles: Roles) -> bool:
    lines = (("", cells) for cells in _rows(sheet, plain))
    return any(roles.fit(cells) for _, cells in islice(filled(lines), HEAD))


def _rows(sheet: Any, read: Callable[[Any], Any]) -> Iterator[list[Any]]:
    sheet.reset_dimensions()  # some programs record too small a size, which would hide rows
    return ([read(cell) for cell in row] for row in sheet.iter_rows())


def _complete(sheet: Any, read: Callable[[Any], Any]) -> Iterator[TableRow]:
    """Yield the rows, with a merged cell's value in each of its rows and lost formulas marked."""
    merged, uncomputed = _survey(sheet)
    running: dict[int, tuple[int, Any]] = {}
    for number, cells in enumerate(_rows(sheet, read), start=1):
        extra = {column: value for column, (last, value) in running.items() if number <= last}
        extra |= dict.fromkeys(uncomputed.get(number, ()), UNCOMPUTED)
        cells += [None] * (max(extra, default=-1) + 1 - len(cells))
        for column, value in extra.items():
            cells[column] = value
        for column, last in merged.get(number, ()):
            running[column] = (last, cells[column] if column < len(cells) else None)
        yield f"row {number}", cells


def _survey(sheet: Any) -> tuple[dict[int, list[tuple[int, int]]], dict[int, list[int]]]:
    """Find, by row, what openpyxl's streaming reader shows only as empty cells."""
    from openpyxl.utils.cell import coordinate_to_tuple

    merged: dict[int, list[tuple[int, int]]] = {}
    uncomputed: dict[int, list[int]] = {}
    with sheet._get_source() as source:
        for _, element in iterparse(source):
            tag = element.tag.rpartition("}")[2]
            if tag == "mergeCell":
                first, _, last = element.get("ref", "").partition(":")
                row, column = coordinate_to_tuple(first)
                end = coordinate_to_tuple(last or first)[0]
                merged.setdefault(row, []).append((column - 1, end))
            elif tag == "c" and element.find("{*}f") is not None and element.get("r"):
                if not element.findtext("{*}v") and element.get("t") != "str":
                    row, column = coordinate_to_tuple(element.get("r", ""))
                    uncomputed.setdefault(row, []).append(column - 1)
            elif tag == "row":
                element.clear()
    return merged, uncomputed


def plain(cell: Any) -> Any:
    """Return a cell's value as JSON data, whatever its format."""
    from openpyxl.utils.escape import unescape

    if isinstance(value := cell.value, datetime) and value.time() == time():
        value = value.date()
    if isinstance(value, date | time | timedelta):
        return str(value)
    if isinstance(value, float):
        value = float(f"{value:.15g}")  # as many digits as Excel shows
        return int(value) if value.is_integer() else value
    return unescape(value).replace("\r\n", "\n") if isinstance(value, str) else value


def shown(cell: Any) -> Any:
    """Return a cell's text where its format changes what it says, as 50% and 02134 do."""
    value = plain(cell)
    if isinstance(cell.value, str | bool | None) or _NEUTRAL.fullmatch(cell.number_format):
        return value
    with suppress(ValueError, LookupError, ArithmeticError):  # a format that fails is passed over
        if isinstance(value, str):
            code = re.sub(r"(?i)(?<=[dmy])\.", r"\\.", cell.number_format)  # no decimal point
            return _formatter().format(code, cell.value).strip()
        # A format may mark a negative number by colour alone, and zero by a dash.
        text = _formatter().format(cell.number_format, abs(value)).strip()
        is_same = _ORDINARY.fullmatch(text) and float(text.replace(",", "")) == abs(value)
        if not is_same and re.search(r"\d", text):
            return f"-{text}" if value < 0 else text
    return value


@cache
def _formatter() -> Any:
    from ssf import SSF

    return SSF(errors="raise", locale="en-US")
