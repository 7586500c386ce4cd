"""Undo what LangSmith, promptfoo and howsure itself do to the cells that they export."""

import json
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

from howsure.evals.data.files.cells import Entry
from howsure.evals.data.files.write import unguarded

GROUPS = ("inputs", "vars", "outputs", "reference_outputs")
"""The columns in which LangSmith and promptfoo keep an object of further columns."""

NOTES = "howsure"
"""The column in which `howsure label` keeps what is neither question nor gold."""

_ASSERTION = re.compile(r"([a-z][a-z\d-]*)(?:\([\d.]+\))?:(.*)|(?:not-)?(?:is|contains)-\w+", re.S)


def unpacked(entry: Entry, *, is_table: bool, whole: Collection[str]) -> Entry:
    """Return an entry's cells, with those of a group under headers such as `inputs.question`.

    The columns in `whole` were named for a role, and are no groups.
    """
    is_ours = is_table and "call_error" in entry
    cells: Entry = {}
    for header, cell in entry.items():
        is_group = header in GROUPS and header not in whole
        if is_group and is_table:
            with suppress(ValueError, TypeError, RecursionError):
                cell = parsed if isinstance(parsed := json.loads(cell), dict) else cell
        if is_group and isinstance(cell, dict):
            cells |= {f"{header}.{name}": member for name, member in cell.items()}
        elif header == "assert" and "vars" in entry and isinstance(cell, list):
            checks = [check for check in cell if isinstance(check, dict)]
            exact = [check.get("value") for check in checks if check.get("type") == "equals"]
            cells |= {"expected": exact[0]} if len(exact) == 1 else {header: cell}
        else:
            cells[header] = unguarded(cell) if is_ours and isinstance(cell, str) else cell
    return cells


def asserted(cell: Any) -> Any:
    """Return the answer that a cell of promptfoo's `__expected` asks for."""
    if not (isinstance(cell, str) and (assertion := _ASSERTION.fullmatch(cell))):
        return cell
    if assertion[1] != "equals":
        raise ValueError(f"the gold {cell!r:.100} is an assertion; only equals gives an answer")
    return assertion[2].strip()


def is_verdict(entry: Mapping[str, Any]) -> bool:
    """Say whether an entry is a row of an inbox's export."""
    return entry.get("kind") in ("review", "queued", "audit") and "reviewer_answer" in entry


def is_labelled(entry: Mapping[str, Any]) -> bool:
    """Say whether an entry is a line that `howsure label` wrote."""
    return isinstance(notes := entry.get(NOTES), dict) and "format_version" in notes


def lacks_gold(entry: Mapping[str, Any]) -> bool:
    """Say whether such a line was skipped, or marked wrong with no correction."""
    return is_labelled(entry) and entry.get("gold") is None
