"""The gates that score for the middleware. They only assess: its hooks act on the case."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from langchain_core.runnables import Runnable, RunnableConfig, RunnableLambda

from howsure._agent.gate import compile_gate
from howsure._agent.state import Response
from howsure._core.checks import tag
from howsure._core.estimate import Estimate
from howsure._core.question import Question
from howsure._estimator.factory import create_estimator, create_method
from howsure._estimator.labels import arguments_in
from howsure.graphs.compiled import Graph
from howsure.nodes.gate.cases import Case
from howsure.nodes.gate.rules import Rules

Estimating = Runnable[Any, Estimate]


@dataclass(frozen=True)
class Check:
    """A draft that has to be scored.

    Attributes:
        question: The conversation, with the draft as its existing answer.
        fault: Why the draft is not worth a sample, if it is not.
        rules: What it has to pass.
        dispose: Turns its case into what the agent gets.
        config: What the samples run under.
    """

    question: Question
    fault: str | None
    rules: Rules
    dispose: Callable[[Case], Response]
    config: RunnableConfig | None = None


class Assessor:
    """Keeps a gate for each set of rules, on the given estimator or else on the agent's model."""

    def __init__(
        self,
        estimator: Estimating | None,
        method: str | None,
        escalate: Estimating | None,
        answers: Rules | None,
        calls: list[Rules],
    ) -> None:
        if estimator is not None and method is not None:
            raise ValueError("give an estimator or method, not both: an estimator has its method")
        self._estimator_on = create_estimator if method is None else _by_label(method)
        self._escalate, self._answers, self._calls = escalate, answers, calls
        self._given = None if estimator is None else self._compile(estimator)
        self._latest: tuple[object, list[tuple[Rules, Graph]]] | None = None

    def scorer(self, model: Any, check: Check) -> Runnable[Question, Case]:
        """Return what makes a check's case, where the agent is using this model now."""
        if (gates := self._given) is None:
            latest = self._latest
            if latest is None or latest[0] is not model:
                latest = self._latest = (model, self._compile(self._estimator_on(model)))
            gates = latest[1]
        gate: Any = next(gate for own, gate in gates if own is check.rules)
        # Called directly, a graph would take up again the callbacks that its config leaves out.
        run, arun = (partial(call, output_keys="case") for call in (gate.invoke, gate.ainvoke))
        return RunnableLambda(run, arun, name="score")

    def _compile(self, estimator: Estimating) -> list[tuple[Rules, Graph]]:
        """Compile all at once, so that every policy is checked against the estimator."""

        def compile_for(rules: Rules) -> Graph:
            assessing, is_calls = (
                replace(rules, on_low="flag", inbox=None),
                rules is not self._answers,
            )
            return compile_gate(estimator, self._escalate, assessing, False, tool_calls=is_calls)

        return [(rules, compile_for(rules)) for rules in [self._answers, *self._calls] if rules]


def _by_label(label: str) -> Callable[[Any], Estimating]:
    """Return what makes a method label's estimator on a model. A mistake shows at once."""
    name, options = arguments_in(str(tag("method", label)))
    create_method(name, **options)
    return partial(create_estimator, method=name, **options)
