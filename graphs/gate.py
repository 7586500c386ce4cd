"""The gate's wiring."""

from typing import Any

from langchain_core.runnables import Runnable
from langgraph.graph import END, START

from howsure._core.estimate import Estimate
from howsure.graphs.compiled import Builder
from howsure.nodes.gate.rules import Rules
from howsure.nodes.gate.steps import GateInput, GateOutput, GateState, assess, escalate, settle


def wire_gate(
    estimator: Runnable[Any, Estimate], stronger: Runnable[Any, Estimate] | None, rules: Rules
) -> Builder:
    """Estimate, perhaps escalate, and then accept or deal with a low confidence.

    Review is a node of its own. A resume reruns only that node, so no model call is repeated.
    """
    graph = Builder(GateState, input_schema=GateInput, output_schema=GateOutput)

    def route(source: str, if_low: str) -> None:
        def choose(state: GateState) -> str:
            return "accept" if rules.passes(state["case"]) else if_low

        graph.add_conditional_edges(source, choose, ["accept", if_low])

    graph.add_node("assess", assess(estimator, rules))
    graph.add_edge(START, "assess")
    if stronger is None:
        route("assess", rules.on_low)
    else:
        graph.add_node("escalate", escalate(stronger, rules))
        route("assess", "escalate")
        route("escalate", rules.on_low)
    for name in ("accept", rules.on_low):
        graph.add_node(name, settle(rules, name))
        graph.add_edge(name, END)
    return graph
