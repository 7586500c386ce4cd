"""Show a stored run: as a table in the terminal, and as one self-contained HTML page.

The page's templates hold its words and draw its charts.
"""

import json
from math import ceil, isnan
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from pydantic_core import to_jsonable_python

from howsure._core.display import doubtful, percent, stretches
from howsure._core.policy import as_percent
from howsure._estimator.labels import partition
from howsure._policy import Policy
from howsure.evals import metrics
from howsure.evals._arrays import is_crowded
from howsure.evals.report import findings
from howsure.evals.report.summary import Summary, summarise
from howsure.evals.runs import Run
from howsure.parsers.types import answer_type_of

__all__ = ["print_report", "write_report"]

_CURVE_POINTS = 200


def print_report(run: Run) -> None:
    """Print the run's methods side by side."""
    findings.print_summary(summarise(run))


def write_report(run: Run, path: str | Path, policy: Policy | None = None) -> Path:
    """Write the run's page, which needs no script and no network, and return its path.

    It marks `policy`, or else the last one that `howsure calibrate` fitted to the run.
    """
    return write_page(summarise(run, policy), Path(path))


def write_page(summary: Summary, path: Path) -> Path:
    """Write the page, making its folder if need be."""
    path = path.expanduser()
    if path.suffix.lower() not in (".html", ".htm"):  # so it cannot replace the run or its data
        raise ValueError(f"the page goes to an .html file, not to {path}")
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        extensions=["jinja2.ext.do"],
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(points=findings.points, counted=findings.count, text=_text)
    environment.filters.update(percent=percent, as_percent=as_percent)
    environment.tests.update(undefined_figure=isnan)
    environment.globals.update(
        answer_type_of=answer_type_of,
        doubtful=doubtful,
        stretches=stretches,
        metrics=metrics,
        partition=partition,
        findings=findings,
        risk_curve=_risk_curve,
        histogram=_histogram,
        axis_top=_axis_top,
    )
    page = environment.get_template("page.html").render(run=summary, mark=summary.mark)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(page, encoding="utf-8", errors="replace")  # replies can hold lone surrogates
    return path


def _risk_curve(cutoffs: list[metrics.Cutoff]) -> list[tuple[float, float]]:
    """Return `(coverage, risk)` points, with ties taken in random order as AURC takes them."""
    coverage = [0, *(cutoff.coverage for cutoff in cutoffs)]
    errors = [0, *(cutoff.coverage * cutoff.risk for cutoff in cutoffs)]
    grid = np.linspace(0, 1, _CURVE_POINTS + 1)[1:]
    risks = np.interp(grid, coverage, errors) / grid
    return [(0, risks[0]), *zip(grid.tolist(), risks.tolist(), strict=True)]


def _histogram(correct: list[bool], confidence: list[float]) -> dict[str, Any]:
    """Return ten bins and their axis. Scores that crowd below 1 are binned by their nines."""
    scores = np.array(confidence)
    if not is_crowded(scores):
        return {
            "bins": metrics.reliability(correct, scores),
            "axis": "Confidence, %",
            "ticks": None,
        }
    nines = -np.log10(np.maximum(1 - scores, 1e-10))
    return {
        "bins": metrics.reliability(correct, np.abs(nines) / 10),
        "axis": "Nines in the confidence: 4 is 99.99%",
        "ticks": [(count / 10, count) for count in range(0, 11, 2)],
    }


def _axis_top(highest: float) -> float:
    """Return the top of an axis of shares whose four ticks are round percentages."""
    return max(1, ceil(highest / 0.2 - 1e-9)) * 0.2


def _text(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_text, value)) or "(none apply)"
    plain = to_jsonable_python(value, fallback=str)
    return json.dumps(plain, ensure_ascii=False) if isinstance(plain, dict) else str(plain)
