"""Check RAGTruth's answers with the local verifier, and compare with word overlap on them.

Each estimate is stored as it comes, so a run resumes.
"""

import json
import re
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from benchmarks.claims import Scored, read_rows, with_interval
from benchmarks.replay_tables import arguments, publish, table
from howsure import Estimate, Estimator, create_estimator
from howsure._core.display import DEFAULT_THRESHOLD
from howsure.local import LocalVerifier

SEED = 0
TASKS = {"qa": "Passages", "data": "JSON records"}


class Item(NamedTuple):
    """One answer, with the spans of it that people marked as unsupported."""

    id: str
    task: str
    group: str
    question: str
    passages: list[str]
    text: str
    spans: list[dict[str, Any]]

    def is_right(self, start: int, end: int) -> bool:
        """Say whether no marked span touches a stretch of the answer."""
        return not any(span["start"] < end and start < span["end"] for span in self.spans)


def read_items(folder: Path, *, development: bool) -> Iterator[Item]:
    """Yield the answers to one half of each task's questions, which are shuffled by a seed."""
    for task in TASKS:
        rows = read_rows(folder / f"claims-ragtruth-{task}.jsonl")
        Random(SEED).shuffle(rows)
        half = len(rows) // 2
        for row in rows[:half] if development else rows[half:]:
            text = json.dumps(row["record"]) if task == "data" else row["context"]
            passages = [each.strip() for each in re.split(r"passage \d+:", text)]
            for each in row["answers"]:
                asked = task, row["id"], row.get("prompt", ""), passages
                yield Item(f"{row['id']}:{each['model']}", *asked, each["text"], each["spans"])


def run(estimator: Estimator, items: Sequence[Item], path: Path) -> None:
    """Score the items that the file does not have yet, in random order."""
    estimator.invoke({"context": "It is red.", "answer": "It is red."})  # loads the model
    done = stored(path)
    for item in Random(SEED).sample(items, len(items)):
        if item.id not in done:
            start = time.process_time()
            asked = {"question": item.question, "context": item.passages, "answer": item.text}
            estimate = estimator.invoke(asked).model_dump(mode="json")
            record = {"id": item.id, "estimate": estimate, "seconds": time.process_time() - start}
            with path.open("a", encoding="utf-8") as file:
                print(json.dumps(record), file=file)


def stored(path: Path) -> dict[str, tuple[Estimate, float]]:
    """Return each estimate in a file and its CPU seconds, by its item's id."""
    records = read_rows(path) if path.exists() else []
    return {each["id"]: (Estimate(**each["estimate"]), each["seconds"]) for each in records}


def content_words(text: str) -> list[str]:
    """Return the words of a text, less the commonest of English."""
    return [word for word in re.findall(r"\w+", text.lower()) if word not in ENGLISH_STOP_WORDS]


def overlap(item: Item, text: str) -> float:
    """Return the share of a text's content words that the question or the context has."""
    known = set(content_words(" ".join([item.question, *item.passages])))
    words = content_words(text)
    return sum(word in known for word in words) / len(words) if words else 1.0


def figures(
    items: Sequence[Item],
    estimates: dict[str, Estimate],
    of_claim: Callable[[Item, Any], float],
    of_answer: Callable[[Item], float],
) -> list[str]:
    """Return a score's AUROC for sentences and for answers, and how many of each pass."""
    sentences: dict[str, Scored] = {}
    answers: dict[str, Scored] = {}
    for item in items:
        answers.setdefault(item.group, []).append((not item.spans, of_answer(item)))
        sentences.setdefault(item.group, []).extend(
            (item.is_right(claim.start, claim.end), of_claim(item, claim))
            for claim in estimates[item.id].claims
            if len(content_words(claim.text)) > 1
        )
    return [
        cell
        for groups in ([*sentences.values()], [*answers.values()])
        for cell in (with_interval(groups), f"{_passed(groups, True)}, {_passed(groups, False)}")
    ]


def _passed(groups: Sequence[Scored], right: bool) -> str:
    scores = [score for group in groups for is_right, score in group if is_right == right]
    return f"{sum(score >= DEFAULT_THRESHOLD for score in scores) / len(scores):.0%}"


def main() -> None:
    """Score what is not stored yet, and print the tables."""
    parser = arguments(__doc__)
    parser.add_argument("out", type=Path, help="the file that the estimates are stored in")
    parser.add_argument("--model", help="a judge with token probabilities, in its place")
    parser.add_argument("--development", action="store_true", help="use the other half")
    options = parser.parse_args()
    items = list(read_items(options.folder, development=options.development))
    if options.model:
        estimator = create_estimator(options.model, "claims", aggregation="probability")
    else:
        estimator = create_estimator(None, "claims", verify=LocalVerifier())
    run(estimator, items, options.out)
    results = stored(options.out)
    estimates = {id: estimate for id, (estimate, _) in results.items()}
    scores = {
        options.model or "`LocalVerifier`": (
            lambda item, claim: claim.confidence,
            lambda item: estimates[item.id].confidence,
        ),
        "Word overlap": (
            lambda item, claim: overlap(item, claim.text),
            lambda item: overlap(item, item.text),
        ),
    }
    quality, costs = [], []
    for task, title in TASKS.items():
        own = [item for item in items if item.task == task]
        quality += [[title, name, *figures(own, estimates, *scores[name])] for name in scores]
        count = sum(len(estimates[item.id].claims) for item in own)
        seconds = sum(results[item.id][1] for item in own)
        costs.append([title, len(own), f"{count:,}", f"{seconds / count:.2f}"])
    columns = ["Sentence AUROC", "Sentences passed", "Answer AUROC", "Answers passed"]
    tables = [
        table(["Evidence", "Score", *columns], quality),
        table(["Evidence", "Answers", "Sentences", "CPU seconds a sentence"], costs),
    ]
    publish(tables, "claims.md", write=options.write)


if __name__ == "__main__":
    main()
