"""What a gate has stored comes back as it was."""

import pytest
from langchain_core.messages import HumanMessage
from langchain_core.runnables import RunnableLambda
from langgraph.checkpoint.memory import InMemorySaver

from howsure import Inbox, create_gate
from howsure._core.packing import pack, unpack
from howsure.review.web._attachments import attachments_in
from howsure.testing import FakeEstimator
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
