"""The parts that a method is composed of, and their assembly into a graph.

Each part brings its nodes, its calls and its description.
"""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self

from langchain_core.runnables import Runnable, RunnableBranch
from langgraph.graph import END, START
from langgraph.types import Send
from typing_extensions import override

from howsure._core.estimate import Sample
from howsure._model.caller import Caller
from howsure._model.connect import Named, PanelCaller
from howsure._question import Question, to_fields, to_question
from howsure.graphs.compiled import Builder, Graph
from howsure.nodes.formulas import Formula
from howsure.nodes.node import Inline, Node, PureStep, SampleStep, Step, asking_node, on_sample
from howsure.nodes.prompts.asking import Prompt
from howsure.nodes.sampling import prepare
from howsure.nodes.scoring.aggregate import aggregate
from howsure.nodes.scoring.fields import Fields
from howsure.nodes.scoring.matching import Matching, group_by_key, judge
from howsure.nodes.state import Branch, Drawn, Input, Output, Settings, State


class Source:
    """What one reply is asked with.

    Attributes:
        name: What `prompt=` calls it.
        steps: The steps that draw one sample, in order, by the names of their nodes.
        wording: Its instructions, by their keys in `prompts=`.
        prompt: The one-call prompt in whose format its worked examples are written.
        opens_with_prompt: Whether that prompt is its first call, which samples can then share.
        converses: Whether its later calls go on from its first, and so repeat the question.
        rates_existing: Whether, by itself, it rates an existing answer in place of finding one.
        takes_questions: Whether its input is a question, which may have tools.
        has_claims: Whether its answer is prose, which is checked claim by claim.
        answer_types: The only ones that it takes, if it does not take all.
    """

    name: str
    steps: Mapping[str, SampleStep]
    wording: Mapping[str, str] = {}
    prompt: Prompt
    opens_with_prompt = True
    converses = False
    rates_existing = False
    takes_questions = True
    has_claims = False
    answer_types: Sequence[str] = ()

    def complete(self, input: Any, given: Mapping[str, Any], settings: Settings) -> Question:
        """Return the question for an input, with any fields that are given beside it."""
        is_whole = type(input) is Question and not given
        return to_question(
            input if is_whole else {**to_fields(input), **given}, **settings.defaults
        )

    def wire(self, graph: Builder, assembly: "Assembly") -> tuple[str, str]:
        """Add the nodes that draw one sample, and return the names of the first and the last."""
        graph.add_sequence([(name, assembly.drawing(step)) for name, step in self.steps.items()])
        names = list(self.steps)
        return names[0], names[-1]

    def calls(self, settings: Settings, *, has_answer: bool) -> Sequence[Hashable]:
        """Return a key for each call of a sample. Sources that share a call share its key."""
        return list(self.steps)


class Sampling(ABC):
    """Which replies are drawn. It gives the graph its shape.

    Attributes:
        name: What `sampling=` calls it.
        is_random: Whether its samples differ only by the model's own chance.
        early_stop: The threshold at which it stops early, if it does.
        adds: How many replies it draws on top of those that `samples=` counts.
    """

    name: ClassVar[str | None]
    adds: ClassVar[int] = 0
    is_random: ClassVar[bool] = False
    early_stop: float | None = None

    @abstractmethod
    def wire(self, assembly: "Assembly") -> Builder:
        """Return the whole graph."""

    def lay_out(self, method: "Method", existing: Any) -> list[Sample]:
        """Return the samples that are needed at the start. By default a draw is a temperature."""
        draws: Mapping[int, Any] = self.draws(method.settings)
        return [Sample(index=index, temperature=draws[index]) for index in draws]

    @abstractmethod
    def draws(self, settings: Settings) -> dict[int, Hashable]:
        """Return what each sample is drawn with, by its index. Equal draws can share a reply."""

    def calls(self, method: "Method", *, has_answer: bool) -> set[Hashable]:
        """Return a key for each planned call. No sample sees an existing answer."""
        steps = method.source.calls(method.settings, has_answer=False)
        return self.call_keys(steps, self.draws(method.settings), method.settings)

    def calls_with_evidence(self, method: "Method", *, has_answer: bool) -> set[Hashable]:
        """Return the same for a question that has a context or tool results."""
        return self.calls(method, has_answer=has_answer)

    @staticmethod
    def call_keys(
        steps: Sequence[Hashable], draws: Mapping[int, Hashable], settings: Settings
    ) -> set[Hashable]:
        """Return the calls of some draws. A member's are the same alone and on any panel."""
        panel = settings.panel
        seats = ((*panel.seat(index), draw) for index, draw in draws.items())
        return {
            (step, panel.members[at], nth, draw)
            for at, nth, draw in seats
            for step in (["decide"] if at in panel.deciders else steps)
        }

    def on_panel(self) -> "Sampling":
        """Return the sampling that takes its place on a panel."""
        return self

    def scoring(self, formula: Formula, samples: int) -> Formula:
        """Return the formula as it applies to the replies that this sampling draws."""
        return formula

    def check(self, settings: Settings) -> None:  # noqa: B027
        """Raise a `ValueError` if it would make the same greedy call twice."""

    def batch_size(self, settings: Settings, limit: int) -> int:
        """Return how many questions must be under way to keep `limit` calls in flight."""
        return limit

    def phrasings(self, settings: Settings) -> Sequence[str]:
        """Return the words that it may add to a prompt."""
        return ()

    def plain(self) -> "Sampling":
        """Return the sampling that sends the same messages, with nothing done to save calls."""
        return self

    def describe(self) -> dict[str, Any]:
        """Return what a policy records of it."""
        return {"sampling": self.name, "early_stop": self.early_stop}


class Comparison(ABC):
    """Which answers agree.

    Attributes:
        matching: The user's own rules, which also grade an answer against its gold.
        asks_panel: Whether every member of a panel judges, unless the user names a judge.
    """

    matching = Matching()
    asks_panel: ClassVar[bool] = False

    @abstractmethod
    def node(self, assembly: "Assembly") -> Runnable[Any, Any]:
        """Return the `judge` node, which writes the state's `grouping`."""

    def check(self, answer_type: object) -> None:
        """Refuse an answer type that the user's rules do not fit, unless they may be for tools."""
        fields = self.matching.fields
        if isinstance(answer_type, type):
            fields.check(answer_type, may_have_tools=True)
        elif fields.nested != fields:
            raise ValueError(
                f"fields needs a pydantic class as answer_type, not {answer_type!r}, or paths that "
                "start with a tool's name"
            )

    def plain(self) -> "Comparison":
        """Return the comparison that sends the same messages, and runs none of the user's code."""
        return self

    def describe(self, judge: dict[str, Any] | bool) -> dict[str, Any]:
        """Return what a policy records of it. `judge` is a model, or `True` for the same one."""
        return {"judge": False, "compare": None}


@dataclass(frozen=True)
class Method:
    """A way of getting an answer and a confidence from any model. `settings` has its formula."""

    source: Source
    sampling: Sampling
    comparison: Comparison
    settings: Settings

    def complete(self, input: Any, **given: Any) -> Question:
        """Return the question that an input stands for, with this method's defaults."""
        question = self.source.complete(input, given, self.settings)
        if question.question == "" and not self.source.has_claims:
            raise ValueError("the question is empty; only 'claims' checks a text without one")
        if question.tools:
            # An agent's gate names its gated tools, and may be offered only some of the agent's.
            self.fields_for_calls.check_tools(
                question.tools, are_all=False if question.gated else None
            )
        elif self.source.takes_questions:
            self.comparison.check(question.answer_type)
        return question

    @property
    def fields_for_calls(self) -> Fields:
        """The rules of `fields` that are not for the estimator's own answer type."""
        return self.comparison.matching.fields.outside(self.settings.defaults.get("answer_type"))

    def planned_calls(
        self, *, has_answer: bool = False, has_evidence: bool = False
    ) -> set[Hashable]:
        """Return a key for each call that a question is sure to need, unless it stops early."""
        calls = self.sampling.calls_with_evidence if has_evidence else self.sampling.calls
        return calls(self, has_answer=has_answer)

    def describe(self, judge: dict[str, Any] | bool) -> dict[str, Any]:
        """Return what a policy records of it, besides the model and the wording."""
        settings = self.settings
        return {
            "method": settings.method,
            "prompt": self.source.name,
            **self.sampling.describe(),
            "aggregation": settings.formula.name,
            "samples": settings.samples,
            "temperature": settings.temperature,
            "repair": settings.repair,
            "version": settings.version,
            **self.comparison.describe(judge),
        }


class ByKey(Comparison):
    """Answers agree only if they are plainly the same."""

    @override
    def node(self, assembly: "Assembly") -> Runnable[Any, Any]:
        return assembly.pure(group_by_key)


class ByJudge(Comparison):
    """A model also groups the free text that means the same."""

    @override
    def node(self, assembly: "Assembly") -> Runnable[Any, Any]:
        return Node(judge, assembly.method.settings, assembly.judge)

    @override
    def describe(self, judge: dict[str, Any] | bool) -> dict[str, Any]:
        return super().describe(judge) | {"judge": judge}


class ByRules(Comparison):
    """The user's `compare`, `key` or `fields` decides.

    Args:
        matching: Those rules.
        otherwise: What compares answers without fields, where `fields` is the only rule.
    """

    def __init__(self, matching: Matching, otherwise: Comparison | None = None) -> None:
        self.matching, self._otherwise = matching, otherwise

    @override
    def node(self, assembly: "Assembly") -> Runnable[Any, Any]:
        own = asking_node(partial(self.matching.group, assembly.method.settings), "compare")
        if self._otherwise is None:
            return own
        has_fields = Inline(lambda state: state["asked"].structured)
        return RunnableBranch((has_fields, own), self._otherwise.node(assembly))

    @override
    def describe(self, judge: dict[str, Any] | bool) -> dict[str, Any]:
        usual = self._otherwise or ByKey()
        return usual.describe(judge) | self.matching.describe()

    @override
    def plain(self) -> Comparison:
        return ByKey()


@dataclass(frozen=True)
class Assembly:
    """A method, the caller that draws its samples, and the one that judges them.

    `has_judge` says whether the user named that one, or it is just the first member.
    """

    method: Method
    caller: Caller
    judge: Caller
    has_judge: bool = False

    @classmethod
    def of(cls, method: Method, members: Sequence[Caller], judge: Caller | None = None) -> Self:
        """Join a method to its members' callers. The first is the judge, unless one is given."""
        panel = method.settings.panel
        first, *others = map(Named, members, panel.members)
        caller = PanelCaller(panel, [first, *others]) if others else first
        return cls(method, caller, Named(judge) if judge else first, bool(judge))

    def compile(self) -> Graph:
        """Return the method's graph.

        It keeps no checkpoints, even inside a graph that does. Samples therefore cannot pile up on
        a reused thread, or be restored to another question that ran beside theirs.
        """
        settings = self.method.settings
        name, width = f"howsure-{settings.method}", settings.samples + 1
        return Graph.of(self.method.sampling.wire(self), checkpointer=False, name=name, width=width)

    def skeleton(self, *, judge_last: bool = False) -> Builder:
        """Return what all shapes share: `prepare` first, and `judge` and `aggregate` last."""
        lay_out = partial(self.method.sampling.lay_out, self.method)
        graph = Builder(State, input_schema=Input, output_schema=Output)
        graph.add_node("prepare", self.pure(partial(prepare, self.method.complete, lay_out)))
        graph.add_node("judge", self.method.comparison.node(self), defer=judge_last)
        graph.add_node("aggregate", self.pure(aggregate))
        graph.add_edge(START, "prepare")
        graph.add_edge("aggregate", END)
        return graph

    def branch(self, **before: Runnable[Any, Any]) -> Runnable[Any, Any]:
        """Return the source's nodes, after any named here, as one node of a fan-out.

        That is a subgraph, unless there is only one node.
        """
        graph = Builder(Branch, output_schema=Drawn)
        last = START
        for name, node in before.items():
            graph.add_node(name, node).add_edge(last, name)
            last = name
        first, final = self.method.source.wire(graph, self)
        if len(graph.nodes) == 1:
            return graph.nodes[first].runnable  # type: ignore[return-value]
        graph.add_edge(last, first).add_edge(final, END)
        return Graph.of(graph, checkpointer=False, name="branch")

    def drawing(self, step: SampleStep) -> Node:
        """Return the node for a step that calls the model for one sample."""
        return self.calling(on_sample(step))

    def calling(self, step: Step) -> Node:
        """Return the node for any other step that calls the model."""
        return Node(step, self.method.settings, self.caller)

    def pure(self, step: PureStep) -> Inline:
        """Return the node for a step that does not."""
        return Inline(partial(step, self.method.settings))


def send(node: str, state: State, *samples: Sample) -> Send:
    """Start a branch on some of the samples."""
    return Send(node, {"asked": state["asked"], "samples": list(samples)})
