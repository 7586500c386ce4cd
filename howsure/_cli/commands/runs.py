"""`howsure score`, `eval` and `report`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from howsure._cli import options as flags
from howsure._cli.options import AnySetup, MethodName, PolicyFile, open_policy

if TYPE_CHECKING:
    from howsure.review import Inbox
_METHOD_HELP = (
    "A method, perhaps with options, as in hybrid:hints=strong, and with its models, as in "
    "support@1+3. Repeat it or use commas. [default: support]"
)


def score(
    file: Annotated[Path, typer.Argument(help="A CSV, TSV, JSON, JSON Lines or xlsx file.")],
    out: Annotated[Path, typer.Option(help="The results: a .jsonl or .csv file.")],
    *,
    calling: flags.RunFlags,
    method: MethodName = "support",
    policy_file: PolicyFile = None,
    any_setup: AnySetup = False,
    inbox: Annotated[
        str | None, typer.Option(help="Queue the unsure rows in this inbox: a file or a URL.")
    ] = None,
    queue: Annotated[
        str | None, typer.Option(help="The queue for them; without --inbox, in the default inbox.")
    ] = None,
    threshold: Annotated[
        float | None, typer.Option(help="The lowest confidence that is not queued. [default: 0.8]")
    ] = None,
    merge: Annotated[
        bool,
        typer.Option("--merge", help="Only bring the inbox's verdicts into --out; call no model."),
    ] = False,
    reading: flags.FileFlags,
    limit: flags.Limit = None,
    seed: flags.RunSeed = None,
    dry_run: flags.DryRun = False,
) -> None:
    """Add an answer and a confidence to each row of a file. Run it again to resume."""
    from howsure._cli.display import attempt, exit_if_failed, print_forecast
    from howsure.evals.runs import api, output

    if merge:
        if dry_run:
            raise ValueError("--merge makes no calls, so it takes no --dry-run")
        _print_outcomes(output.merge_verdicts(out, _open(inbox, queue, create=False)))
        return
    options = reading.options() | calling.of_run() | {"limit": limit, "seed": seed}
    policy = open_policy(policy_file, any_setup)
    models = calling.open()
    if dry_run:
        print_forecast(
            api.score(file, models, method, out=out, policy=policy, dry_run=True, **options)
        )
        return
    opened = _open(inbox, queue, create=True) if inbox or queue else None
    run = attempt(
        lambda: api.score(
            file,
            models,
            method,
            out=out,
            policy=policy,
            threshold=threshold,
            inbox=opened,
            **options,
        )
    )
    print(f"{run.size} rows written to {out}")
    if opened:
        _print_outcomes(output.count_outcomes(out))
    exit_if_failed(run)


def _open(inbox: str | None, queue: str | None, *, create: bool) -> "Inbox":
    from howsure.review import Inbox

    return Inbox(inbox, queue=queue or "default", create=create)


def _print_outcomes(outcomes: dict[str, int]) -> None:
    print(", ".join(f"{count} {outcome}" for outcome, count in outcomes.items()))


def eval(
    source: Annotated[
        str,
        typer.Argument(metavar="BENCHMARK|FILE", help="A benchmark, or a file with gold answers."),
    ],
    out: Annotated[Path, typer.Option(help="The folder that stores the run.")],
    *,
    data: Annotated[Path | None, typer.Option(help="Where the benchmark's files are.")] = None,
    calling: flags.RunFlags,
    method: Annotated[list[str] | None, typer.Option(help=_METHOD_HELP)] = None,
    shots: Annotated[int, typer.Option(min=0, help="The exemplars in each prompt.")] = 0,
    reading: flags.FileFlags,
    gold_column: flags.GoldColumn = None,
    correct_column: flags.CorrectColumn = None,
    limit: flags.Limit = None,
    seed: flags.RunSeed = None,
    dry_run: flags.DryRun = False,
    rescore: Annotated[
        bool,
        typer.Option("--rescore", help="The source is a run: score its replies, with no model."),
    ] = False,
) -> None:
    """Grade methods, models and their panel against gold answers. Run it again to resume."""
    from howsure._cli.display import attempt, exit_if_failed, note_missing_calls, print_forecast
    from howsure._estimator.labels import split_labels, with_options
    from howsure.evals.runs import Run, api
    from howsure.evals.runs.run import labels_among

    options = reading.options(gold=gold_column, correct=correct_column)
    options |= {"data": data, "limit": limit, "seed": seed, "shots": shots}
    if rescore:
        unused = (dry_run, calling.timeout, calling.max_wait, calling.version, *options.values())
        if seed is not None or calling.setting or calling.verify or calling.judge or any(unused):
            raise ValueError("--rescore takes only --method, --samples, --early-stop and --out")
        stored = Run.open(source)
        labels = labels_among(stored, method or None)
        run = stored.save_rescored(out, with_options(labels, calling.samples, calling.early_stop))
    else:
        options |= calling.of_run()
        labels, models = split_labels(method or "support"), calling.open()
        if dry_run:
            print_forecast(api.evaluate(source, models, labels, out=out, dry_run=True, **options))
            return
        run = attempt(lambda: api.evaluate(source, models, labels, out=out, **options))

    from howsure.evals.report import print_report

    print_report(run)
    if rescore:
        note_missing_calls(run)
    else:
        exit_if_failed(run)


def report(
    run: Annotated[Path, typer.Argument(help="The folder that `howsure eval` wrote.")],
    html: Annotated[
        Path | None, typer.Option(help="Where to write the page.  [default: RUN/report.html]")
    ] = None,
    policy: Annotated[
        Path | None,
        typer.Option(help="The policy to mark.  [default: the last one calibrated on the run]"),
    ] = None,
    any_setup: AnySetup = False,
) -> None:
    """Compare a run's methods in a table, and write a page of charts."""
    from howsure.evals.report import write_page
    from howsure.evals.report.findings import print_summary
    from howsure.evals.report.summary import summarise
    from howsure.evals.runs import Run

    summary = summarise(Run.open(run), open_policy(policy, any_setup), policy)
    page = write_page(summary, html or run / "report.html")
    print_summary(summary)
    print(f"Wrote {page}", file=sys.stderr)
