"""What a shadow costs a turn, and what its records cost the queue's page.

    python -m benchmarks.shadow

The exit status is 1 if a turn takes over 5% longer, or the page over twice as long.
"""

import sys
from collections.abc import Callable
from pathlib import Path
from statistics import mean, median
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

from langchain.agents import create_agent
from sqlalchemy import select

from benchmarks.inbox import fill, sample_case
from howsure import ConfidenceMiddleware, Inbox
from howsure.review._inbox import store_of
from howsure.review._leases import Reviewer
from howsure.review._schema import reviews, samples
from howsure.review.web.auth import Visit
from howsure.review.web.queue import read_page
from howsure.testing import ScriptedCall, ScriptedChatModel, tool_call, verdicts

LATENCY = 0.2  # seconds for each of the mock's calls
CASES = 100_000


def refund(order: int) -> str:
    """Refund an order."""
    return "Refunded."


def script(call: ScriptedCall) -> Any:
    """Call the tool, report its result, and find that report supported."""
    if not call.tools:
        return verdicts()(call)
    return "It is refunded." if call.messages[-1].type == "tool" else tool_call("refund", order=7)


def seconds(work: Callable[[], object]) -> float:
    """Return how long some work takes."""
    start = perf_counter()
    work()
    return perf_counter() - start


def turn_ratio(inbox: Inbox, earlier: int) -> float:
    """Time turns one after another, so that each runs while the last is being scored."""
    gate = ConfidenceMiddleware(tools=["refund"], inbox=inbox, shadow=True)
    model = ScriptedChatModel(script, latency=LATENCY)
    agents = [create_agent(model, [refund], middleware=each) for each in ([], [gate])]
    history = [("user", "Where is my order?"), ("assistant", "On its way.")] * earlier
    asked: Any = {"messages": [*history, ("user", "Refund order 7.")]}
    times: list[list[float]] = [[], []]
    for _ in range(4):
        for agent, own in zip(agents, times, strict=True):
            own += [seconds(lambda: agent.invoke(asked)) for _ in range(6)][1:]  # noqa: B023
            gate.flush()
    plain, shadowed = map(mean, times)
    print(f"A turn after {earlier}: {plain * 1000:.0f} ms, and {shadowed / plain:.3f} in shadow")
    return shadowed / plain


def multiply(inbox: Inbox, size: int) -> None:
    """Copy one recorded reply until there are so many, each in a conversation of its own."""
    with store_of(inbox).database.transaction() as connection:
        sample = dict(connection.execute(select(samples).filter_by(tool="")).mappings().all()[0])
        review = connection.execute(select(reviews).filter_by(id=sample["id"])).mappings().one()
        del sample["number"]
        for start in range(0, size, 1000):
            ids = [f"{n:032x}" for n in range(start, start + 1000)]
            connection.execute(reviews.insert(), [{**review, "id": id} for id in ids])
            rows = [{**sample, "id": id, "conversation": id} for id in ids]
            connection.execute(samples.insert(), rows)


def main(folder: Path) -> int:
    """Print the figures, and return the exit status."""
    plain, recorded = Inbox(folder / "plain.db"), Inbox(folder / "recorded.db")
    slowest = max(turn_ratio(recorded, earlier) for earlier in (3, 30))
    for inbox in (plain, recorded):
        fill(inbox, 1000, sample_case())
    multiply(recorded, CASES)
    visit = Visit(Reviewer("benchmark", None))
    pairs = [
        [seconds(lambda: read_page(inbox, visit)) for inbox in (plain, recorded)]  # noqa: B023
        for _ in range(60)
    ]
    before, after = map(median, zip(*pairs, strict=True))
    print(
        f"The queue's page: {before * 1000:.1f} ms, and {after / before:.2f} with {CASES:,} cases"
    )
    print(f"The next label among them: {seconds(recorded.next_to_label):.2f} s")
    return int(slowest > 1.05 or after / before > 2)


if __name__ == "__main__":
    with TemporaryDirectory() as name:
        sys.exit(main(Path(name)))
