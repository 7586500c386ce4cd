"""The questions, answer classes and scripted model of a user's program.

Stored files name these classes and hold these replies, so add to this file and change nothing.
"""

import hashlib
import json
import re
from dataclasses import dataclass

from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from pydantic import BaseModel

from howsure.testing import ScriptedChatModel, verdicts, with_probabilities


class Invoice(BaseModel):
    customer: str
    total: int


@dataclass
class Refund:
    amount: int


@dataclass
class Denial:
    reason: str


TEAMS = ["billing", "legal", "sales"]
TERMS = "Goods may be sent back within thirty days, and the shop then pays for the postage too."
CONVERSATION = [
    SystemMessage("Be brief."),
    HumanMessage("Which city has my parcel?"),
    AIMessage("", tool_calls=[{"name": "track", "args": {"parcel": 7}, "id": "1"}]),
    ToolMessage("At the depot in {Lima}.", tool_call_id="1", name="track"),
]
QUESTIONS = {
    "choice": {"question": "Which team?", "choices": TEAMS},
    "number": {"question": "How many?", "answer_type": "number"},
    "boolean": {"question": "Is it late?", "answer_type": "boolean"},
    "text": {"question": "Which city?", "context": ["It left Oslo.", "It is in Peru."]},
    "labels": {"question": "Which topics?", "choices": TEAMS, "answer_type": "labels"},
    "entities": {"question": "Who met? Ada met Bo.", "answer_type": "entities"},
    "record": {"question": "Which invoice?", "answer_type": Invoice},
    "existing": {"question": "Which city?", "answer": "Lima"},
    "paragraph": {"question": "Which terms?", "answer": TERMS},
    "conversation": {"question": CONVERSATION},
}

# The answer to each question, and that of sample 2, which dissents.
_ANSWERS = {
    "Which team": ("A", "B"),
    "How many": ("12", "15"),
    "Is it late": ("yes", "no"),
    "Which city": ("Lima", "Lima city"),
    "Which topics": ('["billing"]', '["billing", "legal"]'),
    "Who met": ('["Ada", "Bo"]', '["Ada"]'),
    "Which invoice": ('{"customer": "Acme", "total": 12}', '{"customer": "Acme", "total": 15}'),
    "Which terms": (TERMS, "Nothing may be sent back."),
    "What refund": ('{"amount": 12}', '{"amount": 15}'),
    "Refund or deny": ('{"Refund": {"amount": 12}}', '{"Denial": {"reason": "late"}}'),
}


def fill_in(call):
    """Reply in the form that the call asks for. A question with "hard" in it gets 40%, not 90%."""
    asked = re.findall("|".join(_ANSWERS), call.prompt)[-1]
    answer = _ANSWERS[asked][call.sample == 2]
    if "Reply in exactly" not in call.prompt:
        return "So it seems."
    form = call.prompt.rpartition("Reply in exactly")[2]
    lines = []
    for label, hole, percent in re.findall(r"^(.+?): <(.*)>(%?)$", form, re.MULTILINE):
        if percent:
            value = (
                "5%" if re.fullmatch("P[2-9]", label) else "40%" if "hard" in call.prompt else "90%"
            )
        elif "same as" in hole:
            value = "same as 1"
        elif "The answer shown" in call.prompt:
            value = f"Town {label[1:]}"
        elif re.fullmatch("G[2-9]", label):
            value = _ANSWERS[asked][call.sample != 2]
        else:
            value = answer if re.search("[Aa]nswer$|G1", label) else "So it seems."
        lines.append(f"{label}: {value}")
    return "\n".join(lines)


WARRANTY = "Thanks for asking! The warranty lasts two years. Repairs are free for life."
PASSAGE = "The kettle has a warranty of two years."
VERDICTS = {"Thanks": "filler", "Done": "filler", "for life": "unsupported"}


def refund_call(order, amount):
    return {"name": "refund", "args": {"order": order, "amount": amount}}


def calling(*calls, text=""):
    """A reply with these calls, each under an id that is the same in every process."""
    return AIMessage(text, tool_calls=[{**call, "id": f"call_{digest(call)}"} for call in calls])


def any_reply(call):
    """Reply to a request with tools, a chain, a question for probabilities, a judge, or a form."""
    if "refund" in call.tools:
        return calling(refund_call(7, 15 if call.sample == 2 else 40))
    if "Read the invoice." in call.prompt:
        return json.dumps({"customer": "Acne" if call.sample == 2 else "Acme", "total": 12})
    if "Which desk" in call.prompt:
        chance = 0.5 if "hard" in call.prompt else 0.9
        return with_probabilities("Answer: ", {"A": chance, "B": 0.08})
    if "warranty" in call.prompt:
        return verdicts(VERDICTS, otherwise="The warranty lasts two years.")
    return fill_in


def sampler(**fields):
    return ScriptedChatModel(any_reply, **fields)


def panel(model):
    """Two members, whose calls are all in the log of `model`."""
    return [model.model_copy(update={"model_name": name}) for name in ("first", "second")]


def digest(data):
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:12]


def received(model):
    """Return a digest of all that each call was sent, in an order that timing does not affect."""
    return sorted(
        digest(
            [[(m.type, m.content) for m in c.messages], c.temperature, c.seed, c.sample, c.tools]
        )
        for c in model.calls
    )
