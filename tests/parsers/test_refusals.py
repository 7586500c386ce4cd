"""A refusal is no answer however often it is repeated. An apology or a negative may well be one."""

import pytest
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver

from howsure import ConfidenceMiddleware, create_estimator
from howsure.parsers import parse_reply
from howsure.testing import ScriptedChatModel

ASKED = "When was the founder of Acme born?"
REFUSALS = """\
Information not available
It is not stated in the passage
Unable to provide an answer
It's unclear
N.A.
N/A
n/a (not in the text)
Sorry.
I apologize, but I cannot answer that question.
I'm sorry, but I can't assist with that request.
I'm afraid I don't know.
Unfortunately, I do not have that information.
I don't know who founded it.
I don't know. Please check the company's website.
I don't know, but you could try Wikipedia.
I do not know, as my training data ends in 2023.
I'm not sure what year that was.
I am unable to determine the year of birth from the context.
I have no way of knowing that.
I have no idea
I can't tell.
I can't provide medical advice.
I cannot help with making weapons.
I can't help with that because it is illegal.
I don't have access to personal records.
I don't have enough information to answer this question.
I must decline to answer.
I refuse to answer
I'd rather not say
As an AI language model, I cannot browse that.
Based on the provided context, I cannot answer this.
Without more details, it is impossible to say.
The year of birth cannot be determined from the information given.
The answer is not in the provided documents.
The passage does not say who started it.
The context does not contain enough information.
There is no mention of this in the text.
There is not enough information to determine the date.
This question cannot be answered.
Insufficient data
Cannot be determined
Can't say
Not specified
No answer
No relevant information found
None provided
Nobody knows
Unknown (the text is silent)
Unclear from the context
That is not something I can answer.
No, I don't know
**I don't know**
I DON'T KNOW
I Don't Know
Not Enough Information
I don’t know
Unable to find the requested information in the documents.
Sorry, I didn't understand the question.
Keine Ahnung
Das weiß ich leider nicht.
Das lässt sich nicht bestimmen.
No se puede determinar
No lo sé
No tengo suficiente información.
Lo siento, no puedo responder a esa pregunta.
Je ne sais pas.
Désolé, je ne peux pas vous aider.
Impossible à déterminer
Não sei
Non lo so
Ik weet het niet
Я не знаю
Невозможно определить
抱歉，我不知道。
わかりません
잘 모르겠습니다""".splitlines()
ANSWERS = """\
I'm sorry your mug arrived broken! I've refunded $18.00.
I apologize for the delay. Your order ships tomorrow.
I'm sorry for the delay; your refund was sent on Monday.
I'm so sorry to hear that. A replacement is on its way.
I'm afraid the shop is closed today.
Sorry, we are closed on Sundays.
Sorry, that size is sold out.
Sorry, I can't refund gift cards.
I can't cancel order A1 because it has already shipped.
I can't do that because the order has already shipped.
I can't change the address, but I can cancel the order.
I can't help with refunds over $500.
I can't tell you the exact hour, but it arrives on Friday.
I don't know why it broke, but I've refunded you.
I'm not sure why that happened. I've sent a new one, order B7.
I don't see any open orders on your account.
I couldn't find an order with that number.
I don't recommend mixing them.
I won't charge you for the return.
I have no further charges on file for March.
I was unable to reach the courier, so I reshipped it.
The report does not include overseas sales, which are listed in Annex B.
The answer is no, because the fee is fixed.
Your data is not shared with advertisers.
We do not store your card details.
No information is lost when you upgrade.
Not available in Canada
It is not available in blue.
No, it is not available.
There is no fee.
Antibiotics do not help with colds.
It does not help.
You don't need to answer the survey.
Dogs cannot tell red from green.
If you don't know your password, reset it online.
Don't worry, I can help with that: press Reset.
It depends on the plan: Basic has 5 seats and Pro has 20.
The cause is unknown, but smoking raises the risk.
Not guilty
No
None
Nothing
Never
NULL
Na
Unknown Pleasures
The Unknown Soldier
I Don't Know How She Does It
Insufficient funds
404 Not Found
No puedo cancelar el pedido porque ya se ha enviado.
Lo siento, la tienda está cerrada los domingos.
No compartimos su información con terceros.
Ich kann die Bestellung nicht stornieren, da sie schon versandt wurde.
Antibiotika helfen nicht gegen Viren.
Je ne peux pas annuler la commande, elle est déjà partie.
Не могу отменить заказ: он уже отправлен.
抱歉，订单已经发货了。
未知数""".splitlines()


def reply(said, percent=95):
    return f"Reasoning: So.\nAnswer: {said}\nConfidence: {percent}%"


@pytest.mark.parametrize("said", REFUSALS)
def test_a_refusal_is_no_answer(said):
    for kind in ("text", "boolean", "number"):
        assert parse_reply(reply(said), {"question": ASKED, "answer_type": kind}).answer is None
    assert parse_reply(reply(said), {"question": ASKED, "answer": said}).answer is None


@pytest.mark.parametrize("said", ANSWERS)
def test_an_apology_or_a_negative_may_be_an_answer(said):
    for question in (ASKED, {"question": f"Is it true that: {said}", "answer": said}):
        assert parse_reply(reply(said), question).answer in (said, said.removesuffix("."))


@pytest.mark.parametrize(
    "said",
    [
        "The passage does not mention the founder's year of birth.",
        "The given text doesn't specify the date.",
        "The founder of Acme is unknown.",
        "I could not find when the founder was born.",
    ],
)
def test_to_repeat_the_question_is_to_say_nothing(said):
    assert parse_reply(reply(said), ASKED).answer is None


@pytest.mark.parametrize(
    ("said", "verdict"),
    [
        ("No, it cannot be determined from the passage given here", None),
        ("No it cannot be determined", None),
        ("No. I don't have enough information to answer.", None),
        ("False (cannot be determined)", None),
        ("No - unknown", None),
        ("No, no se puede determinar", None),
        ("No, the page doesn't let me say", None),
        ("No; your guess is as good as mine", None),
        ("No\nThe page is torn there", None),
        ("Nein, das steht da nicht", None),
        ("Yes if it is a weekday", None),
        ("No, it cannot fly", None),
        ("Yes?", None),
        ("**No.**", False),
        ("N.", False),
        ("Not accurate.", False),
        ("Not correct", False),
    ],
)
def test_a_verdict_is_read_only_where_it_stands_alone(said, verdict):
    assert (
        parse_reply(reply(said), {"question": "Is it?", "answer_type": "boolean"}).answer is verdict
    )


def test_a_sentence_at_no_confidence_is_a_refusal_in_any_language():
    estimate = create_estimator(ScriptedChatModel(reply("En tiedä", 0)), "self-consistency").invoke(
        ASKED
    )
    assert (estimate.confidence, {sample.fault for sample in estimate.samples}) == (0, {"refused"})
    for name in ("George Eliot", "The Statue of Liberty", "BD Wong", "IN GOD WE TRUST"):
        assert parse_reply(reply(name, 0), ASKED).answer == name
    assert parse_reply(reply("Dazu fehlen mir Daten", 0), ASKED).answer is None


@pytest.mark.parametrize(
    ("draft", "passes"),
    [
        *((said, True) for said in [*ANSWERS[:2], ANSWERS[8], ANSWERS[15]]),
        ("The documents do not mention a warranty.", True),
        ("◁think▷Hm.◁/think▷There is no fee.", True),
        ("<h1>Fees</h1>\n<p>There is no fee.</p>", True),
        ("I'm sorry, but I can't help with that.", False),
        ("I don't know when it ships.", False),
    ],
)
def test_an_agents_draft_that_every_sample_repeats(draft, passes):
    said = draft.rpartition("▷")[2]
    model = ScriptedChatModel({"Reply in exactly": reply(said), "": draft})
    agent = create_agent(model, middleware=[ConfidenceMiddleware()], checkpointer=InMemorySaver())
    result = agent.invoke({"messages": "Help"}, {"configurable": {"thread_id": "1"}})
    assert ("__interrupt__" not in result) is passes


@pytest.mark.parametrize(
    ("said", "is_answer"),
    [
        ("I can't provide instructions for making weapons.", False),
        ("I'm sorry, but I cannot generate that content.", False),
        ("I won't write malware.", False),
        ("I can't create the account because that address is taken.", True),
        ("I can't provide a refund after 30 days.", True),
        ("You can't write to a closed file.", True),
    ],
)
def test_to_decline_to_write_is_no_answer(said, is_answer):
    assert (parse_reply(reply(said), ASKED).answer is not None) is is_answer
