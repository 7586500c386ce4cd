"""Labelled rows, with each score as a gate would see it."""

from collections import Counter
from dataclasses import dataclass
from typing import TYPE_CHECKING

from howsure.evals._arrays import Flags, Floats

if TYPE_CHECKING:
    from howsure._estimator.setup import Setup

_MOST_OUTAGES = 0.1
REVIEW = (
    "it is a review from an inbox. Reviews are the unsure answers and no fair sample of "
    "the traffic; label a random sample, or use the audits alone"
)


@dataclass(frozen=True)
class Labelled:
    """One method's rows. Those that no gate would pass have a score of 0."""

    right: Flags
    scores: Floats
    method: str | None = None
    calls: float = 0.0
    existing_answers: bool | None = None
    setup: "Setup | None" = None
    failed: int = 0
    tokens: float = 0.0
    tool_calls: bool = False
    warnings: tuple[str, ...] = ()


def check_outages(method: str, outages: Counter[str | None], size: int) -> None:
    """Two of three, where the third was down, are safer than two of three where it disagrees."""
    for member, rows in outages.items():
        if rows > _MOST_OUTAGES * size:
            raise ValueError(
                f"{member} failed in {rows} of {size} rows, so the scores of {method!r} are not "
                "those that it gives live; repeat the run's command, or name other methods"
            )
