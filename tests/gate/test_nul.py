"""PostgreSQL takes no NUL in text or JSONB, and a PDF or a model may well hold one."""

import pytest
from langchain.agents import create_agent
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver

from howsure import ConfidenceMiddleware, create_estimator, create_gate, with_confidence
from howsure.review import Inbox
from tests.provider_server import Reply

THREAD = {"configurable": {"thread_id": "1"}}


@pytest.fixture
def saver(database, tmp_path):
    kind, address = PostgresSaver, database
    if database.startswith("sqlite"):
        kind, address = SqliteSaver, str(tmp_path / "threads.db")
    with kind.from_conn_string(address) as opened:
        opened.setup()
        yield opened


@pytest.mark.parametrize(
    ("decision", "details", "answer"),
    [
        ("approve", {}, "a\0b"),
        ("edit", {"answer": "c\0d"}, "c\0d"),
        ("reject", {"message": "No\0."}, None),
    ],
)
def test_a_gate_keeps_every_nul(server, saver, database, decision, details, answer):
    server.respond = lambda body: Reply("Answer: a\0b\nConfidence: 10%")
    estimator, inbox = create_estimator(server.client("openai"), "vanilla"), Inbox(database)
    gate = create_gate(estimator, checkpointer=saver, inbox=inbox)
    gate.invoke({"question": "Q\0?", "context": "from a\0PDF", "answer": "a\0b"}, THREAD)
    (review,) = inbox.pending()
    assert (review.question, review.answer) == ("Q\0?", "a\0b")
    inbox.decide(review.id, {"type": decision, **details}, by="A\0nn")
    inbox.apply(gate)
    state = gate.get_state(THREAD)
    assert (state.next, state.values["question"], state.values["answer"]) == ((), "Q\0?", answer)
    assert gate.invoke("Next\0?", THREAD)["__interrupt__"]


def test_a_chain_keeps_every_nul(server, saver):
    server.respond = lambda body: Reply("a\0b")
    chain = ChatPromptTemplate([("user", "{q}")]) | server.client("openai") | StrOutputParser()
    assert (
        create_gate(with_confidence(chain), checkpointer=saver).invoke("Q\0?", THREAD)["answer"]
        == "a\0b"
    )


def test_an_agent_keeps_every_nul(server, saver, database):
    noted, inbox = [], Inbox(database)

    def note(text: str) -> str:
        """Take a note."""
        noted.append(text)
        return "No\0ted."

    def respond(body):
        if "tools" not in body:
            return Reply("Answer: other\0\nConfidence: 10%")
        if body["messages"][-1]["role"] == "tool":
            return Reply("Do\0ne.")
        return Reply("So\0.", calls=[("note", {"text": f"a\0{len(server.requests) == 1}"})])

    server.respond = respond
    gate = ConfidenceMiddleware(tools=["note"], inbox=inbox)
    agent = create_agent(
        server.client("openai"),
        [note],
        system_prompt="Be\0.",
        middleware=[gate],
        checkpointer=saver,
    )
    agent.invoke({"messages": ["Q\0?"]}, THREAD)
    for _ in ("the call", "the reply"):
        (review,) = inbox.pending()
        inbox.decide(review.id, "approve")
        inbox.apply(agent)
    texts = [message.text for message in agent.get_state(THREAD).values["messages"]]
    assert (noted, texts[0], texts[-2:]) == (["a\0True"], "Q\0?", ["No\0ted.", "Do\0ne."])
