"""Cut JSON, or data printed like it, so that each value keeps its keys and its record's name.

The text is scanned and not parsed: a tool's result may be Python's `repr`, or stop short.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from textwrap import wrap
from typing import NamedTuple

import regex

from howsure.parsers.claims.sentences import split_sentences

LONGEST = 300  # characters, besides what a part is read under

_STRING = r"""(?:"(?:[^"\\\n]|\\.)*+"|(?<!\w)'(?:[^'\\\n]|\\.)*+')"""
_TOKEN = regex.compile(rf"""{_STRING}|\\.|[\[\]{{}}(),]""")
_OPENING = regex.compile(rf"(?:\[\s*+)?\{{\s*+{_STRING}\s*+:|\[\s*+(?:\w*+[\[(]|{_STRING}\s*+,)")
_LINE_START = regex.compile(r"(?<=(?:\A|[\r\n])[ \t]*)")
_LINE_END = regex.compile(r"[ \t,]*+(?:[\r\n]|\Z)")
_KEY = regex.compile(rf"(?:{_STRING}|\w++) ?[:=] ?")
_NAMING = regex.compile(r"\W*+[^:=]*?(?i:id|name|title|number|sku|key)\W?[:=]")
_ESCAPES = regex.compile(r"\\\\|(?:\\u[0-9a-fA-F]{4})++")
_CLOSING = {"{": "}", "[": "]", "(": ")"}
_LONGEST_NAME = 120
_DEEPEST = 6


class Part(NamedTuple):
    """A stretch of a text, worded so that it can be read alone."""

    start: int
    end: int
    text: str


@dataclass
class Group:
    """What a pair of brackets holds.

    Attributes:
        start: The place of the opening bracket.
        end: The place after the closing one, or the text's end.
        edges: The places of its brackets and its own commas.
        inner: The longest group in each member that has any, by the member's index.
    """

    start: int
    end: int
    edges: list[int]
    inner: dict[int, "Group"] = field(default_factory=dict)


def groups_in(text: str) -> Iterator[Group]:
    """Yield the outermost groups of data, but not a short one within a sentence."""
    end = 0
    while found := _OPENING.search(text, end):
        group = _group_at(text, found.start())
        own, end = text[group.start : group.end], group.end
        stands_alone = _LINE_START.match(text, group.start) and _LINE_END.match(text, end)
        if stands_alone or len(own) > LONGEST or "\n" in own:
            yield group


def _group_at(text: str, start: int) -> Group:
    outer = Group(start, len(text), [start])
    stack = [outer]
    for token in _TOKEN.finditer(text, start + 1):
        at, group = token.start(), stack[-1]
        if token[0] in _CLOSING:
            stack.append(Group(at, len(text), [at]))
        elif token[0] == ",":
            group.edges.append(at)
        elif token[0] in _CLOSING.values():
            _close(stack, at, at + 1)
            if not stack:
                break
    while stack:
        _close(stack, len(text), len(text))
    return outer


def _close(stack: list[Group], edge: int, end: int) -> None:
    group = stack.pop()
    group.end = end
    group.edges.append(edge)
    if stack:
        inner, index = stack[-1].inner, len(stack[-1].edges) - 1
        inner[index] = max(inner.get(index, group), group, key=lambda each: each.end - each.start)


def parts_of(text: str, group: Group, depth: int = 0) -> Iterator[Part]:
    """Yield a group whole, or else its members, each within a sketch of the group."""
    if len(whole := _plain(text[group.start : group.end])) <= LONGEST:
        yield Part(group.start, group.end, whole)
        return
    spans = zip(group.edges, group.edges[1:], strict=False)
    members = [Part(start + 1, end, _plain(text[start + 1 : end])) for start, end in spans]
    opening = text[group.start]
    names = _names(members, opening)
    around = f"{opening}{''.join(f'{members[index].text}, ' for index in names)}..., "
    parts: list[Part] = []
    is_open = False  # whether the last part can take another member
    for index, member in enumerate(members):
        inner = group.inner.get(index)
        if index in names:
            continue
        if len(member.text) > LONGEST:
            parts += _divided(text, member, inner if depth < _DEEPEST else None, depth)
        elif is_open and not inner and len(parts[-1].text) + len(member.text) < LONGEST:
            parts[-1] = Part(parts[-1].start, member.end, f"{parts[-1].text}, {member.text}")
        else:
            parts.append(member)
        is_open = not inner and len(member.text) <= LONGEST
    for part in parts:
        yield part._replace(text=f"{around}{part.text}, ...{_CLOSING[opening]}")


def _names(members: list[Part], opening: str) -> list[int]:
    """Return the members that tell a record from its like, or a first row that may be a header."""
    if opening == "[":
        return [0] if members[0].text[:1] == "[" and len(members[0].text) <= _LONGEST_NAME else []
    short = [i for i, m in enumerate(members) if len(m.text) <= _LONGEST_NAME and "{" not in m.text]
    names, room = [], _LONGEST_NAME
    for index in sorted(short, key=lambda index: not _NAMING.match(members[index].text)):
        if 0 < len(members[index].text) <= room:
            names.append(index)
            room -= len(members[index].text)
    return sorted(names)


def _divided(text: str, member: Part, inner: Group | None, depth: int) -> Iterator[Part]:
    """Cut a long member, and give each part its key."""
    if inner:
        key, rest = _plain(text[member.start : inner.start]), _plain(text[inner.end : member.end])
        if len(key) + len(rest) <= _LONGEST_NAME:
            for part in parts_of(text, inner, depth + 1):
                yield part._replace(text=f"{key} {part.text} {rest}".strip())
            return
    found = _KEY.match(member.text, endpos=_LONGEST_NAME)
    key = found[0] if found else ""
    value = member.text[len(key) :]
    with suppress(ValueError):
        value = json.loads(value) if value.startswith('"') else value
    stretches = stretches_of(value) or [value[:LONGEST]]
    size = (member.end - member.start) / max(1, sum(map(len, stretches)))
    start = float(member.start)
    for stretch in stretches:  # escapes are gone, so its place is an estimate
        end = start + size * len(stretch)
        yield Part(int(start), int(end) + 1, f'{key}"{stretch}"')
        start = end


def stretches_of(text: str) -> list[str]:
    """Return the sentences of a text, a long one in stretches."""
    return [part for sentence in split_sentences(text) for part in wrap(sentence.text, LONGEST)]


def unescaped(text: str) -> str:
    """Put letters in place of their JSON escapes, which no claim shares a word with."""

    def letters(found: regex.Match[str]) -> str:
        decoded: str = json.loads(f'"{found[0]}"')
        return decoded if decoded.isprintable() and not {*decoded} & {*'\\"'} else found[0]

    return _ESCAPES.sub(letters, text)


def _plain(text: str) -> str:
    return " ".join(unescaped(text).split())
