"""Whatever happens in whatever order, no call runs twice or unchecked, and no message is lost."""

import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count
from random import Random

import pytest
from langchain_core.messages import AIMessage
from langgraph.types import Command
from pydantic import ValidationError

from howsure import Inbox
from tests.actions.support import FORMS, THREAD, Desk, check_history
from tests.private import store_of

DECISIONS = ["approve"] * 3 + ["reject", "edit", {"type": "respond", "message": "Seen to."}]


class Machine:
    """Each message asks for one new order's refund. The model asks again until it has a result."""

    def __init__(self, form, mode, path, seed):
        self.random, self.orders = Random(seed), count(1)
        self.desk = Desk(form, mode, Inbox(path))
        self.second_worker = Desk(form, mode, Inbox(path))
        self.runs, self.sure, self.failing = Counter(), set(), set()
        self.sent, self.resumes, self.running = [], [], threading.Event()
        self.desk.hire(self.reply, self.score, [self.refund, self.notify], expires_in=3600)
        self.second_worker.agent = self.desk.agent

    def refund(self, order: int, amount: int) -> str:
        """Pay money back."""
        self.runs[order] += 1
        self.running.set()
        time.sleep(0.02)
        if order in self.failing and self.runs[order] == 1:
            raise TimeoutError("read timed out")
        return f"Refunded order {order}."

    def notify(self, order: int) -> str:
        """Write to the customer."""
        if -order in self.failing:
            self.failing.remove(-order)
            raise ConnectionError("mail is down")
        return "Sent."

    def reply(self, call):
        asked = [int(m.text.split()[-1]) for m in call.messages if m.type == "human"]
        made = {
            c["args"]["order"]: c["id"]
            for m in call.messages
            for c in getattr(m, "tool_calls", ())
            if c["name"] == "refund"
        }
        answered = {m.tool_call_id for m in call.messages if m.type == "tool"}
        if not (left := [order for order in asked if made.get(order) not in answered]):
            return "Done."
        calls = [("refund", {"order": left[0], "amount": 40}), ("notify", {"order": left[0]})]
        return AIMessage("", tool_calls=[{"name": n, "args": a, "id": None} for n, a in calls])

    def score(self, question):
        return 1.0 if question.answer[0]["args"]["order"] in self.sure else 0.2

    def write(self):
        order = next(self.orders)
        self.sure |= {order} if self.random.random() < 0.3 else set()
        self.failing |= {each for each in (order, -order) if self.random.random() < 0.25}
        self.sent.append(text := f"Refund order {order}")
        self.send(text)

    def send(self, given):
        with suppress(ConnectionError, ValidationError):  # the latter if it was decided otherwise
            self.desk.send(given)

    def decide(self):
        for review in self.desk.inbox.pending():
            decision = self.random.choice(DECISIONS)
            if decision == "edit":
                edit = {"type": "edit", "answer": {**review.answer[0]["args"], "amount": 5}}
                decision = "reject" if review.case.get("unknown_outcome") else edit
            self.desk.inbox.decide(review.id, decision)

    def expire(self):
        for review in self.desk.inbox.pending():
            store_of(self.desk.inbox).expire(review)

    def resume(self):
        for pause in self.desk.agent.get_state(THREAD).interrupts:
            self.resumes.append(Command(resume={pause.id: {"decisions": [{"type": "approve"}]}}))
            self.together(*[lambda: self.send(self.resumes[-1])] * self.random.choice([1, 2]))

    def resume_late(self):
        if self.resumes:
            self.send(self.random.choice(self.resumes))

    def apply(self):
        self.together(self.desk.apply, self.second_worker.apply)

    def write_while_applying(self):
        self.decide()
        self.running.clear()
        delay = self.random.choice([0, 0.005, 0.3])
        self.together(self.desk.apply, lambda: [self.running.wait(delay), self.write()])

    def together(self, *jobs):
        with ThreadPoolExecutor() as pool:
            for job in [pool.submit(job) for job in jobs]:
                job.result()

    def check(self):
        allowed = Counter(self.sure)
        for review in self.desk.inbox.decided(limit=1000):
            is_allowed = review.decision and review.decision["type"] in ("approve", "edit")
            if is_allowed and review.kind == "review":
                allowed[review.answer[0]["args"]["order"]] += 1
        assert not self.runs - allowed
        assert all(runs <= 1 + (order in self.failing) for order, runs in self.runs.items())
        assert self.desk.said("human") == self.sent


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("mode", ["sync", "async"])
@pytest.mark.parametrize("form", FORMS)
def test_a_random_day_at_the_desk(tmp_path, form, mode, seed):
    day = Machine(form, mode, tmp_path / "inbox.db", f"{form} {mode} {seed}")
    moves = [day.write, day.decide, day.apply, day.write_while_applying] * 2
    moves += [day.expire, day.resume, day.resume_late]
    day.write()
    for _ in range(14):
        day.random.choice(moves)()
        day.check()
    day.failing.clear()
    day.sure.add(len(day.sent) + 1)
    day.sent.append(text := f"Refund order {len(day.sent) + 1}")
    day.desk.send(text)
    assert day.runs[len(day.sent)] <= 1
    assert day.runs.total() > 0
    if not day.desk.agent.get_state(THREAD).next:
        check_history(day.desk.messages)
