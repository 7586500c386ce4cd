"""The checks and the arithmetic that the metrics and their intervals share."""

from collections.abc import Hashable, Iterable

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Counts = NDArray[np.int64]
Flags = NDArray[np.bool_]

BINS = 10
BLANKS = ("", "None", "nan", "<NA>")


def checked(correct: ArrayLike, confidence: ArrayLike) -> tuple[Flags, Floats]:
    """Return both as arrays, without the float noise that would split a tie or cross an edge."""
    right, scores = _numbers(correct, "correct"), np.round(_numbers(confidence, "confidence"), 12)
    if len(right) != len(scores):
        raise ValueError(f"correct has {len(right)} items but confidence has {len(scores)}")
    if not len(right):
        raise ValueError("there are no rows to measure")
    for name, values, valid, wanted in (
        ("correct", right, (right == 0) | (right == 1), "True or False"),
        ("confidence", scores, (scores >= 0) & (scores <= 1), "a number from 0 to 1"),
    ):
        if not valid.all():
            row = int(valid.argmin())
            raise ValueError(f"{name}[{row}] is {values[row]:.12g}; it must be {wanted}")
    return right.astype(bool), scores


def conversations_of(groups: Iterable[Hashable] | None, rows: int) -> list[Hashable]:
    """Return the conversation of each row, or `None` where it has none, which pandas writes NaN."""
    names = [None] * rows if groups is None else list(groups)
    if len(names) != rows:
        raise ValueError(f"groups has {len(names)} items but there are {rows} rows")
    return [None if str(name) in BLANKS else str(name) for name in names]


def bin_of(scores: Floats) -> Counts:
    """Return the bin of each score. The slack covers 32-bit floats, where 0.7 is 0.69999999."""
    places: Counts = np.minimum(np.floor(scores * BINS + 1e-6), BINS - 1).astype(np.int64)
    return places


def is_crowded(scores: Floats) -> bool:
    """Say whether scores differ so close to 1 that a straight scale cannot tell them apart."""
    return len(np.unique(scores[(scores > 0.998) & (scores < 1)])) > 1


def ranked(scores: Floats) -> tuple[Floats, Counts]:
    """Return the distinct scores, highest first, and each row's place among them."""
    negated, places = np.unique(-scores, return_inverse=True)
    return -negated, places


def tallied(right: Flags, scores: Floats) -> tuple[Floats, Counts, Counts]:
    """Return the distinct scores, highest first, and how many right and wrong rows have each."""
    levels, places = ranked(scores)
    size = len(levels)
    return (
        levels,
        np.bincount(places[right], minlength=size),
        np.bincount(places[~right], minlength=size),
    )


def mean_risk(right: Counts, wrong: Counts) -> Floats:
    """Return the AURC of tallies along the last axis, highest score first.

    Within a tie, each row adds the tie's own error rate. Summing the risk over the tie's ranks
    then takes a difference of harmonic numbers.
    """
    rows = right + wrong
    end = np.cumsum(rows, axis=-1)
    start, earlier = end - rows, np.cumsum(wrong, axis=-1) - wrong
    harmonic = np.append(0, np.cumsum(1 / np.arange(1, end.max() + 1)))
    surplus = earlier - start * wrong / np.maximum(rows, 1)
    sums = wrong + surplus * (harmonic[end] - harmonic[start])
    area: Floats = np.clip(sums.sum(axis=-1) / end[..., -1], 0, 1)
    return area


def _numbers(values: ArrayLike, name: str) -> Floats:
    try:
        numbers = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a list of numbers: {error}") from None
    if numbers.ndim != 1:
        raise ValueError(f"{name} must be a flat list with one item per row")
    return numbers
