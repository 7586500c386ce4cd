"""The shape of the reply that a call asks for.

One description serves three readers: the prompt spells it out, a provider's structured output
takes it as a JSON schema, and the embedded model turns it into a grammar.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from langchain_core.messages import BaseMessage

FORMAT_KEY = "howsure_form"
"""The key of a call's metadata that holds its form. Metadata passes through any model wrapper."""

INSTRUCTIONS_ID = "howsure-instructions"
"""The id of a system message that holds nothing of the question."""

TAIL_KEY = "howsure_tail"
"""In the metadata of the message that ends a question: how many of its last characters vary."""

DRAW_KEY = "howsure_sample"
"""The key of a call's metadata that holds the index of the sample being drawn."""


@dataclass(frozen=True)
class Line:
    """One `prefix: content` line of a reply.

    Attributes:
        prefix: What stands before the colon.
        kind: `prose` is a few free sentences, `percent` is `0%` to `100%`, and `value` is
            described by `schema`. `steps` stands for several pairs of lines, `Step 1: prose`
            and `Confidence: percent`, and does not write its own prefix.
        placeholder: What the prompt says belongs on the line.
        schema: The JSON schema of a value. Arrays and objects are written as JSON on one line;
            strings, numbers and members of an `enum` are written bare, and a string of
            the format `code` in a fenced block.
        instead: The prefix and the placeholder for a model that may refuse to write out its
            reasoning.
    """

    prefix: str
    kind: Literal["prose", "percent", "value", "steps"]
    placeholder: str
    schema: Mapping[str, Any] = field(default_factory=dict)
    instead: tuple[str, str] | None = None


ReplyFormat = tuple[Line, ...]


def explaining(form: ReplyFormat) -> ReplyFormat:
    """Return the form that asks for a short explanation, where this one asks for reasoning."""
    return tuple(
        replace(line, prefix=line.instead[0], placeholder=line.instead[1]) if line.instead else line
        for line in form
    )


def reworded(messages: Sequence[BaseMessage], rewording: Mapping[str, str]) -> list[BaseMessage]:
    """Return the messages with other texts in the place of some."""
    if not rewording:
        return list(messages)
    return [m.model_copy(update={"content": _reworded(m.content, rewording)}) for m in messages]


def _reworded(part: Any, rewording: Mapping[str, str]) -> Any:
    if isinstance(part, list):
        return [_reworded(each, rewording) for each in part]
    if isinstance(part, dict):
        is_text = part.get("type") == "text"
        return {**part, "text": _reworded(part["text"], rewording)} if is_text else part
    for old, new in rewording.items():
        part = part.replace(old, new)
    return part


def json_schema(form: ReplyFormat) -> dict[str, Any]:
    """Return the form as one JSON object, for a provider's structured output."""
    percent = {"type": "string", "description": "A percentage, such as 70%"}
    properties: dict[str, Any] = {}
    definitions: dict[str, Any] = {}
    for line in form:
        prose = {"type": "string", "description": line.placeholder}
        step = _object({"Step": prose, "Confidence": percent})
        value = dict(line.schema)
        definitions |= value.pop("$defs", {})  # references point at the root
        kinds = {"prose": prose, "percent": percent, "steps": {"type": "array", "items": step}}
        properties[line.prefix.replace(" ", "_")] = kinds.get(line.kind, value)
    schema = {"title": "Reply", "description": "Your reply.", **_object(properties)}
    return {**schema, "$defs": definitions} if definitions else schema


def _object(properties: dict[str, Any]) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }
