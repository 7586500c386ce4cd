"""Worked examples for few-shot runs. Their answers are gold; their reasoning is model-written."""

import asyncio
import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from howsure._core.reply_format import explaining
from howsure._estimate import Estimate
from howsure._estimator.estimator import Estimator
from howsure._estimator.factory import create_method
from howsure._estimator.setup import Setup
from howsure._question import dump_question
from howsure.evals.data import Dataset, Row
from howsure.evals.data._grading import is_right
from howsure.evals.runs.recording import Budget, RowCalls
from howsure.evals.runs.store import RunStore, as_json
from howsure.graphs.methods import ANSWERING
from howsure.parsers.types import answer_type_of

PLAIN = "none"
"""The style of the prompts whose replies show no reasoning."""

TRIES_PER_SHOT = 10
_RESERVED_PER_SHOT = 4

_logger = logging.getLogger("howsure")

Exemplar = dict[str, Any]


def make_room(dataset: Dataset, shots: int) -> Dataset:
    """Set rows aside where too few are left over: more than `shots`, as the model misses some."""
    if not shots:
        return dataset
    kept = dataset.reserve(max(shots, min(_RESERVED_PER_SHOT * shots, len(dataset) // 4)))
    if taken := len(dataset) - len(kept):
        _logger.warning("%d of %d rows are set aside as exemplars", taken, len(dataset))
    return kept


def style_of(setup: Setup) -> str:
    """Return the one-call method that writes the reasoning of a set-up's exemplars."""
    prompt = ANSWERING[setup.prompt].source.prompt
    return prompt.name if prompt.shows_reasoning else PLAIN


def with_exemplars(facts: Mapping[str, Any], setup: Setup) -> Setup:
    """Return a set-up with the run's exemplars, if it has any."""
    examples = facts.get("exemplars") and facts["exemplars"].get(style_of(setup))
    return replace(setup, examples=examples) if examples else setup


def example_of(row: Row, **more: Any) -> Exemplar:
    """Return a row and its gold answer as one of `create_estimator`'s examples."""
    fields = {name: value for name, value in dump_question(row.question).items() if value}
    return as_json({**fields, "answer": row.gold[0], **more})  # type: ignore[no-any-return]


async def write_exemplars(
    writer: Estimator, candidates: Sequence[Row], shots: int, store: RunStore, budget: Budget
) -> list[Exemplar]:
    """Return the first candidates for which the model reasons its way to the gold answer.

    There are fewer than `shots` only if the budget has stopped the run.

    Raises:
        ValueError: If the model gets too few of the candidates right.
    """

    async def attempt(number: int) -> Exemplar | None:
        row, row_calls = candidates[number], RowCalls(-1 - number, store.calls(-1 - number))
        estimate = await row_calls.attempt(writer, row.question)
        budget.close_row(row_calls)
        failures.extend(row_calls.failures)
        return _worked(row, estimate) if estimate else None

    kept: list[Exemplar] = []
    failures: list[str] = []
    tried = 0
    while len(kept) < shots and tried < len(candidates) and not budget.stopped:
        wave = range(tried, min(tried + shots - len(kept), len(candidates)))
        kept += filter(None, await asyncio.gather(*map(attempt, wave)))
        tried = wave.stop
    if len(kept) < shots and not budget.stopped:
        cause = f"calls failed ({failures[-1]})" if failures else "ask for fewer shots"
        raise ValueError(
            f"the model reasoned its way to the gold answer in only {len(kept)} of {tried} "
            f"exemplars, and {shots} are needed; {cause}"
        )
    return kept


def _worked(row: Row, estimate: Estimate) -> Exemplar | None:
    if estimate.status != "ok" or not is_right(row, estimate):
        return None
    reasoning = _reasoning(row, estimate)
    if not reasoning or not all(reasoning):
        return None
    return example_of(
        row, reasoning=reasoning, answer=estimate.answer, confidence=estimate.confidence
    )


def _reasoning(row: Row, estimate: Estimate) -> list[str]:
    """Return the prose of a reply, part by part. Text before any label is the first part's."""
    method = create_method(estimate.method)
    form = method.source.prompt.reply_format(method.settings, answer_type_of(row.question))
    usual = {
        new.prefix.lower(): old.prefix.lower()
        for old, new in zip(form, explaining(form), strict=True)
    }
    labels = [*map(re.escape, [*usual, *usual.values()]), r"Step \d+", "Confidence"]
    heading = re.compile(rf"^[#*\s]*({'|'.join(labels)})\**:\**", re.IGNORECASE | re.MULTILINE)
    opening, *rest = heading.split(estimate.samples[0].calls[0].text)
    parts = [(label.lower(), text) for label, text in zip(rest[::2], rest[1::2], strict=True)]
    if form[0].kind == "steps":
        prose = [text for label, text in parts if label.startswith("step ")]
    else:
        found = {form[0].prefix.lower(): opening} | {usual.get(k, k): text for k, text in parts}
        prose = [found.get(line.prefix.lower(), "") for line in form if line.kind == "prose"]
    return [" ".join(text.split()) for text in prose]
