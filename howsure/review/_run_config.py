"""What a run's config says of its reviews.

Only these two keys are read. The rest of a config may hold secrets, and LangGraph's own keys.
"""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any
from uuid import UUID

from langchain_core.runnables import RunnableConfig

from howsure.review._review import Review

PRIORITY, METADATA = "review_priority", "review_metadata"


def read_config(config: RunnableConfig) -> tuple[float, dict[str, Any]]:
    """Return the priority and the metadata of a run's reviews."""
    given = {**config.get("configurable", {}), **config.get("metadata", {})}
    priority, metadata = given.get(PRIORITY), given.get(METADATA)
    return 0 if priority is None else _priority(priority), _metadata(metadata)


def config_of(review: Review) -> dict[str, Any]:
    """Return the keys that give a resumed run's reviews the priority and metadata of this one."""
    own = {PRIORITY: review.priority, METADATA: review.metadata}
    return {key: value for key, value in own.items() if value}


def _priority(given: Any) -> float:
    if isinstance(given, bool) or not isinstance(given, Real) or not abs(float(given)) < 2**53:
        raise ValueError(f"{PRIORITY} must be a number, and a higher one comes first: {given!r}")
    return float(given)


def _metadata(given: Any) -> dict[str, Any]:
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        raise TypeError(f"{METADATA} must be a dict, not {type(given).__name__}")
    metadata = {key: str(v) if isinstance(v, UUID) else v for key, v in given.items()}
    for key, value in metadata.items():
        if not (isinstance(key, str) and key.strip() and key.isprintable()):
            raise ValueError(f"a key of {METADATA} must be a line of text, not {key!r}")
        # No message repeats a value, which may be a secret that was put here by mistake.
        if not isinstance(value, str | int | float | None):
            raise TypeError(
                f"{METADATA}[{key!r}] must be text, a number or a boolean, "
                f"not {type(value).__name__}"
            )
        if isinstance(value, float) and not math.isfinite(value):
            raise ValueError(f"{METADATA}[{key!r}] must be a finite number")
    return {key: value for key, value in metadata.items() if value is not None}
