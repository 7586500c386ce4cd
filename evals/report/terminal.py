"""A run's summary as a table that fits 80 columns."""

from math import isnan

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from howsure._estimator.labels import split_members
from howsure.evals.intervals import Interval
from howsure.evals.report.findings import MAIN, cautions, conclusions, count, points
from howsure.evals.report.summary import Summary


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
