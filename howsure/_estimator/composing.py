"""Compose a method from its options, so that a mistake shows before any call is made."""

import re
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from howsure._core.checks import is_number, one_of, share, tag, whole_number
from howsure._core.limits import SAMPLES
from howsure._core.panel import ALONE, Panel
from howsure._core.question import to_question
from howsure._model.prompt_cache import MODES
from howsure.graphs.claim_checks import ByVerdicts, ByVerify
from howsure.graphs.comparisons import ByJudge, ByKey, ByRules
from howsure.graphs.early_stop import InRounds
from howsure.graphs.methods import CLAIMING, METHODS, PROMPTS, SOURCES, Preset
from howsure.graphs.one_request import InOneRequest
from howsure.graphs.parts import Comparison, Method, Sampling, Source
from howsure.graphs.sampled import Sampled
from howsure.nodes.prompts.examples import Example
from howsure.nodes.sampling.hints import HINTS
from howsure.nodes.scoring.formulas import Formula
from howsure.nodes.scoring.functions import takes
from howsure.nodes.scoring.matching import Matching
from howsure.nodes.settings import Settings

_NOT_FOR_CLAIMS = ("early_stop", "one_request", "compare", "key", "fields", "choices", "examples")


def compose(name: str, options: Mapping[str, Any], panel: Panel = ALONE) -> Method:
    """Return a method. `options` has every keyword argument of `create_estimator`."""
    preset = resolve_preset(name, options, len(panel))
    source, sampling, formula = preset.parts()
    is_by_claim = preset.tables() is CLAIMING
    comparison = _claim_checks(options, formula) if is_by_claim else _comparison(options)
    saving = partial(_saving, source, options["early_stop"], options["one_request"])
    if len(panel) > 1:
        sampling, formula = saving(sampling.on_panel()).on_panel(), formula.on_panel or formula
    else:
        sampling = saving(sampling)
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


def resolve_preset(name: str, options: Mapping[str, Any], members: int = 1) -> Preset:
    """Return a method's preset, with the options that are not `None` in place of its own.

    On a panel every method draws one reply from each member, or more with `samples`.
    """
    preset = METHODS[one_of("method", name, METHODS)]
    chosen = {part: options[part] for part in Preset._fields if options.get(part) is not None}
    if members > 1:
        samples = whole_number("samples", chosen.pop("samples", members - 1), most=SAMPLES)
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
    whole_number("samples", preset.samples, most=SAMPLES)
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
    if not matching:
        return ByKey() if judge is False else ByJudge()
    if judge:
        raise ValueError("each of compare, key and fields takes the place of judge")
    comparison = ByRules(matching)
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
