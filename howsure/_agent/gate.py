"""`create_gate`."""

from functools import cache
from typing import TYPE_CHECKING, Any

from langchain_core.runnables import Runnable
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Checkpointer

from howsure._agent.gate_graph import Gate
from howsure._agent.gate_options import check_method, gate_rules, warn_if_unlike
from howsure._core.chain_question import to_chain_question
from howsure._core.estimate import Estimate
from howsure._core.policy import Policy
from howsure._core.question import Question, to_question
from howsure._estimator.estimator import assembly_of, check_estimator, is_chain
from howsure._estimator.setup import check_question, check_setup
from howsure.graphs.gate import wire_gate
from howsure.nodes.gate.rules import OnLow, Rules

if TYPE_CHECKING:
    from howsure.review import Inbox


def create_gate(
    estimator: Runnable[Any, Estimate],
    *,
    threshold: float | None = None,
    policy: Policy | None = None,
    on_low: OnLow = "review",
    escalate: Runnable[Any, Estimate] | None = None,
    checkpointer: Checkpointer = None,
    inbox: "Inbox | None" = None,
    audit_rate: float = 0.0,
    expires_in: float | None = None,
) -> CompiledStateGraph[Any, Any, Any, Any]:
    """Return a graph that lets confident answers through and holds back the rest.

    It takes whatever an estimator takes, and returns `answer`, `confidence`, `outcome`, `message`
    and `estimate`. No answer, and a provider's outage, never pass.

    Args:
        estimator: From `create_estimator`.
        threshold: The lowest confidence that passes; by default 0.8.
        policy: A certified threshold in its place, from `fit_policy`. It refuses an estimator
            other than its own, and fills in the result's `calibrated_confidence`.
        on_low: `review` pauses for a person. `queue` withholds the answer and lists it in the
            inbox, under the result's `review_id`. `abstain` only withholds it, and `flag` returns
            it marked as unsure.
        escalate: A stronger estimator, which is tried before `on_low` applies.
        checkpointer: Keeps paused threads. A gate inside another graph uses that graph's.
        inbox: Where reviews are listed for people to find.
        audit_rate: The share of accepted answers that also go to the inbox, without pausing.
        expires_in: The seconds after which a review that nobody has decided counts as rejected.
    """
    rules = gate_rules(threshold, policy, on_low, escalate, inbox, audit_rate, expires_in)
    return compile_gate(estimator, escalate, rules, checkpointer, warns=True)


def compile_gate(
    estimator: Runnable[Any, Estimate],
    escalate: Runnable[Any, Estimate] | None,
    rules: Rules,
    checkpointer: Checkpointer,
    *,
    tool_calls: bool = False,
    warns: bool = False,
) -> Gate:
    """Wire a gate and compile it. One for `tool_calls` alone never stops early.

    One that `warns` does so once, at a kind of answer that its policy was not fitted on.
    """
    check_estimator("estimator", estimator)
    if escalate is not None:
        check_estimator("escalate", escalate)
    assembly, asks = assembly_of(estimator), not is_chain(estimator)
    convert = to_question if asks else to_chain_question

    @cache
    def warn_once(*, is_existing: bool) -> None:
        warn_if_unlike(rules.policy, existing_answers=is_existing)

    def complete(input: Any) -> Question:
        question = assembly.method.complete(input) if assembly else convert(input)
        if rules.policy is not None:
            check_question(rules.policy, question)
        if warns:
            warn_once(is_existing=question.answer is not None)
        return question

    for each in filter(None, () if tool_calls else (assembly, assembly_of(escalate))):
        check_method(each.method, rules)
    if rules.policy is not None:
        check_setup(rules.policy, estimator)
    builder = wire_gate(estimator, escalate, rules)
    if assembly_of(escalate) and is_chain(escalate) == asks:
        raise ValueError("both or neither of estimator and escalate must be from with_confidence")
    return Gate.of(builder, checkpointer, name="howsure-gate", complete=complete, asks=asks)
