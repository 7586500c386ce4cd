"""A model loaded in llama.cpp: its tokenizer, its attention cache and its sampler.

This file needs llama-cpp-python, so it is imported only when a model is loaded.
"""

import ctypes
import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import llama_cpp
import numpy as np
from llama_cpp.llama_chat_format import Jinja2ChatFormatter
from numpy.typing import NDArray

Logits = NDArray[np.float32]
Piece = tuple[bytes, float, Sequence[tuple[bytes, float]]]
"""A token's bytes, its log-probability among the allowed tokens, and the likeliest of those."""

_SEAM = "\ufdd0"  # a Unicode noncharacter, set aside for a program's internal use
_SPECIAL = (
    llama_cpp.LLAMA_TOKEN_ATTR_CONTROL
    | llama_cpp.LLAMA_TOKEN_ATTR_USER_DEFINED
    | llama_cpp.LLAMA_TOKEN_ATTR_UNKNOWN
)
_SLOTS = 32
_STEP = 64  # tokens; cancellation and exit wait for one step
_CURRENT = 0  # the slot that llama.cpp's simple batches extend
_NO_ROOM = 1
_CANDIDATE = np.dtype([("id", np.int32), ("logit", np.float32), ("p", np.float32)])
_SHORTLIST = 64


class Vocabulary:
    """The tokenizer and chat template of a loaded model. Safe to share among threads."""

    def __init__(self, model: Any) -> None:
        self.handle = llama_cpp.llama_model_get_vocab(model)
        self.size: int = llama_cpp.llama_vocab_n_tokens(self.handle)
        self._bos: int = llama_cpp.llama_vocab_bos(self.handle)
        template = llama_cpp.llama_model_chat_template(model, None)
        if not template:
            raise ValueError("The GGUF file has no chat template. Use an instruction-tuned model.")
        self._template = Jinja2ChatFormatter(
            template.decode(),
            eos_token=self.name(llama_cpp.llama_vocab_eos(self.handle)),
            bos_token=self.name(self._bos),
        )
        self.controls = [
            token
            for token in range(self.size)
            if llama_cpp.llama_vocab_is_control(self.handle, token)
        ]
        special = (
            self.name(token)
            for token in range(self.size)
            if llama_cpp.llama_vocab_get_attr(self.handle, token) & _SPECIAL
        )
        # Some vocabularies list runs of spaces or line breaks among their special tokens.
        self._special = tuple(name for name in special if name.replace("▁", " ").strip())
        self._seams = {ord(name[0]): name[0] + _SEAM for name in self._special}

    def quote(self, text: str) -> str:
        """Mark each place in `text` where the name of a special token could start."""
        return text.replace(_SEAM, "").translate(self._seams)

    def prompt(self, chat: Sequence[Mapping[str, str]]) -> list[int]:
        """Return a conversation's tokens. No special token starts in quoted text."""
        # Names are looked for after the template has run, since it may cut and join texts. Each
        # is cut in two, and the halves are tokenized apart.
        runs = self._template(messages=chat).prompt.split(_SEAM)
        text = "".join(runs)
        seams = accumulate(map(len, runs[:-1]))
        cuts = [0, *(at for at in seams if text.startswith(self._special, at - 1)), len(text)]
        tokens = [
            token
            for start, end in pairwise(cuts)
            for token in self._encode(text[start:end], special=True)
        ]
        if llama_cpp.llama_vocab_get_add_bos(self.handle) and tokens[:1] != [self._bos]:
            tokens.insert(0, self._bos)
        return tokens

    def continuation(self, text: str) -> list[int]:
        """Return the tokens of plain text that carries on from earlier text."""
        tokens = self._encode(text, special=False)
        # SentencePiece puts a space before whatever it encodes.
        if tokens and not text.startswith(" ") and self.piece(tokens[0]) == b" ":
            return tokens[1:]
        return tokens

    def piece(self, token: int) -> bytes:
        """Return a token's bytes, which may be part of a character. A control token has none."""
        size = -llama_cpp.llama_token_to_piece(self.handle, token, None, 0, 0, False)
        buffer = ctypes.create_string_buffer(size)
        llama_cpp.llama_token_to_piece(self.handle, token, buffer, size, 0, False)
        return buffer.raw

    def is_end(self, token: int) -> bool:
        """Say whether a token ends the model's reply."""
        return bool(llama_cpp.llama_vocab_is_eog(self.handle, token))

    def name(self, token: int) -> str:
        """Return what the vocabulary calls a token."""
        name = llama_cpp.llama_vocab_get_text(self.handle, token) if token >= 0 else b""
        return name.decode(errors="replace")

    def _encode(self, text: str, *, special: bool) -> list[int]:
        data = text.encode(errors="replace")
        room = 2 * len(data) + 8
        tokens = (llama_cpp.llama_token * room)()
        count = llama_cpp.llama_tokenize(self.handle, data, len(data), tokens, room, False, special)
        return list(tokens[:count])


class Context:
    """Predicts the token after a sequence. For one thread at a time.

    Its attention cache remembers the latest calls, where `llama_cpp.Llama` remembers only one.
    Calls about different questions alternate, and on a CPU reading a prompt again can take longer
    than writing the reply.

    Attributes:
        size: The most tokens that a sequence may have.
    """

    def __init__(self, path: Path, size: int, threads: int) -> None:
        logging.getLogger("llama-cpp-python").setLevel(logging.CRITICAL + 1)
        llama_cpp.llama_backend_init()
        model = llama_cpp.llama_model_load_from_file(
            os.fsencode(path), llama_cpp.llama_model_default_params()
        )
        if not model:
            raise ValueError(f"llama.cpp cannot load {path}: it is damaged or of an unknown kind.")
        try:
            self.vocabulary = Vocabulary(model)
            # A recurrent state cannot be wound back to an earlier token.
            self._rewinds = not (
                llama_cpp.llama_model_is_recurrent(model) or llama_cpp.llama_model_is_hybrid(model)
            )
            self.size: int = min(size, llama_cpp.llama_model_n_ctx_train(model) or size)
            options = llama_cpp.llama_context_default_params()
            options.n_ctx = max(size, _STEP)
            options.n_seq_max = 1 + _SLOTS if self._rewinds else 1
            options.n_threads = options.n_threads_batch = threads
            options.kv_unified = options.swa_full = True
            self._handle = llama_cpp.llama_init_from_model(model, options)
            if not self._handle:
                raise MemoryError(f"llama.cpp cannot make a context of {size} tokens for {path}.")
        except BaseException:
            llama_cpp.llama_model_free(model)
            raise
        self._memory = llama_cpp.llama_get_memory(self._handle)
        self._read: list[int] = []
        self._earlier: dict[int, list[int]] = {}  # by slot, the oldest first

    def step(self, tokens: Sequence[int]) -> Logits | None:
        """Read on in `tokens`. At their end, return logits that are valid until the next step."""
        known = list(tokens[:-1])  # the last token is always read, for its logits
        if known[: len(self._read)] != self._read:
            self._switch(known)
        new = tokens[len(self._read) :][:_STEP]
        array = (llama_cpp.llama_token * len(new))(*new)
        batch = llama_cpp.llama_batch_get_one(array, len(new))
        while (status := llama_cpp.llama_decode(self._handle, batch)) == _NO_ROOM and self._earlier:
            self._forget_oldest()
        if status:
            raise RuntimeError(f"llama.cpp failed to evaluate the model (status {status}).")
        self._read += new
        if len(self._read) < len(tokens):
            return None
        logits = llama_cpp.llama_get_logits_ith(self._handle, -1)
        return np.ctypeslib.as_array(logits, (self.vocabulary.size,))

    def _switch(self, tokens: list[int]) -> None:
        """Put the current sequence aside, and go on from the longest known prefix of `tokens`."""
        if self._rewinds:
            slot = min(set(range(1, 1 + _SLOTS)) - set(self._earlier), default=None)
            slot = slot or self._forget_oldest()
            llama_cpp.llama_memory_seq_cp(self._memory, _CURRENT, slot, 0, -1)  # shares the cells
            self._earlier[slot] = self._read
        llama_cpp.llama_memory_seq_rm(self._memory, _CURRENT, 0, -1)
        self._read = []
        if self._earlier:
            length, slot = max(
                (llama_cpp.Llama.longest_token_prefix(tokens, earlier), slot)
                for slot, earlier in self._earlier.items()
            )
            llama_cpp.llama_memory_seq_cp(self._memory, slot, _CURRENT, 0, length)
            self._read = tokens[:length]

    def _forget_oldest(self) -> int:
        slot = next(iter(self._earlier))
        llama_cpp.llama_memory_seq_rm(self._memory, slot, 0, -1)
        del self._earlier[slot]
        return slot


class Sampler:
    """Draws the tokens of one reply, from a random stream of its own.

    With `top`, it also weighs each token, and lists that many of the likeliest in its place.
    """

    def __init__(
        self, vocabulary: Vocabulary, temperature: float, seed: int | None, top: int | None = None
    ) -> None:
        self._top = top
        self._vocabulary = vocabulary
        self._temperature = temperature
        self._random = np.random.default_rng(None if seed is None else seed % 2**64)
        self._grammar: Any = None
        self._banned = [token for token in vocabulary.controls if not vocabulary.is_end(token)]

    @contextmanager
    def held_to(self, grammars: Sequence[str]) -> Iterator[None]:
        """Follow the first of `grammars` that compiles. With none, sample freely."""
        handle = self._vocabulary.handle
        texts = (f"root ::= {grammar}\n".encode() for grammar in grammars)
        compiled = (llama_cpp.llama_sampler_init_grammar(handle, text, b"root") for text in texts)
        # A grammar that does not compile gives a null pointer, which would crash on use.
        self._grammar = next(filter(None, compiled), None)
        if grammars and self._grammar is None:
            raise ValueError("The format of the reply cannot be expressed as a grammar.")
        try:
            yield
        finally:
            if self._grammar is not None:
                llama_cpp.llama_sampler_free(self._grammar)

    def draw(self, logits: Logits) -> tuple[int, Piece | None]:
        """Return the next token and its weighed piece, and advance the grammar past it."""
        scores = logits.astype(np.float64)
        scores[self._banned] = -np.inf
        token = self._choose(scores)
        weighed = None if self._top is None else self._weigh(token, scores, self._top)
        if self._grammar is not None:
            # Accepting a token that the grammar has not allowed would abort the process.
            llama_cpp.llama_sampler_accept(self._grammar, token)
        return token, weighed

    def _choose(self, scores: NDArray[np.float64]) -> int:
        # The largest logit after adding Gumbel noise is an exact draw from the softmax. That holds
        # within any subset too, so the grammar need only find the best token that it allows.
        if self._temperature > 0:
            scores = scores + self._temperature * self._random.gumbel(size=len(scores))
        for count in (1, _SHORTLIST, len(scores)):
            allowed = self._allowed(_best(scores, count))
            if len(allowed):
                return int(allowed[scores[allowed].argmax()])
        raise ValueError("The model has no token that continues the format of the reply.")

    def _weigh(self, token: int, scores: NDArray[np.float64], top: int) -> Piece:
        """Share all probability among the allowed tokens: only those are rival answers."""
        allowed = self._allowed(np.flatnonzero(np.isfinite(scores)))
        logprobs = scores - np.logaddexp.reduce(scores[allowed])
        best = allowed[np.argsort(-scores[allowed])[:top]].tolist()
        piece, name = self._vocabulary.piece, self._vocabulary.name
        rivals = [(piece(each) or name(each).encode(), float(logprobs[each])) for each in best]
        return piece(token), float(logprobs[token]), rivals

    def _allowed(self, tokens: NDArray[np.intp]) -> NDArray[np.intp]:
        if self._grammar is None:
            return tokens
        candidates = np.zeros(len(tokens), _CANDIDATE)
        candidates["id"] = tokens
        array = llama_cpp.llama_token_data_array(
            data=candidates.ctypes.data_as(llama_cpp.llama_token_data_p),
            size=len(tokens),
            selected=-1,
            sorted=False,
        )
        llama_cpp.llama_sampler_apply(self._grammar, array)
        return tokens[np.flatnonzero(candidates["logit"] == 0)]


def _best(scores: NDArray[np.float64], count: int) -> NDArray[np.intp]:
    if count >= len(scores):
        return np.arange(len(scores))
    if count == 1:
        return np.array([scores.argmax()])
    return np.argpartition(scores, -count)[-count:]
