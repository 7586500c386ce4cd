"""What a run would cost."""

from collections.abc import Hashable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from howsure._estimator.setup import Setup
from howsure.evals.data import Dataset
from howsure.evals.runs import exemplars
from howsure.evals.runs.models import check_same
from howsure.evals.runs.store import RunStore
from howsure.graphs.tool_calls import for_calls
from howsure.nodes.claims.evidence import has_evidence

INCIDENTAL = ("repair", "judge", "plan_hints")
"""The purposes of the calls that depend on what the model says, and so cannot be foreseen."""


@dataclass(frozen=True)
class Forecast:
    """The calls that a run has to make. Repairs, the judge and proposed hints come on top.

    Attributes:
        rows: The rows of the run.
        pending: Those that are not done yet.
        calls: The calls still to make, with shared ones counted once.
        per_row: The most calls that each method would make for a row by itself.
        stops_early: Whether a method may stop early, which makes the counts upper bounds.
    """

    rows: int
    pending: int
    calls: int
    per_row: dict[str, int]
    stops_early: bool = False


def count_calls(
    folder: Path, dataset: Dataset, wanted: dict[str, Any], *, shots: int, styles: Sequence[str]
) -> Forecast:
    """Count the calls that the run in a folder lacks, if it is to have the facts in `wanted`."""
    asked: dict[str, Setup] = wanted["methods"]
    facts: dict[str, Any] = {}
    stored_at: dict[int, int] = {}
    pending = calls = 0
    kinds: set[tuple[bool, bool]] = set()
    with ExitStack() as stack:
        with suppress(FileNotFoundError):
            store = stack.enter_context(RunStore.read(folder))
            if store.has_calls():
                positions = check_same(store, folder, wanted, dataset)
                facts, stored_at = store.facts(), {new: n for n, new in enumerate(positions)}
        setups = facts.get("methods", {}) | asked
        methods = {label: setup.outline() for label, setup in setups.items()}
        by_claim = any(method.source.has_claims for method in methods.values())

        @cache
        def plan(label: str, has_answer: bool, has_evidence: bool) -> set[Hashable]:
            method = for_calls(methods[label]) if dataset.has_tools else methods[label]
            return method.planned_calls(has_answer=has_answer, has_evidence=has_evidence)

        for position, row in enumerate(dataset):
            kind = row.question.answer is not None, by_claim and has_evidence(row.question)
            kinds.add(kind)
            done, paid = set[str](), 0
            if (at := stored_at.get(position)) is not None:
                done = {label for label, result in store.results(at).items() if result.done}
                paid = sum(call.purpose not in INCIDENTAL for call in store.calls(at).values())
            if not done >= set(asked):
                needed = {c for label in {*done, *asked} for c in plan(label, *kind)}
                pending, calls = pending + 1, calls + max(0, len(needed) - paid)
    unwritten = set(styles) - {exemplars.PLAIN, *facts.get("exemplars", ())}
    per_row = {label: max(len(plan(label, *kind)) for kind in kinds) for label in asked}
    stops_early = any(setup.early_stop is not None for setup in setups.values())
    # Where a row has no evidence, an answer that is all small talk needs no samples.
    stops_early |= by_claim and not all(is_backed for _, is_backed in kinds)
    calls += shots * len(unwritten)
    return Forecast(len(dataset), pending, calls, per_row, stops_early)
