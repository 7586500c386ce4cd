"""Which parts of a long answer are in doubt."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from howsure._core.estimate import Claim

if TYPE_CHECKING:
    from howsure._estimate import Estimate
    from howsure._policy import Policy

DEFAULT_THRESHOLD = 0.8


def doubtful(estimate: "Estimate", policy: "Policy | None" = None) -> list[Claim]:
    """Return the claims that would each hold the answer at a gate."""
    threshold = (policy and policy.threshold) or DEFAULT_THRESHOLD
    return [claim for claim in estimate.claims if claim.confidence < threshold]


def stretches(answer: str | float, claims: list[Claim]) -> Iterator[tuple[str, Claim | None]]:
    """Divide an answer into these claims, which are in order, and the text between them."""
    answer, at = str(answer), 0
    for claim in claims:
        yield answer[at : claim.start], None
        yield claim.text, claim
        at = claim.end
    yield answer[at:], None
