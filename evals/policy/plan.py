"""The label walk on a list of scores, and the policy that any walk gives."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from howsure._core.policy import Shortfall, rate
from howsure._core.validate import whole_number
from howsure._policy import Policy
from howsure._walk import Standing, Walk, independent_turns
from howsure.evals._arrays import checked, conversations_of
from howsure.evals.policy.calibrate import fit_calibration


class LabelPlan:
    """Asks for the labels that certify the most. You may stop, look and go on at will.

    Args:
        scores: The raw confidence of each row of a random sample; 0 where there was no answer.
        max_error: The share of accepted answers that may be wrong.
        delta: The chance that any policy which this plan ever gives is false.
        labels: How many to ask for, or `None` for no limit. To go on, raise `plan.labels`.
        seed: Decides the order. The same arguments and labels always give the same plan.
        groups: The conversation of each row, if rows are turns. At most one turn of each counts.
        longest: The most turns that a conversation can have; by default, the most in `groups`.
    """

    def __init__(
        self,
        scores: ArrayLike,
        max_error: float = 0.05,
        delta: float = 0.1,
        *,
        labels: int | None = 300,
        seed: int = 0,
        groups: Iterable[Hashable] | None = None,
        longest: int | None = None,
    ) -> None:
        self.labels = None if labels is None else whole_number("labels", labels, most=10**9)
        self._scores = checked(np.ones(np.size(scores)), scores)[1]
        if longest is not None and groups is None:
            raise ValueError("longest needs groups")
        rows = independent_turns(conversations_of(groups, len(self._scores)), int(seed), longest)
        targets = rate("max_error", max_error), rate("delta", delta)
        self._walk, order = Walk.begin(self._scores[rows].tolist(), *targets, labels, int(seed))
        self._order = [rows[place] for place in order]
        self._ordered: list[float] = self._scores[self._order].tolist()
        self._known: dict[int, bool] = {}
        self._asked = 0
        self._standing = self._walk.replay(self._ordered, self._label)

    @property
    def threshold(self) -> float | None:
        """The lowest threshold that is certified so far, if there is one."""
        return self._standing.threshold

    @property
    def coverage(self) -> float:
        """The share of the rows that it accepts."""
        return float(np.mean(self._scores >= (self.threshold or np.inf)))

    @property
    def more_would_help(self) -> bool:
        """Whether more labels of these rows may certify more, whatever the limit on `labels`."""
        return self._standing.wanted is not None

    def next(self) -> int | None:
        """Return the index of the row to label, or `None` if none would help or enough are in."""
        place = self._standing.wanted
        is_spent = self.labels is not None and self._asked >= self.labels
        return None if place is None or is_spent else self._order[place]

    def add(self, index: int, correct: bool | None) -> None:
        """Take a row's label, or `None` for a skip, which counts as wrong.

        A label that was not asked for is used when its turn comes, and is not counted in `labels`.
        """
        if not isinstance(index, int | np.integer) or not 0 <= index < len(self._scores):
            raise IndexError(f"index must be from 0 to {len(self._scores) - 1}, not {index!r}")
        if correct not in (True, False, None):
            raise ValueError(f"correct must be True, False or None, not {correct!r}")
        needed = self._standing.next
        self._asked += needed is not None and self._order[needed] == int(index)
        since = None if index in self._known else self._standing
        self._known[int(index)] = bool(correct)
        self._standing = self._walk.replay(self._ordered, self._label, since)

    def policy(self) -> Policy:
        """Return the policy that the labels so far certify. It records no set-up."""
        labels = [(self._scores[index], right) for index, right in self._known.items()]
        may_grow = bool(self._walk.candidates)
        return walked(self._walk, self._standing, labels, may_grow, coverage=self.coverage)

    def _label(self, place: int) -> bool | None:
        return self._known.get(self._order[place])


def walked(
    walk: Walk,
    standing: Standing,
    labels: Sequence[tuple[float, bool]],
    may_grow: bool,
    **fields: Any,
) -> Policy:
    """Return the policy that a walk has certified, given each label with its score.

    `may_grow` says whether more rows could be labelled, and `fields` are more of the policy's own.
    """
    more = walk.fewest_more(standing) if may_grow and not standing.is_hopeless else None
    short = Shortfall(best_error=None, more_labels=more, can_grow=True)
    scores, right = np.array(labels, dtype=float).reshape(-1, 2).T
    return Policy(
        **{"delta": walk.delta, **fields},
        threshold=standing.threshold,
        max_error=walk.max_error,
        rows=len(labels),
        calibration=fit_calibration(right.astype(bool), scores),
        shortfall=None if standing.threshold else short,
    )
