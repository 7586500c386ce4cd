"""Label by the walk and at random, and judge each threshold on the way by the true error rate."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.recorded import load
from benchmarks.replay_tables import arguments, publish, table
from benchmarks.replay_votes import default_outcomes, load_ballots
from benchmarks.signal_replies import as_recorded
from benchmarks.thresholds import DELTA, ROWS, Traffic, synthetic
from howsure.evals import LabelPlan
from howsure.evals._arrays import Counts, Flags, Floats
from howsure.evals.policy.certify import Labelled, certify

TARGET, DRAWS = 0.05, 400
BUDGETS = (100, 300, 1000)
GROWTH = (150, 225, 300, 450, 600, 900)

CHATS = {
    "130 conversations of 10 turns, 5.2% wrong": (130, 1.0, 0.052, 0.052),
    "1,500, of which the long ones are worse, 5.2% wrong": (1500, 0.2, 0.005, 0.071),
    "The same, 1.6% wrong": (1500, 0.2, 0.005, 0.02),
}
"""How many there are, the share with ten turns and not one, and the error in short and long."""


def follow(plan: LabelPlan, right: Flags) -> list[float | None]:
    """Give a plan its labels, and return each threshold that a look after every one would show."""
    seen = [plan.threshold]
    while (index := plan.next()) is not None:
        plan.add(index, bool(right[index]))
        if plan.threshold != seen[-1]:
            seen.append(plan.threshold)
    return seen


def walked(
    traffic: Traffic, labels: int, draws: int = DRAWS, target: float = TARGET
) -> tuple[float, float]:
    """Return the walk's mean true coverage, and how often any look breaks the promise, x100."""
    pools = traffic.draw(np.random.default_rng(0), draws, 300 + max(1000, labels * 10 // 3))
    found = []
    for seed, (right, scores) in enumerate(zip(*pools, strict=True)):
        plan = LabelPlan(scores, target, DELTA, labels=labels, seed=seed)
        coverage, broken = traffic.judge(follow(plan, right), target)
        found.append((coverage[-1], broken.any()))
    coverage, broken = 100 * np.mean(found, axis=0)
    return float(coverage), float(broken)


def refitted(right: Flags, scores: Floats, target: float, delta: float) -> float | None:
    """Fit at each size as if it were the only one, and keep the best."""
    found = (certify(right[:size], scores[:size], target, delta) for size in GROWTH)
    return min(filter(None, found), default=None)


def grown(right: Flags, scores: Floats, target: float, delta: float) -> float | None:
    """Fit as for a file that `howsure label` began with a sample of 300."""
    size = len(right)
    rows = Labelled(right, scores, np.zeros(size, dtype=bool), np.arange(size), size, [ROWS])
    return rows.threshold(target, delta)


def chats(name: str, draws: int) -> Iterator[tuple[Flags, Counts]]:
    """Yield turns and their conversations. Errors within one have a correlation of 0.3."""
    count, long_share, short_error, long_error = CHATS[name]
    random, weight = np.random.default_rng(0), 0.7 / 0.3
    for _ in range(draws):
        is_long = random.random(count) < long_share
        error = np.where(is_long, long_error, short_error)
        groups = np.repeat(np.arange(count), np.where(is_long, 10, 1))
        risks = random.beta(error * weight, (1 - error) * weight)[groups]
        yield random.random(len(groups)) >= risks, groups


def certified(name: str, way: str, draws: int = DRAWS) -> float:
    """Return how often turns that all score alike get a certificate, x100."""
    found = []
    for seed, (right, groups) in enumerate(chats(name, draws)):
        given = right[np.unique(groups, return_index=True)[1]] if way == "One each" else right
        names = groups.tolist() if way == "groups=" else None
        plan = LabelPlan(np.ones(len(given)), TARGET, DELTA, seed=seed, groups=names)
        found.append(any(follow(plan, given)))
    return 100 * float(np.mean(found))


def recordings(folder: Path) -> Iterator[tuple[str, Traffic]]:
    """Yield each MMLU and BoolQ run, and each model of those panels in the folder beside it."""
    for task, panel in (("mmlu", "mcqlogprobs"), ("boolq", "comparingconf")):
        for path in sorted(folder.glob(f"*{task}.jsonl")):
            yield path.stem, Traffic.of(*default_outcomes(load_ballots(path)))
        rows = list(load(folder.parent / f"panels/{panel}__panel__{task}.jsonl"))
        for sample in rows[0]["samples"]:
            ballots = as_recorded(rows, sample["model"], weighed="logprob" in sample)
            yield f"{panel} panel {sample['model']} {task}", Traffic.of(*default_outcomes(ballots))


def replays(folder: Path) -> str:
    """Return a table of the runs on which either way certifies 1% or more from 300 labels."""
    runs, lines = dict(recordings(folder)), list[tuple[object, ...]]()

    def both(traffic: Traffic, labels: int, target: float) -> tuple[float, float, float]:
        at_random = traffic.trial(certify, target, DRAWS, labels)[0]
        return at_random, *walked(traffic, labels, DRAWS, target)

    def pairs(trials: Any) -> Iterator[str]:
        return (f"{at_random:.1f} / {walk:.1f}" for at_random, walk, _ in trials)

    for target in (TARGET, 0.1):
        figures = []
        for name, traffic in runs.items():
            if max((usual := both(traffic, 300, target))[:2]) >= 1:
                trials = [usual if n == 300 else both(traffic, n, target) for n in BUDGETS]
                broken = max(trial[2] for trial in trials)
                lines.append(
                    (f"{name}, {target:.0%}", traffic.best(target), *pairs(trials), broken)
                )
                figures.append(trials)
        name = f"**Mean of these {len(figures)} of {len(runs)} runs, {target:.0%}**"
        lines.append((name, "", *pairs(np.mean(figures, axis=0)), ""))
    sizes = (f"{labels:,} labels" for labels in BUDGETS)
    return table(["Run (random / walk)", "Best", *sizes, "Broken"], lines)


def main() -> None:
    """Print the recordings, hostile traffic, and conversations."""
    options = arguments(__doc__).parse_args()
    hostile = [
        (
            name,
            *(walked(each, labels)[1] for labels in (300, 1000)),
            *(each.trial(rule, TARGET, DRAWS, GROWTH[-1])[1] for rule in (refitted, grown)),
        )
        for name, each in synthetic()
    ]
    ways = ("All turns", "One each", "groups=")
    turns = [(name, *(certified(name, way) for way in ways)) for name in CHATS]
    rules = ("Walk, 300", "Walk, 1,000", "Refitted", "`howsure label`")
    tables = [
        replays(options.folder),
        table(["Broken at any look", *rules], hostile),
        table(["Conversations (certified)", *ways], turns),
    ]
    publish(tables, "policies.md", write=options.write)


if __name__ == "__main__":
    main()
