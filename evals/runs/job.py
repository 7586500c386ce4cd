"""Carry out a run."""

import asyncio
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn
from typing_extensions import override

from howsure._core.threads import run_to_end
from howsure._estimator.estimator import Estimator
from howsure._estimator.factory import connect_all
from howsure._estimator.setup import describe_assembly
from howsure._model.caller import Caller
from howsure._model.description import describe_model
from howsure._model.snippet import Snippet
from howsure._model.wrappers import Model
from howsure.evals.data import Dataset, Row
from howsure.evals.runs import exemplars
from howsure.evals.runs.forecast import Forecast, count_calls
from howsure.evals.runs.grades import with_grade
from howsure.evals.runs.models import Roster
from howsure.evals.runs.recording import Ledger, Meter, Recorder
from howsure.evals.runs.setups import (
    Setup,
    chain_setup,
    describe_rules,
    is_by_claim,
    matching_of,
    method_of,
    resolve_setups,
    wording_of,
)
from howsure.evals.runs.store import RunStore, Stored, as_json, check_same
from howsure.graphs.assembly import Assembly
from howsure.graphs.chain import CHAIN
from howsure.graphs.parts import Method
from howsure.nodes.scoring.functions import aask
from howsure.nodes.scoring.matching import Matching

_WRITER_OPTIONS = ("seed", "prompts", "temperature")

Advance = Callable[[int], None]
"""Notes one more row, given the number of calls made so far."""

_SECONDS_BETWEEN_LINES = 10


@dataclass(frozen=True, kw_only=True)
class Job:
    """Methods to apply to a data set. `options` are those that the methods share.

    `models` are those of the command, by their names in `roster`, which has spelt the `labels`.
    `rules` has the user's functions and `fields`, of which a run stores a description.
    """

    folder: Path
    dataset: Dataset
    limit: int | None
    roster: Roster
    models: Mapping[str, Model]
    judge: Model | None
    judge_source: Snippet | None
    labels: Sequence[str]
    options: Mapping[str, Any]
    rules: Mapping[str, Any]
    shots: int
    concurrency: int
    prompt_cache: str
    timeout: float | Literal["auto"] | None
    max_wait: float
    max_calls: int | None
    progress: bool

    def __post_init__(self) -> None:
        if self.shots and self.dataset.has_tools:
            raise ValueError("a request with tools is sent as it is, so it takes no shots")
        for label, setup in self._setups.items():  # a bad option shows before anything is written
            method = self._assemble(label, setup).method
            if is_by_claim(setup["method"]):
                self._check_rows(method)

    def describe(self, label: str) -> dict[str, Any]:
        """Return a method's set-up, as a policy records it."""
        assembly = self._assemble(label, self._setups[label])
        return describe_assembly(assembly, tool_calls=self.dataset.has_tools)

    def method(self, label: str) -> Method:
        """Return the method that a label stands for."""
        return self._connect(label, self._setups[label])[0]

    def forecast(self) -> Forecast:
        """Count the calls that are still to be made. Nothing is called or written."""
        return count_calls(
            self.folder, self.dataset, self._facts, shots=self.shots, styles=self._styles
        )

    def carry_out(self, store: RunStore) -> str | None:
        """Do the rows that are not done, and return why the run stopped early, if it did."""
        self._begin(store)
        pending, size = store.pending(self.labels), len(self.dataset)
        meter = Meter(store, self.concurrency, self.max_calls)
        with show_progress(size - len(pending), size, enabled=self.progress) as advance:
            run_to_end(self._work(store, meter, iter(pending), advance))
        return meter.stopped

    def _check_rows(self, method: Method) -> None:
        """Refuse what `claims` could not score, before any call is paid for."""
        if self.shots:
            raise ValueError("shots do not apply to 'claims', which checks sentences of text")
        for row in self.dataset:
            try:
                method.complete(row.question)
            except ValueError as error:
                raise ValueError(f"row {row.id}: {error}") from None

    def _assemble(self, label: str, setup: Setup, meter: Meter | None = None) -> Assembly:
        """Join a set-up to its models, through the meter if there is one."""

        def recorded(caller: Caller, key: str = "") -> Caller:
            return Recorder(caller, meter, key) if meter else caller

        method, members, judge = self._connect(label, setup)
        members = list(map(recorded, members, method.settings.panel.members))
        return Assembly.of(method, members, judge and recorded(judge))

    def _connect(self, label: str, setup: Setup) -> tuple[Method, list[Caller], Caller | None]:
        names = [member.name for member in self.roster.members_of(label)]
        if absent := [name for name in names if name not in self.models]:
            raise ValueError(f"{label!r} needs {absent[0]}, which is not among the models given")
        method = method_of(
            setup, self.rules, concurrency=self.concurrency, prompt_cache=self.prompt_cache
        )
        models = [self.models[name] for name in names]
        return method, *connect_all(method, models, self.judge, self.timeout, self.max_wait)

    @cached_property
    def _setups(self) -> dict[str, Setup]:
        return resolve_setups(self.labels, self.options, self.roster, self.rules)

    @cached_property
    def _styles(self) -> list[str]:
        styles = map(exemplars.style_of, self._setups.values() if self.shots else ())
        return list(dict.fromkeys(styles))

    @cached_property
    def _candidates(self) -> list[Row]:
        most = self.shots * exemplars.TRIES_PER_SHOT
        return list(self.dataset.exemplars(most))

    @cached_property
    def _facts(self) -> dict[str, Any]:
        data = self.dataset
        return {
            "data": {
                "name": data.name,
                "metric": data.metric,
                "size": len(data),
                "limit": self.limit,
                "fingerprint": data.fingerprint,
                **({"tool_calls": True} if data.has_tools else {}),
            },
            "model": self.roster.first.description,
            "members": list(self.roster.members.values()),
            "given": self.roster.given,
            "asked": self.labels,
            "judge_source": self.judge_source,
            "judge": self.judge and describe_model(self.judge),
            "seed": self.options.get("seed"),
            "version": self.options.get("version"),
            "shots": self.shots,
            "options": as_json(dict(self.options)),
            "rules": describe_rules(self.rules),
            "methods": self._setups,
            "wording": {
                label: wording_of(setup, self.roster.members_of(label))
                for label, setup in self._setups.items()
            },
        }

    def _begin(self, store: RunStore) -> None:
        with store.transaction():
            if store.has_calls():
                if not Roster.of(store.facts()).members.keys() <= self.roster.members.keys():
                    raise ValueError(f"another process has changed the run at {self.folder}")
                store.spread(check_same(store, self.folder, self._facts, self.dataset))
            else:
                store.clear()  # nothing was paid for, so a mistyped model binds nobody
            old = store.facts()
            store.put_rows(self.dataset)
            added = {name: old.get(name, {}) | self._facts[name] for name in ("methods", "wording")}
            store.put_facts(**self._facts | added)

    async def _work(
        self, store: RunStore, meter: Meter, pending: Iterator[int], advance: Advance
    ) -> None:
        await self._choose_exemplars(store, meter)
        facts, matching = store.facts(), matching_of(self.rules)
        estimators = {
            label: Estimator(self._assemble(label, exemplars.with_exemplars(facts, setup), meter))
            for label, setup in self._setups.items()
        }

        async def worker() -> None:
            while not meter.stopped and (position := next(pending, None)) is not None:
                if await _do_row(position, estimators, store, meter, matching):
                    advance(meter.made)
                await asyncio.sleep(0)

        try:
            async with asyncio.TaskGroup() as group:
                for _ in range(self.concurrency):
                    group.create_task(worker())
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None

    async def _choose_exemplars(self, store: RunStore, meter: Meter) -> None:
        chosen = store.facts().get("exemplars", {})
        for style in [style for style in self._styles if style not in chosen]:
            if style == exemplars.PLAIN:
                examples = [exemplars.example_of(row) for row in self._candidates[: self.shots]]
            else:
                shared = {k: v for k, v in self.options.items() if k in _WRITER_OPTIONS}
                label = f"{style}@{self.roster.given[0]}"
                setup = resolve_setups([label], shared, self.roster)[label]
                writer = Estimator(self._assemble(label, setup, meter))
                examples = await exemplars.write_exemplars(
                    writer, self._candidates, self.shots, store, meter
                )
            if meter.stopped:
                return
            chosen[style] = examples
            store.put_facts(exemplars=chosen)


async def _do_row(
    position: int,
    estimators: Mapping[str, Estimator],
    store: RunStore,
    meter: Meter,
    matching: Matching,
) -> bool:
    """Apply the methods in turn, so that each finds the calls of those before it.

    Returns:
        Whether all had their turn. One whose calls a stop turned away leaves no result.
    """
    row, stored = store.row(position), store.results(position)
    ledger = Ledger(position, store.calls(position))
    failures: list[str] = []
    for label, estimator in estimators.items():
        if label in stored and stored[label].done:
            continue
        estimate = await ledger.attempt(estimator, row.question)
        if ledger.missing:
            return False
        failures += ledger.failures
        error = ledger.failures[0] if ledger.failures else None
        has_failed = estimate is None or (error and estimate.answer is None)
        text = (
            None
            if has_failed or estimate is None
            else await aask(with_grade(row, estimate, matching))
        )
        store.put_result(position, label, Stored(text, error, done=error is None))
    ledger.failures = failures
    meter.close_row(ledger)
    return True


@dataclass(frozen=True, kw_only=True)
class ChainJob(Job):
    """Its one method is what `with_confidence` has put together."""

    assembly: Assembly

    @override
    def _connect(self, label: str, setup: Setup) -> tuple[Method, list[Caller], None]:
        return self.assembly.method, [self.assembly.caller], None

    @cached_property
    def _setups(self) -> dict[str, Setup]:
        return {CHAIN: chain_setup(self.assembly.method)}


@contextmanager
def show_progress(done: int, total: int, *, enabled: bool) -> Iterator[Advance]:
    """Draw a bar on a terminal, and write a line now and then anywhere else."""
    console = Console(stderr=True, quiet=not enabled, highlight=False)
    columns = TextColumn("{task.description}"), BarColumn(), TimeElapsedColumn()
    has_bar = enabled and (console.is_terminal or console.is_jupyter)
    bar = Progress(*columns, TimeRemainingColumn(), console=console, disable=not has_bar)
    task = bar.add_task(f"{done} of {total} rows", total=total, completed=done)
    written = time.monotonic()

    def advance(calls: int) -> None:
        nonlocal done, written
        done += 1
        line = f"{done} of {total} rows, {calls} calls made"
        if has_bar:
            bar.update(task, description=line, completed=done)
        elif done == total or time.monotonic() - written > _SECONDS_BETWEEN_LINES:
            written = time.monotonic()
            console.print(line)

    if has_bar:
        with bar:
            yield advance
    else:
        console.print(f"{done} of {total} rows")
        yield advance
