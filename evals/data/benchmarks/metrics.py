"""The metrics by which each benchmark is customarily reported."""

from collections.abc import Callable, Iterable, Sequence, Set
from functools import partial
from statistics import fmean
from typing import Any

from howsure.evals.data._dataset import Row
from howsure.evals.data._grading import is_correct

Graded = list[tuple[Row, Any]]


def task_metrics(metric: str, rows: Sequence[Row], answers: Sequence[Any]) -> dict[str, float]:
    """Return the accuracy, and the other figures that go with a data set's `metric`, in [0, 1].

    An answer of `None` counts as wrong. A macro average covers the classes that occur in the gold
    or in the answers. An F1 with nothing to find and nothing found is 1.

    Raises:
        ValueError: If the metric is unknown, or there is not one answer for each of some rows.
    """
    if metric not in _METRICS:
        raise ValueError(f"unknown metric {metric!r}; use one of {', '.join(_METRICS)}")
    if not rows or len(rows) != len(answers):
        raise ValueError(f"need rows and one answer each, not {len(rows)} and {len(answers)}")
    if ungraded := [row.id for row in rows if not row.gold]:
        raise ValueError(f"row {ungraded[0]} has no gold answer")
    graded = list(zip(rows, answers, strict=True))
    right = sum(is_correct(row.question, answer, row.gold) for row, answer in graded)
    return {"accuracy": right / len(rows), **_METRICS[metric](graded)}


def bio_tags(tokens: Sequence[str], spans: Sequence[str]) -> list[str]:
    """Tag every occurrence of each span, longer spans first."""
    folded, tags = [token.casefold() for token in tokens], ["O"] * len(tokens)
    for span in sorted((span.casefold().split() for span in spans), key=lambda s: (-len(s), s)):
        for start in range(len(tokens)):
            place = slice(start, start + len(span))
            if folded[place] == span and set(tags[place]) == {"O"}:
                tags[place] = ["B"] + ["I"] * (len(span) - 1)
    return tags


def _f1(pairs: Iterable[tuple[Set[Any], Set[Any]]]) -> float:
    """Return the F1 of all rows together. Each has a set of gold items and a set of given ones."""
    found = total = 0
    for truth, given in pairs:
        found, total = found + len(truth & given), total + len(truth) + len(given)
    return 2 * found / total if total else 1.0


def _binary(graded: Graded) -> dict[str, float]:
    said = ((row.gold[0], not row.gold[0] if answer is None else answer) for row, answer in graded)
    return {"f1": _f1(({truth} & {True}, {given} & {True}) for truth, given in said)}


def _bio(graded: Graded) -> dict[str, float]:
    def tagged(row: Row, answer: Any) -> set[tuple[int, str]]:
        tokens = " ".join(row.question.context).split()
        # Silence must not pass for the right answer to a sentence with no entity.
        spans = tokens[:1] if answer is None and not row.gold[0] else answer or []
        return {(at, tag) for at, tag in enumerate(bio_tags(tokens, spans)) if tag != "O"}

    # An answer names spans, not places, so the gold spans are placed in the same way.
    return {"micro_f1": _f1((tagged(row, row.gold[0]), tagged(row, a)) for row, a in graded)}


def _classes(graded: Graded, *, none_is_class: bool = False) -> dict[str, float]:
    def named(answer: Any) -> Set[str | None]:
        if not isinstance(answer, list | tuple):
            return {None if answer is None else str(answer)}
        return set(map(str, answer)) or ({""} if none_is_class else set())

    pairs = [(named(row.gold[0]), named(answer)) for row, answer in graded]
    # No answer is a wrong guess of no class, so it costs precision in the micro average only.
    classes = {name for truth, given in pairs for name in truth | given} - {None}
    each = [_f1((truth & {name}, given & {name}) for truth, given in pairs) for name in classes]
    return {"micro_f1": _f1(pairs), "macro_f1": fmean(each or [_f1(pairs)])}


_METRICS: dict[str, Callable[[Graded], dict[str, float]]] = {
    "accuracy": lambda graded: {},
    "binary-f1": _binary,
    "bio-f1": _bio,
    "class-f1": _classes,
    "class-f1-with-none": partial(_classes, none_is_class=True),
}
