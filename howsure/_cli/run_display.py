"""Tell the user what a run would cost, and how it ended."""

import sys
from collections.abc import Callable
from typing import NoReturn

import typer

from howsure._cli.display import shown
from howsure._core.estimate import every_call
from howsure.evals.runs import Forecast, Run, RunStoppedError
from howsure.evals.runs.run import UNFINISHED, last_labels


def print_forecast(forecast: Forecast) -> None:
    """Print the calls of a dry run."""
    most = "At most " if forecast.stops_early else ""
    print(f"{most}{forecast.calls} calls to make, for {forecast.pending} of {forecast.rows} rows.")
    for label, calls in forecast.per_row.items():
        print(f"  {label}: {calls} for each row")
    print("Shared calls count once. Repairs, and for free text the judge and hints, come on top.")


def attempt(start: Callable[[], Run]) -> Run:
    """Carry out a run. If it stops early, say why in one line and exit."""
    try:
        return start()
    except RunStoppedError as error:
        _fail(str(error))
    except KeyboardInterrupt:
        print("howsure: interrupted; the same command goes on from here", file=sys.stderr)
        raise


def exit_if_failed(run: Run) -> None:
    """Exit with an error if any row has no result, or a confidence that failed calls lowered."""
    counts = {label: run.counts(label) for label in last_labels(run)}
    worst = max(counts, key=lambda label: (counts[label]["failed"], counts[label]["lost"]))
    lost = max(count["lost"] for count in counts.values())
    troubles = [f"calls failed in {lost} of {run.size} rows"] if lost else []
    if failed := counts[worst]["failed"]:
        troubles.append(f"{failed} of {run.size} rows failed")
        errors = (r.error for r in run.results(worst) if r.error != UNFINISHED)
    else:
        estimates = filter(None, (result.estimate for result in run.results(worst)))
        calls = (call for each in estimates for call in every_call(each.samples, each.calls))
        errors = (call.error for call in calls if call.fault == "failed")
    if troubles:
        cause = next((f" ({error})" for error in errors if error), "")
        _fail(f"{', and '.join(troubles)}{cause}; the same command retries them")


def note_missing_calls(run: Run) -> None:
    """Say where a rescored run wanted calls that were not stored, since they lower confidence."""
    for label in run.methods:
        if lost := run.counts(label)["lost"]:
            message = f"{label} lacks calls in {lost} of {run.size} rows; they count as failed"
            print(f"howsure: {message}", file=sys.stderr)


def _fail(message: str) -> NoReturn:
    print("howsure:", *shown(message).split(), file=sys.stderr)
    raise typer.Exit(1)
