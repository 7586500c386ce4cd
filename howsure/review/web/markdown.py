"""A reply as HTML that runs nothing, loads nothing and hides nothing, with stretches of it marked.

The parser knows the line of each block and no more. Within a block, each character that is shown
is looked up in the source, in order, which says what marks it has and what was left out.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import regex
from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline, link
from markdown_it.token import Token
from markupsafe import Markup, escape

# A joiner or the like is part of an emoji or of a script, but only beside one of its characters.
_SHAPING = r"[\p{Join_Control}\p{Variation_Selector}\u061c\u200e\u200f]"
_SHAPED = r"[^\p{ASCII}\p{Default_Ignorable_Code_Point}]"
_UNSEEN = regex.compile(
    rf"(?![\t\n\r]|(?<={_SHAPED}){_SHAPING}|{_SHAPING}{_SHAPED})"
    r"[\p{Control}\p{Default_Ignorable_Code_Point}]"
)
_MORE_THAN_MARKUP = re.compile(r"[^\s#*_~`<>|:+=\[\].)\\-]")
_WEB = re.compile(r"https?://|mailto:", re.IGNORECASE)


class Highlight(NamedTuple):
    """A stretch of the source, and the HTML that follows the block in which it ends."""

    start: int
    end: int
    note: Markup


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:  # noqa: N802
        return is_harmless(url)

    def normalizeLinkText(self, link: str) -> str:  # noqa: N802
        return link


def _link_with_target(state: StateInline, silent: bool) -> bool:
    """Parse a link, and keep its address and title as they were written."""
    start = state.pos
    if (found := link(state, silent)) and not silent:
        label_end = state.md.helpers.parseLinkLabel(state, start)
        state.tokens[-1].content = state.src[label_end + 1 : state.pos]
    return found


# With no rule of its own, an image is a "!" before a link, and a reference is plain text.
_parser = _Parser("js-default", {"breaks": True}).disable(["image", "reference", "text_join"])
_parser.inline.ruler.at("link", _link_with_target)


def is_harmless(url: str) -> bool:
    """Say whether a link does no more than open another site or a mail."""
    return bool(_WEB.match(url))


def visible(text: str) -> Markup:
    """Return text as HTML, with a badge for each character that would not be seen."""
    badge = '<span class="unseen">U+{:04X}</span>'.format
    return Markup(_UNSEEN.sub(lambda found: badge(ord(found[0])), str(escape(text))))


def has_unseen(text: str) -> bool:
    """Say whether `visible` would show more than a text box does."""
    return bool(_UNSEEN.search(text))


def markdown(source: str, marks: Sequence[Highlight] = ()) -> Markup:
    """Return Markdown as HTML. Where that would leave anything out, return it as it was written."""
    writer = _Writer.of(source, marks)
    html = "".join(writer.blocks(_parser.parse(source)))
    if not writer.has_shown_all():
        writer = _Writer.of(source, marks)
        html = f'<p class="verbatim">{writer.text(source)}</p>'
    return Markup(html + writer.notes(len(source)))


@dataclass
class _Writer:
    source: str
    lines: list[int]
    numbers: list[int]
    waiting: list[Highlight]
    at: int = 0
    is_whole: bool = True
    numbered: int = 0

    @classmethod
    def of(cls, source: str, marks: Sequence[Highlight]) -> "_Writer":
        numbers = [0] * (len(source) + 1)
        for number, (start, end, _) in enumerate(marks, 1):
            numbers[start:end] = [number] * len(numbers[start:end])
        lines = [0, *(found.end() for found in re.finditer("\r\n?|\n", source)), len(source)]
        return cls(source, lines, numbers, list(marks))

    def has_shown_all(self) -> bool:
        self._skip_to(len(self.source))
        return self.is_whole

    def blocks(self, tokens: list[Token]) -> Iterator[str]:
        for token in tokens:
            if token.map:
                self._skip_to(self.lines[token.map[0]])
            if token.type == "inline":
                yield from map(self._inline, token.children or ())
            elif token.type in ("fence", "code_block"):
                language = self.text(token.info.strip())
                yield f'<p class="language">{language}</p>' if language else ""
                yield f"<pre><code>{self.text(token.content)}</code></pre>"
            elif token.type == "list_item_close":
                yield f"{self.notes(self.at)}</li>"
            elif not token.hidden:
                yield self._tag(token)
            if token.level == 0 and token.nesting < 1:
                yield self.notes(self.at)

    def text(self, shown: str) -> str:
        """Return the next text of the source as HTML."""
        numbers = [self._find(character) for character in shown]
        runs = groupby(zip(shown, numbers, strict=True), key=lambda pair: pair[1])
        return "".join(self._marked("".join(c for c, _ in run), number) for number, run in runs)

    def notes(self, until: int) -> str:
        """Return the notes of the marks that have nothing more to show beyond a place."""
        due = [m for m in self.waiting if not _MORE_THAN_MARKUP.search(self.source, until, m.end)]
        self.waiting = [mark for mark in self.waiting if mark not in due]
        return "".join(mark.note for mark in due)

    def _inline(self, token: Token) -> str:
        match token.type:
            case "text":
                return self.text(token.content)
            case "text_special":  # an escape or an entity
                number = [self._find(character) for character in token.markup][-1]
                return self._marked(token.content, number)
            case "code_inline":
                return f"<code>{self.text(token.content)}</code>"
            case "link_open":
                address = escape(token.attrs["href"])
                return f'<a href="{address}" target="_blank" rel="noopener noreferrer">'
            case "link_close" if token.content:
                return f'</a> <span class="target">{self.text(token.content)}</span>'
        return self._tag(token)

    def _tag(self, token: Token) -> str:
        name, attribute = token.tag, ""
        if token.type.startswith("heading"):  # the page has the first two levels
            name = f"h{min(int(name[1]) + 2, 6)}"
        elif token.type == "list_item_open" and token.info:
            attribute = f' value="{int(token.info)}"'
            self.text(token.info + token.markup)
        elif style := token.attrs.get("style"):  # which the content security policy forbids
            attribute = f' class="{str(style).removeprefix("text-align:")}"'
        html = f"</{name}>" if token.nesting < 0 else f"<{name}{attribute}>"
        around = {"table_open": '<div class="scroll">{}', "table_close": "{}</div>"}
        return around.get(token.type, "{}").format(html)

    def _find(self, character: str) -> int:
        """Move past a character of the source, and return the number of its mark or 0."""
        if character.isspace():  # the parser adds, drops and changes these
            before, here = self.numbers[self.at - 1], self.numbers[self.at]
            self.at += self.source.startswith(character, self.at)
            return here if here == before else 0
        if not self.is_whole or (found := self.source.find(character, self.at)) < 0:
            self.is_whole = False
            return 0
        self._skip_to(found)
        self.at += 1
        return self.numbers[found]

    def _skip_to(self, place: int) -> None:
        if place > self.at:
            self.is_whole &= not _MORE_THAN_MARKUP.search(self.source, self.at, place)
            self.at = place

    def _marked(self, text: str, number: int) -> str:
        if not number:
            return str(visible(text))
        label = f' data-number="{number}"' if number > self.numbered else ""
        self.numbered = max(self.numbered, number)
        return f'<mark aria-details="claim-{number}"{label}>{visible(text)}</mark>'
