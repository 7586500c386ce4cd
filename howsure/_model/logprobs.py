"""Record the tokens of a reply, from the shapes in which clients give their log-probabilities."""

import logging
import math
import re
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any

from howsure._core.estimate import Token

_ROUNDING = 1e-4  # how far above 0 a certain token may come out
_SENTINEL = -1000  # -9999 and the like stand for "not computed"
_NEGLIGIBLE = -30  # a probability that does not show in a score's twelve places
_MOST_IN_ALL = 1.05  # what the probabilities in one place may add up to, once rounded
_END_TOKEN = re.compile(rb"\s*[<\[][^<>\s]+[>\]]\s*")  # ends a reply, and is not text
_ANSWER_PREFIX = re.compile(r"answer\W{0,3}:", re.IGNORECASE)
_OPENING, _LATER_RIVALS, _LIKELY = 16, 2, math.log(0.01)
# Ollama prints U+FFFD for each byte of a split character.
_REPLACEMENT, _ANY_BYTE = "\ufffd".encode(), b"\xff"

_logger = logging.getLogger("howsure")


def entries_of(reply: Any) -> Sequence[Any]:
    """Return the client's entry for each token. OpenAI's are under `content`; Ollama's are not."""
    given = getattr(reply, "response_metadata", {}).get("logprobs")
    entries = given.get("content") if isinstance(given, Mapping) else given
    return entries if isinstance(entries, list | tuple) else ()


def tokens_of(text: str, entries: Sequence[Any]) -> list[Token]:
    """Return tokens that add up to the text, or none if the entries do not.

    Likely rivals are always kept. So are all just after `Answer:`, and a few later on.
    """
    if all(map(_is_forced, entries)):
        _logger.warning(
            "Every token of a reply has probability 1 and no alternative, so none counts. The "
            "server may apply temperature 0 first: have it report the model's own probabilities"
        )
        return []
    prefixes = [found.start() for found in _ANSWER_PREFIX.finditer(text)] or [0]
    tokens, end, kept = [], 0, 0
    for piece, own in _aligned(text, entries):
        start, end = end, end + len(piece)
        figures = [_logprob(entry) for entry in own]
        logprob = None if None in figures else sum(filter(None, figures), 0.0)
        rivals = _rivals(own[0]) if len(own) == 1 else []
        if not _is_distribution(logprob, rivals):
            logprob = None
        kept = 1 if any(start <= prefix < end for prefix in prefixes) else kept + 1
        most = 0 if end <= prefixes[0] else len(rivals) if kept <= _OPENING else _LATER_RIVALS
        rivals = [rival for at, rival in enumerate(rivals) if at < most or rival[1] > _LIKELY]
        tokens.append(Token(piece, logprob, rivals))
    return tokens


def _is_forced(entry: Any) -> bool:
    """Say whether no other token could have come. A model that is sure still lists others."""
    others = map(_logprob, _field(entry, "top_logprobs") or ())
    return _logprob(entry) == 0 and not any(others)


def _is_distribution(logprob: float | None, rivals: Sequence[tuple[str, float]]) -> bool:
    """Say whether a token and its rivals add up to about 1 at most."""
    figures = [figure for _, figure in rivals] + ([] if logprob is None else [logprob])
    return math.fsum(map(math.exp, figures)) < _MOST_IN_ALL


def _aligned(text: str, entries: Sequence[Any]) -> Iterator[tuple[str, Sequence[Any]]]:
    """Yield stretches of whole characters with their entries. A last one may end the reply."""
    wanted, pieces = text.encode(), [_bytes(entry) for entry in entries]
    if _REPLACEMENT not in wanted:
        pieces = [piece.replace(_REPLACEMENT, _ANY_BYTE) for piece in pieces]
    if (place := _place(wanted, pieces)) is None:
        return
    first, last = place
    joined = b"".join(pieces[first:last])
    shift = (len(wanted) - len(wanted.lstrip())) - (len(joined) - len(joined.lstrip()))
    start = 0
    for index, end in enumerate(accumulate(map(len, pieces[first:last])), start=first + 1):
        end = len(wanted) if index == last else min(max(end + shift, 0), len(wanted))
        is_whole = end == len(wanted) or wanted[end] & 0xC0 != 0x80
        # vLLM prints a character with its last token, and nothing for the others.
        if is_whole and (pieces[index - 1] or index == last):
            yield wanted[start:end].decode(), entries[first:index]
            start, first = end, index
    if last < len(entries):
        yield "", entries[last : last + 1]


def _place(wanted: bytes, pieces: Sequence[bytes]) -> tuple[int, int] | None:
    """Return the range of pieces that spells a text. It ends the reply, after any thinking."""
    starts = [0, *accumulate(map(len, pieces))]
    for last in range(len(pieces), len(pieces) - 1 - bool(_END_TOKEN.fullmatch(pieces[-1])), -1):
        start = len(b"".join(pieces[:last]).rstrip()) - len(wanted.strip())
        first = max(0, min(bisect_right(starts, start), last) - 1)
        while first and not pieces[first - 1].strip():
            first -= 1
        joined = b"".join(pieces[first:last])
        is_inside_word = first and (pieces[first - 1][-1:] + joined[:1]).isalnum()
        if first < last and not is_inside_word and _spells(joined, wanted):
            return first, last
    return None


def _spells(joined: bytes, wanted: bytes) -> bool:
    joined, wanted = joined.strip(), wanted.strip()
    return joined == wanted or (
        len(joined) == len(wanted)
        and all(a == b or (a == _ANY_BYTE[0] and b > 0x7F) for a, b in zip(joined, wanted))  # noqa: B905
    )


def _bytes(entry: Any) -> bytes:
    given = _field(entry, "bytes")
    if given and isinstance(given, list) and all(byte in range(256) for byte in given):
        return bytes(given)
    return str(_field(entry, "token") or "").encode(errors="replace")


def _logprob(entry: Any) -> float | None:
    figure = _field(entry, "logprob")
    is_known = isinstance(figure, int | float) and _SENTINEL < figure <= _ROUNDING
    return min(float(figure), 0.0) if is_known else None


def _rivals(entry: Any) -> list[tuple[str, float]]:
    """Return the other top tokens, likeliest first. Part of a character is U+FFFD."""
    own, own_logprob = _bytes(entry), _logprob(entry)
    rivals: dict[bytes, float] = {}
    for other in _field(entry, "top_logprobs") or ():
        piece, logprob = _bytes(other), _logprob(other)
        is_own = piece == own or (logprob == own_logprob and piece.strip() == own.strip())
        if logprob is not None and logprob > _NEGLIGIBLE and not is_own:
            rivals.setdefault(piece, logprob)
    ranked = sorted(rivals.items(), key=lambda rival: -rival[1])
    return [(piece.decode(errors="replace"), logprob) for piece, logprob in ranked]


def _field(entry: Any, name: str) -> Any:
    return entry.get(name) if isinstance(entry, Mapping) else getattr(entry, name, None)
