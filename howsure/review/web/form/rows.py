"""Which row of one list stands for which of another. A sample may drop, add or move a row."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any

from howsure.parsers.types.calls import same_value
from howsure.parsers.types.values import key_of, walk

_MOST_COMPARED = 40_000


def pair_rows(own: Sequence[Any], other: Sequence[Any]) -> dict[int, int]:
    """Return the position in `other` of each row of `own` that it has, perhaps changed."""
    both = enumerate(zip(own, other, strict=False))
    pairs = {at: at for at, (one, two) in both if same_value(one, two)}
    places: dict[Hashable, list[int]] = defaultdict(list)
    for at, row in enumerate(other):
        if at not in pairs:
            places[key_of(row)].append(at)
    for at, row in enumerate(own):
        if at not in pairs and (equal := places[key_of(row)]):
            pairs[at] = equal.pop(0)
    taken = set(pairs.values())
    left = {at: _values(row) for at, row in enumerate(own) if at not in pairs}
    right = {at: _values(row) for at, row in enumerate(other) if at not in taken}
    if len(left) * len(right) > _MOST_COMPARED:
        return pairs | dict(zip(left, right, strict=False))
    ranked = sorted((-len(left[a] & right[b]), abs(a - b), a, b) for a in left for b in right)
    for shared, distance, one, two in ranked:
        is_alike = shared or not distance or not left[one]
        if is_alike and one not in pairs and two not in taken:
            pairs[one] = two
            taken.add(two)
    return pairs


def _values(row: Any) -> set[Hashable]:
    return {(path, key_of(value)) for path, value in walk(row)}
