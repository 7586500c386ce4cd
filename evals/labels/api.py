"""`label`: draw a sample of a file, score it, and have a person label it."""

import logging
import os
import sys
import webbrowser
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Unpack

from howsure._core.concurrency import in_thread
from howsure._core.validate import whole_number
from howsure._estimator.estimator import is_chain
from howsure._estimator.labels import split_labels
from howsure._model.connect import Models
from howsure._walk import independent_turns
from howsure.evals.data import Dataset, Row
from howsure.evals.data.files.exports import is_verdict
from howsure.evals.labels.file import LabelFile, Progress, refusal
from howsure.evals.labels.lines import (
    Earlier,
    Turn,
    asked,
    cells_of,
    conversations,
    read_labels,
    repeated_questions,
)
from howsure.evals.runs import Run, RunStoppedError, output
from howsure.evals.runs.api import Options, Where, plan
from howsure.evals.runs.job import Job
from howsure.evals.runs.models import OtherSettingsError
from howsure.evals.runs.store import RunStore, as_json

_logger = logging.getLogger("howsure")


def label(
    source: Where,
    model: Models,
    method: str = "support",
    *,
    out: Where,
    sample: int = 300,
    reuse: Where | Sequence[Where] = (),
    host: str = "127.0.0.1",
    port: int = 8766,
    token: str | None = None,
    browser: bool = False,
    **options: Unpack[Options],
) -> Progress:
    """Score a random sample of a file, and serve a page on which a person labels it.

    It returns once the person has finished, or at once if there is nothing to ask. Every label is
    written to `out` as it is given, and the same call goes on from there.

    Args:
        source: A file, as for `score`. Any gold in it saves asking.
        model: As for `score`.
        method: A method's label.
        out: The labelled file, in JSON Lines. The run is kept beside it, with `.run` added.
        sample: The number of rows to draw. A larger one extends a smaller.
        reuse: Files that were labelled before, whose labels save asking.
        host: Where the page is served. Any but a loopback address needs a `token`.
        port: Its port; 0 picks a free one. The address is printed on stderr.
        token: What the person signs in with.
        browser: Whether to open the page in a browser.
        **options: As for `score`, but `seed` only draws the sample, and is 0 by default.

    Raises:
        ValueError: Before any call, for a bad row or option, or an `out` that holds other work.
        RunStoppedError: As `score` does.
    """
    job, labelled = prepare(source, model, method, out, sample, reuse, options)
    carry_out(job, labelled, host, port, token, browser=browser)
    return labelled.progress()


def prepare(
    source: Where,
    model: Models,
    method: str,
    out: Where,
    sample: int,
    reuse: Where | Sequence[Where],
    options: Options,
    *,
    dry_run: bool = False,
) -> tuple[Job, LabelFile]:
    """Draw the sample, and check it against what is stored. Nothing is called or written."""
    out, source, labels = Path(out).expanduser(), Path(source).expanduser(), split_labels(method)
    size, seed = whole_number("sample", sample, most=100_000), options.get("seed") or 0
    if len(labels) > 1:
        raise ValueError("label takes one method; eval compares several on the labelled file")
    if is_chain(model):
        raise TypeError("label takes a model; for a chain, fill in a gold column and use evaluate")
    if unused := [name for name in ("limit", "shots") if options.get(name)]:
        raise ValueError(f"{unused[0]} does not apply to label")
    if out.suffix.lower() != ".jsonl":
        raise ValueError(f"the labels go to a .jsonl file, not to {out.name}")
    output.check_target(out, source)
    paths = [reuse] if isinstance(reuse, str | os.PathLike) else reuse
    earlier = Earlier(each for path in paths for each in read_labels(Path(path).expanduser()))

    try:
        folder, unseeded = output.run_of(out), options | {"seed": None}
        job = plan(source, model, labels, folder, unseeded, needs_gold=False, dry_run=dry_run)
        rows = _draw(job.dataset, size, seed, out, is_loud=job.progress)
        # The run has no gold, so that a row's gold may change and cost no call.
        asking = [replace(row, gold=(), gold_units=()) for row in rows]
        job = replace(job, dataset=job.dataset.of(asking), limit=len(rows))
        setup = as_json(job.describe(job.labels[0]).dump())
        scoring = {"seed": seed, "method": job.labels[0], "setup": setup}
        labelled = LabelFile(out, rows, folder, scoring, earlier)
        _check_run(job, asking)
    except OtherSettingsError as error:
        raise refusal(out, f"{out} was scored with other settings: {error.changes}") from None
    return job, labelled


def carry_out(
    job: Job, labelled: LabelFile, host: str, port: int, token: str | None, *, browser: bool
) -> Run:
    """Score the sample while its page is served, and then wait for the person to finish."""
    import howsure.review.web  # noqa: F401  (first, since it names the extra if that is missing)
    from howsure.evals.labels.pages import Pages

    pages = Pages(labelled)
    with RunStore.write(job.folder) as store, pages.served(host, port, token) as address:

        @cache  # the page is announced only once
        def invite() -> None:
            print(f"Label at {address} and stop with Ctrl-C at any time", file=sys.stderr)
            if browser:
                in_thread(lambda: webbrowser.open(address))

        if not labelled.progress().is_complete:
            invite()
        stopped = job.carry_out(store)
        labelled.settle()
        run = Run.open(job.folder)
        if stopped:
            raise RunStoppedError(stopped, run)
        counts = run.counts(job.labels[0])
        if lost := counts["lost"] + counts["failed"]:
            _logger.warning(
                "calls failed in %d of %d rows; the same command retries them", lost, run.size
            )
        if pages.was_opened or not labelled.progress().is_complete:
            invite()
            pages.wait()
    return run


def _draw(dataset: Dataset, size: int, seed: int, out: Path, *, is_loud: bool) -> list[Row]:
    turns = list(map(Turn.of_row, dataset))
    kept = set(independent_turns(conversations(turns), seed))
    if len(kept) < len(turns) and not _began_with_all_turns(out):
        _logger.warning(
            "turns of one conversation are no independent evidence, so the sample is drawn from "
            "%d of the %d rows, at most one from each conversation",
            len(kept),
            len(turns),
        )
        dataset = dataset.of([row for at, row in enumerate(dataset) if at in kept])
    rows = dataset.draw(size, seed)
    if any(is_verdict(row.columns) for row in rows):
        raise ValueError(
            f"{dataset.name} is an inbox's export, which is no random sample of the traffic"
        )
    if is_loud:
        how = "all" if len(rows) == len(dataset) else f"{len(rows):,} of the"
        print(f"Drawn at random, with seed {seed}: {how} {len(dataset):,} rows", file=sys.stderr)
    if repeats := len(rows) - len({asked(cells_of(row.question)) for row in rows}):
        _logger.warning("%s", repeated_questions(repeats, len(rows)))
    return rows


def _began_with_all_turns(out: Path) -> bool:
    """A sample that 0.2 began goes on in its order, and its turns are drawn when it is fitted."""
    with suppress(ValueError, OSError):
        return any(label.sample is None for label in read_labels(out))
    return False


def _check_run(job: Job, rows: Sequence[Row]) -> None:
    """Refuse a run whose rows are not this sample's first, before the page can show its results."""
    size = 0
    with suppress(FileNotFoundError), RunStore.read(job.folder) as store:
        size = store.facts()["data"]["size"] if store.has_calls() else 0
        if not all(store.holds(place, row) for place, row in enumerate(rows[:size])):
            raise ValueError(
                f"the run at {job.folder} is of other rows, so the file, an option for reading it "
                "or --seed has changed. Use the same ones, or give another --out"
            )
    if size > len(rows):
        raise ValueError(
            f"the run at {job.folder} was begun with a sample of {size}, which can only grow; "
            f"give --sample {size}, or another --out"
        )
    job.forecast()  # which names any other setting that differs
