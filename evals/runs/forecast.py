"""What a run would cost."""

from dataclasses import dataclass

INCIDENTAL = ("repair", "judge", "plan_hints")
"""The purposes of the calls that depend on what the model says, and so cannot be foreseen."""


@dataclass(frozen=True)
class Forecast:
    """The calls that a run has to make. Repairs, the judge and proposed hints come on top.

    Attributes:
        rows: The rows of the run.
        pending: Those that are not done yet.
        calls: The calls still to make, with shared ones counted once.
        per_row: The most calls that each method would make for a row by itself.
        stops_early: Whether a method may stop early, which makes the counts upper bounds.
    """

    rows: int
    pending: int
    calls: int
    per_row: dict[str, int]
    stops_early: bool = False
