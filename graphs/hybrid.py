"""The first answer, and then K subgraphs that each try to talk the model out of it.

    prepare -> first_answer -> plan_hints -> hinted_sample (x K) -> judge -> aggregate

Each `hinted_sample` is `add_hint`, followed by the source's nodes.
"""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any

from langgraph.types import Send
from typing_extensions import override

from howsure._core.estimate import Sample
from howsure.graphs.compiled import Builder
from howsure.graphs.parts import Assembly, Method, Sampling, send
from howsure.nodes.sampling import add_hint, plan_hints
from howsure.nodes.state import Settings, State


class Hinted(Sampling):
    """Samples differ by their misleading hints, and are all drawn at temperature 0."""

    name = "hints"

    @override
    def wire(self, assembly: Assembly) -> Builder:
        graph = assembly.skeleton()
        graph.add_node("first_answer", assembly.branch())
        graph.add_node("plan_hints", assembly.calling(plan_hints))
        graph.add_node("hinted_sample", assembly.branch(add_hint=assembly.pure(add_hint)))

        graph.add_conditional_edges("prepare", _begin, ["first_answer"])
        graph.add_edge("first_answer", "plan_hints")
        graph.add_conditional_edges("plan_hints", _fan_out, ["hinted_sample", "judge"])
        graph.add_edge("hinted_sample", "judge")  # the fan-in
        graph.add_edge("judge", "aggregate")
        return graph

    @override
    def lay_out(self, method: Method, existing: Any) -> list[Sample]:
        settings = method.settings
        return [Sample(index=index, temperature=settings.greedy) for index in self.draws(settings)]

    @override
    def draws(self, settings: Settings) -> dict[int, Hashable]:
        # What a hint suggests depends on the first member's answer, and on the sample's index.
        drawn_with = settings.greedy, settings.hints, settings.panel.members
        return {0: settings.greedy, **dict.fromkeys(range(1, settings.samples + 1), drawn_with)}

    @override
    def check(self, settings: Settings) -> None:
        panel, phrasings = settings.panel, len(settings.hints)
        asked = Counter(panel.models[panel.seat(i).member] for i in range(1, settings.samples + 1))
        if len(panel) > 1 and max(asked.values()) > phrasings:
            raise ValueError(
                f"with samples={settings.samples} a member would get the same hint twice; "
                f"draw fewer, or give more than {phrasings} phrasings in hints"
            )

    @override
    def phrasings(self, settings: Settings) -> Sequence[str]:
        return settings.hints


def _begin(state: State) -> Send:
    return send("first_answer", state, state["samples"][0])


def _fan_out(state: State) -> list[Send] | str:
    planned = [sample for sample in state["samples"] if sample.suggested is not None]
    return [send("hinted_sample", state, sample) for sample in planned] or "judge"
