"""The words of a text, in any script, and whether two texts are the same or worded alike."""

import re
import unicodedata
from operator import eq

import regex

from howsure.parsers.text.lexicon import ARTICLES, NEED_THEIR_A, NEGATIONS

_PUNCTUATION = str.maketrans({"−": "-", "–": "-", "’": "'", "‘": "'", "⁄": "/", "٫": "."})
# Compatibility folding alone would turn 10² into 102, and 1½ into 11/2.
_RAISED = re.compile(r"[⁰¹²³⁴-⁹⁺⁻]+")
_VULGAR = re.compile(r"[¼-¾⅐-⅞]")
_PILED_MARKS = regex.compile(r"(\p{M}{30})\p{M}++")
_INITIALS = re.compile(r"\b(?:[^\W\d_]\.){2,}")
_THOUSANDS = re.compile(r"(?<![\d.,])[1-9]\d{0,2}(?:,\d{3}){1,8}(?!,?\d)")
_WORD = regex.compile(
    r"""
      (?:(?<![\w)])-)? (?:(?<!\w)\.)? \d++ (?:[.,:/]\d++)*+  # a number keeps its sign and point
    | [\p{Han}\p{Hiragana}\p{Thai}]\p{M}*+                   # scripts written without spaces
    | [[\p{L}\p{M}]--[\p{Han}\p{Hiragana}\p{Thai}]]++
      (?:'\p{L}++)? (?:[+\#]++|-(?!\w))?                   # don't, C++, F#, A-
    | [\p{S}%*&@] | !(?==)                                   # $5 is not €5, nor x<1 x>1
    | (?<![\w)-])-(?=[\p{L}($])                               # -x is not x
    | (?<=\b\w\ ?|\)\ ?)[-/](?=\ ?\w\b|\ ?\()                # x-y is not x/y
    """,
    regex.VERBOSE | regex.V1,
)

_ENCLOSERS = {'"': '"', "'": "'", "„": '"', "«": "»", "「": "」", "`": "`", "$": "$", "**": "**"}
_SAME_MARK = str.maketrans("−–’‘“”。।۔", "--''\"\"...") | {
    wide: unicodedata.normalize("NFKC", chr(wide)) for wide in range(0xFF01, 0xFFA0)
}
_PLAIN = regex.compile(
    r"""\(? (?: (?: \p{Lu}[\p{Ll}\p{M}]++ | [\p{Lu}\p{M}]++ | [\p{Ll}\p{Lo}\p{Lm}\p{M}]++ )
                (?:['-](?=\p{L}) | (?<=[\p{Lo}\p{Lm}])[,、]?(?=\p{Lo}) | (?!\p{L})) )++
      | \(? \p{Sc}? \d++(?:[.,]\d++)*+ (?:%|\p{L}{1,3}+)? | %""",
    regex.VERBOSE,
)
_IDLE_SPACE = regex.compile(
    r"""(?<=[\d)\]]|(?<!\p{L})\p{L}) [ ]([-+*/=<>^×÷≤≥]|[<>=!]=)[ ] (?=-?[\d(\[]|\p{L}\b)  # x + 1
      | (?<=\D,)[ ] | (?<=,)[ ](?=\D) | (?<=[(\[]-?\d{1,9},)[ ](?!\d{3})        # but not 1, 5
      | (?<=[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}])[ ]
        (?=[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}])""",
    regex.VERBOSE,
)
SHORT = 12  # words
_LEAST_SHARED = 0.4  # of the shorter answer's words; see benchmarks/free_text.py


def fold(text: str) -> str:
    """Unify the Unicode spellings of the same characters. Accents stay: año is not ano."""
    if text.isascii():
        return text
    text = _PILED_MARKS.sub(r"\1", text)  # sorting an endless pile of accents takes quadratic time
    text = _VULGAR.sub(r" \g<0>", _RAISED.sub(r"^\g<0>", text))
    return unicodedata.normalize("NFKC", text).translate(_PUNCTUATION)


def words(text: str) -> tuple[str, ...]:
    """Split text into lower-case words, numbers and symbols, without punctuation."""
    text = _INITIALS.sub(lambda match: match[0].replace(".", "") + " ", fold(text))
    text = _THOUSANDS.sub(lambda match: match[0].replace(",", ""), text)
    # Letting go of the interpreter lock for so short a search slows a busy process down.
    return tuple(_WORD.findall(text.casefold().replace("i\u0307", "i"), concurrent=False))


def normalise(text: str, *, keep_article: bool = False) -> str:
    """Return a form that two texts share only if their difference cannot carry meaning.

    That is spacing, enclosing quotes and a closing full stop, and in plain words their case and
    first article. Every other mark stays, as do line breaks and indentation.
    """
    text = unicodedata.normalize("NFC", _PILED_MARKS.sub(r"\1", text).translate(_SAME_MARK))
    text = _bare(text)
    tokens = text.split()
    is_plain = all(_PLAIN.fullmatch(t.rstrip(",.:;!?)"), concurrent=False) for t in tokens)
    if not is_plain and any(quote in text for quote in "\"'`"):
        return text  # between quotes even a space counts
    lines = []
    for line in filter(str.strip, text.splitlines()):
        indent, tokens = line[: -len(line.lstrip())], line.split()
        spaced = " ".join(_plain(tokens) if is_plain else tokens)
        lines.append(indent + _IDLE_SPACE.sub(r"\1", spaced, concurrent=False))
    if len(text) <= 2 and text.isupper():
        return text  # a symbol: CO is not Co
    key = "\n".join(lines)
    first, _, rest = key.partition(" ")
    following = rest.partition(" ")[0]
    is_article = (
        first in ARTICLES
        and following[:2].isalpha()
        and len(following) > 1
        and following not in NEED_THEIR_A
    )
    return rest if is_plain and is_article and not keep_article else key


def _bare(text: str) -> str:
    """Drop what encloses or closes a text. `7!`, `cd ..` and `($500)` lose nothing."""
    for _ in range(3):
        text = text.strip()
        last, before = text[-1:], text[-3:-1]
        ends_word = regex.fullmatch(r"[\p{L}\p{M}]{2}", before)
        if (last == "." and before[-1:] not in "./\\ +*?^|") or (last == "!" and ends_word):
            text = text[:-1]
        for opening, closing in _ENCLOSERS.items():
            inner = text[len(opening) : -len(closing)]
            if text == opening + inner + closing and inner.strip() and closing[0] not in inner:
                text = inner
    return text[1:-1] if re.fullmatch(r"\(\d\.\d+\)", text) else text.strip()


def _plain(tokens: list[str]) -> list[str]:
    """Lower the case of plain words, but not of a figure's unit: 5 Mb is not 5 MB."""
    found: list[str] = []
    for token in tokens:
        if any(map(str.isdigit, token)):
            found.append(_THOUSANDS.sub(lambda match: match[0].replace(",", ""), token))
        elif found and found[-1][-1].isdigit() and len(token.rstrip(",.:;!?)")) <= 3:
            found[-1] += token if token[0] != "(" else f" {token}"
        else:
            found.append(token.casefold().replace("i\u0307", "i"))
    return found


def is_negation(word: str) -> bool:
    """Say whether a word from `words` negates what follows it."""
    return word in NEGATIONS or word.endswith("n't")


def resemble(one: str, other: str, question: str) -> bool:
    """Say whether two answers could be one answer with words added or dropped.

    "King James I" resembles "The ruler was James I", but not "King Charles I".
    """
    ones, others = words(one), words(other)
    return (
        not _is_swapped(ones, others)
        and figures_fit(one, other)
        and _share_words(set(ones), set(others), set(words(question)))
    )


def _is_swapped(ones: tuple[str, ...], others: tuple[str, ...]) -> bool:
    """Say whether two terse answers have one frame, with other words in some of its places."""
    is_terse = len(ones) == len(others) <= SHORT // 2
    return is_terse and ones != others and any(map(eq, ones, others))


def figures_fit(one: str, other: str) -> bool:
    """Say whether all the figures of one answer are in the other, in the same order."""
    figures = ([word for word in words(text) if word[-1].isdigit()] for text in (one, other))
    fewer, more = sorted(figures, key=len)
    remaining = iter(more)
    return all(figure in remaining for figure in fewer)


def _share_words(ones: set[str], others: set[str], asked: set[str]) -> bool:
    """Words of the question count only for an answer that has no others."""
    if ones - asked and others - asked:
        ones, others = ones - asked, others - asked
    return len(ones & others) >= _LEAST_SHARED * max(1, min(len(ones), len(others)))
