"""One bare answer, scored by the probability of its tokens.

    prepare -> ask -> weigh -> aggregate

An existing answer goes through `judge` first. On a panel, `ask` -> `weigh` is each member's branch.
"""

from functools import partial

from typing_extensions import override

from howsure.graphs.assembly import Assembly
from howsure.graphs.compiled import Builder
from howsure.graphs.one_call import OneCall
from howsure.nodes.node import Inline
from howsure.nodes.tokens.weigh import weigh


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
