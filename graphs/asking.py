"""A sample from the node `ask`, which self-probing follows with the node `probe`."""

from collections.abc import Hashable, Sequence
from functools import partial

from typing_extensions import override

from howsure.graphs.compiled import Builder
from howsure.graphs.parts import Assembly, Source
from howsure.nodes.prompts.asking import PROBING, Prompt, probe
from howsure.nodes.prompts.one_call import COT
from howsure.nodes.state import Settings


class OneCall(Source):
    """Asks with one prompt."""

    def __init__(self, prompt: Prompt) -> None:
        self.name, self.prompt = prompt.name, prompt
        self.wording = {prompt.name: prompt.instructions}

    @override
    def wire(self, graph: Builder, assembly: Assembly) -> tuple[str, str]:
        graph.add_node("ask", assembly.drawing(self.prompt.ask))
        return "ask", "ask"

    @override
    def calls(self, settings: Settings, *, has_answer: bool) -> Sequence[Hashable]:
        return [(self.name, *(getattr(settings, name) for name in self.prompt.varies_with))]


class SelfProbing(Source):
    """Gets an answer by `cot`, and has it rated in a fresh conversation."""

    name = "self-probing"
    wording = PROBING
    prompt = COT
    rates_existing = True

    @override
    def wire(self, graph: Builder, assembly: Assembly) -> tuple[str, str]:
        graph.add_node("ask", assembly.drawing(partial(self.prompt.ask, rated=False)))
        graph.add_node("probe", assembly.drawing(probe))
        graph.add_edge("ask", "probe")
        return "ask", "probe"

    @override
    def calls(self, settings: Settings, *, has_answer: bool) -> Sequence[Hashable]:
        asking = () if has_answer else OneCall(self.prompt).calls(settings, has_answer=False)
        return [*asking, "probe"]
