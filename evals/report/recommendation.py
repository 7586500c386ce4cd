"""The one recommendation that `calibrate` and the report both give."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

from howsure._core.display import DEFAULT_THRESHOLD
from howsure._core.policy import as_percent
from howsure._core.tools import METHOD, tool_name
from howsure._estimator.factory import DEFAULTS, resolve_preset
from howsure._estimator.labels import has_claims
from howsure._estimator.setup import RULES, check_answers, refuse_other
from howsure._model.description import Snippet
from howsure._policy import Policy, is_for_calls
from howsure._question import TypeName
from howsure.evals.policy.rows import from_run
from howsure.evals.runs.run import LAST_POLICY, Run, scored_with, sources_of, stored_setup
from howsure.graphs.chain import CHAIN
from howsure.graphs.methods import PROMPTS

_TOO_LONG = ("examples", "prompts")


@dataclass(frozen=True)
class Mark:
    """What a policy accepts of a method's rows, the share of that which is wrong, and its cost."""

    policy: Policy
    label: str
    coverage: float
    risk: float
    calls: float
    tokens: float


def mark_of(run: Run, policy: Policy | None) -> Mark | None:
    """Place a policy. By default it is the last one calibrated on the run, if that still fits.

    Raises:
        ValueError: If a policy is given that is for none of the run's methods.
    """
    if policy is None:
        with suppress(ValueError, OSError):
            return mark_of(run, Policy.load(run.path / LAST_POLICY))
        return None
    if policy.field is not None:
        raise ValueError(f"a report is of whole answers, and this policy of {policy.field!r} alone")
    return place(run, policy)


def place(run: Run, policy: Policy) -> Mark:
    """Apply a policy, which may be for one field, to the rows of its method."""
    label = _method_of(run, policy)
    rows = from_run(run, label, policy.field)
    check_answers(policy, bool(rows.existing_answers))
    accepted = rows.right[[policy.accepts(score) for score in rows.scores]]
    risk = 1 - accepted.mean() if accepted.size else 0.0
    return Mark(
        policy, label, accepted.size / rows.right.size, float(risk), rows.calls, rows.tokens
    )


def _method_of(run: Run, policy: Policy) -> str:
    labels = sorted(run.methods, key=lambda label: label != policy.method)
    if policy.method and policy.setup and labels[0] != policy.method:
        labels.append(policy.method)  # which was rescored from the run's replies
    if policy.setup is None and len(labels) > 1 and labels[0] != policy.method:
        raise ValueError("the policy does not say which of the run's methods it is for")
    for label in labels:
        with suppress(ValueError):
            refuse_other(policy, scored_with(run, label))
            return label
    refuse_other(policy, scored_with(run, labels[0]))
    return labels[0]


def headline(mark: Mark) -> list[str]:
    """Name the set-up, and say what it gives and what it costs."""
    cost = f"{mark.calls:.1f} calls and {mark.tokens:,.0f} tokens per answer"
    if (threshold := mark.policy.threshold) is None:
        return [f"Nearest: {mark.label}.", f"It has no certified threshold, and takes {cost}."]
    said = [
        f"Recommended: {mark.label}.",
        f"At a threshold of {as_percent(threshold)} it automates {mark.coverage:.0%} of the rows "
        f"within {100 * mark.policy.max_error:g}% error, for {cost}.",
    ]
    others = (each for each in mark.policy.compared if each.threshold and each.method != mark.label)
    if cheaper := [each for each in others if round(each.calls, 1) < round(mark.calls, 1)]:
        best = max(cheaper, key=lambda each: (each.coverage, -each.calls))
        said.append(
            f"{best.method} costs less: it automates {best.coverage:.0%} for {best.calls:.1f} "
            "calls per answer."
        )
    return said


def explain(run: Run, label: str) -> str:
    """Say in plain words where a method's confidence comes from."""
    setup = stored_setup(run, label)
    if has_claims(setup.method):
        return "checks each sentence of the answer, and goes by the weakest"
    if "probability" in setup.method:
        return "reads the probability of the answer's tokens"
    if setup.sampling or setup.method in (CHAIN, METHOD) or len(sources_of(run, label)[0]) > 1:
        return "asks several times, and measures how far the answers agree"
    first = "reason step by step, answer," if setup.method == "cot" else "answer"
    return f"has the model {first} and state its own confidence"


def python_for(run: Run, label: str, policy: Policy, path: Path) -> str | None:
    """Return the Python that builds a label's estimator, and a gate with the policy at a path.

    A chain has none, since the user's own code has built it.
    """
    if (setup := run.setup(label))["method"] == CHAIN or policy.threshold is None:
        return None
    members, judge = sources_of(run, label)
    names = ["Policy", "create_estimator"]
    names.append("ConfidenceMiddleware" if is_for_calls(policy) else "create_gate")
    lines: list[str | None] = [f"from howsure import {', '.join(sorted(names))}"]

    def expression(variable: str, name: str, source: Snippet) -> str:
        lines.append(source.setting_up if source.expression else f"# {variable} is your {name}")
        return source.expression or variable

    if len(members) == 1:
        model = expression("model", *members[0])
    else:
        each = (expression(f"model_{n}", *member) for n, member in enumerate(members, start=1))
        model = f"[{', '.join(each)}]"
    # What a run only describes: the user's functions, and the judge.
    own = {
        rule: expression(rule, "own, as in the run", Snippet()) for rule in RULES if setup.get(rule)
    }
    if judge and setup["judge"] is None:
        own["judge"] = expression("judge", *judge)
    kinds = (policy.setup or {}).get("questions") or {}
    question = next(run.results(run.methods[0])).row.question
    if len(kinds) == 1 and not question.tools:
        ((kind, fixed),) = kinds.items()
        if kind not in get_args(TypeName):
            own["answer_type"] = expression("answer_type", f"class {kind.split()[0]}", Snippet())
        elif kind not in ("text", "choice") and (fixed or not question.choices):
            own["answer_type"] = repr(kind)
        own |= {"choices": repr(question.choices)} if fixed else {}
    options = {option: repr(value) for option, value in _changed(setup, len(members))}
    if any(option in options for option in _TOO_LONG):
        lines.append("from howsure.evals import Run")
        rest = f"**Run.open({str(run.path.absolute())!r}).setup({label!r})"
        rest += f" | {{{', '.join(f'{k!r}: {v}' for k, v in own.items())}}}" if own else ""
    else:
        rest = ", ".join([repr(setup["method"]), *(f"{k}={v}" for k, v in (options | own).items())])
    lines.append(f"estimator = create_estimator({model}, {rest})")
    lines.append(f"policy = Policy.load({str(path.absolute())!r})")
    if question.tools:
        tools = question.gated or list(map(tool_name, question.tools))
        called = (policy.setup or {}).get("called") or tools
        bars = dict.fromkeys(tools, repr(DEFAULT_THRESHOLD)) | dict.fromkeys(called, "policy")
        gated = ", ".join(f"{name!r}: {bar}" for name, bar in bars.items())
        lines.append(f"gate = ConfidenceMiddleware(estimator, tools={{{gated}}}, answers=False)")
    else:
        lines.append('gate = create_gate(estimator, policy=policy, on_low="abstain")')
    return "\n".join(dict.fromkeys(filter(None, lines)))


def _changed(setup: dict[str, Any], members: int) -> Iterator[tuple[str, Any]]:
    """Yield the options that differ from the method's own."""
    preset = resolve_preset(setup["method"], {}, members)._asdict()
    defaults = {**DEFAULTS, **preset, "method": setup["method"], "examples": []}
    for option, value in setup.items():
        is_default = value.items() <= PROMPTS.items() if option == "prompts" else False
        if not is_default and option not in RULES and value != defaults[option]:
            yield option, value
