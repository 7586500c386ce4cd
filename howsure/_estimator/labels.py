"""Method labels, such as `hybrid:hints=strong@gpt-6-luna+llama3`, and the options that they set."""

import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, get_type_hints

from typing_extensions import TypedDict

from howsure._core.validate import one_of
from howsure._model.wrappers import Model
from howsure.graphs.methods import METHODS, SAMPLINGS

_AFTER_PHRASING = re.compile(r"(.*\{answer\}.*?)(?:(?<!\s)(@)(?!\s|\Z)(.*))?", re.DOTALL)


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


def partition(label: str) -> tuple[str, str, str]:
    """Cut a label at the `@` that leads its models.

    In a hint's own phrasing, an `@` is text if it is ahead of `{answer}` or beside a space.
    """
    if found := _AFTER_PHRASING.fullmatch(label):
        return found[1], found[2] or "", found[3] or ""
    return label.partition("@")


def split_members(label: str) -> tuple[str, list[str]]:
    """Return a label's method with its options, and the models that it names."""
    method, at, names = partition(label)
    return method, names.split("+") if at else []


def split_labels(methods: str | Sequence[str]) -> list[str]:
    """Return the distinct labels, in order, of a list or of text with commas."""
    items = [methods] if isinstance(methods, str) else methods
    labels = [label.strip() for item in items for label in item.split(",") if label.strip()]
    if not labels:
        raise ValueError(f"name at least one method: {', '.join(METHODS)}")
    return list(dict.fromkeys(labels))


def parse(label: str) -> tuple[str, dict[str, Any]]:
    """Return the method and the options of a label, whichever models it names."""
    return parse_label(split_members(label)[0])


def with_options(
    methods: Sequence[str], samples: int | None, early_stop: float | None
) -> list[str]:
    """Return the labels, with each option that is given on those whose method takes it."""
    labels = split_labels(methods)
    if samples is not None:
        # If none fans out, all get the option, so that it is an error.
        able = [label for label in labels if METHODS[parse(label)[0]].sampling] or labels
        labels = [_with(each, f"samples={samples}") if each in able else each for each in labels]
    if early_stop is not None:
        able = able_to_stop(labels, {})
        labels = [
            _with(each, f"early_stop={early_stop}") if each in able else each for each in labels
        ]
    return labels


def _with(label: str, option: str) -> str:
    method, at, names = partition(label)
    return f"{method}:{option}{at}{names}"


def able_to_stop(labels: Sequence[str], shared: Mapping[str, Any]) -> list[str]:
    """Return the labels that can stop early. If none can, return all, so that it is an error."""

    def is_random(label: str) -> bool:
        name, own = parse(label)
        preset = METHODS[name].sampling
        sampling = own.get("sampling") or (preset and (shared.get("sampling") or preset))
        return sampling in SAMPLINGS and SAMPLINGS[str(sampling)].is_random

    return list(filter(is_random, labels)) or list(labels)


def as_name(name: str) -> str:
    """Return a model's name without the marks that separate labels and members."""
    return name.replace(",", "-").replace("+", "-")


def has_claims(method: str) -> bool:
    """Say whether a method, by its name, scores an answer claim by claim."""
    return method in METHODS and METHODS[method].parts().source.has_claims
