"""Read one cell: a blank, a list, or a number with either decimal mark."""

import ast
import json
import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

Entry = dict[str, Any]
Entries = Iterator[tuple[str, Entry]]
"""Each entry, after the words that tell a person where it is."""


_STRING = r"'(?:[^'\\]|\\.)*'" r'|"(?:[^"\\]|\\.)*"'
_ARRAY = re.compile(rf"\[(?:{_STRING})(?:\s+(?:{_STRING}))+\]")
_FIGURE = re.compile(r"(?P<before>[^\d.,]{0,4})(?P<digits>\d[\d.,]*\d)(?P<after>[^\d.,]{0,8})")
_EITHER = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_BY_MARK = {
    ".": re.compile(r"\d+\.\d+|\d{1,3}(?:,\d{3})+(?:\.\d+)?"),
    ",": re.compile(r"\d+,\d+|\d{1,3}(?:\.\d{3})+(?:,\d+)?"),
}
_ACCOUNTING = re.compile(r"\((\D?\d[\d., ]*\D{0,2})\)|(\d[\d., ]*)-")


def is_blank(cell: Any) -> bool:
    """Say whether a cell holds nothing that can be seen."""
    return cell is None or (isinstance(cell, str) and not trim(cell))


def trim(text: str) -> str:
    """Strip white space and invisible marks from the ends of a cell."""
    return text.strip().strip("\ufeff\u200b\u200e\u200f\x1a\0").strip()


def as_list(cell: Any) -> list[Any] | None:
    """Return a list, or one that is written as JSON or as pandas or NumPy write it."""
    if isinstance(cell, str) and cell.startswith("[") and cell.endswith("]"):
        if _ARRAY.fullmatch(cell):  # Python would read ['a' 'b'] as the one item "ab"
            cell = f"[{','.join(re.findall(_STRING, cell))}]"
        for parse in (json.loads, ast.literal_eval):
            with (
                suppress(ValueError, SyntaxError, TypeError, RecursionError),
                warnings.catch_warnings(action="ignore"),
            ):
                return as_list(parse(cell))
    return cell if isinstance(cell, list) else None


def as_texts(cell: Any) -> list[str] | None:
    """Return a list of strings. [2, 5] is none: it may be an interval or a program's output."""
    listed = as_list(cell)
    return listed if listed is not None and all(isinstance(x, str) for x in listed) else None


def as_items(cell: Any) -> list[Any]:
    """Return the items of a cell whose role or type leaves no doubt that a bar separates them."""
    if (items := as_list(cell)) is None:
        items = cell.strip("|").split("|") if isinstance(cell, str) else [cell]
    return [trim(item) if isinstance(item, str) else item for item in items]


def as_alternatives(text: str) -> list[str]:
    """Split free text at its bars, unless they are those of a pipe, |x|, a||b or P(A|B)."""
    parts = text.split("|")
    return parts if all(map(_stands_alone, parts)) else [text]


def _stands_alone(part: str) -> bool:
    is_closed = all(part.count(left) == part.count(right) for left, right in ("()", "[]", "{}"))
    return bool(part) and part == part.strip() and is_closed and "\\" not in part


def decimal_marks(cells: Iterable[Any]) -> set[str]:
    """Return the decimal marks that some cells show beyond doubt."""
    figures = (_FIGURE.fullmatch(cell.strip()) for cell in cells if isinstance(cell, str))
    digits = [f["digits"] for f in figures if f and not _EITHER.fullmatch(f["digits"])]
    return {mark for mark, form in _BY_MARK.items() if any(map(form.fullmatch, digits))}


def with_point(text: str, mark: str | None) -> str:
    """Rewrite a number that can be read two ways, such as 1,250, by the file's decimal mark.

    Raises:
        ValueError: If it is such a number and the mark is not known.
    """
    figure = _FIGURE.fullmatch(text)
    if not figure or not _EITHER.fullmatch(digits := figure["digits"]):
        return text
    whole, decimal = re.sub("[.,]", "", digits), digits.replace(",", ".")
    if mark is None:
        raise ValueError(
            f"{text!r} could be {whole} or a decimal; write {whole}, or {digits}0 for the decimal"
        )
    return f"{figure['before']}{decimal if mark in digits else whole}{figure['after']}"


def with_sign(text: str) -> str:
    """Rewrite an accountant's negative number, (5) or 5-, with its sign in front."""
    negative = _ACCOUNTING.fullmatch(text)
    return f"-{negative[1] or negative[2]}" if negative else text
