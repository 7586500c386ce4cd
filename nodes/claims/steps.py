"""The steps of `claims` that lead up to its checks."""

from howsure._core.estimate import Sample
from howsure._model.caller import Calling, Request
from howsure.nodes.claims.dividing import divided
from howsure.nodes.claims.evidence import Passage, evidence_of
from howsure.nodes.claims.state import Check, ClaimState, to_check
from howsure.nodes.messages import build_messages
from howsure.nodes.state import Settings
from howsure.parsers.claims.sentences import split_sentences
from howsure.parsers.text.markup import without_thinking
from howsure.parsers.types import AnswerType


def write(settings: Settings, answer_type: AnswerType, sample: Sample) -> Calling[Sample]:
    """Draw a plain answer. The request is the same whatever answer is being scored."""
    messages = build_messages(settings.prompts["write"], answer_type)
    call = yield Request("write", messages, (), sample.temperature, sample.index)
    if call.fault or not (text := without_thinking(call.text).strip()):
        return sample.updated(call, fault=call.fault or "empty")
    return sample.updated(call, answer=text)


def split(settings: Settings, state: ClaimState) -> ClaimState:
    """Find the answer's sentences, and the evidence for them."""
    text = state["asked"].given() or state["samples"][0].answer or ""
    return {"sentences": split_sentences(text), "evidence": evidence_of(state["asked"].question)}


def sample_indices(settings: Settings) -> range:
    """Return the index of each sample. Any member may have written the answer, so none is greedy.

    On a panel, `samples` counts the replies besides the first, as it does for every method.
    """
    members = len(settings.panel)
    return range(members, members + settings.samples + (members > 1))


def select(settings: Settings, state: ClaimState) -> ClaimState:
    """Lay out the samples, unless no sentence needs any."""
    indices = sample_indices(settings) if to_check(state) else ()
    return {"samples": [Sample(index=i, temperature=settings.temperature) for i in indices]}


def whole_checks(state: ClaimState, voters: int = 1) -> list[Check]:
    """Return a check of the evidence for each voter, or else one of each sample that came."""
    places = tuple(to_check(state))
    if evidence := tuple(state["evidence"]):
        return [Check(voter, places, evidence) for voter in range(voters)]
    drawn = (sample for sample in state["samples"] if sample.index and sample.answer)
    return [Check(sample.index, places, (Passage.of(sample.answer),)) for sample in drawn]


def divide(voters: int, settings: Settings, state: ClaimState) -> ClaimState:
    """Lay out the judge's calls."""
    checks = whole_checks(state, voters)
    return {"checks": [part for check in checks for part in divided(check, state["sentences"])]}


def first_part(state: ClaimState) -> list[Check]:
    """Return the checks of the evidence's first part, which is usually all of it."""
    return [check for check in state["checks"] if check.passages == state["checks"][0].passages]


def widen(settings: Settings, state: ClaimState) -> ClaimState:
    """Lay out the checks of the other parts. Small talk needs none, however long the evidence."""
    if all(found.verdict == "filler" for found in state["findings"]):
        return {"checks": []}
    done = first_part(state)
    return {"checks": [check for check in state["checks"] if check not in done]}
