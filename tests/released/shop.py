"""A shop's agent, whose refunds and replies wait for a person, and the threads that it leaves."""

from langchain.agents import create_agent

from howsure import ConfidenceMiddleware, create_estimator
from howsure.testing import ScriptedChatModel, verdicts
from tests.released.models import PASSAGE, VERDICTS, WARRANTY, calling, refund_call
from tests.released.program import resume, thread

LOOK_UP = {"name": "look_up", "args": {"order": 7}}
PREAMBLE = "Thanks, I will see to it."
SECOND_DRAFT = "The warranty lasts for life."

# What the user writes in each thread, and the message of a rejection that has already been given.
THREADS = {
    "call": ("Pay one back.", None),
    "call-no-inbox": ("Pay one back.", None),
    "call-with-text": ("Pay one back, politely.", None),
    "call-decided": ("Pay one back.", None),
    "calls": ("Pay two back.", None),
    "calls-with-text": ("Pay two back, politely.", None),
    "calls-with-text-no-inbox": ("Pay two back, politely.", None),
    "call-after-rejection": ("Pay one back.", "Too much."),
    "call-after-retry": ("What is the warranty?", "Pay one back instead."),
    "claims": ("What is the warranty?", None),
    "claims-no-inbox": ("What is the warranty?", None),
    "claims-after-retry": ("What is the warranty?", "Be brief."),
}


def _turn(call):
    """The agent wants to refund too much, and its samples do not."""
    last, amount = call.messages[-1], 4000 if call.sample is None else 40
    text = PREAMBLE if "politely" in call.prompt else ""
    if "Too much." in last.text:
        return calling(refund_call(7, amount / 2))
    if "Never mind." in last.text or any(
        m.type == "tool" and m.name == "refund" for m in call.messages
    ):
        return "Done."
    if "Pay one" in call.prompt:
        return calling(refund_call(7, amount), text=text)
    if "Pay two" in call.prompt:
        return calling(refund_call(7, amount), LOOK_UP, refund_call(8, 25), text=text)
    if "Be brief." in call.prompt:
        return SECOND_DRAFT
    return WARRANTY if PASSAGE in call.prompt else calling(LOOK_UP)


def shown(inbox):
    return [[r.id, r.question, r.answer, r.confidence] for r in inbox.pending()]


class Shop:
    """The agent of one thread, with a record of what its tools did in this process."""

    def __init__(self, name, saver, inbox=None, **options):
        self.name, self.config, self.paid, self.looked_up = name, thread(name), [], []
        self.inbox = None if name.endswith("no-inbox") else inbox
        self.model = ScriptedChatModel(verdicts(VERDICTS, otherwise=_turn))
        gates_replies = name.startswith("claims") or name.endswith("retry")
        options = {"tools": ["refund"], "retries": int(name.endswith("retry")), **options}
        gate = ConfidenceMiddleware(
            create_estimator(self.model, "claims" if gates_replies else "support", samples=2),
            answers=gates_replies,
            inbox=self.inbox,
            **options,
        )
        self.agent = create_agent(
            self.model,
            [self.refund, self.look_up],
            system_prompt="You work for a shop.",
            middleware=[gate],
            checkpointer=saver,
        )

    def refund(self, order: int, amount: float) -> str:
        """Refund an amount for an order."""
        self.paid.append([order, amount])
        return "Refunded."

    def look_up(self, order: int) -> str:
        """Return what is known about an order."""
        self.looked_up.append(order)
        return PASSAGE

    def pause(self):
        """Take the thread to the review at which it is pinned, and return that review's request."""
        text, rejection = THREADS[self.name]
        result = self.agent.invoke({"messages": text}, self.config)
        if rejection:
            decision = {"type": "reject", "message": rejection}
            result = self.agent.invoke(resume(decision), self.config)
        (pause,) = result["__interrupt__"]
        return pause.value
