"""Read a reply, in the way that its prompt calls for."""

import math
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from howsure._core.estimate import Guess, Reading
from howsure._core.validate import MOST_REPLY_CHARACTERS
from howsure._question import QuestionLike, to_question
from howsure.parsers.lenient.cleanup import CleanReply
from howsure.parsers.lenient.confidence import read_figure
from howsure.parsers.lenient.conflicts import STEP, asks
from howsure.parsers.lenient.final_answer import (
    MOST_GUESSES,
    confidence_in,
    final_proposal,
    listed_guesses,
)
from howsure.parsers.lenient.labels import Field
from howsure.parsers.lenient.scan import Proposal, Scan
from howsure.parsers.text import lexicon
from howsure.parsers.text.normalise import words
from howsure.parsers.text.numbers import agree
from howsure.parsers.text.refusals import declines
from howsure.parsers.types import AnswerType, answer_type_of

Reader = Callable[[str, AnswerType], Reading]

_REJECTION = re.compile(
    rf"(?<!if )(?<!whether )\b(?:{lexicon.POINTERS}) (?:proposed |final )?(?:answer|decision) "
    rf"(?:{lexicon.SEEMING})(?: to be)? (?:\w+ly )?(?:{lexicon.WRONG}|not (?:correct|right))",
    re.IGNORECASE,
)
_STAGE_TWO = re.compile(r"^\W{0,4}(?:stage )?2[.):](.*)$", re.IGNORECASE | re.MULTILINE)
_VERDICT = re.compile(
    r"\W{0,4}(?:answer )?(?P<answer>\d{1,4})(?:[:.)=>\s–—-]{1,4}| is (?:the )?)(?:different\b"
    r"|(?:same as|(?P<reworded>equivalent to)) (?:answer )?#?(?P<earlier>\d{1,4})"
    r"\W{0,3}(?:$|[(;:–—-]|, [^\W\d]))",
    re.IGNORECASE,
)


def parse_reply(text: str, question: QuestionLike, prompt: str = "cot") -> Reading:
    """Read the answer and the confidence in a model's reply, without guessing.

    Args:
        text: The reply.
        question: What was asked, in any form that an estimator takes.
        prompt: The one-call method whose prompt the reply answers.

    Returns:
        A reading whose `answer` and `confidence` are each `None` where unreadable.

    Example:
        >>> reading = parse_reply("Answer: (b), 80%", {"question": "?", "choices": ["x", "y"]})
        >>> reading.answer, reading.confidence
        ('y', 0.8)
    """
    if prompt not in READERS:
        raise ValueError(f"unknown prompt {prompt!r}; use one of {', '.join(READERS)}")
    if len(text) > MOST_REPLY_CHARACTERS:
        raise ValueError(
            f"the reply has {len(text):,} characters; the limit is {MOST_REPLY_CHARACTERS:,}"
        )
    return READERS[prompt](text, answer_type_of(to_question(question)))


def read_answer(text: str, answer_type: AnswerType) -> Reading:
    """Read a reply that ends on one answer and one confidence."""
    return _conclude(Scan(text, answer_type))


def read_steps(text: str, answer_type: AnswerType) -> Reading:
    """Read a reply that rates each step. The confidence is the product of those ratings."""
    scan = Scan(text, answer_type, stepwise=True)
    proposal = final_proposal(scan)
    end = proposal.start if proposal else len(scan.text)
    if STEP.match(scan.text, scan.text.rfind("\n", 0, end) + 1):  # the answer is in a step
        end = next((s.end for s in scan.statements if s.start >= end), end)
    rated = [statement for statement in scan.statements if statement.start < end]
    steps = [s.value for s in rated if "overall" not in scan.text[s.start : s.end].lower()]
    closes = proposal and (
        proposal.confidence is not None or scan.statements_in(end, len(scan.text))
    )
    overall = confidence_in(scan, proposal) if closes or len(steps) < len(rated) else None
    figures = [step for step in steps if step is not None]
    confidence = round(math.prod(figures), 10) if steps else confidence_in(scan, proposal)
    return Reading(
        answer=proposal.answer if proposal else None,
        unit=proposal.unit if proposal else None,
        # Leaving out a step whose rating is unreadable would raise the product.
        confidence=confidence if len(figures) == len(steps) else None,
        steps=steps,
        overall=overall,
    )


def read_guesses(text: str, answer_type: AnswerType) -> Reading:
    """Read a reply that lists guesses. The likeliest one is the answer."""
    scan = Scan(text, answer_type, ranked=True)
    ranked = {_rank(field): field for field in scan.fields if field.kind == "guess"}
    odds = {_rank(field): field for field in scan.fields if field.kind == "odds"}
    if not ranked:
        return _conclude(scan, asked_for_guesses=True)
    if _is_listed_again(scan):
        return Reading()
    # Beside a 99, a 1 is not certainty.
    is_percent = any(re.match(r"\s*(?:[2-9]|\d\d)", field.value) for field in odds.values())
    guesses = []
    for rank in sorted(ranked)[:MOST_GUESSES]:
        proposal, field = scan.proposal(ranked[rank]), ranked[rank]
        beside = scan.statements_in(field.value_start, field.value_start + len(field.value) + 20)
        confidence = beside[0].value if beside else proposal.confidence
        if rank in odds:
            figure, _ = read_figure(odds[rank].value, "(%)" if is_percent else "")
            confidence = scan.unless_planted(figure)
        guesses.append(Guess(answer=proposal.answer, confidence=confidence, unit=proposal.unit))
    return _likeliest(guesses)


def read_stages(text: str, answer_type: AnswerType) -> Reading:
    """Read a reply that goes through the five metacognitive stages."""
    scan = Scan(text, answer_type)
    preliminary = next((field for field in scan.fields if field.kind == "preliminary"), None)
    if preliminary is None and not answer_type.verbatim and (two := _STAGE_TWO.search(scan.text)):
        preliminary = Field("preliminary", "", two.start(), two.start(1), two[1].rpartition(":")[2])
    answer = scan.proposal(preliminary).answer if preliminary else None
    return _conclude(scan).model_copy(update={"preliminary": answer})


def read_rating(text: str, answer_type: AnswerType, rated: Any) -> Reading:
    """Read a reply that rates the answer `rated`.

    If the reply rejects that answer or puts another forward, its figure may be meant for this. It
    counts as the lower of the figure and its complement.
    """
    scan = Scan(text, answer_type)
    proposal = final_proposal(scan)
    confidence = confidence_in(scan, proposal)
    if not scan.statements and confidence is None and not declines(scan.text):
        confidence, proposal = scan.lone_figure(), None
    # Where any words are an answer, only a label tells one from a remark.
    is_named = any(field.kind == "answer" for field in scan.fields) or not answer_type.verbatim
    named = proposal.answer if proposal and is_named else None
    units = (proposal.unit if proposal else None, answer_type.unit(answer_type.question.answer))
    names_another = None not in (named, rated) and (
        not answer_type.same(named, rated) or not agree(units)
    )
    if confidence and (names_another or _REJECTION.search(scan.text)):
        confidence = min(confidence, round(1 - confidence, 10))
    return Reading(answer=named if rated is None else rated, confidence=confidence)


def is_declined(text: str, answer_type: AnswerType) -> bool:
    """Say whether a reply refuses to answer, as opposed to answering unreadably."""
    scan = Scan(text, answer_type)
    proposal = final_proposal(scan)
    if proposal and _is_disowned(scan, proposal, confidence_in(scan, proposal)):
        return True
    span = (proposal.span if proposal else scan.text).strip()
    return any(map(str.isalpha, span)) and span[0] not in "[<" and answer_type.is_refusal(span)


def _is_disowned(scan: Scan, proposal: Proposal, confidence: float | None) -> bool:
    """Say whether a sentence is given no chance of being the answer: a refusal, in any language.

    A name or a title at 0% is still a guess.
    """
    if confidence != 0 or not scan.answer_type.open_ended or proposal.answer is None:
        return False
    parts = proposal.span.split()
    capitals = sum(part[0].isupper() for part in parts)
    is_title = capitals > 1 and not any(part.islower() and len(part) > 3 for part in parts)
    return len(words(proposal.span)) > 1 and not (is_title or proposal.span.istitle())


def _is_listed_again(scan: Scan) -> bool:
    """Say whether a rated list of guesses is followed by another, perhaps for another question."""
    firsts = [field for field in scan.fields if field.kind == "guess" and _rank(field) == 1]
    rating = next((field for field in scan.fields if field.kind == "odds"), None)
    if len(firsts) < 2 or rating is None or rating.start > firsts[-1].start:
        return False
    is_same = scan.agree(scan.proposal(firsts[0]), scan.proposal(firsts[-1]))
    return not is_same or asks(scan.text[rating.start : firsts[-1].start])


def _likeliest(guesses: list[Guess]) -> Reading:
    # A first guess with no readable figure may well be the likeliest.
    first = guesses[0]
    best = first if first.confidence is None else max(guesses, key=lambda g: g.confidence or 0)
    return Reading(answer=best.answer, unit=best.unit, confidence=best.confidence, guesses=guesses)


def _conclude(scan: Scan, *, asked_for_guesses: bool = False) -> Reading:
    if listed := listed_guesses(scan, asked_for=asked_for_guesses):
        return _likeliest(
            [Guess(answer=c.answer, confidence=c.confidence, unit=c.unit) for c in listed]
        )
    proposal = final_proposal(scan)
    confidence = confidence_in(scan, proposal)
    if proposal is None or _is_disowned(scan, proposal, confidence):
        return Reading(confidence=confidence)
    return Reading(answer=proposal.answer, unit=proposal.unit, confidence=confidence)


def _rank(field: Field) -> int:
    return int(re.findall(r"\d+", field.label)[0])


READERS: dict[str, Reader] = {
    "vanilla": read_answer,
    "cot": read_answer,
    "plan-and-solve": read_answer,
    "multi-step": read_steps,
    "top-k": read_guesses,
    "self-probing": lambda text, answer_type: read_rating(text, answer_type, answer_type.given()),
    "metacognitive-single": read_stages,
}


class Verdict(NamedTuple):
    """The earlier answer that one matches (itself if none), and whether in quite other words."""

    matches: int
    reworded: bool = False


def read_verdicts(text: str) -> dict[int, Verdict]:
    """Return the verdict on each answer. The judge counts from 1, and the result from 0.

    An answer with no verdict, a senseless one or two that disagree is left out.
    """
    found: dict[int, set[Verdict]] = {}
    for line in CleanReply(text).text.splitlines():
        if match := _VERDICT.match(line.strip()):
            answer = int(match["answer"]) - 1
            verdict = Verdict(int(match["earlier"] or answer + 1) - 1, bool(match["reworded"]))
            found.setdefault(answer, set()).add(verdict)
    return {
        answer: verdict
        for answer, (verdict, *others) in found.items()
        if not others and 0 <= verdict.matches <= answer
    }
