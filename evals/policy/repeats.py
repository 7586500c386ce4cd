"""Notice rows that are no new evidence. Counted again, they would overstate a certificate."""

from collections.abc import Mapping
from itertools import groupby
from typing import Any

from howsure._question import Question
from howsure.evals.data.files.headers import NAMES, usual_names

_ASKED = {name for role in ("question", "context", "choices") for name in NAMES[role]}
_BLANKS = ("", "None", "nan")
_STRETCH = 16  # runs of equal rows; so many do not come again in the same order by chance


class Repeats:
    """The rows seen so far.

    A row that has an earlier one's id and all its cells is a copy. Without an id, that is not
    certain, since traffic repeats itself too.
    """

    def __init__(self) -> None:
        self._identified: set[int] = set()
        self._rows: list[int] = []
        self._questions: list[int] = []
        self._copies = 0

    def is_new(self, cells: Mapping[Any, Any], question: Question | None = None) -> bool:
        """Take note of a row, and say whether it should count. Its cells may hold its question."""
        names = usual_names(map(str, cells))
        filled = [(names[str(h)], cell) for h, cell in cells.items() if str(cell) not in _BLANKS]
        row, roles = hash(repr([filled, question])), {name for name, _ in filled}
        if "id" in roles:
            if row in self._identified:
                self._copies += 1
                return False
            self._identified.add(row)
        self._rows.append(row)
        if question or not roles.isdisjoint(NAMES["question"]):
            asked = question or [cell for name, cell in filled if name in _ASKED]
            self._questions.append(hash(repr(asked)))
        return True

    def warnings(self) -> tuple[str, ...]:
        """Return what the user should know of the repeats."""
        found = []
        if self._copies:
            found.append(f"{self._copies} rows are copies of others, id and all, and are left out")
        if repeats := len(self._questions) - len(set(self._questions)):
            found.append(repeated_questions(repeats, len(self._rows)))
        elif self._has_pasted_stretch():
            found.append(
                "a stretch of rows comes twice in the same order. If it was pasted twice, the "
                "certificate is overstated: remove the copy, or give each row an id"
            )
        return tuple(found)

    def _has_pasted_stretch(self) -> bool:
        runs = [(row, len(list(same))) for row, same in groupby(self._rows)]
        starts = range(len(runs) - _STRETCH + 1)
        return len({hash(tuple(runs[at : at + _STRETCH])) for at in starts}) < len(starts)


def repeated_questions(repeats: int, rows: int) -> str:
    """Return the warning for a sample in which questions come more than once."""
    return (
        f"{repeats} of the {rows} rows repeat another's question. Each counts, which is right "
        "only if live questions repeat as often"
    )
