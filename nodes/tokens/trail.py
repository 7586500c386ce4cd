"""The tokens of one reply, and which of them could have changed its answer.

An answer is open from its label until its line has ended. A token that writes part of it counts
with its own probability. Any other token in that stretch loses the probability of each rival,
unless the rival is sure to leave the answer as it is: it is only layout, or it stops there too.
"""

import math
import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import accumulate

from howsure._core.estimate import Token

_LAYOUT = re.compile(r"""(?:\\[a-z]+|[\s*_`"'“‘「(\[{$\\:：])*""")
_COMMAND = re.compile(r"\\[a-z]+")  # TeX's markup has letters
_CLOSERS = dict(zip("*_`\"'$([{“‘「", "*_`\"'$)]}”’」", strict=True))
_ENDED = re.compile(r"\s*(?:\n\s*`*\s*|<[^<>\s]+>|\[/[A-Z]+\])|")

Changes = Callable[[str, str], bool]
"""Says whether an answer, as written so far, may become another with one more token."""


class Trail:
    """A reply's tokens, which add up to its text."""

    def __init__(self, tokens: Sequence[Token]) -> None:
        self.tokens = tokens
        self.text = "".join(token.text for token in tokens)
        self.starts = [0, *accumulate(len(token.text) for token in tokens)]
        self._plain = _COMMAND.sub(lambda command: " " * len(command[0]), self.text)

    def over(self, start: int, end: int) -> range:
        """Return the tokens that write any of a stretch. One that straddles an edge counts."""
        return range(bisect_right(self.starts, start) - 1, bisect_left(self.starts, end))

    def product(self, indices: Iterable[int]) -> float | None:
        """Return the probability of some tokens together, or `None` if any is unknown."""
        figures = [self.tokens[index].logprob for index in indices]
        return None if None in figures else math.exp(math.fsum(filter(None, figures)))

    def rivals(self, index: int) -> Iterator[tuple[str, float]]:
        """Yield each other token that was likely in a place, with its probability."""
        for text, logprob in self.tokens[index].rivals:
            yield text, math.exp(logprob)

    def without(self, index: int, is_other: Callable[[str], bool]) -> float:
        """Return the probability that is left in a place, less that of some rivals."""
        return max(0.0, 1 - math.fsum(p for text, p in self.rivals(index) if is_other(text)))

    def before(self, start: int) -> dict[int, float]:
        """Return the tokens from a label's last up to an answer, and the chance to pass each."""
        edge = start
        while edge and not (self._plain[edge - 1].isalnum() or self._plain[edge - 1] in ":：,"):
            edge -= 1

        def opens_another(label: str, rival: str) -> bool:
            return rival.startswith(label) and not _LAYOUT.fullmatch(rival, len(label))

        first, last = (self.over(at, at + 1).start for at in (max(edge - 1, 0), start))
        labels = {index: self.text[self.starts[index] : edge] for index in range(first, last)}
        return {i: self.without(i, partial(opens_another, label)) for i, label in labels.items()}

    def after(self, end: int) -> range:
        """Return the tokens behind a stretch, up to the next word or the end of the turn."""
        first = last = bisect_left(self.starts, end)
        while last < len(self.tokens) and not any(map(str.isalnum, self.tokens[last].text)):
            last += 1
        # A word on a later line begins another part of the reply, and so would its rivals.
        is_apart = last == len(self.tokens) or "\n" in self.text[end : self.starts[last]]
        return range(first, last if is_apart else last + 1)

    def stops(self, start: int, end: int, changes: Changes) -> float:
        """Return the probability that an answer ends here, where `12` may become `120`."""
        opened = self.text[self.text.rfind("\n", 0, start) + 1 : start]
        closing = ".!。" + "".join(closer for mark, closer in _CLOSERS.items() if mark in opened)

        def goes_on(written: str, rival: str) -> bool:
            is_point = rival == "." and written[-1].isdigit()
            is_end = not is_point and _ENDED.fullmatch(rival.lstrip(closing))
            return not is_end and changes(written, rival)

        return math.prod(
            self.without(index, partial(goes_on, self.text[start : self.starts[index]]))
            for index in self.after(end)
        )
