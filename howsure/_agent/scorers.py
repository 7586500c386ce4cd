"""Choose what scores an agent's replies and calls, from the options and the agent's own model."""

from collections.abc import Mapping
from typing import Any, Literal

from howsure._agent.gate import with_scorer
from howsure._core.validate import MOST_SAMPLES, tag, whole_number
from howsure._estimator.estimator import assembly_of
from howsure._estimator.factory import create_estimator, create_method
from howsure._estimator.labels import arguments_in
from howsure._estimator.setup import Setup
from howsure._gate.gate import Gate, Scorer
from howsure._policy import Policy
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


class Scorers:
    """Gives each gate its scorer, on whichever model the agent is using.

    Args:
        replies: The gate for final replies, if they are gated.
        calls: The gate for tool calls, with the threshold of each gated tool.
        estimator: The user's own, for both.
        method: A method label in its place.
        options: Those of `samples`, `fields`, `judge` and `verify`.
    """

    def __init__(
        self,
        replies: Gate | None,
        calls: Gate,
        estimator: Scorer | None,
        method: str | None,
        **options: Any,
    ) -> None:
        given = {name: value for name, value in options.items() if value is not None}
        self._estimator = estimator
        self._gates = {"reply": replies, "grounded reply": replies, "calls": calls}
        self._made: dict[tuple[Role, int], tuple[Any, Gate]] = {}
        self._recipes: dict[Role, Recipe] = {}
        if estimator is not None:
            if clash := ["method"] if method is not None else list(given):
                raise ValueError(f"give an estimator or {clash[0]}, not both: it has its own")
            if replies is not None:
                self.gate("reply", None)
            self.gate("calls", None)
            return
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
        """Return a gate with its scorer, which is checked against any policy when first made."""
        model = None if self._estimator is not None else model
        if (made := self._made.get((role, id(model)))) is None:
            gate: Any = self._gates[role]
            if self._estimator is not None or role in self._recipes:
                scorer = self._estimator or create_estimator(model, **self._recipes[role])
                gate = with_scorer(gate, scorer, tool_calls=role == "calls")
            if len(self._made) >= _MODELS_KEPT:
                self._made = {}
            made = self._made[role, id(model)] = (model, gate)  # which keeps the id in use
        return made[1]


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
    policies = (each for each in calls.thresholds if isinstance(each, Policy) and each.setup)
    fitted = next((Setup.load(each.setup or {}) for each in policies), None)
    own: Any = for_calls(create_method(**(label if is_named else {"method": "support"}))).settings
    shared = {"seed": own.seed, "version": own.version}
    if fitted is not None and fitted.model is not None and not is_named:
        own = fitted
    recipe = {"method": "support", "samples": own.samples, "temperature": own.temperature}
    recipe |= {**shared, **given}
    whole_number("samples", recipe["samples"], most=MOST_SAMPLES, least=0)
    return recipe
