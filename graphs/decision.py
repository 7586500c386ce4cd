"""A closed question, answered by a decision model in one request.

    prepare -> decide -> aggregate

An existing answer goes through `judge` first. On a panel that also has chat models, each member's
branch is:

    member -+-> decide -------------------+-> drawn
            +-> the method's own nodes ---+
"""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from typing_extensions import override

from howsure._question import Question
from howsure.graphs.compiled import Builder
from howsure.graphs.parts import Assembly, Source
from howsure.nodes.decision import WORDING, decide
from howsure.nodes.node import Inline
from howsure.nodes.prompts.one_call import BARE
from howsure.nodes.state import Branch, Settings


class Deciding(Source):
    """Asks a decision model."""

    name = "decision"
    steps = {"decide": decide}  # noqa: RUF012
    wording = WORDING
    prompt = BARE
    opens_with_prompt = False
    answer_types = ("choice", "boolean", "labels")

    @override
    def complete(self, input: Any, given: Mapping[str, Any], settings: Settings) -> Question:
        question = super().complete(input, given, settings)
        self.check(question.answer_type)
        return question

    def check(self, answer_type: object) -> None:
        """Refuse an answer type that has no fixed outcomes."""
        if answer_type not in self.answer_types:
            name = getattr(answer_type, "__name__", answer_type)
            raise ValueError(
                f"a decision model cannot give an answer of type {name!r}: it needs choices, or "
                "answer_type='boolean'. To check a text, make it the judge of 'claims'"
            )


class DecidingOrAsking(Deciding):
    """Sends a panel's decision models to `decide`, and its chat models to another source."""

    def __init__(self, chat: Source) -> None:
        self._chat = chat
        self.name, self.prompt, self.converses = chat.name, chat.prompt, chat.converses

    @override
    def wire(self, graph: Builder, assembly: Assembly) -> tuple[str, str]:
        panel = assembly.method.settings.panel
        deciding, _ = super().wire(graph, assembly)
        first, last = self._chat.wire(graph, assembly)

        def by_member(state: Branch) -> str:
            is_decider = panel.seat(state["samples"][0].index).member in panel.deciders
            return deciding if is_decider else first

        graph.add_node("member", Inline(lambda state: {}))
        graph.add_node("drawn", Inline(lambda state: {}))
        graph.add_conditional_edges("member", by_member, [deciding, first])
        graph.add_edge(deciding, "drawn").add_edge(last, "drawn")
        return "member", "drawn"

    @override
    def calls(self, settings: Settings, *, has_answer: bool) -> Sequence[Hashable]:
        return self._chat.calls(settings, has_answer=has_answer)
