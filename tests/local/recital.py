"""A stand-in for llama.cpp, whose tokens are bytes."""

from contextlib import contextmanager
from types import SimpleNamespace

from howsure.local._reply import Reply

END = 0
VOCABULARY = SimpleNamespace(
    continuation=lambda text: list(text.encode()),
    piece=lambda token: bytes([token]) if token else b"",
    is_end=lambda token: token == END,
)


class Reciter:
    """A sampler that writes one given text in each gap."""

    def __init__(self, gaps):
        self.gaps = iter(gaps)

    @contextmanager
    def held_to(self, grammars):
        self.gap = iter(next(self.gaps, "").encode(errors="surrogateescape"))
        yield

    def draw(self, logits):
        token = next(self.gap, END)
        return token, (VOCABULARY.piece(token), -1.0, [(b"?", -0.5), (b"!", -2.0)])


def reciting(*gaps, max_tokens=512, stop=()):
    return Reply(list(b"prompt>"), bytes, VOCABULARY, Reciter(gaps), max_tokens, stop)
