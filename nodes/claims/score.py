"""From findings to a score for each claim. The answer's is that of its weakest.

Whatever is lost counts as 0 and stays in every mean, so a fault never raises a score.
"""

from collections import defaultdict
from collections.abc import Sequence
from math import fsum
from operator import attrgetter

from howsure._core.estimate import Claim, every_call
from howsure._estimate import Estimate
from howsure.nodes.claims.steps import ClaimState, Finding, open_places
from howsure.nodes.scoring.aggregate import finished, spent
from howsure.nodes.state import Settings, State
from howsure.parsers.claims.sentences import Sentence

_SCORE = attrgetter("score")


def aggregate(settings: Settings, state: ClaimState) -> State:
    """Score the claims and the answer. If every call failed, raise the provider's error."""
    samples, own_calls = state["samples"], state.get("calls", [])
    calls = every_call(samples, own_calls)
    if calls and all(call.fault == "failed" for call in calls):
        raise state["errors"][0]
    given = state["asked"].question.answer
    answer = samples[0].answer if given is None else given
    claims = _claims(state)
    verdicts = [found.verdict for found in (*state["findings"], *state["votes"])]
    is_partial = "lost" in verdicts or any(sample.fault for sample in samples)
    estimate = Estimate(
        answer=answer,
        confidence=min((claim.confidence for claim in claims), default=0.0),
        status="no_answer" if answer is None else "partial" if is_partial else "ok",
        method=settings.method,
        claims=claims,
        **spent(samples, own_calls),
    )
    return finished(estimate)


def _claims(state: ClaimState) -> list[Claim]:
    """A claim scores the mean over those who checked it against the evidence.

    One that was left to samples scores the mean of its share of supporting samples and the answer's
    mean share.
    """
    findings, votes = _votes(state["findings"]), _votes(state["votes"])
    drawn = sum(sample.index > 0 for sample in state["samples"])
    sampled = set(open_places(state) if drawn else ())
    # A sentence whose first check was lost might have been left to them too.
    lost = {found.place for found in state["findings"] if found.verdict == "lost"}
    shares = {at: fsum(map(_SCORE, votes[at])) / max(1, drawn) for at in sampled | lost}
    mean = fsum(shares.values()) / max(1, len(shares))

    def claim(at: int, sentence: Sentence) -> Claim:
        if at not in sampled:
            own = findings[at]
            return _claim(sentence, fsum(map(_SCORE, own)) / len(own), own)
        if all(vote.verdict == "lost" for vote in votes[at]):
            return _claim(sentence, 0.0, [Finding(0, at)])
        unsourced = [vote._replace(source=None) for vote in votes[at]]
        return _claim(sentence, (shares[at] + mean) / 2, unsourced)

    return [claim(at, sentence) for at, sentence in enumerate(state["sentences"])]


def _votes(findings: Sequence[Finding]) -> dict[int, list[Finding]]:
    """Return, for each place, one finding from each voter."""
    parts = defaultdict[tuple[int, int], list[Finding]](list)
    for found in findings:
        parts[found.place, found.voter].append(found)
    votes = defaultdict[int, list[Finding]](list)
    for (place, _), own in parts.items():
        votes[place].append(_over_parts(own))
    return votes


def _over_parts(parts: Sequence[Finding]) -> Finding:
    """Take the best part of the evidence, unless one contradicts the claim, or is lost and might.

    A sentence is filler only if it was found so beside every part that was read.
    """
    if against := [part for part in parts if part.verdict in ("lost", "contradicted")]:
        return min(against, key=_SCORE)
    if asserting := [part for part in parts if part.verdict != "filler"]:
        return max(asserting, key=lambda part: (part.verdict == "supported", part.score))
    return min(parts, key=_SCORE)


def _claim(sentence: Sentence, score: float, votes: Sequence[Finding]) -> Claim:
    verdict, *others = {vote.verdict for vote in votes}
    source = next((vote.source for vote in votes if vote.source and vote.source.text), None)
    return Claim(
        text=sentence.text,
        start=sentence.start,
        end=sentence.end,
        confidence=round(score, 12),
        source=source.text if source else None,
        source_id=source.id_for(sentence.text) if source else None,
        verdict=None if others else verdict,
    )
