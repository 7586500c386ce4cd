"""Refuse a number that a person has typed, where it is not the same number in every country."""

import re
import unicodedata
from collections.abc import Mapping
from typing import Any

from howsure._gate.case import CaseData
from howsure._gate.decisions import check_decision, result_of

_LONE_COMMA = re.compile(r"(?<![\d.,])\d+,\d+(?![.,]?\d)")


def check_commas(case: CaseData, decision: Mapping[str, Any]) -> None:
    """Raise if a decision's text would be read as a number, and nothing says what its comma is.

    "1,250" is a thousand times more in one country than in another.
    """
    text = decision.get("answer" if decision["type"] == "edit" else "message")
    if not isinstance(text, str) or decision["type"] not in ("edit", "respond"):
        return
    if found := _LONE_COMMA.search(unicodedata.normalize("NFKC", text)):
        answer = result_of(case, check_decision(case, decision)).answer
        if type(answer) in (int, float):
            whole, decimal = found[0].replace(",", ""), found[0].replace(",", ".")
            raise ValueError(f"the comma in {found[0]!r} is ambiguous: write {whole} or {decimal}")
