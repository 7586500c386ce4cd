"""Ask a model for token probabilities, and say so plainly if it has none."""

import re
from typing import Any

from howsure._model.errors import Failure

PARAMETERS = ("logprobs", "top_logprobs")

NO_REASONING = 'reasoning_effort="none" (on the command line, --setting reasoning_effort=none)'

_NAMED = re.compile(r"log.?prob")
_TOO_MANY = re.compile(r"top.?log|\bmax|greater|exceed|less than|at most|between")


class NoProbabilitiesError(ValueError):
    """The model gives no token probabilities. No later call can do better."""

    def __init__(self, model: str, cause: str, setting: str = "") -> None:
        super().__init__(model, cause, setting)

    def __str__(self) -> str:
        model, cause, setting = self.args
        if setting:
            return f"{model} gives token probabilities only with {setting}, since {cause}"
        way = "use_responses_api=False, or " if "Responses." in cause else ""
        return (
            f"{model} gives no token probabilities, which this method needs. Use {way}the method "
            f"'support', on this model or on a panel. The cause: {cause}"
        )


def check_efforts(model: str, efforts: list[str]) -> None:
    """Raise if a model is set to reason. `efforts` are then those that it takes."""
    if "none" in efforts:
        raise NoProbabilitiesError(model, "it reasons otherwise", NO_REASONING)
    if efforts:
        raise NoProbabilitiesError(model, "its reasoning cannot be turned off")


def arguments_for(top: int) -> dict[str, Any]:
    """Return what asks a client for each token's probability, and for so many top tokens."""
    return {"logprobs": True, **({"top_logprobs": top} if top else {})}


def is_refusal(failure: Failure) -> bool:
    """Say whether a provider, or a client before any request, has turned the parameters down."""
    is_turned_down = failure.may_be_of_a_parameter or failure.status == 403
    return is_turned_down and bool(_NAMED.search(failure.message))


def is_too_many(refusal: Failure) -> bool:
    """Say whether the number of top tokens may be what was refused."""
    return bool(_TOO_MANY.search(refusal.message))
