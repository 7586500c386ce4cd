"""Check RAGTruth's answers on a live model, and compare with word overlap on the same rows.

Each estimate is stored as it comes, so a run resumes. Without `--model`, only the table is printed.
"""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

from langchain_core.runnables import RunnableConfig
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from benchmarks.claims import Scored, read_rows, with_interval
from benchmarks.replay_tables import arguments, publish, table
from howsure import Estimate, Estimator, create_estimator
from howsure._core.display import DEFAULT_THRESHOLD
from howsure._estimator.estimator import assembly_of
from howsure._model.caller import Attempt, Caller, Layer, Request
from howsure._model.connect import resolve_model
from howsure.evals.runs.recording import request_key
from howsure.local import LocalChatModel

SEED = 0
SET_ASIDE = 20  # questions after the first third, whose results have been seen
QUESTIONS = 20
ANSWERS = 3


class Item(NamedTuple):
    """One answer to a question, with the spans of it that people marked as unsupported."""

    id: str
    row: dict[str, Any]
    text: str
    spans: list[dict[str, Any]]

    def is_right(self, start: int, end: int) -> bool:
        """Say whether no marked span touches a stretch of the answer."""
        return not any(span["start"] < end and start < span["end"] for span in self.spans)


def chosen_items(folder: Path) -> Iterator[Item]:
    """Yield answers chosen by seed. The first of the questions are kept for development."""
    rows = read_rows(folder / "claims-ragtruth-qa.jsonl")
    Random(SEED).shuffle(rows)
    for row in rows[len(rows) // 3 + SET_ASIDE :][:QUESTIONS]:
        for each in Random(f"{SEED}:{row['id']}").sample(row["answers"], ANSWERS):
            yield Item(f"{row['id']}:{each['model']}", row, each["text"], each["spans"])


class _Remembered(Layer):
    """Draws a question's samples once for all its answers. No sample sees the answer."""

    def __init__(self, inner: Caller) -> None:
        super().__init__(inner)
        self._replies: dict[str, Attempt] = {}

    def call(self, request: Request, config: RunnableConfig) -> Attempt:
        if (key := request_key(request, "")) not in self._replies:
            self._replies[key] = self.inner.call(request, config)
        return self._replies[key]


def run(name: str, threads: int | None, method: str, items: Sequence[Item], path: Path) -> None:
    """Score the items that the file does not have yet."""
    model = resolve_model(name)
    if isinstance(model, LocalChatModel):
        model = model.model_copy(update={"threads": threads})
    options: dict[str, Any] = {"aggregation": "probability"} if method == "claims" else {}
    assembly = assembly_of(create_estimator(model, method, seed=SEED, concurrency=1, **options))
    assert assembly is not None
    estimator = Estimator(replace(assembly, caller=_Remembered(assembly.caller)))
    done = stored(path)
    for item in (item for item in items if item.id not in done):
        passages = [text.strip() for text in re.split(r"passage \d+:", item.row["context"])]
        asked = {"question": item.row["prompt"], "context": passages, "answer": item.text}
        record = {"id": item.id, "estimate": estimator.invoke(asked).model_dump(mode="json")}
        with path.open("a", encoding="utf-8") as file:
            print(json.dumps(record), file=file)
        print(item.id, flush=True)


def stored(path: Path) -> dict[str, Estimate]:
    """Return the estimates in a file, by their items' ids."""
    records = read_rows(path) if path.exists() else []
    return {record["id"]: Estimate(**record["estimate"]) for record in records}


def content_words(text: str) -> list[str]:
    """Return the words of a text, less the commonest of English."""
    return [word for word in re.findall(r"\w+", text.lower()) if word not in ENGLISH_STOP_WORDS]


def overlap(item: Item, text: str) -> float:
    """Return the share of a text's content words that the question or the context has."""
    known = set(content_words(f"{item.row['prompt']} {item.row['context']}"))
    words = content_words(text)
    return sum(word in known for word in words) / len(words) if words else 1.0


def figures(
    items: Sequence[Item], claims: dict[str, Estimate], support: dict[str, Estimate]
) -> Iterator[list[Any]]:
    """Yield a row for each score. A verdict alone counts as it does by default."""

    def by_verdict(item: Item, claim: Any) -> float:
        return float(claim.verdict in ("supported", "filler"))

    def weakest(score: Callable[[Item, Any], float]) -> Callable[[Item], float]:
        return lambda item: min(score(item, claim) for claim in claims[item.id].claims)

    scores: dict[str, tuple[Any, Any]] = {
        "`claims`": (by_verdict, weakest(by_verdict)),
        "`claims:aggregation=probability`": (
            lambda item, claim: claim.confidence,
            lambda item: claims[item.id].confidence,
        ),
        "Word overlap": (
            lambda item, claim: overlap(item, claim.text),
            lambda item: overlap(item, item.text),
        ),
    }
    if support:
        scores["`support`"] = (
            lambda item, claim: support[item.id].confidence,
            lambda item: support[item.id].confidence,
        )
    for name, (of_claim, of_answer) in scores.items():
        sentences: dict[str, Scored] = {}
        answers: dict[str, Scored] = {}
        for item in items:
            answers.setdefault(item.row["id"], []).append((not item.spans, of_answer(item)))
            sentences.setdefault(item.row["id"], []).extend(
                (item.is_right(claim.start, claim.end), of_claim(item, claim))
                for claim in claims[item.id].claims
                if len(content_words(claim.text)) > 1
            )
        intervals = [with_interval([*groups.values()]) for groups in (sentences, answers)]
        yield [name, *intervals, *(_passed(answers, right=right) for right in (True, False))]


def _passed(answers: dict[str, Scored], *, right: bool) -> str:
    scores = [score for group in answers.values() for is_right, score in group if is_right == right]
    return f"{sum(score >= DEFAULT_THRESHOLD for score in scores)} of {len(scores)}"


def main() -> None:
    """Run a method if a model is named, and print the tables of all that is stored."""
    parser = arguments(__doc__)
    parser.add_argument("out", type=Path, help="the folder that the estimates are stored in")
    parser.add_argument("--model", help="it must give token probabilities")
    parser.add_argument("--method", choices=["claims", "support"], default="claims")
    parser.add_argument("--threads", type=int, help="of the embedded model")
    options = parser.parse_args()
    items = list(chosen_items(options.folder))
    paths = {method: options.out / f"{method}.jsonl" for method in ("claims", "support")}
    if options.model:
        options.out.mkdir(parents=True, exist_ok=True)
        run(options.model, options.threads, options.method, items, paths[options.method])
    claims, support = map(stored, paths.values())
    columns = ["Sentence AUROC", "Answer AUROC", "Right answers passed", "Wrong answers passed"]
    tables = []
    for heading, others in (("Score", {}), ("Score, where `support` was run", support)):
        if chosen := [i for i in items if i.id in claims and (not tables or i.id in support)]:
            tables.append(table([heading, *columns], figures(chosen, claims, others)))
    publish(tables, "claims.md", write=options.write)


if __name__ == "__main__":
    main()
