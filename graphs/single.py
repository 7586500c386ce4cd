"""One sample: `prepare` -> the source's nodes -> `aggregate`."""

from collections.abc import Hashable
from typing import Any

from typing_extensions import override

from howsure._core.estimate import Sample
from howsure.graphs.compiled import Builder
from howsure.graphs.parts import Assembly, Method, Sampling
from howsure.graphs.sampled import Sampled
from howsure.nodes.state import Settings, State


class Once(Sampling):
    """Draws the first answer alone. It is compared only with an existing one."""

    name = None

    @override
    def wire(self, assembly: Assembly) -> Builder:
        graph = assembly.skeleton()
        first, last = assembly.method.source.wire(graph, assembly)
        graph.add_edge("prepare", first)
        graph.add_conditional_edges(last, _compare_or_finish, ["judge", "aggregate"])
        graph.add_edge("judge", "aggregate")
        return graph

    @override
    def lay_out(self, method: Method, existing: Any) -> list[Sample]:
        answer = existing if method.source.rates_existing else None
        return [Sample(index=0, temperature=method.settings.greedy, answer=answer)]

    @override
    def draws(self, settings: Settings) -> dict[int, Hashable]:
        return {0: settings.greedy}

    @override
    def calls(self, method: Method, *, has_answer: bool) -> set[Hashable]:
        steps = method.source.calls(method.settings, has_answer=has_answer)
        return self.call_keys(steps, self.draws(method.settings), method.settings)

    @override
    def on_panel(self) -> Sampling:
        return Sampled()


def _compare_or_finish(state: State) -> str:
    return "aggregate" if state["asked"].question.answer is None else "judge"
