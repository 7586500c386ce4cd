"""Compare ways of grouping free-text answers, on the recorded replies of the SAC3 study.

Sample 0 is the answer under test and has a published correctness label. Each of the other ten has
a model's recorded verdict on whether it agrees with sample 0.
"""

import argparse
import json
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from random import Random
from statistics import fmean

from langchain_core.runnables import RunnableConfig

from benchmarks.recorded import Row, load, question_of
from howsure import create_estimator
from howsure._core.estimate import Call, Sample
from howsure._estimator.estimator import assembly_of
from howsure._model.caller import Attempt, Caller, Layer, Request
from howsure.evals.metrics import auroc
from howsure.nodes.node import Node
from howsure.nodes.scoring.matching import judge
from howsure.parsers.reply import read_verdicts
from howsure.parsers.text.normalise import normalise, resemble
from howsure.parsers.types import answer_type_of


def recorded_yes(sample: Row) -> bool:
    """Return the recorded verdict on a sample."""
    return sample["agreement_judge"].startswith("Guess: Yes")


def checked_yes(row: Row, sample: Row) -> bool:
    """Return the recorded verdict, taken as a judge's "same" and checked as that is."""
    first, text = row["samples"][0]["text"], sample["text"]
    return recorded_yes(sample) and resemble(first, text, row["question"])


GROUPINGS: dict[str, Callable[[Row, Row], bool]] = {
    "Exact match": lambda row, sample: row["samples"][0]["text"] == sample["text"],
    "Normalised match": lambda row, sample: (
        normalise(row["samples"][0]["text"]) == normalise(sample["text"])
    ),
    "Recorded verdicts": lambda row, sample: recorded_yes(sample),
    "Recorded verdicts, checked": checked_yes,
}


def replay(runs: dict[str, list[Row]]) -> None:
    """Print the AUROC of consistency under each grouping."""
    print(f"| Grouping | {' | '.join(runs)} |\n|---|{'--:|' * len(runs)}")
    for name, agrees in GROUPINGS.items():
        cells = []
        for rows in runs.values():
            scores = [fmean(agrees(row, sample) for sample in row["samples"][1:]) for row in rows]
            correct = [row["samples"][0]["correct"] for row in rows]
            cells.append(f"{100 * auroc(correct, scores):.1f}")
        print(f"| {name} | {' | '.join(cells)} |")


class KeptReplies(Layer):
    """Calls a judge, unless a file has its reply to the same prompt. New replies join the file."""

    def __init__(self, caller: Caller, path: Path) -> None:
        super().__init__(caller)
        self._path = path
        self._kept = {kept["prompt"]: kept for kept in load(path)} if path.exists() else {}

    def call(self, request: Request, config: RunnableConfig) -> Attempt:
        """Return the reply to a request."""
        prompt = "\n\n".join(message.text for message in request.messages)
        if kept := self._kept.get(prompt):
            return Call(purpose=request.purpose, text=kept["reply"], fault=kept["fault"]), None
        call, error = self.inner.call(request, config)
        if error:
            raise error
        with self._path.open("a", encoding="utf-8") as file:
            file.write(
                json.dumps({"prompt": prompt, "reply": call.text, "fault": call.fault}) + "\n"
            )
        return call, None


def judge_row(node: Node, row: Row, samples: int) -> Counter[tuple[str, bool, bool]]:
    """Count (stage, ours, recorded) over the samples that normalising leaves to the judge."""
    answer_type, drawn = answer_type_of(question_of(row)), row["samples"][: samples + 1]
    answers = [Sample(index=n, answer=sample["text"]) for n, sample in enumerate(drawn)]
    update = node.invoke({"asked": answer_type, "samples": answers})
    keys = list(dict.fromkeys(answer_type.key(sample["text"]) for sample in drawn))
    verdicts = read_verdicts(update["calls"][0].text) if "calls" in update else {}
    counts: Counter[tuple[str, bool, bool]] = Counter()
    for index, sample in enumerate(drawn):
        position = root = keys.index(answer_type.key(sample["text"]))
        while root in verdicts and verdicts[root].matches < root:
            root = verdicts[root].matches
        if position:
            counts["Judge alone", root == 0, recorded_yes(sample)] += 1
            grouped = update["grouping"].groups[index] == 0
            counts["Judge and check", grouped, recorded_yes(sample)] += 1
    return counts


def live(model: str, rows: list[Row], samples: int, replies: Path | None) -> None:
    """Print how often howsure's judge, on a live model, agrees with the recorded verdicts."""
    assembly = assembly_of(create_estimator(model))
    assert assembly is not None
    caller = KeptReplies(assembly.judge, replies) if replies else assembly.judge
    node = Node(judge, assembly.method.settings, caller)
    counts = sum((judge_row(node, row, samples) for row in rows), Counter())
    print(
        "\n| | Pairs | Agrees | Merged a recorded no | Split a recorded yes |\n"
        "|---|--:|--:|--:|--:|"
    )
    for stage in ("Judge alone", "Judge and check"):
        (both_no, split), (merged, both_yes) = (
            [counts[stage, ours, recorded] for recorded in (False, True)] for ours in (False, True)
        )
        pairs = both_no + split + merged + both_yes
        errors = f"{merged} of {merged + both_no} | {split} of {split + both_yes}"
        print(f"| {stage} | {pairs} | {(both_no + both_yes) / pairs:.0%} | {errors} |")


def main() -> None:
    """Replay the recordings, and with `--model` also try the judge on a sample of rows."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model")
    parser.add_argument("--rows", type=int, default=40)
    parser.add_argument("--samples", type=int, default=3)
    parser.add_argument("--replies", type=Path, help="keep and reuse this model's replies here")
    options = parser.parse_args()
    paths = sorted(options.folder.glob("sac3__*.jsonl"))
    runs = {path.stem.rpartition("__")[2]: list(load(path)) for path in paths}
    replay(runs)
    if options.model:
        rows = Random(0).sample([row for run in runs.values() for row in run], options.rows)
        live(options.model, rows, options.samples, options.replies)


if __name__ == "__main__":
    main()
