"""The options that commands share: models, files, runs and policies."""

import json
import os
import re
import sys
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, is_dataclass
from functools import wraps
from importlib.util import find_spec
from inspect import Parameter, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

if TYPE_CHECKING:
    from howsure import Policy
    from howsure._model.wrappers import Model
    from howsure.evals.runs.api import Options
    from howsure.local import LocalVerifier

MethodName = Annotated[
    str, typer.Option("--method", help="The method; see docs/reference/methods.md.")
]

_PROVIDERS = ("anthropic", "azure_openai", "google_genai", "ollama")
_OWN = "-"
_OF_A_MODEL = ("model", "base_url", "setting")
_SETTING = re.compile(r"(?:(\d+):)?([A-Za-z]\w*)=(.*)", re.DOTALL)


TypeFlag = Annotated[
    str | None,
    typer.Option("--type", help="choice, number, boolean, text, code, labels or entities."),
]
Encoding = Annotated[
    str | None, typer.Option(help="The file's encoding, if it is neither Unicode nor Windows-1252.")
]
Limit = Annotated[int | None, typer.Option(min=1, help="Use only so many rows.")]
RunSeed = Annotated[
    int | None, typer.Option(help="Seeds the choice of rows, hints, and samples where it can.")
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Count the calls, and make none.")]
PolicyFile = Annotated[
    Path | None, typer.Option("--policy", help="A policy from `howsure calibrate`.")
]
Host = Annotated[str, typer.Option(help="Any but a loopback address needs --token.")]
Port = Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")]
Token = Annotated[
    str | None, typer.Option(envvar="HOWSURE_REVIEW_TOKEN", help="What reviewers sign in with.")
]
AnySetup = Annotated[
    bool,
    typer.Option(
        "--any-setup", help="Use the policy with another set-up, without its certificate."
    ),
]


@dataclass(frozen=True)
class ModelFlags:
    """The options of every command that calls a model."""

    model: Annotated[
        list[str] | None,
        typer.Option(
            help="provider:name, local (the embedded model), local:PATH.gguf or "
            "decision:provider:name. Repeat it for a panel. "
            "[env var: HOWSURE_MODEL; default: local]"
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
    judge: Annotated[
        str | None,
        typer.Option(
            help="The model that checks claims or groups free text, named like --model. Without "
            "--model it is the only one, and takes --base-url and --setting."
        ),
    ] = None
    verify: Annotated[
        str | None,
        typer.Option(
            help="For claims, in place of a judge: local (the local verifier), or local:NAME for "
            "another Hugging Face model. Without --model, no chat model is used."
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

    def open(self) -> "list[Model | str] | None":
        """Return the models, or their names where those say it all."""
        if not self.model and (self.judge or (self.verify and not (self.base_url or self.setting))):
            return None
        return open_models(self.model, self.base_url, self.setting or ())

    def options(self) -> dict[str, Any]:
        """Return the others that have a value, as `create_estimator` and a run take them."""
        given = {name: value for name, value in vars(self).items() if value is not None}
        if self.judge and not self.model:
            given["judge"] = open_models([self.judge], self.base_url, self.setting or ())[0]
        if self.verify:
            given["verify"] = _verifier(self.verify)
        return {name: value for name, value in given.items() if name not in _OF_A_MODEL}


def _verifier(name: str) -> "LocalVerifier":
    from howsure.local import LocalVerifier

    kind, _, model = name.partition(":")
    if kind != "local":
        raise ValueError(f"--verify takes local or local:NAME, not {name!r}")
    return LocalVerifier(model) if model else LocalVerifier()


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
    from howsure._model.description import NO_KEY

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
    provider, colon, _ = name.removeprefix("decision:").partition(":")
    # Ollama's own model names hold a colon too, as in llama3:8b.
    is_known = provider in _PROVIDERS or (
        provider.isidentifier() and find_spec(f"langchain_{provider}")
    )
    if provider == "local" or (colon and is_known):
        return provider, name
    kind = "decision:" * name.startswith("decision:")
    return "openai", f"{kind}openai:{name.removeprefix(kind)}"


def _column(holds: str) -> typer.models.OptionInfo:
    return typer.Option(metavar="HEADER", help=f"The column with {holds}.")  # type: ignore[no-any-return]


GoldColumn = Annotated[str | None, _column("the right answer")]
CorrectColumn = Annotated[str | None, _column("a yes or a no: is the existing answer right?")]


@dataclass(frozen=True)
class FileFlags:
    """How a file of questions is read."""

    question_column: Annotated[str | None, _column("the question")] = None
    system_column: Annotated[str | None, _column("the system prompt")] = None
    choices_column: Annotated[str | None, _column("the choices")] = None
    context_column: Annotated[str | None, _column("a passage to answer from")] = None
    answer_column: Annotated[str | None, _column("an existing answer to score")] = None
    id_column: Annotated[str | None, _column("the row's id")] = None
    answer_type: TypeFlag = None
    choices: Annotated[
        list[str] | None, typer.Option("--choice", help="An option for every row; repeat for each.")
    ] = None
    encoding: Encoding = None

    def options(self, **headers: str | None) -> "Options":
        """Return them as a run takes them, with the headers of any further roles."""
        own = {name: header for name, header in vars(self).items() if name.endswith("_column")}
        headers |= {name.removesuffix("_column"): header for name, header in own.items()}
        return {
            "columns": {role: header for role, header in headers.items() if header is not None},
            "answer_type": self.answer_type,
            "choices": self.choices or None,
            "encoding": self.encoding,
        }


@dataclass(frozen=True)
class RunFlags(ModelFlags):
    """How a run calls its models."""

    concurrency: Annotated[
        int, typer.Option(min=1, help="The most calls in flight to each model.")
    ] = 16
    max_calls: Annotated[
        int | None,
        typer.Option(min=0, help="Stop rather than make more calls; the run can resume."),
    ] = None

    def of_run(self) -> "Options":
        """Return them as a run takes them."""
        return cast("Options", {**self.options(), "progress": True})


def open_policy(path: Path | None, any_setup: bool) -> "Policy | None":
    """Return the policy that the options name, if they name one."""
    from howsure import Policy

    if path is None:
        if any_setup:
            raise ValueError("--any-setup needs --policy")
        return None
    policy = Policy.load(path)
    if policy.threshold is None:
        print(f"howsure: {policy}", file=sys.stderr)
    return policy.for_any_setup() if any_setup else policy


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Return a command in which each parameter that is a dataclass is replaced by its fields."""
    own = signature(command).parameters.values()
    groups: dict[str, Any] = {
        each.name: each.annotation for each in own if is_dataclass(each.annotation)
    }
    members = {name: signature(group).parameters for name, group in groups.items()}

    @wraps(command)
    def run(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(**{member: given.pop(member) for member in members[name]})
        command(**given)

    flat = [
        parameter.replace(kind=Parameter.KEYWORD_ONLY)
        for each in own
        for parameter in members.get(each.name, {each.name: each}).values()
    ]
    run.__signature__ = signature(command).replace(parameters=flat)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return run
