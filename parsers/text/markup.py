"""What surrounds a reply's own words: fences, JSON, quotes, reasoning and control tokens.

Reasoning and control tokens are found by their shape, since each family of models has its own.
"""

import json
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, NamedTuple

from howsure.parsers.text import lexicon

_FENCE = re.compile(
    r"(?<![`~])(?P<marks>`{3,20}|~{3,20})"
    r"(?P<info>[ ]?[\w+#.-]{1,30}(?:[ ][^`\n]{0,30}=[^`\n]{1,80})?)?(?P<ends_line>[ \t\r]{0,20}\n)?"
)
_JSON_START = re.compile(r'\{\s{0,80}["}]|\[\s{0,80}["{\]]')
_MAX_BROKEN_JSON = 20  # each failed attempt can cost a pass over the text
_AFTER_TITLE = "".join(rf"(?<!\b{title}\.)" for title in lexicon.TITLES)
_SENTENCE_END = re.compile(rf"(?<=[^\s.]{{2}}[.!?]){_AFTER_TITLE}[ ]+(?=[A-Z0-9\"'(])|\n")
_QUOTES = {'"': '"', "'": "'", "“": "”", "‘": "’", "«": "»", "「": "」"}
_PAIRS = _QUOTES | {"$": "$", "*": "*", "_": "_"}
_ABBREVIATION = re.compile(rf"(?:\b[A-Za-z]\.[A-Za-z]|\b(?:{lexicon.ABBREVIATIONS}))\.$")
_BOXED = re.compile(
    r"(?:(?:\$\$?|\\[(\[])\s{0,2})?\\boxed\{((?:[^{}]|\{[^{}]{0,80}\}){1,200})\}"
    r"(?:\s{0,2}\$\$(?!\d)|\$|\s{0,2}\\[)\]])?"
)
_IN_TEXT_TYPE = re.compile(r"\\text(?:bf)?\{([^{}]+)\}")
Edit = tuple[int, int, str]
"""The start and end of a stretch, and what takes its place."""
_MARKER = re.compile(
    r"(?P<left><[|｜]?|[◁\[⟦⟨【])(?P<slash>/)?(?P<name>[^\W\d][\w:▁ -]{0,40})"
    r"(?P<right>[|｜]?>|[▷\]⟧⟩】])(?!`|(?<=\])\()(?:(?P<channel>\w{1,20})<\|message\|>)?"
)
_SEPARATORS = str.maketrans("_:▁-", "    ")


class Fence(NamedTuple):
    """A fenced block: where it starts and ends, and where its content does."""

    start: int
    end: int
    content: slice


def fences(text: str) -> Iterator[Fence]:
    """Yield each fenced block that is closed. It may open behind a label, on the same line."""
    if "```" not in text and "~~~" not in text:
        return
    opening = None
    for mark in _FENCE.finditer(text):
        lead = text[max(0, mark.start() - 20) : mark.start()].rpartition("\n")[2]
        opens_line = not lead.strip()
        is_at_edge = opens_line or mark["ends_line"] or mark.end() == len(text)
        if opening is None:
            is_fence = opens_line or mark["marks"][0] == "`"
            opening = mark if is_fence and mark["ends_line"] else None
        elif is_at_edge and mark["marks"].startswith(opening["marks"]) and not mark["info"]:
            content = text[opening.end() : mark.start()].rstrip()
            inner = slice(opening.end(), opening.end() + len(content))
            yield Fence(opening.start(), mark.end("marks"), inner)
            opening = None


def json_values(text: str) -> Iterator[tuple[int, int, Any]]:
    """Yield the start, end and value of each outermost JSON object or list in the text."""
    position, failures = 0, 0
    while failures < _MAX_BROKEN_JSON and (start := _JSON_START.search(text, position)):
        try:
            value, position = json.JSONDecoder(strict=False).raw_decode(text, start.start())
        except (ValueError, RecursionError) as error:
            # Go on past the break: what lies before it is a fragment, not a value of its own.
            position, failures = max(start.end(), getattr(error, "pos", len(text))), failures + 1
        else:
            yield start.start(), position, value


def sentences(text: str) -> list[str]:
    """Split text into sentences and lines."""
    return [stripped for part in _SENTENCE_END.split(text) if (stripped := part.strip())]


def trim(span: str) -> str:
    """Drop the quotes around a span and the punctuation that closes it."""
    for _ in range(3):
        span = span.strip().rstrip(",;。")
        if span.endswith(".") and not _ABBREVIATION.search(span[-6:]):
            span = span[:-1]
        if len(span) > 1 and _PAIRS.get(span[0]) == span[-1] and span[0] not in span[1:-1]:
            span = span[1:-1]
    return span.strip()


def unboxed(span: str) -> str:
    """Drop LaTeX's box around an answer."""
    return _BOXED.sub(r"\1", span)


def unwrapped(span: str) -> str:
    """Return the slice of free text that is inside whatever only encloses the whole of it."""
    span = span.strip()
    if code := inside_code_marks(span):
        return code
    for _ in range(3):
        if span[-1:] in (".", "。", ",") and (inner := _enclosed(span[:-1])):
            span = inner
        else:
            span = _enclosed(span) or span
        if code := inside_code_marks(span.removesuffix(".")):
            return code
    return span[:-1] if _is_only_closed(span) else span


def inside_code_marks(span: str) -> str | None:
    """Return the content of a span that is one fenced block, or one stretch in backticks."""
    if fence := next(fences(span), None):
        return span[fence.content] if (fence.start, fence.end) == (0, len(span)) else None
    inner = span.strip("`")
    marks = span[: len(span) - len(span.lstrip("`"))]
    is_inline = marks and span == marks + inner + marks and marks not in inner and "\n" not in inner
    return inner.strip() if is_inline else None


def _enclosed(span: str) -> str | None:
    if boxed := _BOXED.fullmatch(span):
        inner = boxed[1].strip()
        return typeset[1].strip() if (typeset := _IN_TEXT_TYPE.fullmatch(inner)) else inner
    left, inner = span[:1], span[1:-1]
    if inner and _QUOTES.get(left) == span[-1] and left not in inner and span[-1] not in inner:
        return inner.strip()
    # Asterisks are emphasis around words, but not in `*.py*`, `*test*` or `**/build/**`.
    inner = span.strip("*")
    marks = span[: len(span) - len(span.lstrip("*"))]
    if not marks or span != marks + inner + marks or "*" in inner or inner != inner.strip():
        return None
    return inner if inner[0].isupper() or (len(marks) > 1 and inner[0] not in "/.") else None


def _is_only_closed(span: str) -> bool:
    """Say whether a last mark just closes a lone sentence, unlike that of `git add .`."""
    if not span.endswith((".", "。", ",")) or _ABBREVIATION.search(span[-6:]):
        return False
    parts = span[:-1].rpartition(" ")[2].split("-")
    return all(map(str.isalnum, parts)) and len(sentences(span)) == 1


class Edited:
    """A text after some rounds of edits."""

    def __init__(self, text: str) -> None:
        self.text = text
        # For each edit, its start and end in the new text and then in the old.
        self._rounds: list[list[tuple[int, int, int, int]]] = []

    def apply(self, edits: Iterable[Edit]) -> None:
        """Make edits that are in order and do not overlap."""
        pieces, moves, done, shift = [], [], 0, 0
        for start, end, new in edits:
            pieces += [self.text[done:start], new]
            moves.append((start + shift, start + shift + len(new), start, end))
            done, shift = end, shift + len(new) - (end - start)
        if moves:
            self.text = "".join([*pieces, self.text[done:]])
            self._rounds.append(moves)

    def delete(self, pattern: re.Pattern[str]) -> None:
        """Delete each match of a pattern, except for its group `kept`."""
        self.apply(edit for match in pattern.finditer(self.text) for edit in _around(match))

    def before(self, place: int) -> int:
        """Return where a place was at first: ahead of anything deleted there."""
        for moves in reversed(self._rounds):
            if index := bisect_left(moves, place, key=lambda move: move[0]):
                _, new_end, _, old_end = moves[index - 1]
                place = old_end + max(0, place - new_end)
        return place

    def after(self, place: int) -> int:
        """Return where a place was at first: behind anything deleted there."""
        for moves in reversed(self._rounds):
            if index := bisect_right(moves, place, key=lambda move: move[0]):
                _, new_end, old_start, old_end = moves[index - 1]
                place = old_start if place < new_end else old_end + place - new_end
        return place


def _around(match: re.Match[str]) -> Iterator[Edit]:
    if match.groupdict().get("kept") is None:
        yield *match.span(), ""
    else:
        yield match.start(), match.start("kept"), ""
        yield match.end("kept"), match.end(), ""


class Marked(NamedTuple):
    """A stretch that is not the reply's own words.

    Attributes:
        is_hidden: Whether it is reasoning or a control token, and so no part of an answer.
        is_sure: Whether it is so even in a text that may hold any markup, such as HTML.
    """

    start: int
    end: int
    is_hidden: bool = True
    is_sure: bool = True


class _Marker(NamedTuple):
    start: int
    end: int
    name: str
    closes: bool
    is_token: bool
    """Whether no markup language would write it so."""
    is_tag: bool
    """Whether it is of a kind that comes in pairs."""
    opens_message: bool = False

    @property
    def is_thought(self) -> bool:
        return any(stem in self.name for stem in lexicon.THINKING)


def without_thinking(text: str) -> str:
    """Return a model's message without the parts that are surely reasoning or control tokens."""
    edited = Edited(text)
    edited.apply((m.start, m.end, "") for m in marked(text) if m.is_hidden and m.is_sure)
    return edited.text


def marked(text: str) -> list[Marked]:
    """Return the blocks between markers, and the lone markers, in order.

    Any block is set apart, unless its name says that it holds the reply.
    """
    markers = list(_markers(text))
    closing = {marker.name: at for at, marker in enumerate(markers) if marker.closes}
    found: list[Marked] = []
    opening, spoken = None, len(text) - len(text.lstrip())  # where the reply's own words start
    for at, marker in enumerate(markers):
        if opening and not (marker.closes and marker.name == opening.name):
            continue
        first, opening = opening or marker, None
        leads = first.start <= spoken
        is_sure = first.is_token or first.is_thought
        is_aside = first.is_thought and _opens_line(text, first.start)
        runs_on = marker.opens_message and not leads and not _is_mentioned(text, marker)
        if first is not marker:
            found.append(Marked(first.start, marker.end, leads or is_aside, is_sure))
        elif lexicon.REPLY_PARTS.intersection(marker.name.split()) and not marker.is_thought:
            found += [Marked(marker.start, marker.end)] if marker.is_token else []
        elif not (marker.closes or runs_on) and closing.get(marker.name, -1) > at:
            opening = marker
            continue
        elif marker.closes and _ends_reasoning(text, marker):
            found, leads = [Marked(0, marker.end, is_sure=marker.is_thought)], True
        elif not marker.closes and (runs_on or is_aside or (leads and marker.is_tag)):
            # It is never closed. A new message also puts in doubt an answer that was not yet rated.
            start = spoken if runs_on and not _is_rated(text, marker) else marker.start
            rest = Marked(start, len(text), is_sure=marker.is_thought)
            return [*(part for part in found if part.end <= start), rest]
        elif marker.is_token and not _is_mentioned(text, marker):
            found.append(Marked(marker.start, marker.end))
        if leads and found and found[-1].end == marker.end:
            gap = text[marker.end : marker.end + 80]
            spoken = marker.end + len(gap) - len(gap.lstrip())
    return found


def _markers(text: str) -> Iterator[_Marker]:
    """Yield the markers outside fenced code and JSON."""
    if not _MARKER.search(text):
        return
    blocks = sorted((block[:2] for block in chain(fences(text), json_values(text))), reverse=True)
    for match in _MARKER.finditer(text):
        while blocks and blocks[-1][1] <= match.start():
            blocks.pop()
        if blocks and blocks[-1][0] <= match.start():
            continue
        if " " in match["name"] and not match["name"].isupper():  # words in brackets
            continue
        if channel := match["channel"]:  # the final channel ends all that came before it
            yield _Marker(*match.span(), "thought", channel == "final", True, True)
            continue
        left, right = match["left"], match["right"]
        parts = match["name"].lower().translate(_SEPARATORS).split()
        edge = lexicon.EDGES.intersection(parts)
        name = " ".join(part for part in parts if part not in edge and part != "of")
        is_boundary = name in lexicon.CHAT_MARKERS
        is_token = len(left + right) > 2 or (is_boundary and bool(edge))
        closes = bool(match["slash"]) or "end" in edge or len(right) > len(left)
        is_tag = bool(match["slash"] or edge) or (left not in "[【" and len(left + right) < 4)
        names_message = name in lexicon.ROLES or bool(
            edge and lexicon.CHAT_MARKERS.intersection(parts)
        )
        is_lone_end = (
            match[0] == "</s>" and "<s>" not in text[max(0, match.start() - 200) : match.end()]
        )
        yield _Marker(
            *match.span(),
            f"{name} {match.start()}" if is_boundary and is_token else name,  # it has no pair
            closes,
            is_token or is_lone_end,
            is_tag and not is_boundary and (len(name) > 2 or not name.isascii()),
            opens_message=is_token and names_message and not closes,
        )


def _ends_reasoning(text: str, marker: _Marker) -> bool:
    """Say whether a closing marker with no opening one ends reasoning that the template opened."""
    if marker.is_thought:
        return not _is_mentioned(text, marker)
    # Under another name, the sign is that it comes after a rated answer, and that more follows.
    goes_on = bool(text[marker.end : marker.end + 80].strip())
    return marker.is_tag and _is_rated(text, marker) and goes_on


def _is_rated(text: str, marker: _Marker) -> bool:
    return "confidence" in text[max(0, marker.start - 500) : marker.start].lower()


def _is_mentioned(text: str, marker: _Marker) -> bool:
    """Say whether a marker stands in a sentence like a word."""
    before, after = text[max(0, marker.start - 2) : marker.start], text[marker.end : marker.end + 2]
    return (
        before[:1].isalpha() and before[1:] == " " and (after.islower() or after[:1] in (".", ","))
    )


def _opens_line(text: str, place: int) -> bool:
    return not text[max(0, place - 8) : place].rpartition("\n")[2].strip()
