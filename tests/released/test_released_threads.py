"""The inbox and the paused threads of a release go on with no repeated call."""

import pytest
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.types import Command
from pydantic import BaseModel

from howsure import Inbox
from tests.released import program
from tests.released.files import RELEASES, each, each_release, read, within
from tests.released.models import WARRANTY, Denial, Invoice, Refund, sampler

INVOICE, OTHER = {"customer": "Acme", "total": 12}, {"customer": "Bolt", "total": 1}
# What approving each thread gives, an edit, and what that gives.
ANSWERS = {
    "gate": ("billing", "legal", "legal"),
    "gate-no-inbox": ("billing", "legal", "legal"),
    "gate-escalated": (12, "14", 14),
    "gate-pydantic": (Invoice(**INVOICE), OTHER, Invoice(**OTHER)),
    "nested": ("billing", "legal", "legal"),
    "batch": ([13, "billing"], "legal", [13, "legal"]),
    "tool": ("billing", "legal", "legal"),
    "middleware": ("Lima", "Oslo", "Oslo"),
    "middleware-pydantic": (Invoice(**INVOICE), OTHER, Invoice(**OTHER)),
    "middleware-dataclass": (Refund(12), {"amount": 5}, Refund(5)),
    "middleware-union": (Refund(12), {"Denial": {"reason": "late"}}, Denial("late")),
    "gate-panel": ("billing", "legal", "legal"),
    "gate-chain": (Invoice(**INVOICE), OTHER, Invoice(**OTHER)),
    "gate-claims": (WARRANTY, "Two years.", "Two years."),
}


def answer_in(name, result):
    assert "__interrupt__" not in result
    if name == "tool":
        return result["messages"][-2].artifact["final_answer"]
    if name == "middleware":
        return result["messages"][-1].text
    return result["structured_response" if name.startswith("middleware") else "answer"]


def assert_no_repeated_call(name, model):
    """The agent has one turn left, in which it reads its tool's result."""
    assert [call.messages[-1].type for call in model.calls] == (["tool"] if name == "tool" else [])


def each_thread(names):
    """Run a test for each of these threads in each release that has it."""
    cases = [
        pytest.param(release, name, id=f"{release.name}-{name}")
        for release in RELEASES
        for name in names
        if release.name != "0c2065a" or name.removeprefix("gate-") not in program.SCORERS
    ]
    return pytest.mark.parametrize(("release", "name"), cases)


@each_thread(program.THREADS)
def test_a_thread_resumes_directly(name, saver, inbox_file):
    model, inbox = program.agent_model(), Inbox(inbox_file, queue=name)
    graph = program.gated(name, model, saver, inbox)
    result = graph.invoke(program.resume({"type": "approve"}), program.thread(name))
    assert answer_in(name, result) == ANSWERS[name][0]
    assert_no_repeated_call(name, model)
    assert inbox.pending() == []


@each_thread([name for name in program.THREADS if name != "gate-no-inbox"])
def test_a_thread_resumes_through_the_inbox(name, saver, inbox_file):
    model, inbox = program.agent_model(), Inbox(inbox_file, queue=name)
    _, edit, expected = ANSWERS[name]
    (review,) = inbox.pending()
    inbox.decide(review.id, {"type": "edit", "answer": edit})
    (resumed,) = inbox.apply(program.gated(name, model, saver, inbox))
    assert (resumed.review.status, resumed.review.error) == ("applied", None)
    assert answer_in(name, resumed.result) == expected
    assert_no_repeated_call(name, model)


@each_thread(["middleware-dataclass", "middleware-union"])
def test_a_thread_resumes_though_pydantic_words_its_schema_anew(
    name, saver, inbox_file, monkeypatch
):
    schema = BaseModel.model_json_schema.__func__
    reworded = classmethod(lambda *args, **kwargs: schema(*args, **kwargs) | {"$comment": "New."})
    monkeypatch.setattr(BaseModel, "model_json_schema", reworded)
    graph = program.gated(name, program.agent_model(), saver, Inbox(inbox_file, queue=name))
    result = graph.invoke(program.resume({"type": "approve"}), program.thread(name))
    assert answer_in(name, result) == ANSWERS[name][0]


@each_release
def test_an_inbox_keeps_its_reviews_and_verdicts(release, inbox_file):
    inbox, verdicts = Inbox(inbox_file, queue="desk", create=False), read(release / "verdicts.json")
    assert [(r.thread_id, r.kind, r.question, r.answer, r.confidence) for r in inbox.pending()] == [
        ("open", "review", "Which team? It is hard.", "billing", 0.4),
        ("open-audit", "audit", "Which team?", "billing", 0.9),
    ]
    assert within(list(inbox.export()), list(verdicts.values())) == list(verdicts.values())


@each_release
def test_only_the_decision_that_was_waiting_is_applied(saver, inbox_file):
    model, inbox = sampler(), Inbox(inbox_file, queue="desk")
    gate = program.desk(model, saver, inbox)
    assert inbox.decide(inbox.pending()[1].id, "approve").status == "recorded"
    (resumed,) = inbox.apply(gate)
    assert (resumed.review.thread_id, resumed.result["answer"]) == ("decided", "legal")
    assert (inbox.apply(gate), model.calls) == ([], [])


@pytest.fixture
def team(inbox_file):
    return Inbox(inbox_file, queue="team", create=False)


@each("team.json")
def test_an_inbox_keeps_its_priorities_metadata_and_expiry(name, pinned, team):
    assert [r.id for r in team.pending()] == [
        pinned[thread] for thread in ("leased", "lapsed", "plain", "queued")
    ]
    (plain,) = team.pending(metadata={"customer": "plain"})
    assert (plain.id, plain.expires_at.year > 2050) == (pinned["plain"], True)
    assert (team.get(pinned["expiring"]).expired, plain.expired) == (True, False)
    assert [r.id for r in team.decided(search="day-shift legal")] == [pinned["unheard"]]
    assert team.decide(pinned["queued"], "approve").status == "recorded"


@each("team.json")
def test_a_lease_holds_until_it_lapses(name, pinned, team):
    assert team.claim(by="night-shift").id == pinned["lapsed"]
    assert team.claim(by="day-shift").id == pinned["leased"]


@each("team.json")
def test_a_kept_event_is_told_once_and_its_thread_goes_on(name, pinned, saver, inbox_file):
    heard, model = [], sampler()
    inbox = Inbox(inbox_file, queue="team", on_event=lambda e, r: heard.append((r.thread_id, e)))
    resumed = inbox.apply(program.team(model, saver, inbox))
    assert {r.review.thread_id: (r.result["outcome"], r.result["answer"]) for r in resumed} == {
        "unheard": ("edited", "legal"),
        "expiring": ("rejected", None),
    }
    inbox.pending()
    assert [event for thread, event in heard if thread == "unheard"] == ["decided", "applied"]
    assert model.calls == []


@each_release
def test_objects_in_a_users_state_come_back_as_the_same_classes(release, saver):
    state = program.own_graph(saver).invoke(Command(resume=True), program.thread("own"))
    expected = program.keepsakes(release)
    assert state == expected
    assert state["policy"].id == expected["policy"].id


@each_release
def test_a_users_list_of_allowed_classes_still_covers_new_checkpoints(release):
    names = [(f"howsure._{name.lower()}", name) for name in ("Estimate", "Question", "Policy")]
    serializer = JsonPlusSerializer(allowed_msgpack_modules=names)
    for kept in program.keepsakes(release).values():
        assert type(serializer.loads_typed(serializer.dumps_typed(kept))) is type(kept)


@each_thread(["gate-pydantic", "nested", "tool", "middleware", "gate-claims"])
def test_a_thread_that_is_deleted_takes_its_rejection(name, saver, inbox_file):
    inbox = Inbox(inbox_file, queue=name)
    (review,) = inbox.pending()
    assert inbox.delete(thread_id=review.thread_id) == 1
    (done,) = inbox.apply(program.gated(name, program.agent_model(), saver, inbox))
    assert (done.review.status, done.review.decision["type"]) == ("applied", "reject")
    assert "__interrupt__" not in done.result
