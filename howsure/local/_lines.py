"""Writes a reply in its format: the labels are given, and the model fills in each line.

One grammar for the whole reply could count only characters, would make the model spell out each
label, and would force a model that wants to stop after one line to ramble instead.
"""

import json
import re
from collections.abc import Mapping
from itertools import zip_longest
from typing import Any

from howsure._core.reply_format import Line, ReplyFormat
from howsure.local._grammar import choice, repeat, rest_of_line
from howsure.local._reply import Reply

_MAX_STEPS = 4
_PROSE_TOKENS = 104
_STEP_TOKENS = 56
# Length is judged in words, because figures take a token a digit and sums need the room.
_PROSE_WORDS = 28
_STEP_WORDS = 2  # an opening "1." or "Mr." is not yet a sentence
_TEXT_LENGTH = 200
_WORD = re.compile(r"[^\W\d_]+")
_SENTENCE_END = re.compile(r"""[.!?]["')”]?$""")
_VISIBLE = r"[^\x00-\x20\x7f\x85\u2028\u2029]"
_INLINE = r"[^\x00-\x1f\x7f\x85\u2028\u2029]"
# The rest of an opening fence, lines that do not close it, and the closing fence.
_FENCED = r"""[a-z0-9+#]{0,12} "\n" code (code | "\n")* "```"
code ::= "`"{0,2} [^`\n\x00] [^\n\x00]* "\n"
"""


def write_lines(reply: Reply, lines: ReplyFormat) -> None:
    """Write each of the lines."""
    gaps = sum({"prose": 1, "steps": _MAX_STEPS}.get(line.kind, 0) for line in lines)
    # Prose gets half of the tokens at most, which leaves the rest for labels and values.
    share = max(1, reply.max_tokens // 2 // max(1, gaps))
    reply.write(_label(lines[0]))
    for line, following in zip_longest(lines, lines[1:]):
        next_label = _label(following) if following else ""
        if line.kind == "prose":
            _fill_prose(reply, _PROSE_WORDS, min(share, _PROSE_TOKENS))
        elif line.kind == "percent":
            _fill_percent(reply)
        elif line.schema.get("format") == "code":
            reply.write("\n```")
            reply.fill(_FENCED, endings=("\n```",), one_line=False)
        elif line.kind == "value":
            reply.fill(*map(rest_of_line, value_grammars(line.schema)))
        elif _fill_steps(reply, next_label, min(share, _STEP_TOKENS)):
            continue
        if following:
            reply.write(f"\n{next_label}")


def value_grammars(schema: Mapping[str, Any]) -> tuple[str, ...]:
    """Return grammars for a value, the strictest first."""
    kind = schema.get("type")
    if schema.get("enum"):
        return (choice(map(_bare, schema["enum"])),)
    if kind in ("number", "integer"):
        fraction = ' ("." [0-9]{1,8})?' if kind == "number" else ""
        return (f'"-"? ("0" | [1-9] [0-9]{{0,14}}){fraction}',)
    if kind == "string" or not schema:
        return (f"{_VISIBLE} {repeat(_INLINE, 0, schema.get('maxLength', _TEXT_LENGTH) - 1)}",)

    from howsure.local._json_grammar import json_grammars  # needs llama-cpp-python

    return json_grammars(schema)


def _bare(member: object) -> str:
    text = member if isinstance(member, str) else json.dumps(member)
    return " ".join(text.replace("\0", "").splitlines()).strip()


def _label(line: Line) -> str:
    return "Step 1:" if line.kind == "steps" else f"{line.label}:"


def _fill_prose(reply: Reply, words: int, limit: int) -> None:
    """After so many words, or near the limit of tokens, prose ends with its current sentence."""

    def is_one_too_many(piece: bytes, text: str, count: int) -> bool:
        starts_sentence = piece.startswith(b" ") and _SENTENCE_END.search(text)  # not in `3.5`
        is_long = 3 * count >= 2 * limit or len(_WORD.findall(text)) >= words
        return bool(starts_sentence) and is_long

    reply.fill(rest_of_line(f"{_VISIBLE} {_INLINE}*"), limit=limit, ends_before=is_one_too_many)


def _fill_percent(reply: Reply) -> None:
    reply.fill(rest_of_line('("100" | [1-9]? [0-9]) "%"'), endings=("%",))


def _fill_steps(reply: Reply, next_label: str, limit: int) -> bool:
    """Write steps until the model moves on. Say whether it has written the next label itself."""
    for number in range(1, _MAX_STEPS + 1):
        _fill_prose(reply, _STEP_WORDS, limit)
        reply.write("\nConfidence:")
        _fill_percent(reply)
        if number < _MAX_STEPS:
            labels = (f"Step {number + 1}:", next_label)
            reply.write("\n")
            if reply.fill(choice(labels), endings=tuple(filter(None, labels))) != labels[0]:
                return True
    return False
