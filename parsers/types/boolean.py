"""Yes or no."""

import re
from collections.abc import Mapping
from random import Random
from typing import Any

from typing_extensions import override

from howsure.parsers.text import lexicon
from howsure.parsers.text.declines import declines
from howsure.parsers.text.normalise import words
from howsure.parsers.types.base import AnswerType

_VERDICTS = lexicon.VERDICTS | dict.fromkeys(lexicon.YES, True) | dict.fromkeys(lexicon.NO, False)
_LONGEST = 200  # characters
_CLAUSE_END = re.compile(r"[,.;:!\n，。、–—]| - ")


class Boolean(AnswerType):
    """`True` or `False`."""

    @property
    @override
    def placeholder(self) -> str:
        return "Yes or No"

    @property
    @override
    def schema(self) -> Mapping[str, Any]:
        return {"enum": ["Yes", "No"]}

    @override
    def read(self, span: str) -> bool | None:
        """Read a verdict that stands alone. Any clause beside it might take it back."""
        if len(span) > _LONGEST or "?" in span:
            return None
        found = words(span.strip("✅✔✓"))
        is_negated = found[:1] == ("not",)
        verdict = _VERDICTS.get("".join(found[is_negated:]))
        return None if verdict is None else verdict != is_negated

    @override
    def adopt(self, value: Any) -> Any:
        """Take "Yes, it can" for its opening word. It casts no vote, and has no repair."""
        if isinstance(value, str) and len(parts := _CLAUSE_END.split(value.strip(), 1)) > 1:
            opening, rest = parts
            is_clear = self.read(rest) is None and any(words(rest)) and not declines(rest)
            if is_clear and len(opening) > 1 and (verdict := self.read(opening)) is not None:
                return verdict
        return super().adopt(value)

    @override
    def write(self, answer: Any) -> str:
        return "Yes" if answer else "No"

    @override
    def spellings(self) -> Mapping[str, Any]:
        verdicts = {"yes": True, "true": True, "no": False, "false": False}
        cases = (str.lower, str.title, str.upper)
        return {case(word): verdict for word, verdict in verdicts.items() for case in cases}

    @override
    def rivals(self, answer: Any, random: Random) -> list[Any]:
        return [not answer]
