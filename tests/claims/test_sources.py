"""What counts as evidence, what it leaves to samples, and what a claim keeps of its source."""

import base64
import json

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import TodoListMiddleware
from langchain_core.documents import Document
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage

from howsure import ConfidenceMiddleware, Estimate, Question, create_estimator, create_gate
from howsure._question import dump_question, load_question
from howsure.nodes.claims.evidence import evidence_in, has_evidence
from howsure.testing import ScriptedChatModel, tool_call, verdicts
from tests.claims.shop import after_tool, purposes, scored, scores

FACT = "The ferry leaves at 07:40."
REFUND = "Your refund of $500 has been issued."
ENCODED = base64.b64encode(FACT.encode()).decode()
BLOCKS = [
    {"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": FACT}},
    {
        "type": "document",
        "source": {"type": "content", "content": [{"type": "text", "text": FACT}]},
    },
    {"type": "resource", "resource": {"uri": "file:///a.txt", "text": FACT}},
    {"type": "resource", "resource": {"mimeType": "text/csv", "blob": ENCODED}},
    {"type": "search_result", "source": "a", "content": [{"type": "text", "text": FACT}]},
    {"type": "text-plain", "text": FACT, "mime_type": "text/plain"},
    {"type": "file", "base64": ENCODED, "mime_type": "text/markdown"},
    {"type": "file", "file": {"file_data": f"data:text/plain;base64,{ENCODED}"}},
]


def literal(claim, passage):
    return float(claim in passage)


def under(system, reply):
    return [SystemMessage(system), HumanMessage("Tell me."), AIMessage(reply)]


def calling(*exchanges):
    """Return a conversation of calls' arguments and their results."""
    messages = [HumanMessage("Help me.")]
    for id, (args, result) in enumerate(exchanges):
        messages += [
            AIMessage("", tool_calls=[{"name": "tool", "args": args, "id": str(id)}]),
            ToolMessage(result, tool_call_id=str(id)),
        ]
    return messages


@pytest.mark.parametrize(("verdict", "confidence"), [("supported", 1), ("contradicted", 0)])
def test_a_system_prompt_settles_a_reply_in_one_call(verdict, confidence):
    reply = "The warranty lasts for life [1]."
    gate = ConfidenceMiddleware(method="claims", on_low="flag")
    model = ScriptedChatModel(verdicts({"": verdict}, reply))
    agent = create_agent(model, system_prompt="[1] It lasts two years.", middleware=[gate])
    meta = agent.invoke({"messages": "Warranty?"})["messages"][-1].response_metadata
    assert (meta["claims"][0]["verdict"], meta["confidence"]) == (verdict, confidence)
    assert len(model.calls) == 2


def test_only_what_a_system_prompt_leaves_open_goes_on_to_samples(run):
    of_prompt = verdicts({"Hi": "filler", "free": "contradicted", "Lima": "unsupported"})
    model = ScriptedChatModel({"the system message": of_prompt, "": verdicts()})
    asked = under("We open at six. Parking is $5.", "Hi! We open at six. It is free. Lima is big.")
    estimate = run(create_estimator(model, "claims"), asked)
    assert (scores(estimate), estimate.usage.calls) == ([1, 1, 0, 1], 11)
    assert [bool(claim.source) for claim in estimate.claims] == [False, True, False, False]
    judged = [line for line in model.calls[-1].prompt.splitlines() if line[:10] == "Sentence 1"]
    assert judged == ['Sentence 1 says "Lima is big."']


@pytest.mark.parametrize("other", ["contradicted", "lost"])
def test_no_sample_overrules_a_member_that_objects_or_is_lost(other):
    scripts = {"a": "unsupported", "b": other}
    models = [ScriptedChatModel(verdicts({"": v}), model_name=name) for name, v in scripts.items()]
    estimate = create_estimator(models, "claims").invoke(under("It is $5.", "It is free."))
    assert (estimate.confidence, estimate.samples) == (0, [])


def test_no_sample_overrules_an_unclear_objection():
    script = {"could not read": "Sentence 1: unsupported", "": "Sentence 1: no, it is $5"}
    estimate = scored(script, under("It is $5.", "It is free."))
    assert (estimate.confidence, purposes(estimate)) == (0, ["check", "repair"])


def test_verify_leaves_open_only_what_the_prompt_does_not_speak_of():
    reply = "The warranty lasts for life. Lima is in Peru."
    estimate = scored(reply, under("The warranty lasts two years.", reply), verify=literal)
    assert scores(estimate) == [0, 1]


def test_after_a_look_up_nothing_is_left_to_samples():
    asked = [SystemMessage("Be kind."), *after_tool("Pending.")]
    estimate = scored(verdicts({"": "unsupported"}), asked)
    assert (estimate.confidence, estimate.usage.calls) == (0, 1)


@pytest.mark.parametrize("block", BLOCKS)
def test_a_document_block_is_evidence_from_a_tool_or_from_the_user(block):
    attached = [HumanMessage([block, {"type": "text", "text": "When?"}]), AIMessage(FACT)]
    for asked in (attached, after_tool([block], FACT)):
        estimate = scored("No idea.", asked, verify=literal)
        assert (estimate.confidence, estimate.claims[0].source) == (1, FACT)


def test_what_the_user_writes_and_a_pdf_are_none():
    pdf = {"type": "file", "base64": ENCODED, "mime_type": "application/pdf"}
    assert not has_evidence(Question([HumanMessage([pdf, {"type": "text", "text": FACT}])]))
    assert has_evidence(Question(under("Be kind.", FACT)))


@pytest.mark.parametrize("context", [[], "", ["", "\n"], [Document(" ")]])
def test_a_retrieval_that_found_nothing_supports_nothing(context):
    asked = Question("When?", context=context, answer=FACT)
    estimator = create_estimator(ScriptedChatModel(FACT), "claims", verify=lambda claim, text: 1)
    for each in (asked, load_question(dump_question(asked)), {**dict(asked), "context": context}):
        estimate = estimator.invoke(each)
        assert (estimate.confidence, estimate.usage.calls) == (0, 0)
    assert create_gate(estimator, on_low="flag").invoke(asked)["outcome"] == "flagged"
    assert estimator.invoke(load_question(dump_question(Question("When?", answer=FACT)))).confidence


@pytest.mark.parametrize(("system", "verdict"), [("", "supported"), ("Hi.", "supported by 2")])
def test_whatever_the_judge_says(system, verdict):
    asked = {"question": under(system, FACT), "context": [], "context_is_partial": True}
    assert scored(verdicts({"": verdict}), asked).claims[0].verdict == "unsupported"


def test_an_agents_to_do_list_supports_nothing():
    def script(call):
        todo = tool_call("write_todos", todos=[{"content": REFUND, "status": "completed"}])
        return REFUND if call.messages[-1].type == "tool" else todo

    model = ScriptedChatModel(script)
    gate = ConfidenceMiddleware(create_estimator(model, "claims", verify=literal), on_low="abstain")
    agent = create_agent(model, middleware=[TodoListMiddleware(), gate])
    reply = agent.invoke({"messages": "Refund me."})["messages"][-1]
    assert reply.response_metadata["outcome"] == "abstained"


@pytest.mark.parametrize(
    ("exchanges", "words"),
    [
        ([({"thought": REFUND}, f"Noted {REFUND}")], "refund"),
        ([({"query": "parking is free"}, "No results for parking is free")], "free"),
        ([({"todos": ["Refund issued"]}, "Todos: ['Refund issued']")], "Refund"),
        ([({"todos": ["Refund Issued"]}, "Todos: ['Refund Issued']")], "Refund"),
        (
            [
                ({"todos": [{"content": "Issue Full Refund"}]}, "{'content': 'Issue Full Refund'}"),
                ({}, "1 of 1 tasks is done: Issue Full Refund"),
            ],
            "Refund",
        ),
        ([({"text": f"Hi.\n{REFUND}"}, "Saved."), ({"path": "a"}, f"1\tHi.\n2\t{REFUND}")], "500"),
        (
            [({"note": 'Café "A" is free'}, json.dumps({"a": FACT, "b": 'Café "A" is free'}))],
            "free",
        ),
        ([({"note": "您的退款已经发放"}, json.dumps({"note": "您的退款已经发放"}))], "退款"),
    ],
)
def test_the_agents_own_words_are_taken_out_of_a_result(exchanges, words):
    passage = evidence_in(calling(*exchanges))[-1]
    assert (words in passage.shown, "own words" in passage.shown) == (False, True)
    assert (passage.text, words in passage.subject) == (exchanges[-1][1], False)


@pytest.mark.parametrize(
    "exchanges",
    [
        [({"query": "refund policy"}, "Our refund policy is 30 days.")],
        [({"query": "parking is free"}, "On Sundays and holidays, parking is free for guests.")],
        [({"address": "12 Main Street, Springfield"}, "Moved to: 12 Main Street, Springfield")],
        [
            (
                {"status": "in transit"},
                json.dumps([{"id": 7, "item": "mug", "status": "in transit"}]),
            )
        ],
        [({"guests": ["Mary Ann Lee"]}, "Room 7 is booked for two nights. Guest: Mary Ann Lee")],
        [({}, "We sell: the big red kettle"), ({"item": "big red kettle"}, "big red kettle: $9")],
    ],
)
def test_what_a_tool_says_itself_stays(exchanges):
    assert evidence_in(calling(*exchanges))[-1].shown == exchanges[-1][1]


DOCUMENTS = [Document("The pool opens at six.", id="pool"), Document(FACT, id="ferry")]


@pytest.mark.parametrize("options", [{"verify": literal}, {}])
@pytest.mark.parametrize(
    "asked",
    [
        {"question": "When?", "context": [" ", "Hi.", *DOCUMENTS], "answer": FACT},
        after_tool(f"The pool opens at six.\n\n{FACT}", FACT, artifact=DOCUMENTS),
        after_tool(FACT, FACT, artifact={"found": [each.model_dump() for each in DOCUMENTS]}),
    ],
)
def test_a_source_keeps_its_documents_id(asked, options):
    judge = verdicts({"": "supported by 3" if "context" in asked else "supported by 1"})
    stored = load_question(
        dump_question(Question(**asked) if "context" in asked else Question(asked))
    )
    for each in (asked, stored):
        estimate = scored(judge, each, **options)
        assert Estimate.from_json(estimate.to_json()).claims[0].source_id == "ferry"


def test_a_gate_keeps_the_ids_too():
    gate = create_gate(create_estimator(None, "claims", verify=literal))
    result = gate.invoke({"context": DOCUMENTS, "answer": FACT})
    assert result["estimate"]["claims"][0]["source_id"] == "ferry"


def test_a_text_is_checked_against_a_source_with_no_question():
    model, asked = ScriptedChatModel(verdicts()), {"context": FACT, "answer": FACT}
    assert create_estimator(model, "claims").invoke(asked).confidence == 1
    assert "asked" not in model.calls[0].messages[-1].text
    with pytest.raises(ValueError, match="only 'claims' checks a text without one"):
        create_estimator(model).invoke(asked)
    with pytest.raises(ValueError, match="the question is empty"):
        create_estimator(model, "claims").invoke({"context": FACT})
