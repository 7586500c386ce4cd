"""Replay recorded tool calls of the Berkeley Function Calling Leaderboard through an estimator."""

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from langchain_core.messages import AIMessage

from benchmarks.replay_tables import arguments, publish, table
from howsure import create_estimator
from howsure._core.display import DEFAULT_THRESHOLD
from howsure.evals.metrics import auroc
from howsure.testing import ScriptedChatModel

# The later runs of gpt-oss are not there for every question.
RUNS = {"calls-bfcl-gpt5.jsonl": 6, "calls-bfcl-gpt-oss.jsonl": 5}
RESAMPLES = 1000

_TYPES = {"dict": "object", "float": "number", "tuple": "array"}

Scored = list[tuple[bool, float]]


def json_schema(schema: dict[str, Any]) -> dict[str, Any]:
    """Translate BFCL's dialect."""
    result = {key: value for key, value in schema.items() if (key, value) != ("type", "any")}
    if "type" in result:
        result["type"] = _TYPES.get(result["type"], result["type"])
    if "properties" in result:
        result["properties"] = {k: json_schema(v) for k, v in result["properties"].items()}
    if "items" in result:
        result["items"] = json_schema(result["items"])
    return result


def message(calls: list[dict[str, Any]] | None) -> AIMessage:
    """Return a recorded reply as a model would. The words of one without a call were not kept."""
    if calls is None:
        return AIMessage("", invalid_tool_calls=[{"name": None, "args": "", "id": None}])
    return AIMessage("" if calls else "(prose)", tool_calls=[{**c, "id": None} for c in calls])


def replay(path: Path, runs: int) -> Iterator[tuple[str, Scored]]:
    """Yield a model's scored turns for each question. Each run in turn is the agent's."""
    samples: list[AIMessage] = []
    model = ScriptedChatModel(lambda call: samples[call.sample - 1])
    estimator = create_estimator(model, samples=runs - 1, timeout=None)
    for line in _lines(path):
        row = json.loads(line)
        tools = [{**t, "parameters": json_schema(t["parameters"])} for t in row["tools"]]
        for name, drawn in row["samples"].items():
            counts, scored = Counter(drawn[:runs]), Scored()
            for index, times in counts.items():
                reply = row["replies"][index]
                if not reply["calls"] or reply.get("error", "").startswith("ast_decoder"):
                    continue
                others = (counts - Counter([index])).elements()
                samples[:] = [message(row["replies"][other]["calls"]) for other in others]
                asked = {"question": row["messages"], "tools": tools, "answer": reply["calls"]}
                scored += [(reply["correct"], estimator.invoke(asked).confidence)] * times
            yield name, scored


def second_family(folder: Path) -> dict[str, list[Scored]]:
    """Score the gpt-5 family's calls with gpt-oss as well, on the questions that both answered."""
    rows = {
        file: {row["id"]: row for row in map(json.loads, _lines(folder / file))} for file in RUNS
    }
    pools: dict[str, list[AIMessage]] = {"own": [], "other": []}
    own, other = (
        ScriptedChatModel(lambda _, name=name: pools[name].pop(), model_name=name) for name in pools
    )
    estimators = {
        "Five of its own samples": create_estimator(own, timeout=None),
        "One call to the other family": create_estimator(other, samples=1, timeout=None),
        "Three of the other's and two of its own": create_estimator(
            [other, own], samples=4, timeout=None
        ),
    }
    found: dict[str, list[Scored]] = {name: [] for name in estimators}
    firsts, seconds = rows.values()
    for row, theirs in ((row, seconds[id]) for id, row in firsts.items() if id in seconds):
        tools = [{**t, "parameters": json_schema(t["parameters"])} for t in row["tools"]]
        (others,) = theirs["samples"].values()
        for name, estimator in estimators.items():
            found[name].append(scored := Scored())
            for first, *rest in row["samples"].values():
                reply = row["replies"][first]
                if not reply["calls"] or reply.get("error", "").startswith("ast_decoder"):
                    continue
                pools["own"] = [message(row["replies"][at]["calls"]) for at in rest[::-1]]
                pools["other"] = [message(theirs["replies"][at]["calls"]) for at in others[2::-1]]
                asked = {"question": row["messages"], "tools": tools, "answer": reply["calls"]}
                scored.append((reply["correct"], estimator.invoke(asked).confidence))
    return found


def _lines(path: Path) -> Iterator[str]:
    return filter(None, path.read_text("utf-8").split("\n"))


def figures(questions: list[Scored]) -> list[Any]:
    """Return a model's row of the table. The interval is from a bootstrap over questions."""

    def arrays(chosen: Any) -> Any:
        return map(np.array, zip(*(pair for at in chosen for pair in questions[at]), strict=True))

    right, scores = arrays(range(len(questions)))
    draws = np.random.default_rng(0).integers(len(questions), size=(RESAMPLES, len(questions)))
    low, high = 100 * np.percentile([auroc(*arrays(draw)) for draw in draws], [2.5, 97.5])
    row = [f"{len(right):,}", 100 * np.mean(~right)]
    row.append(f"{100 * auroc(right, scores):.1f} [{low:.1f}, {high:.1f}]")
    for bar in (DEFAULT_THRESHOLD, 1):
        row += [100 * np.mean(scores[right] < bar), 100 * np.mean(scores[~right] >= bar)]
    return row


def main() -> None:
    """Print a row for each model."""
    options = arguments(__doc__).parse_args()
    by_model: dict[str, list[Scored]] = {}
    for file, runs in RUNS.items():
        for name, scored in replay(options.folder / file, runs):
            by_model.setdefault(name, []).append(scored)
    rates = [f"{what} at {bar}" for bar in (0.8, 1) for what in ("Right held", "Wrong passed")]
    rows = [(name, *figures(questions)) for name, questions in by_model.items()]
    headings = ["Model", "Turns", "Wrong", "AUROC", *rates]
    mixed = [(name, *figures(each)[:5]) for name, each in second_family(options.folder).items()]
    tables = [table(headings, rows), table(["Samples", *headings[1:6]], mixed)]
    publish(tables, "tool-calls.md", write=options.write)


if __name__ == "__main__":
    main()
