"""The options that name a model and a method."""

import json
import os
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from howsure._model.wrappers import Model

MethodName = Annotated[
    str, typer.Option("--method", help="The method; see docs/reference/methods.md.")
]

_PROVIDERS = ("anthropic", "azure_openai", "google_genai", "ollama")
_OWN = "-"
_OF_A_MODEL = ("model", "base_url", "setting")
_SETTING = re.compile(r"(?:(\d+):)?([A-Za-z]\w*)=(.*)", re.DOTALL)


@dataclass(frozen=True)
class ModelFlags:
    """The options of every command that calls a model."""

    model: Annotated[
        list[str] | None,
        typer.Option(
            help="provider:name, local (the embedded model) or local:PATH.gguf. Repeat it for a "
            "panel. [env var: HOWSURE_MODEL; default: local]"
        ),
    ] = None
    base_url: Annotated[
        list[str] | None,
        typer.Option(
            help="The models' server. With no provider in --model, it is OpenAI-compatible. For "
            "several servers, give one for each --model, with - for a provider's own."
        ),
    ] = None
    setting: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=VALUE",
            help="A setting of the models' client, such as reasoning_effort=none; repeat for "
            "each. The value is JSON or plain text. 2:NAME=VALUE is for the second --model only.",
        ),
    ] = None
    samples: Annotated[
        int | None, typer.Option(help="The number of samples besides the first.")
    ] = None
    early_stop: Annotated[
        float | None,
        typer.Option(help="Stop sampling once it is settled whether the confidence reaches this."),
    ] = None
    timeout: Annotated[
        float | None,
        typer.Option(help="The seconds that a call may take. [default: 120; no limit for local]"),
    ] = None
    max_wait: Annotated[
        float | None,
        typer.Option(help="The seconds to wait out a rate limit. [default: 120]"),
    ] = None
    prompt_cache: Annotated[
        str, typer.Option(help="For long prompts: mark, off, or warm to send one call ahead.")
    ] = "mark"
    version: Annotated[
        str | None,
        typer.Option(
            metavar="TAG", help="Your name for what howsure cannot see, for a policy to check."
        ),
    ] = None

    def open(self) -> "list[Model | str]":
        """Return the models, or their names where those say it all."""
        return open_models(self.model, self.base_url, self.setting or ())

    def options(self) -> dict[str, Any]:
        """Return the others that have a value, as `create_estimator` and a run take them."""
        given = {name: value for name, value in vars(self).items() if value is not None}
        return {name: value for name, value in given.items() if name not in _OF_A_MODEL}


def open_models(
    names: list[str] | None, base_urls: list[str] | None, settings: Sequence[str] = ()
) -> "list[Model | str]":
    """Return the models that some names, servers and settings stand for."""
    names = names or [os.environ.get("HOWSURE_MODEL") or "local"]
    base_urls = base_urls or [_OWN] * len(names)
    if len(base_urls) == 1 < len(names):
        providers = [_provider(name)[0] for name in names]
        # One provider's key must not go to a server that was meant for another.
        if len({*providers} - {"local"}) == 1:
            base_urls = [_OWN if provider == "local" else base_urls[0] for provider in providers]
    if len(base_urls) != len(names):
        raise ValueError(
            f"give --base-url once for models of one provider, or else once for each --model, in "
            f"their order, with {_OWN} for a provider's own server"
        )
    return list(map(_open, names, base_urls, _settings(settings, len(names))))


def _settings(given: Sequence[str], models: int) -> list[dict[str, Any]]:
    """Return each model's settings. Its own win over those that are for all."""
    places: list[dict[str, Any]] = [{} for _ in range(models + 1)]
    for setting in given:
        if not (found := _SETTING.fullmatch(setting)):
            raise ValueError("--setting takes NAME=VALUE, such as reasoning_effort=none")
        place, name, text = found.groups()
        if place and not 1 <= int(place) <= models:
            raise ValueError(f"--setting {place}:{name} names no --model: there are {models}")
        try:
            places[int(place or 0)][name] = json.loads(text)
        except ValueError:
            places[int(place or 0)][name] = text
    return [places[0] | own for own in places[1:]]


def _open(name: str, base_url: str, settings: dict[str, Any]) -> "Model | str":
    if base_url == _OWN and not settings:
        return name
    from howsure._model.connect import resolve_model
    from howsure._model.snippet import NO_KEY

    server = {}
    if base_url != _OWN:
        provider, name = _provider(name)
        if provider == "local":
            raise ValueError("--base-url needs --model: the name of a model on that server")
        lacks_key = provider == "openai" and not os.environ.get("OPENAI_API_KEY")
        server = {"base_url": base_url, **({"api_key": NO_KEY} if lacks_key else {})}
    # A client ignores a name that it does not know, or only warns of it.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?s).*(not default parameter|Unexpected argument)")
        model = resolve_model(name, **server | settings)
    fields = getattr(type(model), "model_fields", {})
    if unknown := settings.keys() - {*fields, *(field.alias for field in fields.values())}:
        raise ValueError(f"{name} has no setting {min(unknown)!r}")
    return model


def _provider(name: str) -> tuple[str, str]:
    """Return the provider of a model on a server, and its name with that provider in front."""
    provider, colon, _ = name.partition(":")
    # Ollama's own model names hold a colon too, as in llama3:8b.
    is_known = provider in _PROVIDERS or (
        provider.isidentifier() and find_spec(f"langchain_{provider}")
    )
    if provider == "local" or (colon and is_known):
        return provider, name
    return "openai", f"openai:{name}"
