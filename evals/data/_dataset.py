"""A row, and the rows of a source that are scored or kept as exemplars."""

import json
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from hashlib import sha256
from heapq import nsmallest
from itertools import islice
from typing import Any, Self

from howsure._question import Question, dump_question


@dataclass(frozen=True)
class Row:
    """One question of a data set.

    Attributes:
        id: Unique within the data set.
        question: All that the model may see.
        gold: The accepted answers, typed and JSON-able; empty if there are none.
        columns: All of the input row's columns, in order.
        gold_units: The unit of each gold number; empty if none has one.
        correct: Whether the question's existing answer is right, where the file says so. It goes
            before the gold.
    """

    id: str
    question: Question
    gold: tuple[Any, ...] = ()
    columns: Mapping[str, Any] = field(default_factory=dict)
    gold_units: tuple[str | None, ...] = ()
    correct: bool | None = None


RowFactory = Callable[[], Iterable[Row]]


@dataclass(frozen=True)
class Dataset:
    """The rows to score. Each iteration streams them anew, in the order of their source.

    Attributes:
        name: The benchmark's name, or the file's.
        columns: The names of the input's columns, in order.
        metric: What to pass to `task_metrics`.
        reading: For a file, a line that says which columns are used for what.
    """

    name: str
    columns: list[str]
    metric: str
    _source: RowFactory = field(repr=False)
    _scored: Collection[int] = field(repr=False)
    _seed: int = field(default=0, repr=False)
    _training: RowFactory = field(default=tuple, repr=False)
    reading: str = ""

    def __len__(self) -> int:
        return len(self._scored)

    def __iter__(self) -> Iterator[Row]:
        rows = (row for position, row in enumerate(self._source()) if position in self._scored)
        return islice(rows, len(self))

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the questions and their gold, in order. Other columns do not count."""
        digest = sha256()
        for row in self:
            content = [dump_question(row.question), row.gold]
            digest.update(json.dumps(content, sort_keys=True).encode())
        return digest.hexdigest()

    @cached_property
    def has_tools(self) -> bool:
        """Whether the rows ask for tool calls. A file's rows all do, or none does."""
        return any(row.question.tools for row in islice(self, 1))

    def draw(self, count: int, seed: int) -> list[Row]:
        """Return a random sample in random order. A smaller one of that seed is its beginning."""
        ranked = nsmallest(count, enumerate(self), key=lambda pair: _rank(seed, pair[0]))
        return [row for _, row in ranked]

    def of(self, rows: Collection[Row]) -> Self:
        """Return a data set of this name and these columns that has other rows."""
        return replace(self, _source=lambda: rows, _scored=range(len(rows)))

    def exemplars(self, count: int) -> Iterator[Row]:
        """Yield up to `count` rows with gold that ask nothing that a scored row asks.

        The training split comes first, then the rows that are not scored, each in seeded order.
        Where there are too few, `reserve` sets some aside.
        """
        unscored = (row for at, row in enumerate(self._source()) if at not in self._scored)
        found: dict[str, Row] = {}
        for pool in (self._training(), unscored):
            with_gold = (row for row in pool if row.gold)
            # More than are wanted, since some may prove to repeat a scored row.
            for row in nsmallest(2 * count + 20, with_gold, key=lambda r: _rank(self._seed, r.id)):
                found.setdefault(_asked(row), row)
        for row in self:
            found.pop(_asked(row), None)
        for row in islice(found.values(), count):
            yield replace(row, question=row.question.model_copy(update={"answer": None}))

    def reserve(self, count: int) -> Self:
        """Return this data set, less as many rows as it takes to have `count` exemplars.

        Raises:
            ValueError: If no row would be left to score.
        """
        kept = self
        while lacking := count - sum(1 for _ in kept.exemplars(count)):
            if lacking >= len(kept):
                raise ValueError(
                    f"{self.name} has too few rows to set {count} aside as exemplars "
                    "and score the rest"
                )
            taken = nsmallest(lacking, kept._scored, key=lambda at: _rank(self._seed, f"-{at}"))
            kept = replace(kept, _scored=frozenset(kept._scored).difference(taken))
        return kept


def select(total: int, limit: int | None, seed: int | None) -> Collection[int]:
    """Return the positions to score. A seeded sample holds every smaller one of that seed."""
    if limit is not None and (not isinstance(limit, int) or limit < 1):
        raise ValueError(f"limit must be a whole number of at least 1, not {limit!r}")
    if limit is None or limit >= total:
        return range(total)
    if seed is None:
        return range(limit)
    return frozenset(nsmallest(limit, range(total), key=lambda at: _rank(seed, at)))


def _rank(seed: int, name: object) -> bytes:
    return sha256(f"{seed}:{name}".encode()).digest()


def _asked(row: Row) -> str:
    question = row.question
    parts = [question.text, *question.context, *sorted(map(str, question.choices or []))]
    return " ".join(" ".join(parts).casefold().split())
