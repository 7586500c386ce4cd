import pytest
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage

from howsure.local._grammar import json_grammars
from howsure.local._messages import check_readable, to_chat
from howsure.local._tools import Toolbox, write_words
from tests.local.recital import reciting


def refund(amount: float, note: str = ""):
    """Pay money back."""


def refund_all():
    """Pay all money back."""


TOOLS = [refund, refund_all]
TWO_CALLS = ('refund",', ' {"amount": 4, "note": "}], é"}},', 'refund_all",', " {}}]</")


@pytest.fixture
def grammars():
    pytest.importorskip("llama_cpp", reason="needs the local extra")
    return json_grammars


@pytest.mark.parametrize(
    ("tool_choice", "names", "required"),
    [
        (None, ["refund", "refund_all"], False),
        ("auto", ["refund", "refund_all"], False),
        ("any", ["refund", "refund_all"], True),
        ("required", ["refund", "refund_all"], True),
        ("refund_all", ["refund_all"], True),
        ({"type": "function", "function": {"name": "refund"}}, ["refund"], True),
        ("none", [], False),
    ],
)
def test_the_choice_narrows_the_tools(tool_choice, names, required):
    toolbox = Toolbox(TOOLS, tool_choice)
    assert (list(toolbox.tools), toolbox.required) == (names, required)


@pytest.mark.parametrize(
    ("tools", "tool_choice", "cause"),
    [
        (TOOLS, "pay", "'pay', but the tools are"),
        ([], "any", r"the tools are \[\]"),
        ([{"type": "web_search_preview"}], None, "only functions, not 'web_search_preview'"),
    ],
)
def test_what_cannot_be_called_is_refused(tools, tool_choice, cause):
    with pytest.raises(ValueError, match=cause):
        Toolbox(tools, tool_choice)


@pytest.mark.parametrize("gaps", [["No <b>.\nSorry."], ["No <b>.\nSorry. <tool_call>", 'answer",']])
def test_a_plain_reply_is_still_possible(gaps):
    assert Toolbox(TOOLS, "auto").write(reciting(*gaps)) == AIMessage("No <b>.\nSorry.")


def test_a_model_that_picks_no_tool_or_may_not_starts_again_in_words():
    assert Toolbox(TOOLS, "auto").write(reciting("<tool_call>", 'answer",')) is None
    assert Toolbox(TOOLS, "auto").write(reciting('answer",'), after_result=True) is None
    assert Toolbox(TOOLS, "none").write(reciting()) is None
    assert write_words(reciting("No.\nSorry.<tool_call>[{")) == AIMessage("No.\nSorry.")


@pytest.mark.parametrize("opening", ["<tool_call>", '[{"name"', '\n{"name"'])
def test_a_call_may_open_in_any_way_and_a_tool_may_be_named_answer(grammars, opening):
    toolbox = Toolbox([{"name": "answer", "description": "Pick up the phone."}], "auto")
    (call,) = toolbox.write(reciting(opening, 'answer",', " {}}]")).tool_calls
    assert (call["name"], list(toolbox.offered)) == ("answer", ["answer", "answer_"])


def test_text_and_several_calls_are_read_as_the_history_shows_them(grammars):
    reply = reciting("At once.\n<tool_call>ignored", *TWO_CALLS)
    message = Toolbox(TOOLS, "auto", parallel=True).write(reply)
    assert message.text == "At once."
    assert [(call["name"], call["args"]) for call in message.tool_calls] == [
        ("refund", {"amount": 4, "note": "}], é"}),
        ("refund_all", {}),
    ]
    assert len({call["id"] for call in message.tool_calls}) == 2
    assert to_chat([message], [], str)[0]["content"] == f"{reply.text}tool_call>"


def test_no_call_is_valid_in_a_reply_that_is_cut_off_anywhere(grammars):
    whole = reciting(*TWO_CALLS)
    assert len(Toolbox(TOOLS, "any", parallel=True).write(whole).tool_calls) == 2
    for max_tokens in range(1, len(whole.tokens)):
        reply = reciting(*TWO_CALLS, max_tokens=max_tokens)
        message = Toolbox(TOOLS, "any", parallel=True).write(reply)
        assert (reply.cut_off, message.text, message.tool_calls) == (True, "", [])
        assert message.invalid_tool_calls


def test_an_argument_is_as_long_as_its_schema_allows(grammars):
    properties = {"body": {"type": "string"}, "to": {"type": "array", "items": {"type": "integer"}}}
    strict, _ = grammars({"type": "object", "properties": properties}, bounded=False)
    assert "char{0,}" in strict
    assert '("," space integer)*' in strict


def test_tools_join_the_system_turn_and_results_make_one_user_turn():
    calls = [{"name": "refund", "args": {"amount": n}, "id": str(n)} for n in (1, 2)]
    messages = [
        SystemMessage("Be brief."),
        HumanMessage("Refund both."),
        AIMessage("", tool_calls=calls),
        ToolMessage("one", tool_call_id="1"),
        ToolMessage("two", tool_call_id="2"),
    ]
    check_readable(messages)
    turns = to_chat(messages, [{"name": "refund"}], str)
    assert [turn["role"] for turn in turns] == ["system", "user", "assistant", "user"]
    assert turns[0]["content"].endswith("\n\nBe brief.")
    assert '{"name": "refund"}' in turns[0]["content"]
    assert turns[3]["content"] == "Result of refund: one\n\nResult of refund: two"
    assert [turn["role"] for turn in to_chat(messages[1:2], [{}], str)] == ["system", "user"]
