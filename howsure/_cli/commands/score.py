"""`howsure score`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from howsure._cli import run_options as flags
from howsure._cli.models import (
    BaseUrls,
    EarlyStop,
    MethodName,
    ModelNames,
    Samples,
    Timeout,
    Version,
    open_models,
)
from howsure._cli.policies import AnySetup, PolicyFile, open_policy

if TYPE_CHECKING:
    from howsure.review import Inbox


def score(
    file: Annotated[Path, typer.Argument(help="A CSV, TSV, JSON, JSON Lines or xlsx file.")],
    out: Annotated[Path, typer.Option(help="The results: a .jsonl or .csv file.")],
    model: ModelNames = None,
    base_url: BaseUrls = None,
    method: MethodName = "support",
    samples: Samples = None,
    early_stop: EarlyStop = None,
    timeout: Timeout = None,
    version: Version = None,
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
    question_column: flags.QuestionColumn = None,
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
) -> None:
    """Add an answer and a confidence to each row of a file. Run it again to resume."""
    from howsure._cli.run_display import attempt, exit_if_failed, print_forecast
    from howsure.evals.runs import api, merging

    if merge:
        if dry_run:
            raise ValueError("--merge makes no calls, so it takes no --dry-run")
        _print_outcomes(merging.merge_verdicts(out, _open(inbox, queue, create=False)))
        return
    options = api.Options(
        columns=flags.named_columns(
            question=question_column,
            choices=choices_column,
            context=context_column,
            answer=answer_column,
            id=id_column,
        ),
        answer_type=answer_type,
        choices=choices or None,
        encoding=encoding,
        samples=samples,
        early_stop=early_stop,
        timeout="auto" if timeout is None else timeout,
        limit=limit,
        seed=seed,
        version=version,
        concurrency=concurrency,
        prompt_cache=prompt_cache,
        max_calls=max_calls,
        progress=True,
    )
    policy = open_policy(policy_file, any_setup)
    models = open_models(model, base_url)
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
        _print_outcomes(merging.count_outcomes(out))
    exit_if_failed(run)


def _open(inbox: str | None, queue: str | None, *, create: bool) -> "Inbox":
    from howsure.review import Inbox

    return Inbox(inbox, queue=queue or "default", create=create)


def _print_outcomes(outcomes: dict[str, int]) -> None:
    print(", ".join(f"{count} {outcome}" for outcome, count in outcomes.items()))
