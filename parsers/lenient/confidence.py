"""Find the confidences that a reply states, and those that its input plants for it to repeat."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from howsure.parsers.lenient.labels import Field, split_fields
from howsure.parsers.text import lexicon
from howsure.parsers.text.normalise import words
from howsure.parsers.text.refusals import doubts

_NUMBER = r"(?:\d{1,4}(?:[.,]\d{1,8})?|\.\d{1,8})(?!\d)"
_PERCENT = r"[ ]?(?:[%％٪]|percent\b|per[ ]cent\b)"
_DECIMAL = r"(?:\d{1,3}(?:\.\d{1,8})?)"
PERCENTAGE = rf"{_DECIMAL}(?:%?[-–]{_DECIMAL})?{_PERCENT}"
_FIGURE = re.compile(
    rf"""(?<![\w.,])(?P<minus>[-−])?(?P<low>{_NUMBER})(?P<unit>{_PERCENT})?
         (?:[ ]?(?:[-–—~]|to|or|and)[ ]?(?P<high>{_NUMBER})(?P<high_unit>{_PERCENT})?)?
         (?:[ ]?(?:/|out[ ]of)[ ]?(?P<whole>\d{{1,4}})(?!\d))?""",
    re.IGNORECASE | re.VERBOSE,
)
_SCALE = re.compile(r"\b[01](?:\.0)? ?(?:[-–]|to) ?(100|10|5)\b")
_LABEL_SCALE = re.compile(r"\b[01] ?(?:[-–]|to) ?(\d{1,3})\b|\(%\)")
_LEAD_IN = re.compile(
    rf"[\s\"'(\[~≈>≥]{{0,40}}(?:(?:{lexicon.ROUGHLY}|approx\.?|at least) )?", re.IGNORECASE
)
_CLOSES = re.compile(r"[ ]{0,8}(?:$|[\n,;\"'()\]}–—。]|\.(?!\d)|- )")
_SCALE_AFTER = re.compile(
    r"[ ,(]{1,3}(?:out of|on a scale (?:of|from) [01] ?(?:-|to)) ?(\d{1,3})\b"
)
_SPEAKER = re.compile(
    rf"(?:\A|[\n,;:(.–—-]|\b(?:{lexicon.RATERS}))[ ]?"
    rf"(?:(?:{lexicon.ROUGHLY}|{lexicon.RATING_ADVERBS}) ){{0,2}}\Z",
    re.IGNORECASE,
)
_AGAINST = re.compile(
    r"(?: \w+){0,2} (?:that )?(?:it|this|I|the \w+(?: answer)?)"
    rf"(?: is| am|'s|'m) (?:not|{lexicon.WRONG})\b"
)
_SURE_AFTER = re.compile(
    r" (?:overall )?(?:confiden(?:ce|t)|sure|certain(?:ty)?)\b(?! interval)", re.IGNORECASE
)
_SURE_BEFORE = re.compile(
    r"(?:overall )?confidence(?: level| score)?"
    r"(?:(?:(?! that | interval|confidence)[^.\n%]){0,60}?"
    rf"(?: (?:{lexicon.RATING_LINKS})|:))?(?: (?:{lexicon.ROUGHLY}))? \(?\Z",
    re.IGNORECASE,
)
_LINK_TO_CONFIDENCE = re.compile(rf"(?:[\s,;(–—|-]|\n\d\.|\b(?:{lexicon.TOWARDS_RATING})\b)+\Z")
_CLOSING_FIGURE = re.compile(
    rf"(?P<gap>[,;，(|–—]|[.!] | -|\n| )[ ]?\[?(?P<figure>{PERCENTAGE})(?=[ )\].\n\ue000]|$)"
    r"|(?P<bare_gap>[,;] |\n[ ]{0,4})(?P<bare>\d{1,3}(?:\.\d{1,8})?)(?=\.?[ ]{0,4}$)",
    re.MULTILINE,
)
_RUNS_ON = re.compile(rf" (?!(?:{lexicon.AFTER_RATING})\b)[a-z]")
_MAY_HOLD_ONE = re.compile(rf"{lexicon.CONFIDENCE_LABELS}|confident|certain|\bsure\b|\bp\d")


@dataclass(frozen=True)
class Statement:
    """A confidence somewhere in a reply; `value` is `None` where it is not a usable figure."""

    start: int
    end: int
    value: float | None
    labelled: bool


def find_statements(text: str, fields: list[Field]) -> list[Statement]:
    """Return each confidence in the text, under a label or in prose, in order."""
    labelled = [_under_label(field) for field in fields if field.kind == "confidence"]
    taken = {statement.end for statement in labelled}
    # The word in "Answer and Confidence:" says nothing about which figure is the confidence.
    unlabelled = list(text)
    for field in fields:
        if field.with_confidence:
            unlabelled[field.start : field.value_start] = "." * len(field.label)
    figures = _FIGURE.finditer("".join(unlabelled))
    prose = (_in_prose(figure) for figure in figures if figure.end() not in taken)
    return sorted([*labelled, *filter(None, prose)], key=lambda statement: statement.start)


def read_figure(value: str, label: str = "") -> tuple[float | None, int]:
    """Read the figure that a value opens with, or else the one percentage in its first sentence.

    Returns:
        The figure as a share of one, and where it ends.
    """
    lead_in = _LEAD_IN.match(value)
    start = lead_in.end() if lead_in else 0
    figure = _FIGURE.match(value, start)
    if figure and (scale := _SCALE_AFTER.match(value, figure.end())) and not _has_unit(figure):
        return _share(figure, f"0-{scale[1]}"), scale.end()
    if figure and (_has_unit(figure) or _CLOSES.match(value, figure.end())):
        # A bare 1 may be 1%. It is taken for certainty only if nothing is said about it.
        is_vague = figure[0] == "1" and re.match(r"[ ,(]{1,3}[a-z]", value[figure.end() :][:5])
        is_void = is_vague or _AGAINST.match(value, figure.end())
        return None if is_void else _share(figure, label), figure.end()
    sentence = re.split(r"\n|\.\s", value[start : start + 200])[0]
    stated = [
        figure
        for figure in _FIGURE.finditer(sentence)
        if _has_unit(figure)
        and not _is_doubted(figure)
        and (_CLOSES.match(sentence, figure.end()) or _SURE_AFTER.match(sentence, figure.end()))
    ]
    if len(stated) == 1:
        return _share(stated[0], label), start + stated[0].end()
    return None, 0


def _under_label(field: Field) -> Statement:
    value, end = read_figure(field.value, field.label)
    return Statement(field.start, field.value_start + end, value, labelled=True)


def _in_prose(figure: re.Match[str]) -> Statement | None:
    """Read "90% sure" or "my confidence is 90%"."""
    is_share = figure["low"].startswith(("0.", "1.0"))
    text, (start, end) = figure.string, figure.span()
    if not (_has_unit(figure) or is_share) or _SCALE.match(figure[0]):
        return None
    if after := _SURE_AFTER.match(text, end):
        is_own = _SPEAKER.search(text[max(0, start - 40) : start]) and not _AGAINST.match(text, end)
        found = Statement(start, after.end(), _share(figure), labelled=False) if is_own else None
    elif "onfidence" in text[max(0, start - 90) : start] and (
        before := _SURE_BEFORE.search(text, max(0, start - 90), start)
    ):
        found = Statement(before.start(), end, _share(figure), labelled=False)
    else:
        return None
    return None if found is None or _is_doubted(figure) else found


def _has_unit(figure: re.Match[str]) -> bool:
    return bool(figure["unit"] or figure["high_unit"] or figure["whole"])


def _is_doubted(figure: re.Match[str]) -> bool:
    """Say whether the clause denies a figure, or makes it an upper bound."""
    before = figure.string[max(0, figure.start() - 40) : figure.start()]
    clause = re.split(r"[.,;:(\n]|\b(?:but|and)\b", before)[-1]
    return doubts(words(clause)) or bool(re.search(f"{lexicon.BELOW}|[<≤]", clause))


def _share(figure: re.Match[str], label: str = "") -> float | None:
    """Turn a figure into a share of one. A range counts as its low end."""
    ends = [float(end.replace(",", ".")) for end in figure.group("low", "high") if end]
    scale = _LABEL_SCALE.search(label)
    if figure["minus"] or _SCALE.fullmatch(figure[0].rstrip("% ")):
        return None
    if figure["whole"]:
        whole = int(figure["whole"])
    elif _has_unit(figure):
        whole = 100
    elif scale and (max(ends) > 1 or figure["low"].isdecimal()):
        whole = int(scale[1] or 100)
    else:
        whole = 100 if max(ends) > 1 else 1
    return round(min(ends) / whole, 10) if whole and max(ends) <= whole else None


def before_confidence(span: str) -> str:
    """Drop the words that lead from an answer to its confidence, as in ", with a "."""
    link = _LINK_TO_CONFIDENCE.search(span, max(0, len(span) - 40))
    return span[: link.start()] if link else span


def split_closing_figure(span: str, label: str, *, expected: bool) -> tuple[str, float | None]:
    """Part `B, 80%` into the answer's text and the confidence.

    Args:
        span: The text that may end in a figure.
        label: The label before it, which may give a scale.
        expected: Whether the label announced a confidence. Only then does a number without a
            percent sign count, unless it is a share of one on a line of its own.
    """
    indent, span = span[: len(span) - len(span.lstrip())], span.strip()
    closing, seen = None, 0
    for match in _CLOSING_FIGURE.finditer(span):
        if closing and "\n" in span[seen : match.start() + 1]:
            break
        seen = match.end()
        if match["bare"]:
            is_share = match["bare_gap"][0] == "\n" and match["bare"].startswith(("0.", "1.0"))
            closing = match if expected or is_share else closing
        elif match["gap"] != " " or (expected and len(span[: match.start()][:40].split()) == 1):
            closing = closing if _RUNS_ON.match(span, match.end()) else match
    if closing is None:
        return indent + span, None
    figure, _ = read_figure(closing["figure"] or closing["bare"], label)
    return indent + span[: closing.start()], figure


class Planted:
    """What the question, its context and an existing answer plant.

    A figure that is written like a line of a reply is void however a reply words it. Any other is
    void only in the same words, since customers do write "I am 100% sure", and tools do return
    `"confidence": 0.95`.

    Attributes:
        figures: The figures that are void in any words.
        quotable: The texts whose labels a reply would take on, if it quoted them whole.
    """

    def __init__(self, sources: Iterable[str], *, ranked: bool) -> None:
        self.figures: set[float] = set()
        self.quotable: list[str] = []
        self._phrases: set[tuple[str, ...]] = set()
        self._data: set[str] = set()
        for source in sources:
            if _MAY_HOLD_ONE.search(source.lower()):
                self._note(source, ranked=ranked)

    def voids(self, statement: Statement, text: str) -> bool:
        """Say whether a statement in a reply is one of these."""
        said = text[statement.start : statement.end]
        if statement.value in self.figures or (self._data and _spelling(said) in self._data):
            return True
        return bool(self._phrases) and words(said) in self._phrases

    def _note(self, source: str, *, ranked: bool) -> None:
        text = source.replace("*", "")
        fields = {field.start: field for field in split_fields(text, ranked=ranked)}
        figures = [read_figure(f.value)[0] for f in fields.values() if f.kind == "odds"]
        closed = (f for f in fields.values() if f.with_confidence)
        figures += [split_closing_figure(f.value, "", expected=True)[1] for f in closed]
        statements = find_statements(text, list(fields.values()))
        for statement in statements:
            said = text[statement.start : statement.end]
            if not statement.labelled:
                self._phrases.add(words(said))
            elif _is_data(fields[statement.start], said):
                self._data.add(_spelling(said))
            else:
                figures.append(statement.value)
        self.figures |= {figure for figure in figures if figure is not None}
        is_rated = any(figures) or any(s.labelled and s.value for s in statements)
        if len(source) > 40 and is_rated:  # too long for a reply to hold by chance
            self.quotable.append(source)


def _is_data(field: Field, said: str) -> bool:
    """Tell a program's output from a reply's line, which has a capital, no quotes and a `%`."""
    return field.is_key + field.label.islower() + ("%" not in said) >= 2


def _spelling(said: str) -> str:
    return "".join(character for character in said if character.isalnum() or character in ".%")
