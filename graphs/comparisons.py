"""What the `judge` node can be."""

from functools import partial
from typing import Any

from langchain_core.runnables import Runnable
from typing_extensions import override

from howsure.graphs.assembly import Assembly
from howsure.graphs.parts import Comparison
from howsure.nodes.node import Node
from howsure.nodes.scoring.functions import asking_node
from howsure.nodes.scoring.grouping import group_by_key
from howsure.nodes.scoring.judge import judge
from howsure.nodes.scoring.matching import Matching


class ByKey(Comparison):
    """Answers agree only if they are plainly the same."""

    @override
    def node(self, assembly: Assembly) -> Runnable[Any, Any]:
        return assembly.pure(group_by_key)


class ByJudge(Comparison):
    """A model also groups the free text that means the same."""

    @override
    def node(self, assembly: Assembly) -> Runnable[Any, Any]:
        return Node(judge, assembly.method.settings, assembly.judge)

    @override
    def describe(self, judge: dict[str, Any] | bool) -> dict[str, Any]:
        return super().describe(judge) | {"judge": judge}


class ByRules(Comparison):
    """The user's `compare`, `key` or `fields` decides."""

    def __init__(self, matching: Matching) -> None:
        self.matching = matching

    @override
    def node(self, assembly: Assembly) -> Runnable[Any, Any]:
        return asking_node(partial(self.matching.group, assembly.method.settings), "compare")

    @override
    def plain(self) -> Comparison:
        return ByKey()
