"""Check what a person wrote against a JSON schema."""

import json
from collections import Counter
from collections.abc import Mapping
from typing import Any

from howsure._core.schemas import misfit


def fitting_schema(schema: Mapping[str, Any], value: Any) -> Any:
    """Return an answer's data, checked against a JSON schema for want of a class."""
    data = json_data(value)
    if reason := misfit(schema, data, formats=True):
        raise ValueError(f"the answer is not valid {reason}")
    return data


def json_data(value: Any) -> Any:
    """Return what a person gave as data, since front ends send every value as a string."""
    try:
        return json.loads(value, object_pairs_hook=_once_each) if isinstance(value, str) else value
    except json.JSONDecodeError as error:
        raise ValueError(
            f"{value!r:.200} is not a valid answer: it is not JSON ({error})"
        ) from None


def _once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if repeated := [key for key, count in Counter(key for key, _ in pairs).items() if count > 1]:
        raise ValueError(f"the key {repeated[0]!r} is given twice, and one value would be lost")
    return dict(pairs)
