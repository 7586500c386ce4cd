"""A sample from the node `ask`, which self-probing follows with the node `probe`."""

from collections.abc import Hashable, Sequence
from functools import partial

from typing_extensions import override

from howsure.graphs.parts import Source
from howsure.nodes.prompts.asking import PROBING, Prompt, probe
from howsure.nodes.prompts.one_call import COT
from howsure.nodes.state import Settings


class OneCall(Source):
    """Asks with one prompt."""

    def __init__(self, prompt: Prompt) -> None:
        self.name, self.prompt = prompt.name, prompt
        self.wording = {prompt.name: prompt.instructions}
        self.steps = {"ask": prompt.ask}

    @override
    def calls(self, settings: Settings, *, has_answer: bool) -> Sequence[Hashable]:
        return [(self.name, *(getattr(settings, name) for name in self.prompt.varies_with))]


class SelfProbing(Source):
    """Gets an answer by `cot`, and has it rated in a fresh conversation."""

    name = "self-probing"
    wording = PROBING
    prompt = COT
    steps = {"ask": partial(COT.ask, rated=False), "probe": probe}  # noqa: RUF012
    rates_existing = True

    @override
    def calls(self, settings: Settings, *, has_answer: bool) -> Sequence[Hashable]:
        asking = () if has_answer else OneCall(self.prompt).calls(settings, has_answer=False)
        return [*asking, "probe"]
