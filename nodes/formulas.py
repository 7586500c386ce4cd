"""The formulas that turn votes into a confidence. All are pure.

Each scores a `target` answer from the first reply and the K others. A lost reply is a vote for
nothing: it adds 0, or in log-odds the strongest dissent, and K stays K.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from math import exp, fsum

from howsure._core.policy import logit

_SPREAD = 4  # keeps large log-odds apart in a score's twelve places


@dataclass(frozen=True)
class Vote:
    """One reply.

    Attributes:
        answer: Equal for replies that agree, and `None` for a lost one.
        confidence: As stated, or its tokens' probability; `None` if that is not known.
        unjudged: Whether it may agree with other answers after all, since the judge failed.
        aside: The probability that its top tokens give the scored answer, if its own is another.
    """

    answer: Hashable = None
    confidence: float | None = None
    unjudged: bool = False
    aside: float = 0.0

    def weight(self, target: Hashable) -> float:
        """Return the confidence that this reply states in the target."""
        return (self.confidence or 0.0) if self.answer == target else 0.0


def stated(target: Hashable, first: Vote, rest: Sequence[Vote]) -> float:
    """Return the confidence of the one reply."""
    return first.weight(target)


def consistency(target: Hashable, first: Vote, rest: Sequence[Vote]) -> float:
    """Return the share of the K replies that give the target."""
    return sum(vote.answer == target for vote in rest) / len(rest)


def share(target: Hashable, first: Vote, rest: Sequence[Vote]) -> float:
    """Return the share of all K + 1 replies that give the target."""
    return consistency(target, first, [first, *rest])


def hybrid(target: Hashable, first: Vote, rest: Sequence[Vote]) -> float:
    """Return the mean over the K of (p + p0) / 2 where a reply agrees, and of 1 - p where not."""

    def term(vote: Vote) -> float:
        if vote.answer is None or vote.confidence is None:
            return 0.0
        agreeing, dissenting = (vote.confidence + first.weight(target)) / 2, 1 - vote.confidence
        if vote.answer == target:
            return agreeing
        # Unsure dissent scores high, so a failed judge must not turn agreement into it.
        return min(agreeing, dissenting) if vote.unjudged else dissenting

    return fsum(map(term, rest)) / len(rest)


def support(target: Hashable, first: Vote, rest: Sequence[Vote]) -> float:
    """Return the confidence stated in the target by all K + 1 replies, divided by K + 1."""
    return fsum(vote.weight(target) for vote in (first, *rest)) / (len(rest) + 1)


def probability(target: Hashable, first: Vote, rest: Sequence[Vote]) -> float:
    """Return the probability that the one reply's tokens give the target."""
    return first.weight(target) if first.answer == target else first.aside


def log_odds(target: Hashable, first: Vote, rest: Sequence[Vote]) -> float:
    """Return the mean log-odds of all replies, for the target or against it, squashed into 0 to 1.

    Whatever is unknown takes its worst value. It is 0 if no reply is known to support the target,
    and at most a half if most are against it: one reply near 1 would outweigh any number of others.
    """

    def term(vote: Vote) -> float:
        if vote.answer == target:
            return max(logit(vote.weight(target)), 0)
        is_known = vote.answer is not None and vote.confidence is not None
        return -max(logit((vote.confidence or 0) if is_known else 1), 0)

    votes = (first, *rest)
    if not any(vote.weight(target) for vote in votes):
        return 0.0
    score = 1 / (1 + exp(-fsum(map(term, votes)) / len(votes) / _SPREAD))
    return min(score, 0.5) if share(target, first, rest) < 0.5 else score


@dataclass(frozen=True)
class Formula:
    """A formula, and the rule for which answer is returned.

    Attributes:
        name: What `aggregation=` calls it.
        compute: Scores an answer.
        picks_best: Whether the best scoring answer is returned, rather than the first.
        needs_first: Whether the formula, or that rule, uses the first reply.
        needs_confidence: Whether the formula uses stated confidences.
        on_panel: The formula that takes its place on a panel, where every member has a vote.
        on_text: The one that takes its place for free text.
        needs_policy: Whether its scores only rank answers, and are far from being chances.
    """

    name: str | None
    compute: Callable[[Hashable, Vote, Sequence[Vote]], float]
    picks_best: bool = False
    needs_first: bool = True
    needs_confidence: bool = True
    on_panel: "Formula | None" = None
    on_text: "Formula | None" = None
    needs_policy: bool = False

    def fitting(self, *, is_text: bool) -> "Formula":
        """Return the formula for a kind of answer."""
        return self.on_text if is_text and self.on_text else self

    def score(self, target: Hashable, first: Vote, rest: Sequence[Vote]) -> float:
        """Return the confidence in an answer, without the float noise that would break ties."""
        return round(self.compute(target, first, rest), 12)

    def choose(self, first: Vote, rest: Sequence[Vote]) -> Hashable:
        """Return the answer, or `None`. A tie goes to the first reply, then to more votes."""
        if not self.picks_best:
            return first.answer
        given = [vote.answer for vote in (first, *rest) if vote.answer is not None]
        return max(
            dict.fromkeys(given),
            key=lambda a: (self.score(a, first, rest), a == first.answer, given.count(a)),
            default=None,
        )

    def best_votes(self, target: Hashable) -> tuple[Vote, ...]:
        """Return the votes of which one does the most for an answer. A lost one does the least."""
        return Vote(target, 1.0), Vote(object(), 0.0)

    def out_of(self, samples: int) -> "Formula":
        """Return the formula in which any of K replies that were not drawn count as lost."""

        def compute(target: Hashable, first: Vote, rest: Sequence[Vote]) -> float:
            return self.compute(target, first, [*rest, *[Vote()] * (samples - len(rest))])

        return replace(self, compute=compute, on_text=self.on_text and self.on_text.out_of(samples))


SUPPORT = Formula("support", support, picks_best=True)
STATED = Formula(None, stated, on_panel=SUPPORT)
CONSISTENCY = Formula("consistency", consistency, needs_confidence=False)
HYBRID = Formula("hybrid", hybrid)
MAJORITY = Formula(
    "majority",
    consistency,
    picks_best=True,
    needs_first=False,
    needs_confidence=False,
    on_panel=Formula("majority", share, picks_best=True, needs_confidence=False),
)
# These three name what a claim's verdict counts for: all or nothing, its token's probability, or
# the probability that a decision model gives it.
VERDICTS = Formula("verdicts", consistency, needs_confidence=False)
VERDICT_PROBABILITY = Formula("probability", support)
DECIDED = Formula("decision", support, needs_policy=True)
_PANEL_ODDS = Formula("log-odds", log_odds, on_text=Formula("support", support), needs_policy=True)
LOG_ODDS = Formula("log-odds", log_odds, on_panel=_PANEL_ODDS, needs_policy=True)
PROBABILITY = Formula("probability", probability, on_panel=_PANEL_ODDS, needs_policy=True)
