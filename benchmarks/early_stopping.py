"""Replay early stopping on recordings that have many samples for each question."""

import argparse
from pathlib import Path
from statistics import fmean

from benchmarks.replay_votes import Ballot, load_ballots
from howsure.graphs.methods import FORMULAS
from howsure.nodes.early_stopping import FIRST_ROUND, next_round
from howsure.nodes.formulas import Formula, Vote

SAMPLES = 10


def replay(ballot: Ballot, formula: Formula, bar: float) -> tuple[float, ...]:
    """Return the calls, the rounds, whether the decision is kept, and whether it newly passes."""
    # These recordings state no confidence, so every answer counts in full.
    first, *rest = (Vote(vote.answer, 1.0) for vote in ballot.votes[: SAMPLES + 1])

    def decision(votes: list[Vote]) -> object:
        answer = formula.choose(first, votes)
        passes = answer is not None and formula.score(answer, first, votes) >= bar
        return answer if passes else None

    drawn, rounds = FIRST_ROUND, 1
    while size := next_round(
        formula, formula.choose(first, rest[:drawn]), first, rest[:drawn], SAMPLES, bar
    ):
        drawn, rounds = drawn + size, rounds + 1
    early, full = decision(rest[:drawn]), decision(rest)
    return drawn + 1, rounds, early == full, early is not None and early != full


def main() -> None:
    """Print a table for self-consistency and for the default method."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--threshold", type=float, default=0.8)
    options = parser.parse_args()
    paths = [*sorted(options.folder.glob("rasc__*")), *options.folder.glob("boinf__*")]
    runs = {path.stem: load_ballots(path) for path in paths}
    runs["**All**"] = [ballot for ballots in runs.values() for ballot in ballots]
    print("| Aggregation | Run | Calls of 11 | Rounds | Decisions kept | Newly passed |")
    print("|---|---|--:|--:|--:|--:|")
    for name in ("consistency", "support"):
        for run, ballots in runs.items():
            results = [replay(ballot, FORMULAS[name], options.threshold) for ballot in ballots]
            calls, rounds, kept, passed = map(fmean, zip(*results, strict=True))
            print(f"| {name} | {run} | {calls:.2f} | {rounds:.1f} | {kept:.1%} | {passed:.1%} |")


if __name__ == "__main__":
    main()
