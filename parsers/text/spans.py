"""Trim a stretch of a reply down to the answer in it."""

import re

from howsure.parsers.text import lexicon
from howsure.parsers.text.markup import fences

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
