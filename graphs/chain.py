"""The user's own chain: once as it is, and K more times at a temperature, all in one round.

    prepare -+-> first_answer -+-> judge -> aggregate
             +-> sample (x K) -+

Each branch is the node `run_chain`.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from typing_extensions import override

from howsure._model.chain.inspect import Signature
from howsure._question import ChainQuestion, Question
from howsure.graphs.parts import Source
from howsure.graphs.sampled import Sampled
from howsure.nodes.sampling import run_chain
from howsure.nodes.state import Settings

CHAIN = "chain"


@dataclass(frozen=True)
class OwnChain(Source):
    """Adds no word of howsure's. The chain itself is with the caller."""

    signature: Signature

    name = CHAIN
    takes_questions = False
    steps = {"run_chain": run_chain}  # noqa: RUF012

    @override
    def complete(self, input: Any, given: Mapping[str, Any], settings: Settings) -> Question:
        if isinstance(input, ChainQuestion):
            return input
        if isinstance(input, Question):
            raise TypeError(
                "with_confidence takes the chain's own input. To score a question or an existing "
                "answer, use create_estimator"
            )
        return ChainQuestion.of(self.signature.select(input), self.signature.output)


class Rerun(Sampled):
    """The first run keeps the chain's own temperature."""

    @override
    def draws(self, settings: Settings) -> dict[int, Any]:
        return super().draws(settings) | {0: None}
