"""A sample from metacognitive prompting: five chained nodes, one call each."""

from collections.abc import Hashable, Sequence

from typing_extensions import override

from howsure.graphs.compiled import Builder
from howsure.graphs.parts import Assembly, Source
from howsure.nodes.prompts import metacognition as stages
from howsure.nodes.prompts.one_call import METACOGNITIVE_SINGLE
from howsure.nodes.state import Settings


class Metacognitive(Source):
    """Each stage sees the stages before it."""

    name = "metacognitive"
    wording = stages.WORDING
    prompt = METACOGNITIVE_SINGLE
    opens_with_prompt = False
    converses = True

    @override
    def wire(self, graph: Builder, assembly: Assembly) -> tuple[str, str]:
        graph.add_node("comprehend", assembly.drawing(stages.comprehend))
        graph.add_node("preliminary_judgment", assembly.drawing(stages.preliminary_judgment))
        graph.add_node("critical_reassessment", assembly.drawing(stages.critical_reassessment))
        graph.add_node("final_decision", assembly.drawing(stages.final_decision))
        graph.add_node("confidence", assembly.drawing(stages.confidence))

        graph.add_edge("comprehend", "preliminary_judgment")
        graph.add_edge("preliminary_judgment", "critical_reassessment")
        graph.add_edge("critical_reassessment", "final_decision")
        graph.add_edge("final_decision", "confidence")
        return "comprehend", "confidence"

    @override
    def calls(self, settings: Settings, *, has_answer: bool) -> Sequence[Hashable]:
        return list(stages.STAGES)
