"""Split an answer into sentences. Each of its letters and digits lies in exactly one."""

from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import regex

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

_WHOLE = ("fence", "code_block", "tr_open")
_LISTS = ("bullet_list_open", "ordered_list_open")
_OTHER_LANGUAGES = ("de", "fr", "es", "pt", "ru")  # whose abbreviations are seldom English words

_LINE_END = regex.compile(r"\r\n?|\n")
# A line that goes on in lower case has only been wrapped.
_NEW_LINE = regex.compile(r"(?>\r\n?|\n)(?![ \t>]*+\p{Ll})")
# Before an amount, ">" may be a sign and not the mark of a quote.
_BLOCK_MARKS = regex.compile(r"(?:[\s\x1c-\x1f]|>(?!=| ?[\p{N}\p{Sc}])|(?:[-+*•]|#{1,6})(?=\s))*+")
_CLOSING_MARKS = regex.compile(r"(?<=\S)(?:[*_~`]|\[\^\w+\])++(?!\w)")
_FOOTNOTES = regex.compile(r"(?<=\S)(?:[⁰¹²³⁴-⁹]|<sup>[^<]*+</sup>)++(?=\s|$)")
_NUMBERED_CITATIONS = regex.compile(r"(?:\[\^?[\d, –-]++\]|【[^【】]*+】|[\s,.])++")
# A quotation opens before a word and closes after one. A single mark may be an apostrophe, so it
# closes only after punctuation. Any other mark is stray, such as that of inches.
_QUOTE_MARKS = regex.compile(
    r"""(?P<pair>(?<![\w.!?])"(?=\S)[^"]*+(?<=[^\s\d])" | “[^“”]*+” | „[^„“]*+“ | `[^`]*+(?<=\S)`
        | (?<![\w.!?])['‘](?=\p{L})(?:[^'‘’]|(?<=\w)['’](?=\w))*+(?<=[.!?,])['’])
    | (?P<closing>(?<=\S)(?:["”`]|['’](?!\w))) | ["“`] | (?<!\w)['‘]""",
    regex.VERBOSE,
)
_LIST_MARK = regex.compile(
    r"(?<=^[ >]*|(?P<stop>[.!?]\S? +|[。！？] *)|(?P<colon>[:：]\** *)|[,;] +(?:\p{Ll}{1,3} )?)"
    r"(?P<number>\d{1,2})[.)](?= +\S)"
)
_BRACKETED = regex.compile(r"[(\[（【][^()\[\]（）【】]*+[)\]）】]")
_BRACKET = regex.compile(r"(?P<opening>[(\[（【])|[)\]）】]")
_MOUTH = regex.compile(r"(?<=(?<!\S)[:;][-']?)[()](?!\w)")  # that of ":(" is no bracket
_CITATIONS = regex.compile(
    rf"""(?:
        (?!\(\w\w?\))                                   # not the mark of a list
        {_BRACKETED.pattern}(?<![.!?。！？].)           # nor a sentence in brackets
        (?:(?<!\])|(?!\()|\([^()\s]*+\)(?=\W*+$))       # a link only at the end of a line
        [ ,]*+
    )++(?![\p{{Ll}}:])[.。]?""",
    regex.VERBOSE,
)
_AROUND_STOP = regex.compile(r"(?<=\b(?P<last>\p{L}{2,12}|\d\d?)\. )(?P<next>\p{Lu}\p{Ll}+)?")
_BEFORE_AMOUNT = regex.compile(r"(?<=\b\p{L}{1,6}\. )\d")
_AFTER_UNIT = regex.compile(r"(?<=\d ?\p{Ll}{1,3}\. )\p{Lu}")
_LOWER_CASE = regex.compile(r" *\p{Ll}")
_LETTER = regex.compile(r"\p{L}")
_LEGIBLE = regex.compile(r"[\p{L}\p{N}]")
_SYMBOL = regex.compile(r"[\p{So}\p{Sc}`]")  # a tick, a price band or code needs no letter


class Sentence(NamedTuple):
    """A sentence, a table's row or a block of code.

    Attributes:
        text: `answer[start:end]`.
        start: Where it starts in the answer.
        end: Where it ends.
        leads: The earlier sentences that it is read under, by their places: its heading, the
            lead-in of each list that it is in, and its table's header.
    """

    text: str
    start: int
    end: int
    leads: tuple[int, ...] = ()


class _Block(NamedTuple):
    """A run of lines. `leads` has the line before which each of its leads ends."""

    first: int
    end: int
    is_whole: bool
    leads: tuple[int, ...]


def split_sentences(answer: str) -> list[Sentence]:
    """Return the sentences of Markdown or plain text, in order."""
    offsets = [0, *(found.end() for found in _LINE_END.finditer(answer)), len(answer)]
    sentences: list[Sentence] = []
    counts = {0: 0}  # of the sentences before a line
    for block in _blocks(answer, len(offsets) - 1):
        leads = tuple(counts[line] - 1 for line in block.leads if counts[line])
        span = offsets[block.first], offsets[block.end]
        for start, end in [span] if block.is_whole else _prose(answer, *span):
            start, end = _trimmed(answer, start, end)
            text = answer[start:end]
            is_cited = text[:1] in ("[", "【") and _NUMBERED_CITATIONS.fullmatch(text)
            is_mark = is_cited or (_SYMBOL.search(text) and not _LEGIBLE.search(text))
            if not (is_mark and sentences) and (is_mark or _LEGIBLE.search(text)):
                sentences.append(Sentence(text, start, end, leads))
            elif is_mark:
                last = sentences.pop()
                sentences.append(last._replace(text=answer[last.start : end], end=end))
        counts[block.end] = len(sentences)
    return sentences


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt  # which no other method should wait for

    return MarkdownIt("commonmark", {"html": False}).enable("table").disable("inline")


def _blocks(answer: str, lines: int) -> Iterator[_Block]:
    """Cut at the edges of every block, so that what the parser passes over is in a block too."""
    tokens = [(each.type, each.map[0], each.map[1]) for each in _parser().parse(answer) if each.map]
    edges = sorted({0, lines, *(line for token in tokens for line in token[1:])})
    opening: dict[int, dict[str, int]] = {}
    for kind, first, end in tokens:
        opening.setdefault(first, {}).setdefault(kind, end)
    scopes: list[tuple[int, int]] = []  # the line before which a lead ends, and its scope's end
    heading: tuple[int, ...] = ()
    for first, end in pairwise(edges):
        opens = opening.get(first, {})
        scopes = [scope for scope in scopes if scope[1] > first]
        scopes += [(first, opens[kind]) for kind in (*_LISTS, "table_open") if kind in opens]
        leads = (*heading, *(line for line, _ in scopes))
        yield _Block(first, end, any(kind in opens for kind in _WHOLE), leads)
        if "heading_open" in opens:
            heading = (end,)
        if "table_open" in opens:
            scopes.append((end, opens["table_open"]))


def _prose(answer: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    """Yield the span of each sentence. A bare number, such as a list's, joins what follows it."""
    breaks = [start, *(found.end() for found in _NEW_LINE.finditer(answer, start, end)), end]
    for opening, closing in pairwise(breaks):
        # Half of a surrogate pair cannot be handed over. Its replacement has the same length.
        line = answer[opening:closing].encode(errors="replace").decode()
        cuts = [opening + cut for cut in _starts(line)]
        for previous, cut in pairwise(cuts):
            if _LETTER.search(answer, previous, cut) and cut > opening:
                marks = _CLOSING_MARKS.match(answer, cut) or _FOOTNOTES.match(answer, cut)
                cut = marks.end() if marks else cut
                yield opening, cut
                opening = cut
        yield opening, closing


def _starts(line: str) -> list[int]:
    """Return where sentences start. A fragment loses its meaning, so in doubt two stay as one.

    A citation after a full stop belongs to the sentence before it.
    """
    line = _QUOTE_MARKS.sub(_unless_stray, _MOUTH.sub("/", line))
    items = _list_marks(line)
    for mark in items:  # whose full stop ends no sentence
        line = f"{line[: mark.end() - 1]}/{line[mark.end() :]}"
    first = _LETTER.search(line)
    has_capitals = not (first and first[0].islower())
    starts = [
        cited.end() if at and (cited := _CITATIONS.match(line, at)) else at
        for at in _boundaries("en", line)
        if not (at and ((has_capitals and _LOWER_CASE.match(line, at)) or _is_cut_short(line, at)))
    ]
    starts += [mark.start() for mark in items if mark["stop"] or mark["colon"]]
    inside = _in_brackets(line)
    return sorted({*starts} - inside)


def _unless_stray(mark: regex.Match[str]) -> str:
    """Put something harmless in place of a mark that would hold sentences together."""
    return mark["pair"] or (" " if mark["closing"] else "/")


def _list_marks(line: str) -> list[regex.Match[str]]:
    """Return the numbers of a list on one line. They count up, and a colon leads to one."""
    return [
        mark
        for one, next in pairwise(_LIST_MARK.finditer(line))
        if int(next["number"]) == int(one["number"]) + 1 and not next["colon"]
        for mark in (one, next)
    ]


def _in_brackets(line: str) -> set[int]:
    """Return the places inside any pair of brackets. One that is never closed holds nothing."""
    opened: list[int] = []
    pairs: list[range] = []
    for found in _BRACKET.finditer(line):
        if found["opening"]:
            opened.append(found.end())
        elif opened:
            pair = range(opened.pop(), found.end())
            while pairs and pairs[-1].start in pair:
                pairs.pop()
            pairs.append(pair)
    return {at for pair in pairs for at in pair}


def _boundaries(language: str, text: str) -> list[int]:
    from sentencex import get_sentence_boundaries  # which no other method should wait for

    return [found["start_index"] for found in get_sentence_boundaries(language, text)]


def _is_cut_short(line: str, at: int) -> bool:
    """Say whether the word before a place may be an abbreviation that English does not know."""
    if _BEFORE_AMOUNT.match(line, at):
        return True
    if _AFTER_UNIT.match(line, at) or not (found := _AROUND_STOP.match(line, at)):
        return False
    probe = f"Aa {found['last']}. {found['next'] or 'Bb'} cc"
    return any(len(_boundaries(language, probe)) < 2 for language in _OTHER_LANGUAGES)


def _trimmed(answer: str, start: int, end: int) -> tuple[int, int]:
    """Leave out the spacing around a span, and the marks of a bullet, a quote or a heading."""
    marks = _BLOCK_MARKS.match(answer, start, end)
    start = marks.end() if marks else start
    return start, start + len(answer[start:end].rstrip())
