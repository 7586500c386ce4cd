"""Cut evidence that has a layout, so that each part keeps the lines that it is read under.

Alone, `Status: lost` may be about any order, and `- water damage` may be covered or not.
"""

from collections.abc import Iterator
from textwrap import wrap
from typing import NamedTuple

import regex

from howsure.parsers.claims.nested import LONGEST, Group, Part, groups_in, parts_of, unescaped
from howsure.parsers.claims.sentences import split_sentences

_LINE = regex.compile(r"(?<![^\S\r\n])(?P<indent>[^\S\r\n]*+)(?P<text>\S[^\r\n]*+)")
_GAP = regex.compile(r"(?>\r\n?|\n)[^\S\r\n]*+[\r\n]")
_HEADING = regex.compile(r"#{1,6}(?= )")
_ITEM = regex.compile(r"[-+*•] |\d{1,3}[.)] |\|")
_MARKS_ALONE = regex.compile(r"[-=+|:,; ]++|(?:```|~~~)\w*+")
_KEY = regex.compile(r"(?:[-+*•] )?\**\p{L}[\w .\-]{0,39}\**(?::\**(?= |$)|：| ?=)|<\w+>")
_DELIMITER = regex.compile(r"[|\t;,]|(?<![.!?:] *) {2,}+")
_LEAD_IN = regex.compile(r"[:：]\**$")
_SENTENCE_END = regex.compile(r"[.!?:。！？：]\**$")
_BELOW_HEADINGS = 8  # the least rank of other lines, of which items and rows have odd ones
_WORDS_IN_A_COLUMNS_NAME = 4
_LONGEST_ROW = 2 * LONGEST
_ROW_NAME = 40  # characters
_MOST_LEADS = 5


class _Line(NamedTuple):
    """A line, the lines of a wrapped paragraph, or a group of data.

    It is under the last line of a lower `rank`. `key` is the name of the field that it is, if any.
    """

    start: int
    end: int
    text: str
    rank: int
    key: str = ""
    group: Group | None = None


def outline(text: str) -> list[Part]:
    """Return the parts of a text, or none if it is plain prose."""
    parts: list[Part] = []
    has_layout, record = False, None
    wordings: dict[int, str] = {}
    for line, opener, leads in _with_leads(text):
        has_layout = has_layout or bool(leads or line.group)
        if opener is record and line.key and len(parts[-1].text) + len(line.text) < LONGEST:
            parts[-1] = Part(parts[-1].start, line.end, f"{parts[-1].text[:-1]}\n{line.text}]")
            continue
        wordings |= {each.start: _as_lead(each) for each in leads if each.start not in wordings}
        under = "".join(f"{wordings[each.start]} ... " for each in leads)
        own = list(_own_parts(text, line, opener))
        parts += [part._replace(text=f"[{under}{part.text}]") for part in own]
        record = opener if line.key and len(own) == 1 else None
    if has_layout and len(text) <= LONGEST:
        return [Part(0, len(text), unescaped(text).strip())]
    return parts if has_layout else []


def _with_leads(text: str) -> Iterator[tuple[_Line, _Line, list[_Line]]]:
    """Yield each line, the line that opens its table or record, and all that it is read under."""
    levels: list[tuple[_Line, _Line]] = []  # an opener and the latest line, for each rank
    end = 0
    for line in _unwrapped(text):
        while levels and levels[-1][1].rank > line.rank:
            levels.pop()
        opener = line
        if levels and levels[-1][1].rank == line.rank:
            before = levels.pop()[0]
            if line.rank >= _BELOW_HEADINGS and not _GAP.search(text, end, line.start):
                opener = _opener(line, before)
        levels.append((opener, line))
        above = {each.start: each for level in levels[-_MOST_LEADS:] for each in level}
        leads = [each for each in above.values() if each is not line and not each.group]
        yield line, opener, leads[-_MOST_LEADS:]
        end = line.end


def _opener(line: _Line, opener: _Line) -> _Line:
    """Return a line's header, lead-in or first field. A key that comes again starts a record."""
    if _is_row(line, opener):
        return opener
    if _LEAD_IN.search(opener.text):
        return line if _LEAD_IN.search(line.text) else opener
    return opener if opener.key and line.key not in ("", opener.key) else line


def _is_row(line: _Line, header: _Line) -> bool:
    """Say whether a line has columns, and another may be their header."""
    if line.group or header.group or header.key or len(header.text) > _LONGEST_ROW:
        return False
    if header.text.startswith("|"):
        return line.text.startswith("|")
    is_prose = _SENTENCE_END.search(header.text) or header.rank < _BELOW_HEADINGS
    if is_prose or _ITEM.match(header.text) or _ITEM.match(line.text):
        return False
    delimiters = {mark[0] for mark in _DELIMITER.findall(header.text)}
    names = _DELIMITER.split(header.text) if delimiters <= {",", ";"} else []
    is_terse = all(len(name.split()) <= _WORDS_IN_A_COLUMNS_NAME for name in names)
    return is_terse and any(mark[0] in delimiters for mark in _DELIMITER.findall(line.text))


def _unwrapped(text: str) -> Iterator[_Line]:
    """Join a line that goes on in lower case to the last, unless it is a field or a row."""
    run: list[_Line] = []
    header: _Line | None = None
    for found in _lines(text):
        follows = run and not _GAP.search(text, run[-1].end, found.start)
        if not (follows and header and _is_row(found, header)):
            header = None
            if follows and len(run) == 1 and _is_row(found, run[0]):
                header = run[0] = run[0]._replace(rank=run[0].rank | 1)
        line = found._replace(rank=header.rank) if header else found
        is_wrapped = follows and line.text[0].islower() and not (line.key or header)
        if run and not (is_wrapped and run[0].rank >= _BELOW_HEADINGS and _may_go_on(run[-1])):
            yield _joined(run)
            run = []
        run.append(line)
    if run:
        yield _joined(run)


def _may_go_on(line: _Line) -> bool:
    return not (line.group or _LEAD_IN.search(line.text))


def _joined(run: list[_Line]) -> _Line:
    return run[0]._replace(end=run[-1].end, text=" ".join(line.text for line in run))


def _lines(text: str) -> Iterator[_Line]:
    """Yield the lines that say anything. A group of data is one, an item under the last."""
    start, rank = 0, _BELOW_HEADINGS
    for group in (*groups_in(text), None):
        for found in _LINE.finditer(text, start, group.start if group else len(text)):
            if not _MARKS_ALONE.fullmatch(own := found["text"].rstrip()):
                heading, key = _HEADING.match(own), _KEY.match(own)
                depth = 2 * len(found["indent"]) + bool(_ITEM.match(own))
                rank = len(heading[0]) if heading else _BELOW_HEADINGS + depth
                yield _Line(*found.span("text"), own, rank, key[0] if key else "")
        if group:
            yield _Line(group.start, group.end, text[group.start], rank + 1, group=group)
            start = group.end


def _as_lead(line: _Line) -> str:
    """Return a line, or of a paragraph the sentence that leads on, or of a field its start."""
    if len(line.text) <= LONGEST or not (sentences := split_sentences(line.text)):
        return line.text[:LONGEST]
    if _LEAD_IN.search(line.text) or not (line.key or _ITEM.match(line.text)):
        return sentences[-1].text[-LONGEST:]
    return line.text[:LONGEST]


def _own_parts(text: str, line: _Line, opener: _Line) -> Iterator[Part]:
    """Yield a line whole, or else its sentences, each after its key or the start of its row."""
    is_row = opener is not line and _is_row(line, opener)
    if line.group:
        yield from parts_of(text, line.group)
    elif len(line.text) <= (_LONGEST_ROW if is_row else LONGEST):
        yield Part(line.start, line.end, line.text)
    else:
        name = line.text[:_ROW_NAME] if is_row else line.key
        for place, sentence in enumerate(split_sentences(text[line.start : line.end])):
            start = line.start + sentence.start
            for at, stretch in enumerate(wrap(sentence.text, LONGEST)):
                named = f"{name} ... {stretch}" if name and (place or at) else stretch
                yield Part(start, start + len(stretch), named)
                start += len(stretch) + 1
