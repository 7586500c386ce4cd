"""The checked options of an estimator, as its nodes see them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from howsure._core.panel import ALONE, Panel
from howsure.nodes.prompts.examples import Example
from howsure.nodes.scoring.formulas import Formula


@dataclass(frozen=True)
class Settings:
    """See `create_estimator` for each option. `defaults` are the fields of a question."""

    method: str
    formula: Formula
    samples: int
    temperature: float | None
    guesses: int
    examples: tuple[Example, ...]
    prompts: Mapping[str, str]
    hints: tuple[str, ...]
    seed: int | None
    repair: bool
    concurrency: int
    defaults: Mapping[str, Any]
    version: str | None
    panel: Panel = ALONE
    prompt_cache: str = "mark"

    @property
    def greedy(self) -> float | None:
        """The temperature of every call that is not a random sample."""
        return None if self.temperature is None else 0.0

    def temperature_of(self, index: int) -> float | None:
        """Return a sample's temperature. Only each model's first reply is greedy."""
        return self.temperature if self.panel.seat(index).draw else self.greedy
