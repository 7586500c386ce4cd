"""Try to beat the default formula with no labels and no more calls, by one rule for all runs."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from math import fsum
from statistics import fmean

from benchmarks.replay_tables import arguments, publish, table
from benchmarks.replay_votes import REPLAY_SET, Ballot, load_ballots, outcomes
from howsure.evals.metrics import aurc
from howsure.nodes.formulas import Formula, Vote, support

Scorer = Callable[[Hashable, Vote, Sequence[Vote]], float]

CHOSEN_ON = REPLAY_SET[::2]
CHECKED_ON = REPLAY_SET[1::2]
OUTSIDE = tuple(
    f"nle__text-davinci-003__{name}" for name in ("asdiv", "gsm8k", "sports", "strategyqa", "svamp")
)


def _reweighted(weight: Callable[[float], float]) -> Scorer:
    def formula(target: Hashable, first: Vote, rest: Sequence[Vote]) -> float:
        stated = (vote.weight(target) for vote in (first, *rest))
        return fsum(weight(figure) for figure in stated if figure) / (len(rest) + 1)

    return formula


def _first_twice(target: Hashable, first: Vote, rest: Sequence[Vote]) -> float:
    return support(target, first, [first, *rest])


def _margin(target: Hashable, first: Vote, rest: Sequence[Vote]) -> float:
    """Lost replies side with the best rival, or else a fault would raise the score."""
    votes = (first, *rest)
    lost = sum(vote.answer is None or vote.confidence is None for vote in votes) / len(votes)
    rivals = {vote.answer for vote in votes} - {target, None}
    best = max((support(rival, first, rest) for rival in rivals), default=0)
    return (1 + support(target, first, rest) - best - lost) / 2


def _lowest(target: Hashable, first: Vote, rest: Sequence[Vote]) -> float:
    stated = [vote.weight(target) for vote in (first, *rest) if vote.answer == target]
    return min(stated) * len(stated) / (len(rest) + 1)


CANDIDATES: dict[str, Scorer] = {
    "`support`": support,
    "Stated figures squared": _reweighted(lambda figure: figure**2),
    "Their square roots": _reweighted(lambda figure: figure**0.5),
    "Half vote, half stated figure": _reweighted(lambda figure: (1 + figure) / 2),
    "Votes, with stated figures for ties": _reweighted(lambda figure: 0.99 + figure / 100),
    "First answer counted twice": _first_twice,
    "Margin over the best rival": _margin,
    "Share of votes times lowest figure": _lowest,
}


def compare(runs: Mapping[str, list[Ballot]]) -> str:
    """Return each candidate's mean AURC on the runs that choose, and on those that check."""
    areas = {
        rule: {
            name: 100 * aurc(*outcomes(runs[name], Formula(None, formula, picks_best=True)))
            for name in (*REPLAY_SET, *OUTSIDE)
        }
        for rule, formula in CANDIDATES.items()
    }
    unseen, default = (*CHECKED_ON, *OUTSIDE), areas["`support`"]
    rows = [
        (
            rule,
            *(f"{fmean(map(area.__getitem__, g)):.2f}" for g in (CHOSEN_ON, CHECKED_ON, OUTSIDE)),
            sum(area[name] < default[name] - 0.005 for name in unseen),
            sum(area[name] > default[name] + 0.005 for name in unseen),
        )
        for rule, area in areas.items()
    ]
    return table(["Rule (mean AURC)", "Choosing", "Checking", "Outside", "Won", "Lost"], rows)


def main() -> None:
    """Print the comparison."""
    options = arguments(__doc__).parse_args()
    names = (*REPLAY_SET, *OUTSIDE)
    runs = {name: load_ballots(options.folder / f"{name}.jsonl") for name in names}
    publish([compare(runs)], "replay.md", write=options.write)


if __name__ == "__main__":
    main()
