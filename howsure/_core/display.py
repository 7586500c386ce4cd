"""Show a score, an answer, and which parts of a long answer are in doubt."""

import json
from collections.abc import Iterator
from decimal import Decimal
from math import floor, log10
from typing import Any

from howsure._core.estimate import Claim

DEFAULT_THRESHOLD = 0.8


def percent(score: float) -> str:
    """Return a score as a whole percentage, with more digits where that would read as 100% or 0%.

    Near 1, two digits follow the nines, so that scores keep their order.
    """
    if 0.995 <= score < 1:
        digits = min(-floor(log10(1 - score)) - 1, 14)
        return f"{100 * score:.{digits}f}".rstrip("0").rstrip(".") + "%"
    if 0 < score <= 0.005:
        return "<0.01%" if score < 0.0001 else f"{100 * score:.1g}%"
    return f"{score:.0%}"


def percents_apart(score: float, threshold: float) -> tuple[str, str]:
    """Return a score and a threshold, with as many digits as it takes to show which is higher."""
    pairs = [(percent(score), _to(threshold, 1))]
    pairs += [(_to(score, digits), _to(threshold, digits)) for digits in range(1, 17)]
    for pair in pairs:
        low, high = (Decimal(text.strip("<%")) for text in pair)
        is_extreme = (low in (0, 100) and 0 < score < 1) or (high in (0, 100) and 0 < threshold < 1)
        if (low < high, low > high) == (score < threshold, score > threshold) and not is_extreme:
            break
    return pair


def _to(score: float, digits: int) -> str:
    return f"{Decimal(str(score)) * 100:.{digits}f}".rstrip("0").rstrip(".") + "%"


def as_text(answer: Any) -> str:
    """Return an answer's JSON data as text for a person or an agent."""
    return answer if isinstance(answer, str) else json.dumps(answer, ensure_ascii=False)


def doubt_threshold(threshold: float | None) -> float:
    """Return the score below which a claim is in doubt: it holds the answer, or is unlikely."""
    return max(threshold or DEFAULT_THRESHOLD, 0.5)


def doubtful(claims: list[Claim], threshold: float | None) -> list[Claim]:
    """Return the claims that are in doubt, under a policy's threshold if there is one."""
    return [claim for claim in claims if claim.confidence < doubt_threshold(threshold)]


def stretches(answer: str | float, claims: list[Claim]) -> Iterator[tuple[str, Claim | None]]:
    """Divide an answer into these claims, which are in order, and the text between them."""
    answer, at = str(answer), 0
    for claim in claims:
        yield answer[at : claim.start], None
        yield claim.text, claim
        at = claim.end
    yield answer[at:], None
