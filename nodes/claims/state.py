"""What the steps of `claims` pass between them."""

import operator
from typing import Annotated, NamedTuple

from howsure._core.estimate import ClaimVerdict
from howsure.nodes.claims.evidence import Passage
from howsure.nodes.state import State
from howsure.parsers.claims.sentences import Sentence


class Check(NamedTuple):
    """Some sentences, by their places, and the passages to check them against.

    `voter` is the index of the panel's member that checks, or of the sample that is the passage.
    """

    voter: int
    places: tuple[int, ...]
    passages: tuple[Passage, ...] = ()


class Finding(NamedTuple):
    """What one check makes of one sentence. As it is by default, the verdict was lost."""

    voter: int
    place: int
    verdict: ClaimVerdict | None = "lost"
    score: float = 0.0
    source: str | None = None


class ClaimState(State, total=False):
    """The whole working state.

    Attributes:
        sentences: Those of the answer.
        evidence: The passages. Without any, samples take their place.
        screened: Whether each sentence asserts anything, where that is asked before sampling.
        checks: The checks to make. A branch has only its own.
        findings: What the checks have found.
    """

    sentences: list[Sentence]
    evidence: list[Passage]
    screened: Annotated[list[Finding], operator.add]
    checks: list[Check]
    findings: Annotated[list[Finding], operator.add]


def to_check(state: ClaimState) -> list[int]:
    """Return the place of each sentence that screening has not settled."""
    settled = {found.place for found in state.get("screened", ()) if found.verdict is not None}
    return [place for place in range(len(state["sentences"])) if place not in settled]
