"""Check data against a JSON schema that someone else wrote."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache, partial
from typing import Any


def misfit(schema: Mapping[str, Any], data: Any, *, formats: bool = False) -> str | None:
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
