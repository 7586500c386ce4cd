"""The check that keeps two set-ups out of one run."""

from array import array
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from howsure._estimator.setup_checks import differences
from howsure.evals.data import Dataset
from howsure.evals.runs.setups import asked_for_reasoning
from howsure.evals.runs.store import RunStore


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
    for label in [label for label in wanted["methods"] if label in stored["methods"]]:
        old, new = stored["methods"][label], wanted["methods"][label]
        # A prompt that only one version of howsure has cannot have been used by both.
        prompts = {name: old["prompts"].get(name, text) for name, text in new["prompts"].items()}
        old = {**old, "prompts": prompts, "seed": new["seed"], "version": new["version"]}
        changes = list(differences(label, old, new))
        wording = wanted["wording"][label]
        if not changes and stored.get("wording", {}).get(label, wording) != wording:
            changes = [f"this version of howsure words the messages of {label} otherwise"]
        found += changes
    if not found and asked_for_reasoning(stored):
        found = ["this version of howsure does not ask Claude to write out its reasoning"]
    positions, changes = _match_rows(store, stored["data"], wanted, dataset)
    refuse_changes(folder, found + changes)
    return positions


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
