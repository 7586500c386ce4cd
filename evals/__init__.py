"""Score a file, evaluate methods against gold answers, and fit a policy and keep watch on it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from howsure._policy import Policy
    from howsure.evals.labels.api import label
    from howsure.evals.policy.fit import fit_policy
    from howsure.evals.policy.inbox import watch
    from howsure.evals.policy.plan import LabelPlan
    from howsure.evals.runs import Run, RunStoppedError, evaluate, score
    from howsure.evals.runs.output import merge_verdicts

__all__ = [
    "LabelPlan",
    "Policy",
    "Run",
    "RunStoppedError",
    "evaluate",
    "fit_policy",
    "label",
    "merge_verdicts",
    "score",
    "watch",
]

# Names load on first use, so that the metrics can be imported without LangGraph.
_HOMES = {
    "LabelPlan": "evals.policy.plan",
    "Policy": "_policy",
    "fit_policy": "evals.policy.fit",
    "label": "evals.labels.api",
    "merge_verdicts": "evals.runs.output",
    "watch": "evals.policy.inbox",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'howsure.evals' has no attribute {name!r}")
    return getattr(import_module(f"howsure.{_HOMES.get(name, 'evals.runs')}"), name)


def __dir__() -> list[str]:
    return __all__
