"""An answer and a confidence from any LangChain chat model."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from howsure._agent.follow_ups import FollowUpMiddleware
    from howsure._agent.gate import create_gate
    from howsure._agent.middleware import ConfidenceMiddleware
    from howsure._agent.tool import create_confidence_tool
    from howsure._agent.tool_node import create_tool_node
    from howsure._estimate import Estimate
    from howsure._estimator.estimator import Estimator
    from howsure._estimator.factory import create_estimator, with_confidence
    from howsure._gate.execution import idempotency_key
    from howsure._policy import Policy
    from howsure._question import Question
    from howsure.evals import fit_policy
    from howsure.review import Inbox

__all__ = [
    "ConfidenceMiddleware",
    "Estimate",
    "Estimator",
    "FollowUpMiddleware",
    "Inbox",
    "Policy",
    "Question",
    "create_confidence_tool",
    "create_estimator",
    "create_gate",
    "create_tool_node",
    "fit_policy",
    "idempotency_key",
    "with_confidence",
]

# Names load on first use, so that `howsure --help` does not wait for LangGraph.
_HOMES = {
    "ConfidenceMiddleware": "_agent.middleware",
    "Estimate": "_estimate",
    "Estimator": "_estimator.estimator",
    "FollowUpMiddleware": "_agent.follow_ups",
    "Inbox": "review",
    "Policy": "_policy",
    "Question": "_question",
    "create_confidence_tool": "_agent.tool",
    "create_estimator": "_estimator.factory",
    "create_gate": "_agent.gate",
    "create_tool_node": "_agent.tool_node",
    "fit_policy": "evals",
    "idempotency_key": "_gate.execution",
    "with_confidence": "_estimator.factory",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'howsure' has no attribute {name!r}")
    return getattr(import_module(f"howsure.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
