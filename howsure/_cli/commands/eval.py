"""`howsure eval`."""

from pathlib import Path
from typing import Annotated

import typer

from howsure._cli import run_options as flags

_METHOD_HELP = (
    "A method, perhaps with options, as in hybrid:hints=strong, and with its models, as in "
    "support@1+3. Repeat it or use commas. [default: support]"
)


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
    from howsure._cli.run_display import attempt, exit_if_failed, note_missing_calls, print_forecast
    from howsure._estimator.labels import split_labels, with_early_stop, with_samples
    from howsure.evals.runs import Run, api
    from howsure.evals.runs.run import labels_among

    options = reading.options(gold=gold_column, correct=correct_column)
    options |= {"data": data, "limit": limit, "seed": seed, "shots": shots}
    if rescore:
        unused = (dry_run, calling.timeout, calling.max_wait, calling.version, *options.values())
        if seed is not None or calling.setting or any(unused):
            raise ValueError("--rescore takes only --method, --samples, --early-stop and --out")
        stored = Run.open(source)
        labels = with_samples(labels_among(stored, method or None), calling.samples)
        run = stored.save_rescored(out, with_early_stop(labels, calling.early_stop))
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
