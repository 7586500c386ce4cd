"""Kinds of rate limit, and howsure's pace against each on a simulated clock."""

import heapq
import math
from collections import Counter, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from random import Random

from howsure._model.pace import Pace, Ticket


class Bucket:
    """Holds up to `size` requests, and refills at `rate` a second."""

    def __init__(self, rate: float, size: float) -> None:
        self.rate, self.size = rate, size
        self.left, self.at = size, 0.0

    def wait(self, now: float) -> float:
        """Take a request and return 0, or return the seconds until one would be taken."""
        self.left, self.at = min(self.size, self.left + (now - self.at) * self.rate), now
        if self.left < 1:
            return (1 - self.left) / self.rate
        self.left -= 1
        return 0

    def least(self, requests: int) -> float:
        """Return the earliest time at which the last of so many requests is taken."""
        return max(0, requests - self.size) / self.rate


class Window:
    """Takes `size` requests in each fixed window of `size / rate` seconds."""

    def __init__(self, rate: float, size: float) -> None:
        self.size, self.seconds = size, size / rate
        self.taken: Counter[float] = Counter()

    def wait(self, now: float) -> float:
        """As for a bucket."""
        if self.taken[now // self.seconds] >= self.size:
            return self.seconds - now % self.seconds
        self.taken[now // self.seconds] += 1
        return 0

    def least(self, requests: int) -> float:
        """As for a bucket."""
        return (requests - 1) // self.size * self.seconds


class Sliding(Window):
    """Takes `size` requests in any `size / rate` seconds."""

    def __init__(self, rate: float, size: float) -> None:
        super().__init__(rate, size)
        self.times = deque([-math.inf], maxlen=int(size))

    def wait(self, now: float) -> float:
        """As for a bucket."""
        if len(self.times) == self.size and (left := self.times[0] + self.seconds - now) > 0:
            return left
        self.times.append(now)
        return 0


RULES = {"bucket": Bucket, "window": Window, "sliding": Sliding}
HINTS: dict[str, Callable[[float], float | None]] = {
    "seconds": math.ceil,
    "exact": lambda wait: wait,
    "none": lambda wait: None,
}
"""What Retry-After says of the time until a request would be taken."""


@dataclass
class Outcome:
    """The seconds that all calls took, the 429s, and the calls that gave up."""

    seconds: float = 0
    refused: int = 0
    lost: int = 0


def simulate(
    wait: Callable[[float], float],
    hint: Callable[[float], float | None],
    calls: int,
    *,
    latency: float = 0.2,
    slots: int = 64,
) -> Outcome:
    """Put calls through one pace. Each takes 10 to 20 ms to the server, and a 429 as long back."""
    pace, outcome, random, waiting = Pace(), Outcome(), Random(0), iter(range(calls))

    def slot() -> Iterator[float]:
        for _ in waiting:
            ticket = Ticket(0, max_wait=120)
            while (nap := pace.ask(ticket, outcome.seconds)) is not None:
                yield nap or random.uniform(0.01, 0.02)
                if nap:
                    continue
                if not (left := wait(outcome.seconds)):
                    yield latency
                    pace.answered(ticket)
                    break
                yield random.uniform(0.01, 0.02)
                outcome.refused += 1
                pace.refused(ticket, outcome.seconds, hint(left))
            else:
                pace.leave(ticket)
                outcome.lost += 1

    events = [(0.0, number, slot()) for number in range(slots)]
    while events:
        outcome.seconds, number, steps = heapq.heappop(events)
        if (delay := next(steps, None)) is not None:
            heapq.heappush(events, (outcome.seconds + delay, number, steps))
    return outcome


def main() -> None:
    """Print a batch's time against the least, and its 429s for each 100 calls."""
    print("| Limit | Rate | At once | " + " | ".join(HINTS) + " |\n|---|--:|--:|--:|--:|--:|")
    limits = [(rate, max(1, rate)) for rate in (0.25, 2, 8, 50)] + [(0.25, 15), (8, 480)]
    for name, rule in RULES.items():
        for rate, size in limits + [(8, 2), (50, 2)] * (rule is Bucket):
            cells, calls = [], min(1800, int(600 * rate))
            for hint in HINTS.values():
                limit = rule(rate, size)
                outcome = simulate(limit.wait, hint, calls)
                ratio = outcome.seconds / (limit.least(calls) + 0.2)
                lost = f", {outcome.lost} lost" if outcome.lost else ""
                cells.append(f"{ratio:.2f} ({100 * outcome.refused / calls:.0f}{lost})")
            print(f"| {name} | {rate:g} | {size:g} | " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    main()
