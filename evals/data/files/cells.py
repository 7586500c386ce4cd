"""Read one cell: a blank, an error, a list, a verdict, or a number with either decimal mark."""

import ast
import json
import re
import unicodedata
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from howsure.parsers.text import lexicon

TableRow = tuple[str, Sequence[Any]]
Entry = dict[str, Any]
Entries = Iterator[tuple[str, Entry]]
"""Each entry, after the words that tell a person where it is."""


UNCOMPUTED = "#UNCOMPUTED!"
"""Stands for a formula that was saved without its value."""
UNFORMATTED = " #FORMAT!"
"""Follows the stored value of a workbook's cell whose format cannot be shown."""

FLAGS = {"1": True, "1.0": True, "y": True, "t": True, "wahr": True, "vrai": True}
FLAGS |= {"0": False, "0.0": False, "n": False, "f": False, "falsch": False, "faux": False}
"""How spreadsheets write a truth value."""
_VERDICTS = {
    **FLAGS,
    **lexicon.TRUTH_WORDS,
    **dict.fromkeys([*lexicon.YES, "right"], True),
    **dict.fromkeys([*lexicon.NO, "wrong"], False),
}
_SPREADSHEET_ERROR = re.compile(r"#(?:N/A|NAME\?|(?:REF|VALUE|DIV/0|NUM|NULL|SPILL|CALC)!)")
_STRING = r"'(?:[^'\\]|\\.)*'" r'|"(?:[^"\\]|\\.)*"'
# NumPy prints no comma between items, and Python would read ['a' 'b'] as the one item "ab".
_ITEM_END = re.compile(rf"({_STRING}|[\]}})]|None|nan)(\s+(?=['\"\[{{]|array\(|None|nan))?")
_SHORTENED = re.compile(  # NumPy leaves out the middle of a long array
    r"""(?:(?:[\[{].*?)?array\()?\[['"{].*['"}],?\s+\.\.\.,?\s+['"{]""", re.S
)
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


def checked(value: Any, role: str, *, is_code: bool = False) -> Any:
    """Return a cell's value, trimmed, unless it is a spreadsheet's error or was not saved whole."""
    if isinstance(value, list):
        return [checked(item, role, is_code=is_code) for item in value]
    if not isinstance(value, str):
        return value
    check_saved(value, role)
    if _SPREADSHEET_ERROR.fullmatch(text := trim(value)):
        raise ValueError(f"the {role} is the spreadsheet error {text}")
    if is_code:  # its indentation counts, but one space is that after a comma
        indent = value[: value.index(text)].rpartition("\n")[2]
        return indent + text if indent.isspace() and indent != " " else text
    if "..." in text and _SHORTENED.match(text):
        raise ValueError(f"the {role} is an array that was shortened with ...; save it as JSON")
    return unicodedata.normalize("NFC", text).replace("\xa0", " ")


def check_saved(cell: Any, role: str) -> None:
    """Refuse a workbook's cell of which it is not known what it shows."""
    if cell == UNCOMPUTED:
        raise ValueError(f"the {role} is a formula with no value; recalculate and save the file")
    if isinstance(cell, str) and cell.endswith(UNFORMATTED):
        raise ValueError(
            f"the {role} {cell.removesuffix(UNFORMATTED)} has a format that howsure cannot show; "
            "save the sheet as CSV, or enter the cell as text"
        )


def as_verdict(cell: Any) -> bool | None:
    """Return what a cell says, if the whole of it is a yes or a no."""
    return _VERDICTS.get(str(cell).strip().casefold())


def parsed(cell: Any) -> Any:
    """Return a list or an object as JSON, Python or pandas writes it, or else the cell."""
    if isinstance(cell, str) and (cell[:1] + cell[-1:] in ("[]", "{}") or cell[:7] == "array(["):
        for parse in (json.loads, _python_value):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                return value if isinstance(value := parse(cell), list | dict) else cell
    return cell


def _python_value(text: str) -> Any:
    text = _ITEM_END.sub(lambda end: f"{end[1]}," if end[2] else end[1], text)
    with warnings.catch_warnings(action="ignore"):  # about backslashes
        return ast.literal_eval(_WithoutNumPy().visit(ast.parse(text, mode="eval")))


class _WithoutNumPy(ast.NodeTransformer):
    """Puts their content in the place of `array([...], dtype=object)` and `np.str_(...)`."""

    def visit_Call(self, node: ast.Call) -> Any:
        is_numpy = node.args and re.fullmatch(r"array|np\.\w+", ast.unparse(node.func))
        return self.visit(node.args[0]) if is_numpy else node

    def visit_Name(self, node: ast.Name) -> Any:
        return ast.Constant(None) if node.id == "nan" else node


def as_list(cell: Any) -> list[Any] | None:
    """Return the list that a cell holds, if it holds one."""
    return value if isinstance(value := parsed(cell), list) else None


def as_texts(cell: Any) -> list[str] | None:
    """Return a list of strings. [2, 5] is none: it may be an interval or a program's output."""
    if (listed := as_list(cell)) is None:
        return None
    texts = [item for item in listed if item is not None] or listed
    return texts if all(isinstance(item, str) for item in texts) else None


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


def decimal_mark(cells: Iterable[Any], usual: str | None) -> str | None:
    """Return the mark that some cells show beyond doubt, or else the usual one; `None` if both."""
    figures = (_FIGURE.fullmatch(cell.strip()) for cell in cells if isinstance(cell, str))
    numbers = (f["digits"] for f in figures if f and not _EITHER.fullmatch(f["digits"]))
    marks = {mark for digits in numbers for mark in _BY_MARK if _BY_MARK[mark].fullmatch(digits)}
    return None if len(marks) > 1 else next(iter(marks), usual)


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
