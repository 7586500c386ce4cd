"""The tables of parts, and the methods that are composed of them."""

from collections.abc import Mapping
from typing import NamedTuple

from howsure.graphs.asking import OneCall, SelfProbing
from howsure.graphs.claims import ByClaim, Plain
from howsure.graphs.decision import Deciding
from howsure.graphs.hybrid import Hinted
from howsure.graphs.metacognitive import Metacognitive
from howsure.graphs.parts import Sampling, Source
from howsure.graphs.sampled import Sampled
from howsure.graphs.single import Once
from howsure.graphs.token_probability import BesideBare, Weighed
from howsure.nodes import formulas
from howsure.nodes.prompts import one_call
from howsure.nodes.prompts.asking import SHARED

SOURCES = {
    source.name: source
    for source in (
        OneCall(one_call.VANILLA),
        OneCall(one_call.COT),
        OneCall(one_call.PLAN_AND_SOLVE),
        OneCall(one_call.MULTI_STEP),
        OneCall(one_call.TOP_K),
        SelfProbing(),
        OneCall(one_call.METACOGNITIVE_SINGLE),
        Metacognitive(),
    )
}

SAMPLINGS: dict[str, Sampling] = {str(each.name): each for each in (Sampled(), Hinted())}

FORMULAS = {
    str(formula.name): formula
    for formula in (
        formulas.CONSISTENCY,
        formulas.HYBRID,
        formulas.MAJORITY,
        formulas.SUPPORT,
    )
}


class Parts(NamedTuple):
    """The parts that a preset names."""

    source: Source
    sampling: Sampling
    formula: formulas.Formula


WEIGHED = {
    parts.source.name: parts
    for parts in (
        Parts(Weighed(one_call.BARE), Once(), formulas.PROBABILITY),
        Parts(Weighed(one_call.REASONED), BesideBare(), formulas.LOG_ODDS),
    )
}
"""The methods on token probabilities. Their parts go only with each other."""

ANSWERING = {name: Parts(each, Once(), formulas.STATED) for name, each in SOURCES.items()} | WEIGHED
"""The methods that take no `sampling`."""

ANSWERING[Deciding.name] = Parts(Deciding(), Once(), formulas.PROBABILITY)


class Tables(NamedTuple):
    """Parts that go with each other, under the options that name them."""

    prompt: Mapping[str, Source]
    sampling: Mapping[str, Sampling]
    aggregation: Mapping[str, formulas.Formula]


VOTING = Tables(SOURCES, SAMPLINGS, FORMULAS)
CLAIMING = Tables(
    {Plain.name: Plain()},
    {str(ByClaim.name): ByClaim()},
    {
        str(each.name): each
        for each in (formulas.VERDICTS, formulas.VERDICT_PROBABILITY, formulas.DECIDED)
    },
)

_ALL_SOURCES = [*(each.source for each in ANSWERING.values()), *CLAIMING.prompt.values()]
PROMPTS = {key: text for source in _ALL_SOURCES for key, text in source.wording.items()} | SHARED


class Preset(NamedTuple):
    """A method's parts, by name. One without sampling is a row of `ANSWERING`."""

    prompt: str
    sampling: str | None = None
    aggregation: str | None = None
    samples: int = 0

    def tables(self) -> Tables:
        """Return the tables that its parts are in."""
        return CLAIMING if self.sampling in CLAIMING.sampling else VOTING

    def parts(self) -> Parts:
        """Look the parts up."""
        if self.sampling is None or self.aggregation is None:
            return ANSWERING[self.prompt]
        sources, samplings, scorings = self.tables()
        return Parts(sources[self.prompt], samplings[self.sampling], scorings[self.aggregation])


METHODS = {name: Preset(name) for name in ANSWERING} | {
    "self-consistency": Preset("cot", "temperature", "consistency", 5),
    "induced-consistency": Preset("cot", "hints", "consistency", 4),
    "hybrid": Preset("cot", "hints", "hybrid", 4),
    "hybrid-sampled": Preset("cot", "temperature", "hybrid", 5),
    "majority-vote": Preset("cot", "temperature", "majority", 10),
    "support": Preset("cot", "temperature", "support", 5),
    "claims": Preset("plain", "claims", "verdicts", 5),
}
