"""The probability of each option of a closed question, from the tokens that name one."""

import math
import re
from collections import defaultdict
from collections.abc import Hashable, Mapping
from functools import partial
from typing import Any

from howsure.nodes.tokens.trail import Trail
from howsure.parsers.extract.place import Place
from howsure.parsers.types import AnswerType

_MARKED = re.compile(r"""[\s(\["'*`]*(?P<name>.*?)(?P<closed>[\s.,:;)\]"'*`]*)""", re.DOTALL)


class Spellings:
    """Tells which option some text is sure to name, however the reply would have gone on."""

    def __init__(self, answer_type: AnswerType) -> None:
        self._answers: Mapping[str, Any] = answer_type.spellings()
        self._key = answer_type.key

    def named(self, written: str) -> Any:
        """Return the option, or `None`. `A` is not sure where there is an `AB` or an `A cow`."""
        match = _MARKED.fullmatch(written)
        if match is None or (answer := self._answers.get(match["name"])) is None:
            return None
        return answer if match["closed"] or not self.may_grow(match["name"], answer) else None

    def changes(self, answer: Any, written: str, rival: str) -> bool:
        """Say whether one more token would lead towards the spelling of another option."""
        return any(
            (spelling.startswith(written + rival) or (written + rival).startswith(spelling))
            and len(spelling) > len(written)
            and self._key(other) != self._key(answer)
            for spelling, other in self._answers.items()
        )

    def may_grow(self, name: str, answer: Any) -> bool:
        """Say whether a spelling of another option begins with this one."""
        # A model that writes a letter has not begun a word, such as "Apple".
        longer = re.compile(re.escape(name) + ("(?![a-z])." if name.isupper() else "."))
        return any(
            longer.match(spelling) and self._key(other) != self._key(answer)
            for spelling, other in self._answers.items()
        )


def weigh_options(
    trail: Trail, place: Place, answer_type: AnswerType, answer: Any
) -> tuple[float | None, list[tuple[Any, float]]]:
    """Return the probability of an option, and that of each other one among the top tokens.

    It follows the tokens that were written. At each, a rival that names an option leaves with its
    share. Other rivals are a loss to the answer, unless the token only leads up to it.
    """
    spellings, own = Spellings(answer_type), trail.over(place.start, place.end)
    if trail.product(own) is None:
        return None, []
    shares: dict[Hashable, list[float]] = defaultdict(list)
    answers = {answer_type.key(answer): answer}
    reach = 1.0
    steps = trail.before(place.start) | {index: trail.product([index]) or 0 for index in own}
    for index, chance in steps.items():
        written = trail.text[place.start : trail.starts[index]]
        # In a label's place, the name of an option is no answer yet.
        for rival, probability in trail.rivals(index) if chance < 1 or index in own else ():
            if (named := spellings.named(written + rival)) is not None:
                answers.setdefault(answer_type.key(named), named)
                shares[answer_type.key(named)].append(reach * probability)
        reach *= chance
    reach *= trail.stops(place.start, place.end, partial(spellings.changes, answer))
    probability = math.fsum([reach, *shares.pop(answer_type.key(answer), ())])
    others = [(answers[key], math.fsum(found)) for key, found in shares.items()]
    # A provider rounds a token that is nearly certain to 0.0. Its rivals still tell how nearly.
    return max(0.0, min(probability, 1 - math.fsum(share for _, share in others))), others
