"""`evaluate` and `score`."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Unpack, overload

from howsure._core.policy import Policy
from howsure._estimator.setup_checks import check_answers, check_question, refuse_other
from howsure._model.connect import Models
from howsure.evals.data import Dataset
from howsure.evals.runs import output
from howsure.evals.runs.forecast import Forecast
from howsure.evals.runs.job import Job
from howsure.evals.runs.options import Options, Where
from howsure.evals.runs.planning import plan
from howsure.evals.runs.queueing import RowQueue
from howsure.evals.runs.run import Run, RunStoppedError
from howsure.evals.runs.setups import is_by_claim, split_labels
from howsure.evals.runs.store import RunStore

if TYPE_CHECKING:
    from howsure.review import Inbox


@overload
def evaluate(
    source: Where | Dataset,
    model: Models,
    methods: str | Sequence[str] = ...,
    *,
    out: Where,
    dry_run: Literal[False] = ...,
    **options: Unpack[Options],
) -> Run: ...
@overload
def evaluate(
    source: Where | Dataset,
    model: Models,
    methods: str | Sequence[str] = ...,
    *,
    out: Where,
    dry_run: Literal[True],
    **options: Unpack[Options],
) -> Forecast: ...
def evaluate(
    source: Where | Dataset,
    model: Models,
    methods: str | Sequence[str] = "support",
    *,
    out: Where,
    dry_run: bool = False,
    **options: Unpack[Options],
) -> Run | Forecast:
    """Apply methods to rows with gold answers. The same call goes on with an unfinished run.

    A row whose calls fail raises nothing: see `Run.counts`.

    Args:
        source: A benchmark's name, or a file.
        model: As for `create_estimator`. With a list, each method is applied to each model alone
            and to the panel of them all. Or a chain from `with_confidence`, which is its own
            method, labelled `chain`, and takes the file's columns as its input.
        methods: Labels: a method's name, perhaps with options, as in `hybrid:hints=strong`, and
            perhaps with the models to apply it to, as in `support@gpt-6-luna+llama3`.
        out: The run's folder.
        dry_run: Only count the calls that are still to be made.
        **options: See `Options`.

    Raises:
        ValueError: Before any call, for a bad row or option, or a run with other settings.
        RunStoppedError: At `max_calls`, in an outage, or if the provider refuses the key.
    """
    folder = Path(out).expanduser()
    job = plan(
        source, model, split_labels(methods), folder, options, needs_gold=True, dry_run=dry_run
    )
    if dry_run:
        return job.forecast()
    with RunStore.write(job.folder) as store:
        stopped = job.carry_out(store)
    return _finish(job, stopped)


@overload
def score(
    source: Where | Dataset,
    model: Models,
    method: str = ...,
    *,
    out: Where,
    policy: Policy | None = ...,
    threshold: float | None = ...,
    inbox: "Inbox | None" = ...,
    dry_run: Literal[False] = ...,
    **options: Unpack[Options],
) -> Run: ...
@overload
def score(
    source: Where | Dataset,
    model: Models,
    method: str = ...,
    *,
    out: Where,
    policy: Policy | None = ...,
    threshold: float | None = ...,
    inbox: "Inbox | None" = ...,
    dry_run: Literal[True],
    **options: Unpack[Options],
) -> Forecast: ...
def score(
    source: Where | Dataset,
    model: Models,
    method: str = "support",
    *,
    out: Where,
    policy: Policy | None = None,
    threshold: float | None = None,
    inbox: "Inbox | None" = None,
    dry_run: bool = False,
    **options: Unpack[Options],
) -> Run | Forecast:
    """Write a file's rows to `out`, a .jsonl or .csv file, with an answer and a confidence each.

    The run is kept beside it, with `.run` added to the name. Rows that failed or were not reached
    are written too, and their `status` says so. A `policy` adds `calibrated_confidence` and
    `accepted`. A list of models is one panel. Everything else is as for `evaluate`.

    With an `inbox`, the rows that the `threshold` or the policy does not pass are queued there,
    each once, and the output has the verdicts so far. `merge_verdicts` brings in later ones.
    """
    out, labels = Path(out).expanduser(), split_labels(method)
    if len(labels) > 1:
        raise ValueError("score takes one method; eval compares several")
    output.check_target(
        out, Path(source).expanduser() if isinstance(source, str | os.PathLike) else None
    )
    job = plan(
        source, model, labels, output.run_of(out), options, needs_gold=False, dry_run=dry_run
    )
    if policy is not None:
        if not isinstance(policy, Policy):
            raise TypeError(f"policy must be a Policy, not {type(policy).__name__}")
        if job.shots and policy.setup:
            raise ValueError("a policy needs the examples that it was fitted with, not new shots")
        refuse_other(policy, job.describe(job.labels[0]))
        check_answers(policy, any(row.question.answer is not None for row in job.dataset))
        for row in job.dataset:
            check_question(policy, row.question)
    if inbox is None and threshold is not None:
        raise ValueError("threshold says which rows to queue, so it needs an inbox")
    queue = None if inbox is None else RowQueue(job, threshold, policy, inbox)
    if dry_run:
        return job.forecast()
    with RunStore.write(job.folder) as store:
        stopped = job.carry_out(store)
        run, label = Run.open(job.folder), job.labels[0]
        has_claims = is_by_claim(run.setup(label)["method"])
        if queue:
            queue.join(store)
        output.write_scores(
            out, job.dataset.columns, run.results(label), policy, queue, has_claims=has_claims
        )
    return _finish(job, stopped)


def _finish(job: Job, stopped: str | None) -> Run:
    run = Run.open(job.folder)
    run._rules = job.rules
    if stopped:
        raise RunStoppedError(stopped, run)
    return run
