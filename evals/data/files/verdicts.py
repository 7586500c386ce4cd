"""The column that says whether each existing answer is right."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from howsure.evals.data.files.entries import Entry
from howsure.evals.data.files.headers import PERHAPS_GOLD, fold
from howsure.evals.data.files.tables import is_blank
from howsure.parsers.text import lexicon

FLAGS = {"1": True, "1.0": True, "y": True, "t": True, "wahr": True, "vrai": True}
FLAGS |= {"0": False, "0.0": False, "n": False, "f": False, "falsch": False, "faux": False}
"""How spreadsheets write a truth value."""

_HEADERS = ("correct", "iscorrect")
_VERDICTS = {
    **FLAGS,
    **lexicon.TRUTH_WORDS,
    **dict.fromkeys([*lexicon.YES, "right"], True),
    **dict.fromkeys([*lexicon.NO, "wrong"], False),
}


def as_verdict(cell: Any) -> bool | None:
    """Return what a cell says, if the whole of it is a yes or a no."""
    return _VERDICTS.get(str(cell).strip().casefold())


def verdict_column(
    found: Mapping[str, Sequence[str]], headers: Sequence[str], entries: Iterable[Entry]
) -> str | None:
    """Return the column headed `correct`, unless it or another one may hold the gold.

    Beside answers that are themselves a yes or a no, it could as well be the right answer.
    """
    header = next((header for header in headers if fold(header) in _HEADERS), None)
    if header is None or found["gold"] or any(fold(each) in PERHAPS_GOLD for each in headers):
        return None
    labels, answers = Counter[bool](), Counter[bool]()
    for entry in entries:
        for tally, names in ((labels, [header]), (answers, found["answer"])):
            cells = (entry[name] for name in names if not is_blank(entry.get(name)))
            tally.update(as_verdict(cell) is not None for cell in cells)
    return header if labels[True] > labels[False] and answers[False] > answers[True] else None
