"""The options that name a model and a method."""

import os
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
        return open_models(self.model, self.base_url)

    def options(self) -> dict[str, Any]:
        """Return the others that have a value, as `create_estimator` and a run take them."""
        given = {name: value for name, value in vars(self).items() if value is not None}
        return {name: value for name, value in given.items() if name not in ("model", "base_url")}


def open_models(names: list[str] | None, base_urls: list[str] | None) -> "list[Model | str]":
    """Return the models that some names and servers stand for."""
    names = names or [os.environ.get("HOWSURE_MODEL") or "local"]
    if not base_urls:
        return [*names]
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
    pairs = zip(names, base_urls, strict=True)
    return [name if url == _OWN else _on_server(name, url) for name, url in pairs]


def _on_server(name: str, base_url: str) -> "Model":
    from howsure._model.connect import resolve_model
    from howsure._model.snippet import NO_KEY

    provider, name = _provider(name)
    if provider == "local":
        raise ValueError("--base-url needs --model: the name of a model on that server")
    if provider == "openai" and not os.environ.get("OPENAI_API_KEY"):
        return resolve_model(name, base_url=base_url, api_key=NO_KEY)
    return resolve_model(name, base_url=base_url)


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
