"""Whatever the gate does, a thread goes on with providers that sign or link their history."""

import asyncio

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command

from howsure import ConfidenceMiddleware, Inbox, create_confidence_tool, create_gate
from howsure.testing import FakeEstimator
from tests.provider_server import ProviderServer, Reply, offered, prompt

PROVIDERS = ["responses", "anthropic", "gemini"]
STREAMED = ["responses-streamed", "anthropic-streamed"]
THREAD = {"configurable": {"thread_id": "t"}}
EDIT = {"type": "edit", "edited_action": {"name": "refund", "args": {"amount": 500}}}
DECISIONS = {
    "approve": {"type": "approve"},
    "reject": {"type": "reject", "message": "It is not ours."},
    "respond": {"type": "respond", "message": "We will call you."},
}
ENDINGS = [*DECISIONS, "edit", "follow-up", "resolved", "abstain", "flag", "queue"]
RESOLVED = Command(goto="__end__")


@pytest.fixture(scope="module")
def clients():
    with ProviderServer() as server:
        made = {provider: server.client(provider) for provider in PROVIDERS}
        made |= {form: server.client("responses", output_version=form) for form in ("v0", "v1")}
        made |= {name: server.client(name.split("-")[0], streaming=True) for name in STREAMED}
        with asyncio.Runner() as runner:
            yield server, made, runner


class Chat:
    """An agent whose model thinks, gives these replies, and after them looks up and answers."""

    def __init__(self, clients, provider, replies, *, is_async=False, tools=(), gate=None):
        self.server, made, self._runner = clients
        self.server.reset()
        self.refunds, self._is_async = [], is_async
        self.replies = list(replies)
        self.server.respond = lambda body: self.replies.pop(0)

        def refund(amount: int) -> str:
            """Refund an order."""
            self.refunds.append(amount)
            return "Refunded."

        def look_up() -> str:
            """Look up the order."""
            return "A kettle."

        self.agent = create_agent(
            made[provider],
            [refund, look_up, *tools],
            system_prompt="Be brief.",
            middleware=[gate] if gate else [],
            checkpointer=InMemorySaver(),
        )

    def send(self, given):
        given = {"messages": given} if isinstance(given, str | list) else given
        if self._is_async:
            return self._runner.run(self.agent.ainvoke(given, THREAD))
        return self.agent.invoke(given, THREAD)

    def decide(self, *decisions):
        return self.send(Command(resume={"decisions": list(decisions)}))

    def end(self, ending, edit, calls=1):
        if ending == "resolved":
            assert "__interrupt__" not in self.send(RESOLVED)
        elif ending in (*DECISIONS, "edit"):
            self.decide(*[DECISIONS.get(ending, edit)] * calls)

    def goes_on(self):
        for _ in range(2):
            self.replies = [says("", ("look_up", {})), says("Fine.")]
            assert self.send("And now?")["messages"][-1].text == "Fine."
        assert self.server.refused == []


def says(text, *calls):
    return Reply(text, calls=list(calls), thinking="Let me see.")


def gate_for(ending, folder, **options):
    on_low = ending if ending in ("abstain", "flag", "queue") else "review"
    inbox = Inbox(folder / "inbox.db") if ending == "queue" else None
    estimator = FakeEstimator(lambda question: 0.9 if question.answer == "Fine." else 0.1)
    return ConfidenceMiddleware(estimator, on_low=on_low, inbox=inbox, **options)


@pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])
@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("provider", [*PROVIDERS, *STREAMED])
class TestAThreadGoesOn:
    def test_after_an_answer(self, clients, provider, ending, is_async, tmp_path):
        replies = [says("", ("look_up", {})), says("<think>Hm.</think> 30 days.")]
        chat = Chat(clients, provider, replies, is_async=is_async, gate=gate_for(ending, tmp_path))
        chat.send("How long?")
        chat.end(ending, {"type": "edit", "answer": "14 days."})
        chat.goes_on()

    @pytest.mark.parametrize("calls", [1, 2])
    @pytest.mark.parametrize("preamble", ["", "I will refund that."], ids=["bare", "preamble"])
    def test_after_calls(self, clients, provider, ending, is_async, preamble, calls, tmp_path):
        refunds = [("refund", {"amount": n}) for n in range(calls)]
        replies = [says("", ("look_up", {})), says(preamble, *refunds), says("Fine.")]
        gate = gate_for(ending, tmp_path, tools=["refund"])
        chat = Chat(clients, provider, replies, is_async=is_async, gate=gate)
        chat.send("Refund me.")
        chat.end(ending, EDIT, calls)
        chat.goes_on()
        ran = {"approve": [0, 1], "flag": [0, 1], "edit": [500, 500]}.get(ending, [])
        assert sorted(chat.refunds) == ran[:calls]


@pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])
@pytest.mark.parametrize("calls", [[], [("look_up", {})], [("refund", {"amount": 1})]], ids=str)
@pytest.mark.parametrize("provider", [*PROVIDERS, *STREAMED, "v0", "v1"])
def test_a_thread_goes_on_after_a_retry(clients, provider, calls, is_async, tmp_path):
    steps = [says("One moment.", *calls)] if calls else []
    replies = [says("", ("look_up", {})), says("30 days."), *steps, says("Fine.")]
    gate = gate_for("review", tmp_path, tools=["refund"], retries=1)
    chat = Chat(clients, provider, replies, is_async=is_async, gate=gate)
    chat.send("How long?")
    result = chat.decide(DECISIONS["reject"])
    result = chat.decide(DECISIONS["approve"]) if "__interrupt__" in result else result
    assert result["messages"][-1].text == "Fine."
    chat.goes_on()


@pytest.mark.parametrize("provider", [*PROVIDERS, "v0", "v1"])
def test_a_thread_goes_on_after_different_decisions_on_one_message(clients, provider, tmp_path):
    calls = [("refund", {"amount": 1}), ("look_up", {}), ("refund", {"amount": 2})]
    gate = gate_for("review", tmp_path, tools=["refund"])
    chat = Chat(clients, provider, [says("At once.", *calls), says("Fine.")], gate=gate)
    chat.send("Refund me.")
    chat.decide(DECISIONS["reject"], EDIT)
    chat.goes_on()
    assert chat.refunds == [500]


@pytest.mark.parametrize("ending", ["approve", "edit", "reject"])
def test_claude_gets_back_the_thinking_that_is_still_valid(clients, ending, tmp_path):
    replies = [says("At once.", ("refund", {"amount": 1})), says("Fine.")]
    chat = Chat(clients, "anthropic", replies, gate=gate_for(ending, tmp_path, tools=["refund"]))
    chat.send("Refund me.")
    chat.end(ending, EDIT)
    assert chat.server.requests[-1]["messages"][1]["content"][0]["thinking"] == "Let me see."


@pytest.mark.parametrize("verdict", ["filler", "unsupported"])
@pytest.mark.parametrize("call", [("look_up", {}), ("refund", {"amount": 1})], ids=str)
@pytest.mark.parametrize("provider", [*PROVIDERS, *STREAMED, "v0", "v1"])
def test_text_beside_a_call_is_checked_and_no_reasoning_is_streamed(
    clients, provider, call, verdict
):
    def respond(body):
        if "Sentence 1" in prompt(body):
            return says(f"Sentence 1: {verdict if 'One moment' in prompt(body) else 'filler'}")
        if "Should they run" in prompt(body):
            return says("Answer: yes\nConfidence: 99%")
        is_done = any(result in str(body) for result in ("A kettle.", "Refunded."))
        return says("Fine.") if is_done else says("One moment.", call)

    gate = ConfidenceMiddleware(tools=["refund"], critic=clients[1][provider], samples=1)
    chat = Chat(clients, provider, [], gate=gate)
    chat.server.respond = respond
    heard = []
    for text in ("Help me.", "And now?"):
        heard += [
            m for m, _ in chat.agent.stream({"messages": text}, THREAD, stream_mode="messages")
        ]
    texts = [message.text for message in heard if message.type != "tool" and message.text]
    assert texts == ["One moment."] * (verdict == "filler") + ["Fine.", "Fine."]
    assert ("Let me see" in repr(heard), chat.server.refused) == (False, [])
    assert "Let me see" in repr(chat.agent.get_state(THREAD).values["messages"][-1])


@pytest.mark.parametrize("is_reviewed", [False, True])
@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_graph_around_the_agent_streams_no_reasoning(clients, provider, is_reviewed):
    gate = ConfidenceMiddleware(FakeEstimator(0.1 if is_reviewed else 0.9))
    chat = Chat(clients, provider, [says("", ("look_up", {})), says("Fine.")] * 3, gate=gate)
    agent = chat.agent.copy({"checkpointer": None})
    graph = StateGraph(MessagesState).add_node("agent", agent).add_edge(START, "agent")
    graph = graph.compile(InMemorySaver())
    approve = Command(resume={"decisions": [DECISIONS["approve"]]})
    inputs = [{"messages": "Help me."}, *[approve] * is_reviewed] * 3
    heard = [m for given in inputs for m, _ in graph.stream(given, THREAD, stream_mode="messages")]
    assert [message.text for message in heard].count("Fine.") == 3
    assert ("Let me see" in repr(heard), chat.server.refused) == (False, [])


@pytest.mark.parametrize("method", ["support", "claims"])
@pytest.mark.parametrize(
    ("provider", "tools"),
    [
        *((provider, []) for provider in PROVIDERS),
        ("anthropic", [{"type": "code_execution_20260521", "name": "code_execution"}]),
        ("responses", [{"type": "code_interpreter", "container": {"type": "auto"}}]),
    ],
)
def test_samples_and_judges_are_not_refused(clients, provider, tools, method):
    def respond(body):
        if "You check a reply" in prompt(body):
            return says("Sentence 1: supported by 2")
        if not offered(body):
            return says("Answer: Fine.\nConfidence: 99%")
        if "Refunded." in str(body):
            return says("Fine.")
        return says("", ("refund", {"amount": 1}) if "A kettle." in str(body) else ("look_up", {}))

    gate = ConfidenceMiddleware(method=method, tools=["refund"])
    chat = Chat(clients, provider, [], tools=tools, gate=gate)
    chat.server.respond = respond
    reply = chat.send("Refund me.")["messages"][-1]
    assert (chat.server.refused, chat.refunds, reply.text) == ([], [1], "Fine.")


def without(kind):
    def change(messages):
        messages[1].content = [block for block in messages[1].content if block["type"] != kind]

    return change


@pytest.mark.parametrize(
    ("provider", "change", "reason"),
    [
        ("responses", without("text"), "required following item"),
        ("responses", without("reasoning"), "required 'reasoning' item"),
        ("anthropic", lambda messages: setattr(messages[0], "content", "Hi."), "signature"),
        ("anthropic", without("text"), "signature"),
        ("anthropic", lambda messages: messages[3].content.pop(0), "signature"),
        ("gemini", lambda messages: messages[1].additional_kwargs.clear(), "thought_signature"),
    ],
)
def test_the_server_refuses_broken_history(clients, provider, change, reason):
    server, made, _ = clients
    server.reset()
    server.respond = lambda body: says("One moment.", ("look_up", {}))
    messages = [HumanMessage("Hello.")]
    for _ in range(3):
        reply = made[provider].invoke(messages)
        messages += [reply, ToolMessage("A kettle.", tool_call_id=reply.tool_calls[0]["id"])]
    change(messages)
    with pytest.raises(Exception, match=reason):
        made[provider].invoke(messages)


class TestAgentChatUI:
    def held(self, clients, inbox, reply, **options):
        gate = ConfidenceMiddleware(FakeEstimator(0.1), inbox=inbox, **options)
        chat = Chat(clients, "anthropic", [reply, says("Fine.")], gate=gate)
        return chat, chat.send("Refund me.")

    @pytest.fixture
    def inbox(self, tmp_path):
        return Inbox(tmp_path / "inbox.db")

    @pytest.mark.parametrize("text", ["Successfully handled tool call.", "Done."])
    def test_a_filler_is_no_result(self, clients, inbox, text):
        reply = says("", ("refund", {"amount": 1}), ("look_up", {}))
        chat, paused = self.held(clients, inbox, reply, tools=["refund"], answers=False)
        fillers = [
            ToolMessage(text, tool_call_id=call["id"], id=f"do-not-render-{n}")
            for n, call in enumerate(paused["messages"][-1].tool_calls)
        ]
        chat.send([*fillers, HumanMessage("Did it go through?")])
        told = prompt(chat.server.requests[-1])
        assert (text in told, told.count("This call was not run"), chat.refunds) == (False, 2, [])
        assert inbox.get(paused["__interrupt__"][0].value["review_id"]).status == "dropped"

    @pytest.mark.parametrize("calls", [[], [("refund", {"amount": 1}), ("look_up", {})]], ids=str)
    def test_mark_as_resolved_closes_the_review(self, clients, inbox, calls):
        chat, paused = self.held(clients, inbox, says("Done.", *calls), tools=["refund"], retries=1)
        messages = chat.send(RESOLVED)["messages"]
        review = inbox.get(paused["__interrupt__"][0].value["review_id"])
        assert (review.status, review.decision, chat.refunds) == ("dropped", None, [])
        assert (chat.agent.get_state(THREAD).next, len(chat.server.requests)) == ((), 1)
        assert [m.status for m in messages if m.type == "tool"] == ["error"] * len(calls)
        assert not any("Done." in m.text for m in messages if isinstance(m, AIMessage))

    def test_mark_as_resolved_closes_a_gates_review(self, inbox):
        gate = create_gate(FakeEstimator(0.1), inbox=inbox, checkpointer=InMemorySaver())
        paused = gate.invoke({"question": "Where?", "answer": "Lima"}, THREAD)
        result = gate.invoke(RESOLVED, gate.get_state(THREAD).config)
        assert (result["answer"], result["outcome"]) == (None, "rejected")
        assert inbox.get(paused["__interrupt__"][0].value["review_id"]).status == "dropped"

    def test_mark_as_resolved_closes_only_the_review_that_was_waiting(self, clients):
        asking = says("", ("answer_with_confidence", {"question": "Where?"}))
        tool = create_confidence_tool(FakeEstimator(0.1))
        chat = Chat(clients, "anthropic", [asking, asking], tools=[tool])
        first = chat.send("Where?")["__interrupt__"][0].value["review_id"]
        assert chat.send(RESOLVED)["__interrupt__"][0].value["review_id"] != first
