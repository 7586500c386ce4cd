"""Make a question and its gold from the cells of one entry."""

import logging
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from pydantic import BaseModel

from howsure._question import Question, to_question
from howsure.evals.data._dataset import Row
from howsure.evals.data.files.cells import (
    Entry,
    as_alternatives,
    as_items,
    as_list,
    as_texts,
    is_blank,
    trim,
    with_point,
    with_sign,
)
from howsure.evals.data.files.columns import FLAGS, as_verdict, fold
from howsure.evals.data.files.exports import asserted, is_verdict, lacks_gold
from howsure.evals.data.files.xlsx import UNCOMPUTED
from howsure.parsers.types import AnswerType, answer_type_of
from howsure.parsers.types.choice import ChoiceList

_SPREADSHEET_ERROR = re.compile(r"#(?:N/A|NAME\?|(?:REF|VALUE|DIV/0|NUM|NULL|SPILL|CALC)!)")
_WORKED = re.compile(r"\n#### (-?[\d.,]+)\Z")  # how GSM8K ends a worked solution

_log = logging.getLogger("howsure")
_SETS = ("labels", "entities")
Cells = Callable[[str], Any]
"""Gives a row's cell for a role."""


@dataclass(frozen=True)
class Layout:
    """How to read a file's entries.

    Attributes:
        headers: Each role's columns.
        defaults: The answer type and choices of the rows that give none.
        mark: The decimal mark, or `None` if the file leaves it in doubt.
        needs_gold: Whether a row without readable gold is a mistake.
        is_table: Whether the format has no lists, so that a cell's text must stand for one.
    """

    headers: Mapping[str, Sequence[str]]
    defaults: Mapping[str, Any]
    mark: str | None
    needs_gold: bool
    is_table: bool
    _warned: set[tuple[bool, str]] = field(default_factory=set)

    def cell(self, entry: Entry, role: str, *, is_code: bool = False) -> Any:
        """Return a role's value, or `None` if it is blank."""
        names = [name for name in self.headers[role] if not is_blank(entry.get(name))]
        if any(entry[name] != entry[names[0]] for name in names):
            remedy = "rename one" if role == "answer_type" else f"name one with --{role}-column"
            raise ValueError(f"the {role} could be in {' or '.join(map(repr, names))}; {remedy}")
        return checked(entry[names[0]], role, is_code=is_code) if names else None

    def question(self, entry: Entry) -> Question:
        """Return all that the model is to see."""
        text, kind = self.cell(entry, "question"), self.cell(entry, "answer_type")
        if text is None:
            raise ValueError("the question is empty")
        if _is_column(text):
            raise ValueError("the question is a whole column; save one JSON object for each row")
        if (request := calls_question(partial(self.cell, entry))) is not None:
            return request
        fields = {
            "question": _as_text(text),
            "choices": self._choices(entry),
            "answer_type": kind if kind is None else fold(kind),
            "context": self._context(self.cell(entry, "context")),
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

    def row(self, name: str, entry: Entry, columns: Entry) -> Row:
        """Return an entry's question and gold."""
        question = self.question(entry)
        correct = self._correct(entry, question) if self.needs_gold else None
        gold, units = self._gold(entry, question, is_needed=self.needs_gold and correct is None)
        return Row(name, question, gold, columns, units if any(units) else (), correct)

    def _correct(self, entry: Entry, question: Question) -> bool | None:
        """Return whether the existing answer is right, or `None` where the gold is to say."""
        if lacks_gold(entry):  # to leave it out would leave out the hard questions
            return False
        if (cell := self.cell(entry, "correct")) is None:
            if self.headers["correct"] and not self.headers["gold"]:
                raise ValueError(f"{self.headers['correct'][0]!r} is empty; write yes or no")
            return None
        if (verdict := as_verdict(cell)) is None:
            raise ValueError(f"{self.headers['correct'][0]!r} must be yes or no, not {cell!r:.60}")
        if question.answer is None and not self.headers["gold"]:
            raise ValueError(f"there is no answer for {self.headers['correct'][0]!r} to be about")
        return None if question.answer is None else verdict

    def _gold(
        self, entry: Entry, question: Question, *, is_needed: bool
    ) -> tuple[tuple[Any, ...], tuple[str | None, ...]]:
        """Return the accepted answers, and the unit that each is written with."""
        try:
            cell, answer_type = self._answer(entry, "gold", question), answer_type_of(question)
            if is_verdict(entry) and (cell is None or is_blank(entry.get("correct"))):
                raise ValueError(
                    "the reviewer gave no right answer. Fill in 'reviewer_answer' and 'correct', "
                    "or give the audits to howsure calibrate"
                )
            accepted = [] if cell is None else self._accepted(question, cell)
            if not accepted:
                empty = "; write [] for none" if question.answer_type in _SETS else ""
                raise ValueError(f"the gold answer is empty{empty}")
            gold = tuple(self._typed(answer_type, item, "gold answer") for item in accepted)
            return gold, tuple(answer_type.unit(self._prepared(question, x)) for x in accepted)
        except ValueError:
            if is_needed:
                raise
            return (), ()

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
            return self._programs(cell)
        if isinstance(cell, str) and (worked := _WORKED.search(cell)):
            return [worked[1]]
        if isinstance(cell, str) and kind == "text":
            cell = self._alternatives(cell)
        return [item for item in as_items(cell) if not is_blank(item)]

    def _programs(self, cell: Any) -> list[Any]:
        """Return the accepted pieces of code. A list of strings may itself be one."""
        if self.is_table and (listed := as_texts(cell)):
            self._warn(cell, len(listed), "a fence keeps code whole")
            cell = listed
        return [item for item in (cell if isinstance(cell, list) else [cell]) if not is_blank(item)]

    def _alternatives(self, text: str) -> list[str]:
        """Return the answers in free text."""
        if self.is_table and (listed := as_texts(text)) is not None:
            return listed
        parts = as_alternatives(text) if self.is_table else [text]
        if "|" in text:
            self._warn(text, len(parts), 'a list, ["..."], leaves no doubt')
        return parts

    def _warn(self, cell: str, count: int, remedy: str) -> None:
        """Say how a gold cell was read, once for each way of reading one."""
        if self.needs_gold and (way := (count > 1, remedy)) not in self._warned:
            self._warned.add(way)
            how = f"{count} accepted answers" if count > 1 else "one answer"
            _log.warning("the gold %.100r is read as %s; %s", cell, how, remedy)

    def _answer(self, entry: Entry, role: str, question: Question) -> Any:
        """Return an answer's cell. Where the choices have keys, a key stands for its choice."""
        cell = self.cell(entry, role, is_code=question.answer_type == "code")
        choices = self.cell(entry, "choices")
        if cell is None or not isinstance(choices, dict):
            return cell
        keyed = _keyed(choices)
        if isinstance(cell, list):
            return [keyed.get(str(item), item) for item in cell]
        return keyed.get(str(cell), cell)

    def _choices(self, entry: Entry) -> list[Any] | None:
        if (cell := self.cell(entry, "choices")) is not None:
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
            return FLAGS.get(str(value).casefold(), value)
        if kind in _SETS:
            return value if (items := as_list(value)) is None else items
        if kind == "number" and isinstance(value, str):
            return with_point(with_sign(value), self.mark)
        if kind == "text" and isinstance(value, str) and self.mark == ",":
            return with_point(value, self.mark)
        return value


def checked(value: Any, role: str, *, is_code: bool = False) -> Any:
    """Return a cell's value, trimmed, unless it is a spreadsheet's error."""
    if isinstance(value, list):
        return [checked(item, role, is_code=is_code) for item in value]
    if not isinstance(value, str):
        return value
    if value == UNCOMPUTED:
        raise ValueError(f"the {role} is a formula with no value; recalculate and save the file")
    if _SPREADSHEET_ERROR.fullmatch(text := trim(value)):
        raise ValueError(f"the {role} is the spreadsheet error {text}")
    if is_code:  # its indentation counts, but one space is that after a comma
        indent = value[: value.index(text)].rpartition("\n")[2]
        return indent + text if indent.isspace() and indent != " " else text
    return unicodedata.normalize("NFC", text).replace("\xa0", " ")


def _is_column(cell: Any) -> bool:
    """Tell the questions of a table that was saved by column from one conversation."""
    if isinstance(cell, dict):
        return all(map(str.isdigit, cell))
    return isinstance(cell, list) and len(cell) > 1 and all(isinstance(item, str) for item in cell)


def _keyed(choices: dict[str, Any]) -> dict[str, Any]:
    """Return each choice by its key, also from the layout of Hugging Face's ARC."""
    if "text" in choices:
        pairs = zip(as_items(choices.get("label", [])), as_items(choices["text"]), strict=False)
        choices = {str(key): text for key, text in pairs}
    return {key: as_items([text])[0] for key, text in choices.items()}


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


def calls_question(cell: Cells) -> Question | None:
    """Return the request, unless the row only lists tools beside an answer of another kind."""
    answers = (cell(role) for role in ("answer", "gold"))
    if not cell("tools") or not _holds_objects(cell("tools")):
        return None
    if not all(answer is None or _holds_objects(answer) for answer in answers):
        return None
    question = Question(
        **{role: cell(role) for role in ("question", "context", "answer", "tools", "gated")}
    )
    return question.model_copy(update={"answer": answer_type_of(question).given()})


def accepted_calls(gold: Any) -> list[Any]:
    """Return the turns that a gold cell accepts: it is one list of calls, or a list of several."""
    is_several = isinstance(gold, list) and gold and all(isinstance(turn, list) for turn in gold)
    return gold if is_several else [gold]


def _holds_objects(cell: Any) -> bool:
    if isinstance(cell, dict):
        return bool(
            cell.keys() & {"name", "role", "function", "tool_calls", "functionCall", "toolUse"}
        )
    return isinstance(cell, list) and all(isinstance(item, dict | list) for item in cell)
