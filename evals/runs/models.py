"""A run's models and set-ups, and the checks that a later command has the same ones."""

from array import array
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

from howsure._estimator.factory import DEFAULTS, method_on, resolve_preset
from howsure._estimator.fingerprint import is_reworded
from howsure._estimator.labels import (
    MethodOptions,
    able_to_stop,
    as_name,
    has_claims,
    parse,
    partition,
    split_members,
)
from howsure._estimator.setup import Setup, differences
from howsure._model.caller import ALONE, Panel
from howsure._model.connect import panel_of, unused_name
from howsure._model.description import Description, Snippet, describe_model, source_of
from howsure._model.wrappers import Model
from howsure.evals.data import Dataset
from howsure.evals.runs.store import RunStore, as_json
from howsure.graphs.methods import METHODS, PROMPTS, Preset


class Member(NamedTuple):
    """A model of a run.

    Attributes:
        name: What labels call it. No other member has it.
        description: What a policy records of it.
        model: Equal for members that are one model.
        source: The Python that makes it.
    """

    name: str
    description: Description
    model: str
    source: Snippet = Snippet()


@dataclass(frozen=True)
class RunModels:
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
        """Return the models of a stored run."""
        members = {
            name: Member(name, description, model, Snippet(*source))
            for name, description, model, source in facts["members"]
        }
        return cls(members, facts["given"], list(facts["methods"]))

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
        deciders = [at for at, member in enumerate(members) if member.description.get("decides")]
        return Panel(tuple(map(self.key, members)), tuple(models), tuple(deciders))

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

    def setups(
        self, labels: Sequence[str], shared: Mapping[str, Any], rules: Mapping[str, Any]
    ) -> dict[str, Setup]:
        """Spell out each label. Its own options win over the shared ones.

        Shared options of a fan-out pass over the methods that draw one answer, unless that leaves
        them with no use. So does `verify`, in the described `rules`, with those without claims.
        """
        parsed = {label: parse(label) for label in labels}
        any_fans_out = any(METHODS[name].sampling for name, _ in parsed.values())
        any_has_claims = any(has_claims(name) for name, _ in parsed.values())
        stopping, setups = able_to_stop(labels, shared), {}
        for label, (named, own) in parsed.items():
            name = method_on(panel := self.panel(label), named)
            skipped = Preset._fields if any_fans_out and not METHODS[name].sampling else ()
            given = {option: v for option, v in shared.items() if option not in skipped} | own
            options = {
                **{each: given.get(each, DEFAULTS[each]) for each in MethodOptions.__annotations__},
                **resolve_preset(name, given, len(panel))._asdict(),
                "early_stop": (given if label in stopping else own).get("early_stop"),
                "judge": given.get("judge") is not False,
                "prompts": None,
                "prompt_texts": {**PROMPTS, **(given.get("prompts") or {})},
                "seats": None if panel == ALONE else {k: v for k, v in asdict(panel).items() if v},
            }
            setup = Setup(method=name, **as_json(options), **rules)
            setups[label] = setup.with_rules(rules) if any_has_claims else setup
        return setups

    def worded(self, label: str, setup: Setup) -> Setup:
        """Return a label's set-up with the fingerprint of what this version says to its models."""
        return setup.worded([member.description for member in self.members_of(label)])

    def _name(self, text: str, label: str) -> str:
        """Return the member that some text names: by name, as `provider:name`, or by place."""
        places = {str(place): name for place, name in enumerate(self.given, start=1)}
        for name in (text, text.partition(":")[2], places.get(text)):
            if name in self.members:
                return str(name)
        raise ValueError(
            f"{label!r} names the model {text!r}, but the models are {', '.join(self.members)}"
        )


def newcomers(given: Sequence[Model | str], models: Sequence[Model]) -> list[Member]:
    """Return a command's models as members, under the names that they have among themselves."""
    panel = panel_of(models)
    return [
        Member(name, as_json(describe_model(model)), first, source_of(each, model))
        for name, first, each, model in zip(panel.members, panel.models, given, models, strict=True)
    ]


def join(folder: Path, new: Sequence[Member]) -> RunModels:
    """Return the models that a run has after a command with these.

    Raises:
        ValueError: If the run has none of them, or has one of them with other settings.
    """
    stored = None
    if folder.is_dir():
        with suppress(FileNotFoundError), RunStore.read(folder) as store:
            # Until a run has paid for a call, a mistyped model is simply replaced.
            stored = RunModels.of(store.facts()) if store.has_calls() else None
    members = dict(stored.members) if stored else {}
    known = _recognise(list(members.values()), new, folder)
    renamed: dict[str, str] = {}
    for place, member in enumerate(new):
        own = member.description["name"]
        name = renamed[member.name] = known.get(place) or unused_name(as_name(own), members)
        model = renamed[member.model] if own == member.description.get("class") else own
        members[name] = member._replace(name=name, model=model)
    return RunModels(members, list(renamed.values()), stored.labels if stored else [])


def _recognise(old: list[Member], new: Sequence[Member], folder: Path) -> dict[int, str]:
    """Return the name of each new member that the run has, by its place.

    A wrong match would give one model another's replies, so a doubtful one is refused.
    """

    def alike(one: Member, other: Member) -> bool:
        return not any(differences("", one.description, other.description))

    def same(one: Member, other: Member) -> bool:
        # Only the source has the server's port, which tells two servers on one host apart.
        return alike(one, other) and one.source == other.source

    known: dict[int, str] = {}
    free = list(old)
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


class OtherSettingsError(ValueError):
    """A run was made with other settings. `changes` names them."""

    changes = ""


def check_same(
    store: RunStore, folder: Path, wanted: Mapping[str, Any], dataset: Dataset
) -> Sequence[int]:
    """Refuse to go on with a run under other settings. Methods may be added, and a limit raised.

    Returns:
        The position in the data set of each stored row.

    Raises:
        ValueError: Naming each setting that differs.
    """
    stored = store.facts()
    found = [
        difference
        for name in ("judge", "seed", "shots", "version")
        for difference in differences(name, stored.get(name), wanted[name])
    ]
    for label, new in wanted["methods"].items():
        if (old := stored["methods"].get(label)) is None:
            continue
        # A prompt that only one version of howsure has cannot have been used by both.
        texts = {name: old.prompt_texts.get(name, text) for name, text in new.prompt_texts.items()}
        old = replace(old, prompt_texts=texts, seed=new.seed, version=new.version)
        changes = [f"{label} {each}" for each in old.differences(new)]
        if not changes and old.prompts not in (None, new.prompts):
            changes = [f"this version of howsure words the messages of {label} otherwise"]
        found += changes
    if not found and asked_for_reasoning(stored):
        found = ["this version of howsure does not ask Claude to write out its reasoning"]
    positions, changes = _match_rows(store, stored["data"], wanted, dataset)
    refuse_changes(folder, found + changes)
    return positions


def as_asked(facts: Mapping[str, Any], label: str, setup: Setup) -> Setup:
    """Return a set-up with the fingerprint of the messages that a run's replies answer."""
    if asked_for_reasoning(facts):
        return setup.worded()
    return RunModels.of(facts).worded(label, setup)


def asked_for_reasoning(facts: Mapping[str, Any]) -> bool:
    """Say whether a run asked a model for its reasoning, as this version would not.

    A stored call's key does not show that, since it is the same for either wording.
    """
    models = RunModels.of(facts)
    for label, setup in facts["methods"].items():
        if any(is_reworded(member.description) for member in models.members_of(label)):
            usual = setup.worded()
            if setup.prompts in (None, usual.prompts) and usual != models.worded(label, setup):
                return True
    return False


def refuse_changes(folder: Path, changes: Sequence[str], advice: str = "") -> None:
    """Raise a `ValueError` that names the settings that differ, if any do."""
    if changes:
        error = OtherSettingsError(
            f"the run at {folder} was made with other settings: {'; '.join(changes)}. "
            f"Use the same ones, or write to another place{advice}"
        )
        error.changes = "; ".join(changes)
        raise error


def _match_rows(
    store: RunStore, old: Mapping[str, Any], wanted: Mapping[str, Any], dataset: Dataset
) -> tuple[Sequence[int], list[str]]:
    """Return the new position of each stored row, and how the data differs if it does."""
    new, size = wanted["data"], old["size"]
    if old["fingerprint"] == new["fingerprint"]:
        return range(size), []
    if new["size"] == size:
        changed = next((at for at, row in enumerate(dataset) if not store.holds(at, row)), None)
        if changed is None:
            return range(size), []
        return (), [f"row {changed + 1} of the data is not the same"]
    positions = array("q")
    # With shots, a larger sample could take in a row that has served as an exemplar.
    if old["limit"] not in (None, new["limit"]) and not wanted["shots"]:
        for position, row in enumerate(dataset):
            if len(positions) < size and store.holds(len(positions), row):
                positions.append(position)
    if len(positions) == size:
        return positions, []
    return (), [f"the data had {size} rows and now has {new['size']}"]
