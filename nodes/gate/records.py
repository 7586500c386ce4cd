"""Check an edit of an answer that has fields: a pydantic instance, or a chain's plain data."""

from contextlib import suppress
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import to_jsonable_python

from howsure._core.instances import load_instance
from howsure._core.stored import find_class
from howsure.nodes.gate.cases import Case
from howsure.nodes.gate.edit_schemas import class_schema, inferred_schema
from howsure.nodes.gate.misfits import Fit, MisfitError, class_reasons
from howsure.nodes.gate.schemas import json_data
from howsure.nodes.gate.shapes import Schema


def is_record(case: Case) -> bool:
    """Say whether a case's answer has fields."""
    question = case["question"]
    is_data = "chain_output" in question and isinstance(case["estimate"]["answer"], dict | list)
    return is_data or not isinstance(question["answer_type"], str)


def record_schema(case: Case) -> Schema:
    """Return the schema of a record."""
    stored, estimate = case["question"]["answer_type"], case["estimate"]
    if kind := _class_of(case):
        return class_schema(kind)
    if not isinstance(stored, str):
        return case.get("schema") or dict(stored["schema"])
    answers = [each["answer"] for each in [estimate, *estimate["alternatives"]]]
    return inferred_schema([a for a in answers if type(a) is type(estimate["answer"])])


def checked_record(case: Case, edit: Any) -> Any:
    """Return an edit as JSON data by field name. One of an answer with no fields stays as it is.

    Raises:
        MisfitError: If it has a key that would be dropped, or a value that does not fit.
    """
    if not is_record(case):
        return edit
    given = to_jsonable_python(json_data(edit), by_alias=False)
    fit = Fit(record_schema(case), case["estimate"]["answer"])
    data = fit.read(given)
    reasons = fit.reasons
    if kind := _class_of(case):  # which knows best what its values may be
        reasons = fit.strays
        try:
            load_instance(kind, data)
        except ValidationError as error:
            reasons |= class_reasons(error, data)
    if reasons:
        raise MisfitError(reasons)
    return data


def _class_of(case: Case) -> type[BaseModel] | None:
    stored = case["question"]["answer_type"]
    with suppress(LookupError):  # then the process that has it checks the edit again on resume
        return None if isinstance(stored, str) else find_class(stored)
    return None
