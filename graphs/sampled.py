"""The first answer and K random samples, all in one round.

prepare -+-> first_answer -+-> judge -> aggregate
         +-> sample (x K) -+
"""

import math
from collections.abc import Iterable
from typing import Any

from langgraph.types import Send
from typing_extensions import override

from howsure.graphs.compiled import Builder
from howsure.graphs.parts import Assembly, Sampling, send
from howsure.nodes.state import Settings, State


class Sampled(Sampling):
    """Samples differ by their model or by chance. A formula may do without the first answer."""

    name = "temperature"
    is_random = True

    @override
    def wire(self, assembly: Assembly) -> Builder:
        graph = assembly.skeleton()
        branches = add_branches(graph, assembly)
        graph.add_conditional_edges("prepare", send_undrawn, branches)
        graph.add_edge("judge", "aggregate")
        return graph

    @override
    def draws(self, settings: Settings) -> dict[int, Any]:
        indices = range(0 if settings.formula.needs_first else 1, settings.samples + 1)
        return {index: settings.temperature_of(index) for index in indices}

    @override
    def check(self, settings: Settings) -> None:
        check_repeats(settings, (settings.panel.seat(i).draw for i in self.draws(settings)))

    @override
    def batch_size(self, settings: Settings, limit: int) -> int:
        return 2 * math.ceil(limit / max(1, settings.samples // len(settings.panel)))

    @override
    def plain(self) -> Sampling:
        return Sampled()


def check_repeats(settings: Settings, draws: Iterable[int]) -> None:
    """Refuse to repeat a call at temperature 0. A draw above 0 is such a repeat."""
    if settings.temperature == 0 and any(draw > 0 for draw in draws):
        raise ValueError("temperature must be above 0: at 0 the samples would always agree")


def add_branches(graph: Builder, assembly: Assembly) -> list[str]:
    """Add the branches, which fan in at the judge, and return their names."""
    needs_first = assembly.method.settings.formula.needs_first
    branches = ["first_answer", "sample"] if needs_first else ["sample"]
    for name in branches:
        graph.add_node(name, assembly.branch())
        graph.add_edge(name, "judge")
    return branches


def send_undrawn(state: State) -> list[Send]:
    """Fan out over the samples that have no reply yet."""
    undrawn = [sample for sample in state["samples"] if not sample.calls]
    return [send("sample" if s.index else "first_answer", state, s) for s in undrawn]
