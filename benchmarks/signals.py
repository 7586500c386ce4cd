"""Compare samples, token probabilities and panels on recorded answers of hosted models.

The first table has the confidences of the methods' graphs, and the second recounts their votes for
other panels. The larger files would take too long that way, so the formulas are applied
to their recorded figures, and the graphs are checked against that on some of the rows.
"""

import argparse
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import permutations
from pathlib import Path

import numpy as np

from benchmarks.recorded import Row, load
from benchmarks.replay_tables import publish, table
from benchmarks.replay_votes import FIRST_ANSWER, Ballot, outcomes
from benchmarks.signal_replies import as_recorded, column, replay
from howsure.evals._arrays import checked
from howsure.evals.metrics import accuracy, aurc, auroc
from howsure.evals.policy.certify import certify
from howsure.nodes.formulas import LOG_ODDS, PROBABILITY, SUPPORT, Formula

CHECKED = 100
LABELS, DRAWS, TARGETS = 300, 200, (0.05, 0.1, 0.15)
AUDITED = ("claude-haiku-4-5-20251001", "gemini-3.1-flash-lite", "gpt-4o-mini")
HEAD = ["Calls", "Right %", "AUROC", "AURC", "Certified at 5%", "At 10%", "At 15%"]
EXPECTED = ((66.9, 0.0), (85.4, 45.7), (71.1, 33.6), (88.7, 84.8))
"""AUROC and coverage at 10% of the first table's rows, computed from the recordings directly."""

Outcomes = tuple[Sequence[bool], Sequence[float]]
Line = tuple[object, ...]


def measure(pair: Outcomes) -> list[float]:
    """Return the figures of `HEAD`, x100. The whole file stands for the traffic."""
    right, scores = checked(*pair)
    figures = [metric(right, scores) for metric in (accuracy, auroc, aurc)]
    for target in TARGETS:
        random = np.random.default_rng(0)
        draws = (random.integers(len(right), size=LABELS) for _ in range(DRAWS))
        bars = (certify(right[rows], scores[rows], target, 0.1) for rows in draws)
        figures.append(float(np.mean([(scores >= bar).mean() if bar else 0 for bar in bars])))
    return [100 * figure for figure in figures]


def line(name: str, calls: int, *runs: Outcomes) -> Line:
    """Return a table's row: the mean over some runs."""
    return name, calls, *np.mean([measure(run) for run in runs], axis=0).tolist()


def scored(ballots: list[Ballot], scores: list[float]) -> Outcomes:
    """Return the outcomes of a graph's own confidences."""
    return [ballot.votes[0].answer in ballot.right for ballot in ballots], scores


def seated(ballots: list[Ballot], places: Sequence[int]) -> list[Ballot]:
    """Return the ballots with only some of their votes, in a new order."""
    return [replace(ballot, votes=tuple(ballot.votes[at] for at in places)) for ballot in ballots]


def recount(name: str, ballots: list[Ballot], formula: Formula, *seats: Sequence[int]) -> Line:
    """Return the mean over some panels, each given by the places of its votes."""
    return line(name, len(seats[0]), *(outcomes(seated(ballots, each), formula) for each in seats))


def in_turn(size: int) -> list[list[int]]:
    """Return a panel with each of its members first."""
    return [[first, *(at for at in range(size) if at != first)] for first in range(size)]


def joined(*runs: Iterable[Ballot]) -> list[Ballot]:
    """Return the votes of several runs on the same rows, side by side."""
    return [
        replace(row[0], votes=tuple(vote for ballot in row for vote in ballot.votes))
        for row in zip(*runs, strict=True)
    ]


def audited(folder: Path) -> tuple[list[Line], list[Line]]:
    """Return the first table, and the other rows on its 540 questions."""
    files = [list(load(folder / f"recorded/calaudit__{name}__mmlu.jsonl")) for name in AUDITED]
    rows, members = files[0], [[row["samples"] for row in file] for file in files]
    weighed = list(load(folder / "panels/mcqlogprobs__panel__mmlu-calaudit.jsonl"))
    own = [replay(rows, [member], "support", samples=4) for member in members]
    panels = [replay(rows, [members[at] for at in seats], "support") for seats in in_turn(3)]
    names = ("gpt-4o-mini", "gemma-2-9b", "llama-3.1-8b")
    mini, *small = (replay(weighed, [column(weighed, n)], "token-probability") for n in names)
    first = [
        line("gpt-4o-mini, `support`", 5, scored(*own[-1])),
        line("gpt-4o-mini, `token-probability`", 1, scored(*mini)),
        line("Three models, each with its own samples (mean)", 5, *(scored(*r) for r in own)),
        line("The same three as a panel (mean)", 3, *(scored(*run) for run in panels)),
    ]
    # Each model's five samples, and then gemma's answer and llama's.
    votes = joined(*(ballots for ballots, _ in [*own, *small]))
    haiku, flash, gpt, gemma, llama = 0, 5, 10, 15, 16
    three = (haiku, flash, gpt)
    turns = [[three[at] for at in seats] for seats in in_turn(3)]

    def by_support(name: str, *seats: Sequence[int]) -> Line:
        return recount(name, votes, FIRST_ANSWER, *seats)

    return first, [
        by_support("Mean: stated confidence", *([at] for at in three)),
        by_support("Mean: two own samples", *([at, at + 1] for at in three)),
        by_support("Mean: three own samples", *(range(at, at + 3) for at in three)),
        recount("Mean: five own, best answer", votes, SUPPORT, *(range(a, a + 5) for a in three)),
        by_support("Mean: one other model", *permutations(three, 2)),
        recount("Mean: three models, best answer", votes, SUPPORT, *turns),
        by_support("Mean: three models, twice each", *([*t, *(a + 1 for a in t)] for t in turns)),
        by_support("Mean: with gemma-2-9b", *([at, gemma] for at in three)),
        by_support("Mean: with llama-3.1-8b", *([at, llama] for at in three)),
        by_support("Haiku: own samples", range(5)),
        by_support("Haiku with Flash-Lite", [haiku, flash]),
        by_support("Haiku with gpt-4o-mini", [haiku, gpt]),
        by_support("Haiku with both", three),
        by_support("Haiku with llama-3.1-8b", [haiku, llama]),
        by_support("Flash-Lite: own samples", range(flash, flash + 5)),
        by_support("Flash-Lite with Haiku", [flash, haiku]),
        by_support("gpt-4o-mini with Haiku", [gpt, haiku]),
    ]


def check_graphs(rows: list[Row], votes: list[Ballot], method: str, *members: list[str]) -> None:
    """Fail unless a graph gives some rows the log-odds of their recorded figures."""
    rows, expected = rows[:CHECKED], outcomes(votes[:CHECKED], LOG_ODDS)[1]
    scores = replay(rows, [column(rows, *names) for names in members], method)[1]
    if not np.allclose(scores, expected, rtol=0, atol=0.005):  # the rivals have only three digits
        raise SystemExit(f"the graph of {method} does not give the recorded figures' scores")


def mmlu(folder: Path) -> Iterator[Line]:
    """Yield the rows on token probabilities."""
    rows = list(load(folder / "panels/mcqlogprobs__panel__mmlu.jsonl"))
    names = ("gpt-4o", "gpt-4o-mini")
    models = [*(f"{n}{way}" for n in names for way in ("+cot", "")), "gemma-2-9b", "llama-3.1-8b"]
    votes = as_recorded(rows, *models, weighed=True)
    check_graphs(rows, seated(votes, [0, 1]), "reasoned-probability", models[:2])
    check_graphs(rows, seated(votes, [3, 4, 5]), "token-probability", *([m] for m in models[3:]))
    gemma, llama, best = 4, 5, replace(LOG_ODDS, picks_best=True)
    for name, own, other in zip(names, (1, 3), (3, 1), strict=True):
        right, scores = outcomes(seated(votes, [own]), PROBABILITY)
        yield line(f"{name}: `token-probability`", 1, (right, scores))
        yield line(f"{name}: that, rounded to two places", 1, (right, np.round(scores, 2).tolist()))
        yield recount(f"{name}: the reasoned answer's tokens alone", votes, PROBABILITY, [own - 1])
        yield recount(f"{name}: `reasoned-probability`", votes, LOG_ODDS, [own - 1, own])
        yield recount(f"{name}: with the other", votes, LOG_ODDS, [own, other])
        yield recount(f"{name}: with llama-3.1-8b", votes, LOG_ODDS, [own, llama])
        yield recount(f"{name}: that, by support", votes, FIRST_ANSWER, [own, llama])
        trio = [own, other, gemma]
        yield recount(f"{name}: with the other and gemma-2-9b", votes, LOG_ODDS, trio)
        yield recount(f"{name}: those, by support", votes, FIRST_ANSWER, trio)
        yield recount(f"{name}: those, best answer", votes, best, trio)


def other_tasks(folder: Path) -> Iterator[Line]:
    """Yield the rows on BoolQ, SciQ and TriviaQA."""
    names = ("gpt-4o", "claude-sonnet-4", "gemini-2.5-flash", "llama-3.1-8b")
    for task in ("BoolQ", "SciQ"):
        rows = list(load(folder / f"panels/comparingconf__panel__{task.lower()}.jsonl"))
        votes = as_recorded(rows, *names, weighed=False)
        yield recount(f"{task}, mean: stated confidence", votes, FIRST_ANSWER, [0], [1], [2])
        pairs = permutations(range(3), 2)
        yield recount(f"{task}, mean: one other model", votes, FIRST_ANSWER, *pairs)
        yield recount(f"{task}, mean: three models", votes, FIRST_ANSWER, *in_turn(3))
        weak = ([at, 3] for at in range(3))
        yield recount(f"{task}, mean: with llama-3.1-8b", votes, FIRST_ANSWER, *weak)
        yield recount(f"{task}, gpt-4o: stated confidence", votes, FIRST_ANSWER, [0])
        weighed = as_recorded(rows, names[0], weighed=True)
        yield recount(f"{task}, gpt-4o: token probability", weighed, PROBABILITY, [0])
    rows = list(load(folder / "panels/influences__panel__triviaqa.jsonl"))
    models, alone = [sample["model"] for sample in rows[0]["samples"]], [[at] for at in range(4)]
    stated, votes = (as_recorded(rows, *models, weighed=each) for each in (False, True))
    yield recount("TriviaQA, mean: stated confidence", stated, FIRST_ANSWER, *alone)
    yield recount("TriviaQA, mean: token probability", votes, PROBABILITY, *alone)
    yield recount("TriviaQA, mean: four models, by support", votes, FIRST_ANSWER, *in_turn(4))
    yield recount("TriviaQA, mean: those, by log-odds", votes, LOG_ODDS, *in_turn(4))


def main() -> None:
    """Print the tables of docs/benchmarks/signals.md, and fail if the first is off."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds recorded/ and panels/")
    parser.add_argument("--write", action="store_true", help="also replace the tables in docs/")
    options = parser.parse_args()
    if not all((options.folder / name).is_dir() for name in ("recorded", "panels")):
        parser.error(f"{options.folder} needs the folders recorded/ and panels/")
    first, panels = audited(options.folder)
    tables = [
        table(["Signal", *HEAD], first),
        table(["Panel", *HEAD], panels),
        table(["Tokens", *HEAD], mmlu(options.folder)),
        table(["Task", *HEAD], other_tasks(options.folder)),
    ]
    publish(tables, "signals.md", write=options.write)
    for (name, _, _, area, _, _, share, _), (wanted, coverage) in zip(first, EXPECTED, strict=True):
        if abs(area - wanted) > 1 or abs(share - coverage) > 4:
            raise SystemExit(f"{name}: expected an AUROC of {wanted} and {coverage}% certified")


if __name__ == "__main__":
    main()
