"""`howsure score`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from howsure._cli import run_options as flags
from howsure._cli.models import MethodName
from howsure._cli.policies import AnySetup, PolicyFile, open_policy

if TYPE_CHECKING:
    from howsure.review import Inbox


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
    from howsure._cli.run_display import attempt, exit_if_failed, print_forecast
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
