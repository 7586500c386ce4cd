"""Have a model give its verdict on some sentences."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import exp, fsum

from langchain_core.messages import AIMessage, HumanMessage

from howsure._core.estimate import Call, ClaimVerdict, Token
from howsure._model.caller import Calling
from howsure.nodes.claims.dividing import smaller
from howsure.nodes.claims.prompts import request_for
from howsure.nodes.claims.state import Check, ClaimState, Finding
from howsure.nodes.state import Settings
from howsure.parsers.claims.verdicts import PASSING, Verdict, read_verdicts

_Meanings = Mapping[str, ClaimVerdict | None]
"""The words that a call may be answered with, and the verdict that each stands for."""

_SCREENING: _Meanings = {"claim": None, "filler": "filler"}
_OF_EVIDENCE: _Meanings = {
    "supported": "supported",
    "unsupported": "unsupported",
    "contradicted": "contradicted",
    "filler": "filler",
}
_OF_A_SAMPLE: _Meanings = {**_OF_EVIDENCE, "filler": "unsupported"}  # screening has found a claim
_FAULTING = ("unsupported", "contradicted", None)  # screening's "claim" is None
_EVEN = 0.5


def screen(settings: Settings, state: ClaimState) -> Calling[ClaimState]:
    """Find which sentences assert anything."""
    calls, findings = yield from _judge(settings, state, state["checks"][0], _SCREENING)
    return {"calls": calls, "screened": findings}


def check(settings: Settings, state: ClaimState) -> Calling[ClaimState]:
    """Find which sentences the passages support."""
    meanings = _OF_EVIDENCE if state["evidence"] else _OF_A_SAMPLE
    calls, findings = yield from _judge(settings, state, state["checks"][0], meanings)
    return {"calls": calls, "findings": findings}


def _judge(
    settings: Settings, state: ClaimState, check: Check, meanings: _Meanings
) -> Calling[tuple[list[Call], list[Finding]]]:
    """Make a check's call. If the model has no room for it, make smaller ones."""
    request, numbers = request_for(settings, state, check)
    texts = {number: state["sentences"][place].text for place, number in numbers.items()}
    calls = [(yield request)]
    if calls[0].fault == "too_long" and calls[0].error:
        further, findings = yield from _in_parts(settings, state, check, meanings)
        return calls + further, findings

    def read(reply: Call) -> tuple[list[Finding], bool]:
        """Return what a reply finds, and whether it is worth asking for again."""
        verdicts = {} if reply.fault else read_verdicts(reply.text, texts)
        tokens = None if request.top is None else reply.tokens
        findings = [
            _finding(check, place, verdicts.get(number), meanings, tokens)
            for place, number in numbers.items()
        ]
        return findings, not reply.fault and (not verdicts or None in verdicts.values())

    findings, is_unclear = read(calls[0])
    if settings.repair and is_unclear:
        again = [AIMessage(calls[0].text), HumanMessage(settings.prompts["repair"])]
        calls[0] = calls[0].model_copy(update={"fault": "unreadable"})
        repair = replace(request, purpose="repair", messages=[*request.messages, *again])
        calls.append((yield repair))
        # A second reply cannot excuse a sentence that the first has faulted.
        pairs = zip(findings, read(calls[1])[0], strict=True)
        findings = [old if old.verdict in _FAULTING else new for old, new in pairs]
    if not calls[-1].fault and any(found.verdict == "lost" for found in findings):
        calls[-1] = calls[-1].model_copy(update={"fault": "unreadable"})
    return calls, findings


def _in_parts(
    settings: Settings, state: ClaimState, check: Check, meanings: _Meanings
) -> Calling[tuple[list[Call], list[Finding]]]:
    """Judge part by part. Nothing more is spent on sentences whose verdicts are all lost."""
    calls, findings = list[Call](), list[Finding]()
    parts = smaller(check, state["sentences"])
    for part in parts:
        if set(part.places) - {found.place for found in findings if found.verdict == "lost"}:
            more_calls, more_findings = yield from _judge(settings, state, part, meanings)
            calls, findings = calls + more_calls, findings + more_findings
    return calls, findings if parts else [Finding(check.voter, place) for place in check.places]


def _finding(
    check: Check,
    place: int,
    verdict: Verdict | None,
    meanings: _Meanings,
    tokens: Sequence[Token] | None,
) -> Finding:
    lost = Finding(check.voter, place)
    if verdict is None or verdict.word not in meanings:
        return lost
    meaning, source = meanings[verdict.word], None
    if meaning == "supported" and (verdict.passage is not None or len(check.passages) == 1):
        number = 1 if verdict.passage is None else verdict.passage
        if not 1 <= number <= len(check.passages):
            return lost
        source = check.passages[number - 1].text or None
    score = float(meaning in PASSING)
    if tokens is not None:
        if (chance := _chance_of_passing(tokens, verdict.start, meanings)) is None:
            return lost
        score = min(chance, score or _EVEN)
    return Finding(check.voter, place, meaning, score, source)


def _chance_of_passing(tokens: Sequence[Token], start: int, meanings: _Meanings) -> float | None:
    """Return the probability, where a verdict starts, of the tokens that begin a passing one."""

    def passes(text: str) -> bool:
        letters = "".join(filter(str.isalpha, text.lower()))
        begun = [meanings[word] for word in meanings if word.startswith(letters[: len(word)])]
        return bool(begun) and all(meaning in PASSING for meaning in begun)

    for token in tokens:
        if (start := start - len(token.text)) < 0:
            if token.logprob is None:
                return None
            likely = [(token.text, token.logprob), *token.rivals]
            return fsum(exp(logprob) for text, logprob in likely if passes(text))
    return None
