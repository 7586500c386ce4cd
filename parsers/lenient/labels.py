"""Cut a reply into labelled fields, such as `Answer: B`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from howsure.parsers.text import lexicon

Kind = Literal["answer", "cue", "preliminary", "confidence", "guess", "odds", "other"]
_Label = tuple[re.Match[str], Kind]

_RATING = rf"(?:[ ](?:{lexicon.RATINGS}))?"
_LABELS = rf"""
      (?P<preliminary> (?:{"|".join(lexicon.TENTATIVE)}) [ ](?:answer|judge?ment|guess) )
    | (?P<answer> (?: (?:(?:{lexicon.OWNERS})[ ])? (?:(?:{lexicon.FINAL})[ ])?
                      (?:answer|guess) | (?:(?:{lexicon.OWNERS})[ ])? final[ ](?:choice|decision)
                    | {lexicon.ANSWER_LABELS} )
                  (?P<both> [ ](?:and|&)[ ](?:overall[ ])?confidence{_RATING} )? (?:[ ]is)? )
    | (?P<confidence> (?:(?:{lexicon.OVERALL})[ ]){{0,2}}
                      (?: {lexicon.CONFIDENCE_LABELS} ) {_RATING} )
    | (?P<other> {lexicon.REASON_LABELS} )
"""
_RANKED = r"""
      (?P<guess> (?:g|guess[ ]?\#?)\d{1,2} ) | (?P<odds> (?:p|probability[ ]?\#?)\d{1,2} ) |
"""
_ENDING = r"""
    (?P<scale> [ ]?\([^()\n]{1,40}\) )? ["']? [ ]{0,3}
    (?P<mark> [:：=] | [-–—](?=[ ]) | (?=\n) )
"""
# Most words are far from any mark, and it is quicker to see that than to try every label.
_MARK_AHEAD = r"(?=(?-i:\w[^.,:：=(\n–—-]{1,55}+[:：=(\n–—-]))"
_PLAIN_LABEL, _RANKED_LABEL = (
    re.compile(
        rf"(?<![a-z0-9_]){_MARK_AHEAD}(?:{extra}{_LABELS}){_ENDING}", re.IGNORECASE | re.VERBOSE
    )
    for extra in ("", _RANKED)
)
_KINDS: tuple[Kind, ...] = ("preliminary", "answer", "confidence", "other", "guess", "odds")
_STARTS_LINE = re.compile(r"(?:^|\n)[\W\d]*\Z")
_FOLLOWS_WORD = re.compile(r"[^\W\d][ -]+\Z")
_IN_QUOTES = re.compile(
    r"""(?: \n[ ]{0,3}>.* | [“«「„][^“”»」\n]* | (?<=[\s(:])(?:"[^"\n]*|'[^'\n]*) )\Z""", re.VERBOSE
)
_NEXT_ITEM = re.compile(
    r"\n[ ]{0,8}(?:\d{1,2}[.)]|[^\w\s\ue000-\ue001]{1,2})[A-Za-z ]{0,30}\Z|, ?['\"]\Z"
)


@dataclass(frozen=True)
class Field:
    """A label and the text up to the next one.

    Attributes:
        kind: What the label announces. A `cue` is an answer label in the middle of a sentence.
        label: The label as written, with any scale such as `(0-100)`.
        start: Where the label starts.
        value_start: Where the value starts.
        value: The text after the label.
        with_confidence: Whether the label announces an answer and a confidence together.
    """

    kind: Kind
    label: str
    start: int
    value_start: int
    value: str
    with_confidence: bool = False

    @property
    def end(self) -> int:
        """Where the value ends."""
        return self.value_start + len(self.value)

    @property
    def is_key(self) -> bool:
        """Whether the label is in quotes, like a key in JSON."""
        return self.label.rstrip(":= ").endswith(("'", '"'))


def split_fields(
    text: str, *, ranked: bool = False, quoted: bool = True, verbatim: bool = False
) -> list[Field]:
    """Return the labelled fields of a text.

    Args:
        text: Plain text.
        ranked: Whether to look for `G1:` and `P1:` too.
        quoted: Whether a label inside a quotation counts.
        verbatim: Whether an answer may be any text, and so may hold what looks like a label.
    """
    pattern = _RANKED_LABEL if ranked else _PLAIN_LABEL
    found = [(match, kind) for match in pattern.finditer(text) if (kind := _kind(match))]
    # A reply that opens with a label in quotation marks is a quotation as a whole.
    if not quoted and found and (found[0][0].start() > 8 or not _is_quoted(found[0][0])):
        found = [(match, kind) for match, kind in found if not _is_quoted(match)]
    if verbatim:
        found = list(_outside_answers(found))
    bounds = pairwise([*(match.start() for match, _ in found), len(text)])
    return [
        Field(
            kind,
            match[0],
            start,
            match.end(),
            _without_next_item(text[match.end() : end]) if end < len(text) else text[match.end() :],
            bool(match["both"]),
        )
        for (match, kind), (start, end) in zip(found, bounds, strict=True)
    ]


def in_quotation(text: str, place: int) -> bool:
    """Say whether a place is in a quotation that opens on its own line."""
    line = text[max(0, place - 200) : place].rpartition("\n")[2]
    return bool(line and _IN_QUOTES.search("\n" + line))


def _kind(match: re.Match[str]) -> Kind | None:
    """Decide what a match announces, given the words that lead up to it."""
    groups = match.groupdict()
    kind = next(kind for kind in _KINDS if groups.get(kind))
    before, label = match.string[max(0, match.start() - 12) : match.start()], match[0].lower()
    needs_own_line = match["mark"] not in (":", "：")
    if needs_own_line and not _STARTS_LINE.search(before):
        return None
    if not _FOLLOWS_WORD.search(before) or "final" in label or match["both"]:
        return kind
    if kind == "answer":
        return "cue"
    is_ordinary_word = kind == "other" or match[0].startswith("probability")
    return None if is_ordinary_word else kind


def _is_quoted(match: re.Match[str]) -> bool:
    is_key = "'" in match[0] or '"' in match[0]
    return not is_key and in_quotation(match.string, match.start())


def _outside_answers(found: list[_Label]) -> Iterator[_Label]:
    """Drop what only looks like a label, in an answer that a line of the form closes."""
    inside: list[_Label] | None = None
    has_reasoned = False
    for match, kind in found:
        is_firm = _is_firm(match, kind, found[-1][0])
        if inside is not None and (not is_firm or (kind == "other" and has_reasoned)):
            inside.append((match, kind))
            continue
        has_reasoned = has_reasoned or match[0].lower().startswith(("reasoning", "explanation"))
        inside = [] if is_firm and kind in ("answer", "guess") else None
        yield match, kind
    yield from (label for label in inside or () if label[0]["mark"] != "=")


def _is_firm(match: re.Match[str], kind: Kind, last: re.Match[str]) -> bool:
    """Say whether a label is written as the form has it: with a capital, opening its line."""
    if match["mark"] == "=" or match[0][0].islower():
        return False
    if match[0].startswith("Probability") and "onfidence" in last[0]:
        return False
    before = match.string[max(0, match.start() - 12) : match.start()]
    return bool(_STARTS_LINE.search(before)) or (kind == "answer" and before.endswith(": "))


def _without_next_item(value: str) -> str:
    """Drop the list marker that belongs to the next label's line, as in `5. Evaluate `."""
    marker = _NEXT_ITEM.search(value, max(0, len(value) - 50))
    return value[: marker.start()] if marker else value
