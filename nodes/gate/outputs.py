"""A chain's output in the gate: people see what it says, and the caller gets it back whole."""

from typing import Any

from pydantic import BaseModel

from howsure._core.estimate import Estimate
from howsure._core.instances import restore_instance
from howsure._core.packing import unpack
from howsure._core.stored import find_class
from howsure.parsers.types.output import content_of, typed_like, with_content


def as_shown(estimate: Estimate) -> Estimate:
    """Return an estimate with each output's content in its place."""

    def shown(holder: Any) -> Any:
        return holder.model_copy(update={"answer": content_of(holder.answer)})

    lists = {name: [*map(shown, getattr(estimate, name))] for name in ("alternatives", "samples")}
    return shown(estimate.model_copy(update=lists))  # type: ignore[no-any-return]


def answer_class(question: dict[str, Any]) -> Any:
    """Return what it takes to rebuild the answer to a stored question."""
    if "chain_output" not in question:
        return question["answer_type"]
    return {name: question[name] for name in ("answer_type", "chain_output")}


def restore_output(stored: dict[str, Any], answer: Any, outcome: str) -> Any:
    """Return the chain's own output, or a reviewer's answer in the same type."""
    if answer is None:
        return None
    output, kind = unpack(stored["chain_output"]), stored["answer_type"]
    if outcome not in ("edited", "responded"):
        return output
    if isinstance(content := content_of(output), BaseModel):
        return with_content(output, restore_instance(type(content), answer))
    if isinstance(kind, dict):
        return restore_instance(find_class(kind), answer)
    return with_content(output, typed_like(content, answer))
