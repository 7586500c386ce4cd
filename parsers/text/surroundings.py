"""What the words beside a number make of it: its unit, or a doubt that it is the number meant.

Only a word that is known to be harmless, or that the question uses, may stand there. Any other
could be a sign, a scale or a bound in some language.
"""

from collections.abc import Collection, Iterable
from itertools import takewhile

import regex

from howsure.parsers.text import lexicon
from howsure.parsers.text.normalise import fold, is_negation
from howsure.parsers.text.numbers import Mention
from howsure.parsers.text.spans import sentences
from howsure.parsers.text.units import DOUBT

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
    rate = "" if question.rates == {rate} else rate  # it goes without saying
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
