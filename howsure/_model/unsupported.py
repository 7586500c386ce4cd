"""Call a model again without the parameters that its provider does not support."""

import logging
import re
from dataclasses import dataclass, field, replace
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import RunnableConfig
from pydantic import ValidationError
from typing_extensions import override

from howsure._core.concurrency import Steps
from howsure._model.configure import NONCE, Tuning, apart_by, tuned_call
from howsure._model.errors import Failure, NoProbabilitiesError
from howsure._model.prompt_cache import MARKER
from howsure._model.providers import provider_of
from howsure._model.wrappers import StandIn

# The parameters that a call can do without, and how a provider's complaint names each.
_OPTIONAL = {
    "temperature": re.compile(r"temperature"),
    "seed": re.compile(r"(?<![a-z])seed\b"),
    "schema": re.compile(
        r"response.?(?:format|mime)|schema|tool|text\.format|structured output|json mode"
    ),
    "n": re.compile(r"(?<!\\)\bn\b|one (?:completion )?choice|candidate"),
    NONCE: re.compile(r"\bstop\b|stop.?sequences|metadata"),
}
_MARKER = re.compile(r"cache.?(?:control|point)|prompt.cach")
# A router that is told to require every parameter says this with a 404, and names none.
_UNROUTED = "no endpoints found that can handle the requested parameters"
_COMPLAINT = re.compile(
    r"support|invalid|unexpected|unknown|unrecogni|unavailable|deprecated|only|must be"
    r"|not (?:allow|permit|enabled)"
)

_LOGPROBS = re.compile(r"log.?prob")
_TOO_MANY = re.compile(r"top.?log|\bmax|greater|exceed|less than|at most|between")
_FEWER_TOKENS = (5, 2, 0)

_logger = logging.getLogger("howsure")


@dataclass
class Unsupported:
    """What calls have found out, by `Tuning.key`: a model that refuses 0 may take 0.7.

    Attributes:
        refused: The parameters that a provider has turned down.
        taken: The seed and the nonce, once a call has been answered with them.
    """

    refused: dict[object, frozenset[str]] = field(default_factory=dict)
    taken: set[tuple[object, str]] = field(default_factory=set)


class AdaptingModel(StandIn):
    """Stands in for a chat model, and calls it again without any parameter that it refuses.

    It goes inside the caller's wrappers. Outside them, a fallback would hide the refusal and answer
    in the model's place.

    Args:
        model: The chat model.
        tuning: What the call needs of it.
        known: What earlier calls have found out.

    Attributes:
        refusal: The error with which the model turned token probabilities down, if it did.
    """

    def __init__(self, model: BaseChatModel, tuning: Tuning, known: Unsupported) -> None:
        self._known, self._key = known, tuning.key(model)
        rejected = known.refused.get(self._key)
        self._tuning = _within(replace(tuning, rejected=rejected)) if rejected else tuning
        self._suspects: set[str] = set()
        self.model = model
        self.refusal: Exception | None = None

    @override
    def steps(
        self, input: Any, config: RunnableConfig | None, bound: dict[str, Any], *, is_async: bool
    ) -> Steps[Any]:
        while True:
            try:
                call = tuned_call(self.model, input, config, bound, self._tuning, is_async=is_async)
                return self._learn((yield call), bound)
            except Exception as error:
                if not self._adapt(error, bound):
                    raise

    def _adapt(self, error: Exception, bound: dict[str, Any]) -> bool:
        """Change what may have caused an error, and say whether there was anything."""
        if isinstance(error, NoProbabilitiesError):
            self.refusal = error
            return False
        failure = Failure.of(error)
        if self._give_way(error, failure):
            return True
        is_turned_down = failure.may_be_of_a_parameter or failure.status == 403  # as OpenAI does
        if self._tuning.top is not None and is_turned_down and _LOGPROBS.search(failure.message):
            return self._ask_for_fewer(error, failure)
        return self._suspect(failure, bound)

    def _give_way(self, error: Exception, failure: Failure) -> bool:
        """Leave out the optional parameters that an error complains of, if it names any in use."""
        tuning, message = self._tuning, failure.message
        is_of_a_reply = isinstance(error, ValidationError)  # from a client that parses it
        named = set()
        if not is_of_a_reply and failure.may_be_of_a_parameter and _COMPLAINT.search(message):
            used = {name for name in _OPTIONAL if getattr(tuning, name, True) is not None}
            named = {name for name in {*used, "seed"} if _OPTIONAL[name].search(message)}
        named = named - tuning.rejected or _unasked_for(failure, tuning)
        # Bedrock turns a marker down as a lack of permission.
        if tuning.cache and failure.status in (400, 403, 422) and _MARKER.search(message):
            named = {MARKER}
        named -= tuning.rejected
        self._tuning = replace(tuning, rejected=tuning.rejected | named)
        return bool(named)

    def _ask_for_fewer(self, error: Exception, failure: Failure) -> bool:
        """Go down to fewer top tokens. The probabilities themselves are not optional."""
        tuning = self._tuning
        if not (tuning.top and _TOO_MANY.search(failure.message)):
            self.refusal = error
            return False
        self._tuning = _within(replace(tuning, rejected=tuning.rejected | {f"top {tuning.top}"}))
        return True

    def _suspect(self, failure: Failure, bound: dict[str, Any]) -> bool:
        """Leave out the seed, and then the nonce, if a request with it has never been answered.

        A provider need not say why it turns one down, and a sample is still of use without either.
        Later calls try them again: the error may have had another cause, and equal requests would
        let a gateway's cache make a guess look sure.
        """
        tuning = self._tuning
        is_unexplained = failure.status is not None and failure.may_be_of_a_parameter
        name = apart_by(provider_of(self.model, bound), tuning)
        if not (is_unexplained and name) or (self._key, name) in self._known.taken:
            return False
        self._suspects.add(name)
        self._tuning = replace(tuning, rejected=tuning.rejected | {name})
        return True

    def _learn(self, reply: Any, bound: dict[str, Any]) -> Any:
        """The call has worked, so later calls can leave out what the provider named."""
        known = self._known.refused.get(self._key, frozenset())
        if new := self._tuning.rejected - known - self._suspects:
            self._known.refused[self._key] = known | new
            if "temperature" in new and self._tuning.temperature:
                _logger.warning("the provider refuses a temperature, so samples use its default")
        if kept := apart_by(provider_of(self.model, bound), self._tuning):
            self._known.taken.add((self._key, kept))
        return reply


def _unasked_for(failure: Failure, tuning: Tuning) -> set[str]:
    """Return what only keeps draws apart, if an error may be of that, in whatever words."""
    if tuning.temperature == 0 or failure.status is None:
        return set()
    for name in (name for name in ("seed", NONCE) if name not in tuning.rejected):
        is_named = failure.may_be_of_a_parameter and _OPTIONAL[name].search(failure.message)
        if is_named or failure.message.startswith(_UNROUTED):
            return {name}
    return set()


def _within(tuning: Tuning) -> Tuning:
    """Lower the number of top tokens to one that has not been refused."""
    if tuning.top is None:
        return tuning
    counts = (count for count in (tuning.top, *_FEWER_TOKENS) if count <= tuning.top)
    return replace(tuning, top=next(n for n in counts if f"top {n}" not in tuning.rejected))
