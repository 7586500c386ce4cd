"""Show a stored run: as a table in the terminal, and as one self-contained HTML page."""

from pathlib import Path

from howsure._policy import Policy
from howsure.evals.report.findings import print_summary
from howsure.evals.report.page import write_page
from howsure.evals.report.summary import summarise
from howsure.evals.runs import Run

__all__ = ["print_report", "write_report"]


def print_report(run: Run) -> None:
    """Print the run's methods side by side."""
    print_summary(summarise(run))


def write_report(run: Run, path: str | Path, policy: Policy | None = None) -> Path:
    """Write the run's page, which needs no script and no network, and return its path.

    It marks `policy`, or else the last one that `howsure calibrate` fitted to the run.
    """
    return write_page(summarise(run, policy), Path(path))
