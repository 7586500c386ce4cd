"""From a source, models and options to a job."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from howsure._core.checks import whole_number
from howsure._estimator.chain import is_chain
from howsure._estimator.estimator import Estimator, assembly_of
from howsure._estimator.method_labels import MethodOptions
from howsure._model.connect import Models, listed, load_weights, resolve_model
from howsure._model.patience import MAX_WAIT
from howsure._model.snippet import source_of
from howsure.evals.data import BENCHMARKS, Dataset, open_benchmark, open_file
from howsure.evals.data.files.inputs import open_inputs
from howsure.evals.runs.chain_job import ChainJob
from howsure.evals.runs.exemplars import make_room
from howsure.evals.runs.job import Job
from howsure.evals.runs.joining import join, newcomers
from howsure.evals.runs.options import Options, Where
from howsure.evals.runs.roster import Member
from howsure.evals.runs.setups import RULES, parse
from howsure.evals.runs.store import as_json
from howsure.graphs.chain import CHAIN

CONCURRENCY = 16

_OF_ANY_RUN = ("concurrency", "max_calls", "progress")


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
        "prompt_cache": options.get("prompt_cache", "mark"),
        "timeout": options.get("timeout", "auto"),
        "max_wait": options.get("max_wait", MAX_WAIT),
        "max_calls": max_calls and whole_number("max_calls", max_calls, most=10**9),
        "progress": options.get("progress", False),
    }
    if is_chain(model):
        return _chain_job(source, model, labels, options, common, needs_gold=needs_gold)
    for label in labels:  # a mistyped one must not cost a download
        parse(label)
    dataset = make_room(_open(source, options, needs_gold=needs_gold), shots)
    given = listed(model)
    models, judging = list(map(resolve_model, given)), resolve_model(judge) if judge else None
    if not dry_run:
        load_weights([*models, *filter(None, [judging])])
    roster = join(folder, newcomers(given, models))
    return Job(
        **common,
        labels=roster.compared(labels) if needs_gold else list(map(roster.spell, labels)),
        rules={name: v for name, v in options.items() if name in RULES and v is not None},
        dataset=dataset,
        roster=roster,
        models=dict(zip(roster.given, models, strict=True)),
        judge=judging,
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
    roster = join(common["folder"], [Member("", as_json(assembly.caller.describe()), "")])
    return ChainJob(
        **common,
        labels=[CHAIN],
        rules=assembly.method.comparison.matching.options(),
        dataset=open_inputs(
            Path(source), assembly.method.source.signature, needs_gold=needs_gold, **given
        ),
        roster=roster,
        models={roster.given[0]: chain},
        judge=None,
        judge_source=None,
        assembly=assembly,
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
