"""Find a command's models among those of a run, and add the ones that are new."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from howsure._estimator.setup_checks import differences
from howsure._model.description import describe_model
from howsure._model.panel import panel_of, unused_name
from howsure._model.snippet import source_of
from howsure._model.wrappers import Model
from howsure.evals.runs.identity import refuse_changes
from howsure.evals.runs.roster import Member, Roster, as_name
from howsure.evals.runs.store import RunStore, as_json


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
