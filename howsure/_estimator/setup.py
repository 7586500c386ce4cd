"""All that shapes an estimator's scores. Runs and policies record it, and refuse another."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import pairwise, takewhile
from typing import Any, Self

from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.base import RunnableBindingBase
from langchain_core.runnables.config import merge_configs
from pydantic import BaseModel

from howsure._core.functions import Absent, describe_function, extends
from howsure._core.policy import digest
from howsure._core.tools import METHOD, tool_data, tool_name
from howsure._estimator.estimator import assembly_of
from howsure._estimator.factory import chain_method, create_method
from howsure._estimator.fingerprint import fingerprint
from howsure._estimator.labels import MethodOptions, as_name, has_claims
from howsure._model.caller import Panel
from howsure._model.chain.inspect import Signature
from howsure._model.description import PARAMETERS, Description, Snippet
from howsure._policy import Policy, check_kind, is_for_calls, is_from_inbox
from howsure._question import Question, load_question
from howsure.graphs.chain import CHAIN
from howsure.graphs.methods import PROMPTS
from howsure.graphs.parts import Assembly, Method
from howsure.graphs.tool_calls import for_calls
from howsure.nodes.scoring.fields import fields_from
from howsure.nodes.scoring.matching import Matching

FORMAT_VERSION = 2

RULES = ("compare", "key", "fields", "verify")
"""The options that take the user's functions, of which only a description can be stored."""

Kinds = dict[str, list[str] | None]
"""The choices that go with each answer type, or `None` where they vary or there are none."""

_PARTIAL = "partial"
_REMEDY = "Fit it again, or go without its certificate: policy.for_any_setup(), or --any-setup"
# `Policy.setup` shows these even at their defaults.
_ALWAYS_WRITTEN = {
    *("sampling", "early_stop", "aggregation", "samples", "temperature", "repair"),
    *("version", "judge", "compare", "prompts", "questions"),
}


@dataclass(frozen=True, kw_only=True)
class Setup:
    """A method, its options and its models, as plain data.

    A new field is one line here. It is stored only where it is not at its default, so the default
    must be what held before there was such a field, and may never change.

    Attributes:
        model: The model, or a panel's first member. A run stores its models separately.
        panel: The other members.
        judge: A model, `True` for `model` itself, or `False` for none.
        prompts: A fingerprint of the messages that it sends.
        questions: The kinds of question that it was used on, if they are known.
        answered_by: The version of each decision model that scored its rows, if that is known.
        agent: What was constant of the agent whose replies or calls were scored, if any was.
        called: The tools whose calls were pooled in its rows, if that is known.
        partial: Whether only the fields that are given are known, as with labels from a list.
    """

    model: Description | None = None
    panel: dict[str, Description] | None = None
    method: str = ""
    prompt: str = ""
    sampling: str | None = None
    early_stop: float | None = None
    aggregation: str | None = None
    samples: int = 0
    temperature: float | None = None
    repair: bool = True
    version: str | None = None
    judge: Description | bool = False
    compare: str | None = None
    key: str | None = None
    fields: dict[str, str] | None = None
    verify: str | None = None
    prompts: str | None = None
    questions: Kinds | None = None
    answered_by: list[str] | None = None
    agent: dict[str, Any] | None = None
    called: list[str] | None = None
    partial: bool = False

    # A run also keeps these, to build the method again. A policy needs only the fingerprint.
    guesses: int | None = None
    hints: str | Sequence[str] | None = None
    examples: Sequence[Any] = field(default_factory=list)
    prompt_texts: dict[str, str] = field(default_factory=dict)
    seed: int | None = None
    seats: dict[str, list[Any]] | None = None

    @classmethod
    def of(
        cls, assembly: Assembly, config: RunnableConfig | None = None, *, tool_calls: bool = False
    ) -> Self:
        """Return the set-up of a method with its models, for answers or for tool calls."""
        method = for_calls(assembly.method) if tool_calls else assembly.method
        # The method's temperature takes the place of a model's own.
        left_out = ("panel",) if method.settings.temperature is None else ("panel", "temperature")

        def own(found: Description) -> Description:
            return {name: value for name, value in found.items() if name not in left_out}

        first = assembly.caller.describe(config)
        model, judge = own(first), own(assembly.judge.describe(config))
        others = {place: own(member) for place, member in first.get("panel", {}).items()}
        # Where a whole panel would judge, it matters that its first member was named to do it.
        is_singled_out = others and assembly.has_judge and method.comparison.asks_panel
        defaults = method.settings.defaults
        answer_type = defaults.get("answer_type", "choice" if defaults.get("choices") else None)
        return cls(
            model=model,
            panel=others or None,
            prompts=None if tool_calls else fingerprint(method, [first]),
            questions=answer_type and dict([kind_of(answer_type, defaults.get("choices"))]),
            **method.describe(judge if judge != model or is_singled_out else True),
        )

    @classmethod
    def load(cls, stored: Mapping[str, Any]) -> Self:
        """Read what any release has stored.

        Raises:
            ValueError: If a later release recorded something that this one could not check.
        """
        data = dict(stored) if "format_version" in stored else _upgrade(stored)
        if (version := data.pop("format_version", FORMAT_VERSION)) > FORMAT_VERSION:
            raise ValueError(f"the set-up has format {version}; upgrade howsure to read it")
        if unknown := data.keys() - cls.__dataclass_fields__:
            raise ValueError(
                f"the set-up has {min(unknown)}, which this version does not know; upgrade howsure"
            )
        return cls(**data)

    def dump(self) -> dict[str, Any]:
        """Return it as JSON data."""
        shown = _ALWAYS_WRITTEN if self.model else ()
        return {"format_version": FORMAT_VERSION, **self._given(shown)}

    def differences(self, new: "Setup") -> list[str]:
        """Name each way in which another would score otherwise.

        The kinds of question are left out, as an estimator may be asked more kinds than it shows.
        So are the versions that answered, which only an estimate shows, and the agent.
        """
        return list(differences("", self._beside(new), new._beside(self)))

    def options(self) -> dict[str, Any]:
        """Return the method and its options by their names in `create_estimator`, as stored."""
        options = {name: getattr(self, name) for name in ("method", *MethodOptions.__annotations__)}
        return options | {"prompts": self.prompt_texts} | self.rules

    @property
    def rules(self) -> dict[str, Any]:
        """The description of each of the user's rules that it has."""
        return {name: rule for name in RULES if (rule := getattr(self, name))}

    def with_rules(self, described: Mapping[str, Any]) -> Self:
        """Return it with other rules in place of all its own. Only claims have a `verify`."""
        rules: dict[str, Any] = dict.fromkeys(RULES) | dict(described)
        if not has_claims(self.method):
            rules["verify"] = None
        return replace(self, **rules)

    def with_versions(self, answered: Collection[tuple[str, str]]) -> Self:
        """Return it with the versions that answered, given as pairs of a name and a version."""
        for (name, one), (other_name, other) in pairwise(sorted(answered)):
            if name == other_name:
                raise ValueError(
                    f"both {one} and {other} have answered for {name}, and a policy holds for one "
                    "version: name that one, and score the rows anew"
                )
        return replace(self, answered_by=sorted({version for _, version in answered}) or None)

    def arguments(self, rules: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """Return a run's set-up as `create_estimator` takes it. `rules` has the functions."""
        stored = {
            name: fields_from(rule) if name == "fields" else Absent(rule)
            for name, rule in self.rules.items()
        }
        given = {name: rule for name, rule in (rules or {}).items() if name in stored}
        has_changed = any(differences("", describe_rules(stored), describe_rules(given)))
        return {
            **self.options(),
            "prompts": {name: text for name, text in self.prompt_texts.items() if name in PROMPTS},
            "examples": list(map(_with_class, self.examples)),
            "judge": None if self.judge else False,
            **(stored if has_changed else given),
        }

    def build(self, rules: Mapping[str, Any] | None = None, **options: Any) -> Method:
        """Return the method that a run's set-up stands for."""
        arguments = self.arguments(rules)
        if self.method == CHAIN:
            own = ("samples", "temperature", "seed", "version", *RULES)
            return chain_method(Signature(), **{name: arguments.get(name) for name in own})
        panel = Panel(**{name: tuple(items) for name, items in (self.seats or {}).items()})
        return create_method(panel=panel, **arguments, **options)

    def outline(self) -> Method:
        """Return that method without its examples, whose classes this process may lack."""
        return replace(self, examples=[]).build()

    def worded(self, models: Sequence[Description] = ()) -> Self:
        """Return a run's set-up with the fingerprint of what this version says to its models."""
        return replace(self, prompts=fingerprint(self.build(), models))

    def _given(self, shown: Collection[str] = ()) -> dict[str, Any]:
        defaults = vars(type(self)())
        return {name: v for name, v in vars(self).items() if name in shown or v != defaults[name]}

    def _beside(self, other: "Setup") -> dict[str, Any]:
        """Return what can be held against another set-up."""
        known = self._given() if self.partial else dict(vars(self))
        if self.prompt_texts:  # unlike their fingerprint, the texts show which one has changed
            known["prompts"] = known.pop("prompt_texts")
        if self.judge is True and isinstance(other.judge, dict) and not self.panel:
            known["judge"] = self.model
        return known | dict.fromkeys(("questions", "answered_by", "agent", "called"))


def setup_of(scorer: object, *, tool_calls: bool = False) -> Setup | None:
    """Return a scorer's set-up for answers, or for tool calls. One that is not ours has none."""
    assembly = assembly_of(scorer)
    return Setup.of(assembly, _bound_config(scorer), tool_calls=tool_calls) if assembly else None


def describe_setup(estimator: object, *, tool_calls: bool = False) -> Setup:
    """As `setup_of`, but raise a `TypeError` if there is none."""
    if (setup := setup_of(estimator, tool_calls=tool_calls)) is None:
        raise TypeError(
            f"the set-up of a {type(estimator).__name__} cannot be seen: give the estimator from "
            "create_estimator, or use policy.for_any_setup()"
        )
    return setup


def versions_seen(estimator: object) -> set[tuple[str, str]]:
    """Return the versions that have answered an estimator's calls to decision models."""
    assembly = assembly_of(estimator)
    return assembly.caller.versions() | assembly.judge.versions() if assembly else set()


def _bound_config(runnable: object) -> RunnableConfig | None:
    """Return what `with_config` has put around a runnable."""
    if not isinstance(runnable, RunnableBindingBase):
        return None
    return merge_configs(_bound_config(runnable.bound), runnable.config)


def matching_of(rules: Mapping[str, Any]) -> Matching:
    """Return those of the user's rules that compare two answers."""
    return Matching.of(**{name: rule for name, rule in rules.items() if name != "verify"})


def describe_rules(rules: Mapping[str, Any]) -> dict[str, Any]:
    """Return what a set-up has of the user's rules."""
    verify = {"verify": describe_function(rules["verify"])} if rules.get("verify") else {}
    return matching_of(rules).describe() | verify


def _with_class(example: Any) -> Any:
    """Put a stored example's pydantic class back in place of its description."""
    if not (isinstance(example, dict) and isinstance(kind := example.get("answer_type"), dict)):
        return example
    question = load_question({"question": example["question"], "answer_type": kind})
    return {**example, "answer_type": question.answer_type}


class KindTally:
    """Collects the kinds of some questions."""

    def __init__(self) -> None:
        self._choices: Kinds = {}
        self._rows: Counter[str] = Counter()

    def add(self, name: str, choices: list[str] | None) -> None:
        """Count one question of this kind."""
        self._rows[name] += 1
        if self._choices.setdefault(name, choices) != choices:
            self._choices[name] = None

    def kinds(self) -> Kinds:
        """Return the kinds. One question does not show that its choices are fixed."""
        return {
            name: fixed if self._rows[name] > 1 else None for name, fixed in self._choices.items()
        }


def kind_of(answer_type: Any, choices: list[Any] | None) -> tuple[str, list[str] | None]:
    """Return the name of an answer type, and the choices as a set."""
    name = answer_type if isinstance(answer_type, str) else _class_name(answer_type)
    return name, sorted(str(choice).strip() for choice in choices) if choices else None


@cache
def _class_name(kind: type[BaseModel]) -> str:
    return f"{kind.__name__} (schema {digest(kind.model_json_schema())[:8]})"


def check_setup(policy: Policy, estimator: object) -> None:
    """Refuse an estimator other than the one that a policy was fitted for."""
    if policy.setup is None:
        return
    # Labels from a list may say no more than that they are of calls, which fits any scorer.
    is_plain = set(policy.setup) - {"format_version", _PARTIAL} <= {"method", "agent", "called"}
    if is_plain and "agent" in policy.setup and assembly_of(estimator):
        _refuse(["its cases were not scored by an estimator from create_estimator"])
    if not (is_plain and assembly_of(estimator) is None):
        refuse_other(policy, describe_setup(estimator, tool_calls=is_for_calls(policy)))


def refuse_other(policy: Policy, setup: Setup) -> None:
    """Raise a `ValueError` that names each way in which a set-up is not the policy's."""
    if policy.setup is not None:
        check_kind(policy, tool_calls=setup.method == METHOD)
        fitted = Setup.load(policy.setup)
        _refuse([*fitted.differences(setup), *_other_kinds(fitted.questions, setup.questions)])


def describe_request(asked: str | Sequence[BaseMessage], tools: Iterable[Any]) -> dict[str, str]:
    """Return a digest of the system prompt that an agent was sent, and one of its tools."""
    messages = () if isinstance(asked, str) else asked
    prompt = [str(each.text).strip() for each in takewhile(lambda m: m.type == "system", messages)]
    schemas = {tool_name(tool): tool.get("function", tool) for tool in map(tool_data, tools)}
    return {"system_prompt": digest(prompt), "tools": digest(schemas)}


def check_agent(policy: Policy, agent: Mapping[str, Any]) -> None:
    """Refuse an agent that differs from a policy's in some part that is known of both."""
    fitted = (policy.setup or {}).get("agent") or {}
    reasons = []
    for part in filter(agent.__contains__, fitted):
        name = f"the agent's {'system prompt' if part == 'system_prompt' else part}"
        found = list(differences(name, fitted[part], agent[part]))
        reasons += [f"{name} changed"] if found and part in ("system_prompt", "tools") else found
    _refuse(reasons)


def check_tools(policy: Policy, names: Collection[str]) -> None:
    """Refuse a policy for other tools than its own. A pooled error rate holds for no part alone."""
    for name in names:
        check_agent(policy, {"tool": name})
    if (called := (policy.setup or {}).get("called")) and set(called) != set(names):
        raise ValueError(
            f"the policy was fitted on the calls to {', '.join(called):.200}, so it cannot vouch "
            f"for those to {', '.join(sorted(names))}: give it to just those tools, or fit a "
            "policy on each tool's calls"
        )


def check_no_agent(policy: Policy) -> None:
    """Refuse an agent's policy where its prompt, its tools and its rules cannot be checked."""
    if is_from_inbox(policy):
        _refuse(["it is for the agent that an inbox has recorded, and this is no agent's gate"])


def check_question(policy: Policy, question: Question) -> None:
    """Refuse a question whose answer type or choices are not those of a policy's rows."""
    if policy.setup is not None:
        check_kind(policy, tool_calls=bool(question.tools))
        asked = dict([kind_of(question.answer_type, question.choices)])
        _refuse(list(_other_kinds(Setup.load(policy.setup).questions, asked)))


def check_answers(policy: Policy, existing: bool) -> None:
    """Refuse existing answers to a policy fitted on an estimator's own, and the reverse."""
    if policy.setup is not None and policy.existing_answers not in (None, existing):
        kinds = ("the estimator's own answers", "existing answers")
        raise ValueError(
            f"the policy was fitted on {kinds[not existing]}, but would judge {kinds[existing]}. "
            + _REMEDY
        )


def differences(name: str, old: Any, new: Any) -> Iterator[str]:
    """Yield a phrase for each place where two records differ.

    One that is marked as partial says nothing of the entries that it lacks.
    """
    if isinstance(old, dict) and isinstance(new, dict):
        partials = [each for each in (old, new) if each.get(_PARTIAL) is True]
        for key in old | new:
            if all(key != _PARTIAL and key in each for each in partials):
                yield from differences(f"{name} {key}".lstrip(), old.get(key), new.get(key))
    elif _differ(old, new):
        is_short = len(f"{old!r}{new!r}") < 120
        yield f"{name} was {old!r} and is now {new!r}" if is_short else f"{name} has changed"


def _differ(old: Any, new: Any) -> bool:
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return any(any(differences("", *pair)) for pair in zip(old, new, strict=True))
    return bool(old != new) and not extends(old, new)


def _other_kinds(fitted: Kinds | None, asked: Kinds | None) -> Iterator[str]:
    if not (fitted and asked):
        return
    for name, choices in asked.items():
        if name not in fitted:
            yield f"the answer type was {' or '.join(fitted)} and is now {name}"
        elif choices and fitted[name] not in (None, choices):
            yield f"the choices were {fitted[name]!r:.200} and are now {choices!r:.200}"


def _refuse(reasons: list[str]) -> None:
    if found := "; ".join(reasons):
        raise ValueError(f"the policy was fitted for another set-up: {found}. {_REMEDY}")


# What versions 0.1 and 0.2 stored has no format version, and is converted here alone.

_SINCE_0_1 = "added since 0.1"
_HOST_UNSEEN_BY_0_1 = (
    *("ChatBedrock", "ChatDeepSeek", "ChatGroq", "ChatMistralAI", "ChatOpenRouter"),
    *("ChatCerebras", "ChatFireworks", "ChatTogether", "ChatXAI"),
)


def upgrade_run(facts: Mapping[str, Any]) -> dict[str, Any]:
    """Return the facts of a run of format 1 as they are stored today."""
    first, wording = facts["model"], facts.get("wording", {})
    alone = [as_name(first["name"]), first, first["name"], Snippet()]
    members = [
        [name, _upgrade_model(model), *rest] for name, model, *rest in facts.get("members", [alone])
    ]
    methods = {
        label: {
            **old,
            "format_version": FORMAT_VERSION,
            "prompts": wording.get(label),
            "prompt_texts": old["prompts"],
            "panel": None,
            "seats": old.get("panel"),
        }
        for label, old in facts["methods"].items()
    }
    return {
        **facts,
        "members": members,
        "given": facts.get("given") or [members[0][0]],
        "judge": _upgrade_model(facts["judge"]),
        "methods": methods,
    }


def _upgrade(old: Mapping[str, Any]) -> dict[str, Any]:
    if "model" not in old:  # the rows did not say what scored them, and the user said a little
        return {**old, _PARTIAL: True}
    panel = {place: _upgrade_model(member) for place, member in old.get("panel", {}).items()}
    models = {role: _upgrade_model(old[role]) for role in ("model", "judge") if role in old}
    if old.get("fields") and not (old.get("compare") or old.get("key") or old["method"] == CHAIN):
        models["judge"] = True  # `fields` took the judge's place, where it now leaves it the text
    return {**old, **models, "panel": panel or None}


def _upgrade_model(old: Any) -> Any:
    """Version 0.1 saw no nested settings, nor some clients' hosts, so its records are partial."""
    if not isinstance(old, dict):
        return old
    new = {name: value for name, value in old.items() if name != _SINCE_0_1}
    for name in old.keys() & {"fallbacks", "others"}:
        new[name] = list(map(_upgrade_model, old[name]))
    if _SINCE_0_1 in old or "class" not in old:
        return new
    if new["host"] is None and new["class"].startswith(_HOST_UNSEEN_BY_0_1):
        del new["host"]
    unset = {name: None for name in (*PARAMETERS, "fallbacks") if name not in new}
    return {**new, **unset, _PARTIAL: True}
