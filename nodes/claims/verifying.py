"""Have the user's own function score each sentence against each passage."""

import logging
from collections.abc import Awaitable, Callable
from functools import partial
from numbers import Real

from howsure.nodes.claims.state import ClaimState, Finding
from howsure.nodes.claims.steps import whole_checks
from howsure.nodes.node import Asking

Verify = Callable[[str, str], float | Awaitable[float]]

_SUPPORTS = 0.5  # the lowest score at which a passage is named as the source

_logger = logging.getLogger("howsure")


def verify_all(verify: Verify, state: ClaimState) -> Asking[ClaimState]:
    """Call the function for one pair at a time. It could not tell a tool's error from a result."""
    findings = []
    for check in whole_checks(state):
        texts = [each.text for each in check.passages if each.text.strip() and not each.is_failure]
        for place in check.places:
            scores = []
            for text in texts:
                scores.append((yield from _score(verify, state["sentences"][place].text, text)))
            best = max(filter(None, scores), default=0.0)
            source = texts[scores.index(best)] if best >= _SUPPORTS else None
            findings.append(
                Finding(check.voter, place, "lost" if None in scores else None, best, source)
            )
    return {"findings": findings}


def _score(verify: Verify, claim: str, evidence: str) -> Asking[float | None]:
    try:
        result = yield partial(verify, claim, evidence)
        if getattr(result, "shape", None) == ():  # a scalar of NumPy or PyTorch
            result = result.item()
        if not isinstance(result, Real) or not 0 <= float(result) <= 1:
            raise ValueError(f"verify must return a number from 0 to 1, not {result!r:.80}")
    except Exception:
        _logger.warning("verify failed, so the passage supports nothing", exc_info=True)
        return None
    return float(result)
