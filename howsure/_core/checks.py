"""Check one option's value, and name the cause if it is wrong."""

from collections.abc import Collection
from typing import Any, TypeGuard


def is_number(value: object) -> TypeGuard[float]:
    """Say whether a value is an integer or a float. To Python, `True` is an integer too."""
    return isinstance(value, int | float) and not isinstance(value, bool)


def one_of(option: str, value: Any, valid: Collection[str]) -> str:
    """Return the value, or raise an error that lists the valid ones."""
    if not isinstance(value, str) or value not in valid:
        raise ValueError(f"unknown {option} {value!r}; use one of {', '.join(valid)}")
    return value


def share(option: str, value: Any) -> float:
    """Return the value, if it is a number from 0 to 1."""
    if not is_number(value) or not 0 <= value <= 1:
        raise ValueError(f"{option} must be a number from 0 to 1, not {value!r}")
    return float(value)


def duration(option: str, value: Any) -> float:
    """Return the value, if it is a positive number of seconds that a date can be moved by."""
    if not is_number(value) or not 0 < value <= 1e9:
        raise ValueError(f"{option} must be a positive number of seconds, not {value!r}")
    return value


def whole_number(option: str, value: Any, most: int, least: int = 1) -> int:
    """Return the value, if it is a whole number from `least` to `most`."""
    if isinstance(value, bool) or not isinstance(value, int) or not least <= value <= most:
        raise ValueError(f"{option} must be a whole number from {least} to {most}, not {value!r}")
    return value


def tag(option: str, value: Any) -> str | None:
    """Return the value, if it is text that is not blank, or `None`."""
    if value is None or (isinstance(value, str) and value.strip()):
        return value
    raise ValueError(f"{option} must be text that is not blank, not {value!r}")
