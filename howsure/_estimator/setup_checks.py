"""Compare set-ups, and refuse what a policy was not fitted for."""

from collections.abc import Iterator
from typing import Any

from howsure._core.policy import Policy, check_kind, is_for_calls
from howsure._core.question import Question
from howsure._core.tools import METHOD
from howsure._estimator.kinds import kind_of, misfit
from howsure._estimator.setup import describe_setup
from howsure._model.description import ADDED, as_released

_REMEDY = "Fit it again, or go without its certificate: policy.for_any_setup(), or --any-setup"


def check_setup(policy: Policy, estimator: object) -> None:
    """Refuse an estimator other than the one that a policy was fitted for."""
    if policy.setup is not None:
        refuse_other(policy, describe_setup(estimator, tool_calls=is_for_calls(policy)))


def refuse_other(policy: Policy, setup: dict[str, Any]) -> None:
    """Raise a `ValueError` that names each way in which a set-up is not the policy's."""
    if policy.setup is None:
        return
    check_kind(policy, tool_calls=setup["method"] == METHOD)
    # An estimator's defaults show only one of the kinds of question that it may be asked.
    old, new = ({**each, "questions": None} for each in (policy.setup, setup))
    if "model" not in old:  # the rows did not say what scored them, and the user said a little
        new = {name: new.get(name) for name in old}
    elif any(ADDED not in (each["model"] or ()) for each in (old, new)):
        old, new = map(_judged_as_released, (old, new))
    kinds = (setup.get("questions") or {}).items()
    _refuse([*differences("", old, new), *(_misfit(policy, *kind) for kind in kinds)])


def check_question(policy: Policy, question: Question) -> None:
    """Refuse a question whose answer type or choices are not those of a policy's rows."""
    check_kind(policy, tool_calls=bool(question.tools))
    _refuse([_misfit(policy, *kind_of(question.answer_type, question.choices))])


def check_answers(policy: Policy, existing: bool) -> None:
    """Refuse existing answers to a policy fitted on an estimator's own, and the reverse."""
    if policy.setup is not None and policy.existing_answers not in (None, existing):
        kinds = ("the estimator's own answers", "existing answers")
        raise ValueError(
            f"the policy was fitted on {kinds[not existing]}, but would judge {kinds[existing]}. "
            + _REMEDY
        )


def differences(name: str, old: Any, new: Any) -> Iterator[str]:
    """Yield a phrase for each place where two descriptions differ, as far as both could see."""
    if isinstance(old, dict) and isinstance(new, dict):
        if (ADDED in old) != (ADDED in new):
            old, new = as_released(old), as_released(new)
        for key in (key for key in old | new if key != ADDED):
            yield from differences(f"{name} {key}".lstrip(), old.get(key), new.get(key))
    elif old != new:
        is_short = len(f"{old!r}{new!r}") < 120
        yield f"{name} was {old!r} and is now {new!r}" if is_short else f"{name} has changed"


def _judged_as_released(setup: dict[str, Any]) -> dict[str, Any]:
    """Version 0.1 took a judge for the model itself, if it saw no difference between them."""
    is_same = as_released(setup.get("judge")) == as_released(setup["model"])
    return {**setup, "judge": True} if is_same else setup


def _misfit(policy: Policy, name: str, choices: list[str] | None) -> str | None:
    kinds = (policy.setup or {}).get("questions")
    return misfit(kinds, name, choices) if kinds else None


def _refuse(reasons: list[str | None]) -> None:
    if found := "; ".join(filter(None, reasons)):
        raise ValueError(f"the policy was fitted for another set-up: {found}. {_REMEDY}")
