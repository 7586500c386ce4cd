"""What a run shows: sentences that the page shares, and a table that fits 80 columns."""

from collections.abc import Callable
from math import isnan
from typing import NamedTuple

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from howsure._estimator.labels import split_members
from howsure.evals import metrics
from howsure.evals.intervals import Interval
from howsure.evals.report.recommendation import headline
from howsure.evals.report.summary import Summary

_FEW_ROWS = 50
_MOST_NAMED = 4


class Column(NamedTuple):
    """A metric as a report names it."""

    name: str
    metric: Callable[..., float]
    higher_is_better: bool

    def verdict(self, difference: Interval) -> str:
        """Return `better`, `worse`, or `unclear` if the interval holds 0 or is undefined."""
        if not (difference.low > 0 or difference.high < 0):
            return "unclear"
        return "better" if (difference.low > 0) == self.higher_is_better else "worse"


RIGHT = Column("Right", metrics.accuracy, True)
AUROC = Column("AUROC", metrics.auroc, True)
ECE = Column("ECE", metrics.expected_calibration_error, False)
AURC = Column("AURC", metrics.aurc, False)
MAIN = (RIGHT, AUROC, ECE, AURC)
FURTHER = (
    Column("Brier", metrics.brier_score, False),
    Column("AUPRC right", metrics.auprc_positive, True),
    Column("AUPRC wrong", metrics.auprc_negative, True),
)


def points(share: float, digits: int = 1) -> str:
    """Return a share x100, or `n/a` if it is undefined."""
    return "n/a" if isnan(share) else f"{round(100 * share, digits) + 0.0:.{digits}f}"


def count(number: int, noun: str) -> str:
    """Return a number with its noun."""
    return f"{number:,} {noun}{'s' * (number != 1)}"


def conclusions(summary: Summary) -> list[str]:
    """Say which method leads, which the rows cannot tell from it, and which of those is cheap.

    With a policy, give its recommendation instead.
    """
    if summary.mark:
        return headline(summary.mark)
    leader = summary.leader
    verdicts = {right for method in summary.methods for right in method.correct}
    if leader is None or len(summary.methods) < 2 or len(verdicts) < 2:
        return []
    rivals = [
        method
        for method in summary.methods
        if method is not leader
        and AURC.verdict(summary.difference(AURC.metric, method)) == "unclear"
    ]
    lead = f"{leader.label} has the lowest AURC: the least error, averaged over all thresholds."
    if not rivals:
        return [lead, "Its lead over every other method is clear on these rows."]
    names = ", ".join(method.label for method in rivals)
    if len(rivals) > _MOST_NAMED:
        names = f"{len(rivals)} other methods"
    said = [lead, f"These rows do not clearly set it apart from {names}."]
    cheapest = min(rivals, key=lambda method: method.calls_per_row)
    if round(cheapest.calls_per_row, 1) < round(leader.calls_per_row, 1):
        said.append(
            f"{cheapest.label} costs less: {cheapest.calls_per_row:.1f} calls a row "
            f"against {leader.calls_per_row:.1f}."
        )
    return said


def cautions(summary: Summary) -> list[str]:
    """Say what limits the figures."""
    said = []
    if not summary.rows:
        return ["There is nothing to measure yet. Repeat the run's command to go on with it."]
    if summary.rows < summary.size:
        said.append(
            f"The run is unfinished. The figures cover the {summary.rows:,} of {summary.size:,} "
            "rows that all the methods shown have done."
        )
    if summary.waiting:
        said.append(f"Not started: {', '.join(summary.waiting)}.")
    if summary.mark and summary.mark.policy.method:
        compared = {summary.mark.label, *(each.method for each in summary.mark.policy.compared)}
        if others := [method.label for method in summary.methods if method.label not in compared]:
            said.append(f"The policy was chosen without a look at {', '.join(others)}.")
    if failed := sum(method.statuses["failed"] for method in summary.methods):
        said.append(f"{count(failed, 'result')} failed. Repeat the run's command to try again.")
    if most := max(method.unanswered for method in summary.methods):
        said.append(
            f"Unanswered rows (up to {most:,} of {summary.rows:,} for a method) count as wrong, "
            "with a confidence of 0."
        )
    if alike := [method.label for method in summary.methods if len(set(method.correct)) < 2]:
        said.append(
            f"AUROC and AUPRC are undefined (n/a) for {', '.join(alike)}: "
            "they need both right and wrong answers."
        )
    if summary.rows < _FEW_ROWS:
        said.append(f"With only {count(summary.rows, 'row')}, the intervals may be too narrow.")
    return said


def print_summary(summary: Summary) -> None:
    """Print the table, what it shows, and what limits it."""
    console = Console(highlight=False)
    title = f"{summary.name}: {summary.model}, {count(summary.rows, 'row')}"
    console.print(_plain(title, "bold"))
    if summary.methods:
        console.print()
        console.print(_table(summary))
        console.print(
            "\nFigures are x100, over their 95% intervals. Calls and tokens are per row.\n"
            "Higher is better for Right and AUROC, and lower for ECE and AURC.\n",
            style="dim",
        )
        for label, words in summary.about.items():
            console.print(_plain(f"{label} {words}.", "dim"))
        console.print()
        if summary.methods[0].own_metrics:
            console.print(_task_table(summary), "")
    if said := conclusions(summary):
        console.print(_plain(" ".join(said)), soft_wrap=summary.mark is not None)
    if summary.python:
        console.print(Text(f"\n{summary.python}\n"), soft_wrap=True)
    elif said and not summary.mark:
        console.print("For a recommendation at your error rate, run howsure calibrate on the run.")
    for caution in cautions(summary):
        console.print(_plain(caution, "yellow"))


def _table(summary: Summary) -> Table:
    table = _headed(*(column.name for column in MAIN), "Calls", "Tokens", "No\nanswer")
    for method in summary.methods:
        table.add_row(
            _name(method.label),
            *(_figure(summary.interval(column.metric, method)) for column in MAIN),
            f"{method.calls_per_row:.1f}",
            f"{method.tokens_per_row:,.0f}",
            f"{method.unanswered:,}",
        )
    return table


def _task_table(summary: Summary) -> Table:
    table = _headed(*summary.methods[0].own_metrics)
    for method in summary.methods:
        table.add_row(_name(method.label), *map(points, method.own_metrics.values()))
    return table


def _headed(*names: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    table.add_column("Method", overflow="fold")
    for name in names:
        table.add_column(name, justify="right", no_wrap=True)
    return table


def _name(label: str) -> Text:
    method, members = split_members(label)
    name, *details = method.split(":")
    details += [f"{'+' if place else '@'}{member}" for place, member in enumerate(members)]
    return Text("\n").join([_plain(name, "bold"), *map(_plain, details)])


def _figure(figure: Interval) -> Text:
    span = "" if isnan(figure.low) else f"\n{points(figure.low, 0)}-{points(figure.high, 0)}"
    return Text.assemble(points(figure.value), (span, "dim"))


def _plain(text: str, style: str = "") -> Text:
    """Names come from files, so they must be neither markup nor control codes."""
    return Text("".join(c if c.isprintable() else " " for c in text), style)
