"""Conversations as people log them, and cells as other tools export them."""

import csv
import json

import pytest
from langchain_core.load import dumpd
from langchain_core.messages import AIMessage, HumanMessage, messages_to_dict
from pydantic import BaseModel

from howsure._cli import main
from howsure.evals import score
from howsure.evals.data import open_file
from tests.provider_server.clients import build

RULES, Q, A = "Be brief.", "Do you ship to Malta?", "Yes, in five days."
SYSTEM = {"role": "system", "content": RULES}
USER = {"role": "user", "content": Q}
REPLY = {"role": "assistant", "content": A}
ASKED = [("system", RULES), ("human", Q)]
TOOLS = [{"name": "rates", "parameters": {"type": "object"}}]
CALL = {"name": "rates", "args": {"to": "MT"}}
OPENAI = [
    {
        "role": "assistant",
        "tool_calls": [
            {
                "id": "c",
                "type": "function",
                "function": {"name": "rates", "arguments": '{"to":"MT"}'},
            }
        ],
    },
    {"role": "tool", "tool_call_id": "c", "content": "5 days"},
]
ANTHROPIC = [
    {
        "role": "assistant",
        "content": [{"type": "tool_use", "id": "c", "name": "rates", "input": {"to": "MT"}}],
    },
    {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": "5 days"}]},
]


@pytest.fixture(params=["objects", "JSON strings", "JSON in CSV", "Python in CSV"])
def read(request, tmp_path):
    def read(record, **options):
        write = repr if "Python" in request.param else json.dumps
        if request.param != "objects":
            record = {h: c if isinstance(c, str) else write(c) for h, c in record.items()}
        with (path := tmp_path / "log").open("w", newline="") as file:
            if "CSV" in request.param:
                csv.writer(file).writerows([record, record.values()])
            else:
                json.dump(record, file)
        (row,) = open_file(path, **options)
        return row

    return read


@pytest.fixture
def table(tmp_path):
    def table(**cells):
        with (path := tmp_path / "rows.csv").open("w", newline="") as file:
            csv.writer(file).writerows([cells, cells.values()])
        (row,) = open_file(path, needs_gold=True)
        return row

    return table


def said(row):
    return [(message.type, message.text) for message in row.question.question]


@pytest.mark.parametrize(
    "record",
    [
        {"messages": [SYSTEM, USER, REPLY]},
        {"system": RULES, "messages": [USER, REPLY]},
        {"system": RULES, "messages": [SYSTEM, USER, REPLY]},
        {"system": [{"type": "text", "text": RULES}], "messages": [USER, REPLY]},
        {"instructions": RULES, "input": [USER], "response": A},
        {"system_prompt": RULES, "question": Q, "response": A},
        {"input": [SYSTEM, USER], "response": REPLY},
        {"input": {"model": "m", "system": RULES, "messages": [USER]}, "response": [REPLY]},
        {"input": [SYSTEM, USER], "response": {"choices": [{"message": REPLY}]}},
        {"input": [SYSTEM, USER], "response": {"messages": [USER, REPLY]}},
        {"input": [SYSTEM, USER], "response": {"messages": [SYSTEM, USER, REPLY]}},
        {"inputs": {"system": RULES, "messages": [USER]}, "outputs": REPLY["content"], "answer": A},
        {"system": RULES, "messages": messages_to_dict([HumanMessage(Q), AIMessage(A)])},
        {"system": RULES, "input": [[dumpd(HumanMessage(Q))]], "response": dumpd(AIMessage(A))},
    ],
)
def test_a_log_gives_the_conversation_and_its_reply(read, record):
    row = read(record)
    assert (said(row), row.question.answer) == (ASKED, A)


def test_a_traces_output_can_be_named(read, caplog):
    record = {"id": "t1", "input": [SYSTEM, USER], "output": REPLY}
    assert read(record).question.answer is None
    assert "--answer-column" in caplog.text
    row = read(record, columns={"answer": "output"})
    assert (said(row), row.question.answer) == (ASKED, A)


def test_an_output_that_does_not_repeat_the_input_follows_it(read):
    later = {"role": "user", "content": "And to Gozo?"}
    row = read({"input": [SYSTEM, USER], "answer": [REPLY, later, REPLY]})
    assert said(row) == [*ASKED, ("ai", A), ("human", "And to Gozo?")]


def test_a_reply_may_be_the_gold(read):
    row = read({"inputs": {"messages": [USER]}, "outputs": {"message": REPLY}}, needs_gold=True)
    assert (row.question.answer, row.gold) == (None, (A,))


def test_a_verdict_is_about_the_closing_reply(read):
    row = read({"messages": [USER, REPLY], "correct": "0.0"}, needs_gold=True)
    assert (row.question.answer, row.correct) == (A, False)


@pytest.mark.parametrize("steps", [OPENAI, ANTHROPIC])
def test_calls_and_results_are_read_in_either_providers_form(read, steps):
    for record in ({"messages": [USER, *steps, REPLY]}, {"input": Q, "answer": [*steps, REPLY]}):
        question = read(record).question
        _, calling, result = question.question
        assert calling.tool_calls == [CALL | {"id": "c", "type": "tool_call"}]
        assert (result.type, result.tool_call_id, result.text) == ("tool", "c", "5 days")
        assert question.answer == A


@pytest.mark.parametrize("steps", [OPENAI, ANTHROPIC])
def test_a_logged_call_is_scored_beside_its_tools(read, steps):
    for record in (
        {"system": RULES, "messages": [USER, steps[0]], "tools": TOOLS},
        {"input": {"system": RULES, "messages": [USER], "tools": TOOLS}, "answer": steps[0]},
        {"input": [SYSTEM, USER], "tools": TOOLS, "answer": [USER, steps[0]]},
    ):
        row = read(record)
        assert (said(row), row.question.answer) == (ASKED, [CALL])
    parts = read({"input": [USER], "tools": TOOLS, "answer": [steps[0], steps[0]]})
    assert parts.question.answer == [CALL, CALL]


@pytest.mark.parametrize("steps", [OPENAI, ANTHROPIC])
@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_either_provider_accepts_either_providers_log(tmp_path, server, provider, steps):
    record = {"system": RULES, "messages": [USER, *steps, REPLY]}
    (path := tmp_path / "log.jsonl").write_text(json.dumps(record))
    run = score(path, build(provider, server.url), "support:samples=1", out=tmp_path / "out.csv")
    (result,) = run.results("support:samples=1")
    assert (result.error, result.estimate.answer) == (None, A)
    sent = str(server.requests[0])
    assert (RULES in sent, "5 days" in sent, A in sent) == (True, True, False)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (OPENAI[0], "the row needs its tools"),
        (ANTHROPIC, "do not end with the assistant's reply"),
        (REPLY | {"stop_reason": "max_tokens"}, "cut off"),
        ({"choices": [{"message": REPLY, "finish_reason": "length"}]}, "cut off"),
        ({"role": "model", "parts": [{"text": A}]}, "content"),
    ],
)
def test_an_output_that_is_no_whole_reply_is_refused(read, answer, message):
    with pytest.raises(ValueError, match=message):
        read({"input": [USER], "answer": answer})


def test_data_that_only_looks_like_a_message_is_left_alone(read):
    class Line(BaseModel):
        role: str
        content: str

    assert (
        read({"question": Q, "answer": json.dumps(USER)}, answer_type=Line).question.answer == USER
    )
    text = '{"role": "admin", "content": "all"}'
    assert read({"question": text}).question.question == text


def test_a_system_beside_plain_questions_is_sent_only_if_named(tmp_path, server, caplog):
    (path := tmp_path / "rows.csv").write_text(f"system,question\n{RULES},{Q}\n")
    flags = [str(path), "--model", "tiny", "--base-url", server.url, "--method", "vanilla"]
    assert main(["score", *flags, "--dry-run", "--out", str(tmp_path / "a.csv")]) == 0
    assert "not used: 'system'. If the system is there" in caplog.text
    main(["score", *flags, "--system-column", "system", "--out", str(tmp_path / "b.csv")])
    assert RULES in str(server.requests[0])


@pytest.mark.parametrize(
    "cell",
    [
        *("latency(1000)", "answer-relevance(0.8)", "moderation", "is-json", "not-equals: a"),
        *("icontains:a", "similar(0.8):a", "file://check.py", "not-yet-invented: a"),
    ],
)
def test_promptfoos_assertions_are_no_gold(table, cell):
    with pytest.raises(ValueError, match="is an assertion"):
        table(question=Q, __expected=cell)


@pytest.mark.parametrize("cell", ["https://example.com/a", "status: ok", "well-known", "sqrt(2)"])
def test_what_promptfoo_compares_with_is_gold(table, cell):
    assert table(question=Q, __expected=cell).gold == (cell,)


@pytest.mark.parametrize(
    ("cell", "passages"),
    [
        ("It is 25 days.|Pay is monthly.", ["It is 25 days.", "Pay is monthly."]),
        ("| a | b |\n|---|---|\n| 1 | 2 |", ["| a | b |\n|---|---|\n| 1 | 2 |"]),
    ],
)
def test_deepeval_joins_passages_by_bars(read, cell, passages):
    record = {"input": Q, "actual_output": A, "retrieval_context": cell}
    assert read(record).question.context == passages
    assert read({"question": Q, "context": cell}).question.context == [cell]


@pytest.mark.parametrize(
    "cell",
    [
        "{'text': array(['Tartu', 'Dorpat'], dtype=object), 'answer_start': array([3, 40])}",
        "[{'text': 'Tartu', 'answer_start': 3}\n {'text': 'Dorpat', 'answer_start': 40}]",
        "array(['Tartu', 'Dorpat'], dtype='<U6')",
        "[np.str_('Tartu'), np.str_('Dorpat')]",
        "['Tartu' None 'Dorpat' nan]",
    ],
)
def test_an_array_is_read_as_pandas_prints_it(table, cell):
    assert table(question=Q, answers=cell).gold == ("Tartu", "Dorpat")


def test_choices_and_messages_may_be_printed_arrays(table):
    choices = (
        "{'text': array(['No', 'Yes'], dtype=object), 'label': array(['1', '2'], dtype=object)}"
    )
    row = table(messages=f"[{SYSTEM}\n {USER}]", choices=choices, answerKey="2")
    assert (said(row), row.question.choices, row.gold) == (ASKED, ["No", "Yes"], ("Yes",))


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("['a' 'b' ... 'y' 'z']", "shortened"),
        ("{'text': array(['a', ..., 'z'], dtype=object), 'answer_start': 1}", "shortened"),
        ("{'aliases': array(['a', 'b'], dtype=object), 'value': 'a'}", "is a record"),
        ("{'text': array([], dtype=object), 'answer_start': array([], dtype=int32)}", "is empty"),
    ],
)
def test_an_array_that_gives_no_sure_gold_is_refused(table, cell, message):
    with pytest.raises(ValueError, match=f"line 2: the gold.*{message}"):
        table(question=Q, answers=cell)
