"""The models of a run, and how those of a later command are found among them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

from howsure._core.panel import Panel
from howsure._estimator.labels import partition, split_members
from howsure._estimator.setup import differences
from howsure._model.description import describe_model
from howsure._model.panel import panel_of, unused_name
from howsure._model.snippet import Snippet, source_of
from howsure._model.wrappers import Model
from howsure.evals.runs.store import RunStore, as_json, refuse_changes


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


def as_name(name: str) -> str:
    """Return a model's name without the marks that separate labels and members."""
    return name.replace(",", "-").replace("+", "-")


def newcomers(given: Sequence[Model | str], models: Sequence[Model]) -> list[Member]:
    """Return a command's models as members, under the names that they have among themselves."""
    panel = panel_of(models)
    return [
        Member(name, as_json(describe_model(model)), first, source_of(each, model))
        for name, first, each, model in zip(panel.members, panel.models, given, models, strict=True)
    ]


def join(folder: Path, new: Sequence[Member]) -> Roster:
    """Return the roster that a run has after a command with these models.

    Raises:
        ValueError: If the run has none of them, or has one of them with other settings.
    """
    stored = _stored(folder)
    members = dict(stored.members) if stored else {}
    known = _recognise(list(members.values()), new, folder)
    renamed: dict[str, str] = {}
    for place, member in enumerate(new):
        own = member.description["name"]
        name = renamed[member.name] = known.get(place) or unused_name(as_name(own), members)
        model = renamed[member.model] if own == member.description.get("class") else own
        members[name] = member._replace(name=name, model=model)
    return Roster(members, list(renamed.values()), stored.labels if stored else [])


def _stored(folder: Path) -> Roster | None:
    """Return a run's roster. Until it has paid for a call, a mistyped model binds nobody."""
    if folder.is_dir():
        with suppress(FileNotFoundError), RunStore.read(folder) as store:
            return Roster.of(store.facts()) if store.has_calls() else None
    return None


def _recognise(old: list[Member], new: Sequence[Member], folder: Path) -> dict[int, str]:
    """Return the name of each new member that the run has, by its place."""

    def alike(one: Member, other: Member) -> bool:
        return not any(differences("", one.description, other.description))

    def same(one: Member, other: Member) -> bool:  # the source has the server's port too
        return alike(one, other) and one.source == other.source

    known: dict[int, str] = {}
    free = list(old)
    test: Callable[[Member, Member], bool]
    for test in (same, alike):
        found = []
        for place, member in enumerate(new):
            if place not in known and (match := next((m for m in free if test(m, member)), None)):
                known[place] = match.name
                found.append(match)
                free.remove(match)
        for match in found:
            if twin := next((other for other in free if test(other, match)), None):
                raise ValueError(
                    f"the run at {folder} cannot tell {match.name} from {twin.name}; "
                    "give both, in their order"
                )
    for member in (member for place, member in enumerate(new) if place not in known):
        namesakes = [m for m in free if m.description["name"] == member.description["name"]]
        if was := namesakes or ([] if known else free):
            changes = list(differences("model", was[0].description, member.description))
            adding = "" if namesakes else ". To add a model, give it beside one of the run's own"
            refuse_changes(folder, changes, adding)
    return known
