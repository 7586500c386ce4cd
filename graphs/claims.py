"""A long answer, scored claim by claim.

    prepare -> write -> split -> divide -> check -> widen -> check_rest -> select -+-> aggregate
                                                                                   |       ^
                                         sample (x K) <----------------------------+       |
                                           +-> gather -> check_sample (x K) ---------------+

`write` runs only where there is no answer. `check` reads the evidence, and `check_rest` what did
not fit one call. Without evidence, `screen` takes their place and only finds the filler. Samples
are drawn for what is then still open. A decision model as the judge makes the same checks, each as
one request with a question for every sentence. A `verify` takes the place of every check.
"""

from abc import abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from functools import partial
from typing import Any

from langchain_core.runnables import Runnable
from langgraph.graph import END, START
from langgraph.types import Send
from typing_extensions import override

from howsure._core.estimate import Sample
from howsure._core.functions import describe_function
from howsure._question import Question
from howsure.graphs.compiled import Builder
from howsure.graphs.parts import Assembly, Comparison, Method, Sampling, Source, send
from howsure.graphs.sampled import check_repeats
from howsure.nodes.claims import judge, steps
from howsure.nodes.claims.evidence import NOTHING_FOUND
from howsure.nodes.claims.score import aggregate
from howsure.nodes.claims.steps import ClaimState
from howsure.nodes.claims.verifier import Verify, verify_evidence, verify_samples
from howsure.nodes.node import Node, asking_node
from howsure.nodes.sampling import prepare
from howsure.nodes.state import Input, Output, Settings


class Plain(Source):
    """Asks for a whole answer in prose, with no confidence."""

    name = "plain"
    wording = judge.WORDING
    opens_with_prompt = False
    has_claims = True

    @override
    def complete(self, input: Any, given: Mapping[str, Any], settings: Settings) -> Question:
        question = super().complete(input, given, settings)
        if not question.tools:
            check_is_text(question.answer_type)
            if question.found_nothing:
                return question.model_copy(update={"context": [NOTHING_FOUND]})
        return question

    @override
    def wire(self, graph: Builder, assembly: Assembly) -> tuple[str, str]:
        graph.add_node("write", assembly.drawing(steps.write))
        return "write", "write"

    @override
    def calls(self, settings: Settings, *, has_answer: bool) -> Sequence[Hashable]:
        return ["write"]


class ByClaim(Sampling):
    """Draws samples only for the claims that the evidence, if there is any, leaves open."""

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


class ClaimChecks(Comparison):
    """Who compares sentences with passages."""

    @abstractmethod
    def wire(self, graph: Builder, assembly: Assembly) -> None:
        """Add what leads from `split` to `select`, and from `sample` to `aggregate`."""

    @abstractmethod
    def calls(self, settings: Settings) -> Sequence[Hashable]:
        """Return a token for each call of one check."""


class ByVerdicts(ClaimChecks):
    """The judge gives the verdicts. Without one, each member of a panel checks the evidence."""

    asks_panel = True

    @override
    def node(self, assembly: Assembly) -> Runnable[Any, Any]:
        return Node(judge.check, assembly.method.settings, assembly.judge)

    @override
    def wire(self, graph: Builder, assembly: Assembly) -> None:
        voters = 1 if assembly.has_judge else len(assembly.method.settings.panel)
        judging = self.node(assembly)
        checking = judging if assembly.has_judge else assembly.calling(judge.check)
        graph.add_node("divide", assembly.pure(partial(steps.divide, voters)))
        graph.add_node("screen", judging).add_node("check", checking)
        graph.add_node("widen", assembly.pure(steps.widen)).add_node("check_rest", checking)
        graph.add_node("gather", assembly.pure(steps.gather)).add_node("check_sample", judging)

        graph.add_edge("split", "divide")
        graph.add_conditional_edges("divide", _check_or_screen, ["check", "screen", "select"])
        graph.add_edge("screen", "select").add_edge("check", "widen")
        graph.add_edge("sample", "gather")
        for first, node, last in (
            ("widen", "check_rest", "select"),
            ("gather", "check_sample", "aggregate"),
        ):
            graph.add_conditional_edges(first, partial(_fan_out, node, last), [node, last])
            graph.add_edge(node, last)

    @override
    def calls(self, settings: Settings) -> Sequence[Hashable]:
        return [("check", settings.formula.name)]

    @override
    def describe(self, judge: dict[str, Any] | bool) -> dict[str, Any]:
        return super().describe(judge) | {"judge": judge}


class ByVerify(ClaimChecks):
    """The user's `verify` scores every sentence. No judge is called."""

    def __init__(self, verify: Verify) -> None:
        self._verify = verify

    @override
    def node(self, assembly: Assembly) -> Runnable[Any, Any]:
        return asking_node(partial(verify_evidence, self._verify), "verify")

    @override
    def wire(self, graph: Builder, assembly: Assembly) -> None:
        samples = asking_node(partial(verify_samples, self._verify), "verify_samples")
        graph.add_node("verify", self.node(assembly)).add_node("verify_samples", samples)
        graph.add_edge("split", "verify").add_edge("verify", "select")
        graph.add_edge("sample", "verify_samples").add_edge("verify_samples", "aggregate")

    @override
    def calls(self, settings: Settings) -> Sequence[Hashable]:
        return []

    @override
    def plain(self) -> Comparison:
        return ByVerify(lambda claim, evidence: 0)

    @override
    def describe(self, judge: dict[str, Any] | bool) -> dict[str, Any]:
        return super().describe(judge) | {"verify": describe_function(self._verify)}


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


def _check_or_screen(state: ClaimState) -> list[Send] | str:
    first = {**state, "checks": steps.first_part(state)}
    return _fan_out("check" if state["evidence"] else "screen", "select", first)


def _fan_out(node: str, otherwise: str, state: Mapping[str, Any]) -> list[Send] | str:
    return [Send(node, {**state, "checks": [check]}) for check in state["checks"]] or otherwise


def _sample_or_finish(state: ClaimState) -> list[Send] | str:
    return [send("sample", state, s) for s in state["samples"] if s.index] or "aggregate"
