"""From an agent's traffic to a policy that is true of that agent, and of no other."""

import json
from dataclasses import replace
from random import Random

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ModelFallbackMiddleware, dynamic_prompt
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.runnables import RunnableLambda
from langgraph.checkpoint.memory import InMemorySaver

from howsure import (
    ConfidenceMiddleware,
    Estimate,
    Inbox,
    Question,
    create_estimator,
    create_gate,
    create_tool_node,
    fit_policy,
)
from howsure._cli import main
from howsure.evals import evaluate, watch
from howsure.testing import FakeEstimator, ScriptedChatModel, tool_call, verdicts
from tests.private import Case, read_labels, record, recorded, store_of, undo

LOOSE = {"max_error": 0.3}  # for which a dozen labels are enough
PROMPT = "Returns: 30 days."


@pytest.fixture
def inbox(tmp_path):
    return Inbox(tmp_path / "inbox.db")


def add(inbox, text, score=0.9, *, thread=None, kind=None, prompt="a", run="1", **more):
    """Record a reply, which is right unless its text says otherwise."""
    asked = [*more.pop("before", ()), HumanMessage(text)]
    agent = {"system_prompt": prompt, "tools": "t", "model": more.pop("model", "main")}
    case = Case(Question(asked, answer="Yes."), Estimate(answer="Yes.", confidence=score), **more)
    case = replace(case, notes={"setup": {"format_version": 2, "partial": True, "agent": agent}})
    if kind:
        store_of(inbox).add(case.dump(), kind, thread)
    record(store_of(inbox), case, thread, run, is_live=bool(kind), dropped=0)
    return case.id


def label(inbox, most=10_000, **options):
    asked = []
    while len(asked) < most and (review := inbox.next_to_label(**options)):
        asked.append(inbox.decide(review.id, "reject" if "wrong" in review.question else "approve"))
    return asked


def progress(inbox, max_error=0.3):
    return read_labels(store_of(inbox), None, max_error, 0.1)


def test_labels_certify_the_scores_that_are_right(database):
    inbox = Inbox(database)
    for n in range(80):
        add(inbox, *((f"{n}", 0.9) if n % 4 else (f"wrong {n}", 0.5)))
    assert fit_policy(inbox, max_error=0.1).threshold is None
    asked = label(inbox, max_error=0.1)
    policy = fit_policy(Inbox(database), max_error=0.1)
    assert (policy.threshold, policy.coverage, policy.rows) == (0.9, 0.75, len(asked))
    assert "would not help" in progress(inbox, 0.1).advice


def test_a_case_with_no_label_is_never_read_past(inbox):
    ids = [add(inbox, f"{n}") for n in range(40)]
    first = inbox.next_to_label(**LOOSE)
    for id in set(ids) - {first.id}:
        inbox.decide(id, "approve")
    assert fit_policy(inbox, **LOOSE).threshold is None
    assert inbox.next_to_label(**LOOSE).id == first.id


@pytest.mark.parametrize(
    "decision",
    [{"type": "respond", "message": "No idea."}, {"type": "edit", "answer": "No."}, None],
    ids=["skipped", "edited", "erased"],
)
def test_what_nobody_has_called_right_counts_as_wrong(inbox, decision):
    for n in range(40):
        add(inbox, f"{n}")
    id = inbox.next_to_label(**LOOSE).id
    if decision:
        inbox.decide(id, decision)
    else:
        inbox.delete(id)
    assert inbox.next_to_label(**LOOSE).id != id
    assert progress(inbox).standing.wrong == 1


def test_a_certificate_outlasts_the_content_of_its_cases(inbox):
    for n in range(40):
        add(inbox, f"{n}")
    label(inbox, **LOOSE)
    policy = fit_policy(inbox, **LOOSE)
    assert inbox.delete(older_than_days=1e-9) == 40
    assert policy.threshold == 0.9
    assert fit_policy(inbox, **LOOSE) == policy


def test_to_delete_the_wrong_cases_certifies_nothing(inbox):
    ids = [add(inbox, f"wrong {n}" if n % 2 else f"{n}") for n in range(120)]
    label(inbox, 6, **LOOSE)
    for id in ids[1::2]:
        inbox.delete(id)
    label(inbox, **LOOSE)
    assert fit_policy(inbox, **LOOSE).threshold is None


def test_records_that_aged_before_anyone_looked_do_not_spoil_the_walk(inbox):
    for n in range(60):
        add(inbox, f"old {n}")
    inbox.delete(older_than_days=1e-9)
    assert inbox.next_to_label(**LOOSE) is None
    for n in range(40):
        add(inbox, f"{n}")
    label(inbox, **LOOSE)
    policy = fit_policy(inbox, **LOOSE)
    assert (policy.threshold, progress(inbox).standing.wrong) == (0.9, 0)
    inbox.delete(older_than_days=1e-9)
    assert fit_policy(inbox, **LOOSE) == policy


def test_a_review_that_expired_is_put_up_again(inbox):
    for n in range(40):
        store_of(inbox).expire(inbox.get(add(inbox, f"{n}", kind="queued")))
    assert fit_policy(inbox, **LOOSE).rows == 0
    assert {each.kind for each in label(inbox, **LOOSE)} == {"label"}
    assert fit_policy(inbox, **LOOSE).threshold == 0.9


def test_daily_reviews_go_on_where_the_labelling_has_stopped(inbox):
    for n in range(60):
        add(inbox, f"{n}", 0.9 if n % 2 else 0.6)
    while fit_policy(inbox, **LOOSE).threshold is None:
        label(inbox, 1, **LOOSE)
    assert fit_policy(inbox, **LOOSE).threshold == 0.9
    for n in range(30):
        id = add(inbox, f"live {n}", *[0.9] * (n % 2) or [0.6], kind="audit" if n % 2 else "queued")
        inbox.decide(id, "approve")
    assert fit_policy(inbox, **LOOSE).threshold == 0.6


def test_reviewers_who_leave_the_wrong_ones_open_certify_nothing(inbox):
    for n in range(120):
        id = add(inbox, f"{n}", kind="audit")
        if n % 2:
            inbox.decide(id, "approve")
    assert fit_policy(inbox, **LOOSE).threshold is None


@pytest.mark.parametrize("has_thread", [True, False])
def test_a_conversation_gives_one_case_at_most(inbox, has_thread):
    for name in map(str, range(6)):
        before = []
        for turn in range(10):
            add(inbox, f"{name} {turn}", thread=name if has_thread else None, before=before)
            before += [HumanMessage(f"{name} {turn}"), AIMessage("Yes.")]
    assert len(label(inbox, **LOOSE)) == 6
    assert fit_policy(inbox, **LOOSE).threshold is None
    assert "can use 6 of 60 recorded" in progress(inbox).advice


def test_what_an_outage_has_spared_does_not_count(inbox):
    for n in range(90):
        add(inbox, f"{n}", error=None if n % 3 == 2 else "503")
    assert progress(inbox).counted == 0


@pytest.mark.parametrize("change", [{"prompt": "b"}, {"model": "other"}])
def test_a_changed_agent_has_its_own_walk_and_reuses_labels(inbox, change):
    for n in range(40):
        inbox.decide(add(inbox, f"{n}"), "approve")
    assert fit_policy(inbox, **LOOSE).threshold == 0.9
    add(inbox, "new", run="2", **change)
    assert fit_policy(inbox, **LOOSE).threshold is None
    for n in range(40):
        add(inbox, f"{n}", 0.8, run="2", **change)
    assert len(label(inbox, **LOOSE)) <= 1
    assert (fit_policy(inbox, **LOOSE).threshold, progress(inbox).reused) == (0.8, 40)


def test_one_label_is_not_many_and_a_fallback_is_not_the_agent(inbox):
    for thread in range(40):
        add(inbox, "the same", thread=str(thread))
    add(inbox, "the same", model="spare")
    assert len(label(inbox, **LOOSE)) > 8
    assert fit_policy(inbox, **LOOSE).setup["agent"]["model"] == "main"


@pytest.mark.slow
@pytest.mark.parametrize(("error", "most"), [(0.32, 0.1), (0.05, None)])
def test_the_promise_holds_through_the_inbox(tmp_path, error, most):
    """Long conversations are worse, reviewers put off what is wrong, and every label is a look."""
    certified, draws = 0, 60 if most else 5
    for draw in range(draws):
        random, inbox = Random(draw), Inbox(tmp_path / f"{draw}.db")
        for stage in (None, "audit"):
            for thread in (f"{draw} {stage} {n}" for n in range(45)):
                turns = random.choice([1, 3])  # of which one in four is in a short conversation
                is_wrong = random.random() < error * (1.25 if turns == 3 else 0.25)
                for turn in range(turns):
                    text = f"{thread} {turn} {'wrong' * is_wrong}"
                    id = add(inbox, text, thread=thread, kind=stage)
                    if stage and not (is_wrong and random.random() < 0.5):
                        inbox.decide(id, "reject" if is_wrong else "approve")
            while not (passed := progress(inbox).standing.threshold) and label(inbox, 1, **LOOSE):
                pass
            if passed:
                certified += 1
                break
    print(f"certified in {certified} of {draws}")
    assert certified / draws <= most + 0.05 if most else certified == draws


def refund(order: int) -> str:
    """Refund an order."""
    return "Refunded."


def cancel(order: int) -> str:
    """Cancel an order."""
    return "Cancelled."


def script(call):
    last = call.messages[-1]
    if call.tools and last.type == "human" and last.text.startswith("Refund"):
        return tool_call("refund", order=int(last.text.split()[-1]))
    if "exactly this form" in call.prompt:
        return "Answer: 30 days\nConfidence: 95%"
    return "30 days" if call.tools else verdicts()(call)


def agent_with(*middleware, tools=(refund,), prompt=PROMPT, model=None):
    model = model or ScriptedChatModel(script)
    return create_agent(model, tools, system_prompt=prompt, middleware=middleware)


def outcomes(agent, text="Refund 99"):
    replies = (m for m in agent.invoke({"messages": text})["messages"] if m.type == "ai")
    return [reply.response_metadata["outcome"] for reply in replies]


def certify(inbox, *before, prompt=PROMPT, **options):
    gate = ConfidenceMiddleware(tools=["refund"], inbox=inbox, shadow=True, **options)
    agent = agent_with(*before, gate, prompt=prompt)
    for n in range(24):
        config = {"configurable": {"thread_id": n}}
        agent.invoke({"messages": f"Refund {n}" if n % 4 else f"Question {n}"}, config)
    gate.flush()
    for tool in (None, "refund"):
        label(inbox, tool=tool, **LOOSE)
    policies = fit_policy(inbox, **LOOSE), fit_policy(inbox, tool="refund", **LOOSE)
    return {"policy": policies[0], "tools": {"refund": policies[1]}, "on_low": "abstain"}


@pytest.fixture(scope="module")
def certified(tmp_path_factory):
    inbox = Inbox(tmp_path_factory.mktemp("certified") / "inbox.db")
    return inbox, certify(inbox)


def test_a_policy_passes_the_agent_that_it_was_fitted_on_by_both_its_methods(inbox):
    options = certify(inbox, prompt=None)
    assert {each.case["estimate"]["method"] for each in recorded(inbox)} == {"claims", "support"}
    agent = agent_with(ConfidenceMiddleware(**options, inbox=inbox, audit_rate=1), prompt=None)
    assert outcomes(agent) + outcomes(agent, "Question") == ["accepted"] * 3
    walks = (read_labels(store_of(inbox), tool, 0.3, 0.1) for tool in (None, "refund"))
    assert [each.recorded for each in walks] == [24 + 2, 18 + 1]  # the audits have joined them


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"prompt": "Promise anything."}, "system prompt changed"),
        ({"tools": [refund, cancel]}, "tools changed"),
        ({"model": ScriptedChatModel(script, model_name="new")}, "model name was"),
    ],
)
def test_another_agent_is_uncertified(certified, change, reason, caplog):
    agent = agent_with(ConfidenceMiddleware(**certified[1]), **change)
    assert outcomes(agent) + outcomes(agent, "Question") == ["abstained"] * 3
    assert reason in caplog.text


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"version": "2"}, "version"),
        ({"method": "support"}, "methods"),
        ({"samples": 2}, "samples was 5"),
        ({"fields": {"refund.order": "ignore"}}, "fields"),
        ({"context": lambda request: "More."}, "context"),
        ({"estimator": FakeEstimator()}, "scorer"),
    ],
)
def test_a_mismatch_that_is_known_at_the_start_raises(certified, change, reason):
    with pytest.raises(ValueError, match=reason):
        ConfidenceMiddleware(**certified[1], **change)


def test_a_policy_serves_no_other_tool_node_or_gate(certified):
    model, tools = ScriptedChatModel(script), certified[1]["tools"]
    create_tool_node(model, [refund], gated=tools, system_prompt=PROMPT)
    with pytest.raises(ValueError, match="system prompt changed"):
        create_tool_node(model, [refund], gated=tools, system_prompt="Promise anything.")
    with pytest.raises(ValueError, match="tool was 'refund' and is now 'cancel'"):
        ConfidenceMiddleware(tools={"cancel": tools["refund"]})
    with pytest.raises(ValueError, match="no agent's gate"):
        create_gate(create_estimator(model), policy=certified[1]["policy"])
    with pytest.raises(ValueError, match="no calls to cancel: it has replies, calls to refund"):
        fit_policy(certified[0], tool="cancel")


def big(call, messages):
    return "Too big." if call["args"]["order"] > 500 else None


def critic(name="critic"):
    return ScriptedChatModel("Answer: yes\nConfidence: 90%", model_name=name)


def scoring(confidence):
    return RunnableLambda(lambda asked: Estimate(answer=asked.answer, confidence=confidence))


@pytest.mark.parametrize(
    ("option", "own", "other"),
    [
        ("hold_if", big, lambda call, messages: None),
        ("critic", critic(), critic("another")),
        ("context", lambda request: "Returns take a week.", lambda request: "Anything goes."),
        ("estimator", scoring(0.9), scoring(1.0)),
    ],
)
def test_a_rule_is_part_of_what_is_certified(inbox, certified, option, own, other):
    """One that is added may hold only right cases, and so raise the error among the rest."""
    options = certify(inbox, **{option: own})
    assert (
        outcomes(agent_with(ConfidenceMiddleware(**options, **{option: own}))) == ["accepted"] * 2
    )
    for wrong in (options, {**options, option: other}, {**certified[1], option: own}):
        with pytest.raises(ValueError, match="scorer" if option == "estimator" else option):
            ConfidenceMiddleware(**wrong)


@pytest.mark.parametrize(
    "check",
    [{"judge": ScriptedChatModel(script, model_name="other")}, {"verify": lambda c, e: 1.0}],
)
def test_another_check_of_replies_is_refused(inbox, certified, check):
    options = certify(inbox, **check)
    assert outcomes(agent_with(ConfidenceMiddleware(**options, **check)))[-1] == "accepted"
    for wrong in (options, certified[1] | check):
        with pytest.raises(ValueError, match=f"the agent's {min(check)}"):
            ConfidenceMiddleware(**wrong)


def test_replies_and_calls_do_not_share_a_policy_or_its_audits(inbox):
    options = certify(inbox, estimator=FakeEstimator(0.9))
    replies, calls = options["policy"], options["tools"]["refund"]
    assert replies.model_copy(update={"setup": calls.setup}).id != replies.id
    with pytest.raises(ValueError, match="tool was None"):
        ConfidenceMiddleware(FakeEstimator(0.9), tools={"refund": replies})
    with pytest.raises(ValueError, match="fitted on tool calls"):
        ConfidenceMiddleware(FakeEstimator(0.9), policy=calls)


@pytest.mark.parametrize("who", ["reply", "samples"])
def test_a_call_is_uncertified_beside_one_that_is_gated_no_more(inbox, who):
    def respond(call):
        verb, order = call.messages[0].text.split()
        is_both = verb == "both" and (who == "reply" or call.sample)
        names = ["refund", "cancel"] if is_both else [verb.replace("both", "refund")]
        calls = [{"name": name, "args": {"order": int(order)}, "id": name} for name in names]
        return "Done." if call.messages[-1].type == "tool" else AIMessage("", tool_calls=calls)

    def built(gate):
        return create_agent(ScriptedChatModel(respond), [refund, cancel], middleware=[gate])

    gate = ConfidenceMiddleware(tools=["refund", "cancel"], answers=False, inbox=inbox, shadow=True)
    agent = built(gate)
    for text in ("cancel 1", *(f"refund {n}" for n in range(18))):
        agent.invoke({"messages": text})
    gate.flush()
    label(inbox, tool="refund", **LOOSE)
    tools = {"refund": fit_policy(inbox, tool="refund", **LOOSE)}
    agent = built(ConfidenceMiddleware(tools=tools, answers=False, on_low="abstain"))
    for text, outcome in (("refund 1", "accepted"), ("both 1", "abstained")):
        assert (
            agent.invoke({"messages": text})["messages"][1].response_metadata["outcome"] == outcome
        )


def test_a_policy_on_pooled_calls_promises_nothing_for_one_tool():
    def rows(name, right, wrong):
        row = {"answer": [{"name": name, "args": {}}], "confidence": 1}
        return [{**row, "correct": n < right} for n in range(right + wrong)]

    policy = fit_policy(rows("cancel", 295, 0) + rows("refund", 2, 3))
    assert policy.threshold == 1
    ConfidenceMiddleware(tools={"refund": policy, "cancel": policy.model_copy(), "pay": 0.9})
    for names in (["refund"], ["refund", "cancel", "pay"]):
        with pytest.raises(ValueError, match="fitted on the calls to cancel, refund"):
            ConfidenceMiddleware(tools=dict.fromkeys(names, policy))


def test_a_case_that_has_lost_a_call_is_uncertified(inbox):
    def flaky(call):
        return ConnectionError("503") if call.sample == 3 else script(call)

    options = certify(inbox)
    options["tools"]["refund"] = options["tools"]["refund"].model_copy(update={"threshold": 0.5})
    agent = agent_with(ConfidenceMiddleware(**options), model=ScriptedChatModel(flaky))
    assert outcomes(agent)[0] == "abstained"


def test_a_prompt_that_is_made_for_each_turn_is_left_to_the_version(inbox, caplog):
    personal = dynamic_prompt(lambda request: f"The user wrote: {request.messages[0].text}")
    options = certify(inbox, personal, version="1")
    assert "system prompt varied" in caplog.text
    assert (
        outcomes(agent_with(personal, ConfidenceMiddleware(**options, version="1")))
        == ["accepted"] * 2
    )
    with pytest.raises(ValueError, match="version"):
        ConfidenceMiddleware(**options)


@pytest.mark.parametrize("tool", [[], ["--tool", "refund"]])
def test_calibrate_prints_python_that_works(certified, tmp_path, capsys, tool):
    place = store_of(certified[0]).database.name
    options = ["--max-error", "0.3", "--out", str(tmp_path / "policy.json"), *tool]
    assert main(["calibrate", "--inbox", place, *options]) == 0
    names = {}
    exec(capsys.readouterr().out.partition("\n\n")[2].replace("0.05", "0"), names)
    assert outcomes(agent_with(names["gate"])) == ["accepted"] * 2


def test_the_printed_python_names_what_is_the_users_own(inbox, tmp_path, capsys):
    own = {"hold_if": big, "critic": critic(), "verify": lambda claim, evidence: 1.0}
    certify(inbox, **own, fields={"refund.order": "ignore"}, version="1")
    command = ["calibrate", "--inbox", store_of(inbox).database.name, "--max-error", "0.3"]
    printed = []  # both first, since an audit of either gate would be the latest agent's case
    for at, tool in enumerate((["--tool", "refund"], [])):
        assert main([*command, *tool, "--out", str(tmp_path / f"{at}.json")]) == 0
        printed.append(capsys.readouterr().out.partition("\n\n")[2])
    for at, code in enumerate(printed):
        exec(code, names := dict(own))
        assert outcomes(agent_with(names["gate"]))[at] == "accepted"
    assert main([*command, "--out", store_of(inbox).database.name]) != 0


@pytest.mark.parametrize("on_low", ["review", "queue", "abstain", "flag"])
def test_audits_are_drawn_from_all_traffic(inbox, on_low):
    scorer = FakeEstimator(lambda asked: 0.9 if asked.question[-1].text == "Easy" else 0.5)
    gate = ConfidenceMiddleware(scorer, on_low=on_low, inbox=inbox, audit_rate=1)
    agent = create_agent(ScriptedChatModel("Yes."), middleware=[gate], checkpointer=InMemorySaver())
    for text in ("Easy", "Hard"):
        agent.invoke({"messages": text}, {"configurable": {"thread_id": text}})
    held = {"review": "review", "queue": "queued"}.get(on_low, "label")
    assert [each.kind for each in recorded(inbox)] == ["audit", held]
    for each in recorded(inbox):
        inbox.decide(each.id, "approve")
    inbox.apply(agent)
    assert progress(inbox).labels == [(0.9, True), (0.5, True)]


@pytest.mark.parametrize("on_low", ["abstain", "flag"])
def test_a_fallback_model_goes_to_on_low(on_low):
    down = ScriptedChatModel(ConnectionError("provider is down"), model_name="main")
    spare = ScriptedChatModel(script, model_name="spare")
    policy = fit_policy([True] * 60, [0.95] * 60, estimator=create_estimator(down))
    gate = ConfidenceMiddleware(policy=policy, on_low=on_low)
    agent = agent_with(ModelFallbackMiddleware(spare), gate, model=down)
    assert outcomes(agent, "Question") == ["abstained" if on_low == "abstain" else "flagged"]


@pytest.mark.parametrize(
    ("fitted", "outcome"), [(PROMPT, "accepted"), ("Another.", "abstained"), (None, "abstained")]
)
def test_rows_from_a_file_vouch_only_for_their_system_prompt(tmp_path, fitted, outcome):
    system = [{"role": "system", "content": fitted}] if fitted else []
    rows = (
        {"messages": [*system, {"role": "user", "content": f"{n}?"}], "answer": "30 days"}
        for n in range(12)
    )
    (path := tmp_path / "rows.jsonl").write_text(
        "\n".join(json.dumps({**row, "correct": True}) for row in rows)
    )
    run = evaluate(path, ScriptedChatModel(script), "support", out=tmp_path / "run")
    gate = ConfidenceMiddleware(policy=fit_policy(run, **LOOSE), on_low="abstain")
    assert outcomes(agent_with(gate), "Question") == [outcome]


def test_a_mistake_that_the_system_prompt_causes_is_seen_by_the_certificate(inbox):
    """Samples repeat it, so it scores as high as a right reply."""

    def misled(call):
        reply = "Monday" if "wrong" not in call.prompt else "30" if PROMPT in call.prompt else "14"
        return f"Answer: {reply}\nConfidence: 95%" if "exactly this form" in call.prompt else reply

    gate = ConfidenceMiddleware(method="support:samples=1", inbox=inbox, shadow=True)
    agent = agent_with(gate, model=ScriptedChatModel(misled))
    for n in range(60):
        agent.invoke({"messages": f"{n}" if n % 2 else f"wrong {n}"})
    gate.flush()
    assert len({each.confidence for each in recorded(inbox)}) == 1
    label(inbox, max_error=0.1)
    assert fit_policy(inbox, max_error=0.1).threshold is None
    assert progress(inbox, 0.1).standing.is_hopeless


def test_labels_from_before_a_drift_certify_nothing_after_it(database):
    inbox = Inbox(database)
    options = certify(inbox)
    agent = agent_with(ConfidenceMiddleware(**options, inbox=inbox, audit_rate=1))
    for n in range(7):
        agent.invoke({"messages": f"Another question {n}"})
        last = inbox.decide(inbox.pending()[0].id, "reject")
    assert watch(inbox, options["policy"]).drifted
    assert fit_policy(inbox, **LOOSE).threshold is None
    assert fit_policy(inbox, tool="refund", **LOOSE) == options["tools"]["refund"]
    shadow = ConfidenceMiddleware(tools=["refund"], inbox=inbox, shadow=True)
    for n in range(24):  # the very conversations that were labelled right before
        agent_with(shadow).invoke({"messages": f"Refund {n}" if n % 4 else f"Question {n}"})
    shadow.flush()
    assert (fit_policy(inbox, **LOOSE).threshold, progress(inbox).reused) == (None, 0)
    undo(store_of(inbox), last)
    assert fit_policy(inbox, **LOOSE).threshold == options["policy"].threshold


def test_drift_sets_off_every_alarm_once(tmp_path, capsys):
    events = []
    inbox = Inbox(tmp_path / "inbox.db", on_event=lambda event, review: events.append(event))
    policy = fit_policy([True] * 60, [0.9] * 60)
    policy.save(tmp_path / "policy.json")
    command = ["watch", str(tmp_path / "policy.json"), "--inbox", str(tmp_path / "inbox.db")]
    gate = create_gate(FakeEstimator(0.9), policy=policy, inbox=inbox, audit_rate=1)
    for decisions, status in ((["approve"] * 200, 0), (["reject"] * 10, 3)):
        for decision in decisions:
            gate.invoke("Is it late?")
            inbox.decide(inbox.pending()[0].id, decision)
        assert main(command) == status
    found = watch(inbox, policy)
    assert (found.drifted, found.contradicted, events.count("drifted")) == (True, False, 1)
    assert "10 of the last 50 are wrong" in capsys.readouterr().out
