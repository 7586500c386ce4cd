"""Compare the CPU time for a reply with 200 tool calls with that for one with 20.

The model is scripted. Each sample makes the calls in another order and changes every amount, so
that no call has an equal and all have to be paired.
"""

import gc
import time
from collections.abc import Callable

from langchain_core.messages import AIMessage

from howsure import Question, create_estimator
from howsure._gate.case import Case
from howsure._gate.requests import review_request
from howsure.review.web.form import sheet_of
from howsure.testing import ScriptedChatModel

SIZES = (20, 200)


def refund(order: int, amount: float, reason: str) -> str:
    """Refund an order."""
    return "Refunded."


def calls(count: int, amount: int) -> list[dict]:
    """Return a refund for each of some orders."""
    args = ({"order": n, "amount": amount, "reason": "It came broken."} for n in range(count))
    return [{"name": "refund", "args": each, "id": None} for each in args]


def cpu(work: Callable[[], object]) -> float:
    """Return the least CPU seconds of five runs."""
    times = []
    for _ in range(5):
        gc.collect()
        started = time.process_time()
        work()
        times.append(time.process_time() - started)
    return min(times)


def measure(count: int) -> dict[str, float]:
    """Return the CPU seconds of each step from the calls to the reviewer's form."""
    replies = [AIMessage("", tool_calls=calls(count, amount)[::-1]) for amount in range(6)]
    question = Question("Refund them all.", tools=[refund], answer=calls(count, 9))
    plain, ruled = (
        create_estimator(ScriptedChatModel(replies), fields=fields)
        for fields in (None, {"refund.reason": "ignore"})
    )
    case = Case.of(question, plain.invoke(question)).dump()
    return {
        "The estimator": cpu(lambda: plain.invoke(question)),
        "The estimator, with `fields`": cpu(lambda: ruled.invoke(question)),
        "The review's description": cpu(lambda: review_request(case)),
        "The page's form": cpu(lambda: sheet_of(case, {})),
    }


def main() -> None:
    """Print the ratios."""
    few, many = map(measure, SIZES)
    print("| Step | CPU for 200 calls, against 20 |\n|---|---|")
    for step in few:
        print(f"| {step} | {many[step] / few[step]:.1f} times |")


if __name__ == "__main__":
    main()
