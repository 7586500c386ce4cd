"""Have a verifier, or the user's own function, score the sentences in place of a judge."""

import logging
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from numbers import Real

from howsure._core.functions import Statement, Support, Verifier
from howsure.nodes.claims.steps import Check, ClaimState, Finding, sample_checks
from howsure.nodes.messages import last_request
from howsure.nodes.node import Asking
from howsure.parsers.claims.excerpts import Excerpts

Verify = Callable[[str, str], float | Awaitable[float]]

_SUPPORTS = 0.5  # the lowest score at which a passage is named as the source

_logger = logging.getLogger("howsure")


def verify_evidence(verify: Verify, state: ClaimState) -> Asking[ClaimState]:
    """Score each sentence against the evidence.

    A low score does not tell contradiction from silence. So a sentence is left open only if nothing
    in the evidence is worded like it.
    """
    sentences, evidence = state["sentences"], tuple(state["evidence"])
    findings = yield from _verify(verify, state, Check(0, tuple(range(len(sentences))), evidence))
    if any(passage.is_retrieved for passage in evidence):
        return {"findings": findings}
    excerpts = Excerpts([passage.shown for passage in evidence])

    def is_open(found: Finding) -> bool:
        is_low = found.verdict is None and found.score < _SUPPORTS
        return is_low and not excerpts.nearest(sentences[found.place].text)

    return {"findings": [found._replace(is_open=is_open(found)) for found in findings]}


def verify_samples(verify: Verify, state: ClaimState) -> Asking[ClaimState]:
    """Score each open sentence against each sample."""
    votes = []
    for check in sample_checks(state):
        votes += yield from _verify(verify, state, check)
    return {"votes": votes}


def _verify(verify: Verify, state: ClaimState, check: Check) -> Asking[list[Finding]]:
    """A tool's error is left out, since a verifier could not tell it from a result."""
    passages = [passage for passage in check.passages if passage.has_content]
    results: Sequence[tuple[Support, bool]]
    if isinstance(verify, Verifier):
        statements = [_statement(state, place) for place in check.places]
        texts = [(passage.subject, passage.shown) for passage in passages]
        results = [(each, False) for each in (yield partial(verify.support, statements, texts))]
    else:
        results = []
        for place in check.places:
            claim = state["sentences"][place].text
            results.append((yield from _best(verify, claim, [each.shown for each in passages])))

    def finding(place: int, support: Support, has_failed: bool) -> Finding:
        at = support.passage if support.score >= _SUPPORTS else None
        source = None if at is None else passages[at]
        found = Finding(check.voter, place, None, support.score, source)
        if has_failed or support.is_filler:
            return found._replace(verdict="lost" if has_failed else "filler")
        return found

    return [finding(place, *result) for place, result in zip(check.places, results, strict=True)]


def _statement(state: ClaimState, place: int) -> Statement:
    sentences, sentence = state["sentences"], state["sentences"][place]
    lead = sentences[sentence.leads[-1]].text if sentence.leads else ""
    leads_in = sentence.text.rstrip("*").endswith(":")
    following = sentences[place + 1 : place + 2]
    rest = (each.text for each in following if leads_in or place in each.leads)
    return Statement(sentence.text, lead, next(rest, ""), last_request(state["asked"].question))


def _best(verify: Verify, claim: str, texts: Sequence[str]) -> Asking[tuple[Support, bool]]:
    """Call a function for one passage at a time. Return the best, and whether any call failed."""
    best, has_failed = Support(0.0), False
    for at, text in enumerate(texts):
        try:
            result = yield partial(verify, claim, text)
            if getattr(result, "shape", None) == ():  # a scalar of NumPy or PyTorch
                result = result.item()
            if not isinstance(result, Real) or not 0 <= float(result) <= 1:
                raise ValueError(f"verify must return a number from 0 to 1, not {result!r:.80}")
            best = Support(float(result), at) if float(result) > best.score else best
        except Exception:
            _logger.warning("verify failed, so the passage supports nothing", exc_info=True)
            has_failed = True
    return best, has_failed
