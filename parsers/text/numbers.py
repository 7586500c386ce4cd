"""Find the numbers in a text, however they are written, and their units.

Only a word that is known to be harmless, or that the question uses, may stand beside a number. Any
other could be a sign, a scale or a bound in some language, and so puts the unit in doubt.

A unit is a string. One with several meanings, such as "pounds", has them all, with bars between.
One in doubt starts with `DOUBT`, which the unknown word follows if it may be a unit.
"""

import re
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction
from itertools import takewhile
from math import prod

import regex

from howsure.parsers.text import lexicon
from howsure.parsers.text.lexicon import MINUS, MONEY_SCALES, NUMERALS, SCALES
from howsure.parsers.text.markup import sentences
from howsure.parsers.text.normalise import fold, is_negation

_WORD, _SCALE = "|".join(NUMERALS), "|".join(sorted(SCALES, key=len, reverse=True))
_NUMBER = re.compile(
    rf"""(?P<sign> (?<![^\s=:≈~(\[\u3000-\u9fff])- | ^(?:-[ ]|—)
                 | (?<![a-zа-я])(?:{"|".join(sorted(MINUS))})[ ]? )?
         (?: (?P<money>(?:\b(?:US|[ACR]))?\$|[€£¥₹₽])[ ]? )?
         (?: (?<![a-z\d]) (?<![a-z]\^) (?<![a-z]\^-) (?P<inner_sign>(?<=[$€£¥₹₽])-)?
             (?: (?:(?P<whole>\d{{1,9}})[ ]{{1,2}})? (?P<top>\d{{1,30}})[ ]?/[ ]?
                 (?P<bottom>\d{{1,30}})(?![\d.]?\d)
               | (?P<digits> \d{{1,3}}(?:[ ']\d{{3}}(?!\d)){{1,9}}(?:[.,]\d++)?
                           | \d++(?:[.,]\d++)*+ | \.\d++ ) )
             (?: (?:e|[ ]?[x×*·][ ]?10\^) (?P<power>[-+]?\d{{1,3}})(?![.,]?\d) )?
             (?: (?P<scales>(?:[ ]?(?:{_SCALE})(?![a-zа-я克米])){{1,3}})
               | (?(money)[ ]?) (?P<letter>(?(money)(?:mm|[kmbt])|(?-i:k)))\b )?
           | \b(?P<words> (?:{_WORD}|a(?=[ ](?:{_SCALE})\b))\b
                          (?:[ -](?:and[ ])?(?:{_WORD}|{_SCALE})\b){{0,20}} ) )""",
    re.IGNORECASE | re.VERBOSE,
)
_WRAPPER = re.compile(
    r"""\\(?:text[a-z]{0,2}|math[a-z]{2}|mbox|boxed)\{ ((?:[^{}]|\{[^{}]{0,80}\}){0,200}) \}
      | (?<![\\\w$]) \$\$? ([^$\n]{1,200}?) (?<![\\ ]) \$\$? (?!\d)
      | (?<![\w*]) (\*{1,3}|_{1,2}|`) (?!\s) ([^*_`\n]{1,200}) \3 (?![\d*])
      | (?<=\^) \{ ([-+]?\w{1,4}) \}""",
    re.VERBOSE,
)
_LATEX_FRACTION = re.compile(r"(\d ?)?\\[dt]?frac\{(-?)(\d{1,30})\}\{(\d{1,30})\}")
_LATEX_MARKS = {
    **dict.fromkeys((r"\(", r"\)", r"\[", r"\]", r"\!"), ""),
    **dict.fromkeys((r"\,", r"\;", "\\ "), " "),
    **dict.fromkeys((r"^{\circ}", r"^\circ"), "°"),
    "{,}": ",",
    r"\%": "%",
    r"\$": "$",
    r"\times": "×",
    r"\cdot": "×",
    r"\approx": "≈",
}
_LOWERED = dict.fromkeys(range(ord("₀"), ord("₉") + 1), "_")  # folded, 10₂ would be 102
_GROUPED = re.compile(r"[1-9]\d{0,2}(?:,\d{2})*(?:,\d{3})+(?:\.\d+)?")
_GROUPED_BY_POINTS = re.compile(r"[1-9]\d{0,2}(?:(?:\.\d{3})+,\d+|(?:\.\d{3}){2,})")
_MOST_DIGITS = 300
_NEAR = 60  # characters
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]"
_KNOWN = (*lexicon.UNITS, *lexicon.NUMBER_FILLERS, *lexicon.QUALIFIERS, *lexicon.UNIT_ASKERS)
_COMPOUNDS = sorted({word for word in _KNOWN if regex.match(_UNSPACED + "{2}", word)})
_TOKEN = regex.compile(
    rf"{'|'.join(_COMPOUNDS)}|{_UNSPACED}|°[CF]\b|[<>!]=|\^-?\d|\d+|\n|\.\.+"
    rf"|[[\p{{L}}\p{{M}}]--{_UNSPACED}]+(?:['-]\p{{L}}+)?|\S",
    regex.V1,
)
_OPENERS = frozenset("=≈~,.\n\"'[“«→。")
_CLOSERS = frozenset(",.;:\n]”»。、—✅✔✓")
_STEM = 4  # letters
DOUBT = "?"


@dataclass(frozen=True)
class Mention:
    """A number in a text, with its currency sign and the characters on each side of it."""

    value: int | float | None
    digits: str
    money: str
    before: str
    after: str
    spelled: bool


def without_markup(text: str) -> str:
    """Drop the emphasis and the LaTeX that only set a number in type. Other commands stay."""
    for _ in range(3):
        text = _WRAPPER.sub(lambda match: match[match.lastindex or 0], text)
    for latex, plain in _LATEX_MARKS.items():
        text = text.replace(latex, plain)
    text = _LATEX_FRACTION.sub(lambda m: f"{m[1] + ' ' if m[1] else ''}{m[2]}{m[3]}/{m[4]}", text)
    return " ".join(filter(None, text.translate(_LOWERED).strip().split(" ")))


def find_numbers(text: str) -> Iterator[Mention]:
    """Yield each number in the text; its value is `None` where the digits make no number."""
    text = fold(text)
    for match in _NUMBER.finditer(text):
        start, end = match.span()
        before, after = text[max(0, start - _NEAR) : start], text[end : end + _NEAR]
        digits, money = match["digits"] or "", match["money"] or ""
        yield Mention(_value(match), digits, money, before, after, spelled=bool(match["words"]))


def _value(match: re.Match[str]) -> int | float | None:
    try:
        if match["words"]:
            value = Fraction(_spelled(match["words"].lower()))
        elif match["top"]:
            value = int(match["whole"] or 0) + Fraction(int(match["top"]), int(match["bottom"]))
        else:
            value = Fraction(_plain_digits(match["digits"]))
        value *= Fraction(10) ** int(match["power"] or 0)
        value *= prod(map(SCALES.__getitem__, re.findall(_SCALE, (match["scales"] or "").lower())))
        value *= MONEY_SCALES[match["letter"].lower()] if match["letter"] else 1
        value = -value if match["sign"] or match["inner_sign"] else value
        approximate = float(value)
    except (ValueError, ZeroDivisionError, OverflowError):
        return None
    return int(value) if value.denominator == 1 else approximate


def _plain_digits(digits: str) -> str:
    """Remove thousands separators, and make the decimal mark a point."""
    if len(digits) > _MOST_DIGITS:
        raise ValueError("too many digits")
    digits = digits.replace(" ", "").replace("'", "")
    if _GROUPED.fullmatch(digits):
        return digits.replace(",", "")
    if _GROUPED_BY_POINTS.fullmatch(digits):
        digits = digits.replace(".", "")
    return digits.replace(",", ".")


def _spelled(phrase: str) -> int:
    total = group = 0
    for word in re.findall(rf"\b(?:{_WORD}|{_SCALE})\b", phrase):
        if word in NUMERALS:
            if group % 100 and (group % 10 or group % 100 < 20 or NUMERALS[word] > 9):
                raise ValueError("two numbers in a row")
            group += NUMERALS[word]
        elif SCALES[word] <= 100:
            group = (group or 1) * SCALES[word]
        else:
            total, group = total + (group or 1) * SCALES[word], 0
    return total + group


class Vocabulary:
    """The words of a question, and the units and rates that its last sentence asks for."""

    def __init__(self, question: str) -> None:
        tokens = _tokens(fold(question))
        self._stems = {_singular(token)[:_STEM] for token in tokens}
        last = _tokens(fold((sentences(question) or [""])[-1]))[-60:]
        asked = (_measure(last[at + 1 :])[0] for at, word in enumerate(last) if _asks(word))
        self.units = _bases(unit for units in asked for unit in units)
        self.rates = {_rate(last[at : at + 2]) for at, word in enumerate(last) if word != "/"}
        self.rates.discard("")

    def has(self, word: str) -> bool:
        """Say whether the question uses a word. A lone letter is a variable, not a word."""
        is_word = word[0].isalpha() and (len(word) > 1 or regex.match(_UNSPACED, word))
        return bool(is_word) and _singular(word)[:_STEM] in self._stems


def unit_of(mention: Mention, question: Vocabulary) -> str | None:
    """Return a number's unit, which is in doubt unless all beside the number is understood."""
    units, clause = _measure(_clause_after(mention))
    prefixes = (mention.money, *[token for token in _tokens(mention.before) if token != "."][-1:])
    money = next(filter(_is_money, map(_known, prefixes)), frozenset())
    measure = units or money
    phrase = list(takewhile(lambda token: not _ends_phrase(token), clause))
    nouns = [word for word in phrase if word.lower() not in lexicon.NUMBER_FILLERS]
    later = [word for word in clause[len(phrase) :] if word not in lexicon.NUMBER_LINKS]
    near = [*phrase, *later[:1]][:3]
    aside = _tokens(mention.after)[:3] if mention.after.lstrip()[:1] in (",", "—") else []
    unknown = [word for word in nouns[:2] if not _is_harmless(word, question)]
    doubts = (
        not _is_led_plainly(mention, question),
        unknown and (measure or len(nouns) > 1),
        any(_qualifies(word) or _is_scale(word) for word in near),
        any(word in lexicon.MINUS or _is_scale(word) for word in aside),  # 5, in thousands
        measure and any(map(_known, nouns[:1])),  # 5 m €
        money and units and not money & _bases(units),
        measure and question.units and not question.units & _bases(measure),
        not measure and clause[:1] == ["/"],
        # To half the world's accountants, 1.250 € is more than a thousand.
        _is_money(measure) and regex.fullmatch(r"[1-9]\d{0,2}\.\d{3}", mention.digits),
    )
    if any(doubts):
        return DOUBT
    if nouns and not measure:
        noun = next(filter(_is_plural, nouns), nouns[0])
        measure = _known(noun) or frozenset([_singular(noun)])
    rate = _rate(clause[len(phrase) :]) if len(phrase) <= 2 else ""
    if question.rates == {rate}:  # the question names this rate, so it is implied
        rate = ""
    unit = "|".join(sorted(name + rate for name in measure or [""]))
    return DOUBT + unit if unknown else unit or None


def _is_led_plainly(mention: Mention, question: Vocabulary) -> bool:
    """Say whether what comes before a number leaves it as it is."""
    tokens = [token.lower() for token in reversed(_tokens(mention.before))]
    clause = list(takewhile(lambda token: token not in _OPENERS, tokens))
    lead = next((token for token in clause if token not in (*lexicon.NUMBER_LINKS, ":")), None)
    if any(map(is_negation, clause)) or any(map(_qualifies, clause[:2])):
        return False
    if lead is None or tokens == ["+"]:
        return clause in ([], ["+"], [":"])
    is_known = lead in lexicon.NUMBER_LEADS or _is_money(_known(lead))
    return is_known or (question.has(lead) and not _qualifies(lead))


def _tokens(text: str) -> list[str]:
    return _TOKEN.findall(text.replace("per cent", "percent"), concurrent=False)


def _clause_after(mention: Mention) -> list[str]:
    """Return the tokens between a number and the end of its clause."""
    after = mention.after
    if after[:1] == "-" and after[1:2].isalpha():  # a 5-year term
        after = after[1:]
    elif after.startswith(" ("):
        after = after[2:].replace(")", " ", 1)
    elif after[:1] == ":" and after[1:2].isdigit():
        return [":"]
    closers = _CLOSERS | (set("\"'") & set(mention.before))
    clause = list(takewhile(lambda token: token not in closers, _tokens(after)))
    return ["inch"] if clause == ["in"] else clause


def _measure(tokens: list[str]) -> tuple[frozenset[str], list[str]]:
    """Read the known unit that some tokens open with, and return it with the rest."""
    power = lexicon.POWERS.get("".join(tokens[:1]).lower(), "")
    first, *rest = tokens[bool(power) :] or [""]
    if not (units := _known(first)):
        return units, tokens
    if rest and (narrower := units & _known(rest[0])):  # degrees Celsius
        units, rest = narrower, rest[1:]
    if rest and (rest[0].startswith("^") or rest[0] in ("2", "3")):
        power, rest = "^" + rest[0].lstrip("^"), rest[1:]
    return frozenset(unit + power for unit in units), rest


def _rate(tokens: list[str]) -> str:
    """Read what a number is divided by, as in "mg/kg" or "dollars a day"."""
    rate = ""
    while len(tokens) > 1 and tokens[0].lower() in lexicon.RATE_WORDS:
        units, rest = _measure(tokens[1:])
        if units:
            rate, tokens = f"{rate}/{min(units)}", rest
        elif tokens[0] in lexicon.ARTICLES:
            break
        else:
            rate, tokens = f"{rate}/{_singular(tokens[1])}", tokens[2:]
    return rate


def _known(word: str) -> frozenset[str]:
    """Return what a word means as a unit. In a symbol case counts: Mb is not MB."""
    spellings = [word, word.lower(), _singular(word)] if len(word) > 2 else [word]
    return next((lexicon.UNITS[s] for s in spellings if s in lexicon.UNITS), frozenset())


def _is_harmless(word: str, question: Vocabulary) -> bool:
    return bool(_known(word)) or question.has(word) or _is_plural(word)


def _is_scale(word: str) -> bool:
    word = word.lower()
    return word in lexicon.SCALES or (word.startswith(lexicon.SCALE_STEMS) and not _known(word))


def _is_money(units: Collection[str]) -> bool:
    return any(unit in lexicon.CURRENCIES for unit in units)


def _is_plural(word: str) -> bool:
    is_plural = len(word) > 3 and word.isascii() and word.islower() and word.endswith("s")
    return is_plural and not word.endswith("ths")  # 5 twelfths


def _singular(word: str) -> str:
    return word.lower().removesuffix("s") if len(word) > 2 else word  # 5 M is not 5 m


def _qualifies(word: str) -> bool:
    return word.lower() in lexicon.MINUS or not lexicon.QUALIFIERS.isdisjoint(
        (word.lower(), _singular(word))
    )


def _asks(word: str) -> bool:
    return word == "(" or word.lower() in lexicon.UNIT_ASKERS


def _ends_phrase(word: str) -> bool:
    return word in lexicon.NUMBER_LINKS or word in lexicon.RATE_WORDS


def _bases(units: Iterable[str]) -> set[str]:
    return {unit.partition("/")[0].partition("^")[0] for unit in units}


def in_doubt(unit: str | None) -> bool:
    """Say whether what stands beside a number may make it another number."""
    return unit is not None and unit.startswith(DOUBT)


def agree(units: Collection[str | None]) -> bool:
    """Say whether all of some units can be one. A number with none can have any that is clear."""
    if None in units and any(map(in_doubt, units)):
        return False
    meanings = [set(unit.removeprefix(DOUBT).split("|")) - {""} for unit in units if unit]
    return not meanings or bool(set.intersection(*meanings))


def after_repair(original: str | None, repaired: str | None) -> str | None:
    """Return a repaired reply's unit. The repair asks for none, so the first reply's stands."""
    return repaired or (original or "").removeprefix(DOUBT) or None


def with_units(
    keys: Mapping[int, Hashable], units: Mapping[int, str | None]
) -> dict[int, Hashable]:
    """Part equal numbers whose units differ. Those with no unit then join neither side."""
    stated: dict[Hashable, set[str | None]] = {}
    for index, key in keys.items():
        stated.setdefault(key, set()).add(units[index])
    return {i: (key, None if agree(stated[key]) else units[i]) for i, key in keys.items()}
