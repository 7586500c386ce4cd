"""A long answer, scored claim by claim.

    prepare -> write -> split -+-> divide -> check -> widen -> check_rest -------+-> aggregate
                               +-> screen -> select -> sample (x K) -> gather    |
                                                    -> check_sample (x K) -------+

The upper path is for a question with evidence, and `check_rest` for what did not fit one call.
`write` runs only where there is no answer, and small talk ends at `widen` or `select`. The user's
`verify` takes the place of `screen` and of every check.
"""

from collections.abc import Hashable, Mapping, Sequence
from functools import partial
from typing import Any

from langgraph.graph import END, START
from langgraph.types import Send
from typing_extensions import override

from howsure._core.estimate import Sample
from howsure._question import Question
from howsure.graphs.claim_checks import ClaimChecks
from howsure.graphs.compiled import Builder
from howsure.graphs.parts import Assembly, Method, Sampling, Source, send
from howsure.graphs.sampled import check_repeats
from howsure.nodes.claims import steps
from howsure.nodes.claims.prompts import WORDING
from howsure.nodes.claims.scoring import aggregate
from howsure.nodes.claims.state import ClaimState
from howsure.nodes.sampling import prepare
from howsure.nodes.state import Input, Output, Settings


class Plain(Source):
    """Asks for a whole answer in prose, with no confidence."""

    name = "plain"
    wording = WORDING
    opens_with_prompt = False
    has_claims = True

    @override
    def complete(self, input: Any, given: Mapping[str, Any], settings: Settings) -> Question:
        question = super().complete(input, given, settings)
        if not question.tools:
            check_is_text(question.answer_type)
        return question

    @override
    def wire(self, graph: Builder, assembly: Assembly) -> tuple[str, str]:
        graph.add_node("write", assembly.drawing(steps.write))
        return "write", "write"

    @override
    def calls(self, settings: Settings, *, has_answer: bool) -> Sequence[Hashable]:
        return ["write"]


class ByClaim(Sampling):
    """Draws samples only for an answer that has no evidence, and asserts something."""

    name = "claims"
    is_random = True

    @override
    def wire(self, assembly: Assembly) -> Builder:
        method = assembly.method
        graph = Builder(ClaimState, input_schema=Input, output_schema=Output)
        lay_out = partial(self.lay_out, method)
        graph.add_node("prepare", assembly.pure(partial(prepare, method.complete, lay_out)))
        first, last = method.source.wire(graph, assembly)
        graph.add_node("split", assembly.pure(steps.split))
        graph.add_node("select", assembly.pure(steps.select))
        graph.add_node("sample", assembly.branch())
        graph.add_node("aggregate", assembly.pure(aggregate))

        graph.add_edge(START, "prepare")
        graph.add_conditional_edges("prepare", _write_or_split, [first, "split"])
        graph.add_edge(last, "split")
        _checks_of(method).wire(graph, assembly)
        graph.add_conditional_edges("select", _sample_or_finish, ["sample", "aggregate"])
        graph.add_edge("aggregate", END)
        return graph

    @override
    def lay_out(self, method: Method, existing: Any) -> list[Sample]:
        return [Sample(index=0, temperature=method.settings.greedy)] if existing is None else []

    @override
    def draws(self, settings: Settings) -> dict[int, Hashable]:
        return dict.fromkeys(steps.sample_indices(settings), settings.temperature)

    @override
    def calls(self, method: Method, *, has_answer: bool) -> set[Hashable]:
        settings = method.settings
        draws = self.draws(settings)
        checks = _checks_of(method).calls(settings)
        return (
            self._writing(settings, has_answer=has_answer)
            | self.call_keys(["write"], draws, settings)
            | self.call_keys([("screen", step) for step in checks], {0: settings.greedy}, settings)
            | self.call_keys([("check_sample", step) for step in checks], draws, settings)
        )

    @override
    def calls_with_evidence(self, method: Method, *, has_answer: bool) -> set[Hashable]:
        settings = method.settings
        members = {index: settings.temperature_of(index) for index in range(len(settings.panel))}
        checks = self.call_keys(_checks_of(method).calls(settings), members, settings)
        return self._writing(settings, has_answer=has_answer) | checks

    @override
    def check(self, settings: Settings) -> None:
        check_repeats(settings, (settings.panel.seat(i).draw for i in self.draws(settings)))
        check_is_text(settings.defaults.get("answer_type", "text"))

    def _writing(self, settings: Settings, *, has_answer: bool) -> set[Hashable]:
        return self.call_keys(["write"], {} if has_answer else {0: settings.greedy}, settings)


def check_is_text(answer_type: object) -> None:
    """Refuse an answer type that has no sentences."""
    if answer_type != "text":
        name = getattr(answer_type, "__name__", answer_type)
        raise ValueError(f"'claims' scores text, not the answer type {name!r}; use 'support'")


def _checks_of(method: Method) -> ClaimChecks:
    assert isinstance(method.comparison, ClaimChecks)
    return method.comparison


def _write_or_split(state: ClaimState) -> str:
    return "write" if state["samples"] else "split"


def _sample_or_finish(state: ClaimState) -> list[Send] | str:
    return [send("sample", state, s) for s in state["samples"] if s.index] or "aggregate"
