"""Fit a policy to what an inbox has recorded, and hold it against its audits."""

import logging
from pathlib import Path

from howsure._core.display import DEFAULT_THRESHOLD
from howsure._estimator.setup import Setup
from howsure._policy import Policy
from howsure.evals.policy.plan import walked
from howsure.review._audits import Watch
from howsure.review._inbox import Inbox, store_of
from howsure.review._labels import Labelling, nothing_recorded, read_labels, tools_in
from howsure.review._queries import Audits, policies_in

_logger = logging.getLogger("howsure")


def watch(inbox: Inbox, policy: Policy) -> Watch:
    """Measure the error among a policy's accepted answers, and log a warning if it is too high.

    Only random audits of answers that this policy let through count.
    """
    store = store_of(inbox)
    if not isinstance(policy, Policy):
        raise TypeError(f"policy must be a Policy, not {type(policy).__name__}")
    store.sweep()
    own = (use.audits for use in policies_in(store) if use.id == policy.id)
    result = Watch.read(store, policy.id, next(own, Audits()), policy.max_error)
    if result.contradicted or result.drifted:
        _logger.warning("%s", result)
    return result


def from_inbox(
    inbox: Inbox, tool: str | None, max_error: float, delta: float
) -> tuple[Policy, Labelling]:
    """Return the policy for the agent that an inbox has recorded last, and what it rests on."""
    store = store_of(inbox)
    if (found := read_labels(store, tool, max_error, delta)) is None:
        raise ValueError(nothing_recorded(store, tool))
    for part in found.varied:
        _logger.warning(
            "the agent's %s varied from turn to turn, so the policy cannot notice an edit. Give "
            "the gate a version=, and change it whenever you make one",
            part.replace("_", " "),
        )
    policy = walked(
        found.walk,
        found.standing,
        found.labels,
        may_grow=True,
        delta=delta,
        coverage=found.share_at(found.standing.threshold),
        existing_answers=True,
        setup=found.setup,
    )
    return policy, found


def python_for(inbox: Inbox, policy: Policy, path: Path) -> str:
    """Return the Python that builds a recorded agent's gate. The policy gives it its method."""
    store, setup = store_of(inbox), Setup.load(policy.setup or {})
    agent, recorded = setup.agent or {}, tools_in(store)
    options = {} if agent["tool"] else {"policy": "policy"}
    bars = {name: "policy" if name == agent["tool"] else DEFAULT_THRESHOLD for name in recorded}
    if tools := ", ".join(f"{name!r}: {bar}" for name, bar in bars.items() if name):
        options["tools"] = f"{{{tools}}}"
    if "" not in recorded:
        options["answers"] = "False"
    if agent["version"]:
        options["version"] = repr(agent["version"])
    own = _own_options(setup)
    if setup.fields and not {"estimator", "fields"} & set(own):
        options["fields"] = repr(setup.fields)
    options |= {name: name for name in own} | {"inbox": "inbox", "audit_rate": "0.05"}
    notes = [f"# {name} is your own, as in the shadow" for name in own]
    if len(recorded) > 1:
        notes.append("# for the rest that it gates, add their policies and the shadow's options")
    has_password = ":***@" in (place := store.database.name)
    return "\n".join(
        [
            "from howsure import ConfidenceMiddleware, Inbox, Policy",
            *notes,
            f"inbox = Inbox(queue={store.queue!r})  # its URL is in HOWSURE_INBOX"
            if has_password
            else f"inbox = Inbox({place!r}, queue={store.queue!r})",
            f"policy = Policy.load({str(path.absolute())!r})",
            f"gate = ConfidenceMiddleware({', '.join(f'{k}={v}' for k, v in options.items())})",
        ]
    )


def _own_options(setup: Setup) -> list[str]:
    """Name the gate's options that held the user's own objects, which a policy only describes."""
    agent = setup.agent or {}
    own = [name for name in ("hold_if", "critic", "context", "answers") if agent.get(name)]
    is_agents_model = setup.model is None or setup.model.items() <= (agent["model"] or {}).items()
    is_unusual = setup.panel or setup.compare or setup.key or setup.version != agent["version"]
    if agent["scorer"] or not is_agents_model or (setup.model and is_unusual):
        return [*own, "estimator"]
    check = Setup.load(agent["check"]) if "check" in agent else setup
    has_function = any("#" in rule for rule in (setup.fields or {}).values())  # before its digest
    given = {"judge": isinstance(check.judge, dict), "verify": check.verify, "fields": has_function}
    return [*own, *(name for name, is_given in given.items() if is_given)]
