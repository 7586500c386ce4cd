"""The graphs that `langgraph dev` serves. Files in its folder hold a run up, or make it fail."""

import time
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel

from howsure import Inbox, create_estimator, create_gate
from howsure.testing import ScriptedChatModel
from tests.review.shapes import Shape
from tests.review.shift import write
from tests.scripts import says


def positive(amount):
    if amount <= 0:
        raise ValueError("a refund is positive")
    return amount


class Refund(BaseModel):
    """Only the server's process imports this."""

    amount: Annotated[int, AfterValidator(positive)]


def act(released):
    write("acts", released)
    while Path("hold").exists():
        time.sleep(0.02)
    if Path("fail").exists():
        raise TimeoutError("the bank is closed")


def inbox(name):
    return Inbox("inbox.db", queue=name)


node, tools, answer, call = (
    Shape(name, inbox(name), None, act=act).graph for name in ("node", "tools", "answer", "call")
)
estimator = create_estimator(ScriptedChatModel(says('{"amount": 5}', 50)), answer_type=Refund)
refund = create_gate(estimator, inbox=inbox("refund"))
