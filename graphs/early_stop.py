"""Random samples, a few at a time, until the gate's decision is settled.

prepare -> first_answer, sample -> judge -> plan_round -> aggregate
                           ^                    |
                           +--------------------+
"""

from functools import partial
from typing import Any

from langgraph.types import Send
from typing_extensions import override

from howsure._core.estimate import Sample
from howsure.graphs.compiled import Builder
from howsure.graphs.parts import Assembly, Method, Sampling
from howsure.graphs.sampled import Sampled, add_branches, send_undrawn
from howsure.nodes.early_stopping import (
    FIRST_ROUND,
    next_panel_round,
    next_random_round,
    plan_round,
)
from howsure.nodes.formulas import Formula
from howsure.nodes.state import Settings, State


class InRounds(Sampled):
    """Stops once it is settled which side of `early_stop` the confidence falls on."""

    early_stop: float
    _first_round = FIRST_ROUND

    def __init__(self, early_stop: float) -> None:
        self.early_stop = early_stop

    @override
    def wire(self, assembly: Assembly) -> Builder:
        graph = assembly.skeleton()
        branches = add_branches(graph, assembly)
        graph.add_node("plan_round", assembly.pure(partial(plan_round, self._next_round)))
        graph.add_conditional_edges("prepare", send_undrawn, branches)
        graph.add_edge("judge", "plan_round")
        graph.add_conditional_edges("plan_round", _go_on_or_stop, ["sample", "aggregate"])
        return graph

    @override
    def lay_out(self, method: Method, existing: Any) -> list[Sample]:
        return [s for s in super().lay_out(method, existing) if s.index <= self._first_round]

    @override
    def batch_size(self, settings: Settings, limit: int) -> int:
        return limit

    @override
    def on_panel(self) -> Sampling:
        return InPanelRounds(self.early_stop)

    def _next_round(self, settings: Settings, state: State) -> int:
        return next_random_round(self.early_stop, settings, state)


class InPanelRounds(InRounds):
    """Stops once no replies of the other members could change the decision.

    Those count as lost, so that stopping never gives an answer more than the whole panel would.
    """

    _first_round = 0

    @override
    def scoring(self, formula: Formula, samples: int) -> Formula:
        return formula.out_of(samples)

    @override
    def _next_round(self, settings: Settings, state: State) -> int:
        return next_panel_round(self.early_stop, settings, state)


def _go_on_or_stop(state: State) -> list[Send] | str:
    return send_undrawn(state) or "aggregate"
