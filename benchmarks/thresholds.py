"""Redraw labelled rows, choose a threshold on each draw, and judge it by the true error rate."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from benchmarks.replay_tables import arguments, publish, table
from benchmarks.replay_votes import FIRST_ANSWER, default_outcomes, load_ballots, outcomes
from howsure.evals._arrays import Flags, Floats, checked, tallied
from howsure.evals.policy.certify import certify, p_value

ROWS, DRAWS, DELTA = 300, 1000, 0.1
TARGETS = (0.05, 0.1, 0.15)
COMPARED = (
    ("calaudit__claude-haiku-4-5-20251001__mmlu", 0.05),
    ("calaudit__claude-haiku-4-5-20251001__mmlu", 0.1),
    ("collabcal__gpt-3.5-turbo__triviaqa", 0.15),
)

Rule = Callable[[Flags, Floats, float, float], float | None]


class Traffic(NamedTuple):
    """Distinct scores, highest first, with the share of the traffic and the risk at each."""

    levels: Floats
    shares: Floats
    risks: Floats

    @classmethod
    def of(cls, right: Flags, scores: Floats) -> "Traffic":
        """Take a run for the whole of the traffic."""
        levels, hits, misses = tallied(right, scores)
        return cls(levels, (hits + misses) / len(right), misses / (hits + misses))

    def draw(self, random: np.random.Generator, *shape: int) -> tuple[Flags, Floats]:
        """Return whether each of some random rows is right, and its score."""
        places = random.choice(len(self.levels), shape, p=self.shares)
        return random.random(shape) >= self.risks[places], self.levels[places]

    def judge(self, bars: Sequence[float | None], target: float) -> tuple[Floats, Flags]:
        """Return the true coverage of each threshold, and whether it breaks the promise."""
        taken = self.levels >= np.array([bar or 2 for bar in bars])[:, None]
        coverage, errors = taken @ self.shares, taken @ (self.shares * self.risks)
        return coverage, errors > target * coverage + 1e-12

    def trial(
        self, rule: Rule, target: float, draws: int = DRAWS, rows: int = ROWS
    ) -> tuple[float, float]:
        """Return the mean true coverage, and how often the promise is broken, both x100."""
        drawn = zip(*self.draw(np.random.default_rng(0), draws, rows), strict=True)
        coverage, broken = self.judge([rule(*draw, target, DELTA) for draw in drawn], target)
        return 100 * coverage.mean(), 100 * broken.mean()

    def best(self, target: float) -> float:
        """Return the coverage of the lowest threshold that truly meets the target, x100."""
        coverage = np.cumsum(self.shares)
        meets = np.cumsum(self.shares * self.risks) <= target * coverage + 1e-12
        return 100 * float(coverage[meets].max(initial=0))


def lowest_that_fits(right: Flags, scores: Floats, target: float, delta: float) -> float | None:
    """Return the lowest threshold whose error on the sample meets the target."""
    levels, hits, misses = tallied(right, scores)
    return min(levels[np.cumsum(misses) <= target * np.cumsum(hits + misses)], default=None)


def deciles(right: Flags, scores: Floats, target: float, delta: float) -> float | None:
    """Test the top 20%, 30% and so on, and stop at the first failure."""
    last = None
    for bar in np.quantile(scores, np.arange(8, -1, -1) / 10, method="lower"):
        taken = scores >= bar
        if p_value(int((~right[taken]).sum()), int(taken.sum()), target) > delta:
            break
        last = bar
    return last


def synthetic(target: float = 0.05) -> Iterator[tuple[str, Traffic]]:
    """Yield traffic with a known risk. All but the first are made to be hard on the promise."""

    def even(risks: Floats) -> Traffic:
        size = len(risks)
        return Traffic(np.linspace(1, 1 / size, size).round(12), np.full(size, 1 / size), risks)

    rank, over = np.linspace(0, 1, 1000), target * 1.002
    yield "Risk rises smoothly", even(0.005 + 0.4 * rank**4)
    yield "Just over the target everywhere", even(np.full(1000, over))
    yield "The same, in five ties", even(np.full(5, over))
    yield "The same, in one tie", even(np.full(1, over))
    yield "No error, then a cliff", even(np.where(rank < 0.6, 0, 0.5))
    yield "The surest answers are the worst", even(np.array([2.0, 1, 0.5, 0.5, 1]) * over)
    yield "Risk swings about the target", even(np.tile([1.8, 0.2], 10) * over)


def main() -> None:
    """Print three rules side by side, then every recording, then synthetic traffic."""
    options = arguments(__doc__).parse_args()
    runs = {path.stem: load_ballots(path) for path in sorted(options.folder.glob("*.jsonl"))}
    runs = {name: ballots for name, ballots in runs.items() if len(ballots) >= ROWS}

    side_by_side = []
    for name, target in COMPARED:
        traffic = Traffic.of(*checked(*outcomes(runs[name], FIRST_ANSWER)))
        trials = (traffic.trial(rule, target) for rule in (lowest_that_fits, deciles, certify))
        pairs = ("{:.1f} / {:.1f}".format(*trial) for trial in trials)
        side_by_side.append((f"{name}, {target:.0%}", traffic.best(target), *pairs))

    everything = [Traffic.of(*default_outcomes(ballots)) for ballots in runs.values()]
    swept = []
    for target in TARGETS:
        coverage, broken = np.array([each.trial(certify, target) for each in everything]).T
        best = np.mean([each.best(target) for each in everything])
        swept.append(
            (f"{target:.0%}", len(runs), best, coverage.mean(), broken.mean(), max(broken))
        )

    made = [(name, each.best(0.05), *each.trial(certify, 0.05)) for name, each in synthetic()]
    rules = ["Lowest that fits", "Deciles", "howsure"]
    tables = [
        table(["Run and target (coverage / broken)", "Best", *rules], side_by_side),
        table(["Target", "Runs", "Best", "Coverage", "Broken", "Broken, worst run"], swept),
        table(["Synthetic traffic, 5% target", "Best", "Coverage", "Broken"], made),
    ]
    publish(tables, "policies.md", write=options.write)


if __name__ == "__main__":
    main()
