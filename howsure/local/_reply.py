"""One reply in the making: text that is written for the model, and gaps that the model fills."""

import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import zip_longest
from typing import TYPE_CHECKING, Any

from howsure._core.reply_format import Line, ReplyFormat
from howsure.local._grammar import choice, json_grammars, repeat, rest_of_line

if TYPE_CHECKING:
    from howsure.local._engine import Logits, Piece, Sampler, Vocabulary

Predict = Callable[[Sequence[int]], "Logits"]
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


class Reply:
    """Grows until it meets a stop string or its limit. After that, nothing more is added.

    Attributes:
        tokens: The reply so far, given text included.
        pieces: Its tokens with their probabilities, if the sampler weighs them.
        cut_off: Whether the reply needed more than `max_tokens`.
    """

    def __init__(
        self,
        prompt: list[int],
        predict: Predict,
        vocabulary: "Vocabulary",
        sampler: "Sampler",
        max_tokens: int,
        stop: Sequence[str] = (),
    ) -> None:
        self.prompt = prompt
        self.tokens: list[int] = []
        self.pieces: list[Piece] = []
        self.max_tokens = max_tokens
        self.cut_off = False
        self._predict = predict
        self._vocabulary = vocabulary
        self._sampler = sampler
        self._stop = [text for text in stop if text]
        self._written = ""

    @property
    def text(self) -> str:
        """The reply so far, up to any stop string."""
        ends = [self._written.index(stop) for stop in self._stop if stop in self._written]
        return self._written[: min(ends, default=None)].rstrip()

    @property
    def ended_early(self) -> bool:
        """Whether the limit or a stop string has ended the reply."""
        return self.cut_off or self._stopped()

    def write(self, text: str) -> None:
        """Add given text. Its tokens are certain."""
        tokens = self._vocabulary.continuation(text)
        if self._takes(len(tokens)):
            self.tokens += tokens
            self._written += text
            pieces = map(self._vocabulary.piece, tokens)
            self.pieces += [(data, 0.0, [(data, 0.0)]) for data in pieces]

    def fill(
        self,
        *grammars: str,
        endings: tuple[str, ...] = (),
        one_line: bool = True,
        limit: int | None = None,
        ends_before: Callable[[bytes, str, int], bool] = lambda piece, text, count: False,
    ) -> str:
        """Let the model write, and return what it wrote.

        Args:
            grammars: The first of these that compiles constrains the gap. With none, the gap
                is free and may span lines.
            endings: The gap is full as soon as it ends with one of these.
            one_line: Whether a gap with a grammar ends with its line.
            limit: After this many tokens the gap ends wherever it is.
            ends_before: Says whether a piece is too much, after this text of so many tokens.
        """
        before, gap, text, count = self._written, b"", "", 0
        with self._sampler.held_to(grammars):
            while count != limit and not text.endswith(endings) and self._takes(1):
                token, weighed = self._sampler.draw(self._predict(self.prompt + self.tokens))
                piece = self._vocabulary.piece(token)
                if self._vocabulary.is_end(token) or ends_before(piece, text, count):
                    break
                if weighed:
                    self.pieces.append(weighed)
                if grammars and one_line and b"\n" in piece:
                    piece = piece.partition(b"\n")[0]  # the next prefix brings its own line break
                    self.tokens += self._vocabulary.continuation(piece.decode(errors="ignore"))
                    limit = count + 1
                else:
                    self.tokens.append(token)
                gap, count = gap + piece, count + 1
                text = gap.decode(errors="ignore")  # a gap may end in the middle of a character
                self._written = before + text
        if not self._stopped():
            self._written = before + text.rstrip()
        return text.rstrip()

    def _stopped(self) -> bool:
        return any(stop in self._written for stop in self._stop)

    def _takes(self, count: int) -> bool:
        if not self.ended_early:
            self.cut_off = len(self.tokens) + count > self.max_tokens
        return not self.ended_early


def write_lines(reply: Reply, lines: ReplyFormat) -> None:
    """Write a reply in its format: the prefixes are given, and the model fills in each line.

    One grammar for the whole reply could count only characters, would make the model spell out each
    prefix, and would force a model that wants to stop after one line to ramble instead.
    """
    gaps = sum({"prose": 1, "steps": _MAX_STEPS}.get(line.kind, 0) for line in lines)
    # Prose gets half of the tokens at most, which leaves the rest for prefixes and values.
    share = max(1, reply.max_tokens // 2 // max(1, gaps))
    reply.write(_prefix(lines[0]))
    for line, following in zip_longest(lines, lines[1:]):
        next_prefix = _prefix(following) if following else ""
        if line.kind == "prose":
            _fill_prose(reply, _PROSE_WORDS, min(share, _PROSE_TOKENS))
        elif line.kind == "percent":
            _fill_percent(reply)
        elif line.schema.get("format") == "code":
            reply.write("\n```")
            reply.fill(_FENCED, endings=("\n```",), one_line=False)
        elif line.kind == "value":
            reply.fill(*map(rest_of_line, value_grammars(line.schema)))
        elif _fill_steps(reply, next_prefix, min(share, _STEP_TOKENS)):
            continue
        if following:
            reply.write(f"\n{next_prefix}")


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

    return json_grammars(schema)


def _bare(member: object) -> str:
    text = member if isinstance(member, str) else json.dumps(member)
    return " ".join(text.replace("\0", "").splitlines()).strip()


def _prefix(line: Line) -> str:
    return "Step 1:" if line.kind == "steps" else f"{line.prefix}:"


def _fill_prose(reply: Reply, words: int, limit: int) -> None:
    """After so many words, or near the limit of tokens, prose ends with its current sentence."""

    def is_one_too_many(piece: bytes, text: str, count: int) -> bool:
        starts_sentence = piece.startswith(b" ") and _SENTENCE_END.search(text)  # not in `3.5`
        is_long = 3 * count >= 2 * limit or len(_WORD.findall(text)) >= words
        return bool(starts_sentence) and is_long

    reply.fill(rest_of_line(f"{_VISIBLE} {_INLINE}*"), limit=limit, ends_before=is_one_too_many)


def _fill_percent(reply: Reply) -> None:
    reply.fill(rest_of_line('("100" | [1-9]? [0-9]) "%"'), endings=("%",))


def _fill_steps(reply: Reply, next_prefix: str, limit: int) -> bool:
    """Write steps until the model moves on. Say whether it has written the next prefix itself."""
    for number in range(1, _MAX_STEPS + 1):
        _fill_prose(reply, _STEP_WORDS, limit)
        reply.write("\nConfidence:")
        _fill_percent(reply)
        if number < _MAX_STEPS:
            prefixes = (f"Step {number + 1}:", next_prefix)
            reply.write("\n")
            if reply.fill(choice(prefixes), endings=tuple(filter(None, prefixes))) != prefixes[0]:
                return True
    return False


def logprobs_of(text: str, pieces: Iterable["Piece"], top: int) -> list[dict[str, Any]]:
    """Return OpenAI's entry for each piece, less the bytes trimmed or cut from `text`."""
    wanted, end, entries = text.encode(), 0, []
    for data, logprob, likeliest in pieces:
        start = end
        for byte in data:
            end += wanted.startswith(bytes([byte]), end)
        if end > start:
            rivals = [_entry(*rival) for rival in likeliest[:top]]
            entries.append({**_entry(wanted[start:end], logprob), "top_logprobs": rivals})
    return entries


def _entry(data: bytes, logprob: float) -> dict[str, Any]:
    token = data.decode(errors="backslashreplace")
    return {"token": token, "logprob": logprob, "bytes": list(data)}
