"""Replay published model replies through howsure's parsers, aggregators and metrics."""

from dataclasses import replace
from statistics import fmean

from benchmarks import aggregators
from benchmarks.replay_tables import arguments, publish, table
from benchmarks.replay_votes import FIRST_ANSWER, REPLAY_SET, Ballot, load_ballots, outcomes
from howsure.evals.metrics import accuracy, aurc, auroc, expected_calibration_error
from howsure.graphs.methods import FORMULAS
from howsure.nodes.formulas import STATED

PUBLISHED = {
    "calaudit__claude-haiku-4-5-20251001__mmlu": (0.895, 0.033),
    "calaudit__gemini-3.1-flash-lite__mmlu": (0.876, 0.117),
    "calaudit__gpt-4o-mini__mmlu": (0.715, 0.157),
}
"""The accuracy and ECE that the publishers printed, over all samples."""

COLUMNS = {
    "Stated": STATED,
    "Consistency": FORMULAS["consistency"],
    "Hybrid": FORMULAS["hybrid"],
    "Support": FIRST_ANSWER,
    "Default": FORMULAS["support"],
}
"""All score the answer of sample 0, except the default, which returns the best supported."""

Figures = dict[str, dict[str, float]]


def measure(ballots: list[Ballot]) -> Figures:
    """Return each column's metrics on one run, x100."""
    chosen = {"right": accuracy, "auroc": auroc, "ece": expected_calibration_error, "aurc": aurc}
    scored = {column: outcomes(ballots, aggregator) for column, aggregator in COLUMNS.items()}
    return {
        column: {name: 100 * metric(*pair) for name, metric in chosen.items()}
        for column, pair in scored.items()
    }


def mean_of(runs: list[Figures]) -> Figures:
    """Return the mean over runs, each with the same weight."""
    return {
        column: {name: fmean(run[column][name] for run in runs) for name in figures}
        for column, figures in runs[0].items()
    }


def over_all_samples(ballots: list[Ballot]) -> tuple[float, float]:
    """Return the accuracy and ECE of the stated confidences, with each sample as a row."""
    alone = [replace(ballot, votes=(vote,)) for ballot in ballots for vote in ballot.votes]
    pair = outcomes(alone, STATED)
    return accuracy(*pair), expected_calibration_error(*pair)


def is_readable(ballot: Ballot) -> bool:
    """Say whether sample 0 has both an answer and a confidence."""
    return ballot.votes[0].answer is not None and ballot.votes[0].confidence is not None


def main() -> None:
    """Print the tables that compare the formulas in docs/benchmarks/replay.md."""
    parser = arguments(__doc__)
    parser.add_argument(
        "--readable", action="store_true", help="leave out rows whose sample 0 is unreadable"
    )
    options = parser.parse_args()
    if options.readable and options.write:
        parser.error("the tables in docs/ keep every row")
    paths = {name: options.folder / f"{name}.jsonl" for name in REPLAY_SET + aggregators.OUTSIDE}
    if missing := [path for path in paths.values() if not path.is_file()]:
        parser.error(f"{missing[0]} is missing")
    runs = {name: load_ballots(path) for name, path in paths.items()}

    measured, each_run = [], []
    for name in REPLAY_SET:
        readable = list(filter(is_readable, ballots := runs[name]))
        kept = readable if options.readable else ballots
        measured.append(figures := measure(kept))
        pairs = (f"{each['auroc']:.0f} / {each['ece']:.0f}" for each in figures.values())
        right = f"{figures['Stated']['right']:.0f}"
        each_run.append((name, len(kept), len(ballots) - len(readable), right, *pairs))
    means = [(column, *mean.values()) for column, mean in mean_of(measured).items()]
    checks = [
        (
            name,
            "{:.3f} / {:.3f}".format(*published),
            "{:.4f} / {:.4f}".format(*over_all_samples(runs[name])),
        )
        for name, published in PUBLISHED.items()
    ]
    tables = [
        table(["Mean of the runs", "Right %", "AUROC", "ECE", "AURC"], means),
        table(["Run (AUROC / ECE)", "Rows", "Unread", "Right %", *COLUMNS], each_run),
        aggregators.compare(runs),
        table(["Run (accuracy / ECE)", "Published", "Replayed"], checks),
    ]
    publish(tables, "replay.md", write=options.write)


if __name__ == "__main__":
    main()
