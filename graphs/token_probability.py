"""Answers that are scored by the probability of their tokens.

One bare answer:

    prepare -> ask -> weigh -> aggregate

An existing answer goes through `judge` first. On a panel, `ask` -> `weigh` is each member's branch.

Or a reasoned answer, which is returned, and a bare one beside it, all in one round:

    prepare -+-> reasoned_answer -+-> weigh -> judge -> aggregate
             +-> bare_answer -----+

On a panel the first member reasons, and every member gives a bare answer.
"""

from collections.abc import Hashable
from functools import partial
from typing import Any

from langgraph.types import Send
from typing_extensions import override

from howsure.graphs.asking import OneCall
from howsure.graphs.compiled import Builder
from howsure.graphs.parts import Assembly, Method, Sampling, send
from howsure.graphs.sampled import check_repeats
from howsure.nodes.logprobs import weigh
from howsure.nodes.node import Inline
from howsure.nodes.prompts.one_call import BARE
from howsure.nodes.state import Settings, State

_BRANCHES = ["reasoned_answer", "bare_answer"]


class Weighed(OneCall):
    """Asks with one prompt, and reads the confidence from the reply's tokens."""

    opens_with_prompt = False  # one request for several replies keeps no tokens

    @override
    def wire(self, graph: Builder, assembly: Assembly) -> tuple[str, str]:
        first, last = super().wire(graph, assembly)
        graph.add_node("weigh", weighing(assembly))
        graph.add_edge(last, "weigh")
        return first, "weigh"


def weighing(assembly: Assembly) -> Inline:
    """Return the node that gives samples their probabilities."""
    return assembly.pure(partial(weigh, assembly.method.comparison.matching.fields))


class BesideBare(Sampling):
    """Sample 0 has the source's prompt. The others are the calls of `token-probability`."""

    name = None
    adds = 1

    @override
    def wire(self, assembly: Assembly) -> Builder:
        graph = assembly.skeleton()
        graph.add_node("reasoned_answer", assembly.drawing(assembly.method.source.prompt.ask))
        graph.add_node("bare_answer", assembly.drawing(BARE.ask))
        graph.add_node("weigh", weighing(assembly))
        graph.add_conditional_edges("prepare", _fan_out, _BRANCHES)
        graph.add_edge("reasoned_answer", "weigh")
        graph.add_edge("bare_answer", "weigh")
        graph.add_edge("weigh", "judge")
        graph.add_edge("judge", "aggregate")
        return graph

    @override
    def draws(self, settings: Settings) -> dict[int, Any]:
        return {
            index: settings.temperature if _bare_draw(settings, index) > 0 else settings.greedy
            for index in range(settings.samples + 1)
        }

    @override
    def calls(self, method: Method, *, has_answer: bool) -> set[Hashable]:
        settings = method.settings
        (_, first), *bare = self.draws(settings).items()
        calls = self.call_keys(
            method.source.calls(settings, has_answer=False), {0: first}, settings
        )
        for index, temperature in bare:
            member, draw = settings.panel.seat(index)
            name = settings.panel.members[member]
            calls.add(((BARE.name,), name, 0 if temperature == 0 else draw, temperature))
        return calls

    @override
    def check(self, settings: Settings) -> None:
        check_repeats(settings, (_bare_draw(settings, index) for index in self.draws(settings)))


def _bare_draw(settings: Settings, index: int) -> int:
    """Return how many bare answers a sample's model has given before it."""
    member, draw = settings.panel.seat(index)
    return draw - (settings.panel.models[member] == settings.panel.models[0])


def _fan_out(state: State) -> list[Send]:
    return [send(_BRANCHES[bool(s.index)], state, s) for s in state["samples"]]
