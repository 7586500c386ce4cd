"""Choose what scores an agent's replies and calls, and hold the agent to what was certified."""

import json
import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any, Literal, cast

from langchain_core.runnables import RunnableLambda

from howsure._agent.gate import scored_by
from howsure._core.functions import describe_function
from howsure._core.tools import METHOD
from howsure._core.validate import MOST_SAMPLES, tag, whole_number
from howsure._estimator.estimator import assembly_of
from howsure._estimator.factory import create_estimator, create_method
from howsure._estimator.labels import arguments_in
from howsure._estimator.setup import (
    RULES,
    Setup,
    check_agent,
    check_setup,
    describe_request,
    kind_of,
    refuse_other,
    setup_of,
)
from howsure._gate.case import Case
from howsure._gate.gate import Gate, Scorer, Threshold
from howsure._model.connect import NoModel, resolve_model
from howsure._model.description import describe_model
from howsure._policy import Policy, is_from_inbox
from howsure._question import Question
from howsure.graphs.tool_calls import for_calls
from howsure.nodes.claims.evidence import has_evidence

Role = Literal["reply", "grounded reply", "calls"]
Recipe = dict[str, Any]
"""The arguments of `create_estimator`, but for the model."""

_FROM_POLICY = (
    "prompt",
    "sampling",
    "aggregation",
    "samples",
    "temperature",
    "repair",
    "early_stop",
)
_MODELS_KEPT = 8  # other middleware may choose the model anew for each request
_OUTAGE = "some of the calls that score it have failed, and the policy has met no such case"

_logger = logging.getLogger("howsure")


class Scorers:
    """Gives each gate its scorer, on whichever model the agent is using.

    Args:
        replies: The gate for final replies, if they are gated.
        calls: The gate for tool calls, with the threshold of each gated tool.
        estimator: The user's own, for both.
        method: A method label in its place.
        records: Whether cases say what made them, so that an inbox can record them.
        rules: The options that decide what is held, though no estimator shows them, by name.
        version: The user's own name for all else that makes the agent what it is.
        options: Those of `samples`, `fields`, `judge` and `verify`.
    """

    def __init__(
        self,
        replies: Gate | None,
        calls: Gate,
        estimator: Scorer | None,
        method: str | None,
        *,
        records: bool,
        rules: Mapping[str, Any],
        version: str | None,
        **options: Any,
    ) -> None:
        given = {name: value for name, value in options.items() if value is not None}
        self._estimator = estimator
        self._gates = {"reply": replies, "grounded reply": replies, "calls": calls}
        self._made: dict[tuple[Role, int], tuple[Any, Gate]] = {}
        self._recipes: dict[Role, Recipe] = {}
        self._records, self._rules = records and calls.stronger is None, rules
        self._version = tag("version", version)
        self._warn = lru_cache(partial(_logger.warning, "%s"))
        if estimator is not None:
            if clash := ["method"] if method is not None else list(given):
                raise ValueError(f"give an estimator or {clash[0]}, not both: it has its own")
        else:
            self._choose(method, given)
        self._known = {role: self._describe(role) for role in ("reply", "calls")}
        for role in ("reply", "calls") if replies else ("calls",):
            self._check_options(role)

    def _choose(self, method: str | None, given: Recipe) -> None:
        replies, calls = self._gates["reply"], cast("Gate", self._gates["calls"])
        label = _by_label(method, replies.policy if replies else None)
        if label.get("samples") == 0 and calls.thresholds:
            given.setdefault("samples", label.pop("samples"))
        if not calls.thresholds and (idle := given.keys() & {"samples", "fields"}):
            raise ValueError(f"{min(idle)} is for the calls to gated tools: name them in tools=")
        checks: Recipe = {name: given.pop(name) for name in ("judge", "verify") if name in given}
        if checks and replies is None:
            raise ValueError(f"{min(checks)} checks final replies, and answers=False gates none")
        self._recipes = {"reply": {**label, **checks} if label else {}}
        if not label:
            self._recipes["grounded reply"] = {"method": "claims", **checks}
        for recipe in self._recipes.values():
            create_method(**{"method": "support", **recipe})  # so that a mistake shows at once
        if (recipe := _for_calls(label, calls, given, is_named=method is not None))["samples"]:
            create_method(**recipe)
            self._recipes["calls"] = recipe
        for recipe in self._recipes.values() if self._version else ():
            recipe["version"] = self._version

    def _describe(self, role: Role) -> dict[str, Any]:
        """Return what the options alone say of the agent."""
        known: dict[str, Any] = {"version": self._version, "scorer": _custom(self._estimator)}
        if role == "reply":
            known["methods"] = ["claims", "support"] if "grounded reply" in self._recipes else None
        names = ("hold_if", "critic") if role == "calls" else ("answers", "context")
        rules = {name: self._rules.get(name) for name in names}
        if role == "reply" and (recipe := self._recipes.get("grounded reply")):
            rules |= {name: recipe.get(name) for name in ("judge", "verify")}
        for name, rule in rules.items():
            if name in ("critic", "judge") and rule not in (None, False, True):
                known[name] = describe_model(resolve_model(rule))
            else:
                known[name] = describe_function(rule) if callable(rule) else None
        return known

    def _check_options(self, role: Role) -> None:
        """Refuse a policy that no turn could match, whichever model the agent uses."""
        gate = cast("Gate", self._gates[role])
        if self._estimator is not None:
            scored_by(gate, self._estimator, tool_calls=role == "calls")
        for policy in _policies(gate.thresholds):
            check_agent(policy, self._known[role])
            if self._estimator is not None:
                check_setup(policy, self._estimator)
            elif role in self._recipes:
                fitted = Setup.load(policy.setup or {})
                method = create_method(**{"method": "support", **self._recipes[role]})
                own = (for_calls(method) if role == "calls" else method).describe(fitted.judge)
                own = dict.fromkeys(RULES) | own | {"judge": fitted.judge, "partial": False}
                refuse_other(policy, replace(fitted, **own))
            elif Setup.load(policy.setup or {}).samples:
                raise ValueError("the policy was fitted on samples, and cannot vouch for a critic")

    @property
    def samples_calls(self) -> bool:
        """Whether calls are sampled. If not, only a critic scores them."""
        return self._estimator is not None or "calls" in self._recipes

    @property
    def may_check_claims(self) -> bool:
        """Whether some replies are checked against their evidence."""
        if self._estimator is not None:
            return self._gates["reply"] is not None and checks_claims(self._estimator)
        methods = (recipe.get("method") for recipe in self._recipes.values())
        return self._gates["reply"] is not None and "claims" in methods

    def for_reply(self, question: Question, model: Any) -> Gate:
        """Return the gate for a reply. By default, text that has evidence is checked against it."""
        is_grounded = "grounded reply" in self._recipes and question.answer_type == "text"
        return self.gate(
            "grounded reply" if is_grounded and has_evidence(question) else "reply", model
        )

    def gate(self, role: Role, model: Any) -> Gate:
        """Return a gate with its scorer, for an agent that is using some model."""
        if (made := self._made.get((role, id(model)))) is None:
            gate: Any = self._gates[role]
            if (scorer := self._scorer(role, model)) is not None:
                gate = scored_by(gate, scorer, tool_calls=role == "calls")
            if self._records or _policies(gate.thresholds):
                gate = replace(gate, vouch=self.witness(role, model))
            if len(self._made) >= _MODELS_KEPT:
                self._made = {}
            made = self._made[role, id(model)] = (model, gate)  # which keeps the id in use
        return made[1]

    def witness(self, role: Role, model: Any) -> "Witness":
        """Return what knows the agent behind a gate's cases.

        The two methods for replies are one set-up, since one threshold serves them both.
        """
        role = "calls" if role == "calls" else "reply"
        scorer, method = self._scorer(role, model), METHOD if role == "calls" else ""
        agent = {**self._known[role], "model": model and describe_model(resolve_model(model))}
        if role == "reply" and "grounded reply" in self._recipes:
            agent["check"] = cast("Setup", setup_of(self._scorer("grounded reply", model))).dump()
        setup = setup_of(scorer, tool_calls=role == "calls") or Setup(partial=True, method=method)
        faults = []
        for policy in _policies(cast("Gate", self._gates[role]).thresholds):
            try:
                check_setup(policy, scorer)
            except ValueError as error:
                faults.append((policy, str(error)))
        return Witness(setup.dump() if self._records else None, agent, faults, self._warn)

    def _scorer(self, role: Role, model: Any) -> Scorer | None:
        if (recipe := self._recipes.get(role)) is None:
            return self._estimator
        policies = _policies(cast("Gate", self._gates[role]).thresholds)
        fitted = (Setup.load(policy.setup or {}).model or {} for policy in policies)
        has_none = any(each.get("class") == NoModel.__name__ for each in fitted)
        return create_estimator(None if has_none else model, **recipe)


@dataclass(frozen=True)
class Witness:
    """Notes which agent has made a case, and marks the case if a policy is for another.

    Attributes:
        setup: The scorer's, if cases are recorded.
        agent: What is the same in each of the agent's turns.
        faults: The policies that are for another scorer, and why.
        warn: Logs each reason once.
    """

    setup: dict[str, Any] | None
    agent: dict[str, Any]
    faults: list[tuple[Policy, str]]
    warn: Callable[[str], None]

    def __call__(self, case: Case, thresholds: Sequence[Threshold], tools: Sequence[Any]) -> Case:
        """Return the case with its notes."""
        policies, asked = _policies(thresholds), cast("Question", case.question)
        agent = {**self.agent, "answer_type": kind_of(asked.answer_type, None)[0]}
        if self.setup or any("agent" in (policy.setup or ()) for policy in policies):
            agent |= describe_request(asked.question, tools)
        if self.setup:
            case = replace(case, notes={**case.notes, "setup": {**self.setup, "agent": agent}})
        try:
            self.check(policies, agent)
            unmet = (_never_met(policy, case) for policy in filter(is_from_inbox, policies))
            if (reason := next(filter(None, unmet), None)) is None:
                return case
        except ValueError as error:
            reason = str(error).partition(". Fit it again")[0]
            self.warn(f"a case is not certified, and does not pass: {error}")
        estimate = case.estimate.model_copy(
            update={"calibrated_confidence": 0.0, "policy_id": None}
        )
        notes = {**case.notes, "uncertified": f"It is not certified: {reason}."}
        return replace(case, estimate=estimate, notes=notes)

    def check(self, thresholds: Sequence[Threshold], agent: Mapping[str, Any]) -> None:
        """Raise a `ValueError` if a policy is for another agent, given more of this one."""
        for policy in _policies(thresholds):
            if faults := [fault for other, fault in self.faults if other is policy]:
                raise ValueError(faults[0])
            check_agent(policy, {**self.agent, **agent})


def _never_met(policy: Policy, case: Case) -> str | None:
    """Return why an inbox's policy has counted no case like this one, if it has not."""
    if case.has_lost_calls:
        return _OUTAGE
    if not case.is_calls:
        return None
    # A call that is gated no more has stopped lowering the score of those that come with it.
    gated = cast("Question", case.question).gated or ()
    dropped = set((policy.setup or {})["agent"].get("gated", ())).difference(gated)
    beside = list(case.notes.get("others", ()))
    if dropped and case.estimate.method == METHOD:
        agreeing = (each for each in case.estimate.samples if each.index in case.estimate.agreeing)
        beside += [call for each in agreeing for call in json.loads(each.text)["calls"]]
    name = next((call["name"] for call in beside if call["name"] in dropped), None)
    return name and f"it may come with a call to {name}, which was gated when the policy was fitted"


def _custom(scorer: Scorer | None) -> str | None:
    """Describe a scorer of the user's own, which has no set-up to show."""
    if scorer is None or assembly_of(scorer):
        return None
    if isinstance(scorer, RunnableLambda):
        return describe_function(getattr(scorer, "func", None) or scorer.afunc)
    return type(scorer).__name__


def _policies(thresholds: Sequence[Threshold]) -> list[Policy]:
    """Return the policies that say what they were fitted on."""
    return [each for each in thresholds if isinstance(each, Policy) and each.setup]


def takes_one_call(gate: Gate) -> bool:
    """Say whether a gate can check a few words without drawing samples, as far as can be seen."""
    return assembly_of(gate.scorer) is None or checks_claims(gate.scorer)


def checks_claims(scorer: object) -> bool:
    """Say whether a scorer has the method `claims`."""
    return (assembly := assembly_of(scorer)) is not None and assembly.method.source.has_claims


def _by_label(method: str | None, policy: Policy | None) -> Recipe:
    """Return the method that is named, or else the one that a policy was fitted for."""
    if tag("method", method) is None and policy is not None:
        setup = Setup.load(policy.setup or {"format_version": 2})
        if (setup.agent or {}).get("methods"):  # it was fitted on the default's two
            return {}
        if setup.model is not None:
            usual = create_method(setup.method).describe(judge=True)
            own = {name: getattr(setup, name) for name in _FROM_POLICY}
            changed = {name: value for name, value in own.items() if value != usual.get(name)}
            return {"method": setup.method, **changed, **({} if setup.judge else {"judge": False})}
        # Labels from a list do not say what scored them, and a threshold serves one method.
        method = policy.method or "support"
    if method is None:
        return {}
    name, options = arguments_in(method)
    return {"method": name, **options}


def _for_calls(label: Recipe, calls: Gate, given: Mapping[str, Any], *, is_named: bool) -> Recipe:
    """Calls take only the number of samples and their temperature, from a method or a policy."""
    fitted = next((Setup.load(each.setup or {}) for each in _policies(calls.thresholds)), None)
    own: Any = for_calls(create_method(**(label if is_named else {"method": "support"}))).settings
    shared = {"seed": own.seed, "version": own.version}
    if fitted is not None and fitted.model is not None and not is_named:
        own = fitted
    recipe = {"method": "support", "samples": own.samples, "temperature": own.temperature}
    if fitted is not None and fitted.model is None and (fitted.agent or {}).get("critic"):
        recipe["samples"] = 0  # the critic gave the only score
    recipe |= {**shared, **given}
    whole_number("samples", recipe["samples"], most=MOST_SAMPLES, least=0)
    return recipe
