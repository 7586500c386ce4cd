"""Make a question and its gold from the cells of one entry."""

import json
import logging
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import AIMessage
from pydantic import BaseModel, ValidationError

from howsure._core.conversation import recorded_calls, to_messages, whole_text
from howsure._core.serialise import load_instance
from howsure._model.chain.inspect import Signature
from howsure._question import ChainQuestion, Question, explain, to_question
from howsure.evals.data._dataset import Row
from howsure.evals.data.files import cells
from howsure.evals.data.files.cells import Entry, as_items, as_texts, checked, is_blank, parsed
from howsure.evals.data.files.columns import fold
from howsure.evals.data.files.exports import as_messages, asserted, is_verdict, lacks_gold
from howsure.parsers.types import AnswerType, answer_type_of
from howsure.parsers.types.choice import ChoiceList

_SETS = ("labels", "entities")
_WORKED = re.compile(r"\n#### (-?[\d.,]+)\Z")  # how GSM8K ends a worked solution

_log = logging.getLogger("howsure")


@dataclass(frozen=True)
class Layout:
    """How to read a file's entries.

    Attributes:
        headers: Each role's columns.
        reading: The same in words.
        needs_gold: Whether a row without readable gold is a mistake.
        unpack: Makes the cells that `headers` name from an entry as it was saved.
        defaults: The answer type and choices of the rows that give none.
        mark: The decimal mark, or `None` if the file leaves it in doubt.
        is_table: Whether the format has no lists, so that a cell's text must stand for one.
        chain: What the user's chain takes and returns, if the rows are its inputs.
        inputs: The column for each of that chain's variables.
    """

    headers: Mapping[str, Sequence[str]]
    reading: str
    needs_gold: bool
    unpack: Callable[[Entry], Entry] = dict
    defaults: Mapping[str, Any] = field(default_factory=dict)
    mark: str | None = None
    is_table: bool = False
    chain: Signature | None = None
    inputs: Mapping[str, str] = field(default_factory=dict)
    _warned: set[tuple[bool, str]] = field(default_factory=set)

    def row(self, saved: Entry, id: str | None) -> Row:
        """Return an entry's question and gold. Unless one is given, the id is the entry's own."""
        entry = self.unpack(saved)
        if id is None:
            id = "" if (own := self._cell(entry, "id")) is None else str(own)
        question = self._input(entry, self.chain) if self.chain else self._question(entry)
        correct = self._correct(entry, question) if self.needs_gold and not self.chain else None
        try:
            gold, units = self._gold(entry, question)
        except ValueError:
            if self.needs_gold and correct is None:
                raise
            gold, units = (), ()
        columns = {
            header: cell.removesuffix(cells.UNFORMATTED) if isinstance(cell, str) else cell
            for header, cell in saved.items()
        }
        return Row(id, question, gold, columns, units if any(units) else (), correct)

    def _cell(self, entry: Entry, role: str, *, is_code: bool = False) -> Any:
        """Return a role's value, or `None` if it is blank."""
        if not (names := [name for name in self.headers[role] if not is_blank(entry.get(name))]):
            return None
        if len(names) > 1 and any(entry[name] != entry[names[0]] for name in names):
            remedy = "rename one" if role == "answer_type" else f"name one with --{role}-column"
            raise ValueError(f"the {role} could be in {' or '.join(map(repr, names))}; {remedy}")
        return checked(entry[names[0]], role, is_code=is_code)

    def _input(self, entry: Entry, chain: Signature) -> Question:
        """Return a chain's input, with each cell as it is."""
        given = {name: entry.get(header) for name, header in self.inputs.items()}
        for name, cell in given.items():
            cells.check_saved(cell, name)
        if given and all(map(is_blank, given.values())):
            raise ValueError("the chain's input is empty")
        given = {
            name: "" if cell is None else cell
            for name, cell in given.items()
            if cell is not None or name not in chain.optional
        }
        return ChainQuestion.of(given.popitem()[1] if chain.takes_text else given, chain.output)

    def _request(self, entry: Entry) -> tuple[Any, Any]:
        """Return the question's text or the conversation that led to the answer, and the tools."""
        if (asked := self._cell(entry, "question")) is None:
            raise ValueError("the question is empty")
        if _is_column(asked):
            raise ValueError("the question is a whole column; save one JSON object for each row")
        chat = as_messages(logged := parsed(asked))
        beside = logged if chat and isinstance(logged, dict) else {}  # in a whole request
        system, tools = (
            self._cell(entry, role) or beside.get(role) for role in ("system", "tools")
        )
        asked = self._joined(entry, chat or _as_text(asked), cells.as_list(system) or system)
        return asked, parsed(tools)

    def _joined(self, entry: Entry, asked: Any, system: Any) -> Any:
        """Put the system prompt before a question, and an agent's steps after it."""
        output = as_messages(self._cell(entry, "answer")) or []
        if not system and len(output) < 2:
            return asked
        messages = to_messages([("user", asked)] if isinstance(asked, str) else asked)
        if len(output) > 1:  # an agent's calls and their results, perhaps after its input again
            steps = to_messages(output)
            said = [(m.type, m.text) for m in messages if m.type != "system"]
            if said == [(m.type, m.text) for m in steps if m.type != "system"][: len(said)]:
                messages = [m for m in messages if m.type == "system" and steps[0].type != m.type]
            messages += steps
        prompt = to_messages([("system", system)] if system else [])
        return messages if messages[:1] == prompt else prompt + messages

    def _question(self, entry: Entry) -> Question:
        """Return all that the model is to see."""
        if not self.headers["question"]:  # a text to check against its source
            source, text = (self._cell(entry, role) for role in ("context", "answer"))
            return to_question({"context": self._context(source) or [], "answer": text})
        (asked, tools), kind = self._request(entry), self._cell(entry, "answer_type")
        if tools and _holds_objects(tools):
            given, gold = (parsed(self._cell(entry, role)) for role in ("answer", "gold"))
            # A row may only list its tools, beside an answer of another kind.
            if all(cell is None or _holds_objects(cell) for cell in (given, gold)):
                context, gated = self._cell(entry, "context"), parsed(self._cell(entry, "gated"))
                given = None if len(as_messages(given) or ()) > 1 else _turn(given)  # see `_joined`
                request = Question(asked, context=context, answer=given, tools=tools, gated=gated)
                return request.model_copy(update={"answer": answer_type_of(request).given()})
        fields = {
            "question": asked,
            "choices": self._choices(entry),
            "answer_type": kind if kind is None else fold(kind),
            "context": self._context(self._cell(entry, "context")),
        }
        question = to_question(fields, **self.defaults)
        if (answer := self._answer(entry, "answer", question)) is None:
            return question
        answer_type = answer_type_of(question)
        if question.answer_type == "entities":  # one that is not in the text is merely wrong
            return question.model_copy(update={"answer": as_items(answer)})
        if question.answer_type == "number" and answer_type.unit(
            written := self._prepared(question, answer)
        ):
            return question.model_copy(update={"answer": written})  # 5 g is not 5 mg
        return question.model_copy(update={"answer": self._typed(answer_type, answer, "answer")})

    def _correct(self, entry: Entry, question: Question) -> bool | None:
        """Return whether the existing answer is right, or `None` where the gold is to say."""
        if lacks_gold(entry):  # to leave it out would leave out the hard questions
            return False
        if (cell := self._cell(entry, "correct")) is None:
            if self.headers["correct"] and not self.headers["gold"]:
                raise ValueError(f"{self.headers['correct'][0]!r} is empty; write yes or no")
            return None
        if (verdict := cells.as_verdict(cell)) is None:
            raise ValueError(f"{self.headers['correct'][0]!r} must be yes or no, not {cell!r:.60}")
        if question.answer is None and not self.headers["gold"]:
            raise ValueError(f"there is no answer for {self.headers['correct'][0]!r} to be about")
        return None if question.answer is None else verdict

    def _gold(self, entry: Entry, question: Question) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
        """Return the accepted answers, and the unit that each is written with."""
        if self.chain:
            return (_output(self._cell(entry, "gold"), self.chain.output),), ()
        cell, answer_type = self._answer(entry, "gold", question), answer_type_of(question)
        if is_verdict(entry) and (cell is None or is_blank(entry.get("correct"))):
            raise ValueError(
                "the reviewer gave no right answer. Fill in 'reviewer_answer' and 'correct', "
                "or give the audits to howsure calibrate"
            )
        if not (accepted := [] if cell is None else self._accepted(question, cell)):
            empty = "; write [] for none" if question.answer_type in _SETS else ""
            raise ValueError(f"the gold answer is empty{empty}")
        gold = tuple(self._typed(answer_type, item, "gold answer") for item in accepted)
        return gold, tuple(answer_type.unit(self._prepared(question, x)) for x in accepted)

    def _context(self, cell: Any) -> Any:
        if isinstance(cell, list):  # perhaps of documents, as LangSmith saves them
            return [p.get("page_content", p) if isinstance(p, dict) else p for p in cell]
        passages = as_texts(cell) if self.is_table else None
        return _as_text(cell) if passages is None else passages

    def _accepted(self, question: Question, cell: Any) -> list[Any]:
        """Split a gold cell into its accepted answers, unless the whole of it is one answer."""
        kind = question.answer_type
        if kind == "calls":
            return accepted_calls(cell)
        if self.headers["gold"][0].startswith("__expected"):
            return [asserted(cell)]
        if kind in _SETS or not isinstance(kind, str) or cell in (question.choices or []):
            return [cell]
        if kind == "code":
            cell = self._alternatives(cell, is_code=True) if isinstance(cell, str) else cell
            return [x for x in (cell if isinstance(cell, list) else [cell]) if not is_blank(x)]
        if isinstance(cell, str) and (worked := _WORKED.search(cell)):
            return [worked[1]]
        if (spans := _spans(value := parsed(cell))) is not None:
            return spans
        if isinstance(value, dict) and "array(" in str(cell):
            raise ValueError(f"the gold {cell!r:.100} is a record; give the answers a column")
        if isinstance(cell, str) and kind == "text":
            cell = self._alternatives(cell, is_code=False)
        return [item for item in as_items(cell) if not is_blank(item)]

    def _alternatives(self, cell: str, *, is_code: bool) -> list[str]:
        """Return the answers in text or code, and say once how a cell that is in doubt was read."""
        listed = as_texts(cell) if self.is_table else None
        if is_code:  # a list of strings may itself be a program
            parts, remedy = listed or [cell], "a fence keeps code whole" if listed else None
        elif listed is None:
            parts = cells.as_alternatives(cell) if self.is_table else [cell]
            remedy = 'a list, ["..."], leaves no doubt' if "|" in cell else None
        else:
            return listed
        if remedy and self.needs_gold and (way := (len(parts) > 1, remedy)) not in self._warned:
            self._warned.add(way)
            how = f"{len(parts)} accepted answers" if len(parts) > 1 else "one answer"
            _log.warning("the gold %.100r is read as %s; %s", cell, how, remedy)
        return parts

    def _answer(self, entry: Entry, role: str, question: Question) -> Any:
        """Return an answer's cell. Where the choices have keys, a key stands for its choice."""
        cell = self._cell(entry, role, is_code=question.answer_type == "code")
        if question.answer_type == "calls":
            return _turn(cell)
        # A record may itself have a role and a content.
        fields = getattr(question.answer_type, "model_fields", ())
        if "role" not in fields and (messages := as_messages(cell)):
            if recorded_calls(reply := _reply(messages)):
                raise ValueError(f"the {role} is a tool call, so the row needs its tools")
            cell = checked(whole_text(reply), role, is_code=question.answer_type == "code")
        choices = parsed(self._cell(entry, "choices"))
        if cell is None or not isinstance(choices, dict):
            return cell
        keyed = _keyed(choices)
        if isinstance(cell, list):
            return [keyed.get(str(item), item) for item in cell]
        return keyed.get(str(cell), cell)

    def _choices(self, entry: Entry) -> list[Any] | None:
        if (cell := parsed(self._cell(entry, "choices"))) is not None:
            if isinstance(cell, dict):
                cell = cell["text"] if "text" in cell else [cell[key] for key in sorted(cell)]
            if len(choices := as_items(cell)) == 1:
                raise ValueError(f"the choices {cell!r:.100} need | between them, or a JSON list")
            return choices or None
        choices = [entry.get(name) for name in self.headers["options"]]
        while choices and is_blank(choices[-1]):
            choices.pop()
        return [checked(choice, "choice") for choice in choices] or None

    def _typed(self, answer_type: AnswerType, value: Any, role: str) -> Any:
        try:
            typed = answer_type.adopt(self._prepared(answer_type.question, value))
        except ValueError as error:
            raise ValueError(f"the {role} {error}") from None
        return (
            typed.model_dump(mode="json", by_alias=True) if isinstance(typed, BaseModel) else typed
        )

    def _prepared(self, question: Question, value: Any) -> Any:
        """Rewrite what is usual in a cell but not in a reply."""
        kind = question.answer_type
        if kind == "choice":
            return _option(question, value)
        if kind == "boolean":
            return cells.FLAGS.get(str(value).casefold(), value)
        if kind in _SETS:
            return value if (items := cells.as_list(value)) is None else items
        if kind == "number" and isinstance(value, str):
            return cells.with_point(cells.with_sign(value), self.mark)
        if kind == "text" and isinstance(value, str) and self.mark == ",":
            return cells.with_point(value, self.mark)
        return value


def _is_column(cell: Any) -> bool:
    """Tell the questions of a table that was saved by column from one conversation."""
    if isinstance(cell, dict):
        return all(map(str.isdigit, cell))
    return isinstance(cell, list) and len(cell) > 1 and all(isinstance(item, str) for item in cell)


def _keyed(choices: dict[str, Any]) -> dict[str, Any]:
    """Return each choice by its key, also from the layout of Hugging Face's ARC."""
    if "text" in choices:
        pairs = zip(as_items(choices.get("label", [])), as_items(choices["text"]), strict=False)
        choices = dict(pairs)
    return {str(key): as_items([text])[0] for key, text in choices.items()}


def _as_text(value: Any) -> Any:
    return str(value) if isinstance(value, int | float) and not isinstance(value, bool) else value


def _option(question: Question, value: Any) -> Any:
    """Return the option that a cell is, by text or letter. To mention one is not enough."""
    options = ChoiceList(question.choices or [])
    whole = int(value) if isinstance(value, float) and value.is_integer() else value
    for text in (str(value), str(whole)):
        if (index := options.strictly(text)) is not None:
            return options.texts[index]
    raise ValueError(
        f"{value!r:.100} is not among the choices {options.texts!r:.300}, nor a letter"
    )


def _spans(gold: Any) -> list[Any] | None:
    """Return the texts of SQuAD's answers, which come with their places in the passage."""
    items = gold if isinstance(gold, list) else [gold]
    if items and all(isinstance(x, dict) and {"text", "answer_start"} <= x.keys() for x in items):
        return [text for x in items for text in cells.as_list(x["text"]) or [x["text"]] if text]
    return None


def _reply(messages: list[Entry]) -> AIMessage:
    """Return the last message. A provider's own record of it says beside the text how it ended."""
    if not isinstance(reply := to_messages(messages)[-1], AIMessage):
        raise ValueError("the messages that answer do not end with the assistant's reply")
    ending = {k: v for k, v in reply.additional_kwargs.items() if k.endswith("_reason")}
    return reply.model_copy(update={"response_metadata": ending | reply.response_metadata})


def _turn(cell: Any) -> Any:
    """Return a cell's calls, or the one reply that has them."""
    messages = as_messages(value := parsed(cell))
    return _reply(messages) if messages and len(messages) == 1 else value


def _output(gold: Any, kind: type[BaseModel] | None) -> Any:
    """Check gold against a chain's class. It may leave out fields, such as those ignored."""
    if gold is None:
        raise ValueError("the gold answer is empty")
    if kind is None:
        return gold
    try:
        load_instance(kind, gold := json.loads(gold) if isinstance(gold, str) else gold)
    except ValidationError as error:
        if any(problem["type"] != "missing" for problem in error.errors()):
            raise ValueError(f"the gold answer is no {kind.__name__}: {explain(error)}") from None
    except ValueError as error:
        raise ValueError(f"the gold answer is not JSON ({error})") from None
    return gold


def accepted_calls(gold: Any) -> list[Any]:
    """Return the turns that a gold cell accepts: it is one list of calls, or a list of several."""
    is_several = isinstance(gold, list) and gold and all(isinstance(turn, list) for turn in gold)
    return gold if is_several else [gold]


def _holds_objects(cell: Any) -> bool:
    if as_messages(cell):
        return True
    if isinstance(cell, dict):
        return bool(
            cell.keys() & {"name", "role", "function", "tool_calls", "functionCall", "toolUse"}
        )
    return isinstance(cell, list) and all(isinstance(item, dict | list) for item in cell)
