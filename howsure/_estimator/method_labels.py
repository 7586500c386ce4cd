"""The options that a run can store, and method labels such as `hybrid:hints=strong`."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, get_type_hints

from typing_extensions import TypedDict

from howsure._core.checks import one_of
from howsure._model.wrappers import Model
from howsure.graphs.methods import METHODS


def _flag(text: str) -> bool:
    return one_of("value", text.lower(), ("true", "false")) == "true"


def _number(text: str) -> float | None:
    return None if text.lower() == "none" else float(text)


def _names(text: str) -> str | list[str]:
    return text.split("+") if "+" in text else text


class MethodOptions(TypedDict, total=False):
    """The options of `create_estimator` that a run stores, and how a label's text gives each."""

    samples: Annotated[int | None, int]
    prompt: Annotated[str | None, str]
    sampling: Annotated[str | None, str]
    aggregation: Annotated[str | None, str]
    temperature: Annotated[float | None, _number]
    guesses: Annotated[int, int]
    hints: Annotated[str | Sequence[str], _names]
    early_stop: Annotated[float | None, _number]
    repair: Annotated[bool, _flag]
    judge: Annotated[Model | str | Literal[False] | None, _flag]
    examples: Sequence[Mapping[str, Any]]
    prompts: Mapping[str, str] | None
    seed: int | None
    version: str | None


_READERS = {
    option: hint.__metadata__[0]
    for option, hint in get_type_hints(MethodOptions, include_extras=True).items()
    if hasattr(hint, "__metadata__")
}


def parse_label(label: str) -> tuple[str, dict[str, Any]]:
    """Return the method and the options of `name:option=value:option=value`."""
    name, *pairs = label.split(":")
    options = {}
    for pair in pairs:
        option, _, text = pair.partition("=")
        read = _READERS[one_of(f"option in {label!r}:", option, _READERS)]
        try:
            options[option] = read(text)
        except ValueError:
            raise ValueError(f"{text!r} is not a value for {option} in {label!r}") from None
    return one_of("method", name, METHODS), options


def arguments_in(label: str) -> tuple[str, dict[str, Any]]:
    """Return the same as `create_estimator` takes them: the model judges unless one is named."""
    name, options = parse_label(label)
    if options.get("judge"):
        del options["judge"]
    return name, options
