"""Read the entries of a CSV, TSV, JSON, JSON Lines or xlsx file."""

import codecs
import csv
import json
import logging
import math
import re
import sqlite3
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain, filterfalse, islice
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import chardet

from howsure.evals.data.files.cells import Entries, Entry, TableRow, is_blank, trim
from howsure.evals.data.files.columns import Roles, fold

_OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an old .xls workbook, or one with a password",
    b"PAR1": "a Parquet file",
    b"\x1f\x8b": "compressed",
    b"%PDF": "a PDF",
}
_JSON = (".json", ".jsonl", ".ndjson")
_USUAL = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
# Given all the code pages that it knows, chardet misreads short Windows-1252 files. These are
# enough for it to tell other scripts from that one, though not always from each other.
_OTHERS = ("cp1250", "cp1251", "cp1253", "cp1254", "cp932", "gb18030")
_REMEDY = "save it as UTF-8, or name its encoding with --encoding"

_log = logging.getLogger("howsure")
_GAP = re.compile(r"[\s,\ufeff\x1a\x1e]*")
_HEAD = 50  # how many rows that are not blank are searched for the header
_FENCE = re.compile(r"```\w*")  # around a table that was copied from a chat
_SEPARATORS = (",", "\t", ";", "|")
_NO_SEPARATOR = "\x1f"
_LONGEST_CELL = 2**31 - 1


class Contents(NamedTuple):
    """A file's entries, and what its format tells about their cells.

    Attributes:
        is_table: Whether the format has no lists, so that a cell's text must stand for one.
        decimal_mark: The mark to presume, or `None` where a comma is as likely as a point.
    """

    entries: Entries
    is_table: bool = True
    decimal_mark: str | None = "."


def read_records(path: Path, column: str | None, *, encoding: str | None = None) -> Entries:
    """Return the entries of a file that holds no questions. Its header is found by `column`."""
    # A confidence is compared with a threshold, so it needs the digits that its format hides.
    return read_file(path, Roles({"question": column or ""}), encoding, as_shown=False).entries


def read_file(path: Path, roles: Roles, encoding: str | None, *, as_shown: bool = True) -> Contents:
    """Read a file by its content, whatever its name. A table's header is the row that fits."""
    with path.open("rb") as file:
        magic = file.read(4)
    if magic == b"PK\x03\x04":
        from howsure.evals.data.files.xlsx import read_sheet  # openpyxl is slow to import

        def has_header(rows: Iterable[TableRow]) -> bool:
            return any(roles.fit(cells) for _, cells in islice(_filled(rows), _HEAD))

        rows = read_sheet(path, has_header, as_shown=as_shown)
        return Contents(_read_table(rows, roles, ragged=True))
    for start, kind in _OTHER_FORMATS.items():
        if magic.startswith(start):
            raise ValueError(f"it is {kind}; save it as CSV, TSV, JSON, JSON Lines or xlsx")
    with open_text(path, encoding := encoding or _find_encoding(path)) as text:
        opening = "".join(text.read(4096).split())
        if opening.startswith(('{"', "[{")) or path.suffix.lower() in _JSON:
            return Contents(_unwrap(read_json(path, encoding), roles), is_table=False)
        separator = _find_separator(text, roles)
        quoted = separator not in ("\t", _NO_SEPARATOR) or _uses_quoting(text, separator)

    def entries() -> Entries:
        with open_text(path, encoding) as text:
            yield from _read_table(split_lines(text, separator, quoted=quoted), roles)

    return Contents(entries(), decimal_mark=None if separator == ";" else ".")


def _find_encoding(path: Path) -> str:
    """Return a file's encoding, and warn if it is not UTF-8. An unusual one must be named."""
    with path.open("rb") as file:
        blocks = iter(partial(file.read, 4096), b"")
        # The first accent may come late, and a stretch of ASCII tells nothing.
        sample = b"".join([next(blocks, b""), *islice(filterfalse(bytes.isascii, blocks), 16)])
    candidates = _USUAL + _OTHERS
    found = chardet.detect(sample, include_encodings=candidates, compat_names=False)["encoding"]
    if found is None or found in ("ascii", "utf-8", "utf-8-sig"):
        return "utf-8"
    if found not in _USUAL:
        raise ValueError(f"it is not UTF-8 throughout, and may be {found}; {_REMEDY}")
    _log.warning("%s is read as %s; if that is wrong, %s", path.name, found, _REMEDY)
    return found


@contextmanager
def open_text(path: Path, encoding: str | None = None) -> Iterator[TextIO]:
    """Open a file with every line end as a line feed. A byte that does not decode is an error."""
    encoding = encoding or _find_encoding(path)
    try:
        codec = codecs.lookup(encoding).name
    except LookupError:
        raise ValueError(f"unknown encoding {encoding!r}; use a name such as cp1251") from None
    try:
        with path.open(encoding="utf-8-sig" if codec == "utf-8" else codec) as file:
            yield file
    except UnicodeDecodeError as error:
        near = error.object[max(error.start - 20, 0) : error.end + 20]
        raise ValueError(f"it is not {encoding} text at {near!r}; {_REMEDY}") from None


def read_json(path: Path, encoding: str | None = None) -> Entries:
    """Yield the objects of an array, or those that follow one another, however they are laid out.

    Raises:
        ValueError: If the JSON is broken, or an item is no object. The message names the line.
    """
    with open_text(path, encoding) as file:
        for number, (line, value) in enumerate(_values(file), start=1):
            place = f"line {line}" if line == number else f"line {line} (record {number})"
            if not isinstance(value, dict):
                raise ValueError(f"{place}: expected a JSON object, not {value!r:.60}")
            yield place, value


def _unwrap(entries: Entries, roles: Roles) -> Entries:
    """Look inside a wrapper such as {"data": [...]}."""
    for place, entry in entries:
        lists = [
            value
            for value in entry.values()
            if isinstance(value, list) and value and isinstance(value[0], dict)
            if roles.fit(value[0])
        ]
        own = (key for key, value in entry.items() if not any(value is held for held in lists))
        if len(lists) != 1 or roles.fit(own):
            yield place, entry
            continue
        for number, item in enumerate(lists[0], start=1):
            if not isinstance(item, dict):
                raise ValueError(f"record {number}: expected a JSON object, not {item!r:.60}")
            yield f"record {number}", item


def _values(file: TextIO) -> Iterator[tuple[int, Any]]:
    text, at, line, in_array = "", 0, 1, False
    while True:
        gap = _GAP.match(text, at)
        start = gap.end() if gap else at
        line, at = line + text.count("\n", at, start), start
        if text[at : at + 1] == ("]" if in_array else "["):
            at, in_array = at + 1, not in_array
            continue
        try:
            value, end = _DECODER.raw_decode(text, at)
        except json.JSONDecodeError as error:
            # The value may merely go on past what has been read.
            if more := file.read(max(1 << 16, len(text) - at)):
                text, at = text[at:] + more, 0
                continue
            if at == len(text) and not in_array:
                return
            reason = "the file ends too soon" if error.pos >= len(text.rstrip()) else error.msg
            reason = reason.removesuffix(" at").removesuffix(" starting")
            raise ValueError(f"line {line}: this record is not valid JSON ({reason})") from None
        except (ValueError, RecursionError) as error:
            raise ValueError(f"line {line}: {error}") from None
        yield line, value
        line, at = line + text.count("\n", at, end), end


def _object(pairs: list[tuple[str, Any]]) -> Entry:
    entry: Entry = {}
    for key, value in pairs:
        if entry.setdefault(key, value) != value:
            raise ValueError(f"the key {key!r} is given twice")
    return entry


def _finite(text: str) -> float | None:
    """Read NaN, which pandas and Python write for a missing value, as one."""
    return number if math.isfinite(number := float(text)) else None


_DECODER = json.JSONDecoder(object_pairs_hook=_object, parse_float=_finite, parse_constant=_finite)


def _filled(lines: Iterable[TableRow]) -> Iterator[TableRow]:
    """Leave out the rows that hold nothing."""
    for place, cells in lines:
        if _count(cells) and not (len(cells) == 1 and _FENCE.fullmatch(str(cells[0]))):
            yield place, cells


def _read_table(lines: Iterable[TableRow], roles: Roles, *, ragged: bool = False) -> Entries:
    """Yield the rows below the header. Only if `ragged` may a row be wider than the header."""
    rest = _filled(lines)
    head = list(islice(rest, _HEAD))
    if not head:
        return
    # A title such as "Questions" fits too, but stands alone in its row.
    fits = [(roles.fit(cells), _count(cells) > 1) for _, cells in head]
    if not max(fits)[0]:
        raise roles.missing("question", max((cells for _, cells in head[:5]), key=_count))
    start = fits.index(max(fits))
    header = head[start][1]
    wide = [(place, cells) for place, cells in head[:start] if _count(cells) >= _count(header)]
    if wide and _is_data(header, len(wide), head[start + 1 :], roles):
        raise roles.missing("question", wide[0][1])
    for place, _ in wide:
        _log.warning("%s is above the header, so it is taken for a title", place)
    names, folded = _names(header), [fold(cell) for cell in header if not is_blank(cell)]
    warned = ragged
    for place, cells in chain(head[start + 1 :], rest):
        shown = [cell for cell in cells if not is_blank(cell)]
        if fold(shown[0]) in folded and sorted(map(fold, shown)) == sorted(folded):
            header, names = cells, _names(cells, like=names)  # files that were joined end to end
            continue
        if not ragged and _count(cells[len(header) :]):
            raise ValueError(
                f"{place} has {len(cells)} cells, but the header has {len(header)}; "
                "put quotes around text that holds the separator"
            )
        if not warned and len(cells) <= max(names):
            _log.warning("%s has fewer cells than the header; the last are taken as empty", place)
            warned = True
        entry = {name: cells[at] if at < len(cells) else None for at, name in names.items()}
        unnamed = ((at, cell) for at, cell in enumerate(cells) if at not in names)
        yield place, entry | {f"column {at + 1}": c for at, c in unnamed if not is_blank(c)}


def _is_data(header: Sequence[Any], above: int, below: Iterable[TableRow], roles: Roles) -> bool:
    """Tell a header from a row of another table that has a label such as "question" in it."""
    if roles.named.get("question") or roles.fit(header) > 1 or _count(header) == 1:
        return False
    own = set(map(fold, header))
    return above > 2 or any(roles.fit(cells) and set(map(fold, cells)) != own for _, cells in below)


def _count(cells: Sequence[Any]) -> int:
    return sum(not is_blank(cell) for cell in cells)


def _names(header: Sequence[Any], like: dict[int, str] | None = None) -> dict[int, str]:
    """Name the columns by position, numbering a repeated name and keeping an earlier spelling."""
    spellings = {fold(name): name for name in reversed((like or {}).values())}
    names: dict[int, str] = {}
    for at, cell in enumerate(header):
        if not is_blank(cell):
            name = base = spellings.get(fold(cell), trim(str(cell)))
            number = 1
            while name in names.values():
                number += 1
                name = f"{base} ({number})"
            names[at] = name
    return names


def _find_separator(file: TextIO, roles: Roles) -> str:
    """Return the separator that makes the best header."""
    ranks = {}
    for separator in _SEPARATORS:
        head = islice(_filled(split_lines(file, separator, quoted=True, strict=False)), _HEAD)
        ranks[separator] = max(((roles.fit(row), len(row)) for _, row in head), default=(0, 0))
    best = max(ranks, key=ranks.__getitem__)
    # In a list of questions with no other column, a comma is part of the question.
    return _NO_SEPARATOR if ranks[best][1] == 1 else best


def read_exactly(path: Path, column: str) -> Iterator[dict[str, str]]:
    """Yield rows with every space and line end of their cells, for a file that is written back."""
    with open_text(path) as file:
        separator = _find_separator(file, Roles({"question": column}))
        with path.open(encoding=file.encoding, newline="") as exact:
            reader = csv.DictReader(exact, delimiter=separator, restval="", strict=True)
            if len(headers := reader.fieldnames or []) > len({*headers}):
                raise ValueError("two of its columns have the same header")
            for row in reader:
                if None in row:
                    raise ValueError(f"line {reader.line_num} has more cells than the header")
                yield row


def split_lines(
    file: TextIO, separator: str, *, quoted: bool, strict: bool = True
) -> Iterator[TableRow]:
    """Yield each row's cells, with the line that it starts on."""
    file.seek(0)
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    reader = csv.reader(
        file,
        delimiter=separator,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=strict,
    )
    start = 1
    try:
        for cells in reader:
            yield f"line {start}", cells
            start = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f"line {start}: a quote is not closed, or is not doubled inside a cell ({error})"
        ) from None


def _uses_quoting(file: TextIO, separator: str) -> bool:
    """Tell a spreadsheet's TSV from a program's, where a quote is text and must not join rows."""
    with suppress(ValueError):
        rows = sum(1 for _ in _filled(split_lines(file, separator, quoted=True)))
        widths, lines = set(), 0
        for _, cells in _filled(split_lines(file, separator, quoted=False)):
            widths.add(len(cells))
            lines += 1
        return rows == lines or len(widths) > 1 or widths == {1}
    return False


class Spool:
    """A copy of the entries, so that a long run needs no memory for them and sees no edits.

    The file has no name, so that even a killed process leaves none of the user's data behind.
    """

    def __init__(self, entries: Entries) -> None:
        self._db = sqlite3.connect("", check_same_thread=False, cached_statements=0)
        weakref.finalize(self, self._db.close)
        self._db.executescript("CREATE TABLE entries (place, entry); CREATE TABLE ids (id UNIQUE)")
        self.headers: dict[str, None] = {}
        self.size = 0
        for place, entry in entries:
            try:
                record = (place, json.dumps(entry, ensure_ascii=False))
                self._db.execute("INSERT INTO entries VALUES (?, ?)", record)
            except UnicodeEncodeError:
                raise ValueError(f"{place}: the text holds half of a Unicode character") from None
            self.headers |= dict.fromkeys(entry)
            self.size += 1
        if not self.size:
            raise ValueError("it has no rows")

    def __iter__(self) -> Entries:
        for place, entry in self._db.execute("SELECT * FROM entries ORDER BY rowid"):
            yield place, json.loads(entry)

    def add_id(self, id: str) -> bool:
        """Note a row's id, and say whether it is new."""
        return bool(self._db.execute("INSERT OR IGNORE INTO ids VALUES (?)", [id]).rowcount)
