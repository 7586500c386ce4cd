"""`create_gate`, and the options that every form of the gate shares."""

import asyncio
import json
import logging
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import aclosing, nullcontext
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any, get_args

from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.runnables import Runnable, ensure_config
from langchain_core.runnables.config import get_config_list, patch_config
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Checkpointer, Command, GraphOutput
from pydantic import BaseModel
from typing_extensions import override

from howsure._agent.reruns import Rerun
from howsure._core.concurrency import in_thread
from howsure._core.display import DEFAULT_THRESHOLD
from howsure._core.internals import NodeRun, has_checkpointer
from howsure._core.policy import digest
from howsure._core.serialise import check_storable, restore_instance, unpack
from howsure._core.validate import OptionError, duration, one_of, share
from howsure._estimate import Estimate
from howsure._estimator.estimator import assembly_of, check_estimator, is_chain
from howsure._estimator.setup import check_no_agent, check_question, check_setup
from howsure._gate.case import question_data
from howsure._gate.gate import Gate, OnLow, Queue, Scorer, Threshold, auditor
from howsure._gate.tool_calls import unanswered
from howsure._policy import Policy
from howsure._question import Question, find_class, to_chain_question, to_question
from howsure.graphs.compiled import Graph
from howsure.graphs.gate import GateInput, wire_gate
from howsure.graphs.parts import Method
from howsure.parsers.types import answer_type_of
from howsure.parsers.types.output import content_of, typed_like, with_content

if TYPE_CHECKING:
    from howsure.review import Inbox

_IN_ORDER = "__howsure_in_order"

_logger = logging.getLogger("howsure")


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
        estimator: From `create_estimator`, or any runnable from a `Question` to an `Estimate`.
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
    gate = gate_of(threshold, policy, on_low, escalate, inbox, audit_rate, expires_in)
    return compile_gate(with_scorer(gate, estimator), checkpointer)


def gate_of(
    threshold: float | None,
    policy: Policy | None,
    on_low: OnLow,
    escalate: Scorer | None,
    inbox: "Inbox | None",
    audit_rate: float = 0.0,
    expires_in: float | None = None,
) -> Gate:
    """Return the gate that some options stand for, still without its scorer."""
    one_of("on_low", on_low, get_args(OnLow))
    if escalate is not None:
        check_estimator("escalate", escalate)
    if share("audit_rate", audit_rate) and inbox is None:
        raise ValueError("audit_rate needs an inbox to queue the audits in")
    if on_low == "queue" and inbox is None:
        raise ValueError("on_low='queue' needs an inbox to queue the answers in")
    if expires_in is not None:
        duration("expires_in", expires_in)
        if inbox is None:
            raise ValueError("expires_in needs an inbox, which keeps the time")
        if on_low not in ("review", "queue"):
            raise ValueError(f"with on_low={on_low!r} nothing waits, so expires_in has no effect")
    intake = intake_of(inbox, expires_in)
    observers = (auditor(intake, audit_rate),) if intake and audit_rate else ()
    thresholds = (threshold_of(threshold, policy, escalate),)
    return Gate(thresholds, on_low, stronger=escalate, inbox=intake, observers=observers)


def threshold_of(threshold: float | None, policy: object, escalate: object) -> Threshold:
    """Return what a case has to reach."""
    if policy is None:
        return share("threshold", DEFAULT_THRESHOLD if threshold is None else threshold)
    if not isinstance(policy, Policy):
        kind = type(policy).__name__
        raise TypeError(f"policy must be a Policy, as from Policy.load(path), not {kind}")
    if threshold is not None:
        raise ValueError("give threshold or policy, not both: a policy has its own threshold")
    if escalate is not None:
        raise ValueError(
            "escalate cannot be used with a policy, whose certificate covers one estimator. Use "
            "on_low='abstain', and put what is left to a second gate with a policy of its own"
        )
    if policy.threshold is None:
        _logger.warning("%s", policy)
    return policy


def intake_of(inbox: "Inbox | None", expires_in: float | None = None) -> Queue | None:
    """Return a gate's side of an inbox."""
    if inbox is None:
        return None
    from howsure.review._intake import Intake  # which loads SQLAlchemy

    return Intake(inbox, expires_in)


def with_scorer(gate: Gate, scorer: Scorer) -> Gate:
    """Return a gate with a scorer that suits it and its policy."""
    gate = scored_by(gate, scorer)
    if gate.policy is not None:
        check_no_agent(gate.policy)
        check_setup(gate.policy, scorer)
    return gate


def scored_by(gate: Gate, scorer: Scorer, *, tool_calls: bool = False) -> Gate:
    """Return a gate with a scorer that suits it. One for `tool_calls` alone never stops early."""
    check_estimator("estimator", scorer)
    for assembly in filter(None, () if tool_calls else map(assembly_of, (scorer, gate.stronger))):
        check_method(assembly.method, gate)
    if assembly_of(gate.stronger) and is_chain(gate.stronger) != is_chain(scorer):
        raise ValueError("both or neither of estimator and escalate must be from with_confidence")
    return replace(gate, scorer=scorer)


def check_method(method: Method, gate: Gate) -> None:
    """Refuse a threshold that a method's scores cannot be held to, and warn of a poor one."""
    if isinstance(threshold := gate.thresholds[0], Policy):  # which certifies its own
        return
    # A run that stops early is settled for one threshold only.
    if (aim := method.sampling.early_stop) not in (None, threshold):
        raise ValueError(f"the estimator has early_stop={aim}, so the threshold must be {aim} too")
    if method.settings.formula.needs_policy:
        _logger.warning(
            "the scores of %s rank answers, but are not chances: wrong answers often pass a "
            "threshold of %s. Give the gate a policy, from fit_policy or howsure calibrate",
            method.settings.method,
            threshold,
        )


def warn_if_unlike(policy: Policy | None, *, existing_answers: bool) -> None:
    """Warn where a policy was fitted on one kind of answer, and is to judge the other."""
    if policy is not None and policy.existing_answers not in (None, existing_answers):
        kinds = ("the estimator's own answers", "existing answers, such as an agent's")
        _logger.warning(
            "the policy was fitted on %s. For its certificate to hold here, fit it on %s",
            kinds[not existing_answers],
            kinds[existing_answers],
        )


def complete(gate: Gate, input: Any) -> Question:
    """Return an input as the gate's scorer will read it.

    Raises:
        ValueError: If the scorer or the policy cannot take it. Later it would seem an outage.
    """
    convert = to_chain_question if is_chain(gate.scorer) else to_question
    question = own.method.complete(input) if (own := assembly_of(gate.scorer)) else convert(input)
    check_storable(question.answer_type)
    if gate.policy is not None:
        check_question(gate.policy, question)
    return question


def compile_gate(gate: Gate, checkpointer: Checkpointer, *, warns: bool = True) -> "GateGraph":
    """Wire a gate and compile it. It warns once of a kind of answer that its policy has not met."""
    warn_once = cache(partial(warn_if_unlike, gate.policy if warns else None))

    def read(input: Any) -> Question:
        question = complete(gate, input)
        _refuse_unscored(question.question, question)
        warn_once(existing_answers=question.answer is not None)
        return question

    asks = not is_chain(gate.scorer)
    own = {"complete": read, "asks": asks, "mark": _mark_of(gate)}
    return GateGraph.of(wire_gate(gate), checkpointer, "howsure-gate", **own)


def _mark_of(gate: Gate) -> str:
    """Return what tells a gate from another that is asked the same, in any process."""
    settings = own.method.settings if (own := assembly_of(gate.scorer)) else None
    scorer = settings and [settings.method, settings.panel.members]
    return digest([scorer, gate.on_low, gate.policy.id if gate.policy else gate.thresholds])


class GateGraph(Graph):
    """A compiled graph whose state is JSON data, while its callers deal in questions and classes.

    Input is converted before it is checkpointed, and sets every field. On a reused thread, the
    last question's choices and its answer would otherwise be taken for part of the next.
    """

    def __init__(
        self, *, complete: Callable[[Any], Question], asks: bool, mark: str, **attributes: Any
    ) -> None:
        super().__init__(**attributes)
        self.complete, self.asks = complete, asks  # a chain picks its own input from a state
        self.mark = mark

    @override
    def invoke(self, input: Any, config: Any = None, **kwargs: Any) -> Any:
        return _typed(super().invoke(input, config, **kwargs))

    @override
    async def ainvoke(self, input: Any, config: Any = None, **kwargs: Any) -> Any:
        return _typed(await super().ainvoke(input, config, **kwargs))

    @override
    def batch(self, inputs: list[Any], config: Any = None, **kwargs: Any) -> list[Any]:
        run = super().batch
        return [result for part in self._chunks(inputs, config) for result in run(*part, **kwargs)]

    @override
    async def abatch(self, inputs: list[Any], config: Any = None, **kwargs: Any) -> list[Any]:
        results = []
        for part in self._chunks(inputs, config):
            results += await super().abatch(*part, **kwargs)
        return results

    def _chunks(self, inputs: list[Any], config: Any) -> list[tuple[list[Any], Any]]:
        """Split a batch into the parts that may run at once.

        In a node they go one by one, so that even questions which change keep their order.
        """
        configs = get_config_list(config, len(inputs))
        if self.checkpointer is False or not any(map(has_checkpointer, configs)):
            return [(inputs, config)]
        node = NodeRun.around(configs[0])
        order = {_IN_ORDER: bool(node and node.is_calling())}
        configs = [patch_config(each, configurable=order) for each in configs]
        return [([input], own) for input, own in zip(inputs, configs, strict=True)]

    @override
    def stream(self, input: Any, config: Any = None, **kwargs: Any) -> Iterator[Any]:
        input, node, rerun = self._start(input, config)
        if rerun and node and node.is_resuming:
            rerun.find(node.saver.get_tuple)
        with rerun.running() if rerun else nullcontext() as own:
            yield from super().stream(input, _with_configurable(config, own), **kwargs)

    @override
    async def astream(self, input: Any, config: Any = None, **kwargs: Any) -> AsyncIterator[Any]:
        input, node, rerun = self._start(input, config)
        if rerun and node and node.is_resuming:
            loop, load = asyncio.get_running_loop(), node.saver.aget_tuple
            find = partial(
                rerun.find, lambda at: asyncio.run_coroutine_threadsafe(load(at), loop).result()
            )
            await asyncio.wrap_future(in_thread(find))
        with rerun.running() if rerun else nullcontext() as own:
            chunks: Any = super().astream(input, _with_configurable(config, own), **kwargs)
            async with aclosing(chunks):
                async for chunk in chunks:
                    yield chunk

    def _start(self, input: Any, config: Any) -> tuple[Any, NodeRun | None, Rerun | None]:
        """Return the input as JSON data, and inside a checkpointed node, that and the call."""
        if input is None or isinstance(input, Command):
            return input, None, None
        whole = ensure_config(config)
        is_nested = "langgraph_node" in whole["metadata"]
        # These raise here, where the caller's mistake cannot pass for an outage.
        question = self.complete(_own_part(input) if is_nested and self.asks else input)
        _refuse_unscored(_read(input, "messages"), question)
        given = answer_type_of(question).given_to_store()
        data = question_data(question.model_copy(update={"answer": given}))
        input = dict.fromkeys(GateInput.__annotations__) | data
        if isinstance(self.checkpointer, bool) or not (node := NodeRun.around(config)):
            return input, None, None
        call = [digest(json.dumps(data, sort_keys=True, default=repr)), self.mark]
        in_order = node.is_resuming and (whole["configurable"].get(_IN_ORDER) or node.is_calling())
        return {**input, "howsure_call": call}, node, Rerun(node, call, in_order=in_order)


def _with_configurable(config: Any, own: dict[str, Any] | None) -> Any:
    return config if own is None else {**(config or {}), "configurable": own}


def _refuse_unscored(messages: Any, question: Question) -> None:
    """Refuse to score something else while a conversation's last tool calls wait to be run."""
    if not isinstance(messages, list) or (question.tools and question.answer is not None):
        return
    last = next((each for each in reversed(messages) if not isinstance(each, ToolMessage)), None)
    if isinstance(last, AIMessage) and (calls := unanswered(messages)):
        raise OptionError(
            f"the conversation ends in a call to {calls[0]['name']}, which create_gate would not "
            "score. To gate tool calls, put create_tool_node in the place of ToolNode"
        )


def _read(state: Any, name: str) -> Any:
    return state.get(name) if isinstance(state, Mapping) else getattr(state, name, None)


def _own_part(state: Any) -> Any:
    """Pick the question out of a parent graph's state. Beside an outcome, `answer` is our own."""
    is_object = hasattr(state, "question") or hasattr(state, "messages")
    if isinstance(state, Question) or not (is_object or isinstance(state, Mapping)):
        return state
    fields = {name: _read(state, name) for name in GateInput.__annotations__}
    fields["question"] = fields["question"] or _read(state, "messages")
    is_ours = isinstance(state, Mapping) and set(state) <= set(fields)
    if not is_ours and fields["answer_type"] != "calls":  # many a graph has `tools` of its own
        fields |= {"tools": None, "gated": None}
    return {**fields, "answer": None} if _read(state, "outcome") else fields


def _typed(result: Any) -> Any:
    """Rebuild an answer that its stored form only stands for."""
    values = result.value if isinstance(result, GraphOutput) else result
    if isinstance(values, dict):
        kind, answer = values.pop("answer_class", None), values.get("answer")
        if isinstance(kind, dict) and "chain_output" in kind:
            values["answer"] = _chain_output(kind, answer, values["outcome"])
        elif isinstance(kind, dict) and answer is not None:
            values["answer"] = restore_instance(find_class(kind), answer)
        elif kind == "number" and isinstance(answer, str) and answer.removeprefix("-").isdecimal():
            values["answer"] = int(answer)
    return result


def _chain_output(stored: dict[str, Any], answer: Any, outcome: str) -> Any:
    """Return the chain's own output, or a reviewer's answer in the same type."""
    if answer is None:
        return None
    output, kind = unpack(stored["chain_output"]), stored["answer_type"]
    if outcome not in ("edited", "responded"):
        return output
    if isinstance(content := content_of(output), BaseModel):
        return with_content(output, restore_instance(type(content), answer))
    if isinstance(kind, dict):
        return restore_instance(find_class(kind), answer)
    return with_content(output, typed_like(content, answer))
