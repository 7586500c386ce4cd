"""Read an Excel workbook, with each cell as the spreadsheet shows it."""

import logging
import operator
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from datetime import date, datetime, time, timedelta
from decimal import ROUND_HALF_UP, Decimal, localcontext
from fractions import Fraction
from itertools import pairwise
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError, iterparse
from zipfile import BadZipFile
from zlib import error as ZlibError  # noqa: N812

from openpyxl import load_workbook
from openpyxl.styles.numbers import BUILTIN_FORMATS
from openpyxl.utils.cell import coordinate_to_tuple
from openpyxl.utils.escape import unescape

from howsure.evals.data.files.cells import UNCOMPUTED, UNFORMATTED, TableRow

# Formats that say nothing, are ISO's, or follow the settings of whoever opens the file, as the
# built-in one for accounting does.
_NEUTRAL = re.compile(
    r"General|@|mm-dd-yy|m/d/yy h:mm|yyyy\\?-mm\\?-dd.*|\[\$-(?:F[48]00|x-sys).*|"
    + re.escape(BUILTIN_FORMATS[44]),
    re.I,
)
_TOKEN = re.compile(r'"[^"]*"|\[.*?\]|[\\_*].|General|AM/PM|E\+00|([ymdhs])\1*|.', re.I)
_CONDITION = re.compile(r"\[(<=|>=|<>|<|>|=)(-?[\d.]+)\]")
_COMPARISONS = {"<": "lt", "<=": "le", ">": "gt", ">=": "ge", "=": "eq", "<>": "ne"}
_UNSEEN = re.compile(
    rf"\*.|{_CONDITION.pattern}|\[(?:black|blue|cyan|green|magenta|red|white|yellow|color ?\d+)\]",
    re.I,
)
# A longer number after the dash asks for another calendar, or for other digits.
_CURRENCY = re.compile(r"\[\$([^-]*)(?:-(?:[\da-f]{1,5}|[a-z]{2}-[a-z]{2}))?\]", re.I)
_OTHER_LANGUAGE = re.compile(r"\[\$[^-\]]*-(?![\da-f]*09\]|en-)", re.I)
_ORDINARY = re.compile(r"(?:0|[1-9][\d,]*)(?:\.\d+)?")
_NAMED = {"mmm": "%b", "mmmm": "%B", "ddd": "%a", "dddd": "%A", "am/pm": "%p"}
_YEARS = {"y": "%y", "yy": "%y", "yyyy": "%Y"}
_SECONDS = {"[h]": 3600, "[hh]": 3600, "[m]": 60, "[mm]": 60, "[s]": 1, "[ss]": 1}

_log = logging.getLogger("howsure")


def read_sheet(
    path: Path, has_header: Callable[[Iterable[TableRow]], bool], *, as_shown: bool
) -> Iterator[TableRow]:
    """Yield the rows of the first visible sheet that has the header."""
    try:
        with path.open("rb") as file:  # given a path, openpyxl would judge the file by its name
            with warnings.catch_warnings(action="ignore"):  # about features that are not read
                book = load_workbook(file, read_only=True, data_only=True)
            with closing(book):
                sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
                fitting = [s for s in sheets if has_header(("", row) for row in _rows(s, _stored))]
                for other in fitting[1:]:
                    _log.warning("only the sheet %r is read, not %r", fitting[0].title, other.title)
                for sheet in (fitting or sheets)[:1]:
                    yield from _complete(sheet, _shown if as_shown else _stored)
    except (BadZipFile, KeyError, OSError, ParseError, ZlibError) as error:
        raise ValueError(f"it is not an xlsx workbook, or is damaged ({error})") from None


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


def _stored(cell: Any) -> Any:
    """Return a cell's value as JSON data, whatever its format."""
    if isinstance(value := cell.value, datetime) and value.time() == time():
        value = value.date()
    if isinstance(value, date | time | timedelta):
        return str(value)
    if isinstance(value, float):
        value = float(f"{value:.15g}")  # as many digits as Excel shows
        return int(value) if value.is_integer() else value
    return unescape(value).replace("\r\n", "\n") if isinstance(value, str) else value


def _shown(cell: Any) -> Any:
    """Return a cell's text where its format changes what it says, as 50% and 02134 do."""
    value = _stored(cell)
    if isinstance(cell.value, str | bool | None) or _NEUTRAL.fullmatch(code := cell.number_format):
        return value
    try:
        if isinstance(value, str):
            return _date(_section(code, 1), cell.value).strip()
        # A format may mark a negative number by colour alone, and zero by a dash.
        with localcontext(rounding=ROUND_HALF_UP):
            text = _number(_section(code, abs(value)), abs(value)).strip()
    except (ValueError, ArithmeticError):
        return f"{value}{UNFORMATTED}"
    is_same = _ORDINARY.fullmatch(text) and float(text.replace(",", "")) == abs(value)
    if is_same or not re.search(r"\d", text):
        return value
    return f"-{text}" if value < 0 else text


def _section(code: str, value: float) -> list[str]:
    """Return the tokens of the part of a format that is for a value, which is not negative."""
    sections: list[list[str]] = [[]]
    for token in _TOKEN.finditer(code):
        if token[0] == ";":
            sections.append([])
        else:
            sections[-1].append(token[0])
    if not _CONDITION.search(code):
        return sections[2 if value == 0 and len(sections) > 2 and "@" not in sections[2] else 0]
    for tokens in sections:
        test = _CONDITION.search("".join(tokens))
        if not test or getattr(operator, _COMPARISONS[test[1]])(value, float(test[2])):
            return tokens
    raise ValueError(code)


def _literal(token: str) -> str:
    """Return what a token shows that is no field. One that is not known is never passed over."""
    if _UNSEEN.fullmatch(token):
        return ""
    if currency := _CURRENCY.fullmatch(token):
        return currency[1]
    if token[0] == "[" or (token.isascii() and token[0].isalnum()) or token in "#?@":
        raise ValueError(token)
    return {'"': token[1:-1], "\\": token[1:], "_": " "}.get(token[0], token)


def _number(tokens: list[str], value: float) -> str:
    """Put a number's digits in the places of a format, among its other text."""
    places = [at for at, token in enumerate(tokens) if token in ("0", "#", "?", "General", "E+00")]
    code = "".join(token for token in tokens if token in ("0", "#", "?", ".", ",", "/", "E+00"))
    thousands = len(re.findall(r",(?=,*(?:\.|$))", code))  # a comma after the digits divides
    number = Decimal(str(value)) * 100 ** tokens.count("%") / 1000**thousands
    whole_code, _, decimal_code = code.replace(",", "").partition(".")
    if any(token == "," and last not in "0#?," for last, token in pairwise([" ", *tokens])):
        raise ValueError(code)
    if "General" in tokens:
        parts = [f"{value:.10g}"]
    elif fraction := re.fullmatch(r"#\?+/(\?+)", code):
        whole, rest = divmod(Fraction(number).limit_denominator(10 ** len(fraction[1]) - 1), 1)
        part = f"{rest.numerator:{len(fraction[1])}}/{rest.denominator}"
        return f"{whole or ''} {part}" if rest else str(whole)
    elif scientific := re.fullmatch(r"0\.?(0*)E\+00", code):
        return f"{float(f'{number:.{len(scientific[1])}E}'):.{len(scientific[1])}E}"
    elif not re.fullmatch(r"(?:[0#?]+(?:,[0#?]+)*(?:\.[0#?]*)?,*)?", code):
        raise ValueError(code)
    else:
        digits, _, decimals = f"{number:.{len(decimal_code)}f}".partition(".")
        digits = digits.lstrip("0").zfill(len(whole_code.lstrip("#?")))
        if re.search(r",[0#?]", code):
            digits = re.sub(r"\B(?=(\d{3})+$)", ",", digits)
        # Each place takes one digit, and the first takes all that have no place.
        first = max(len(digits) - len(whole_code) + 1, 0)
        parts = [""] * (len(whole_code) - len(digits) - 1) + [digits[:first], *digits[first:]]
        parts += decimals.rstrip("0").ljust(len(decimal_code.rstrip("#?")), "0")
    filled = dict.fromkeys(places, "") | dict(zip(places, parts, strict=False))
    shown = ((at, token) for at, token in enumerate(tokens) if token != ",")
    return "".join(filled[at] if at in filled else _literal(token) for at, token in shown)


def _date(tokens: list[str], value: datetime | time | timedelta) -> str:
    """Write a date, a time or a duration by a format."""
    start = datetime(1899, 12, 31)  # Excel's day 0
    if isinstance(value, time):
        value = datetime.combine(start, value)
    moment = start + value if isinstance(value, timedelta) else value
    codes = [token.lower() for token in tokens]
    kinds = [code.lstrip("[")[0] if re.match(r"\[[hms]+\]|[ymdhs]", code) else "" for code in codes]
    if {"h", "s"} & {*kinds}:
        moment += timedelta(seconds=0.5)  # a time is rounded to the second, and a date is not
    if _NAMED.keys() & codes and _OTHER_LANGUAGE.search("".join(codes)):
        raise ValueError(codes)
    hour = (moment.hour - 1) % 12 + 1 if "am/pm" in codes else moment.hour
    fields = {"d": moment.day, "h": hour, "s": moment.second}
    text = ""
    for at, code in enumerate(codes):
        # An m is the minute after an hour or before a second, and otherwise the month.
        is_minute = "".join(kinds[:at]).endswith("h") or "".join(kinds[at + 1 :]).startswith("s")
        fields["m"] = moment.minute if is_minute else moment.month
        if directive := (_NAMED | _YEARS).get(code):
            text += moment.strftime(directive)
        elif code in _SECONDS:
            text += f"{(moment - start) // timedelta(seconds=_SECONDS[code]):0{len(code) - 2}}"
        elif code[0] in fields and len(code) <= 2:
            text += f"{fields[code[0]]:0{len(code)}}"
        else:
            text += _literal(tokens[at])
    return text
