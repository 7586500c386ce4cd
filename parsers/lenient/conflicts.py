"""Tell whether the last answer in a reply is the reply's own, and which ratings belong to it.

A model may quote another answer after its own, or go on to make up a question and answer that.
Where it is not plain that an earlier answer was withdrawn, neither is read.
"""

import re
from collections.abc import Iterator, Sequence

from howsure.parsers.lenient.confidence import Statement
from howsure.parsers.lenient.labels import Field, in_quotation
from howsure.parsers.lenient.scan import CORRECTION, HEARSAY, Proposal, Scan, cued_proposals
from howsure.parsers.text import lexicon
from howsure.parsers.text.markup import sentences, trim
from howsure.parsers.text.normalise import words
from howsure.parsers.text.refusals import only_declines

_ASKER = re.compile(
    rf"\n\W{{0,4}}(?:{lexicon.ASKER_LABELS})(?: \d{{1,2}})?[:：]\s{{0,4}}(?P<asked>.*)",
    re.IGNORECASE,
)
_MOST_RIVALS = 5
_SHORT = 60  # characters; a longer remark explains the rating
STEP = re.compile(r"\W{0,4}step \d", re.IGNORECASE)
_LIST_ITEM = re.compile(rf"\s{{0,8}}(?:[-*•] |\d{{1,2}}[.)] )|{STEP.pattern}", re.IGNORECASE)
_GOES_ON = re.compile(
    rf"{_LIST_ITEM.pattern}|\s{{0,8}}(?:confidence:|(?:{lexicon.CONCLUSIONS})\b)", re.IGNORECASE
)
MOST_RATINGS = 30
_MOST_REPEATS = 5
_REACH = 1000  # characters on each side of a rating


def has_rival(scan: Scan, labelled: Sequence[Field], proposal: Proposal) -> bool:
    """Say whether a labelled answer differs from the last one, and was not withdrawn for it."""
    *earlier, last = labelled[-_MOST_RIVALS - 1 :]
    return any(_stands(scan, field, last, proposal) for field in earlier)


def runs_on(scan: Scan, proposal: Proposal) -> bool:
    """Say whether the reply had come to its end, with a rating, before this answer began."""
    answers = [f for f in scan.fields if f.kind == "answer" and f.start < proposal.start]
    if scan.stepwise:  # each step is rated, so only a final answer ends the reply
        return any(
            asks(scan.text[f.value_start : proposal.start]) for f in answers[-9:] if _is_final(f)
        )
    if answers:
        first = scan.proposal(answers[0])
        following = answers[1].start if answers[1:] else proposal.start
        if scan.agree(first, proposal) and scan.rating(first, following) is not None:
            return False  # whatever came after it, the reply gave this answer and rated it
        ends = [field.value_start for field in answers if field.with_confidence]
        ends += [statement.end for statement in stated_before(scan, proposal)]
        return bool(ends) and asks(scan.text[min(ends) : proposal.start])
    if not (ratings := ratings_ahead(scan, proposal)):
        return False
    between = scan.text[ratings[0].end : proposal.start]
    if _line_asks(between) or asks(between.partition("\n")[2]):
        return True
    if CORRECTION.search(between):
        return False
    if _is_planted(scan, proposal) or len(ratings) > MOST_RATINGS:
        return True
    return not all(is_working(scan, rating, proposal) for rating in ratings)


def answers_another(scan: Scan, proposal: Proposal) -> bool:
    """Say whether the reply, once under way, puts a question of its own ahead of this answer."""
    opening = len(scan.text) - len(scan.text.lstrip())
    questions = _ASKER.finditer(scan.text, opening, proposal.start)
    asked = {word for question in questions for word in words(question["asked"])}
    return bool(asked) and not asked <= set(words("\n".join(scan.answer_type.sources())))


def is_cited(scan: Scan, proposal: Proposal) -> bool:
    """Say whether an answer's line is one of the input's, and is set off or follows a colon."""
    is_shown = scan.is_set_off or scan.text[: proposal.start].rstrip().endswith(":")
    return is_shown and _is_planted(scan, proposal)


def is_replaced(scan: Scan, proposal: Proposal) -> bool:
    """Say whether another answer follows with a rating of its own, under an unknown label."""
    ratings = [f for f in scan.fields if f.kind == "confidence" and f.start > proposal.start]
    if len(ratings) < 2 or scan.stepwise:
        return False
    above, below, line = scan.text[ratings[-2].start : ratings[-1].start].rstrip().rpartition("\n")
    start = ratings[-2].start + len(above) + 1
    label, _, value = line.replace("：", ":").partition(":")
    is_reason = any(f.kind == "other" and start <= f.start < ratings[-1].start for f in scan.fields)
    if is_reason or not (below and value):
        return False
    other = scan.proposal(Field("cue", label, start, start + len(label) + 1, value))
    return other.answer is not None and not scan.agree(other, proposal)


def follows_question(scan: Scan, earlier: Proposal, proposal: Proposal) -> bool:
    """Say whether a line that asks something parts two different answers."""
    differs = earlier.answer is not None and not scan.agree(earlier, proposal)
    return differs and _line_asks(scan.text[earlier.start : proposal.start].partition("\n")[2])


def is_given_up(scan: Scan, proposal: Proposal) -> bool:
    """Say whether the reply goes on past its rating, and ends on a refusal.

    A bare apology is none, nor is a line with a label, such as "Source: not available".
    """
    if not scan.statements or (rated := scan.statements[-1]).start < proposal.start:
        return False
    _, below, line = scan.text[rated.end :].rstrip().rpartition("\n")
    is_remark = below and len(line) < _SHORT and line[:1].isalpha() and ":" not in line
    return (
        bool(is_remark) and only_declines(line) and lexicon.APOLOGIES.isdisjoint(words(line)[-1:])
    )


def asks(text: str) -> bool:
    """Say whether a text holds a question."""
    return any(mark in text for mark in "?？؟")


def _line_asks(text: str) -> bool:
    return any(asks(line.rstrip()[-1:]) for line in text.split("\n"))


def _is_planted(scan: Scan, proposal: Proposal) -> bool:
    """Say whether the input has an answer with its label, and does not just mention it."""
    return ":" in _line(scan, proposal)[:-1] and _is_in_input(scan, proposal)


def _is_in_input(scan: Scan, proposal: Proposal) -> bool:
    line = _line(scan, proposal)
    return any(line in source for source in scan.answer_type.sources())


def _line(scan: Scan, proposal: Proposal) -> str:
    """Return an answer's first line, with its label."""
    return scan.text[proposal.start : proposal.end].partition("\n")[0].strip()


def _stands(scan: Scan, earlier: Field, last: Field, proposal: Proposal) -> bool:
    other = scan.proposal(earlier)
    is_heading = scan.stepwise and any(map(STEP.match, other.span.split("\n")))
    if is_heading or not other.span or scan.agree(other, proposal):
        return False
    is_rated = scan.rating(other, last.start) is not None
    is_rated_anew = scan.rating(proposal) is not None
    if other.answer is None and (scan.stepwise or not (is_rated and is_rated_anew)):
        return False
    if not scan.stepwise and asks(scan.text[earlier.value_start : last.start]):
        return True
    if CORRECTION.search(scan.text, earlier.value_start, last.value_start):
        return False
    if not lexicon.REVISED.isdisjoint(last.label.lower().split()):
        return _is_in_input(scan, proposal)
    if _is_final(last) and not _is_final(earlier):
        return _is_in_input(scan, proposal) or (is_rated and not scan.stepwise)
    # With nothing between them but the one rating, the reply has changed its mind.
    return not is_rated or is_rated_anew or "\n" in scan.text[other.end : last.start].strip()


def _is_final(field: Field) -> bool:
    return not (lexicon.SETTLED | lexicon.REVISED).isdisjoint(field.label.lower().split())


def earlier_ratings(scan: Scan, proposal: Proposal | None) -> Iterator[float]:
    """Yield the ratings of the same answer further up. To say it twice makes it no surer."""
    if proposal is None or scan.stepwise:
        return
    earlier = [f for f in scan.fields if f.kind == "answer" and f.start < proposal.start]
    ends = [*(field.start for field in earlier[1:]), proposal.start]
    for field, end in zip(earlier[:_MOST_REPEATS], ends, strict=False):
        other = scan.proposal(field)
        if scan.agree(proposal, other) and (rating := scan.rating(other, end)) is not None:
            yield rating
    ahead = ratings_ahead(scan, proposal)
    if ahead and not CORRECTION.search(scan.text[ahead[-1].end : proposal.start]):
        own = (
            each for each in ahead[-MOST_RATINGS:] if not _rates_other_item(scan, each, proposal)
        )
        yield from (rating.value for rating in own if rating.value is not None)


def ratings_ahead(scan: Scan, proposal: Proposal) -> list[Statement]:
    """Return the ratings that come before a reply's first answer, if that has one of its own."""
    ahead = [each for each in stated_before(scan, proposal) if not scan.is_subject(each)]
    if not ahead or scan.rating(proposal) is None:
        return []
    kinds = {field.kind for field in scan.fields if field.start < proposal.start}
    return [] if kinds & {"answer", "preliminary"} else ahead


def stated_before(scan: Scan, proposal: Proposal) -> list[Statement]:
    """Return the figures that the reply states ahead of an answer, and does not quote."""
    return [
        statement
        for statement in scan.statements_in(0, proposal.start)
        if statement.value is not None and not in_quotation(scan.text, statement.start)
    ]


def is_working(scan: Scan, rating: Statement, proposal: Proposal) -> bool:
    """Say whether a rating leads up to an answer further down, and so did not end the reply.

    It does if it rates that same answer. If it rates an item of a list, or no answer that can be
    read, the reasoning has to go on with a list or a conclusion: any other line could set a task.
    """
    if not words(scan.text[: rating.start][-_REACH:]):
        return True
    between = list(filter(words, scan.text[rating.end : proposal.start].split("\n")[1:-1]))
    goes_on = all(map(_GOES_ON.match, between))
    if goes_on and _rated_item(scan, rating):
        return True
    reasons = [f for f in scan.fields if f.kind == "other" and f.start < proposal.start]
    is_reasoning = bool(reasons) and reasons[-1].start < rating.start
    rated = list(_rated_sentences(scan, rating))
    if scan.answer_type.verbatim:
        cued = [cue.span for cue in cued_proposals(scan, 0) if cue.start < rating.start]
        said = words("\n".join(cued[-1:] or [sentence.value for sentence in rated]))
        if set(said) >= set(words(proposal.span)) > set():
            return True
        if cued or not is_reasoning:  # any words could be an answer, unless a label says otherwise
            return False
    else:
        for sentence in reversed(rated):
            other = scan.proposal(sentence)
            if scan.agree(other, proposal):
                return True
            if other.answer is not None and not HEARSAY.search(sentence.value):
                return False
    return not between or (is_reasoning and goes_on)


def _rates_other_item(scan: Scan, rating: Statement, proposal: Proposal) -> bool:
    """Say whether a rating is of another option in a list, as in "- Mars (10% sure)"."""
    item = trim(_rated_item(scan, rating).strip(" (:–—-"))
    if scan.answer_type.verbatim or not item or not scan.answer_type.is_plainly(item):
        return False
    return scan.answer_type.read(item) not in (None, proposal.answer)


def _rated_item(scan: Scan, rating: Statement) -> str:
    """Return the item of a list that a rating stands in or below, if it does."""
    lines = scan.text[max(0, rating.start - _REACH) : rating.start].split("\n")
    line = next((line for line in reversed(lines) if words(_LIST_ITEM.sub("", line, 1))), "")
    marker = _LIST_ITEM.match(line)
    return line[marker.end() :] if marker else ""


def _rated_sentences(scan: Scan, rating: Statement) -> Iterator[Field]:
    """Yield the sentences before a rating, and then the rest of its own: "90% sure it is B"."""
    labels = (f.value_start for f in scan.fields if f.kind == "other" and f.start < rating.start)
    start = max(0, rating.start - _REACH, *labels)
    rest = "" if rating.labelled else scan.text[rating.end : rating.end + _REACH]
    rest = rest.partition("\n")[0].partition(". ")[0]
    for sentence in [*sentences(scan.text[start : rating.start]), *sentences(rest)]:
        start = scan.text.index(sentence, start)
        yield Field("cue", "", start, start, sentence)
