"""From the log-probabilities of a reply's tokens to the probability of its answer.

An answer is open from its prefix until its line has ended. A token that writes part of it counts
with its own probability. Any other token in that stretch loses the probability of each rival,
unless the rival is sure to leave the answer as it is: it is only layout, or it stops there too.
"""

import math
import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate
from typing import Any

from pydantic import BaseModel, RootModel

from howsure._core.estimate import Guess, Sample, Token
from howsure.nodes.scoring.fields import Fields
from howsure.nodes.state import Settings, State
from howsure.parsers.answer_place import AnswerPlace, JsonPlace, places_of
from howsure.parsers.text.numbers import agree
from howsure.parsers.types import AnswerType
from howsure.parsers.types.values import Path, children, is_list, path_name, walk

_LAYOUT = re.compile(r"""(?:\\[a-z]+|[\s*_`"'“‘「(\[{$\\:：])*""")
_COMMAND = re.compile(r"\\[a-z]+")  # TeX's markup has letters
_CLOSERS = dict(zip("*_`\"'$([{“‘「", "*_`\"'$)]}”’」", strict=True))
_ENDED = re.compile(r"\s*(?:\n\s*`*\s*|<[^<>\s]+>|\[/[A-Z]+\])|")

Changes = Callable[[str, str], bool]
"""Says whether an answer, as written so far, may become another with one more token."""
_MARKED = re.compile(r"""[\s(\["'*`]*(?P<name>.*?)(?P<closed>[\s.,:;)\]"'*`]*)""", re.DOTALL)
_GOES_ON = re.compile(r"\s*[,/&|]| +\w")
_SPACE = re.compile(r"\s+")
_NEAR = 200  # characters, which is more than any token has


class Logprobs:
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
        """Return the tokens from a prefix's last up to an answer, and the chance to pass each."""
        edge = start
        while edge and not (self._plain[edge - 1].isalnum() or self._plain[edge - 1] in ":：,"):
            edge -= 1

        def opens_another(prefix: str, rival: str) -> bool:
            return rival.startswith(prefix) and not _LAYOUT.fullmatch(rival, len(prefix))

        first, last = (self.over(at, at + 1).start for at in (max(edge - 1, 0), start))
        prefixes = {index: self.text[self.starts[index] : edge] for index in range(first, last)}
        return {
            i: self.without(i, partial(opens_another, prefix)) for i, prefix in prefixes.items()
        }

    def after(self, end: int) -> range:
        """Return the tokens behind a stretch, up to the next word or the end of the reply."""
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


def weigh(rules: Fields, settings: Settings, state: State) -> State:
    """Weigh every sample that has an answer."""
    return {"samples": [_weighed(s, state["asked"], rules) for s in state["samples"]]}


def _weighed(sample: Sample, answer_type: AnswerType, rules: Fields) -> Sample:
    """Only a first reply counts. A repair is shown its own answer, and so is sure of it."""
    if sample.answer is None or (call := sample.calls[0]).fault or not call.tokens:
        return sample
    logprobs, places = Logprobs(call.tokens), places_of(call.text, answer_type)
    each = (_weighed_at(logprobs, place, sample, answer_type, rules) for place in places)
    return min(each, key=lambda s: -1 if s.probability is None else s.probability, default=sample)


def _weighed_at(
    logprobs: Logprobs, place: AnswerPlace, sample: Sample, answer_type: AnswerType, rules: Fields
) -> Sample:
    fields, others = dict[str, float](), list[tuple[Any, float]]()
    if place.json is not None:
        probability, fields = weigh_record(logprobs, place.json, sample.answer, rules)
    elif answer_type.spellings():
        probability, others = weigh_options(logprobs, place, answer_type, sample.answer)
    else:
        probability = _weigh_words(logprobs, place, answer_type)
        if probability is not None and sample.unit is None:
            others = _other_numbers(logprobs, place, answer_type)
    others.sort(key=lambda other: -other[1])
    return sample.updated(
        probability=probability,
        confidence=probability,
        field_probability=fields,
        guesses=[Guess(answer=answer, confidence=share) for answer, share in others],
    )


def _weigh_words(logprobs: Logprobs, place: AnswerPlace, answer_type: AnswerType) -> float | None:
    """Return the probability of an open answer. No rival adds to it: it might go on otherwise."""
    if (own := logprobs.product(logprobs.over(place.start, place.end))) is None:
        return None
    opens = math.prod(logprobs.before(place.start).values())
    return opens * own * logprobs.stops(place.start, place.end, partial(_changes, answer_type))


def _changes(answer_type: AnswerType, written: str, rival: str) -> bool:
    """Say whether a token may make another answer. Only a number can go on and stay the same."""
    if answer_type.schema.get("type") != "number":
        return rival != "."
    written = written.replace("*", "")
    number, unit = answer_type.read(written), answer_type.unit(written)

    def is_other(text: str) -> bool:
        return answer_type.read(text) != number or not agree([unit, answer_type.unit(text)])

    if rival[-1].isalpha() and answer_type.unit(written + rival) == unit:
        return "\n" not in written  # a word that is no unit may begin a range, as in `5 to 10`
    # A mark, as in `12,` or `5 mg/`, shows what it means only by what follows it.
    longer = [] if rival[-1].isalnum() else [written + rival + more for more in ("500", "kg")]
    return "\n" not in written and (
        is_other(written + rival)
        or any(answer_type.read(text) is not None and is_other(text) for text in longer)
    )


def _other_numbers(
    logprobs: Logprobs, place: AnswerPlace, answer_type: AnswerType
) -> list[tuple[Any, float]]:
    """Return the numbers that differ only in the last token, by as many other digits."""
    *opening, last = logprobs.over(place.start, place.end)
    digits = logprobs.tokens[last].text
    if answer_type.schema.get("type") != "number" or logprobs.starts[last + 1] != place.end:
        return []
    reach, written = (
        logprobs.product(opening) or 0,
        logprobs.text[place.start : logprobs.starts[last]],
    )
    alike = (
        (answer_type.read((written + rival).strip()), reach * probability)
        for rival, probability in logprobs.rivals(last)
        if len(rival) == len(digits) and rival.lstrip().isdecimal() and digits.lstrip().isdecimal()
        if rival.lstrip() != digits.lstrip() and rival[0].isspace() == digits[0].isspace()
    )
    return [(number, share) for number, share in alike if number is not None]


class Spellings:
    """Tells which option some text is sure to name, however the reply would have gone on."""

    def __init__(self, answer_type: AnswerType) -> None:
        self._answers: Mapping[str, Any] = answer_type.spellings()
        self._same = answer_type.same

    def named(self, written: str) -> Any:
        """Return the option, or `None`. `A` is not sure where there is an `AB` or an `A cow`."""
        match = _MARKED.fullmatch(written)
        if match is None or (answer := self._answers.get(match["name"])) is None:
            return None
        return answer if match["closed"] or not self.may_grow(match["name"], answer) else None

    def changes(self, answer: Any, written: str, rival: str) -> bool:
        """Say whether one more token leads to another option, a second one or a clause."""
        longer = written + rival
        ahead = [
            other
            for spelling, other in self._answers.items()
            if (spelling.startswith(longer) or longer.startswith(spelling))
            and len(spelling) > len(written)
        ]
        if not ahead:
            own = (name for name, other in self._answers.items() if self._same(other, answer))
            is_name = any(name.startswith(rival.strip()) for name in own)  # as in `B Lima`
            return written[-1].isalnum() and bool(_GOES_ON.match(rival)) and not is_name
        return not all(self._same(other, answer) for other in ahead)

    def may_grow(self, name: str, answer: Any) -> bool:
        """Say whether a spelling of another option begins with this one."""
        # A model that writes a letter has not begun a word, such as "Apple".
        longer = re.compile(re.escape(name) + ("(?![a-z])." if name.isupper() else "."))
        return any(
            longer.match(spelling) and not self._same(other, answer)
            for spelling, other in self._answers.items()
        )


def weigh_options(
    logprobs: Logprobs, place: AnswerPlace, answer_type: AnswerType, answer: Any
) -> tuple[float | None, list[tuple[Any, float]]]:
    """Return the probability of an option, and that of each other one among the top tokens.

    It follows the tokens that were written. At each, a rival that names an option leaves with its
    share. Other rivals are a loss to the answer, unless the token only leads up to it.
    """
    spellings, own = Spellings(answer_type), logprobs.over(place.start, place.end)
    if logprobs.product(own) is None:
        return None, []
    shares: dict[Hashable, list[float]] = defaultdict(list)
    answers = {answer_type.key(answer): answer}
    reach = 1.0
    steps = logprobs.before(place.start) | {index: logprobs.product([index]) or 0 for index in own}
    for index, chance in steps.items():
        written = logprobs.text[place.start : logprobs.starts[index]]
        # In a prefix's place, the name of an option is no answer yet.
        for rival, probability in logprobs.rivals(index) if chance < 1 or index in own else ():
            if (named := spellings.named(written + rival)) is not None:
                answers.setdefault(answer_type.key(named), named)
                shares[answer_type.key(named)].append(reach * probability)
        reach *= chance
    reach *= logprobs.stops(place.start, place.end, partial(spellings.changes, answer))
    probability = math.fsum([reach, *shares.pop(answer_type.key(answer), ())])
    others = [(answers[key], math.fsum(found)) for key, found in shares.items()]
    # A provider rounds a token that is nearly certain to 0.0. Its rivals still tell how nearly.
    return max(0.0, min(probability, 1 - math.fsum(share for _, share in others))), others


@dataclass
class _Evidence:
    """The tokens that write a value, and for those around it the chance that they leave it so."""

    tokens: set[int] = field(default_factory=set)
    around: dict[int, float] = field(default_factory=dict)

    def add(self, around: Mapping[int, float]) -> None:
        for index, chance in around.items():
            self.around[index] = min(chance, self.around.get(index, 1))

    def edges(self) -> float:
        return math.prod(p for index, p in self.around.items() if index not in self.tokens)


def weigh_record(
    logprobs: Logprobs, place: JsonPlace, record: Any, rules: Fields
) -> tuple[float | None, dict[str, float]]:
    """Return the probability of a record, and of each field by its path.

    Keys and marks count in full where they settle how long a list is, or that a field is left at
    its default. Elsewhere they lose their rivals, other than in spacing.
    A field that the user ignores does not count for the whole.
    """
    found: dict[Path, _Evidence] = {}
    _gather(logprobs, place, record, (), rules, found)
    known = {path: logprobs.product(each.tokens) for path, each in found.items()}
    if known[()] is None:
        return None, {}
    figures = {path: (known[path] or 0) * found[path].edges() for path in found}
    fields = {}
    for path, _ in walk(record):  # a field with no tokens of its own has those of its parent
        nearest = next(path[:size] for size in range(len(path), -1, -1) if path[:size] in figures)
        fields[path_name(path)] = figures[nearest]
    return figures[()], fields


def _gather(
    logprobs: Logprobs,
    place: JsonPlace,
    value: Any,
    path: Path,
    rules: Fields,
    found: dict[Path, _Evidence],
) -> _Evidence:
    places = _places(value, place)
    own = found[path] = _Evidence()
    if not places:
        own.tokens.update(logprobs.over(place.start, place.end))
        own.add(logprobs.before(place.start))
        if logprobs.text[place.end - 1].isdigit():
            own.add({i: logprobs.without(i, _lengthens) for i in logprobs.after(place.end)[:1]})
        return own
    between = list(_between(logprobs, place, list(places.values())))
    values = {index for each in places.values() for index in logprobs.over(each.start, each.end)}
    own.add({i: logprobs.without(i, partial(_departs, logprobs, i)) for i in set(between) - values})
    inside = children(value) or {}
    if (
        not isinstance(value, BaseModel)
        or isinstance(value, RootModel)
        or len(places) < len(inside)
    ):
        own.tokens.update(index for index in between if logprobs.tokens[index].text.strip())
    if rules.own == "unordered":  # a position does not name the same item in another reply
        found = {}
    for name, child in places.items():
        below = rules.below(name, is_item=is_list(value))
        evidence = _gather(logprobs, child, inside[name], (*path, name), below, found)
        if below.own != "ignore":
            own.tokens |= evidence.tokens
            own.add(evidence.around)
    return own


def _places(value: Any, place: JsonPlace) -> Mapping[Any, JsonPlace]:
    """Pair a value's children with their places. There are none if a validator has moved them."""
    keys = {name: name for name in children(value) or {}}
    if isinstance(value, BaseModel) and not isinstance(value, RootModel):
        aliases = {name: each.validation_alias for name, each in type(value).model_fields.items()}
        keys |= {n: a for n, a in aliases.items() if isinstance(a, str) and a in place.children}
    places = {name: place.children[key] for name, key in keys.items() if key in place.children}
    return places if len(places) == len(place.children) else {}


def _between(logprobs: Logprobs, place: JsonPlace, inside: list[JsonPlace]) -> Iterator[int]:
    """Yield the tokens of a list's or an object's own marks, keys and spacing."""
    edges = sorted([place.start, place.end, *(at for p in inside for at in (p.start, p.end))])
    for start, end in zip(edges[::2], edges[1::2], strict=True):
        yield from logprobs.over(start, end)


def _departs(logprobs: Logprobs, index: int, rival: str) -> bool:
    """Say whether a rival differs from what was written from its place on, apart from spacing."""
    start = logprobs.starts[index]
    written, other = (
        _SPACE.sub("", text) for text in (logprobs.text[start : start + _NEAR], rival)
    )
    return not (written.startswith(other) or other.startswith(written))


def _lengthens(rival: str) -> bool:
    return rival[:1].isdigit() or rival[:1] in (".", "e", "E")
