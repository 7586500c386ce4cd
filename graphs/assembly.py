"""Bind a method's steps to its settings and its models, and make its graph."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

from langchain_core.runnables import Runnable
from langgraph.graph import END, START
from langgraph.types import Send

from howsure._core.estimate import Sample
from howsure._model.caller import Caller
from howsure._model.connect import Named, PanelCaller
from howsure.graphs.compiled import Builder, Graph
from howsure.graphs.parts import Method
from howsure.nodes.node import Inline, Node, PureStep, SampleStep, Step, on_sample
from howsure.nodes.prepare import prepare
from howsure.nodes.scoring.aggregate import aggregate
from howsure.nodes.state import Branch, Drawn, Input, Output, State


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
