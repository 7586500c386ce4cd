"""The label walk, which certifies a threshold however often one looks, and the drift alarm.

All of it is pure, so stored labels can be replayed. docs/reference/certificate.md has the proof.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from math import ceil, exp, log
from random import Random
from typing import NamedTuple, Self

SHARE_SET_ASIDE = 0.25  # of the rows, to choose the candidates by
UNLIMITED_BETS = (0.3, 0.5, 0.7)

_MOST_SET_ASIDE = 300
_PERCENTS = range(30, 101, 5)  # of the rows, that each candidate accepts
_HOPELESS = 0.01  # a wealth, of which each candidate starts with 1
_ALARM = log(100)  # a likelihood ratio


class Standing(NamedTuple):
    """How far some labels take a walk.

    Attributes:
        certified: How many of the candidates are certified.
        threshold: The last of those, if there is one.
        next: The place of the row whose label is needed. `None` if no row is left to read.
        right: The right rows that the current candidate has read.
        wrong: The wrong ones.
        is_hopeless: Whether so many are wrong that more labels are unlikely to certify it.
    """

    certified: int = 0
    threshold: float | None = None
    next: int | None = None
    right: int = 0
    wrong: int = 0
    is_hopeless: bool = False

    @property
    def wanted(self) -> int | None:
        """The place of the row to label, or `None` if no label would help."""
        return None if self.is_hopeless else self.next


@dataclass(frozen=True)
class Walk:
    """What must be fixed before any label is seen, and kept, together with the order of the rows.

    Attributes:
        max_error: The share of accepted rows that may be wrong.
        delta: The chance that any threshold which it ever certifies is false.
        candidates: The thresholds, strictest first.
        bets: What a wrong row multiplies the wealth by. The wealths of several are averaged.
    """

    max_error: float
    delta: float
    candidates: Sequence[float]
    bets: Sequence[float]

    @classmethod
    def begin(
        cls,
        scores: Sequence[float],
        max_error: float,
        delta: float,
        labels: int | None = None,
        seed: int = 0,
    ) -> tuple[Self, list[int]]:
        """Return a walk for independent rows, and the order in which it reads them, by index.

        The rows that the order leaves out gave the candidates, and must never join it. `labels`
        is about how many will be given, if that is known.
        """
        order = list(range(len(scores)))
        Random(seed).shuffle(order)
        size = min(_MOST_SET_ASIDE, ceil(len(order) * SHARE_SET_ASIDE))
        aside = sorted((round(scores[index], 12) for index in order[:size]), reverse=True)
        above = [score for score in aside if score > 0]  # no gate passes a 0
        places = (min(ceil(size * percent / 100), len(above)) for percent in _PERCENTS)
        candidates = sorted({above[place - 1] for place in places if place}, reverse=True)
        bets = list(UNLIMITED_BETS)
        if labels is not None:  # the more labels, the smaller the margin that is worth a bet
            bets = [0.4 if labels <= 300 else 0.5 if labels < 1000 else 0.6]
        return cls(max_error, delta, candidates, bets), order[size:]

    def replay(
        self,
        scores: Sequence[float],
        label: Callable[[int], bool | None],
        since: Standing | None = None,
    ) -> Standing:
        """Read the rows until one that is needed has no label.

        Args:
            scores: Those of the rows, in the walk's order. Later rows may join the end, and none
                may ever leave.
            label: Whether the row at a place is right, or `None` if nobody has said. A row that
                was skipped or erased must be `False`.
            since: An earlier result to go on from, if no label that it read has changed.
        """
        if since is None or since.next is None:
            since = Standing(next=0)
        certified, threshold, start, right, wrong, _ = since

        def stop_at(place: int | None) -> Standing:
            is_hopeless = self._wealth(right, wrong) <= _HOPELESS
            return Standing(certified, threshold, place, right, wrong, is_hopeless)

        for candidate in self.candidates[certified:]:
            for place in range(start or 0, len(scores)):
                if round(scores[place], 12) < candidate:
                    continue
                # To read past a row with no label would let a person choose which rows count.
                if (is_right := label(place)) is None:
                    return stop_at(place)
                right, wrong = right + is_right, wrong + (not is_right)
                if self._wealth(right, wrong) >= 1 / self.delta:
                    break
            else:
                return stop_at(None)
            certified, threshold, start, right, wrong = certified + 1, candidate, 0, 0, 0
        return Standing(certified, threshold)

    def fewest_more(self, standing: Standing) -> int:
        """Return how many right rows in a row would certify the current candidate."""
        more = 0
        while self._wealth(standing.right + more, standing.wrong) < 1 / self.delta:
            more += 1 + more // 100
        return more

    def _wealth(self, right: int, wrong: int) -> float:
        """Return the evidence for a candidate, as the winnings of bets that its rows are right."""
        rate, total = self.max_error, 0.0
        for bet in self.bets:
            total += exp(wrong * log(bet) + right * log((1 - bet * rate) / (1 - rate)))
        return total / len(self.bets)


def is_drawn(conversation: Hashable, turn: int, longest: int, seed: int) -> bool:
    """Say whether a conversation's nth turn, from 0, is one of the rows that count.

    Every turn has a chance of one in `longest`, and a conversation of up to that many gives one
    row at most. So the rows are independent, and long conversations weigh what they do in traffic.
    """
    return longest == 1 or turn % longest == Random(f"{seed} {conversation}").randrange(longest)


def independent_turns(
    conversations: Sequence[Hashable], seed: int = 0, longest: int | None = None
) -> list[int]:
    """Return the indices of the turns that count, given the conversation of each or `None`.

    `longest` is the most turns that a conversation can have; by default, the most that one has.
    """
    names = [("alone", at) if name is None else name for at, name in enumerate(conversations)]
    most = max(Counter(names).values(), default=1)
    if longest is not None and longest < most:
        raise ValueError(f"longest is {longest}, but a conversation has {most} turns")
    turns: Counter[Hashable] = Counter()
    drawn = []
    for index, name in enumerate(names):
        if is_drawn(name, turns[name], longest or most, seed):
            drawn.append(index)
        turns[name] += 1
    return drawn


def drift_alarm(audits: Iterable[bool], max_error: float) -> int | None:
    """Return the place of the audit at which the error is seen to have risen, if there is one.

    This is a CUSUM test of `max_error` against twice that, over whether each audit was right, in
    order. Right audits build up no credit, so a long good record does not delay the alarm.
    """
    risen = min(2 * max_error, (1 + max_error) / 2)  # which stays below 1
    steps = {True: log((1 - risen) / (1 - max_error)), False: log(risen / max_error)}
    evidence = 0.0
    for place, is_right in enumerate(audits):
        if (evidence := max(0.0, evidence + steps[is_right])) >= _ALARM:
            return place
    return None
