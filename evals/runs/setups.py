"""From method labels to the set-ups that a run stores, and from those to methods."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from howsure._core.functions import Absent, describe_function
from howsure._core.panel import ALONE, Panel
from howsure._core.stored import load_question
from howsure._estimator.factory import DEFAULTS, chain_method, create_method, resolve_preset
from howsure._estimator.fingerprint import fingerprint, is_reworded
from howsure._estimator.labels import (
    MethodOptions,
    able_to_stop,
    parse,
)
from howsure._model.chain.reading import Signature
from howsure.evals.runs.models import Member, Roster
from howsure.evals.runs.store import as_json
from howsure.graphs.chain import CHAIN
from howsure.graphs.methods import CLAIMING, METHODS, PROMPTS, Preset
from howsure.graphs.parts import Method
from howsure.graphs.tool_calls import for_calls
from howsure.nodes.scoring.fields import fields_from
from howsure.nodes.scoring.matching import Matching

Setup = dict[str, Any]
"""A method and all its options, as JSON. The keys are arguments of `create_estimator`.

Unless it is of the run's first model alone, it also has its `panel`.
"""

FAN_OUT = Preset._fields
_MATCHING = ("compare", "key", "fields")
RULES = (*_MATCHING, "verify")
_OF_A_CHAIN = ("samples", "temperature", "seed", "version")


def is_by_claim(method: str) -> bool:
    """Say whether a method, by its name, scores an answer claim by claim."""
    return method in METHODS and METHODS[method].tables() is CLAIMING


def matching_of(rules: Mapping[str, Any]) -> Matching:
    """Return those of the user's rules that compare two answers."""
    return Matching.of(**{name: rule for name, rule in rules.items() if name != "verify"})


def describe_rules(rules: Mapping[str, Any]) -> dict[str, Any]:
    """Return what a run stores of the user's rules."""
    verify = {"verify": describe_function(rules["verify"])} if rules.get("verify") else {}
    return matching_of(rules).describe() | verify


def rules_for(method: str, rules: Mapping[str, Any]) -> dict[str, Any]:
    """Return the rules without `verify`, if the method has no claims for it."""
    return {name: rule for name, rule in rules.items() if name != "verify" or is_by_claim(method)}


def resolve_setups(
    labels: Sequence[str],
    shared: Mapping[str, Any],
    roster: Roster,
    rules: Mapping[str, Any] | None = None,
) -> dict[str, Setup]:
    """Spell out each label. Its own options win over the shared ones.

    Shared options of a fan-out pass over the methods that draw one answer, unless that leaves
    them with no use. So does `verify` with the methods that have no claims.
    """
    parsed = {label: parse(label) for label in labels}
    any_fans_out = any(METHODS[name].sampling for name, _ in parsed.values())
    stopping = able_to_stop(labels, shared)
    any_by_claim = any(is_by_claim(name) for name, _ in parsed.values())
    described, setups = describe_rules(rules or {}), {}
    for label, (name, own) in parsed.items():
        skipped = FAN_OUT if any_fans_out and not METHODS[name].sampling else ()
        given = {option: value for option, value in shared.items() if option not in skipped} | own
        panel = roster.panel(label)
        setups[label] = as_json(
            {
                "method": name,
                **{each: given.get(each, DEFAULTS[each]) for each in MethodOptions.__annotations__},
                **resolve_preset(name, given, len(panel))._asdict(),
                "early_stop": (given if label in stopping else own).get("early_stop"),
                "judge": given.get("judge") is not False,
                "prompts": {**PROMPTS, **(given.get("prompts") or {})},
                **({} if panel == ALONE else {"panel": asdict(panel)}),
            }
            | (rules_for(name, described) if any_by_claim else described)
        )
    return setups


def chain_setup(method: Method) -> Setup:
    """Return the set-up of a method from `with_confidence`."""
    return {
        **method.describe(judge=False),
        **{option: getattr(method.settings, option) for option in _OF_A_CHAIN},
        "examples": [],
        "prompts": {},
    }


def arguments_of(setup: Setup, rules: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Return a set-up as `create_estimator` takes it. Only `rules` has the user's functions."""
    stored: dict[str, Any] = {
        name: fields_from(setup[name]) if name == "fields" else Absent(setup[name])
        for name in RULES
        if setup.get(name)
    }
    given = {name: rule for name, rule in (rules or {}).items() if name in stored}
    if describe_rules(given) == describe_rules(stored):
        stored = given
    return {
        **{option: value for option, value in setup.items() if option != "panel"},
        "prompts": {name: text for name, text in setup["prompts"].items() if name in PROMPTS},
        "examples": [_with_class(example) for example in setup["examples"]],
        "judge": None if setup["judge"] else False,
        **stored,
    }


def method_of(setup: Setup, rules: Mapping[str, Any] | None = None, **options: Any) -> Method:
    """Return the method that a set-up stands for."""
    arguments = arguments_of(setup, rules)
    if setup["method"] != CHAIN:
        panel = Panel(**{name: tuple(items) for name, items in setup.get("panel", {}).items()})
        return create_method(panel=panel, **arguments, **options)
    return chain_method(Signature(), **{o: arguments.get(o) for o in (*_OF_A_CHAIN, *_MATCHING)})


def planned_calls(
    setup: Setup, *, has_answer: bool = False, has_evidence: bool = False, tool_calls: bool = False
) -> set[Hashable]:
    """Return a token for each call that a row needs. Methods that share a call share its token."""
    method = method_of({**setup, "examples": []})
    method = for_calls(method) if tool_calls else method
    return method.planned_calls(has_answer=has_answer, has_evidence=has_evidence)


def wording_of(setup: Setup, members: Sequence[Member] = ()) -> str:
    """Return a fingerprint of the messages that this version of howsure sends for a set-up."""
    return fingerprint(method_of(setup), [member.description for member in members])


def wording_in(facts: Mapping[str, Any], label: str, setup: Setup) -> str:
    """Return the fingerprint of the messages that a run's replies answer, under any label."""
    members = () if asked_for_reasoning(facts) else Roster.of(facts).members_of(label)
    return wording_of(setup, members)


def asked_for_reasoning(facts: Mapping[str, Any]) -> bool:
    """Say whether a run asked a model for its reasoning, as this version would not.

    A stored call's key does not show that, since it is the same for either wording.
    """
    roster, stored = Roster.of(facts), facts.get("wording", {})
    for label, setup in facts["methods"].items():
        members = roster.members_of(label)
        if any(is_reworded(member.description) for member in members):
            usual = wording_of(setup)
            if stored.get(label, usual) == usual != wording_of(setup, members):
                return True
    return False


def _with_class(example: Any) -> Any:
    """Put a stored example's pydantic class back in place of its description."""
    if not (isinstance(example, dict) and isinstance(kind := example.get("answer_type"), dict)):
        return example
    question = load_question({"question": example["question"], "answer_type": kind})
    return {**example, "answer_type": question.answer_type}
