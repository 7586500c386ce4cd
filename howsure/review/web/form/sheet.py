"""The whole form of a record or of a turn's calls, and the edit that it holds."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from howsure._gate.edits import Fit, MisfitError
from howsure._gate.shapes import Schema
from howsure.parsers.types.values import Path, path_name
from howsure.review.web.form.fields import ABSENT, Field


@dataclass
class Section:
    """A record, or one call.

    Attributes:
        tool: The name of the call's tool.
        is_skipped: Whether the reviewer has said that the call is not to run.
        without: How many samples did not make the call.
    """

    root: Field
    schema: Schema
    own: Any
    tool: str | None = None
    is_skipped: bool = False
    without: int = 0

    def refuse(self, reasons: Mapping[Path, str]) -> None:
        """Put each reason beside its field, or the nearest that there is."""
        fields = dict(self.root.walk())
        for path, reason in reasons.items():
            nearest = next(path[:at] for at in range(len(path), -1, -1) if path[:at] in fields)
            fields[nearest].reason = fields[nearest].reason or reason


@dataclass
class Sheet:
    """The form.

    Attributes:
        other_calls: The calls that only other samples made, and how many made each.
        is_fresh: Whether nothing has been typed into it.
    """

    sections: list[Section]
    other_calls: Counter[str] = field(default_factory=Counter)
    is_fresh: bool = False

    @property
    def fields(self) -> list[Field]:
        """Every field that counts."""
        return [f for each in self.sections if not each.is_skipped for _, f in each.root.walk()]

    @property
    def is_changed(self) -> bool:
        """Whether it holds anything but the model's answer."""
        return not self.is_fresh and any(s.is_skipped or s.root.is_changed for s in self.sections)

    @property
    def value(self) -> Any:
        """The answer that it holds, unchecked."""
        if (first := self.sections[0]).tool is None:
            return None if first.root.value is ABSENT else first.root.value
        return [
            None if each.is_skipped else {"name": each.tool, "args": each.root.value}
            for each in self.sections
        ]

    def check(self) -> None:
        """Put a reason beside each field that does not fit, and raise if there is one."""
        for section in self.sections:
            if section.root.is_changed and not section.is_skipped:
                fit = Fit(section.schema, section.own, is_call=section.tool is not None)
                fit.read(section.root.value)
                section.refuse(fit.reasons)
        if reasons := {(each.title,): each.reason for each in self.fields if each.reason}:
            raise MisfitError(reasons)

    def recall(self, error: str) -> None:
        """Put beside its field each reason in the message of an edit that was refused later."""
        for section in self.sections:
            for path, each in section.root.walk():
                _, found, rest = error.replace("; ", ": ").partition(f": {path_name(path)}: ")
                if path and found:
                    each.reason = error[-len(rest) :].partition("; ")[0]
