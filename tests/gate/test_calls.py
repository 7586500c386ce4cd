from json import dumps
from typing import Annotated

import pytest
from langchain.agents import create_agent
from langchain.agents.structured_output import ToolStrategy
from langchain.tools import InjectedState, ToolRuntime, tool
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.runnables import ConfigurableField
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from pydantic import BaseModel

from howsure import ConfidenceMiddleware, create_estimator
from howsure.testing import FakeEstimator, ScriptedChatModel
from tests.scripts import THREAD, says
from tests.shop import ASK, LOOK, change, gate, model_for, refund, resume, turn


def told(result):
    return [message.text for message in result["messages"] if message.type == "tool"]


def test_a_confident_call_runs_once(shop, run):
    result = run(shop.sure(system_prompt="Be fair."), ASK, THREAD)
    assert shop.refunds == [40]
    assert result["messages"][1].response_metadata == {"confidence": 1, "outcome": "accepted"}
    draft, *samples, _ = shop.model.calls
    assert [(s.messages, s.tools) for s in samples] == [(draft.messages, draft.tools)] * 5


def test_other_tools_cost_nothing(shop, run):
    run(shop.agent(turn(LOOK), None), ASK, THREAD)
    assert (shop.looks, len(shop.model.calls)) == ([7], 2)


@pytest.mark.parametrize(
    ("decision", "refunds", "words", "outcome"),
    [
        ("approve", [4000], "paid 4000", "approved"),
        (
            change(refund(40)),
            [40],
            "changed this call to issue_refund(order=7, amount=40)",
            "edited",
        ),
        (change(refund("40", "7", reason="7")), [40], 'amount=40, reason="7"', "edited"),
        ({"type": "reject", "message": "Too much."}, [], "Their reason: Too much.", "rejected"),
        ({"type": "respond", "message": "Paid by hand."}, [], "Paid by hand.", "responded"),
    ],
)
def test_nothing_runs_before_the_decision(shop, run, decision, refunds, words, outcome):
    agent = shop.agent(turn(LOOK, refund(4000)), turn(refund(40)))
    (pause,) = run(agent, ASK, THREAD)["__interrupt__"]
    (action,) = pause.value["action_requests"]
    assert (action["name"], action["args"]) == ("issue_refund", {"order": 7, "amount": 4000})
    assert "issue_refund.amount is 4000, and elsewhere 40" in action["description"]
    assert "issue_refund(order=7, amount=40) (5 of 5)" in action["description"]
    assert (shop.refunds, shop.looks) == ([], [])
    result = run(agent, resume(decision), THREAD)
    assert (shop.refunds, shop.looks, len(shop.model.calls)) == (refunds, [7], 7)
    assert words in str(told(result))
    assert result["messages"][1].response_metadata["outcome"] == outcome
    assert result["messages"][-1].text == "Done."


@pytest.mark.parametrize(
    ("decisions", "cause"),
    [
        ([change(refund("lots"))], "'lots' is not a number"),
        ([change(refund(40, reson="late"))], "no argument 'reson'"),
        ([change({"name": "issue_refund", "args": {"order": 7}})], "amount: it is required"),
        ([change(LOOK)], "cannot call another tool"),
        (["approve", "approve"], "at most 1 item"),
        ([change(refund("NaN"))], "have to be finite"),
        ([change(refund(float("inf")))], "have to be finite"),
        ([{"type": "approve", "args": {"amount": 40}}], "need an edit"),
        ([{"type": "reject", "decisions": [{"type": "approve"}]}], "both 'reject' and 'approve'"),
    ],
)
def test_a_bad_decision_leaves_the_review_open(shop, decisions, cause):
    agent = shop.unsure()
    agent.invoke(ASK, THREAD)
    with pytest.raises(ValueError, match=cause):
        agent.invoke(resume(*decisions), THREAD)
    agent.invoke(resume(change(refund(40))), THREAD)
    assert shop.refunds == [40]


def test_parallel_calls_each_take_a_decision(shop, run):
    agent = shop.agent(turn(refund(1), refund(2, 8), refund(3, 9)), turn(refund(1)))
    assert len(run(agent, ASK, THREAD)["__interrupt__"][0].value["action_requests"]) == 3
    result = run(agent, resume("approve", "reject", change(refund(30, 9))), THREAD)
    assert (sorted(shop.refunds), len(told(result))) == ([1, 30], 3)


def test_abstaining_names_the_argument_in_doubt(shop, run):
    result = run(shop.unsure([gate(on_low="abstain")], "Paid!", checkpointer=None), ASK)
    (words,) = told(result)
    assert ("issue_refund.amount" in words, "issue_refund.order" in words) == (True, False)
    assert (shop.refunds, result["messages"][1].text) == ([], "")


def test_a_flagged_call_runs(shop):
    result = shop.unsure([gate(on_low="flag")]).invoke(ASK, THREAD)
    assert (shop.refunds, result["messages"][1].response_metadata["outcome"]) == ([4000], "flagged")


@pytest.mark.parametrize("on_low", ["review", "abstain", "flag"])
@pytest.mark.parametrize(
    ("draft", "samples"),
    [
        (turn(refund(40)), ConnectionError("down")),
        (turn(refund(40)), [turn(refund(40)), *[ConnectionError("down")] * 4]),
        (turn(refund(40), response_metadata={"finish_reason": "length"}), turn(refund(40))),
    ],
)
def test_a_fault_never_lets_a_call_run(shop, draft, samples, on_low):
    result = shop.agent(draft, samples, [gate(on_low=on_low)]).invoke(ASK, THREAD)
    assert (shop.refunds, "__interrupt__" in result) == ([], on_low == "review")


@pytest.mark.parametrize(
    ("decision", "shown"), [("approve", 1), ("reject", 0), (change(refund(4)), 0)]
)
def test_text_is_held_with_its_call(shop, decision, shown):
    agent = shop.unsure(text="I am paying it now.")

    def streamed(given):
        return [m.text for m, _ in agent.stream(given, THREAD, stream_mode="messages")]

    assert "paying" not in str([streamed(ASK), agent.get_state(THREAD).values["messages"]])
    assert "I am paying it now." in str(agent.get_state(THREAD).interrupts)
    assert streamed(resume(decision)).count("I am paying it now.") == shown
    assert str(agent.get_state(THREAD).values["messages"]).count("paying") == shown


@pytest.mark.parametrize(("bars", "pauses"), [((0.6, 0.5), False), ((0.5, 0.9), True)])
def test_a_turn_has_to_pass_the_threshold_of_each_tool(shop, bars, pauses):
    both, tools = turn(refund(40), LOOK), dict(zip(("issue_refund", "look_up"), bars, strict=True))
    agent = shop.agent(both, [both] * 3 + [turn(refund(40))] * 2, [gate(tools=tools)])
    assert ("__interrupt__" in agent.invoke(ASK, THREAD)) == pauses


@pytest.mark.parametrize(("confidence", "refunds"), [(0.9, [4000]), (0.3, [])])
def test_with_a_fake_estimator(shop, confidence, refunds):
    result = shop.unsure([gate(estimator=FakeEstimator(confidence))]).invoke(ASK, THREAD)
    assert (shop.refunds, "__interrupt__" in result) == (refunds, not refunds)


def test_a_stronger_estimator_is_asked_before_a_person(shop):
    stronger = create_estimator(ScriptedChatModel(turn(refund(4000))))
    shop.unsure([gate(escalate=stronger)]).invoke(ASK, THREAD)
    assert shop.refunds == [4000]


def test_samples_run_under_the_agents_config(shop):
    field = ConfigurableField(id="script")
    estimator = create_estimator(ScriptedChatModel("No.").configurable_fields(script=field))
    config = {"configurable": {"thread_id": "1", "script": turn(refund(40))}}
    shop.sure([gate(estimator=estimator)]).invoke(ASK, config)
    assert shop.refunds == [40]


def test_an_unknown_name_is_an_error_before_any_call(shop, run):
    agent = shop.sure([gate(tools=["issue_refnd"])])
    with pytest.raises(ValueError, match=r"'issue_refnd'.*It runs issue_refund, look_up"):
        run(agent, ASK, THREAD)
    assert shop.model.calls == []


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"tools": "issue_refund"}, "a list of names"),
        ({"tools": {"issue_refund": 90}}, "threshold"),
        ({"answers": False}, "nothing to gate"),
        ({"answers": "no"}, "answers is True"),
    ],
)
def test_a_bad_option(options, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        ConfidenceMiddleware(**options)


@pytest.mark.parametrize(("draft", "calls"), [("Hello!", 1), ("It is $40", 7)])
def test_a_function_picks_the_answers_to_gate(draft, calls):
    model = ScriptedChatModel({"Reply in exactly": says(draft, 90), "": draft})
    middleware = ConfidenceMiddleware(answers=lambda reply: "$" in reply.text)
    assert create_agent(model, middleware=[middleware]).invoke(ASK)["messages"][-1].text == draft
    assert len(model.calls) == calls


def test_a_call_and_then_the_answer_are_each_reviewed(shop):
    script = {
        "Reply in exactly": says("Done.", 10),
        "paid": "Done.",
        "": [turn(refund(n)) for n in range(6)],
    }
    agent = create_agent(
        ScriptedChatModel(script),
        shop.tools,
        middleware=[gate(answers=True)],
        checkpointer=InMemorySaver(),
    )
    pauses = [agent.invoke(given, THREAD)["__interrupt__"][0] for given in (ASK, resume("approve"))]
    assert [p.value["action_requests"][0]["name"] for p in pauses] == [
        "issue_refund",
        "review_answer",
    ]
    assert agent.invoke(resume("approve"), THREAD)["messages"][-1].text == "Done."
    assert shop.refunds == [0]


def test_a_structured_response_does_not_carry_a_call_past_the_gate(shop):
    class Receipt(BaseModel):
        paid: int

    def receipt(paid):
        return {"name": "Receipt", "args": {"paid": paid}}

    script = {"not run": turn(receipt(0)), "": turn(refund(4000), receipt(4000))}
    estimator = create_estimator(ScriptedChatModel(turn(refund(40))))
    agent = create_agent(
        ScriptedChatModel(script),
        shop.tools,
        middleware=[gate(estimator=estimator, on_low="abstain")],
        response_format=ToolStrategy(Receipt),
    )
    assert (agent.invoke(ASK)["structured_response"], shop.refunds) == (Receipt(paid=0), [])


def test_the_user_moves_on_without_waiting(shop):
    agent = shop.unsure()
    agent.invoke(ASK, THREAD)
    result = agent.invoke({"messages": "Well?"}, THREAD)
    assert [m.type for m in result["messages"]] == ["human", "ai", "tool", "human", "ai"]
    assert (shop.refunds, "not run" in told(result)[0]) == ([], True)


def test_a_tool_may_take_injected_arguments_and_use_other_tools(shop, run):
    inner = tool(shop.tools[0])

    @tool("issue_refund")
    def outer(
        order: int, amount: float, runtime: ToolRuntime, state: Annotated[dict, InjectedState]
    ):
        """Pay money back, less a fee."""
        return inner.invoke({"order": order, "amount": amount - 1})

    model = model_for(turn(refund(40)), turn(refund(40)))
    run(create_agent(model, [outer], middleware=[gate()]), ASK)
    assert shop.refunds == [39]


def test_the_middleware_keeps_its_class():
    assert type(gate()) is ConfidenceMiddleware


def insisting(shop, again):
    """Return an agent that is unsure of paying 4000, and after any result sure of `again`."""

    def script(call):
        results = sum(message.type == "tool" for message in call.messages)
        if not results:
            return turn(refund(4000 if call.sample is None else 40))
        return turn(again) if results == 1 or call.messages[-1].type == "human" else "Done."

    model = ScriptedChatModel(script)
    return create_agent(model, shop.tools, middleware=[gate()], checkpointer=InMemorySaver())


@pytest.mark.parametrize(
    "decision", ["reject", change(refund(40)), {"type": "respond", "message": "Paid by hand."}]
)
def test_samples_do_not_outvote_a_reviewer(shop, run, decision):
    agent = insisting(shop, refund(4000.0, reason="other"))
    run(agent, ASK, THREAD)
    *_, refused, last = run(agent, resume(decision), THREAD)["messages"]
    assert (4000 in shop.refunds, last.text) == (False, "Done.")
    assert "already stopped or changed it" in refused.text


def test_a_rejection_holds_the_tool_only_until_the_user_writes(shop):
    agent = insisting(shop, refund(40))
    agent.invoke(ASK, THREAD)
    (pause,) = agent.invoke(resume("reject"), THREAD)["__interrupt__"]
    assert (shop.refunds, pause.value["confidence"]) == ([], 1)
    agent = insisting(shop, refund(4000))
    for given in (ASK, resume("reject"), {"messages": "It was 4000."}):
        agent.invoke(given, THREAD)
    assert shop.refunds == [4000]


def paying(shop, function, **fields):
    shop.tools = [
        StructuredTool.from_function(function, name="issue_refund", description="Pay.", **fields)
    ]
    return shop


def test_arguments_that_langchain_reserves_do_not_stop_a_call(shop):
    def bare(order: int, amount: float, runtime=None):
        return "paid"

    call = turn(refund(40, callbacks=["sms"]))
    assert told(paying(shop, bare).sure().invoke(ASK, THREAD)) == ["paid"]
    paying(shop, lambda **args: "paid", args_schema={"type": "object", "properties": {}})
    assert told(shop.agent(call, call).invoke(ASK, THREAD)) == ["paid"]


@pytest.mark.parametrize("is_direct", [False, True])
@pytest.mark.parametrize("is_command", [False, True])
def test_word_of_an_edit_goes_to_the_agent_and_not_to_the_user(shop, is_direct, is_command):
    def pay(order: int, amount: float, runtime: ToolRuntime):
        result = ToolMessage("paid", tool_call_id=runtime.tool_call_id)
        return Command(update={"messages": [result]}) if is_command else "paid"

    agent = paying(shop, pay, return_direct=is_direct).unsure()
    agent.invoke(ASK, THREAD)
    notice = "A reviewer changed this call to issue_refund(order=7, amount=40).\n\n"
    (words,) = told(agent.invoke(resume(change(refund(40))), THREAD))
    assert words == ("paid" if is_direct else f"{notice}paid")


@pytest.mark.parametrize(
    "reason", [{"pattern": r"^\p{L}+$"}, {"type": "str"}, {"type": "object", "required": True}]
)
def test_a_rule_that_cannot_be_applied_is_left_to_the_tool(shop, reason):
    schema = {"type": "object", "properties": {"order": {}, "amount": {"type": "number"}}}
    schema["properties"]["reason"] = reason
    paying(shop, lambda **args: "paid", args_schema=schema)
    call = refund(40, reason={} if "required" in reason else "cassé")
    assert told(shop.agent(turn(call), turn(call)).invoke(ASK, THREAD)) == ["paid"]
    agent = shop.unsure()
    agent.invoke(ASK, THREAD)
    with pytest.raises(ValueError, match="'x' is not a number"):
        agent.invoke(resume(change(call | {"args": call["args"] | {"amount": "x"}})), THREAD)
    assert told(agent.invoke(resume(change(call)), THREAD))[0].endswith("paid")


def test_a_number_that_json_lacks_is_held_and_shown(shop):
    call = turn(refund(float("inf")))
    (pause,) = shop.agent(call, call).invoke(ASK, THREAD)["__interrupt__"]
    assert pause.value["action_requests"][0]["args"]["amount"] == "Infinity"


def test_a_fake_estimator_makes_no_call_of_its_own(shop):
    assert FakeEstimator().invoke({"question": "Refund it.", "tools": shop.tools}).answer == []


@pytest.mark.parametrize("way", ["command", "by id", "update_state", "update_state and look"])
def test_a_decision_does_not_cover_a_call_that_was_changed_during_the_pause(shop, run, way):
    agent = shop.unsure()
    paused = run(agent, ASK, THREAD)
    message, approval = paused["messages"][-1], resume("approve")
    calls = [message.tool_calls[0] | refund(9999)]
    update = {"messages": [message.model_copy(update={"tool_calls": calls})]}
    if way.startswith("update_state"):
        agent.update_state(THREAD, update)
        given = None if "look" in way else approval
    elif way == "by id":
        given = Command(resume={paused["__interrupt__"][0].id: approval.resume}, update=update)
    else:
        given = Command(resume=approval.resume, update=update)
    (pause,) = run(agent, given, THREAD)["__interrupt__"]
    assert (pause.value["action_requests"][0]["args"]["amount"], shop.refunds) == (9999, [])
    run(agent, approval, THREAD)
    assert shop.refunds == [9999]


@pytest.mark.parametrize(
    "block",
    [
        lambda args: {"type": "tool_call", "id": "1", "name": "issue_refund", "args": args},
        lambda args: {"type": "tool_use", "id": "1", "input": args, "partial_json": dumps(args)},
        lambda args: {"type": "function_call", "call_id": "1", "arguments": dumps(args)},
    ],
)
def test_an_edit_reaches_the_providers_own_copy_of_the_call(shop, block):
    thought = {"type": "reasoning", "id": "r"}
    draft = AIMessage(
        [thought, block(refund(4000)["args"])], tool_calls=[refund(4000) | {"id": "1"}]
    )
    agent = shop.agent(draft, turn(refund(40)))
    agent.invoke(ASK, THREAD)
    agent.invoke(resume(change(refund(45))), THREAD)
    assert shop.model.calls[-1].messages[1].content == [thought, block(refund(45)["args"])]
