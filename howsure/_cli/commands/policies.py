"""`howsure label`, `calibrate` and `watch`."""

import asyncio
import json
import logging
import shlex
import sys
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from howsure._cli import options as flags
from howsure._cli.options import Encoding, Host, MethodName, Port, Token

if TYPE_CHECKING:
    from howsure import Policy
    from howsure.evals.labels.file import Progress

_CONTRADICTED = 3
_CHOOSING = (
    "To choose among methods or models, give them all to one howsure eval and calibrate that run. "
    "The best of several separate policies is less certain than each says."
)

Recorded = Annotated[
    str | None, typer.Option("--inbox", help="The file or URL in which an agent is recorded.")
]
Queue = Annotated[str, typer.Option(help="The queue within the inbox.")]
Tool = Annotated[
    str | None, typer.Option(help="The tool whose recorded calls are meant. [default: replies]")
]
MaxError = Annotated[float, typer.Option(help="The share of accepted answers that may be wrong.")]
Delta = Annotated[float, typer.Option(help="The chance that the certificate is false.")]


def label(
    file: Annotated[
        Path | None, typer.Argument(help="A CSV, TSV, JSON, JSON Lines or xlsx file.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="The labelled rows: a .jsonl file.")] = None,
    *,
    inbox: Recorded = None,
    queue: Queue = "default",
    tool: Tool = None,
    max_error: MaxError = 0.05,
    delta: Delta = 0.1,
    sample: Annotated[int, typer.Option(min=1, help="The number of rows to draw.")] = 300,
    seed: Annotated[int, typer.Option(help="Seeds the choice of rows, and their order.")] = 0,
    reuse: Annotated[
        list[Path] | None,
        typer.Option(help="A file labelled before, whose labels save asking. Repeat it for more."),
    ] = None,
    calling: flags.RunFlags,
    method: MethodName = "support",
    reading: flags.FileFlags,
    gold_column: flags.GoldColumn = None,
    dry_run: flags.DryRun = False,
    host: Host = "127.0.0.1",
    port: Port = 8766,
    token: Token = None,
    browser: Annotated[
        bool | None,
        typer.Option("--open/--no-open", help="Open the page. [default: if run in a terminal]"),
    ] = None,
) -> None:
    """Label what an inbox has recorded, or a random sample of a file. Run it again to resume."""
    opens = sys.stderr.isatty() if browser is None else browser
    _check_source(file, inbox, tool)
    if file is None:
        from howsure import Inbox
        from howsure.review.web.app import serve
        from howsure.review.web.labels import start_page

        if out or reuse or dry_run:
            raise ValueError("an inbox keeps its own labels, so it takes no option of a file's")
        opened = Inbox(inbox, queue=queue, create=False)
        page = start_page(opened, tool, max_error, delta)
        asyncio.run(serve(opened, host, port, token, None, page, opens=opens))
        return
    if out is None:
        raise ValueError("give --out, the .jsonl file for the labelled rows")
    from howsure._cli.display import attempt, print_forecast
    from howsure.evals.labels import api

    options = reading.options(gold=gold_column) | calling.of_run() | {"seed": seed}
    models = calling.open()
    job, sheet = api.prepare(
        file, models, method, out, sample, reuse or (), options, dry_run=dry_run
    )
    if dry_run:
        print_forecast(job.forecast())
        return
    try:
        attempt(lambda: api.carry_out(job, sheet, host, port, token, browser=opens))
    finally:
        _print_progress(sheet.progress(), out)


def _check_source(source: Path | None, inbox: str | None, tool: str | None) -> None:
    if (source is None) == (inbox is None):
        raise ValueError("give either a file or --inbox")
    if tool and source:
        raise ValueError("--tool chooses among the cases of an --inbox")


def _check_out(out: Path | None, *inputs: Path) -> None:
    files = filter(Path.is_file, inputs)
    if out and out.expanduser().exists() and any(map(out.expanduser().samefile, files)):
        raise ValueError(f"{out} is the input; write the policy to another file")


def _print_progress(progress: "Progress", out: Path) -> None:
    if not progress.done:
        return
    counts = {"graded by earlier labels": progress.reused, "skipped": len(progress.skipped)}
    among = ", ".join(f"{count} {what}" for what, count in counts.items() if count)
    print(f"{progress.done} of {progress.size} rows written to {out}{among and f' ({among})'}")
    if progress.next is None:
        command = shlex.join(["howsure", "calibrate", str(out), "--out", "policy.json"])
        print(f"To certify a threshold: {command}", file=sys.stderr)


def calibrate(
    source: Annotated[
        Path | None,
        typer.Argument(
            metavar="RUN|FILE",
            help="The folder that `howsure eval` wrote, or rows with `correct` and `confidence`.",
        ),
    ] = None,
    out: Annotated[Path | None, typer.Option(help="Where to write the policy.")] = None,
    *,
    inbox: Recorded = None,
    queue: Queue = "default",
    tool: Tool = None,
    max_error: MaxError = 0.05,
    delta: Delta = 0.1,
    method: Annotated[
        list[str] | None,
        typer.Option(help="A method to choose among; repeat it or use commas. [default: all]"),
    ] = None,
    field: Annotated[
        str | None, typer.Option(metavar="PATH", help="Certify this one field of a run's answers.")
    ] = None,
    encoding: Encoding = None,
) -> None:
    """Certify a threshold for an error rate, and calibrate the scores."""
    from howsure import fit_policy
    from howsure.evals.runs.store import FILE

    _check_source(source, inbox, tool)
    if source is None:
        if method or field:
            raise ValueError("an inbox records its own set-up, so it takes no --method or --field")
        _calibrate_inbox(inbox, queue, tool, max_error, delta, out)
        return
    _check_out(out, source, source / FILE)
    policy = fit_policy(
        source,
        max_error=max_error,
        delta=delta,
        method=method or None,
        field=field,
        encoding=encoding,
    )
    if out:
        policy.save(out)
    if source.is_file():
        print(f"Columns of {source.name}: verdict: 'correct'; score: 'confidence'", file=sys.stderr)
    _print(policy)
    if source.is_dir():
        _recommend(source, policy, out)
    if not policy.compared:
        print(_CHOOSING, file=sys.stderr)
    if out:
        print(f"Wrote {out}, which Statistics calls policy {policy.id[:8]}", file=sys.stderr)


def _calibrate_inbox(
    url: str | None, queue: str, tool: str | None, max_error: float, delta: float, out: Path | None
) -> None:
    from howsure import Inbox
    from howsure.evals.policy.inbox import from_inbox, python_for
    from howsure.review._inbox import store_of

    inbox = Inbox(url, queue=queue, create=False)
    _check_out(out, Path(store_of(inbox).database.name))
    policy, found = from_inbox(inbox, tool, max_error, delta)
    print(policy, found.advice, sep="\n")
    if out:
        policy.save(out)
        if policy.threshold is not None:
            print("\n" + python_for(inbox, policy, out))
        print(f"Wrote {out}, which Statistics calls policy {policy.id[:8]}", file=sys.stderr)


def _recommend(folder: Path, policy: "Policy", path: Path | None) -> None:
    """Keep a run's policy for its report, and print the method to use, with its Python."""
    from howsure.evals.report.recommendation import headline, place, python_for
    from howsure.evals.runs import Run
    from howsure.evals.runs.run import LAST_POLICY

    if policy.field is None:  # a report's curve is that of whole answers
        path = path or folder / LAST_POLICY
        with suppress(OSError):  # a run may be on a read-only disk
            policy.save(folder / LAST_POLICY)
    run = Run.open(folder)
    mark = place(run, policy)
    print("\n" + " ".join(headline(mark)))
    if path and (python := python_for(run, mark.label, policy, path)):
        print("\n" + python)


def _print(policy: "Policy") -> None:
    from howsure._core.policy import as_percent

    if policy.compared:
        width = max(len("Method"), *(len(each.method) for each in policy.compared))
        print(f"{'Method':{width}}  Threshold  Accepted  Calls a row")
        for each in policy.compared:
            bar = "none" if each.threshold is None else as_percent(each.threshold)
            print(f"{each.method:{width}}  {bar:>9}  {each.coverage:8.0%}  {each.calls:11.1f}")
        print(
            "Each is tested more strictly than it would be alone, to allow for picking the best.\n"
        )
    print(policy)
    if policy.threshold is not None and policy.held_out_coverage is not None:
        print(f"Fitted on 9 in 10 rows, it accepts {policy.held_out_coverage:.0%} of the rest.")
    if policy.raw_ece is not None and policy.calibrated_ece is not None:
        print(
            f"Confidence and accuracy are {policy.raw_ece:.1%} apart on average (ECE), and "
            f"{policy.calibrated_ece:.1%} once it is calibrated."
        )
    if policy.setup is None:
        print("The rows do not say what scored them, so the policy cannot refuse another set-up.")


def watch(
    policy: Annotated[Path, typer.Argument(help="The policy that the gate uses.")],
    inbox: Annotated[
        str | None,
        typer.Option(help="A file or a URL; by default HOWSURE_INBOX or howsure-inbox.db."),
    ] = None,
    queue: Queue = "default",
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
) -> None:
    """Measure the live error rate from audits. Exits with 3 if it is too high, or has drifted."""
    from howsure import Inbox, Policy, evals

    loaded = Policy.load(policy)
    logger, quiet = logging.getLogger("howsure"), logging.NullHandler()
    logger.addHandler(quiet)  # the warning is this command's result, and is printed once
    try:
        found = evals.watch(Inbox(inbox, queue=queue, create=False), loaded)
    finally:
        logger.removeHandler(quiet)
    verdict = {"error_rate": found.error_rate, "contradicted": found.contradicted}
    print(json.dumps(asdict(found) | verdict) if as_json else found)
    if found.contradicted or found.drifted:
        raise typer.Exit(_CONTRADICTED)
