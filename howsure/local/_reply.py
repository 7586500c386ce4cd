"""One reply in the making: text that is written for the model, and gaps that the model fills."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from howsure.local._logprobs import Piece

if TYPE_CHECKING:
    from howsure.local._sampler import Sampler
    from howsure.local._vocabulary import Vocabulary

Logits = NDArray[np.float32]
Predict = Callable[[Sequence[int]], Logits]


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
            self.pieces += [Piece(data, 0.0, [(data, 0.0)]) for data in pieces]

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
                    piece = piece.partition(b"\n")[0]  # the next label brings its own line break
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
