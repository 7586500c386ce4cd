"""Random samples from one request for K replies. Each branch then reads its own.

prepare -+-> first_answer ----------------------------+-> judge -> aggregate
         +-> draw_together -> top_up -> sample (x K) -+
"""

from functools import partial

from langgraph.types import Send
from typing_extensions import override

from howsure._core.estimate import Sample
from howsure._model.caller import Panel
from howsure.graphs.compiled import Builder
from howsure.graphs.parts import Assembly, send
from howsure.graphs.sampled import Sampled, add_branches
from howsure.nodes.sampling import draw_together
from howsure.nodes.state import Settings, State


class InOneRequest(Sampled):
    """Uses the provider's `n`. On a panel, each member gets a request for its own."""

    @override
    def wire(self, assembly: Assembly) -> Builder:
        graph = assembly.skeleton(judge_last=True)
        branches = add_branches(graph, assembly)
        draw = partial(draw_together, assembly.method.source.prompt)
        graph.add_node("draw_together", assembly.calling(draw))
        # This node only joins the requests, since a router right behind one sees only its samples.
        graph.add_node("top_up", assembly.pure(lambda settings, state: {}))
        panel = assembly.method.settings.panel
        starts = [*branches[:-1], "draw_together"]
        graph.add_conditional_edges("prepare", partial(_begin, panel), starts)
        graph.add_edge("draw_together", "top_up")
        graph.add_conditional_edges("top_up", partial(_fan_out, panel), ["sample"])
        graph.add_edge("judge", "aggregate")
        return graph

    @override
    def batch_size(self, settings: Settings, limit: int) -> int:
        return limit


def _begin(panel: Panel, state: State) -> list[Send]:
    greedy: list[Send] = []
    random: dict[int, list[Sample]] = {}
    for sample in state["samples"]:
        member, draw = panel.seat(sample.index)
        if draw:
            random.setdefault(member, []).append(sample)
        else:
            greedy.append(send("first_answer", state, sample))
    return [*greedy, *(send("draw_together", state, *own) for own in random.values())]


def _fan_out(panel: Panel, state: State) -> list[Send]:
    return [send("sample", state, s) for s in state["samples"] if panel.seat(s.index).draw]
