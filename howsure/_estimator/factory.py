"""`create_estimator` and `with_confidence`. A mistake in an option shows before any call."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal

from langchain_core.runnables import Runnable
from pydantic import BaseModel

from howsure._core.validate import MOST_SAMPLES, is_number, one_of, share, tag, whole_number
from howsure._estimator.estimator import Estimator
from howsure._model.caller import ALONE, Caller, Panel
from howsure._model.chain.inspect import Signature, check_chain
from howsure._model.chain.runner import ChainCaller
from howsure._model.configure import warn_if_greedy
from howsure._model.connect import Models, Named, connect, listed, panel_of, resolve_model
from howsure._model.description import name_of
from howsure._model.limits import Limited, Slots
from howsure._model.prompt_cache import MODES, Caching
from howsure._model.rate_limit import MAX_WAIT
from howsure._model.wrappers import Model, decision_models
from howsure._question import TypeName, to_question
from howsure.graphs.chain import CHAIN, OwnChain, Rerun
from howsure.graphs.claims import ByVerdicts, ByVerify
from howsure.graphs.decision import Deciding, DecidingOrAsking
from howsure.graphs.early_stop import InRounds
from howsure.graphs.methods import METHODS, PROMPTS, SOURCES, Preset
from howsure.graphs.one_request import InOneRequest
from howsure.graphs.parts import (
    Assembly,
    ByJudge,
    ByKey,
    ByRules,
    Comparison,
    Method,
    Sampling,
    Source,
)
from howsure.graphs.sampled import Sampled
from howsure.nodes.claims.verifier import Verify
from howsure.nodes.formulas import DECIDED, Formula
from howsure.nodes.messages import Example
from howsure.nodes.node import Compare, takes
from howsure.nodes.sampling import HINTS
from howsure.nodes.scoring.fields import Rule
from howsure.nodes.scoring.matching import Key, Matching
from howsure.nodes.state import Settings

_NOT_FOR_CLAIMS = ("early_stop", "one_request", "compare", "key", "choices", "examples")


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
    """Wrap a model so that it returns an answer and a confidence.

    A call that fails, or a reply that is empty, refused, cut off or unreadable, is a lost sample
    and lowers the confidence. If every call fails, the provider's error is raised.

    Args:
        model: A chat model, a wrapped one, `"provider:name"`, `"local"` or `"local:PATH.gguf"`.
            It is never changed. A list of them is a panel, whose members give the samples in turn.
            A decision model, or `"decision:provider:name"`, answers a closed question in one call.
            With `None`, `claims` checks an existing answer against its evidence alone.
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
        judge: The model that groups free text by meaning, or checks claims, as a decision model
            can too. The default is `model`, or a panel's first member; `False` compares normalised
            text only.
        compare: Your own test of whether two answers are the same, in place of both. It is sync
            or async, and returns `True` or `False`.
        key: A function of one answer, in place of `compare`. Two agree if its results are equal.
        fields: A rule for some paths of a pydantic answer or of tools' arguments, such as
            `cancel.reason`: `unordered`, `ignore`, or a function of two values.
        verify: For `claims`, a `LocalVerifier` or your own check, in place of the judge. Yours is
            sync or async, and says from 0 to 1 how well a passage supports a sentence:
            `verify(claim, passage)`.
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
    if model is None:
        options |= without_model([method], options)
    models = list(map(resolve_model, listed(model)))
    judging = resolve_model(judge) if judge else None
    options |= with_judge([method], judging, options)
    composed = create_method(panel=panel_of(models), **options)
    callers = connect_all(composed, models, judging, timeout, max_wait)
    return Estimator(Assembly.of(composed, *callers))


DEFAULTS: Mapping[str, Any] = create_estimator.__kwdefaults__ or {}
"""Each option's default. The signature above is the one list of them."""


def without_model(methods: Sequence[str], options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options that `None` for the model implies, if the others can do without one."""
    if set(methods) != {"claims"} or not (options.get("verify") or options.get("judge")):
        raise TypeError("the model can be None only for the method 'claims', with verify or judge")
    if options.get("samples"):
        raise ValueError("samples need a model to draw them from, not None")
    return {"samples": 0}


def with_judge(
    methods: Sequence[str], judge: Model | None, options: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the option that a decision model as the judge implies. A run stores it."""
    if not (judge and decision_models(judge)):
        return {}
    if set(methods) != {"claims"}:
        raise ValueError("a decision model can be the judge only of the method 'claims'")
    return {"aggregation": options.get("aggregation") or DECIDED.name}


def connect_all(
    method: Method,
    models: Sequence[Model],
    judge: Model | None,
    timeout: float | str | None,
    max_wait: float = MAX_WAIT,
) -> tuple[list[Caller], Caller | None]:
    """Return the callers of the members and the judge, who shares the first member's limit."""
    settings = method.settings
    if settings.method == Deciding.name and not all(map(decision_models, models)):
        raise ValueError("the method 'decision' needs decision models; chat models take 'support'")
    if (settings.formula is DECIDED) != bool(judge and decision_models(judge)):
        raise ValueError("aggregation='decision' and a decision model as the judge go together")
    seats = map(settings.panel.seat, method.sampling.draws(settings))
    asked_again = {seat.member for seat in seats if seat.draw}
    if method.sampling.is_random:
        for member in asked_again:
            warn_if_greedy(models[member], settings.temperature)
    slots = [Slots(settings.concurrency) for _ in models]
    in_sequence = method.source.converses or settings.concurrency == 1

    def caller(model: Model, place: int, *, repeats: bool) -> Caller:
        caching = Caching(settings.prompt_cache, repeats=repeats, in_sequence=in_sequence)
        return connect(model, settings.seed, timeout, max_wait, slots[place], caching)

    members = [
        caller(model, place, repeats=place in asked_again or method.source.converses)
        for place, model in enumerate(models)
    ]
    return members, caller(judge, 0, repeats=False) if judge else None


def with_confidence(
    chain: Runnable[Any, Any],
    samples: int = 5,
    *,
    fields: Mapping[str, Rule] | None = None,
    key: Key | None = None,
    compare: Compare | None = None,
    temperature: float | None = 0.7,
    seed: int | None = None,
    version: str | None = None,
    concurrency: int = 64,
    timeout: float | Literal["auto"] | None = "auto",
    max_wait: float = MAX_WAIT,
) -> Estimator:
    """Wrap your own chain so that it returns its output and a confidence.

    The chain runs once as it is, which gives the answer, and `samples` more times with only the
    temperature, the seed and caching changed. The confidence is the share of those that agree. The
    steps before its first model run only once.

    Args:
        chain: Such as `prompt | model.with_structured_output(Invoice)`. It is never changed.
        samples: The number of further runs, K.
        fields: A rule for some paths of the output: `unordered`, `ignore`, or a function of two
            values.
        key: A function of one output. Two agree if its results are equal.
        compare: A function of two outputs, in place of `key`.
        temperature: That of the samples. With `None`, they keep the model's own.
        seed: Seeds the samples, where the provider takes a seed.
        version: Your name for what a policy cannot see, such as the documents of a retriever.
        concurrency: The most runs in flight.
        timeout: The seconds after which a run is a lost sample, as for `create_estimator`.
        max_wait: The seconds for which a provider may refuse calls with 429, likewise.

    Raises:
        ValueError: If an option is not valid, or a sample would run a tool or write to a history.
    """
    options = {name: value for name, value in locals().items() if name not in ("chain", "timeout")}
    check_chain(chain, temperature)
    method = chain_method(Signature.of(chain), **options)
    runner = ChainCaller(chain, seed, max_wait)
    names = dict.fromkeys(map(name_of, runner.models))
    limited = Limited(runner, runner.models, timeout, Slots(concurrency))
    caller = Named(limited, "+".join(names) or chain.get_name())
    return Estimator(Assembly(method, caller, caller))


def chain_method(signature: Signature, **options: Any) -> Method:
    """Return self-consistency with the user's chain for its source."""
    plain = create_method("self-consistency", judge=False, repair=False, **options)
    if signature.output is not None:
        plain.comparison.matching.fields.check(signature.output)
    settings = replace(plain.settings, method=CHAIN, prompts={})
    return Method(OwnChain(signature), Rerun(), plain.comparison, settings)


def create_method(method: str, panel: Panel = ALONE, **options: Any) -> Method:
    """Compose a method from the options of `create_estimator`. It needs no model."""
    name, options = method_on(panel, method), {**DEFAULTS, **options}
    preset = resolve_preset(name, options, len(panel))
    source, sampling, formula = preset.parts()
    comparison = _claim_checks(options, formula) if source.has_claims else _comparison(options)
    if panel.deciders:
        source = _with_deciders(source, sampling, preset.samples, panel, options["answer_type"])
    if source.has_claims:  # its answers are text, but the same estimator scores tool calls
        comparison.matching = Matching.of(fields=options["fields"])
        comparison.check("text")
    saving = partial(_saving, source, options["early_stop"], options["one_request"])
    if len(panel) > 1:
        sampling, formula = saving(sampling.on_panel()).on_panel(), formula.on_panel or formula
    else:
        sampling = saving(sampling)
    if panel.deciders:
        formula = replace(formula, needs_policy=True)
    defaults = _defaults(options["answer_type"], options["choices"])
    if not isinstance(seed := options["seed"], int | None):
        raise TypeError(f"seed must be a whole number or None, not {seed!r}")
    settings = Settings(
        method=name,
        formula=sampling.scoring(formula, preset.samples),
        samples=preset.samples + sampling.adds,
        temperature=_temperature(options["temperature"]),
        guesses=whole_number("guesses", options["guesses"], most=20),
        examples=tuple(Example.of(example, **defaults) for example in options["examples"]),
        prompts=_prompts(options["prompts"]),
        hints=_hints(options["hints"]),
        seed=seed,
        repair=options["repair"],
        concurrency=whole_number("concurrency", options["concurrency"], most=100_000),
        defaults=defaults,
        version=tag("version", options["version"]),
        panel=panel,
        prompt_cache=one_of("prompt_cache", options["prompt_cache"], MODES),
    )
    sampling.check(settings)
    return Method(source, sampling, comparison, settings)


def method_on(panel: Panel, name: str) -> str:
    """Return the method that a name stands for. A decision model alone has only one."""
    if not panel.deciders:
        return name
    source, sampling, _ = METHODS[one_of("method", name, METHODS)].parts()
    if source.has_claims:
        raise ValueError("a decision model writes no text, so give it to 'claims' as judge=")
    _check_takes_deciders(sampling)
    return Deciding.name if len(panel) == 1 else name


def _check_takes_deciders(sampling: Sampling) -> None:
    if not isinstance(sampling.on_panel(), Sampled):
        raise ValueError("a decision model takes no hints and cannot reason; use 'support'")


def _with_deciders(
    source: Source, sampling: Sampling, samples: int, panel: Panel, answer_type: object
) -> Source:
    """Return the source that takes another's place where some members are decision models."""
    _check_takes_deciders(sampling)
    seats = map(panel.seat, range(samples + 1))
    if any(seat.draw and seat.member in panel.deciders for seat in seats):
        raise ValueError(
            "a decision model would only agree with itself if it were asked again: name it once, "
            "and leave out samples"
        )
    deciding = Deciding() if len(panel.deciders) == len(panel) else DecidingOrAsking(source)
    deciding.check(answer_type or "choice")
    return deciding


def resolve_preset(name: str, options: Mapping[str, Any], members: int = 1) -> Preset:
    """Return a method's preset, with the options that are not `None` in place of its own.

    On a panel every method draws one reply from each member, or more with `samples`.
    """
    preset = METHODS[one_of("method", name, METHODS)]
    chosen = {part: options[part] for part in Preset._fields if options.get(part) is not None}
    if members > 1:
        samples = whole_number("samples", chosen.pop("samples", members - 1), most=MOST_SAMPLES)
        if samples < members - 1:
            raise ValueError(
                f"samples={samples} would leave a member of the panel unasked: it counts the "
                f"replies besides the first, so {members} models need at least {members - 1}"
            )
        preset = preset._replace(samples=samples)
    if preset.sampling is None:
        if unused := [part for part in chosen if chosen[part] != getattr(preset, part)]:
            fan_outs = ", ".join(other for other in METHODS if METHODS[other].sampling)
            raise ValueError(
                f"{name!r} draws one answer, so {unused[0]} does not apply; use {fan_outs}"
            )
        return preset
    tables, preset = preset.tables(), preset._replace(**chosen)
    for part, table in tables._asdict().items():
        one_of(part, getattr(preset, part), table)
    least = 0 if preset.parts()[0].has_claims else 1  # a check against evidence needs no samples
    whole_number("samples", preset.samples, most=MOST_SAMPLES, least=least)
    return preset


def _saving(source: Source, early_stop: Any, one_request: bool, sampling: Sampling) -> Sampling:
    """Apply either way of saving calls. Both rearrange random samples."""
    if early_stop is None and not one_request:
        return sampling
    if not isinstance(sampling, Sampled):
        raise ValueError("early_stop and one_request need a method that samples by temperature")
    if not one_request:
        return InRounds(share("early_stop", early_stop))
    if early_stop is not None or not source.opens_with_prompt:
        chains = " or ".join(repr(s.name) for s in SOURCES.values() if not s.opens_with_prompt)
        raise ValueError(
            f"one_request goes with neither early_stop nor prompt={chains}, nor token probabilities"
        )
    return InOneRequest()


def _claim_checks(options: Mapping[str, Any], formula: Formula) -> Comparison:
    if unused := [name for name in _NOT_FOR_CLAIMS if options[name]]:
        raise ValueError(f"{unused[0]} does not apply to 'claims', which checks sentences of text")
    if (verify := options["verify"]) is None:
        if options["judge"] is False:
            raise ValueError("'claims' needs a judge, or verify in its place")
        return ByVerdicts()
    if not (callable(verify) and takes(verify, 2)):
        raise TypeError(f"verify must be a function of a claim and a passage, not {verify!r:.80}")
    if options["judge"] or formula.needs_confidence:
        raise ValueError("verify takes the place of judge, and of its tokens' probability")
    return ByVerify(verify)


def _comparison(options: Mapping[str, Any]) -> Comparison:
    if options["verify"] is not None:
        raise ValueError("verify goes only with the method 'claims'")
    judge, matching = options["judge"], Matching.of(*map(options.get, ("compare", "key", "fields")))
    usual = ByKey() if judge is False else ByJudge()
    if not matching:
        return usual
    has_function = matching.compare is not None or matching.key is not None
    if judge and has_function:
        raise ValueError("each of compare and key takes the place of judge")
    comparison = ByRules(matching, None if has_function else usual)
    if options["answer_type"] is not None:
        comparison.check(options["answer_type"])
    return comparison


def _defaults(answer_type: object, choices: object) -> dict[str, Any]:
    given = {"answer_type": answer_type, "choices": choices}
    defaults = {name: value for name, value in given.items() if value is not None}
    if choices is not None or answer_type not in ("choice", "labels"):
        to_question("Are the defaults valid?", **defaults)
    return defaults


def _temperature(temperature: float | None) -> float | None:
    if temperature is None:
        return None
    if not is_number(temperature):
        raise TypeError(f"temperature must be a number or None, not {temperature!r}")
    if not 0 <= temperature <= 2:
        raise ValueError(f"temperature must be from 0 to 2, not {temperature!r}")
    return float(temperature)


def _prompts(replacements: Mapping[str, str] | None) -> dict[str, str]:
    """Return the prompts, with the caller's in place of ours."""
    for name, text in (replacements or {}).items():
        one_of("prompts key", name, PROMPTS)
        if not isinstance(text, str) or not text.strip():
            raise ValueError(f"the prompt {name!r} must be text that is not blank")
        if field := re.search(r"\{(?:question|choices|context|answer)\}", text):
            raise ValueError(
                f"the prompt {name!r} holds {field[0]}, but prompts are not templates: "
                "howsure adds the question and the form of the reply"
            )
    return {**PROMPTS, **(replacements or {})}


def _hints(hints: str | Sequence[str]) -> tuple[str, ...]:
    """Return the phrasings that group names, and phrasings of the caller's own, stand for."""
    groups = {**HINTS, "all": tuple(phrasing for group in HINTS.values() for phrasing in group)}
    phrasings: list[str] = []
    for item in [hints] if isinstance(hints, str) else hints or [""]:
        is_phrasing = isinstance(item, str) and "{answer}" in item
        phrasings += [item] if is_phrasing else groups[one_of("hint group", item, groups)]
    return tuple(dict.fromkeys(phrasings))
