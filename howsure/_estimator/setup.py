"""All that shapes an estimator's scores, as JSON data. Runs and policies both record it."""

from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.base import RunnableBindingBase
from langchain_core.runnables.config import merge_configs

from howsure._estimator.estimator import assembly_of
from howsure._estimator.fingerprint import fingerprint
from howsure._estimator.kinds import kind_of
from howsure.graphs.assembly import Assembly
from howsure.graphs.tool_calls import for_calls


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
