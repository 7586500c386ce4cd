"""The first node of every graph."""

from collections.abc import Callable
from typing import Any

from howsure._core.estimate import Sample
from howsure._question import Question
from howsure.nodes.settings import Settings
from howsure.nodes.state import Input, State
from howsure.parsers.types import answer_type_of


def prepare(
    complete: Callable[..., Question],
    lay_out: Callable[[Any], list[Sample]],
    settings: Settings,
    state: State,
) -> State:
    """Check the question before anything is paid for, and lay out the samples to draw."""
    fields: dict[str, Any] = {name: state.get(name) for name in Input.__annotations__}
    asked = fields.pop("question")
    given = {name: value for name, value in fields.items() if value is not None}
    answer_type = answer_type_of(complete(asked, **given))
    return {"asked": answer_type, "samples": lay_out(answer_type.given())}
