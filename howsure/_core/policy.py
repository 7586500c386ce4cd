"""The parts of a policy. Pickles and checkpoints name this module, so they stay in it."""

import hashlib
import json
from bisect import bisect_right
from math import floor, log, log10, tanh
from numbers import Real
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field

from howsure._core.estimate import Frozen

Share = Annotated[float, Field(ge=0, le=1)]

_CLIP = 1e-12


class Part(Frozen):
    """A policy, or a part of one."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Sigmoid(Part):
    """The logistic function of `slope * score + intercept`, or the same of the score's logit."""

    kind: Literal["sigmoid"] = "sigmoid"
    slope: float = Field(ge=0)
    intercept: float
    scale: Literal["raw", "logit"] = Field(default="raw", exclude_if=lambda scale: scale == "raw")

    def __call__(self, score: float) -> float:
        """Return the chance of being right."""
        place = logit(score) if self.scale == "logit" else score
        return expit(self.slope * place + self.intercept)


class Isotonic(Part):
    """Straight lines between rising `(score, chance)` points, and level beyond them."""

    kind: Literal["isotonic"] = "isotonic"
    points: tuple[tuple[Share, Share], ...] = Field(min_length=1)

    def __call__(self, score: float) -> float:
        """Return the chance of being right."""
        above = bisect_right(self.points, score, key=lambda point: point[0])
        if above in (0, len(self.points)):
            return self.points[max(above - 1, 0)][1]
        (left, low), (right, high) = self.points[above - 1], self.points[above]
        return low + (high - low) * (score - left) / (right - left)


class Shortfall(Part):
    """What is within reach, where the error rate asked for is not.

    Attributes:
        best_error: The next higher `max_error` that these rows would pass, if there is one.
        more_labels: About how many more rows would do, or `None` if more are unlikely to help.
        can_grow: Whether the certificate allows for adding them and fitting again.
    """

    best_error: float | None
    more_labels: int | None
    can_grow: bool = Field(default=False, exclude_if=lambda can: not can)


class Contender(Part):
    """One of the methods that a policy was chosen among."""

    method: str
    threshold: float | None
    coverage: Share
    calls: float


def rate(name: str, value: object) -> float:
    """Return an option that must lie between 0 and 1."""
    if not (isinstance(value, Real) and 1e-6 <= float(value) < 1):
        raise ValueError(f"{name} must be above 0 and below 1, such as 0.05, not {value!r}")
    return float(value)


def digest(data: Any) -> str:
    """Return a short fingerprint of JSON data."""
    return hashlib.sha256(json.dumps(data, sort_keys=True, default=str).encode()).hexdigest()[:16]


def as_percent(threshold: float) -> str:
    """Return a threshold to a tenth of a percent, or near 100% to the digits after its nines."""
    digits = max(1, -floor(log10(min(1 - threshold, threshold) or 1)) - 1)
    return f"{100 * threshold:.{digits}f}".rstrip("0").rstrip(".") + "%"


def logit(probability: float) -> float:
    """Return the log-odds of a probability, which is first clipped 1e-12 from either end."""
    return log(max(probability, _CLIP) / max(1 - probability, _CLIP))


def expit(log_odds: float) -> float:
    """Return the probability with these log-odds. Unlike `exp`, `tanh` cannot overflow."""
    return (1 + tanh(log_odds / 2)) / 2
