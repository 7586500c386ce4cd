"""All that shapes an estimator's scores, as JSON data. Runs and policies both record it."""

from collections import Counter
from collections.abc import Iterator
from functools import cache
from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.base import RunnableBindingBase
from langchain_core.runnables.config import merge_configs
from pydantic import BaseModel

from howsure._core.policy import Policy, check_kind, digest, is_for_calls
from howsure._core.question import Question
from howsure._core.tools import METHOD
from howsure._estimator.estimator import assembly_of
from howsure._estimator.fingerprint import fingerprint
from howsure._model.description import ADDED, as_released
from howsure.graphs.assembly import Assembly
from howsure.graphs.tool_calls import for_calls

_REMEDY = "Fit it again, or go without its certificate: policy.for_any_setup(), or --any-setup"

Kinds = dict[str, list[str] | None]
"""The choices that go with each answer type, or `None` where they vary or there are none."""


def describe_setup(estimator: object, *, tool_calls: bool = False) -> dict[str, Any]:
    """Return an estimator's set-up for answers, or for tool calls.

    Raises:
        TypeError: If it is not from `create_estimator`, so that its set-up cannot be seen.
    """
    if (assembly := assembly_of(estimator)) is None:
        raise TypeError(
            f"the set-up of a {type(estimator).__name__} cannot be seen: give the estimator from "
            "create_estimator, or use policy.for_any_setup()"
        )
    return describe_assembly(assembly, _bound_config(estimator), tool_calls=tool_calls)


def describe_assembly(
    assembly: Assembly, config: RunnableConfig | None = None, *, tool_calls: bool = False
) -> dict[str, Any]:
    """Return the set-up of a method with its models."""
    method = for_calls(assembly.method) if tool_calls else assembly.method
    # The method's temperature takes the place of a model's own.
    left_out = ("panel",) if method.settings.temperature is None else ("panel", "temperature")

    def own(found: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in found.items() if name not in left_out}

    first = assembly.caller.describe(config)
    model, judge = own(first), own(assembly.judge.describe(config))
    others = {place: own(member) for place, member in first.get("panel", {}).items()}
    # Where a whole panel would judge, it matters that its first member was named to do it alone.
    is_singled_out = others and assembly.has_judge and method.comparison.asks_panel
    defaults = method.settings.defaults
    answer_type = defaults.get("answer_type", "choice" if defaults.get("choices") else None)
    return {
        "model": model,
        **({"panel": others} if others else {}),
        **method.describe(judge if judge != model or is_singled_out else True),
        "prompts": None if tool_calls else fingerprint(method, [first]),
        "questions": answer_type and dict([kind_of(answer_type, defaults.get("choices"))]),
    }


def _bound_config(runnable: object) -> RunnableConfig | None:
    """Return what `with_config` has put around a runnable."""
    if not isinstance(runnable, RunnableBindingBase):
        return None
    return merge_configs(_bound_config(runnable.bound), runnable.config)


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


class KindTally:
    """Collects the kinds of some questions."""

    def __init__(self) -> None:
        self._choices: Kinds = {}
        self._rows: Counter[str] = Counter()

    def add(self, question: Question) -> None:
        """Count one question."""
        self.add_kind(*kind_of(question.answer_type, question.choices))

    def add_kind(self, name: str, choices: list[str] | None) -> None:
        """Count one question of this kind."""
        self._rows[name] += 1
        if self._choices.setdefault(name, choices) != choices:
            self._choices[name] = None

    def kinds(self) -> Kinds:
        """Return the kinds. One question does not show that its choices are fixed."""
        return {
            name: fixed if self._rows[name] > 1 else None for name, fixed in self._choices.items()
        }


def kind_of(answer_type: Any, choices: list[Any] | None) -> tuple[str, list[str] | None]:
    """Return the name of an answer type, and the choices as a set."""
    name = answer_type if isinstance(answer_type, str) else _class_name(answer_type)
    return name, sorted(str(choice).strip() for choice in choices) if choices else None


def misfit(kinds: Kinds, name: str, choices: list[str] | None) -> str | None:
    """Return how a kind of question differs from those fitted on, if it does."""
    if name not in kinds:
        return f"the answer type was {' or '.join(kinds)} and is now {name}"
    if choices and kinds[name] not in (None, choices):
        return f"the choices were {kinds[name]!r:.200} and are now {choices!r:.200}"
    return None


@cache
def _class_name(kind: type[BaseModel]) -> str:
    return f"{kind.__name__} (schema {digest(kind.model_json_schema())[:8]})"
