"""A reply as plain, labelled lines, in which to find an answer, and the way back to its words."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import takewhile
from typing import Any

from howsure.parsers.lenient.labels import split_fields
from howsure.parsers.text import lexicon
from howsure.parsers.text.markup import Edit, Edited, fences, json_values, marked

_SAME_LENGTH = str.maketrans("\u00a0\u2009\u202f\ue000", "   \ufffd")
_HELD = re.compile("\ue000(\\d{1,9})\ue001")

_LAYOUT = re.compile(r"\r(?=\n)|^[ ]{0,3}(?:-{3,}|\*{3,}|_{3,})[ \r]{0,8}$", re.MULTILINE)
_QUOTE_MARK = re.compile(r"^[ ]{0,3}> ?", re.MULTILINE)
_ANSWER_LINE = re.compile("(?:Final )?Answer: .+")
_TAG_OR_ROW = re.compile(
    r"<(?P<slash>/?)(?:final_)?"
    rf"(?:(?P<label>answer|confidence|reasoning)|(?P<wrapper>{lexicon.WRAPPERS}))>"
    r"|^\|[ *]{0,3}(?P<row>answer|confidence):?[ *]{0,20}\|"
    r"(?![ *]{0,3}confidence)(?P<cell>[^|\n]{1,400})\|$",
    re.IGNORECASE | re.MULTILINE,
)
_MARKS = re.compile(
    r"~~[^~\n]{1,200}~~|^[-*_|: ]{3,80}$|```\w{0,12}|^#{1,6} |\\[()\[\],!]|\\(?=[%$])"
    r"|\\(?:text|textbf|mathrm|mathbf)\{(?P<kept>[^{}]{0,200})\}",
    re.MULTILINE,
)
_EMPHASIS = re.compile(
    r"(?<![\w*])(\*{1,3}|`|__?(?=[A-Z][\w ]{1,30}(?::_|_:)))(?![\s*])"
    r"(?P<kept>[^*`\n]{1,400}?)\1(?![*\d])"
)
_ANSWER_KEY = re.compile(
    rf"(?:final |preliminary )?(?:answer|guess)|g\d{{1,2}}|{lexicon.ANSWER_LABELS}", re.IGNORECASE
)
_RATING_KEY = re.compile(
    rf"(?:overall )?(?:{lexicon.CONFIDENCE_LABELS})\b.*|p\d{{1,2}}", re.IGNORECASE
)


class CleanReply:
    """What a reply says, without reasoning or markup.

    Code, JSON and quotations of the input are held aside, so that no label is seen inside them.

    Attributes:
        text: The plain lines, with a token for each held value.
        fields: The labelled fields of that text.
        is_set_off: Whether the answer's line was sought in a quotation or a fence below the prose.
    """

    def __init__(
        self,
        reply: str,
        quotable: Sequence[str] = (),
        *,
        ranked: bool = False,
        verbatim: bool = False,
    ) -> None:
        self._reply, self._quotable, self._verbatim = reply, quotable, verbatim
        self._split = partial(split_fields, ranked=ranked, quoted=False, verbatim=verbatim)
        self._held: list[str] = []
        self._decoded: set[str] = set()
        self.is_set_off = False
        self._build(opened=False)
        kinds = {field.kind for field in self.fields if field.value.strip()}
        ends_in_block = "answer" not in kinds and self.text.rstrip().endswith("\ue001")
        may_be_held = self._held and ("confidence" not in kinds or ends_in_block)
        self.is_set_off = kinds.isdisjoint(("answer", "guess")) and self._closes_set_off()
        if self.is_set_off or (may_be_held and "guess" not in kinds):
            self._build(opened=True)

    def restored(self, text: str) -> str:
        """Put the held values back into a part of the text."""
        return _HELD.sub(lambda token: self._held[int(token[1])], text)

    def decoded(self, start: int, end: int) -> str | None:
        """Return the value of a reply in JSON, if that is what a stretch is."""
        token = self.text[start:end].strip()
        return self._held[int(token[1:-1])] if token in self._decoded else None

    def origin(self, start: int, end: int) -> tuple[int, int]:
        """Return where a stretch is in the reply. A part of a held value stands for all of it."""
        blocks, inline = self._blocks, self._inline
        return blocks.after(inline.after(start)), blocks.before(inline.before(end))

    def written(self, start: int, end: int) -> str:
        """Return a stretch as the model wrote it, without the markup of the labels around it."""
        words = self.text[start:end].rstrip()
        gap = self.text[start + len(words) : end]
        if self.text[end : end + 1] not in ("", "\n"):
            end = start + len(words) + max(0, gap.rfind("\n"))
        start, end = self._outside_emphasis(self._inline.before(start), self._inline.after(end))
        value = self._blocks.text[start:end].rstrip()
        blank = value[: len(value) - len(value.lstrip())]
        # The indentation of a first line that is not the label's belongs to the answer.
        skipped = blank.rfind("\n") + 1 if "\n" in blank else len(blank)
        first, last = self._blocks.after(start + skipped), self._blocks.before(start + len(value))
        written = self._reply[first:last] if value else ""
        # With reasoning or the end of a message in its midst, it is not one answer.
        return "" if any(part.is_hidden and part.is_sure for part in marked(written)) else written

    def _closes_set_off(self) -> bool:
        """Say whether the reply closes on an answer's line that is set off, and not introduced.

        A colon introduces what somebody else wrote, or else the whole reply, with its confidence.
        """
        ratings = [field.start for field in self.fields if field.kind == "confidence"]
        lines = list(filter(str.strip, self.text[: ratings[-1] if ratings else None].split("\n")))
        block = list(takewhile(_QUOTE_MARK.match, reversed(lines)))
        if not block and ratings and lines and _HELD.fullmatch(lines[-1]):
            block = lines[-1:] if _ANSWER_LINE.fullmatch(self.restored(lines[-1])) else []
        kinds = {field.kind for field in split_fields(self.restored("\n".join(block)))}
        is_introduced = "".join(lines[: -len(block) or None]).rstrip().endswith((":", "："))
        return "answer" in kinds and (not is_introduced or ("confidence" in kinds and not ratings))

    def _outside_emphasis(self, start: int, end: int) -> tuple[int, int]:
        """Leave out the end of emphasis that the label opened: `**Answer:** x`, `**Answer: x**`."""
        text = self._blocks.text
        label = text[max(0, start - 80) : start].rpartition("\n")[2].lstrip().removeprefix("* ")
        mark = next((m for m in ("***", "**", "__", "*", "_", "`") if label.count(m) % 2), None)
        if mark and text.startswith(mark, start):
            return start + len(mark), end
        value = text[start:end].rstrip()
        is_own = mark == "_" or (mark == "`" and not value.count(mark) % 2)
        return start, start + len(value.removesuffix(mark) if mark and not is_own else value)

    def _build(self, *, opened: bool) -> None:
        """Make the text. With `opened`, a fence or a JSON object may be the reply itself."""
        reply = self._reply
        blocks = self._blocks = Edited(reply if reply.isascii() else reply.translate(_SAME_LENGTH))
        blocks.apply(
            (m.start, m.end, "" if m.is_hidden else self._hold(reply[m.start : m.end]))
            for m in marked(reply)
        )
        for source in self._quotable:
            quotes = re.finditer(re.escape(source), blocks.text) if source in blocks.text else ()
            blocks.apply((*quote.span(), self._hold(source)) for quote in quotes)
        blocks.apply(self._fences(blocks.text, opened=opened))
        blocks.apply(self._json(blocks.text, opened=opened))
        if any(sign in blocks.text for sign in ("\r", "---", "***", "___")):
            blocks.delete(_LAYOUT)
        if self.is_set_off:
            blocks.delete(_QUOTE_MARK)
        if "<" in blocks.text or "|" in blocks.text:
            blocks.apply(_as_labels(blocks.text, verbatim=self._verbatim))
        inline = self._inline = Edited(blocks.text)
        for pattern, signs in ((_MARKS, "~*_|`#\\"), (_EMPHASIS, "*`_"), (_EMPHASIS, "*`_")):
            if any(sign in inline.text for sign in signs):
                inline.delete(pattern)
        self.text = inline.text
        self.fields = self._split(self.text)

    def _fences(self, text: str, *, opened: bool) -> Iterator[Edit]:
        for start, end, content in fences(text):
            may_be_reply = opened or (not start and text.startswith("```json"))
            if may_be_reply and not _follows_label(text, start) and self._is_reply(text[content]):
                yield from ((start, content.start, "\n"), (content.stop, end, ""))
            else:
                yield start, end, self._hold(self.restored(text[content]))

    def _json(self, text: str, *, opened: bool) -> Iterator[Edit]:
        first = len(text) - len(text.lstrip())
        for start, end, value in json_values(text):
            may_be_reply = start == first or (opened and not _follows_label(text, start))
            lines = "\n".join(labelled_lines(value, self._hold_decoded)) if may_be_reply else ""
            yield (
                start,
                end,
                f"\n{lines}\n" if lines else self._hold(self.restored(text[start:end])),
            )

    def _is_reply(self, text: str) -> bool:
        """Tell a reply in a fence from code, which may well have a line `answer: int = 4`."""
        if any(any(labelled_lines(value, str)) for *_, value in json_values(text)):
            return True
        labels = [field.label for field in self._split(text) if field.label.endswith(":")]
        return len(labels) > 1 or any(not label.islower() for label in labels)

    def _hold(self, value: str) -> str:
        self._held.append(value)
        return f"\ue000{len(self._held) - 1}\ue001"

    def _hold_decoded(self, value: str) -> str:
        self._decoded.add(token := self._hold(value))
        return token


def _follows_label(text: str, start: int) -> bool:
    """Say whether a block is the value of an answer's label."""
    fields = split_fields(text[max(0, start - 60) : start].replace("*", ""))
    return any(field.kind == "answer" and not field.value.strip() for field in fields[-1:])


def _as_labels(text: str, *, verbatim: bool) -> Iterator[Edit]:
    """Turn `<answer>B</answer>` and a table's row `| Answer | B |` into labelled lines."""
    own: set[str] = set()
    for match in _TAG_OR_ROW.finditer(text):
        if match["row"]:
            yield match.start(), match.start("cell"), f"{match['row']}:"
            yield match.end("cell"), match.end(), ""
        elif name := match["wrapper"]:
            if verbatim and not match["slash"] and _follows_label(text, match.start()):
                own.add(name)  # it is the answer's markup, and not the reply's
            if name not in own:
                yield *match.span(), ""
        else:
            yield *match.span(), "" if match["slash"] else f"\n{match['label']}: "


def labelled_lines(value: Any, hold: Callable[[str], str]) -> Iterator[str]:
    """Yield a line for each answer and rating. A value that is no reply gives none.

    Args:
        value: The JSON data.
        hold: Returns what is to stand for an answer on its line.
    """
    fields = _reply_fields(value)
    for key, item in fields.items():
        if key.lower() == "steps" and isinstance(item, list):
            steps = (step for step in item if isinstance(step, dict))
            ratings = (v for step in steps for k, v in step.items() if _RATING_KEY.fullmatch(k))
            yield from (f"Confidence: {rating}" for rating in ratings)
    answers = {key: item for key, item in fields.items() if _ANSWER_KEY.fullmatch(key)}
    for key, item in answers.items():
        written = item if isinstance(item, str) else json.dumps(item, ensure_ascii=False)
        yield f"{key}: {'' if item is None else hold(written)}"
    chosen = [item for item in answers.values() if isinstance(item, str)]
    for key, item in fields.items():
        if _RATING_KEY.fullmatch(key):
            yield f"{key}: {item}"
        elif key in chosen:  # a probability for each option
            yield f"Probability: {item}"


def is_answer_key(key: str) -> bool:
    """Say whether a reply in JSON has its answer under this key."""
    return bool(_ANSWER_KEY.fullmatch(_spaced(key)))


def _spaced(key: str) -> str:
    return re.sub(r"_|(?<=[a-z])(?=[A-Z])", " ", key).strip()


def _reply_fields(value: Any) -> dict[str, Any]:
    """Return the fields of a reply in JSON, perhaps inside a wrapper; of other values, none."""
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    if (
        isinstance(value, dict)
        and len(value) == 1
        and set(value) <= {"result", "response", "output"}
    ):
        (value,) = value.values()
    items = value.items() if isinstance(value, dict) else ()
    fields = {_spaced(key): item for key, item in items}
    is_reply = any(_ANSWER_KEY.fullmatch(key) or _RATING_KEY.fullmatch(key) for key in fields)
    return fields if is_reply else {}
