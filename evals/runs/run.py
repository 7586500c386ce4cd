"""A stored run, as reports and calibration read it."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from howsure._estimate import Estimate
from howsure._estimator.labels import split_labels
from howsure._estimator.setup import Setup
from howsure._model.description import Snippet
from howsure.evals.data import Row
from howsure.evals.data._grading import is_right
from howsure.evals.runs.exemplars import with_exemplars
from howsure.evals.runs.grades import Grade
from howsure.evals.runs.models import RunModels, as_asked
from howsure.evals.runs.rescore import Replay, replaying, write_rescored
from howsure.evals.runs.store import RunStore, Stored

UNFINISHED = "the run has not finished this row"
LAST_POLICY = "last-policy.json"


@dataclass(frozen=True)
class Result:
    """What a method made of a row.

    Attributes:
        row: The row.
        estimate: Its estimate, or `None` if the row failed or is unfinished.
        correct: Whether the answer is a gold one, or is marked as right. With no answer, or
            nothing to grade it by, it is not.
        error: Why there is no estimate.
        grade: For a record or the user's own comparison, the verdict that the run stored.
    """

    row: Row
    estimate: Estimate | None
    correct: bool
    error: str | None
    grade: Grade | None = field(default=None, repr=False)


class Run:
    """The rows, replies and results in a run's folder. It may be read while it is written.

    Attributes:
        path: The folder.
        name: The data set's name.
        model: The name of its first model.
        models: The name of each of its models, as labels write it.
        methods: The label of each method. With several models, it ends in those that it uses, as
            in `support@a+b`. A label without them then stands for the panel of the last command.
        metric: The data set's own metric.
        size: The number of rows planned.
        shots: The number of exemplars in each prompt.
    """

    def __init__(self, path: Path, facts: dict[str, Any]) -> None:
        self.path = path
        self.name: str = facts["data"]["name"]
        self.methods: list[str] = list(facts["methods"])
        self.metric: str = facts["data"]["metric"]
        self.size: int = facts["data"]["size"]
        self.shots: int = facts["shots"]
        self._facts, self._models = facts, RunModels.of(facts)
        self.model: str = self._models.first.description["name"]
        self.models: list[str] = list(self._models.members)
        self._rules: Mapping[str, Any] = {}  # known only to the process that made the run

    def __repr__(self) -> str:
        return f"Run({self.name!r}, model={self.model!r}, methods={self.methods}, size={self.size})"

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> Self:
        """Open a run's folder.

        Raises:
            FileNotFoundError: If there is no run there.
            ValueError: If it is something else, or has a newer format.
        """
        folder = Path(path).expanduser()
        with RunStore.read(folder) as store:
            return cls(folder, store.facts())

    def setup(self, method: str) -> dict[str, Any]:
        """Return a label's method and all its options, as arguments of `create_estimator`."""
        return deepcopy(with_exemplars(self._facts, stored_setup(self, method))).arguments(
            self._rules
        )

    def describe(self, method: str) -> dict[str, Any]:
        """Return what a policy records of a method, be it one of `methods` or one to rescore with.

        Raises:
            ValueError: If this version of howsure would not send the messages that the run did.
        """
        return scored_with(self, method).dump()

    def counts(self, method: str) -> dict[str, int]:
        """Count the rows that are `done`, have `lost` a call, have `failed` or are `unfinished`."""
        with RunStore.read(self.path) as store:
            counts = store.counts(self._known(method))
        return {**counts, "unfinished": self.size - sum(counts.values())}

    def results(self, method: str) -> Iterator[Result]:
        """Return a method's result for every row, in input order."""
        return self._results(self._known(method), None)

    def rescore(self, method: str, *, samples: int | None = None, **rules: Any) -> Iterator[Result]:
        """Put the stored replies through a method's graph again. No model is called.

        Args:
            method: Any label whose samples the run holds, be it one of `methods` or not.
            samples: Use only the first so many samples.
            **rules: `fields`, `key`, `compare` or `verify`, in place of all of the run's.

        Raises:
            ValueError: If the run does not hold the samples that the method needs.
        """
        method = self._models.find(method)
        return self._results(method, Replay(self._facts, method, samples, rules or self._rules))

    def save_rescored(
        self, out: str | os.PathLike[str], methods: str | Sequence[str] | None = None, **rules: Any
    ) -> "Run":
        """Rescore methods, by default the run's own, into a new run. This one is left as it is."""
        labels = labels_among(self, methods)
        rules = rules or dict(self._rules)
        replays = {label: Replay(self._facts, label, None, rules) for label in labels}
        with RunStore.read(self.path) as source, RunStore.write(Path(out).expanduser()) as target:
            if target.has_calls():
                raise ValueError(f"there is already a run at {out}; rescore into a new folder")
            write_rescored(source, target, replays)
        return Run.open(out)

    def _results(self, method: str, replay: Replay | None) -> Iterator[Result]:
        with RunStore.read(self.path) as store:
            for position in range(self.size):
                stored = store.results(position)
                row = store.row(position) if replay else _row(store, position, stored.get(method))
                found = replay.row(row, position, store) if replay else stored.get(method)
                yield _result(row, found)

    def _known(self, method: str) -> str:
        if (label := self._models.find(method)) not in self.methods:
            raise ValueError(f"the run has no method {method!r}; it has {', '.join(self.methods)}")
        return label


class RunStoppedError(RuntimeError):
    """A run stopped at its cap, in an outage or for a bad key. The same call goes on with it.

    Attributes:
        run: The run so far.
    """

    def __init__(self, reason: str, run: Run) -> None:
        super().__init__(f"stopped because {reason}. The run is kept in {run.path} and can resume")
        self.run = run


def stored_setup(run: Run, method: str) -> Setup:
    """Return the set-up of a method, be it one of the run's or one to rescore with."""
    label = run._models.find(method)
    setup: Setup | None = run._facts["methods"].get(label)
    return setup or Replay(run._facts, label, None).setup


def scored_with(run: Run, method: str) -> Setup:
    """Return that set-up with its models, as `Run.describe` does."""
    label, setup = run._models.find(method), stored_setup(run, method)
    asked = setup if setup.prompts else as_asked(run._facts, label, setup)
    if asked != run._models.worded(label, setup):
        raise ValueError(
            f"the run at {run.path} was made by a version of howsure that words the messages "
            f"of {label!r} otherwise; make a new run"
        )
    assembly = replaying(run._facts, label, setup)
    return Setup.of(assembly, tool_calls="tool_calls" in run._facts["data"])


def graded(run: Run, results: Iterable[Result]) -> Iterator[Result]:
    """Pass a run's results on. A row with no gold is an error, since it would count as wrong."""
    for result in results:
        if not result.row.gold and result.row.correct is None:
            raise ValueError(
                f"the run at {run.path} has rows with no gold answers, such as row "
                f"{result.row.id}; make one with howsure eval"
            )
        yield result


def labels_among(run: Run, methods: str | Sequence[str] | None) -> list[str]:
    """Return every label that some methods stand for, or else all of the run's."""
    return run.methods if methods is None else run._models.among(split_labels(methods))


def last_labels(run: Run) -> list[str]:
    """Return the labels of the command that has just been carried out."""
    return list(run._facts["asked"])


def sources_of(
    run: Run, label: str
) -> tuple[list[tuple[str, Snippet]], tuple[str, Snippet] | None]:
    """Return the name and the source of a label's models, and of the run's judge."""
    judge, source = run._facts["judge"], Snippet(*run._facts.get("judge_source") or ())
    members = [(member.name, member.source) for member in run._models.members_of(label)]
    return members, judge and (judge["name"], source)


def _row(store: RunStore, position: int, stored: Stored | None) -> Row:
    """Return a row. One that needs no grading can do without its class, as in the CLI."""
    try:
        return store.row(position)
    except LookupError:
        if stored and stored.estimate and not Grade.stored_in(stored.estimate):
            raise
        return store.row(position, typed=False)


def _result(row: Row, stored: Stored | None) -> Result:
    if stored is None or stored.estimate is None:
        return Result(row, None, False, stored.error if stored else UNFINISHED)
    kind = row.question.answer_type
    estimate = Estimate.from_json(stored.estimate, None if isinstance(kind, str) else kind)
    grade = Grade.stored_in(stored.estimate)
    if row.correct is not None:
        return Result(row, estimate, row.correct and estimate.answer is not None, None, grade)
    return Result(row, estimate, grade.correct if grade else is_right(row, estimate), None, grade)
