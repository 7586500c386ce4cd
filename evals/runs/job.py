"""Carry out a run."""

import asyncio
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn

from howsure._core.concurrency import run_to_end
from howsure._core.tools import tool_name
from howsure._estimator.estimator import Estimator
from howsure._estimator.setup import Setup, describe_rules, matching_of
from howsure._model.caller import Caller
from howsure._model.description import Description, Snippet
from howsure.evals.data import Dataset
from howsure.evals.runs import exemplars
from howsure.evals.runs.forecast import Forecast, count_calls
from howsure.evals.runs.grades import with_grade
from howsure.evals.runs.models import RunModels, check_same
from howsure.evals.runs.recording import Budget, Recorded, RowCalls
from howsure.evals.runs.store import RunStore, Stored, as_json
from howsure.graphs.parts import Assembly, Method
from howsure.nodes.node import aask
from howsure.nodes.scoring.matching import Matching

Connect = Callable[[str, Setup], tuple[Method, list[Caller], Caller | None]]
"""Returns a label's method, and the callers of its members and its judge."""

_WRITER_OPTIONS = ("seed", "prompts", "temperature")

Advance = Callable[[int], None]
"""Notes one more row, given the number of calls made so far."""

_SECONDS_BETWEEN_LINES = 10


@dataclass(frozen=True, kw_only=True)
class Job:
    """Methods to apply to a data set. `options` are those that the methods share.

    `models` has spelt the labels of the `setups`.
    `rules` has the user's functions and `fields`, of which a run stores a description.
    """

    folder: Path
    dataset: Dataset
    limit: int | None
    models: RunModels
    setups: Mapping[str, Setup]
    connect: Connect
    judge: Description | None = None
    judge_source: Snippet | None = None
    options: Mapping[str, Any]
    rules: Mapping[str, Any]
    shots: int
    concurrency: int
    max_calls: int | None
    progress: bool

    def __post_init__(self) -> None:
        if self.shots and self.dataset.has_tools:
            raise ValueError("a request with tools is sent as it is, so it takes no shots")
        for label, setup in self.setups.items():  # a bad option shows before anything is written
            method = self._assemble(label, setup).method
            if method.source.has_claims:
                self._check_rows(method)
            if self.dataset.has_tools and (fields := method.fields_for_calls).rules:
                tools = {tool_name(t): t for row in self.dataset for t in row.question.tools or ()}
                fields.check_tools(list(tools.values()), are_all=True)

    @property
    def labels(self) -> list[str]:
        """The label of each method."""
        return list(self.setups)

    def describe(self, label: str) -> Setup:
        """Return a method's set-up, as a policy records it."""
        assembly = self._assemble(label, self.setups[label])
        return Setup.of(assembly, tool_calls=self.dataset.has_tools)

    def method(self, label: str) -> Method:
        """Return the method that a label stands for."""
        return self.connect(label, self.setups[label])[0]

    def forecast(self) -> Forecast:
        """Count the calls that are still to be made. Nothing is called or written."""
        return count_calls(
            self.folder, self.dataset, self._facts, shots=self.shots, styles=self._styles
        )

    def carry_out(self, store: RunStore) -> str | None:
        """Do the rows that are not done, and return why the run stopped early, if it did."""
        self._begin(store)
        pending, size = store.pending(self.labels), len(self.dataset)
        budget = Budget(store, self.concurrency, self.max_calls)
        with show_progress(size - len(pending), size, enabled=self.progress) as advance:
            run_to_end(self._work(store, budget, iter(pending), advance))
        return budget.stopped

    def _check_rows(self, method: Method) -> None:
        """Refuse what `claims` could not score, before any call is paid for."""
        if self.shots:
            raise ValueError("shots do not apply to 'claims', which checks sentences of text")
        for row in self.dataset:
            try:
                method.complete(row.question)
            except ValueError as error:
                raise ValueError(f"row {row.id}: {error}") from None

    def _assemble(self, label: str, setup: Setup, budget: Budget | None = None) -> Assembly:
        """Join a set-up to its models. Without a budget it can be described, but makes no call."""
        method, members, judge = self.connect(label, setup)
        recorded = partial(Recorded, budget=budget)
        members = list(map(recorded, members, method.settings.panel.members))
        return Assembly.of(method, members, judge and recorded(judge))

    @cached_property
    def _styles(self) -> list[str]:
        styles = map(exemplars.style_of, self.setups.values() if self.shots else ())
        return list(dict.fromkeys(styles))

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
            "members": list(self.models.members.values()),
            "given": self.models.given,
            "asked": self.labels,
            "judge_source": self.judge_source,
            "judge": self.judge,
            "seed": self.options.get("seed"),
            "version": self.options.get("version"),
            "shots": self.shots,
            "options": as_json(dict(self.options)),
            "rules": describe_rules(self.rules),
            "methods": {label: self.models.worded(label, s) for label, s in self.setups.items()},
        }

    def _begin(self, store: RunStore) -> None:
        with store.transaction():
            if store.has_calls():
                if not RunModels.of(store.facts()).members.keys() <= self.models.members.keys():
                    raise ValueError(f"another process has changed the run at {self.folder}")
                store.spread(check_same(store, self.folder, self._facts, self.dataset))
            else:
                store.clear()  # nothing was paid for, so any setting may still change
            methods = store.facts().get("methods", {}) | self._facts["methods"]
            store.put_rows(self.dataset)
            store.put_facts(**self._facts | {"methods": methods})

    async def _work(
        self, store: RunStore, budget: Budget, pending: Iterator[int], advance: Advance
    ) -> None:
        await self._choose_exemplars(store, budget)
        facts, matching = store.facts(), matching_of(self.rules)
        estimators = {
            label: Estimator(self._assemble(label, exemplars.with_exemplars(facts, setup), budget))
            for label, setup in self.setups.items()
        }

        async def worker() -> None:
            while not budget.stopped and (position := next(pending, None)) is not None:
                if await _do_row(position, estimators, store, budget, matching):
                    advance(budget.made)
                await asyncio.sleep(0)

        try:
            async with asyncio.TaskGroup() as group:
                for _ in range(self.concurrency):
                    group.create_task(worker())
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None

    async def _choose_exemplars(self, store: RunStore, budget: Budget) -> None:
        chosen = store.facts().get("exemplars", {})
        for style in [style for style in self._styles if style not in chosen]:
            candidates = list(self.dataset.exemplars(self.shots * exemplars.TRIES_PER_SHOT))
            if style == exemplars.PLAIN:
                examples = [exemplars.example_of(row) for row in candidates[: self.shots]]
            else:
                shared = {k: v for k, v in self.options.items() if k in _WRITER_OPTIONS}
                label = f"{style}@{self.models.given[0]}"
                setup = self.models.setups([label], shared, {})[label]
                writer = Estimator(self._assemble(label, setup, budget))
                examples = await exemplars.write_exemplars(
                    writer, candidates, self.shots, store, budget
                )
            if budget.stopped:
                return
            chosen[style] = examples
            store.put_facts(exemplars=chosen)


async def _do_row(
    position: int,
    estimators: Mapping[str, Estimator],
    store: RunStore,
    budget: Budget,
    matching: Matching,
) -> bool:
    """Apply one method after another, so that each finds the calls of those before it.

    Return whether all were applied. One whose calls a stop has refused leaves no result.
    """
    row, stored = store.row(position), store.results(position)
    row_calls = RowCalls(position, store.calls(position))
    failures: list[str] = []
    for label, estimator in estimators.items():
        if label in stored and stored[label].done:
            continue
        estimate = await row_calls.attempt(estimator, row.question)
        if row_calls.missing:
            return False
        failures += row_calls.failures
        error = row_calls.failures[0] if row_calls.failures else None
        text = None
        if estimate is not None and not (error and estimate.answer is None):
            text = await aask(with_grade(row, estimate, matching))
        store.put_result(position, label, Stored(text, error, done=error is None))
    row_calls.failures = failures
    budget.close_row(row_calls)
    return True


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
