"""Check an option's value, or data against a JSON schema, and name the cause if it is wrong."""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from functools import cache, partial
from typing import Any, TypeGuard

# The largest input that howsure takes. Each limit is far above real use.
MOST_QUESTION_CHARACTERS = 8_000_000  # with its context, options and existing answer
MOST_REPLY_CHARACTERS = 1_000_000
MOST_CHOICES = 1_000
MOST_SAMPLES = 256
MOST_SCHEMA_DEPTH = 32


class OptionError(ValueError):
    """An option that does not fit a question. A gate must not take it for an outage."""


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


def schema_error(schema: Mapping[str, Any], data: Any, *, formats: bool = False) -> str | None:
    """Return where and why data does not fit a schema, if it does not.

    A rule that cannot be applied here, such as a pattern in another dialect, is passed over.
    """
    from jsonschema import Draft202012Validator, FormatChecker
    from jsonschema.exceptions import best_match
    from jsonschema.validators import validator_for
    from referencing import Registry

    kind = _tolerant(validator_for(schema, Draft202012Validator))
    # With no registry of its own, a validator would fetch the address in a reference.
    checker = kind(schema, format_checker=FormatChecker() if formats else None, registry=Registry())
    error = best_match(checker.iter_errors(data))
    return None if error is None else f"at {error.json_path}: {error.message}"


@cache
def _tolerant(kind: Any) -> Any:
    from jsonschema.exceptions import UnknownType
    from jsonschema.validators import extend
    from referencing.exceptions import Unresolvable

    def apply(rule: Any, *arguments: Any) -> Iterator[Any]:
        with suppress(re.error, TypeError, UnknownType, Unresolvable):
            yield from rule(*arguments) or ()

    rules = {name: partial(apply, rule) for name, rule in kind.VALIDATORS.items()}
    return extend(kind, rules)  # type: ignore[no-untyped-call]
