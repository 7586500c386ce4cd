"""Closed answers: one of several options, or yes or no."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count, islice, product
from random import Random
from string import ascii_uppercase
from typing import Any

from typing_extensions import override

from howsure._question import Question
from howsure.parsers.text import lexicon
from howsure.parsers.text.markup import sentences, trim
from howsure.parsers.text.normalise import fold, is_negation, normalise, words
from howsure.parsers.text.refusals import CLAUSE_END, declines, rest_of_clause, states
from howsure.parsers.types.base import AnswerType

_TRUTH_WORDS = (
    lexicon.TRUTH_WORDS | dict.fromkeys(lexicon.YES, True) | dict.fromkeys(lexicon.NO, False)
)
_LONGEST = 200  # characters
_CLAUSE_END = re.compile(r"[,.;:!\n，。、–—]| - ")
_OPENING_LETTER = re.compile(
    rf"(?:(?i:{lexicon.OPTION_NAMES}) )?[(\[]?([A-Z]{{1,3}}|[a-z])"
    r"(?:[)\]]|[.:,;](?=\s|$)|(?= ?[(\"]| [-–—] | (?:is|because|since) |\s*$| *\n))"
)
_LETTER = re.compile(r"(?<![\w'.-])(?:[A-Z]{1,3}(?![\w'-]|\.\w)|(?<=\()[a-z](?=\)))")
_ORDINARY_WORD = re.compile(r"I \w|A (?!is\b|or\b|and\b)[a-z]")
_JOINS_ANOTHER = re.compile(r"\W{0,3}(?:or|and|/|&)\s", re.IGNORECASE)
_REJECTS = re.compile(rf"\W{{0,3}}(?:(?:is|are) (?:not|{lexicon.WRONG})\b|isn't)", re.IGNORECASE)
_PREAMBLE = re.compile(rf"^(?:the|my) (?:most|{lexicon.BEST}) .{{1,200}}? is ", re.IGNORECASE)
_REASON = re.compile(rf"\b(?:as it|{lexicon.REASONS})\b")
_WORDS_ONLY = re.compile(
    r"(?:[^\W\d_][ -](?=\w{3}))?[^\W\d_]{2,}+(?:[ _/-][^\W\d_]{2,}+)*+|[^\W\d_]++[+#]++"
)
_INSIDE_QUOTES = re.compile(r'(?<=\w),(?=["”])')
_LONGEST_SEARCH = 2000


class WithChoices(AnswerType):
    """An answer that is made of the question's choices."""

    def __init__(self, question: Question) -> None:
        super().__init__(question)
        self._choices = question.choices or []
        self._options = ChoiceList(self._choices)


class Choice(WithChoices):
    """One of the question's choices, returned as it was given."""

    placeholder = "exactly one of the options, as listed"

    @property
    @override
    def schema(self) -> Mapping[str, Any]:
        return {"enum": [self.write(choice) for choice in self._choices]}

    @override
    def details(self) -> str:
        return f"Options:\n{self._options.listing()}"

    @override
    def read(self, span: str) -> Any:
        index = self._options.find(span, self.question.text)
        return None if index is None else self._choices[index]

    @override
    def is_plainly(self, span: str) -> bool:
        if self._options.opening(span) is not None:
            return True
        named = [self._options.exactly(trim(part)) for part in sentences(span)[:2]]
        return named[:1] != [None] and named[1:] in ([], [None]) and bool(named)

    @override
    def is_exactly(self, text: str) -> bool:
        return self._options.strictly(text.strip()) is not None

    @override
    def adopt(self, value: Any) -> Any:
        # An existing answer is returned as it is, so it must be an option and not talk about one.
        if not self.is_exactly(str(value)):
            raise self.refusal(value)
        return super().adopt(value)

    @override
    def write(self, answer: Any) -> str:
        return self._options.write(self._options.texts.index(self.key(answer)))

    @override
    def key(self, answer: Any) -> str:
        return str(answer).strip()

    @override
    def spellings(self) -> Mapping[str, Any]:
        lettered = {letter: self._choices[at] for letter, at in self._options.letters.items()}
        return lettered | dict(zip(self._options.texts, self._choices, strict=True))

    @override
    def rivals(self, answer: Any, random: Random) -> list[Any]:
        others = [choice for choice in self._choices if self.key(choice) != self.key(answer)]
        return random.sample(others, len(others))

    @override
    def refusal(self, value: Any, reason: str = "") -> ValueError:
        return super().refusal(value, f"expected one of {self._choices!r:.400}")


class Boolean(AnswerType):
    """`True` or `False`."""

    placeholder = "Yes or No"
    schema: Mapping[str, Any] = {"enum": ["Yes", "No"]}

    @override
    def read(self, span: str) -> bool | None:
        """Read a yes or no that stands alone. Any clause beside it might take it back."""
        if len(span) > _LONGEST or "?" in span:
            return None
        found = words(span.strip("✅✔✓"))
        is_negated = found[:1] == ("not",)
        truth = _TRUTH_WORDS.get("".join(found[is_negated:]))
        return None if truth is None else truth != is_negated

    @override
    def adopt(self, value: Any) -> Any:
        """Take "Yes, it can" for its opening word. It casts no vote, and has no repair."""
        if isinstance(value, str) and len(parts := _CLAUSE_END.split(value.strip(), 1)) > 1:
            opening, rest = parts
            is_clear = self.read(rest) is None and any(words(rest)) and not declines(rest)
            if is_clear and len(opening) > 1 and (truth := self.read(opening)) is not None:
                return truth
        return super().adopt(value)

    @override
    def write(self, answer: Any) -> str:
        return "Yes" if answer else "No"

    @override
    def spellings(self) -> Mapping[str, Any]:
        truths = {"yes": True, "true": True, "no": False, "false": False}
        cases = (str.lower, str.title, str.upper)
        return {case(word): truth for word, truth in truths.items() for case in cases}

    @override
    def rivals(self, answer: Any, random: Random) -> list[Any]:
        return [not answer]


@dataclass(frozen=True)
class _Mention:
    index: int
    before: tuple[str, ...]
    after: tuple[str, ...]


class ChoiceList:
    """A question's choices, each known by its position."""

    def __init__(self, choices: Sequence[Any]) -> None:
        self.texts = [str(choice).strip() for choice in choices]
        sizes = (product(ascii_uppercase, repeat=size) for size in count(1))
        letters = list(islice(("".join(name) for size in sizes for name in size), len(choices)))
        # Among blood groups, "B" must not be both one option's letter and another's text.
        clash = any(
            text.upper() != letter and text.upper() in letters
            for text, letter in zip(self.texts, letters, strict=True)
        )
        self.letters = {} if clash else {letter: index for index, letter in enumerate(letters)}

    def listing(self) -> str:
        """Return the options as the prompt shows them."""
        return "\n".join(
            self.write(i) if self.letters else f"- {t}" for i, t in enumerate(self.texts)
        )

    def write(self, index: int) -> str:
        """Return an option as a reply should name it."""
        letter = f"{list(self.letters)[index]}. " if self.letters else ""
        return letter + self.texts[index]

    def exactly(self, span: str) -> int | None:
        """Return the option whose text the span is, allowing for spacing and the case of words."""
        if span in self.texts:
            return self.texts.index(span)
        return _only(self._by_spelling.get(_spelling(span), []))

    def strictly(self, span: str) -> int | None:
        """Return the option that the span is: its text, its letter, or both."""
        letter = _OPENING_LETTER.match(span)
        if (exact := self.exactly(span)) is not None or letter is None:
            return exact
        index, rest = self.letters.get(letter[1].upper()), span[letter.end() :].strip()
        return index if not rest or self.exactly(rest) == index else None

    def opening(self, span: str) -> int | None:
        """Return the option that the span is, or whose letter it opens with."""
        letter = _OPENING_LETTER.match(span)
        index = self.letters.get(letter[1].upper()) if letter else None
        if (strict := self.strictly(span)) is not None or letter is None or index is None:
            return strict
        rest = span[letter.end() :].strip()[:_LONGEST_SEARCH]
        line, *below = [*rest.splitlines(), ""]
        if self.exactly(line) == index:
            return None if self.strictly(below[0]) is not None else index  # the list, echoed
        clause = _REASON.split(sentences(rest)[0])[0]
        is_undecided = _JOINS_ANOTHER.match(rest) or _REJECTS.match(rest)
        contradicts = self.exactly(line) is not None or not _named(self._mentions(clause)) <= {
            index
        }
        is_foreign = letter[0][-1] in ").:" and self._is_other_name(line, index)
        return None if is_undecided or contradicts or is_foreign else index

    def find(self, span: str, question: str = "") -> int | None:
        """Return the one option that a span settles on."""
        if (index := self.opening(span)) is not None:
            return index
        letter = _OPENING_LETTER.match(span)
        if declines(span) or (letter and letter[1].upper() in self.letters):
            return None
        sentence = _PREAMBLE.sub("", sentences(span[:_LONGEST_SEARCH])[0])
        mentions = self._mentions(sentence)
        if len(_named(mentions)) > 1:
            mentions = self._mentions(_REASON.split(sentence)[0])
        nouns = set(words(question[-300:])) if mentions else set()
        stated = {m.index for m in mentions if states(m.before, m.after, nouns)}
        index = _only(list(stated)) if stated == _named(mentions) else None
        return index if index is not None and self._is_spelled(sentence, index) else None

    def _is_spelled(self, sentence: str, index: int) -> bool:
        """Say whether a sentence has an option's marks as well as its words, or else its letter."""
        pieces = _INSIDE_QUOTES.sub("", sentence).split()[:200]
        option = _spelling(self.texts[index])
        runs = (
            " ".join(pieces[start : start + size]).rstrip(",;:").strip("*")
            for start in range(len(pieces))
            for size in {len(self.texts[index].split()), len(words(self.texts[index]))}
        )
        letters = {self.letters.get(letter.upper()) for letter in _LETTER.findall(fold(sentence))}
        is_unspaced = option.isalpha() and len(words(option)) > 1
        return index in letters or is_unspaced or any(_spelling(r) == option for r in runs)

    def _is_other_name(self, text: str, index: int) -> bool:
        """Say whether a text is short like an option, yet is not this one."""
        found, own = set(rest_of_clause(text)), set(words(self.texts[index]))
        figures = {word for word in found if word[-1].isdigit()}
        is_unrelated = 0 < len(found) <= 2 and not found & own
        return is_unrelated or (len(found) <= 4 and bool(found & own) and not figures <= own)

    def _mentions(self, text: str) -> list[_Mention]:
        """Return each place where a text names an option, by its words or its letter."""
        text = fold(text)
        marks = islice(CLAUSE_END.finditer(text), 50)
        found, ends = words(text), [len(words(text[: mark.start()])) for mark in marks]
        mentions, spent, start = [], set[str](), 0
        while start < len(found):
            candidates = self._by_first_word.get(found[start], [])
            fitting = (c for c in candidates if found[start : start + len(c[0])] == c[0])
            option, index = next(fitting, (found[start : start + 1], None))
            end = start + len(option)
            if index is not None:
                spent.update(option)
                clause_end = next((at for at in ends if at >= end), len(found))
                mentions.append(_Mention(index, found[:start], found[end:clause_end]))
            start = end
        for letter in islice(_LETTER.finditer(text), 50):
            before, name = words(text[: letter.start()]), letter[0].upper()
            is_word = _ORDINARY_WORD.match(text, letter.start()) and before[-1:] != ("option",)
            if name in self.letters and name.lower() not in spent and not is_word:
                after = rest_of_clause(text[letter.end() :])
                mentions.append(_Mention(self.letters[name], before, after))
        return mentions

    @cached_property
    def _by_spelling(self) -> dict[str, list[int]]:
        spellings: dict[str, list[int]] = {}
        for index, text in enumerate(self.texts):
            spellings.setdefault(_spelling(text), []).append(index)
        return spellings

    @cached_property
    def _by_first_word(self) -> dict[str, list[tuple[tuple[str, ...], int]]]:
        """Index the options by first word, the longest first, so that it wins over its parts."""
        table: dict[str, list[tuple[tuple[str, ...], int]]] = {}
        counts = Counter(map(words, self.texts))
        for index, text in enumerate(self.texts):
            if (option := words(text)) and counts[option] == 1:
                table.setdefault(option[0], []).append((option, index))
        return {word: sorted(found, key=lambda o: -len(o[0])) for word, found in table.items()}


def _spelling(text: str) -> str:
    """Normalise, and close up a name that is only words: "Basket ball" is "basket_ball"."""
    text = normalise(text)
    return re.sub("[ _-]", "", text.casefold()) if _WORDS_ONLY.fullmatch(text) else text


def _named(mentions: list[_Mention]) -> set[int]:
    """Return the options that are mentioned and not plainly rejected."""
    return {
        mention.index
        for mention in mentions
        if not any(map(is_negation, mention.before[-3:]))
        and not _REJECTS.match(" ".join(mention.after))
    }


def _only(indices: list[int]) -> int | None:
    return indices[0] if len(indices) == 1 else None
