"""A reply in prose, with each claim that is in doubt marked beside its evidence."""

import re
from collections.abc import Sequence
from typing import Any

from markupsafe import Markup

from howsure._core.display import percents_apart
from howsure._core.estimate import with_sources
from howsure._gate.case import CaseData
from howsure.review.web._markdown import Mark, markdown, visible

ClaimData = dict[str, Any]

_SHORT = 80
_EVEN_ODDS = 0.5
_VERDICTS = {"contradicted": "Contradicted", "lost": "Could not be checked"}
_PIECE = re.compile(r"\S.{0,400}?(?:[.!?](?=\s)|[。！？]|$)|\S.{400}", re.MULTILINE)
_MOST_SEARCHED = 200_000
_LEAST_SHARED = 0.25
_NOTE = Markup('<aside class="claim" id="claim-{0}" data-number="{0}"><b>{1}</b> ({2}).{3}</aside>')


def reply(case: CaseData, passages: Sequence[str]) -> Markup | None:
    """Return an answer in prose as HTML. A short one with no claims needs none."""
    answer, claims = case["estimate"]["answer"], with_sources(case["estimate"].get("claims", ()))
    if not isinstance(answer, str) or case["question"]["answer_type"] != "text":
        return None
    if len(answer) <= _SHORT and "\n" not in answer and not claims:
        return None
    doubtful = [claim for claim in claims if _is_doubtful(case, claim)]
    pieces = _PIECE.findall("\n".join(passages)[:_MOST_SEARCHED]) if doubtful else []
    evidence = {piece: _trigrams(piece) for piece in pieces}
    notes = (_note(case, number, claim, evidence) for number, claim in enumerate(doubtful, 1))
    marks = [Mark(c["start"], c["end"], note) for c, note in zip(doubtful, notes, strict=True)]
    return markdown(answer, marks)


def supported(case: CaseData) -> list[ClaimData]:
    """Return the claims that assert something and are not in doubt."""
    claims = with_sources(case["estimate"].get("claims", ()))
    return [c for c in claims if c.get("verdict") != "filler" and not _is_doubtful(case, c)]


def _bar(case: CaseData) -> float:
    return max(case.get("threshold") or 0, _EVEN_ODDS)


def _is_doubtful(case: CaseData, claim: ClaimData) -> bool:
    return bool(claim["confidence"] < _bar(case))


def _note(case: CaseData, number: int, claim: ClaimData, evidence: dict[str, set[str]]) -> Markup:
    """Where the judge names no passage, the one that is worded most alike saves a search."""
    verdict = "Weakly supported" if claim["confidence"] >= _EVEN_ODDS else "Not supported"
    lead, passage, own = "Its source", claim.get("source"), _trigrams(claim["text"])
    if not passage and evidence:
        lead, passage = "Nearest in wording", max(evidence, key=lambda p: len(own & evidence[p]))
        passage = passage if len(own & evidence[passage]) > _LEAST_SHARED * len(own) else None
    quoted = Markup(' {}: <blockquote dir="auto">{}</blockquote>')
    return _NOTE.format(
        number,
        _VERDICTS.get(claim.get("verdict") or "", verdict),
        percents_apart(claim["confidence"], _bar(case))[0],
        quoted.format(lead, visible(passage)) if passage else "",
    )


def _trigrams(text: str) -> set[str]:
    """Runs of letters, unlike words, can be compared in any script."""
    letters = "".join(re.findall(r"\w", text.casefold()))
    return {letters[at : at + 3] for at in range(len(letters) - 2)}
