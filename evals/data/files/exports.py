"""Undo what tracers, other evaluation tools and howsure itself do to the cells that they export."""

import re
from collections.abc import Collection, Mapping
from typing import Any, TypeGuard

from howsure.evals.data.files.cells import Entry, as_list, parsed
from howsure.evals.data.files.write import unguarded

GROUPS = ("inputs", "vars", "outputs", "reference_outputs")
"""The columns in which LangSmith and promptfoo keep an object of further columns."""

NOTES = "howsure"
"""The column in which `howsure label` keeps what is neither question nor gold."""

# promptfoo compares with any cell that does not name one of its assertions. It keeps adding
# names with hyphens, so those count wherever they have an argument.
_ASSERTION = re.compile(
    r"(?:not-)?(?:bleu|classifier|cost|equals|eval|factuality|file|fn|g-eval|gleu|grade|guardrails"
    r"|javascript|latency|levenshtein|llm-rubric|meteor|moderation|pi|python|regex|ruby|similar"
    r"|trajectory|webhook|(?:answer|context|conversation)-(?:relevance|recall|faithfulness)"
    r"|(?:i?contains|is-\w+|model-graded|perplexity|rouge|trace-\w+)(?:-\w+)*"
    r"|[a-z]+(?:-[a-z\d]+)+(?=[:(]))(?:\([\d.]+\))?(?::.*)?",
    re.S,
)
_JOINING_BAR = re.compile(r"(?<![ |-])\|(?![ |-])")  # and not one of a Markdown table
_SPEAKERS = ("system", "developer", "user", "human", "assistant", "ai", "model", "tool")
_MESSAGE_BODY = {"content", "tool_calls", "function_call", "parts", "data"}


def unpacked(entry: Entry, *, is_table: bool, whole: Collection[str]) -> Entry:
    """Return an entry's cells, with those of a group under headers such as `inputs.question`.

    The columns in `whole` were named for a role, and are no groups.
    """
    if is_table and "call_error" in entry:  # the output of `howsure score`
        entry = {h: unguarded(cell) if isinstance(cell, str) else cell for h, cell in entry.items()}
    is_deepeval = "input" in entry and entry.keys() & {"actual_output", "expected_output"}
    cells: Entry = {}
    for header, cell in entry.items():
        if header in GROUPS and header not in whole and isinstance(inner := parsed(cell), dict):
            cells |= {f"{header}.{name}": member for name, member in inner.items()}
        elif header == "assert" and "vars" in entry and isinstance(cell, list):
            checks = [check for check in cell if isinstance(check, dict)]
            exact = [check.get("value") for check in checks if check.get("type") == "equals"]
            cells |= {"expected": exact[0]} if len(exact) == 1 else {header: cell}
        elif is_deepeval and header in ("retrieval_context", "context") and isinstance(cell, str):
            is_joined = _JOINING_BAR.search(cell) and as_list(cell) is None
            cells[header] = _JOINING_BAR.split(cell) if is_joined else cell
        else:
            cells[header] = cell
    return cells


def as_messages(cell: Any) -> list[Entry] | None:
    """Return the messages in a cell: a list, one alone, or those of a request or a completion."""
    if not isinstance(value := parsed(cell), list | dict):
        return None
    if isinstance(value, dict) and not _is_message(value):
        if isinstance(choices := value.get("choices"), list) and len(choices) == 1:
            value = choices[0] if isinstance(choices[0], dict) else {}
        if _is_message(reply := value.get("message")):
            return [{"finish_reason": value.get("finish_reason"), **reply}]
        value = value.get("messages")
    items = value if isinstance(value, list) else [value]
    if len(items) == 1 and isinstance(items[0], list):  # LangSmith keeps a batch of one
        items = items[0]
    is_chat = any(map(_is_message, items)) and all(isinstance(item, dict) for item in items)
    return items if is_chat else None


def _is_message(item: Any) -> TypeGuard[Entry]:
    if not isinstance(item, dict):
        return False
    if item.get("type") == "constructor":  # as LangChain serialises an object
        return "messages" in item.get("id", ())
    return item.get("role", item.get("type")) in _SPEAKERS and bool(item.keys() & _MESSAGE_BODY)


def asserted(cell: Any) -> Any:
    """Return the answer that a cell of promptfoo's `__expected` asks for."""
    if not (isinstance(cell, str) and _ASSERTION.fullmatch(cell)):
        return cell
    name, _, argument = cell.partition(":")
    if name != "equals" or argument.strip().startswith("file://"):
        raise ValueError(f"the gold {cell!r:.100} is an assertion; only equals gives an answer")
    return argument.strip()


def is_verdict(entry: Mapping[str, Any]) -> bool:
    """Say whether an entry is a row of an inbox's export."""
    return entry.get("kind") in ("review", "queued", "audit") and "reviewer_answer" in entry


def is_labelled(entry: Mapping[str, Any]) -> bool:
    """Say whether an entry is a line that `howsure label` wrote."""
    return isinstance(notes := entry.get(NOTES), dict) and "format_version" in notes


def lacks_gold(entry: Mapping[str, Any]) -> bool:
    """Say whether such a line was skipped, or marked wrong with no correction."""
    return is_labelled(entry) and entry.get("gold") is None
