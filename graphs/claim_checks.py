"""Who checks the claims: a model, or the user's own function."""

from abc import abstractmethod
from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any

from langchain_core.runnables import Runnable
from langgraph.types import Send
from typing_extensions import override

from howsure._core.functions import describe_function
from howsure.graphs.compiled import Builder
from howsure.graphs.parts import Assembly, Comparison
from howsure.nodes.claims import judging, steps
from howsure.nodes.claims.dividing import divided
from howsure.nodes.claims.state import Check, ClaimState, to_check
from howsure.nodes.claims.verifying import Verify, verify_all
from howsure.nodes.node import Node, asking_node
from howsure.nodes.state import Settings


class ClaimChecks(Comparison):
    """Compares sentences with passages."""

    @abstractmethod
    def wire(self, graph: Builder, assembly: Assembly) -> None:
        """Add the nodes and edges that lead on from `split` and from `sample`."""

    @abstractmethod
    def calls(self, settings: Settings) -> Sequence[Hashable]:
        """Return a token for each call of one check."""


class ByVerdicts(ClaimChecks):
    """The judge gives the verdicts. Without one, each member of a panel checks the evidence."""

    asks_panel = True

    @override
    def node(self, assembly: Assembly) -> Runnable[Any, Any]:
        return Node(judging.check, assembly.method.settings, assembly.judge)

    @override
    def wire(self, graph: Builder, assembly: Assembly) -> None:
        settings = assembly.method.settings
        voters = 1 if assembly.has_judge else len(settings.panel)
        dividing = assembly.pure(partial(steps.divide, voters))
        checking = self.node(assembly) if assembly.has_judge else assembly.calling(judging.check)
        graph.add_node("screen", Node(judging.screen, settings, assembly.judge))
        graph.add_conditional_edges("split", _divide_or_screen, ["divide", "screen", "aggregate"])
        graph.add_edge("screen", "select")
        graph.add_edge("sample", "gather")
        graph.add_node("divide", dividing).add_node("check", checking).add_edge("check", "widen")
        graph.add_conditional_edges("divide", _check_first_part, ["check", "aggregate"])
        for before, laying_out, name, node in (
            ("widen", assembly.pure(steps.widen), "check_rest", checking),
            ("gather", dividing, "check_sample", self.node(assembly)),
        ):
            graph.add_node(before, laying_out).add_node(name, node).add_edge(name, "aggregate")
            graph.add_conditional_edges(before, partial(_fan_out, name), [name, "aggregate"])

    @override
    def calls(self, settings: Settings) -> Sequence[Hashable]:
        return [("check", settings.formula.name)]

    @override
    def describe(self, judge: dict[str, Any] | bool) -> dict[str, Any]:
        return super().describe(judge) | {"judge": judge}


class ByVerify(ClaimChecks):
    """The user's `verify` scores every sentence. No judge is called."""

    def __init__(self, verify: Verify) -> None:
        self._verify = verify

    @override
    def node(self, assembly: Assembly) -> Runnable[Any, Any]:
        return asking_node(partial(verify_all, self._verify), "verify")

    @override
    def wire(self, graph: Builder, assembly: Assembly) -> None:
        graph.add_node("verify", self.node(assembly))
        graph.add_conditional_edges("split", _verify_or_select, ["verify", "select"])
        graph.add_edge("sample", "verify")
        graph.add_edge("verify", "aggregate")

    @override
    def calls(self, settings: Settings) -> Sequence[Hashable]:
        return []

    @override
    def plain(self) -> Comparison:
        return ByVerify(lambda claim, evidence: 0)

    @override
    def describe(self, judge: dict[str, Any] | bool) -> dict[str, Any]:
        return super().describe(judge) | {"verify": describe_function(self._verify)}


def _divide_or_screen(state: ClaimState) -> list[Send] | str:
    if state["evidence"]:
        return "divide"
    checks = divided(Check(0, tuple(to_check(state))), state["sentences"])
    return _fan_out("screen", {**state, "checks": checks})


def _check_first_part(state: ClaimState) -> list[Send] | str:
    return _fan_out("check", {**state, "checks": steps.first_part(state)})


def _verify_or_select(state: ClaimState) -> str:
    return "verify" if state["evidence"] else "select"


def _fan_out(node: str, state: ClaimState) -> list[Send] | str:
    return [Send(node, {**state, "checks": [check]}) for check in state["checks"]] or "aggregate"
