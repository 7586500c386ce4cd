"""A single value as the text of a control, and back."""

import json
import math
import re
from decimal import Decimal
from typing import Any

from howsure._core.display import as_text
from howsure._gate.edits import not_one_of
from howsure._gate.shapes import NUMBER, Shape, is_decimal, is_type
from howsure.parsers.types.calls import same_value
from howsure.review.web.form.fields import ABSENT

_WHOLE = re.compile(r"[+-]?\d{1,999}", re.ASCII)


def as_sent(text: str) -> str:
    """Return text as it comes back from a browser that was shown it, once CR LF is LF."""
    return re.sub("\r\n?", "\n", text.encode(errors="replace").decode()).replace("\0", "\ufffd")


def like(own: Any, text: str) -> str:
    """Return typed text with the line ends of the model's own, and that itself if untouched."""
    if not isinstance(own, str):
        return text
    if text == as_sent(own):
        return own
    return text.replace("\n", "\r\n") if 0 < own.count("\r\n") == own.count("\n") else text


def write(shape: Shape, value: Any) -> str:
    """Return what a control holds for a value."""
    if value is None or value is ABSENT:
        return ""
    if options := options_of(shape):  # for "2.0" among 1, 2 and 3, a browser would pick the first
        return json.dumps(next((each for each in options if same_value(each, value)), value))
    return as_sent(as_text(value))


def read(shape: Shape, text: str, own: Any) -> Any:
    """Return the value of a control that is not blank. An untouched one is exactly the model's.

    Raises:
        ValueError: If the text is no value of the shape.
    """
    if own is not ABSENT and is_type(shape, own) and text == write(shape, own):
        return own
    if shape["type"] == "string":
        return like(own, text)
    options = {json.dumps(option): option for option in options_of(shape)}
    if text in options:
        return options[text]
    if options or (number := _number(shape, text.strip(), own)) is None:
        raise ValueError(not_one_of([shape], text))
    return number


def options_of(shape: Shape) -> list[Any]:
    """Return the values of a shape that has only a few."""
    return [True, False] if shape["type"] == "boolean" else list(shape.get("enum", ()))


def words(value: Any) -> str:
    """Return a value on one line, for a person."""
    if isinstance(value, bool):
        return "Yes" if value else "No"
    if isinstance(value, dict):
        return ", ".join(f"{key}: {words(item)}" for key, item in value.items()) or "(nothing)"
    if isinstance(value, list):
        return "; ".join(map(words, value)) or "(nothing)"
    if value is ABSENT or value is None:
        return "(none)" if value is None else "(left out)"
    return as_text(value) or "(empty text)"


def _number(shape: Shape, text: str, own: Any) -> Any:
    """A comma is never read: "1,250" is a thousand times more in one country than in another."""
    if shape["type"] == "integer":
        return int(text) if _WHOLE.fullmatch(text) else None
    if not NUMBER.fullmatch(text) or not math.isfinite(float(text)):
        return None
    is_exact = Decimal(text) == Decimal(str(float(text)))
    if is_decimal(shape) and (isinstance(own, str) or own in (None, ABSENT) or not is_exact):
        return text
    is_whole = _WHOLE.fullmatch(text) and not (isinstance(own, float) and is_exact)
    return int(text) if is_whole else float(text)
