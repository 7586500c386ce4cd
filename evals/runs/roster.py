"""The models of a run, and the labels that name them, such as `support@gpt-6-luna+llama3`."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from howsure._core.panel import Panel
from howsure._model.snippet import Snippet

_AFTER_PHRASING = re.compile(r"(.*\{answer\}.*?)(?:(?<!\s)(@)(?!\s|\Z)(.*))?", re.DOTALL)


class Member(NamedTuple):
    """A model of a run.

    Attributes:
        name: What labels call it. No other member has it.
        description: What a policy records of it.
        model: Equal for members that are one model.
        source: The Python that makes it.
    """

    name: str
    description: dict[str, Any]
    model: str
    source: Snippet = Snippet()

    @classmethod
    def load(cls, data: Sequence[Any]) -> Self:
        """Return a member from its JSON form."""
        name, description, model, source = data
        return cls(name, description, model, Snippet(*source))


@dataclass(frozen=True)
class Roster:
    """A run's models, in the order in which they joined it.

    Attributes:
        members: Each model, by its name.
        given: The names of those that the last command gave.
        labels: The labels that the run has. One that names no model is of the first alone.
    """

    members: dict[str, Member]
    given: Sequence[str]
    labels: Sequence[str]

    @classmethod
    def of(cls, facts: Mapping[str, Any]) -> Self:
        """Return the roster of a stored run. Version 0.1 stored only the first model."""
        first = facts["model"]
        members = [*map(Member.load, facts.get("members", ()))] or [
            Member(as_name(first["name"]), first, first["name"])
        ]
        given = facts.get("given") or [members[0].name]
        return cls({member.name: member for member in members}, given, list(facts["methods"]))

    @property
    def first(self) -> Member:
        """The model that the run began with."""
        return next(iter(self.members.values()))

    def key(self, member: Member) -> str:
        """Return what marks a model's stored calls. The first model's bear no mark."""
        return "" if member.name == self.first.name else member.name

    def members_of(self, label: str) -> list[Member]:
        """Return the models of a label that `spell` has returned."""
        return [self.members[name] for name in split_members(label)[1]] or [self.first]

    def panel(self, label: str) -> Panel:
        """Return those models as a panel."""
        members = self.members_of(label)
        models = [member.model for member in members] if len(members) > 1 else [""]
        return Panel(tuple(map(self.key, members)), tuple(models))

    def find(self, label: str) -> str:
        """Return the run's own label, or else its spelling."""
        return label if label in self.labels else self.spell(label)

    def spell(self, label: str) -> str:
        """Return a label as the run writes it. One that names no model is of all those given."""
        method, named = split_members(label)
        names = [self._name(text, label) for text in named] or list(self.given)
        if names == [self.first.name] and (len(self.members) == 1 or method in self.labels):
            return method
        return f"{method}@{'+'.join(names)}"

    def compared(self, labels: Iterable[str]) -> list[str]:
        """Spell labels. One that names no model stands for each alone, and then for the panel."""
        every: list[str] = []
        for label in labels:
            alone = [] if partition(label)[1] else [f"{label}@{name}" for name in self.given]
            every += [*alone, label]
        return list(dict.fromkeys(map(self.spell, every)))

    def among(self, labels: Iterable[str]) -> list[str]:
        """As `compared`, but a method that the run has stands for all its labels there."""
        every: list[str] = []
        for label in labels:
            own = [each for each in self.labels if label in (each, split_members(each)[0])]
            every += own or self.compared([label])
        return list(dict.fromkeys(every))

    def _name(self, text: str, label: str) -> str:
        """Return the member that some text names: by name, as `provider:name`, or by place."""
        places = {str(place): name for place, name in enumerate(self.given, start=1)}
        for name in (text, text.partition(":")[2], places.get(text)):
            if name in self.members:
                return str(name)
        raise ValueError(
            f"{label!r} names the model {text!r}, but the models are {', '.join(self.members)}"
        )


def partition(label: str) -> tuple[str, str, str]:
    """Cut a label at the `@` that leads its models.

    In a hint's own phrasing, an `@` is text if it is ahead of `{answer}` or beside a space.
    """
    if found := _AFTER_PHRASING.fullmatch(label):
        return found[1], found[2] or "", found[3] or ""
    return label.partition("@")


def split_members(label: str) -> tuple[str, list[str]]:
    """Return a label's method with its options, and the models that it names."""
    method, at, names = partition(label)
    return method, names.split("+") if at else []


def with_option(label: str, option: str, value: object) -> str:
    """Return a label with one more option."""
    method, at, names = partition(label)
    return f"{method}:{option}={value}{at}{names}"


def as_name(name: str) -> str:
    """Return a model's name without the marks that separate labels and members."""
    return name.replace(",", "-").replace("+", "-")
