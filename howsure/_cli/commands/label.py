"""`howsure label`."""

import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from howsure._cli import run_options as flags
from howsure._cli.models import MethodName
from howsure._cli.serving import Host, Port, Token

if TYPE_CHECKING:
    from howsure.evals.labels.sheet import Progress


def label(
    file: Annotated[Path, typer.Argument(help="A CSV, TSV, JSON, JSON Lines or xlsx file.")],
    out: Annotated[Path, typer.Option(help="The labelled rows: a .jsonl file.")],
    *,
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
    """Score a random sample of a file, and label it in a browser. Run it again to resume."""
    from howsure._cli.run_display import attempt, print_forecast
    from howsure.evals.labels import api

    options = reading.options(gold=gold_column) | calling.of_run() | {"seed": seed}
    models = calling.open()
    job, sheet = api.prepare(
        file, models, method, out, sample, reuse or (), options, dry_run=dry_run
    )
    if dry_run:
        print_forecast(job.forecast())
        return
    opens = sys.stderr.isatty() if browser is None else browser
    try:
        attempt(lambda: api.carry_out(job, sheet, host, port, token, browser=opens))
    finally:
        _print_progress(sheet.progress(), out)


def _print_progress(progress: "Progress", out: Path) -> None:
    if not progress.done:
        return
    counts = {"graded by earlier labels": progress.reused, "skipped": len(progress.skipped)}
    among = ", ".join(f"{count} {what}" for what, count in counts.items() if count)
    print(f"{progress.done} of {progress.size} rows written to {out}{among and f' ({among})'}")
    if progress.next is None:
        command = shlex.join(["howsure", "calibrate", str(out), "--out", "policy.json"])
        print(f"To certify a threshold: {command}", file=sys.stderr)
