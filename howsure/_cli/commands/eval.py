"""`howsure eval`."""

from pathlib import Path
from typing import Annotated

import typer

from howsure._cli import run_options as flags
from howsure._cli.models import (
    BaseUrls,
    EarlyStop,
    ModelNames,
    Samples,
    Timeout,
    Version,
    open_models,
)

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
    data: Annotated[Path | None, typer.Option(help="Where the benchmark's files are.")] = None,
    model: ModelNames = None,
    base_url: BaseUrls = None,
    method: Annotated[list[str] | None, typer.Option(help=_METHOD_HELP)] = None,
    samples: Samples = None,
    early_stop: EarlyStop = None,
    timeout: Timeout = None,
    version: Version = None,
    shots: Annotated[int, typer.Option(min=0, help="The exemplars in each prompt.")] = 0,
    question_column: flags.QuestionColumn = None,
    gold_column: flags.GoldColumn = None,
    correct_column: flags.CorrectColumn = None,
    choices_column: flags.ChoicesColumn = None,
    context_column: flags.ContextColumn = None,
    answer_column: flags.AnswerColumn = None,
    id_column: flags.IdColumn = None,
    answer_type: flags.TypeFlag = None,
    choices: flags.Choices = None,
    encoding: flags.Encoding = None,
    limit: flags.Limit = None,
    seed: flags.RunSeed = None,
    concurrency: flags.Concurrency = 16,
    prompt_cache: flags.PromptCache = "mark",
    max_calls: flags.MaxCalls = None,
    dry_run: flags.DryRun = False,
    rescore: Annotated[
        bool,
        typer.Option("--rescore", help="The source is a run: score its replies, with no model."),
    ] = False,
) -> None:
    """Grade methods, models and their panel against gold answers. Run it again to resume."""
    from howsure._cli.run_display import attempt, exit_if_failed, note_missing_calls, print_forecast
    from howsure.evals.runs import Run, api
    from howsure.evals.runs.run import labels_among
    from howsure.evals.runs.setups import split_labels, with_early_stop, with_samples

    options = api.Options(
        data=data,
        columns=flags.named_columns(
            question=question_column,
            gold=gold_column,
            correct=correct_column,
            choices=choices_column,
            context=context_column,
            answer=answer_column,
            id=id_column,
        ),
        answer_type=answer_type,
        choices=choices or None,
        encoding=encoding,
        limit=limit,
        seed=seed,
        version=version,
        shots=shots,
    )
    if rescore:
        if dry_run or timeout or seed is not None or any(options.values()):
            raise ValueError("--rescore takes only --method, --samples, --early-stop and --out")
        stored = Run.open(source)
        labels = with_early_stop(
            with_samples(labels_among(stored, method or None), samples), early_stop
        )
        run = stored.save_rescored(out, labels)
    else:
        options |= {
            "samples": samples,
            "early_stop": early_stop,
            "timeout": "auto" if timeout is None else timeout,
            "concurrency": concurrency,
            "prompt_cache": prompt_cache,
            "max_calls": max_calls,
            "progress": True,
        }
        labels, models = split_labels(method or "support"), open_models(model, base_url)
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
