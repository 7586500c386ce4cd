"""What a gate has stored comes back as it was."""

from typing import Annotated, Literal

import pytest
from langchain_core.messages import HumanMessage
from langchain_core.runnables import RunnableLambda
from langgraph.checkpoint.memory import InMemorySaver
from pydantic import BaseModel, ConfigDict, Field, computed_field, create_model, field_validator

from howsure import Inbox, create_gate
from howsure._core.serialise import pack, restore_instance, unpack
from howsure.testing import FakeEstimator
from tests.private import attachments_in
from tests.scripts import THREAD

IMAGE = b"\x89PNG\r\n\x1a\n" + bytes(range(256))


def showing(image):
    block = {"image": {"format": "png", "source": {"bytes": image}}}
    return HumanMessage([{"type": "text", "text": "What is this?"}, block])


@pytest.mark.parametrize("image", [IMAGE, b"bytes that could pass for text"], ids=["png", "text"])
def test_raw_bytes_reach_the_estimator_and_the_reviewer(tmp_path, image):
    asked, inbox = [], Inbox(tmp_path / "inbox.db")
    estimator = RunnableLambda(lambda q: asked.append(q) or q) | FakeEstimator(0.3, answer="A cat")
    gate = create_gate(estimator, inbox=inbox, checkpointer=InMemorySaver())
    gate.invoke({"question": [showing(image)]}, THREAD)
    assert asked[0].question[0].content == showing(image).content
    review = inbox.decide(inbox.pending()[0].id, "approve")
    (file,) = attachments_in(review.case)
    assert (review.question, file.media_type, file.data) == ("What is this?", "image/png", image)
    assert inbox.apply(gate)[0].result["answer"] == "A cat"


def test_a_chain_may_be_given_raw_bytes():
    given = {"scan": IMAGE, "messages": [showing(IMAGE)]}
    assert unpack(pack(given)) == given


class Line(BaseModel):
    model_config = ConfigDict(extra="forbid")
    kind: Literal["line"] = "line"
    price: int

    @computed_field
    @property
    def gross(self) -> int:
        return 2 * self.price


class Fee(BaseModel):
    model_config = ConfigDict(extra="allow")
    kind: Literal["fee"] = "fee"
    price: int

    @field_validator("price")
    @classmethod
    def in_cents(cls, price):
        return 100 * price


@pytest.mark.parametrize("item", [Line(price=7), Fee(price=7, note="late")], ids=["line", "fee"])
def test_a_nested_instance_comes_back_unchanged_whatever_holds_it(item):
    kind, either = type(item), Annotated[Line | Fee, Field(discriminator="kind")]
    for holder, value in [
        (kind, item),
        (kind | None, item),
        (list[kind], [item]),
        (list[either] | None, [item, Line(price=1)]),
        (tuple[str, kind], ("a", item)),
        (tuple[kind, ...], (item, item)),
        (dict[int, list[kind | None]], {1: [None, item]}),
    ]:
        order = create_model("Order", held=(holder, ...))(held=value)
        assert restore_instance(type(order), order.model_dump(mode="json")).held == value, holder
