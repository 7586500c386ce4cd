"""Ask a live model a choice and a number question with every method, and every answer type."""

import argparse
import asyncio
from datetime import date

from pydantic import BaseModel

from howsure import create_estimator
from howsure.graphs.methods import METHODS


class Invoice(BaseModel):
    """A small extraction."""

    vendor: str
    total: float
    due: date


QUESTIONS = {
    "choice": {"question": "Which planet is the largest?", "choices": ["Mars", "Jupiter", "Venus"]},
    "number": {
        "question": "A box holds 6 eggs. How many eggs are in 3 boxes?",
        "answer_type": "number",
    },
    "boolean": {"question": "Is the Moon larger than the Earth?", "answer_type": "boolean"},
    "text": {"question": "Who wrote Pride and Prejudice?"},
    "labels": {
        "question": "Which of these are fruits?",
        "choices": ["apple", "hammer", "pear", "brick"],
        "answer_type": "labels",
    },
    "entities": {
        "question": "List the cities in the text.",
        "context": "The train left Oslo on Monday and reached Bergen at noon.",
        "answer_type": "entities",
    },
    "pydantic": {
        "question": "Extract the invoice.",
        "context": "Invoice from Acme Tools. Total: $120.50. Due on 2026-03-01.",
        "answer_type": Invoice,
    },
    "existing": {"question": "What is the capital of Australia?", "answer": "Sydney"},
}


async def report(model: str, method: str, kind: str, *, replies: bool) -> None:
    """Print one estimate."""
    estimate = await create_estimator(model, method, seed=0).ainvoke(QUESTIONS[kind])
    result = f"{estimate.answer!r} | {estimate.confidence:.2f} | {estimate.status}"
    print(f"| {method} | {kind} | {result} | {estimate.usage.calls} |", flush=True)
    for item in [*estimate.samples, *estimate.calls] if replies else []:
        print(f"    {item.text!r}")


async def main() -> None:
    """Run each method on each kind of question."""
    methods = [method for method in METHODS if method not in ("claims", "decision")]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="local")
    parser.add_argument("--methods", nargs="+", choices=methods, default=methods)
    parser.add_argument("--kinds", nargs="+", choices=QUESTIONS, default=["choice", "number"])
    parser.add_argument("--replies", action="store_true", help="also print the raw replies")
    options = parser.parse_args()
    print("| Method | Question | Answer | Confidence | Status | Calls |\n|---|---|---|--:|---|--:|")
    for method in options.methods:
        runs = (report(options.model, method, k, replies=options.replies) for k in options.kinds)
        await asyncio.gather(*runs)


if __name__ == "__main__":
    asyncio.run(main())
