"""The labels of a sample. Their file is their only store, and is rewritten whole at each one."""

import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from howsure._core.estimate import every_call, versions_of
from howsure._core.policy import digest
from howsure._estimate import Estimate
from howsure._estimator.setup import Setup, kind_of
from howsure._question import Question
from howsure.evals.data import Row, write_rows
from howsure.evals.data.files.exports import NOTES, is_labelled
from howsure.evals.labels.lines import (
    COLUMNS,
    Earlier,
    Known,
    Label,
    cells_of,
    decided,
    graded,
    read_labels,
    with_unit,
)
from howsure.evals.runs.store import RunStore, Stored


class Progress(NamedTuple):
    """How far a sample is labelled. It hides how many are right: to stop on that would bias it.

    Attributes:
        size: The rows in the sample.
        done: Those that are labelled or skipped.
        reused: Those of them that earlier labels or gold have graded.
        skipped: The place of each that a person has skipped, from 0.
        next: The first place that is still to ask, or `None` if there is none.
    """

    size: int
    done: int
    reused: int
    skipped: Sequence[int]
    next: int | None

    @property
    def is_complete(self) -> bool:
        """Whether every row is marked as right or wrong."""
        return self.next is None and not self.skipped


class ChangedError(ValueError):
    """The row is no longer the one that the person saw."""

    def __init__(self) -> None:
        super().__init__("this row has changed since you saw it")


class LabelFile:
    """A sample in the order that it was drawn, of which the file always holds the first rows.

    So the file is a random sample wherever the work stops. Threads may share it.

    Args:
        out: The labelled file, which need not exist yet.
        rows: The sample.
        folder: The run that scores it, in the same order.
        scoring: The `seed`, `method` and `setup` of each label.
        earlier: What need not be asked again.
    """

    def __init__(
        self,
        out: Path,
        rows: Sequence[Row],
        folder: Path,
        scoring: Mapping[str, Any],
        earlier: Earlier,
    ) -> None:
        self.out = out
        self._rows, self._folder, self._scoring, self._earlier = rows, folder, scoring, earlier
        self._lock = threading.RLock()
        self._labels: list[Label] = []
        self._stamp: tuple[int, int] | None = None
        self._is_regraded = False
        self._load()

    def question(self, place: int) -> Question:
        """Return a row's question."""
        return self._rows[place].question

    def progress(self) -> Progress:
        """Say how far the work is."""
        with self._lock:
            labels = list(self._labels)
        size = len(self._rows)
        waiting = [place for place, label in enumerate(labels) if label.by is None]
        return Progress(
            size=size,
            done=len(labels) - len(waiting),
            reused=sum(label.by == "gold" for label in labels),
            skipped=[place for place, label in enumerate(labels) if label.is_skipped],
            next=min([*waiting, *range(len(labels), size)], default=None),
        )

    def label(self, place: int) -> Label | None:
        """Return a row's label, or for the first row beyond them a blank one if it is scored."""
        with self._lock:
            if place != len(self._labels):
                return self._labels[place] if place < len(self._labels) else None
            return self._scored(place)

    def before(self, place: int) -> int | None:
        """Return the nearest earlier row that a person has seen."""
        with self._lock:
            seen = [at for at, label in enumerate(self._labels[:place]) if label.by == "person"]
        return seen[-1] if seen else None

    def mark(self, place: int, seen: str, correct: bool | None, better: Any = None) -> None:
        """Store a person's decision, which is `None` for a skip, and any correction.

        Raises:
            ChangedError: If `seen` is not the `seal` of the row's label.
            OSError: If the file cannot be written. Nothing has then changed.
        """
        with self._lock:
            self._load()
            if (label := self.label(place)) is None or seal(label) != seen:
                raise ChangedError
            known = self._earlier.about(self._rows[place])
            known += [Known(label.gold)] if label.by is None else []
            labels = list(self._labels)
            labels[place : place + 1] = [
                decided(label, self.question(place), known, correct, better)
            ]
            self._save(labels)

    def advance(self) -> None:
        """Take in the next rows, for as long as they are scored and need no person."""
        with self._lock:
            self._load()
            self._save(list(self._labels))

    def settle(self) -> None:
        """Bring each label up to its latest result: calls that had failed may have been made."""
        with self._lock:
            self._load()
            self._save([self._settled(place, old) for place, old in enumerate(self._labels)])

    def _settled(self, place: int, old: Label) -> Label:
        if (new := self._scored(place)) is None:
            return old
        if new.answer == old.answer:
            scoring = ("confidence", "has_failed", "failed_models", "versions")
            return old.model_copy(update={name: getattr(new, name) for name in scoring})
        new = new.model_copy(update={"added": old.added})
        own = graded(new, self.question(place), [Known.of(old)])
        return own if old.gold or own.by else new

    def _scored(self, place: int) -> Label | None:
        """Return a row with its result, graded if it can be."""
        stored = None
        with suppress(FileNotFoundError), RunStore.read(self._folder) as store:
            stored = store.results(place).get(self._scoring["method"])
        if stored is None or place >= len(self._rows):
            return None
        row = self._rows[place]
        label = Label(
            id=row.id,
            place=place,
            sample=len(self._rows),
            cells=cells_of(row.question),
            kind=kind_of(row.question.answer_type, None)[0],
            columns=dict(
                row.columns[NOTES]["columns"] if is_labelled(row.columns) else row.columns
            ),
            **_result(row.question, stored),
            **self._scoring,
        )
        return graded(label, row.question, self._earlier.about(row))

    def _save(self, labels: list[Label]) -> None:
        while (label := self._scored(len(labels))) and label.by:
            labels.append(label)
        if labels != self._labels or self._is_regraded:
            added = dict.fromkeys(name for label in labels for name in label.added)
            write_rows(self.out, [*COLUMNS, *added], (label.written() for label in labels))
            self._labels, self._stamp, self._is_regraded = labels, self._stat(), False

    def _load(self) -> None:
        """Read the file if it is not as it was left, so that an edit made there is kept."""
        if (stamp := self._stat()) is None or stamp == self._stamp:
            return
        try:
            labels = read_labels(self.out)
        except ValueError as error:
            raise ValueError(f"{error}. It is left as it is; write to another file") from None
        self._check(labels)
        self._is_regraded = any(label.is_edited for label in labels)
        self._labels = [
            graded(label, self.question(place), [Known.of(label)]) if label.is_edited else label
            for place, label in enumerate(labels)
        ]
        self._stamp = stamp

    def _check(self, labels: Sequence[Label]) -> None:
        out, setup = self.out, Setup.load(self._scoring["setup"])
        for label in labels:
            if label.seed != self._scoring["seed"]:
                raise refusal(out, f"{out} was drawn with --seed {label.seed}")
            if changes := "; ".join(Setup.load(label.setup).differences(setup)):
                raise refusal(out, f"{out} was scored with other settings: {changes}")
        for place, (label, row) in enumerate(zip(labels, self._rows, strict=False)):
            if label.cells != cells_of(row.question):
                raise refusal(
                    out,
                    f"line {place + 1} of {out} is not the row that this sample has there, so one "
                    "of the two files, or an option for reading it, has changed",
                )
        if len(labels) > len(self._rows):
            raise ValueError(
                f"{self.out} has {len(labels)} rows already, and the sample only {len(self._rows)}"
            )

    def _stat(self) -> tuple[int, int] | None:
        with suppress(FileNotFoundError):
            found = self.out.stat()
            return found.st_mtime_ns, found.st_size
        return None


def refusal(out: Path, reason: str) -> ValueError:
    """Return the error for a command that cannot go on with the work that an output holds."""
    reuse = f", with --reuse {out} to carry its labels over" if out.exists() else ""
    return ValueError(f"{reason}. Go back to that, or give another --out{reuse}")


def seal(label: Label) -> str:
    """Return a digest of what a person sees of a row."""
    return digest([label.cells, label.answer])


def _result(question: Question, stored: Stored) -> dict[str, Any]:
    """Return a label's fields for a result. An existing answer is labelled as it was written."""
    given = cells_of(question).get("answer")
    if stored.estimate is None:
        return {"answer": given, "confidence": 0.0, "has_failed": True}
    estimate = Estimate.from_json(stored.estimate)
    units = (sample.unit for sample in estimate.samples if sample.index in estimate.agreeing)
    own = with_unit(question, estimate.answer, next(filter(None, units), None))
    calls = every_call(estimate.samples, estimate.calls)
    return {
        "answer": given if isinstance(given, str) or own is None else own,
        "confidence": estimate.confidence if estimate.is_backed else 0.0,
        "failed_models": sorted({str(call.model) for call in calls if call.fault == "failed"}),
        "versions": sorted(versions_of(calls)),
    }
