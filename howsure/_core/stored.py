"""A question as JSON data, for checkpoints, the inbox and stored runs."""

from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import BaseModel

from howsure._core.chain_question import ChainQuestion
from howsure._core.instances import restore_instance
from howsure._core.packing import Packed, class_name, pack, subclasses, with_bytes, without_bytes
from howsure._core.question import Question

_PACKED = ("chain_input", "chain_output")


def dump_question(question: Question) -> dict[str, Any]:
    """Return a question as JSON data. A pydantic class is stored as its name and its schema."""
    if not isinstance(asked := question.question, str):
        question = question.model_copy(update={"question": list(map(without_bytes, asked))})
    data = question.model_dump(mode="json", exclude={"answer_type"})
    if isinstance(question, ChainQuestion):
        data |= {name: pack(getattr(question, name)) for name in _PACKED}
    kind = question.answer_type
    if isinstance(kind, str):
        return {**data, "answer_type": kind}
    return {**data, "answer_type": {"class": class_name(kind), "schema": _schema(kind)}}


def load_question(data: Mapping[str, Any]) -> Question:
    """Rebuild a question.

    Raises:
        LookupError: If its answer type is a pydantic class that this process has not defined.
            Nothing is imported on the word of stored data.
    """
    kind = data.get("answer_type")
    kind = find_class(kind) if isinstance(kind, Mapping) else kind
    answer = data.get("answer")
    if isinstance(kind, type) and answer is not None:
        answer = restore_instance(kind, answer)
    fields = {name: value for name, value in data.items() if name not in _PACKED}
    fields |= {"answer_type": kind, "answer": answer, "question": with_bytes(data.get("question"))}
    if data.get("chain_input") is None:
        return Question(**fields)
    fields |= {name: Packed(data.get(name)) for name in _PACKED}
    return ChainQuestion(**fields)


def load_untyped(data: Mapping[str, Any]) -> Question:
    """Rebuild a question without its class. Its answers are then plain data, as a chain's are."""
    return load_question({"chain_input": {}, **data, "answer_type": None})


def find_class(stored: Mapping[str, Any]) -> type[BaseModel]:
    """Return the pydantic class that a stored answer type stands for."""
    # A script's classes are in `__main__` in one process and in its module in another.
    title = stored["class"].partition(":")[2]
    classes: Iterable[type[BaseModel]] = subclasses(BaseModel)
    candidates = [kind for kind in classes if kind.__qualname__ == title]
    same_shape = [kind for kind in candidates if _schema(kind) == stored["schema"]]
    same_name = [kind for kind in same_shape or candidates if class_name(kind) == stored["class"]]
    if not (found := same_name or same_shape):
        raise LookupError(f"import the answer type {stored['class']} before this question is used")
    return found[-1]


def _schema(kind: type[BaseModel]) -> dict[str, Any]:
    return kind.model_json_schema(by_alias=False)  # as answers are stored
