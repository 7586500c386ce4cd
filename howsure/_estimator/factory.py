"""`create_estimator`."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from pydantic import BaseModel

from howsure._core.panel import ALONE, Panel
from howsure._core.question import TypeName
from howsure._estimator.composing import compose
from howsure._estimator.estimator import Estimator
from howsure._model.caller import Caller
from howsure._model.connect import Models, connect, listed, resolve_model
from howsure._model.limiter import Slots
from howsure._model.overrides import warn_if_greedy
from howsure._model.panel import panel_of
from howsure._model.patience import MAX_WAIT
from howsure._model.prompt_cache import Caching
from howsure._model.wrappers import Model
from howsure.graphs.assembly import Assembly
from howsure.graphs.parts import Method
from howsure.nodes.claims.verifying import Verify
from howsure.nodes.scoring.fields import Rule
from howsure.nodes.scoring.functions import Compare
from howsure.nodes.scoring.matching import Key


def create_estimator(
    model: Models,
    method: str = "support",
    *,
    samples: int | None = None,
    prompt: str | None = None,
    sampling: str | None = None,
    aggregation: str | None = None,
    temperature: float | None = 0.7,
    guesses: int = 4,
    hints: str | Sequence[str] = "weak",
    examples: Sequence[Mapping[str, Any]] = (),
    prompts: Mapping[str, str] | None = None,
    seed: int | None = None,
    repair: bool = True,
    judge: Model | str | Literal[False] | None = None,
    compare: Compare | None = None,
    key: Key | None = None,
    fields: Mapping[str, Rule] | None = None,
    verify: Verify | None = None,
    answer_type: TypeName | type[BaseModel] | None = None,
    choices: Sequence[Any] | None = None,
    early_stop: float | None = None,
    one_request: bool = False,
    prompt_cache: Literal["mark", "warm", "off"] = "mark",
    concurrency: int = 64,
    timeout: float | Literal["auto"] | None = "auto",
    max_wait: float = MAX_WAIT,
    version: str | None = None,
) -> Estimator:
    """Wrap a chat model so that it returns an answer and a confidence.

    A call that fails, or a reply that is empty, refused, cut off or unreadable, is a lost sample
    and lowers the confidence. If every call fails, the provider's error is raised.

    Args:
        model: A chat model, a wrapped one, `"provider:name"`, `"local"` or `"local:PATH.gguf"`.
            It is never changed. A list of them is a panel, whose members give the samples in turn.
        method: A preset of `prompt`, `sampling`, `aggregation` and `samples`.
        samples: The number of branches, K. A panel's default is one reply from each member.
        prompt: The one-answer method that each branch uses.
        sampling: `temperature` for random branches, or `hints` for misled ones.
        aggregation: `support`, `consistency`, `hybrid` or `majority`. For `claims` it is
            `verdicts`, or `probability` for that of each verdict's token.
        temperature: That of the random branches; other calls use 0. With `None`, every call
            keeps the model's own.
        guesses: How many guesses `top-k` asks for.
        hints: `weak`, `strong`, `external` or `all`; or a list of these and of phrasings of your
            own, each with `{answer}` in it.
        examples: Worked examples: dicts with a question's fields and its `answer`, and optionally
            `reasoning` and `confidence`.
        prompts: Instructions to use instead of howsure's, by name.
        seed: Seeds the hints, and the samples where the provider takes a seed.
        repair: Whether an unreadable reply gets one more call.
        judge: The model that groups free text by meaning, or checks claims. The default is
            `model`, or a panel's first member; `False` compares normalised text only.
        compare: Your own test of whether two answers are the same, in place of both. It is sync
            or async, and returns `True` or `False`.
        key: A function of one answer, in place of `compare`. Two agree if its results are equal.
        fields: A rule for some paths of a pydantic answer: `unordered`, `ignore`, or a function of
            two values.
        verify: For `claims`, your own check in place of the judge. It is sync or async, takes a
            sentence and a passage, and returns how well that supports it, from 0 to 1.
        answer_type: The answer type of questions that name none.
        choices: The choices of questions that give none.
        early_stop: The gate's threshold. Samples are then drawn in small rounds, until it is
            settled which side of it the confidence falls on.
        one_request: Whether to draw the K samples in one request, where the provider takes `n`.
        prompt_cache: `mark` marks long instructions for the providers whose cache needs it. `warm`
            also marks a long question, and sends one call ahead so that the rest can read it.
        concurrency: The most calls in flight, over all questions, threads and tasks, for each
            member of a panel. A config's `max_concurrency` takes its place.
        timeout: The seconds after which a call is a lost sample. `auto` is 120, and no limit for
            the embedded model.
        max_wait: The seconds for which a provider may refuse calls with 429 before they are lost
            samples. Until then calls slow down and wait. With 0, only the client retries.
        version: Your own name for whatever else shapes the answers, such as a retriever's index.
            A policy records it, and refuses an estimator with another.

    Raises:
        ValueError: If an option is not valid. The message lists the valid ones.
    """
    options = dict(locals())
    models = list(map(resolve_model, listed(model)))
    composed = compose(method, options, panel_of(models))
    judging = resolve_model(judge) if judge else None
    return Estimator(assemble(composed, models, judging, timeout, max_wait))


DEFAULTS: Mapping[str, Any] = create_estimator.__kwdefaults__ or {}
"""Each option's default. The signature above is the one list of them."""


def create_method(method: str, panel: Panel = ALONE, **options: Any) -> Method:
    """Return what `create_estimator` would compose, for use without a model."""
    return compose(method, {**DEFAULTS, **options}, panel)


def assemble(
    method: Method,
    models: Sequence[Model],
    judge: Model | None,
    timeout: float | str | None,
    max_wait: float = MAX_WAIT,
) -> Assembly:
    """Connect a method to its models."""
    return Assembly.of(method, *connect_all(method, models, judge, timeout, max_wait))


def connect_all(
    method: Method,
    models: Sequence[Model],
    judge: Model | None,
    timeout: float | str | None,
    max_wait: float = MAX_WAIT,
) -> tuple[list[Caller], Caller | None]:
    """Return the callers of the members and the judge, who shares the first member's limit."""
    settings = method.settings
    seats = map(settings.panel.seat, method.sampling.draws(settings))
    asked_again = {seat.member for seat in seats if seat.turn}
    if method.sampling.is_random:
        for member in asked_again:
            warn_if_greedy(models[member], settings.temperature)
    slots = [Slots(settings.concurrency) for _ in models]
    in_turn = method.source.converses or settings.concurrency == 1

    def caller(model: Model, place: int, *, repeats: bool) -> Caller:
        caching = Caching(settings.prompt_cache, repeats=repeats, in_turn=in_turn)
        return connect(model, settings.seed, timeout, max_wait, slots[place], caching)

    members = [
        caller(model, place, repeats=place in asked_again or method.source.converses)
        for place, model in enumerate(models)
    ]
    return members, caller(judge, 0, repeats=False) if judge else None
