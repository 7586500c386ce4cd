"""The question that an estimator is asked, a chain's input in its place, and their JSON form."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any, Literal, Self, get_args

from langchain_core.documents import Document
from langchain_core.messages import AnyMessage, BaseMessage
from langchain_core.prompt_values import PromptValue
from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from howsure._core.conversation import split_calls, split_conversation, whole_text
from howsure._core.estimate import Frozen
from howsure._core.messages import text_of
from howsure._core.serialise import (
    Packed,
    class_name,
    classes_named,
    pack,
    restore_instance,
    unpacked,
    with_bytes,
    without_bytes,
)
from howsure._core.tools import ToolData, schemas_of, tool_data
from howsure._core.validate import MOST_CHOICES, MOST_QUESTION_CHARACTERS, MOST_SCHEMA_DEPTH

TypeName = Literal["choice", "number", "boolean", "text", "code", "labels", "entities"]
_TYPE_NAMES: tuple[str, ...] = get_args(TypeName)
_TYPES_WITH_CHOICES = ("choice", "labels")

_PACKED = ("chain_input", "chain_output")


class Question(Frozen):
    """A question, and the kind of answer it takes.

    Attributes:
        question: The text, or a conversation. A conversation that ends with the assistant's
            reply has that reply scored: it is taken out and becomes `answer`.
        choices: The options of a `choice` or `labels` question.
        answer_type: A type's name or a pydantic class. The default is `choice` where there are
            choices, and `text` otherwise.
        context: Passages to answer from: a string, or a list of strings or documents.
        context_ids: The `id` of each passage that was a document. It is filled in for you.
        context_is_partial: Whether the answer may say more than a context that is not empty.
            `claims` then leaves to samples what the passages are silent on.
        answer: An existing answer to score, instead of finding one. With a context, `claims`
            checks it even if there is no question.
        tools: Anything that `bind_tools` takes. The answer is then a list of calls, each with a
            `name` and `args`, and `answer_type` is `calls`.
        gated: The names of the tools whose calls count; by default all.
    """

    # Unlike a cached property or a private attribute, a slot is not copied, compared or pickled.
    __slots__ = ("_text",)

    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True)

    question: str | list[AnyMessage]
    choices: list[Any] | None = None
    answer_type: TypeName | Literal["calls"] | type[BaseModel] = "text"
    context: list[str] = []
    answer: Any = None
    # Runs compare their stored rows, so a question without these is dumped without them.
    tools: list[ToolData] | None = Field(default=None, exclude_if=lambda tools: tools is None)
    context_ids: list[str | None] = Field(default=[], exclude_if=lambda ids: not ids)
    context_is_partial: bool = Field(default=False, exclude_if=lambda is_so: not is_so)
    gated: list[str] | None = Field(default=None, exclude_if=lambda names: names is None)

    def __init__(self, question: Any = None, **fields: Any) -> None:
        super().__init__(**{"question": question, **fields})

    @property
    def text(self) -> str:
        """The question's text; for a conversation, that of all its messages."""
        if isinstance(self.question, str):
            return self.question
        if (known := getattr(self, "_text", None)) is None:
            object.__setattr__(self, "_text", known := "\n".join(map(text_of, self.question)))
        return known

    @property
    def found_nothing(self) -> bool:
        """Whether a context was given, and has no text."""
        return "context" in self.model_fields_set and not self.context

    @model_validator(mode="before")
    @classmethod
    def _fill_in(cls, data: Any) -> Any:
        if not isinstance(data, Mapping):
            return data
        fields = {name: value for name, value in data.items() if value is not None}
        if isinstance(fields.get("choices"), list | tuple) and not fields["choices"]:
            del fields["choices"]
        if "choices" in fields:
            fields.setdefault("answer_type", "choice")
        if "question" not in fields and (
            unknown := sorted(fields.keys() - cls.model_fields, key=str)
        ):
            raise ValueError(f"the question goes under the key 'question', not {unknown[0]!r}")
        asked = fields.get("question", "")
        if "tools" in fields:
            fields.setdefault("answer_type", "calls")
            if not isinstance(asked, str):
                asked, fields["answer"] = split_calls(asked, fields.get("answer"))
        elif not isinstance(asked, str):
            asked, reply = split_conversation(asked)
            if reply is not None and "answer" not in fields:
                fields["answer"] = whole_text(reply)
        if not (asked.strip() if isinstance(asked, str) else asked):
            asked = _no_question(fields)
        return {**fields, **_context_fields(fields), "question": asked}

    @field_validator("answer_type", mode="before")
    @classmethod
    def _check_type(cls, value: Any) -> Any:
        return value if value == "calls" else check_answer_type(value)

    @field_validator("tools", mode="before")
    @classmethod
    def _convert_tools(cls, tools: Any) -> list[ToolData]:
        if not isinstance(tools, list | tuple) or not tools:
            raise ValueError("tools must be a list of at least one tool")
        return [tool_data(tool) for tool in tools]

    @field_validator("choices", mode="before")
    @classmethod
    def _check_choices(cls, choices: Any) -> Any:
        if isinstance(choices, str | Mapping | set | frozenset) or not hasattr(choices, "__iter__"):
            raise ValueError(f"choices must be a list, not a {type(choices).__name__}")
        choices = list(islice(choices, MOST_CHOICES + 1))
        if len(choices) > MOST_CHOICES:
            raise ValueError(f"there are more than {MOST_CHOICES:,} choices")
        if not all(isinstance(c, str | int | float) and str(c).strip() for c in choices):
            raise ValueError("each choice must be a number or a string that is not blank")
        counts = Counter(str(choice).strip() for choice in choices)
        if repeated := [choice for choice, count in counts.items() if count > 1]:
            raise ValueError(f"the choice {repeated[0]!r} is given more than once")
        return choices

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        texts = [self.text, *self.context, *(self.choices or []), self.answer]
        size = sum(len(text) for text in texts if isinstance(text, str))
        if size > MOST_QUESTION_CHARACTERS:
            most = MOST_QUESTION_CHARACTERS
            raise ValueError(f"the question has {size:,} characters; the limit is {most:,}")
        return self

    @model_validator(mode="after")
    def _match_choices_to_type(self) -> Self:
        if self.answer_type not in _TYPES_WITH_CHOICES:
            if self.choices:
                raise ValueError("choices go only with answer_type 'choice' or 'labels'")
        elif not self.choices:
            raise ValueError(f"answer_type {self.answer_type!r} needs choices")
        elif self.answer_type == "choice" and len(self.choices) < 2:
            raise ValueError("a choice question needs at least two choices")
        return self

    @model_validator(mode="after")
    def _match_tools(self) -> Self:
        if (self.answer_type == "calls") != bool(self.tools):
            raise ValueError("tools go with answer_type 'calls', and with no other")
        if self.tools and self.context:
            raise ValueError("a request with tools is sent as it is: put the context in a message")
        if unknown := set(self.gated or ()) - set(schemas_of(self.tools or ())):
            raise ValueError(f"gated names {min(unknown)!r}, which is not among the tools")
        return self


QuestionLike = str | Question | Mapping[str, Any] | PromptValue | Sequence[Any]


def to_question(value: QuestionLike, **defaults: Any) -> Question:
    """Make a question of any input that an estimator takes; `defaults` fill its unset fields."""
    if isinstance(value, Question) and not defaults:
        return value
    fields = to_fields(value)
    # A default gives way where it would not go with what the question does say.
    if "tools" in fields:
        return Question(**fields)
    if fields.get("answer_type", "choice") not in _TYPES_WITH_CHOICES:
        defaults.pop("choices", None)
    if fields.get("choices") and defaults.get("answer_type") not in _TYPES_WITH_CHOICES:
        defaults.pop("answer_type", None)
    return Question(**{**defaults, **fields})


def to_fields(value: QuestionLike) -> dict[str, Any]:
    """Return the fields that an input sets, unchecked."""
    if isinstance(value, Question):
        value = {name: getattr(value, name) for name in value.model_fields_set}
    given = dict(value) if isinstance(value, Mapping) else {"question": value}
    if "messages" in given and given.get("question") is None:
        given["question"] = given.pop("messages")
    return {name: item for name, item in given.items() if item is not None}


def explain(error: Exception) -> str:
    """Return an error's cause on one line, without pydantic's framing."""
    if not isinstance(error, ValidationError):
        return str(error)
    return "; ".join(
        item["msg"].removeprefix("Value error, ")
        if item["type"] == "value_error"
        else f"{'.'.join(map(str, item['loc']))}: {item['msg']}"
        for item in error.errors()
    )


def check_answer_type(value: Any) -> Any:
    """Return the value if it names an answer type; otherwise raise, listing the valid ones."""
    if isinstance(value, type) and issubclass(value, BaseModel):
        if _nests_deeper(value, MOST_SCHEMA_DEPTH):
            raise ValueError(f"{value.__name__} nests more than {MOST_SCHEMA_DEPTH} levels deep")
        return value
    if value in _TYPE_NAMES:
        return value
    names = ", ".join(_TYPE_NAMES)
    raise ValueError(f"unknown answer_type {value!r}; use one of {names}, or a pydantic class")


def _nests_deeper(schema: type[BaseModel], most: int) -> bool:
    """Walk a class level by level. A class that holds itself counts once."""
    level: list[Any] = [schema]
    seen: set[type[BaseModel]] = set()
    for _ in range(most + 1):
        classes = {t for t in level if isinstance(t, type) and issubclass(t, BaseModel)} - seen
        seen |= classes
        fields = [field.annotation for kind in classes for field in kind.model_fields.values()]
        level = [*fields, *(argument for kind in level for argument in get_args(kind))]
    return bool(level)


def _no_question(fields: Mapping[str, Any]) -> str:
    """Only an answer that is checked against a context can do without a question."""
    if not {"context", "answer"} <= fields.keys():
        raise ValueError("the question is empty")
    return ""


def _context_fields(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Return the passages that are not blank as text, and beside them their documents' ids."""
    if (context := fields.get("context")) is None:
        return {}
    items = context if isinstance(context, list | tuple) else [context]
    ids = fields.get("context_ids", ())
    if len(ids) != len(items) or any(isinstance(item, Document) for item in items):
        ids = [item.id if isinstance(item, Document) else None for item in items]
    kept = [(text, id) for text, id in zip(map(_passage, items), ids, strict=True) if text.strip()]
    ids = [id for _, id in kept]
    return {"context": [text for text, _ in kept], "context_ids": ids if any(ids) else []}


def _passage(item: Any) -> str:
    if isinstance(item, str):
        return item
    if isinstance(item, Document | BaseMessage):
        return _as_text(item)
    raise ValueError(f"context must be strings or documents, not {type(item).__name__}")


def has_tools(value: QuestionLike) -> bool:
    """Say whether an input asks for tool calls."""
    return to_fields(value).get("tools") is not None


class ChainQuestion(Question):
    """What a chain is given. `question` only shows it to people.

    Attributes:
        chain_input: The input itself, perhaps `Packed`.
        chain_output: In a gate's case, the output, perhaps `Packed`. An edit takes its type.
    """

    chain_input: Any = Field(default=None, exclude=True)
    chain_output: Any = Field(default=None, exclude=True)

    @classmethod
    def of(cls, value: Any, answer_type: type[BaseModel] | None = None) -> Self:
        """Return the question for an input. `answer_type` is the output's class, if it is known."""
        text = _as_text(value)[:MOST_QUESTION_CHARACTERS]
        shown = text if text.strip() else "(blank)"
        return cls(question=shown, answer_type=answer_type or "text", chain_input=value)

    def answered(self, output: Any) -> Self:
        """Return a copy that knows the chain's output, and so its class."""
        is_record = isinstance(output, BaseModel) and not isinstance(output, BaseMessage)
        kind = type(output) if is_record else self.answer_type
        return self.model_copy(update={"chain_output": output, "answer_type": kind})


def to_chain_question(input: Any) -> ChainQuestion:
    """Return the question for the input of a chain of which nothing is known."""
    if isinstance(input, ChainQuestion):
        return input.model_copy(update={"chain_input": unpacked(input.chain_input)})
    return ChainQuestion.of(input)


def _as_text(value: Any) -> str:
    if isinstance(value, Mapping):
        return "\n".join(f"{name}: {_as_text(item)}" for name, item in value.items())
    if isinstance(value, PromptValue):
        return value.to_string()
    if isinstance(value, BaseMessage):
        return f"{value.type}: {value.text}"
    if isinstance(value, Document):
        return value.page_content
    if isinstance(value, list) and not all(isinstance(item, str | int | float) for item in value):
        return "\n".join(map(_as_text, value))
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list) else str(value)


def dump_question(question: Question) -> dict[str, Any]:
    """Return a question as JSON data. A pydantic class is stored as its name and its schema."""
    if not isinstance(asked := question.question, str):
        question = question.model_copy(update={"question": list(map(without_bytes, asked))})
    data = question.model_dump(mode="json", exclude={"answer_type"})
    if question.found_nothing:
        data["context"] = [""]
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
    fields["context"] = data.get("context") or None  # [] is no context; [""] is an empty one
    if data.get("chain_input") is None:
        return Question(**fields)
    fields |= {name: Packed(data.get(name)) for name in _PACKED}
    return ChainQuestion(**fields)


def load_untyped(data: Mapping[str, Any]) -> Question:
    """Rebuild a question without its class. Its answers are then plain data, as a chain's are."""
    return load_question({"chain_input": {}, **data, "answer_type": None})


def find_class(stored: Mapping[str, Any]) -> type[BaseModel]:
    """Return the pydantic class that a stored answer type stands for."""
    candidates: list[type[BaseModel]] = list(classes_named(stored["class"], BaseModel))
    same_shape = [kind for kind in candidates if _schema(kind) == stored["schema"]]
    same_name = [kind for kind in same_shape or candidates if class_name(kind) == stored["class"]]
    if not (found := same_name or same_shape):
        raise LookupError(f"import the answer type {stored['class']} before this question is used")
    return found[-1]


def _schema(kind: type[BaseModel]) -> dict[str, Any]:
    return kind.model_json_schema(by_alias=False)  # as answers are stored
