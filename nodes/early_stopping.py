"""Early stopping: draw samples in small rounds, until the gate's decision is settled."""

from collections.abc import Callable, Hashable, Sequence
from math import comb, exp, lgamma
from statistics import fmean

from howsure._core.estimate import Sample
from howsure.nodes.formulas import Formula, Vote
from howsure.nodes.scoring.aggregate import split_votes, tally, votes_of
from howsure.nodes.state import GIVEN, Settings, State

FIRST_ROUND = 2
CERTAINTY = 0.9
_PRIOR = 0.5  # Jeffreys' prior on the chance that a sample agrees
_UNSEEN = object()
"""An answer that no reply has given yet."""


def plan_round(size: Callable[[Settings, State], int], settings: Settings, state: State) -> State:
    """Lay out the next round of samples, or none if the decision is settled."""
    start = state["samples"][-1].index + 1
    indices = range(start, start + size(settings, state))
    return {"samples": [Sample(index=i, temperature=settings.temperature_of(i)) for i in indices]}


def next_random_round(bar: float, settings: Settings, state: State) -> int:
    """Return the size of the next round of one model's samples."""
    grouping = state["grouping"]
    first, rest = split_votes(votes_of(state["samples"], grouping))
    target = grouping.groups.get(GIVEN, settings.formula.choose(first, rest))
    return next_round(settings.formula, target, first, rest, settings.samples, bar)


def next_round(
    formula: Formula, target: object, first: Vote, rest: Sequence[Vote], most: int, bar: float
) -> int:
    """Return how many samples to draw next: the fewest that could settle the decision, or 0.

    It is settled once all `most` samples would end on the same side of the bar as the score so
    far, with a chance of `CERTAINTY`. After any fault it is never settled in favour of accepting.
    """
    drawn = [first, *rest] if formula.needs_first else rest
    needs_confidence = formula.needs_confidence
    has_fault = any(
        vote.answer is None or vote.unjudged or (needs_confidence and vote.confidence is None)
        for vote in drawn
    )
    if target is None:
        return min(FIRST_ROUND, most - len(rest)) if formula.picks_best else 0
    stated = [vote.confidence or 0 for vote in drawn if vote.answer == target]
    agreeing = Vote(target, fmean(stated or [1]))
    dissenting = Vote(object(), fmean([vote.confidence or 0 for vote in drawn]))

    def is_settled(votes: list[Vote]) -> bool:
        passes = formula.score(target, first, votes) >= bar
        if passes and has_fault:
            return False
        left, yes = most - len(votes), sum(vote.answer == target for vote in votes)
        chance = 0.0
        for more in range(left + 1):
            future = [agreeing] * more + [dissenting] * (left - more)
            if (formula.score(target, first, [*votes, *future]) >= bar) == passes:
                chance += _beta_binomial(more, left, yes + _PRIOR, len(votes) - yes + _PRIOR)
        return chance >= CERTAINTY

    left = most - len(rest)
    sizes = (
        size
        for size in range(left)
        if any(is_settled([*rest, *[vote] * size]) for vote in (agreeing, dissenting))
    )
    return next(sizes, left)


def _beta_binomial(successes: int, trials: int, alpha: float, beta: float) -> float:
    def log_beta(a: float, b: float) -> float:
        return lgamma(a) + lgamma(b) - lgamma(a + b)

    ratio = log_beta(alpha + successes, beta + trials - successes) - log_beta(alpha, beta)
    return comb(trials, successes) * exp(ratio)


def next_panel_round(bar: float, settings: Settings, state: State) -> int:
    """Return how many samples to draw next: the fewest that could settle the decision, or 0."""
    formula = settings.formula.fitting(is_text=state["asked"].open_ended)
    samples, grouping = state["samples"], state["grouping"]
    votes, given = list(votes_of(samples, grouping).values()), grouping.groups.get(GIVEN)
    left = settings.samples + 1 - len(votes)
    if all(vote.answer is None for vote in votes):  # a reviewer should get an answer to look at
        return min(1, left)
    if grouping.unjudged:  # the next comparison may succeed, and join these answers
        return left
    if (passes := _decision(formula, votes, left, given, bar)) is not None:
        # The weakest field of a record can hold the confidence below the score of the whole.
        confidence = tally(formula, state["asked"], samples, grouping)["confidence"]
        return 0 if passes == (confidence >= bar) else left
    leader = formula.choose(votes[0], votes[1:]) if given is None else given
    sizes = (
        size
        for size in range(1, left)
        for vote in (*formula.best_votes(leader), Vote())
        if _decision(formula, [*votes, *[vote] * size], left - size, given, bar) is not None
    )
    return next(sizes, left)


def _decision(
    formula: Formula, votes: Sequence[Vote], left: int, given: Hashable, bar: float
) -> bool | None:
    """Return whether the answer passes, or `None` if the replies that are left can change that.

    An answer that passes must also stay the one that is returned.
    """
    first, *rest = votes

    def highest(answer: Hashable) -> float:
        futures = ([*rest, *[vote] * left] for vote in formula.best_votes(answer))
        return max(formula.score(answer, first, future) for future in futures)

    if (leader := formula.choose(first, rest) if given is None else given) is None:
        return False
    rivals: set[Hashable] = set()
    if given is None and formula.picks_best:
        rivals = {_UNSEEN, *(vote.answer for vote in votes)} - {None, leader}
    if all(highest(answer) < bar for answer in (leader, *rivals)):
        return False
    lowest = formula.score(leader, first, [*rest, *[Vote()] * left])
    return True if lowest >= bar and all(highest(rival) < lowest for rival in rivals) else None
