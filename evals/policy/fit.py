"""Fit a policy to labelled rows from any source, choosing among a run's methods."""

import logging
import os
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import ArrayLike

from howsure._core.policy import Contender, digest, rate
from howsure._core.tools import METHOD
from howsure._core.validate import tag
from howsure._policy import Policy
from howsure.evals._arrays import Floats, checked, conversations_of
from howsure.evals.metrics import expected_calibration_error
from howsure.evals.policy.calibrate import FOLDS, cross_calibrated, fit_calibration, held_out
from howsure.evals.policy.certify import Labelled

if TYPE_CHECKING:
    from howsure._estimator.estimator import Estimator
    from howsure.evals.runs import Run
    from howsure.review import Inbox

_AS_GOOD = 0.03
"""The coverage that is given up for a method with fewer calls."""

_logger = logging.getLogger("howsure")


def fit_policy(
    correct: "ArrayLike | Inbox | Run | str | os.PathLike[str] | Iterable[Mapping[str, Any]]",
    confidence: ArrayLike | None = None,
    max_error: float = 0.05,
    delta: float = 0.1,
    *,
    tool: str | None = None,
    method: str | Sequence[str] | None = None,
    field: str | None = None,
    estimator: "Estimator | None" = None,
    tool_calls: bool = False,
    groups: Iterable[Hashable] | None = None,
    version: str | None = None,
    encoding: str | None = None,
) -> Policy:
    """Certify a threshold, and calibrate the scores, on a random sample of labelled questions.

    Where no threshold can be certified, the policy accepts nothing, and `str(policy)` says why.

    Args:
        correct: Whether each answer is right. Or, with no `confidence`: an inbox that has recorded
            an agent, a run or its folder, a file with the columns `correct` and `confidence`, or
            dicts with those keys.
        confidence: Each answer's raw confidence; 0 where there was no answer.
        max_error: The share of accepted answers that may be wrong.
        delta: The chance, over the choice of rows, that the certificate is false.
        tool: For an inbox, the tool whose calls to certify. By default, the replies are.
        method: For a run, the labels to choose among; by default all. They share `delta`.
        field: The path of one field, to certify it alone. A gate then goes by its confidence.
        estimator: What gave the scores, so that the policy can refuse another. A run knows.
        tool_calls: Whether the rows are tool calls and not answers. A run knows.
        groups: For two lists, the conversation of each row. At most one turn of each counts.
        version: The `version` that an estimator must have, if the run or `estimator` has none.
        encoding: That of a file, as for `open_file`.

    Raises:
        ValueError: For a bad option or row, or a run that is unfinished or has no gold answers.
    """
    max_error, delta = rate("max_error", max_error), rate("delta", delta)
    if isinstance(confidence, Real):
        raise TypeError(f"confidence is a list; did you mean max_error={confidence}?")
    if hasattr(correct, "next_to_label"):  # `isinstance` would load SQLAlchemy for two lists too
        from howsure.evals.policy.inbox import from_inbox

        if confidence is not None or any((method, field, estimator, tool_calls, groups, version)):
            raise ValueError("an inbox records its own set-up: give only max_error, delta and tool")
        return from_inbox(cast("Inbox", correct), tool, max_error, delta)[0]
    if tool is not None:
        raise ValueError("tool chooses among the cases of an inbox, and these rows are not one")
    if confidence is not None:
        right, scores = checked(correct, confidence)  # type: ignore[arg-type]
        size = len(right)
        rows = Labelled(right, scores, np.zeros(size, dtype=bool), np.arange(size), size)
        source: Any = rows.independent(conversations_of(groups, size))
    elif groups is not None:
        raise ValueError("groups goes with two lists; give other rows a column conversation_id")
    else:
        source = correct
    candidates = _candidates(source, method, tag("field", field), estimator, encoding, tool_calls)
    level = delta / len(candidates)
    compared = [_compare(rows, max_error, level) for rows in candidates]
    if any(each.threshold for each in compared):
        place, short = compared.index(_cheapest_good(compared)), None
    else:
        gaps = [rows.shortfall(max_error, level) for rows in candidates]
        place, short = min(enumerate(gaps), key=lambda pair: pair[1].best_error or 1)

    rows, chosen = candidates[place], compared[place]
    right, scores = rows.right, rows.scores
    for warning in rows.warnings:
        _logger.warning("%s", warning)
    can_fold = len(right) >= FOLDS
    chances = cross_calibrated(right, scores) if can_fold else None
    return Policy(
        threshold=chosen.threshold,
        max_error=max_error,
        delta=delta,
        rows=len(right),
        coverage=chosen.coverage,
        held_out_coverage=_held_out_coverage(rows, max_error, level) if can_fold else None,
        raw_ece=expected_calibration_error(right, scores),
        calibrated_ece=None if chances is None else expected_calibration_error(right, chances),
        calibration=fit_calibration(right, scores),
        shortfall=short,
        method=rows.method,
        compared=tuple(compared) if len(compared) > 1 else (),
        existing_answers=rows.existing_answers,
        setup=_recorded(rows, tag("version", version)),
        field=field,
    )


def _recorded(rows: Labelled, version: str | None) -> dict[str, Any] | None:
    """Return the rows' set-up, or else the little that is known of it."""
    if not (rows.setup or rows.tool_calls or version):
        return None
    from howsure._estimator.setup import Setup

    setup = rows.setup or Setup(partial=True, method=METHOD if rows.tool_calls else "")
    if version and setup.version not in (None, version):
        raise ValueError(f"these rows were scored with version {setup.version!r}, not {version!r}")
    return replace(setup, version=version or setup.version, called=[*rows.called] or None).dump()


def _candidates(
    source: Any,
    method: str | Sequence[str] | None,
    field: str | None,
    estimator: object,
    encoding: str | None,
    tool_calls: bool,
) -> list[Labelled]:
    if isinstance(source, Labelled):
        rows = source
    else:  # two lists need none of these, which load LangChain
        from howsure.evals.policy.rows import from_records, from_run
        from howsure.evals.runs.run import Run, labels_among

        if isinstance(source, str | os.PathLike):
            if not (source := Path(source).expanduser()).exists():
                raise FileNotFoundError(f"there is no run or file at {source}")
            source = source if source.is_file() else Run.open(source)
        if isinstance(source, Run):
            if estimator is not None:
                raise ValueError("a run records its own set-up, so it takes no estimator")
            labels = labels_among(source, method or None)
            return _distinct(from_run(source, label, field) for label in labels)
        if field is not None:
            raise ValueError("field needs a run, or two lists with that field's own values")
        rows = from_records(source, encoding, tool_calls=tool_calls)
    if method is not None:
        raise ValueError("method chooses among a run's methods, and these rows are not a run")
    rows = replace(rows, tool_calls=tool_calls or rows.tool_calls)
    return [rows if estimator is None else _scored_by(estimator, rows)]


def _scored_by(estimator: object, rows: Labelled) -> Labelled:
    if rows.setup is not None:
        raise ValueError("these labels record their own set-up, so they take no estimator")
    from howsure._estimator.setup import describe_setup, versions_seen

    setup = describe_setup(estimator, tool_calls=rows.tool_calls)
    return replace(rows, setup=setup.with_versions(versions_seen(estimator)))


def _distinct(candidates: Iterable[Labelled]) -> list[Labelled]:
    """Keep the first of those that are one set-up by two names, as `cot` and `support` on a panel.

    They are one choice, so they take one share of `delta`.
    """
    kept: dict[str, Labelled] = {}
    for rows in candidates:
        unnamed = rows.setup and replace(rows.setup, method="").dump()
        kept.setdefault(digest([unnamed, rows.scores.tolist()]), rows)
    return list(kept.values())


def _compare(rows: Labelled, max_error: float, delta: float) -> Contender:
    threshold = rows.threshold(max_error, delta)
    coverage = _accepted(rows.scores, threshold) / len(rows.scores)
    method = rows.method or ""
    return Contender(method=method, threshold=threshold, coverage=coverage, calls=rows.calls)


def _cheapest_good(compared: Sequence[Contender]) -> Contender:
    enough = max(each.coverage for each in compared) - _AS_GOOD
    good = (each for each in compared if each.threshold and each.coverage >= enough)
    return min(good, key=lambda each: (each.calls, -each.coverage))


def _held_out_coverage(rows: Labelled, max_error: float, delta: float) -> float:
    return sum(
        _accepted(rows.scores[fold], rows.only(~fold).threshold(max_error, delta))
        for fold in held_out(rows.right, rows.scores)
    ) / len(rows.right)


def _accepted(scores: Floats, threshold: float | None) -> int:
    return 0 if threshold is None else int((scores >= threshold).sum())
