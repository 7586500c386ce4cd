"""The state of `claims`, and the steps that lay out its checks. Nothing is left out of them."""

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Annotated, NamedTuple, TypeVar

from howsure._core.estimate import ClaimVerdict, Sample
from howsure._model.caller import Calling, Request
from howsure.nodes.claims.evidence import Passage, evidence_of
from howsure.nodes.messages import build_messages
from howsure.nodes.state import Settings, State
from howsure.parsers.claims.sentences import Sentence, split_sentences
from howsure.parsers.text.markup import without_thinking
from howsure.parsers.types import AnswerType

T = TypeVar("T")

# All sizes are in characters.
_EVIDENCE = 32_000
_LEAST_EVIDENCE = 1_000  # a context window that cannot hold this is not the evidence's fault
_OVERLAP = 400  # so that a sentence that is cut at the end of one piece is whole in the next
_ANSWER = 12_000
_MOST_SENTENCES = 40


class Check(NamedTuple):
    """Some sentences, by their places, and the passages to check them against.

    `voter` is the index of the panel's member that checks, or of the sample that is the passage.
    With no passages, the check only sorts claims from filler.
    """

    voter: int
    places: tuple[int, ...]
    passages: tuple[Passage, ...] = ()
    is_of_sample: bool = False


class Finding(NamedTuple):
    """What one check makes of one sentence. As it is by default, the verdict was lost.

    `is_open` says that the sentence asserts something on which the passages, if any, are silent.
    """

    voter: int
    place: int
    verdict: ClaimVerdict | None = "lost"
    score: float = 0.0
    source: Passage | None = None
    is_open: bool = False


class ClaimState(State, total=False):
    """The whole working state.

    Attributes:
        sentences: Those of the answer.
        evidence: The passages.
        checks: The checks to make. A branch has only its own.
        findings: What the checks of the evidence, or the screening in their place, have found.
        votes: What the checks of the samples have found.
    """

    sentences: list[Sentence]
    evidence: list[Passage]
    checks: list[Check]
    findings: Annotated[list[Finding], operator.add]
    votes: Annotated[list[Finding], operator.add]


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


def divide(voters: int, settings: Settings, state: ClaimState) -> ClaimState:
    """Lay out each voter's checks of the evidence. Without any, one of them screens."""
    places, evidence = tuple(range(len(state["sentences"]))), tuple(state["evidence"])
    checks = [Check(voter, places, evidence) for voter in range(voters if evidence else 1)]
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


def open_places(state: ClaimState) -> list[int]:
    """Return the sentences that samples are to decide: those on which no check has ruled.

    There are none after a look-up. Samples may all make up the same thing that it did not find.
    """
    if any(passage.is_retrieved for passage in state["evidence"]):
        return []
    findings = state["findings"]
    ruled = {found.place for found in findings if not found.is_open and found.verdict != "filler"}
    return sorted({found.place for found in findings if found.is_open} - ruled)


def sample_indices(settings: Settings) -> range:
    """Return the index of each sample. Any member may have written the answer, so none is greedy.

    On a panel, `samples` counts the replies besides the first, as it does for every method.
    """
    members = len(settings.panel)
    return range(members, members + settings.samples + (members > 1))


def select(settings: Settings, state: ClaimState) -> ClaimState:
    """Lay out the samples, unless no sentence needs any."""
    indices = sample_indices(settings) if open_places(state) else ()
    return {"samples": [Sample(index=i, temperature=settings.temperature) for i in indices]}


def sample_checks(state: ClaimState) -> list[Check]:
    """Return a check of each sample that came."""
    places = tuple(open_places(state))
    drawn = (sample for sample in state["samples"] if sample.index and sample.answer)
    return [Check(each.index, places, (Passage.of(each.answer),), True) for each in drawn]


def gather(settings: Settings, state: ClaimState) -> ClaimState:
    """Lay out the checks of the samples."""
    checks = sample_checks(state)
    return {"checks": [part for check in checks for part in divided(check, state["sentences"])]}


def divided(check: Check, sentences: Sequence[Sentence]) -> list[Check]:
    """Return checks that each fit one call, and that together put every sentence to all of it."""

    def size(place: int) -> int:
        return max(len(sentences[place].text), _ANSWER // _MOST_SENTENCES)

    parts = _parts(check.passages, _EVIDENCE) or [()]
    batches = list(_packed(check.places, size, _ANSWER))
    return [check._replace(places=places, passages=part) for part in parts for places in batches]


def smaller(check: Check, sentences: Sequence[Sentence]) -> list[Check]:
    """Divide a check that a model has no room for, or return nothing if that cannot be done."""
    evidence = sum(map(_size, check.passages))
    answer = sum(len(sentences[place].text) for place in check.places)
    half = len(check.places) // 2
    if evidence > _LEAST_EVIDENCE and (evidence > answer or not half):
        parts = _parts(check.passages, evidence * 3 // 5)
        if len(parts) > 1:
            return [check._replace(passages=part) for part in parts]
    halves = (check.places[:half], check.places[half:]) if half else ()
    return [check._replace(places=places) for places in halves]


def _parts(passages: Iterable[Passage], most: int) -> list[tuple[Passage, ...]]:
    pieces = (piece for passage in passages for piece in _pieces(passage, most))
    return list(_packed(pieces, _size, most))


def _pieces(passage: Passage, most: int) -> Iterator[Passage]:
    overlap = min(_OVERLAP, most // 4)
    for start in range(0, max(1, len(passage.shown) - overlap), most - overlap):
        yield passage._replace(shown=passage.shown[start : start + most])


def _size(passage: Passage) -> int:
    return len(passage.shown) + len(passage.origin)


def _packed(items: Iterable[T], size: Callable[[T], int], most: int) -> Iterator[tuple[T, ...]]:
    group: list[T] = []
    total = 0
    for item in items:
        if group and total + size(item) > most:
            yield tuple(group)
            group, total = [], 0
        group.append(item)
        total += size(item)
    if group:
        yield tuple(group)
