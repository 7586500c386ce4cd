"""`evaluate` and `score`: from a source, models and options to a job."""

import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Unpack, overload

from howsure._core.validate import whole_number
from howsure._estimator.estimator import Estimator, assembly_of, is_chain
from howsure._estimator.factory import connect_all, with_judge, without_model
from howsure._estimator.labels import MethodOptions, parse, split_labels
from howsure._estimator.setup import (
    RULES,
    Setup,
    check_answers,
    check_no_agent,
    check_question,
    describe_rules,
    refuse_other,
)
from howsure._model.caller import Caller
from howsure._model.connect import Models, listed, load_weights, resolve_model
from howsure._model.description import describe_model, source_of
from howsure._model.rate_limit import MAX_WAIT
from howsure._policy import Policy
from howsure.evals.data import BENCHMARKS, Dataset, open_benchmark, open_file
from howsure.evals.data.files.api import open_inputs
from howsure.evals.runs import output
from howsure.evals.runs.exemplars import make_room
from howsure.evals.runs.forecast import Forecast
from howsure.evals.runs.job import Job
from howsure.evals.runs.models import Member, join, newcomers
from howsure.evals.runs.output import RowQueue
from howsure.evals.runs.run import Run, RunStoppedError
from howsure.evals.runs.store import RunStore, as_json
from howsure.graphs.chain import CHAIN
from howsure.graphs.parts import Method
from howsure.nodes.claims.verifier import Verify
from howsure.nodes.node import Compare
from howsure.nodes.scoring.fields import Rule
from howsure.nodes.scoring.matching import Key

if TYPE_CHECKING:
    from howsure.review import Inbox

Where = str | os.PathLike[str]

CONCURRENCY = 16

_OF_ANY_RUN = ("concurrency", "max_calls", "progress")


class Options(MethodOptions, total=False):
    """The options of `evaluate` and `score`. Those of `create_estimator` apply to every method.

    Attributes:
        data: The folder or file that holds a benchmark.
        columns: The header of each role's column in a file, such as `{"question": "Text"}`.
        answer_type: The answer type of a file's rows.
        choices: The choices of a file's rows.
        encoding: The encoding of a text file.
        limit: Use only so many rows.
        shots: The number of exemplars in each prompt.
        concurrency: The most calls in flight to each model. The default is 16.
        prompt_cache: How long prompts use a provider's cache, as for `create_estimator`.
        timeout: The seconds after which a call has failed, as for `create_estimator`.
        max_wait: The longest wait for a provider's rate limit, as for `create_estimator`.
        max_calls: Stop rather than make more calls than this.
        compare: As for `create_estimator`. It also grades the answers, as the next two do.
        key: As for `create_estimator`.
        fields: As for `create_estimator`.
        verify: As for `create_estimator`. It applies to the method `claims`.
        progress: Whether to show the columns' roles and progress on stderr.
    """

    data: Where | None
    columns: Mapping[str, str] | None
    answer_type: Any
    choices: Sequence[Any] | None
    encoding: str | None
    limit: int | None
    shots: int
    concurrency: int
    prompt_cache: str
    timeout: float | Literal["auto"] | None
    max_wait: float
    max_calls: int | None
    compare: Compare | None
    key: Key | None
    fields: Mapping[str, Rule] | None
    verify: Verify | None
    progress: bool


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
        check_no_agent(policy)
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
        has_claims = job.method(label).source.has_claims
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


def plan(
    source: Where | Dataset,
    model: Models,
    labels: list[str],
    folder: Path,
    options: Options,
    *,
    needs_gold: bool,
    dry_run: bool,
) -> Job:
    """Read the source and check the options. Nothing is called, and no run is written."""
    if unknown := sorted(set(options) - Options.__optional_keys__):
        valid = ", ".join(sorted(Options.__optional_keys__))
        raise TypeError(f"a run has no option {unknown[0]!r}; it has {valid}")
    shared = {name: v for name, v in options.items() if name in MethodOptions.__optional_keys__}
    judge = options.get("judge")
    if judge is not False:
        shared.pop("judge", None)  # a model is described, never stored
    shots, max_calls = options.get("shots", 0), options.get("max_calls")
    if shots and options.get("examples"):
        raise ValueError("give shots or examples, not both")
    shots = shots and whole_number("shots", shots, most=100)
    common: dict[str, Any] = {
        "folder": folder,
        "options": shared,
        "limit": options.get("limit"),
        "shots": shots,
        "concurrency": whole_number(
            "concurrency", options.get("concurrency", CONCURRENCY), most=1000
        ),
        "max_calls": max_calls and whole_number("max_calls", max_calls, most=10**9),
        "progress": options.get("progress", False),
    }
    if is_chain(model):
        return _chain_job(source, model, labels, options, common, needs_gold=needs_gold)
    methods = [parse(label)[0] for label in labels]  # a mistyped one must not cost a download
    if model is None:
        shared |= without_model(methods, options)
    dataset = make_room(_open(source, options, needs_gold=needs_gold), shots)
    given = listed(model)
    models, judging = list(map(resolve_model, given)), resolve_model(judge) if judge else None
    shared |= with_judge(methods, judging, options)
    if not dry_run:
        load_weights([*models, *filter(None, [judging])])
    run_models = join(folder, newcomers(given, models))
    by_name = dict(zip(run_models.given, models, strict=True))
    rules = {name: v for name, v in options.items() if name in RULES and v is not None}

    def connect(label: str, setup: Setup) -> tuple[Method, list[Caller], Caller | None]:
        names = [member.name for member in run_models.members_of(label)]
        if absent := [name for name in names if name not in by_name]:
            raise ValueError(f"{label!r} needs {absent[0]}, which is not among the models given")
        caching = options.get("prompt_cache", "mark")
        method = setup.build(rules, concurrency=common["concurrency"], prompt_cache=caching)
        waits = options.get("timeout", "auto"), options.get("max_wait", MAX_WAIT)
        return method, *connect_all(method, [by_name[name] for name in names], judging, *waits)

    labels = run_models.compared(labels) if needs_gold else list(map(run_models.spell, labels))
    return Job(
        **common,
        setups=run_models.setups(labels, shared, describe_rules(rules)),
        connect=connect,
        rules=rules,
        dataset=dataset,
        models=run_models,
        judge=describe_model(judging) if judging else None,
        judge_source=source_of(judge, judging) if judge and judging else None,
    )


def _chain_job(
    source: Where | Dataset,
    chain: Any,
    labels: list[str],
    options: Mapping[str, Any],
    common: dict[str, Any],
    *,
    needs_gold: bool,
) -> Job:
    reading = ("columns", "encoding", "limit", "seed")
    unused = [name for name in options if name not in (*reading, *_OF_ANY_RUN)]
    if unused or labels not in (["support"], [CHAIN]):
        raise ValueError(f"{[*unused, 'a method'][0]} does not apply to a run of a chain")
    if not isinstance(chain, Estimator) or not isinstance(source, str | os.PathLike):
        raise TypeError("a run of a chain takes a file, and what with_confidence returned")
    assembly: Any = assembly_of(chain)
    given = {name: options[name] for name in reading if name in options}
    run_models = join(common["folder"], [Member("", as_json(assembly.caller.describe()), "")])
    method = assembly.method
    return Job(
        **common,
        setups={CHAIN: Setup(**method.describe(judge=False), seed=method.settings.seed)},
        connect=lambda label, setup: (method, [assembly.caller], None),
        rules=method.comparison.matching.options(),
        dataset=open_inputs(Path(source), method.source.signature, needs_gold=needs_gold, **given),
        models=run_models,
    )


def _open(source: Where | Dataset, options: Options, *, needs_gold: bool) -> Dataset:
    def only(kind: str, *names: str) -> dict[str, Any]:
        reading = ("data", "columns", "answer_type", "choices", "encoding", "limit")
        given = {name: v for name, v in options.items() if v is not None}
        if not given.get("columns"):
            given.pop("columns", None)
        if unused := [name for name in reading if name in given and name not in names]:
            raise ValueError(f"{unused[0]} does not apply to {kind}")
        return {name: given[name] for name in names if name in given}

    if isinstance(source, Dataset):
        only("a data set that is already open")
        return source
    if not isinstance(source, str | os.PathLike):
        kind = type(source).__name__
        raise TypeError(f"the source is a file or a benchmark, not a {kind}; save the rows first")
    is_name = isinstance(source, str) and not set(source) & set("./\\")
    if is_name and (source in BENCHMARKS or not Path(source).is_file()):
        return open_benchmark(str(source), **only("a benchmark", "data", "limit", "seed"))
    reading = only("a file", "columns", "answer_type", "choices", "encoding", "limit", "seed")
    dataset = open_file(Path(source), needs_gold=needs_gold, **reading)
    if options.get("progress"):
        print(dataset.reading, file=sys.stderr)
    return dataset
