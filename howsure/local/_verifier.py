"""Checks sentences against evidence with an entailment model that runs in this process."""

import os
import threading
from collections.abc import Sequence
from functools import cached_property
from importlib.util import find_spec
from itertools import zip_longest
from math import fsum, log
from typing import Any

import regex
from typing_extensions import override

from howsure._core.functions import Statement, Support, Verifier
from howsure._core.policy import digest, expit
from howsure._core.serialise import encodable
from howsure._core.validate import whole_number
from howsure.parsers.claims.excerpts import WORD, Excerpts, as_text, terms_of

DEFAULT_MODEL = "MoritzLaurer/deberta-v3-base-zeroshot-v2.0"

_ROOM = 700  # characters of evidence for one sentence
_MOST_TOKENS = 512
_LONGEST_CLAIM = 200  # tokens
_NEW_WORD = 1.5  # what a rare word that the evidence lacks takes from the log-odds
_COMMON, _RARE = 400, 8_000  # places in a vocabulary, which lists the commonest words first
_SHORT = 3  # words; such a sentence often means nothing alone
_SHORT_ITEM = 7
_SURE = 1.4  # the log-odds of 80%

# A sentence that follows from one of these says no more than they do, and so asserts nothing.
_FILLER = (
    "Hello, good day, and welcome! Thank you for writing and for your patience. That is a good "
    "question. I am sorry about that. I am glad to help, and I hope that helps. What can I do for "
    "you? Tell me if you have more questions. Goodbye, and all the best.",
    "I do not know, and I am unable to answer the question from the given passages. They do not "
    "mention it. Let me check. Could you please tell me more, such as your name or order number?",
)
_FILLER_TERMS = terms_of(" ".join(_FILLER))
_MOST_NEW_IN_FILLER = 2
_GREETING = "This text is only a greeting, thanks or a polite phrase."  # for one with a name
_LONGEST_GREETING = 4  # words

# A list's number and a mention of the source are no part of what is claimed.
_SOURCE = r"(?:passages?|sources?|documents?|context|data|information)"
_NOT_CLAIMED = regex.compile(
    rf"""^\d{{1,2}}[.)]\ (?=\S) | \*\* | \[\^?[\d, ]+\] | 【[^】]*】
    | \ ?\({_SOURCE}(?:[\d ,&#]|and|{_SOURCE})+\)
    | (?:based\ on|according\ to)\ (?:\w+\ ){{0,3}}{_SOURCE}(?:\ \w+){{0,2}},\ """,
    regex.IGNORECASE | regex.VERBOSE,
)
_TWELVE_HOUR = regex.compile(r"(?i)\d ?[ap]\.?m\b")
_TIME = regex.compile(r"(?<![\d:])(1[3-9]|2[0-3]):([0-5]?\d)(?::\d\d)?(?![\d:])")


class LocalVerifier(Verifier):
    """A `verify` for the method `claims` that needs no key. It takes the extra `verifier`.

    An entailment model reads each sentence beside the evidence that best covers its words, and
    each rare word that the evidence lacks lowers the score. A sentence that asserts nothing, such
    as a greeting, scores 1. The model is loaded, and downloaded if need be, on first use.

    Args:
        model: A Hugging Face model for sequence classification with a label `entailment`, by its
            name or its folder. The default reads English.
        revision: A branch, tag or commit of that model.
        device: Where PyTorch runs it, such as `cuda`.
        batch_size: How many sentences it reads at once.

    Raises:
        ImportError: If the extra is not installed.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] = DEFAULT_MODEL,
        *,
        revision: str | None = None,
        device: str = "cpu",
        batch_size: int = 8,
    ) -> None:
        name, batch_size = os.fspath(model), whole_number("batch_size", batch_size, most=4096)
        self._model = _Entailment(name, revision, device, batch_size)
        rules = digest([_FILLER, _GREETING, _NOT_CLAIMED.pattern, _ROOM, _NEW_WORD, _SURE])
        self.description = f"LocalVerifier({name}{f'@{revision}' if revision else ''})#{rules[:8]}"

    @override
    def support(
        self, statements: Sequence[Statement], passages: Sequence[tuple[str, str]]
    ) -> list[Support]:
        with self._model.lock:
            fillers = self._fillers([_plain(statement.text) for statement in statements])
            claims = {at: each for at, each in enumerate(statements) if at not in fillers}
            scores = dict(zip(claims, self._scores([*claims.values()], passages), strict=True))
        return [scores.get(at) or Support(1.0, is_filler=True) for at in range(len(statements))]

    def _scores(
        self, statements: Sequence[Statement], passages: Sequence[tuple[str, str]]
    ) -> list[Support]:
        texts = [text for _, text in passages]
        if any(_TWELVE_HOUR.search(statement.text) for statement in statements):
            texts = [_TIME.sub(_in_twelve_hours, text) for text in texts]
        evidence = Excerpts(texts, [subject for subject, _ in passages])
        if not evidence.counts:
            return [Support(0.0)] * len(statements)
        parts = [
            (at, claim, evidence.closest(claim, _ROOM))
            for at, statement in enumerate(statements)
            for claim in self._model.stretches(self._as_claim(statement))
        ]
        odds = self._model.log_odds([(as_text(found[1:]), claim) for _, claim, found in parts])
        weakest: dict[int, tuple[float, int]] = {}
        for (at, _, found), own in zip(parts, odds, strict=True):
            weakest[at] = min(weakest.get(at, (own, found[0].passage)), (own, found[0].passage))
        known = _FILLER_TERMS.union(evidence.counts)
        scores = []
        for at, statement in enumerate(statements):
            new = self._novelty(_plain(statement.text), known | terms_of(statement.question))
            scores.append(Support(expit(weakest[at][0] - _NEW_WORD * new), weakest[at][1]))
        return scores

    def _fillers(self, texts: Sequence[str]) -> set[int]:
        """Return the sentences that the model is sure assert nothing.

        It finds that a plain truth follows from anything, so new words count against filler too.
        """
        asked: list[tuple[int, float, tuple[str, str]]] = []
        for at, text in enumerate(texts):
            if any(map(str.isdigit, text)) or len(self._model.stretches(text)) > 1:
                continue
            if (new := self._novelty(text, _FILLER_TERMS)) <= _MOST_NEW_IN_FILLER:
                asked += [(at, new, (filler, text)) for filler in _FILLER]
            if len(WORD.findall(text)) <= _LONGEST_GREETING:
                asked.append((at, 0, (text, _GREETING)))
        odds = self._model.log_odds([pair for _, _, pair in asked])
        found = zip(asked, odds, strict=True)
        return {at for (at, new, _), own in found if own - _NEW_WORD * new >= _SURE}

    def _novelty(self, text: str, known: frozenset[str]) -> float:
        """Count the words that are not known. A number or a rare word is 1, and a common one 0."""
        words = {word for word in WORD.findall(text.casefold()) if not terms_of(word) <= known}
        ranks = (_RARE if word.isdigit() else self._model.rank(word) or _RARE for word in words)
        return fsum(min(1, max(0, log(rank / _COMMON, _RARE / _COMMON))) for rank in ranks)

    def _as_claim(self, statement: Statement) -> str:
        """Word a sentence so that it can be read alone."""
        text, lead, after, question = map(_plain, statement)
        if "|" in text and "|" in lead:
            return _row(lead, text)
        if "|" in text and "|" in after:  # a table's header
            return _row(text, after)
        if after:
            return f"{text.rstrip(':')}: {after}"
        if lead.endswith(":") and (not text.endswith(".") or len(text.split()) <= _SHORT_ITEM):
            return f"{lead} {text}"
        is_bare = len(text.split()) <= _SHORT or not self._novelty(text, frozenset())
        return f"{question[-_ROOM // 2 :]} {text}".strip() if is_bare else text


class _Entailment:
    """The model. Its tokenizer serves one thread at a time, so callers hold `lock`."""

    def __init__(self, name: str, revision: str | None, device: str, batch_size: int) -> None:
        if not (find_spec("torch") and find_spec("transformers")):
            raise ImportError("LocalVerifier needs the extra `verifier`: install howsure[verifier]")
        self._name, self._revision = name, revision
        self._device, self._batch_size = device, batch_size
        self.lock = threading.Lock()

    def log_odds(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        """Return the log-odds that each pair's first text entails its second."""
        import torch

        tokenizer, model, label = self._loaded
        odds: dict[tuple[str, str], float] = {}
        distinct = sorted(set(pairs), key=lambda pair: (sum(map(len, pair)), pair))  # least padding
        for start in range(0, len(distinct), self._batch_size):
            batch = distinct[start : start + self._batch_size]
            texts = [[encodable(pair[side]) for pair in batch] for side in (0, 1)]
            inputs = tokenizer(
                *texts, padding=True, truncation=True, max_length=_MOST_TOKENS, return_tensors="pt"
            )
            with torch.inference_mode():
                logits = model(**inputs.to(self._device)).logits.float()
            others = torch.cat([logits[:, :label], logits[:, label + 1 :]], dim=1)
            odds |= zip(batch, (logits[:, label] - others.logsumexp(dim=1)).tolist(), strict=True)
        return [odds[pair] for pair in pairs]

    def stretches(self, text: str) -> list[str]:
        """Cut a long claim into parts, since what the model truncates would pass unread."""
        if len(self._tokens(text)) <= _LONGEST_CLAIM:
            return [text]
        half = len(text) // 2
        cut = max(text.rfind(" ", half // 2, half), 0) or half
        return [*self.stretches(text[:cut]), *self.stretches(text[cut:])]

    def rank(self, word: str) -> int | None:
        """Return a word's place in the vocabulary, if it is one token."""
        tokens = self._tokens(f" {word}")
        return tokens[0] if len(tokens) == 1 and word.isascii() else None

    def _tokens(self, text: str) -> list[int]:
        encoded = self._loaded[0](encodable(text), add_special_tokens=False, verbose=False)
        return list(encoded["input_ids"])

    @cached_property
    def _loaded(self) -> tuple[Any, Any, int]:
        import torch
        from transformers import AutoModelForSequenceClassification, AutoTokenizer

        # bfloat16 is faster only on a processor that has instructions for it.
        is_fast = self._device == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16")
        model = AutoModelForSequenceClassification.from_pretrained(
            self._name, revision=self._revision, dtype=torch.bfloat16 if is_fast else torch.float32
        )
        labels = {str(name).lower(): int(at) for at, name in model.config.id2label.items()}
        if "entailment" not in labels:
            raise ValueError(f"{self._name} is no entailment model: its labels are {[*labels]}")
        tokenizer = AutoTokenizer.from_pretrained(self._name, revision=self._revision)
        return tokenizer, model.to(self._device).eval(), labels["entailment"]


def _plain(text: str) -> str:
    return _NOT_CLAIMED.sub("", text).strip() or text


def _row(header: str, row: str) -> str:
    names, cells = (line.strip("| ").split("|") for line in (header, row))
    pairs = zip_longest(names, cells, fillvalue="")
    return " and ".join(f"the {name.strip()} is {cell.strip()}" for name, cell in pairs)


def _in_twelve_hours(time: regex.Match[str]) -> str:
    """The model does not know that 17:00 is 5 PM."""
    return f"{time[1]}:{time[2]:0>2} ({int(time[1]) - 12}:{time[2]:0>2} PM)"
