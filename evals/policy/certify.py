"""Learn-then-Test for the error among accepted answers, proved in docs/reference/certificate.md."""

import zlib
from bisect import bisect_left
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from math import ceil, log
from typing import TYPE_CHECKING, Self

import numpy as np
from scipy.special import bdtr
from sklearn.isotonic import isotonic_regression

from howsure._core.policy import Shortfall
from howsure._walk import independent_turns
from howsure.evals._arrays import Counts, Flags, Floats, tallied

if TYPE_CHECKING:
    from howsure._estimator.setup import Setup

_TARGETS = [step / 1000 for step in (*range(1, 20), *range(20, 1000, 5))]  # tried for a shortfall
_PLACES = (1 / 3, 0.6, 0.8)  # of the starts, from the fewest rows that could pass to all of them
_SIDE_SHARE = 0.1  # of delta, for each start but the last
_LOOKS = {0.5: 0.03, 0.75: 0.07, 1: 0.6, 1.5: 0.1, 2: 0.1, 3: 0.03, 4: 0.03, 6: 0.02, 10: 0.02}
"""The multiples of a sample's first size at which it is tested, and their shares of delta."""


def p_value(wrong: Counts | int, rows: Counts | int, max_error: float) -> Floats:
    """Return the chance of so few errors, were the true rate `max_error`."""
    return np.asarray(bdtr(wrong, rows, max_error), dtype=np.float64)


@lru_cache(maxsize=1024)
def starts(rows: int, max_error: float, delta: float) -> tuple[tuple[int, float], ...]:
    """Return the size of each sequence's first test, and its share of delta, smallest first.

    An early start fails by chance and a late one by overshooting. So all lie between the fewest
    rows that could pass and all of them, on a log scale: a late one, and two that back it up.
    """
    fewest = log(delta) / log(1 - max_error)
    *early, main = (int(rows**place * fewest ** (1 - place)) for place in _PLACES)
    side = delta * _SIDE_SHARE
    sizes = sorted({_trim(size, max_error, side) for size in early})
    # A back-up that would come no earlier than the main start leaves its share to that.
    plan = [(size, side) for size in sizes if size < _trim(main, max_error, delta)]
    share = delta - side * len(plan)
    plan.append((_trim(main, max_error, share), share))
    return tuple(sorted(start for start in plan if start[0] < rows))


def certify(right: Flags, scores: Floats, max_error: float, delta: float) -> float | None:
    """Return the lowest threshold that is certified. A score of 0 is never accepted."""
    levels, hits, misses = tallied(right, scores)
    # A start may fall within a tie, whose rows must then be in an order blind to their labels.
    # Seeded by the tallies, that order does not depend on how the rows happen to be sorted.
    shuffle = np.random.default_rng(zlib.crc32(np.append(hits, misses).astype("<i8").tobytes()))
    ordered = np.lexsort((right, -scores))
    ordered = ordered[np.lexsort((shuffle.random(len(right)), -scores[ordered]))]
    errors = np.cumsum((~right[ordered]).astype(np.int64))
    accepted = np.cumsum(hits + misses)[levels > 0]
    last = _walk(accepted, lambda sizes: errors[sizes - 1], len(right), max_error, delta)
    return None if last is None else float(levels[last])


def looks(samples: Collection[int], max_error: float, delta: float) -> list[tuple[int, float]]:
    """Return the sizes at which to test a sample that may grow, and the level of each.

    `samples` has each size that it was given. One too small for any test to pass was only a trial.
    """
    fewest = ceil(log(delta * _LOOKS[1]) / log(1 - max_error)) + 1
    first = min((size for size in samples if size >= fewest), default=fewest)
    return [(ceil(first * times), delta * share) for times, share in _LOOKS.items()]


def would_pass(right: Flags, scores: Floats, rows: int, max_error: float, delta: float) -> bool:
    """Say whether so many rows like these would certify a threshold. It is only a forecast."""
    levels, hits, misses = tallied(right, scores)
    counts, wrong = (hits + misses)[levels > 0], misses[levels > 0].astype(np.float64)
    if not counts.size:
        return False
    # Half an error more keeps a few lucky rows at the top from standing for thousands, and
    # pooling does the same for an unlucky one.
    wrong[0] += min(0.5, wrong.sum())
    rates = isotonic_regression(wrong / counts, sample_weight=counts, y_max=1)
    scaled = counts * rows / len(right)
    accepted, expected = np.cumsum(scaled), np.cumsum(scaled * rates)

    def errors(at: Counts) -> Counts:
        found = np.interp(at, [0, *accepted], [0, *expected])
        return np.asarray(np.minimum(np.round(found), at), dtype=np.int64)

    return _walk(np.round(accepted).astype(np.int64), errors, rows, max_error, delta) is not None


def _walk(
    accepted: Counts,
    errors: Callable[[Counts], Counts],
    rows: int,
    max_error: float,
    delta: float,
) -> int | None:
    """Return the place of the loosest threshold that a sequence reaches.

    Args:
        accepted: How many rows each threshold accepts, strictest first.
        errors: Counts the wrong ones among the most confident so many rows.
        rows: The number of rows in all.
        max_error: The target.
        delta: The level, which the starts share. A sequence that reaches the next adds its own.
    """
    plan = starts(rows, max_error, delta)
    passing = p_value(errors(accepted), accepted, max_error)
    last, level = None, 0.0
    for number, (size, share) in enumerate(plan):
        level += share
        if p_value(errors(np.array([size])), size, max_error)[0] > level:
            level = 0.0
            continue
        until = plan[number + 1][0] if number + 1 < len(plan) else rows
        first, end = np.searchsorted(accepted, [size, until], side="right").tolist()
        if (failed := np.flatnonzero(passing[first:end] > level)).size:
            end, level = first + int(failed[0]), 0.0
        last = end - 1 if end > first else last
    return last


def _trim(size: int, max_error: float, level: float) -> int:
    """Return the fewest rows that allow as many errors as `size` rows do, or else allow none."""

    def passes(wrong: int, rows: int) -> bool:
        return bool(p_value(wrong, rows, max_error) <= level)

    allowed = bisect_left(range(size), True, key=lambda wrong: not passes(wrong, size)) - 1
    if allowed < 0:
        return ceil(log(level) / log(1 - max_error))
    sizes = range(allowed + 1, size + 1)
    return sizes[bisect_left(sizes, True, key=lambda rows: passes(allowed, rows))]


@dataclass(frozen=True)
class Labelled:
    """One method's rows. Those that no gate would pass have a score of 0.

    Attributes:
        lost: Whether failed calls lowered each row's score.
        calls: The calls that a row took on average, as `tokens` has its tokens.
        places: Each row's place in the order of drawing.
        drawn: How many rows were drawn, of which some may not count.
        samples: The sizes that `howsure label` was given, if it drew them.
        called: The tools that the rows call, as far as they show it.
    """

    right: Flags
    scores: Floats
    lost: Flags
    places: Counts
    drawn: int
    samples: Collection[int] = ()
    method: str | None = None
    calls: float = 0.0
    existing_answers: bool | None = None
    setup: "Setup | None" = None
    tokens: float = 0.0
    tool_calls: bool = False
    called: Sequence[str] = ()
    warnings: tuple[str, ...] = ()

    def only(self, kept: Flags | list[int]) -> Self:
        """Return some of the rows."""
        names = ("right", "scores", "lost", "places")
        return replace(self, **{name: getattr(self, name)[kept] for name in names})

    def independent(self, conversations: Sequence[Hashable]) -> Self:
        """Return the rows that count, given the conversation of each."""
        kept = independent_turns(conversations)
        if len(kept) == len(conversations):
            return self
        warning = (
            f"some rows are turns of one conversation, and are no independent evidence; {len(kept)}"
            f" of the {len(conversations)} are drawn to count, at most one from each conversation"
        )
        return replace(self.only(kept), warnings=(*self.warnings, warning))

    def threshold(self, max_error: float, delta: float) -> float | None:
        """Return the lowest threshold that is certified."""
        plan = looks(self.samples, max_error, delta) if self.samples else [(self.drawn, delta)]
        found = (
            certify(self.right[seen], self._at_worst[seen], max_error, level)
            for size, level in plan
            if size <= self.drawn and (seen := self.places < size).any()
        )
        return min(filter(None, found), default=None)

    def shortfall(self, max_error: float, delta: float) -> Shortfall:
        """Return what would pass: a looser target on these rows, or this one on more like them."""
        best = next((t for t in _TARGETS if t > max_error and self.threshold(t, delta)), None)
        if self.samples:
            plan = looks(self.samples, max_error, delta)
        else:  # by at least a tenth, since these very rows have just failed
            steps = (int(float(f"{max(1.2**n, self.drawn // 10):.2g}")) for n in range(64))
            plan = [(self.drawn + more, delta) for more in steps]
        counted = len(self.right) / self.drawn
        enough = (
            size - self.drawn
            for size, level in plan
            if size > self.drawn
            and would_pass(self.right, self._at_worst, round(size * counted), max_error, level)
        )
        more = next(enough, None)
        return Shortfall(best_error=best, more_labels=more, can_grow=bool(self.samples))

    @property
    def _at_worst(self) -> Floats:
        """A wrong answer that failed calls held back might have passed any threshold live."""
        return np.where(self.lost & ~self.right & (self.scores > 0), 1.0, self.scores)
