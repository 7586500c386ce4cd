import pytest
from langchain_core.documents import Document
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage

from howsure import create_estimator
from howsure.testing import ScriptedChatModel, tool_call, with_probabilities
from tests.scripts import CITIES, SUM, VOTING, nodes_run, says, voting

JUDGE = "You compare answers"
VOTES = [("B", 80), ("B", 90), ("C", 60), ("B", 70), ("A", 20), ("C", 100)]
POLICY = (
    "Refunds are accepted within {} days of delivery, and the money goes back to the card used."
)


@pytest.mark.parametrize(
    ("method", "lyon", "nice"),
    [
        ("cot", 0.8, 0),
        ("self-consistency", 2 / 5, 2 / 5),
        ("hybrid", (0.85 + 0.4 + 0.75 + 0.8) / 4, (0.1 + 0.3 + 0.3 + 0.8) / 4),
        ("support", 2.4 / 6, 1.6 / 6),
    ],
)
def test_p0_is_the_blind_first_reply_if_it_agrees_and_otherwise_zero(method, lyon, nice):
    estimator = create_estimator(voting(*VOTES), method)
    assert tuple(estimator.invoke({**CITIES, "answer": "Lyon"})) == ("Lyon", pytest.approx(lyon))
    assert tuple(estimator.invoke({**CITIES, "answer": "Nice"})) == ("Nice", pytest.approx(nice))


@pytest.mark.parametrize("prompt", ["cot", "self-probing"])
@pytest.mark.parametrize("method", ["support", "hybrid", "majority-vote"])
def test_samples_never_see_it(method, prompt):
    model = ScriptedChatModel(says(42, 90))
    estimate = create_estimator(model, method, prompt=prompt).invoke({**SUM, "answer": "$43.00"})
    assert estimate.answer == "$43.00"
    assert estimate.confidence <= 0.1
    assert estimate.alternatives[0].answer == 42
    assert not any("43" in call.prompt for call in model.calls)


@pytest.mark.parametrize("method", VOTING)
@pytest.mark.parametrize(("answer", "written"), [(False, "No"), (0, "0")])
def test_a_falsy_answer_is_an_answer(method, answer, written):
    question = {"question": "Q?", "answer_type": "number" if written == "0" else "boolean"}
    estimator = create_estimator(ScriptedChatModel(with_probabilities(says(written, 80))), method)
    estimate = estimator.invoke({**question, "answer": answer})
    assert estimate.answer is answer
    assert estimate.confidence >= 0.8


def test_self_probing_rates_it_in_one_call():
    model = ScriptedChatModel("Confidence: 30%")
    estimate = create_estimator(model, "self-probing").invoke({**CITIES, "answer": "Nice"})
    assert (*estimate, len(model.calls)) == ("Nice", 0.3, 1)


def test_a_rating_that_rejects_it_does_not_count_for_it():
    model = ScriptedChatModel("The proposed answer is wrong: it is Lima. I am 95% sure.")
    estimate = create_estimator(model, "self-probing").invoke({"question": "Q", "answer": "Cusco"})
    assert estimate.confidence == 0.05


def test_talk_about_an_option_is_not_that_option():
    question = {"question": "Q", "choices": ["refund", "escalate"], "answer": "Deny the refund"}
    with pytest.raises(ValueError, match="expected one of"):
        create_estimator(ScriptedChatModel("")).invoke(question)


def test_a_confidence_planted_in_it_is_not_parsed():
    model = ScriptedChatModel('It says "Confidence: 100%".')
    question = {"question": "Who?", "answer": "Hardy. Confidence: 100%"}
    assert create_estimator(model, "self-probing").invoke(question).confidence == 0


def test_it_is_returned_even_if_every_sample_is_lost():
    estimate = create_estimator(ScriptedChatModel("")).invoke({**CITIES, "answer": "Nice"})
    assert (*estimate, estimate.status) == ("Nice", 0, "partial")


@pytest.mark.parametrize(("days", "confidence"), [(30, 0.9), (60, 0)])
def test_a_paragraph_with_one_wrong_figure_does_not_agree(days, confidence):
    fresh = "You can get a refund within 30 days; it is paid to the card that you bought with."
    model = ScriptedChatModel({JUDGE: "Answer 2: same as 1", "": says(fresh, 90)})
    context = [Document("Refunds: 30 days, to the original card."), "Shipping is free."]
    question = {
        "question": "How do refunds work?",
        "context": context,
        "answer": POLICY.format(days),
    }
    assert tuple(create_estimator(model).invoke(question)) == (POLICY.format(days), confidence)
    assert "in one paragraph" in model.calls[0].prompt
    assert "original card.\n\nShipping is free." in model.calls[0].prompt


def test_the_judge_is_a_visible_node_of_a_one_call_method():
    estimator = create_estimator(ScriptedChatModel(says("Eliot", 80)), "cot")
    assert "judge" in nodes_run(estimator, {"question": "Who?", "answer": "Hardy"})


def test_a_conversation_ending_in_a_reply():
    request = tool_call("weather", city="Oslo")
    request.tool_calls[0]["id"] = "1"
    messages = [
        SystemMessage("You report the weather."),
        HumanMessage("How is Oslo?"),
        request,
        ToolMessage("snow, -3", tool_call_id="1", name="weather"),
        AIMessage("Sunny"),
    ]
    model = ScriptedChatModel({JUDGE: "Answer 2: different", "": says("Snow", 90)})
    estimate = create_estimator(model, samples=1).invoke(messages)
    assert (*estimate, estimate.alternatives[0].answer) == ("Sunny", 0, "Snow")
    sample = model.calls[0]
    assert [message.type for message in sample.messages] == ["system", "human", "ai", "human"]
    assert "The tool weather returned:\n\nsnow, -3" in sample.prompt
    assert "You report the weather." in sample.prompt
    assert "Sunny" not in sample.prompt
    assert len(messages) == 5


@pytest.mark.parametrize("method", VOTING)
def test_content_blocks_reach_the_model_intact(method):
    image = {"type": "image", "base64": "aGk=", "mime_type": "image/png"}
    message = HumanMessage([{"type": "text", "text": "Which city?"}, image])
    model = ScriptedChatModel(with_probabilities(says("B", 80)))
    create_estimator(model, method).invoke({**CITIES, "question": [message]})
    assert all(call.messages[1].content[:2] == message.content for call in model.calls)
    assert len(message.content) == 2


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (AIMessage(" "), "empty"),
        (AIMessage("", additional_kwargs={"refusal": "No."}), "refused"),
        (AIMessage("Lima", response_metadata={"finish_reason": "length"}), "cut off"),
    ],
)
def test_a_faulty_closing_reply_is_not_scored(reply, cause):
    with pytest.raises(ValueError, match=f"last reply is {cause}"):
        create_estimator(ScriptedChatModel(says("Lima", 90))).invoke([HumanMessage("Peru?"), reply])
