"""Each kind of answer, from the page to `eval`, and labels that are used again."""

import pytest
from langchain_core.messages import AIMessage
from pydantic import BaseModel, Field

from howsure import fit_policy
from howsure.evals import evaluate
from howsure.evals.data import open_file
from howsure.testing import ScriptedChatModel, verdicts
from tests.labels.labelling import TEAMS, Person, lines, router, team_of, tickets, write
from tests.scripts import says

LONG = "Sorry – it is **covered**:\n\n- parts | labour\n- `=SUM(A1)`\n\n#### 42"
REFUND = {
    "name": "refund",
    "description": "Pay back.",
    "parameters": {"type": "object", "properties": {"amount": {"type": "integer"}}},
}
TALK = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Where is it?"},
    {"role": "assistant", "content": "", "tool_calls": [{"name": "find", "args": {}, "id": "1"}]},
    {"role": "tool", "content": "Lost.", "tool_call_id": "1"},
    {"role": "user", "content": "Refund it."},
]


class Order(BaseModel):
    item_count: int = Field(alias="itemCount")


def saying(answer):
    if isinstance(answer, int):
        call = {"name": "refund", "args": {"amount": answer}, "id": "2"}
        return ScriptedChatModel(AIMessage("", tool_calls=[call]))
    return ScriptedChatModel(says(answer, 70))


def graded(answer, out, **options):
    run = evaluate("gold.jsonl", saying(answer), "vanilla", out=out, **options)
    (result,) = run.results("vanilla")
    return result.correct


KINDS = {
    "choice": ({"choices": TEAMS}, "A", {"type": "option-3"}, "C"),
    "numeric choice": ({"choices": [2, 1, 0]}, "A", {"type": "option-3"}, "C"),
    "boolean": ({"answer_type": "boolean"}, "yes", {"type": "option-2"}, "no"),
    "number": ({"answer_type": "number"}, "41", {"answer": "1250.5"}, "1250.5"),
    "unit": ({"answer_type": "number"}, "5 g", {"answer": "5 mg"}, "5 mg"),
    "text": ({"context": ["One.", "Two."]}, "Lyon", {"answer": "a|b"}, "a|b"),
    "talk": ({"question": TALK}, "No", {"answer": "Bitte schön"}, "Bitte schön"),
    "code": (
        {"answer_type": "code"},
        "x = 1",
        {"answer": "if x:\r\n  y"},
        "\n```\nif x:\n  y\n```",
    ),
    "labels": ({"choices": TEAMS, "answer_type": "labels"}, "A", {"answer": [1, 2]}, "B, C"),
    "no labels": ({"choices": TEAMS, "answer_type": "labels"}, "A", {}, "none"),
    "entities": ({"answer_type": "entities"}, '["Lyon"]', {"answer": "Nice"}, '["Nice"]'),
    "record": ({}, '{"itemCount": 1}', {"answer": '{"item_count": 2}'}, '{"itemCount": 2}'),
    "calls": (
        {"question": TALK, "tools": [REFUND]},
        5,
        {"answer": '[{"name": "refund", "args": {"amount": 7}}]'},
        7,
    ),
}


@pytest.mark.parametrize("kind", KINDS)
def test_eval_reads_the_same_question_and_the_gold_that_was_given(kind):
    cells, said, correction, better = KINDS[kind]
    typed = {"answer_type": Order} if kind == "record" else {}
    source = write("in.jsonl", [{"question": "Lyon or Nice?", **cells}])
    someone = Person(source, saying(said), "gold.jsonl", **typed)

    someone.press("approve")
    (before,), (after,) = (open_file(path, **typed) for path in (source, "gold.jsonl"))
    assert after.question == before.question
    assert [graded(said, "1", **typed), graded(better, "2", **typed)] == [True, False]

    someone.go("/rows/1")
    assert someone.press(**{"type": "edit", **correction}).status_code == 200
    assert lines("gold.jsonl")[0]["correct"] is False
    assert [graded(said, "3", **typed), graded(better, "4", **typed)] == [False, True]
    assert fit_policy("gold.jsonl").setup == fit_policy("3").setup

    again = Person(source, saying(better), "again.jsonl", reuse="gold.jsonl", **typed)
    assert not again.is_asked
    assert lines("again.jsonl")[0]["correct"] is True


@pytest.mark.parametrize(
    ("cells", "correction"),
    [
        ({"answer": LONG}, "It is not."),
        ({"answer": "5 g", "answer_type": "number"}, "5 mg"),
        ({"answer": False, "answer_type": "boolean"}, 0),
    ],
)
def test_an_existing_answer_is_what_is_labelled_and_evaluated(cells, correction):
    someone = Person(write("in.jsonl", [{"question": "?", **cells}]), saying("7"), "gold.jsonl")
    for step, correct in (("approve", True), ("reject", False), ("edit", False)):
        someone.go("/rows/1")
        someone.press(step, answer=correction if step == "edit" else [])
        (line,) = lines("gold.jsonl")
        assert (line["answer"], line["correct"]) == (cells["answer"], correct)
        assert graded("7", step) is correct
    assert fit_policy("gold.jsonl").existing_answers


def test_long_answers_are_certified_by_their_claims():
    texts = ["It is covered for a year."] * 20 + ["It is covered for a lifetime."] * 5
    asked = [
        {"question": f"Item {n}?", "context": "A year.", "answer": t} for n, t in enumerate(texts)
    ]
    judge = ScriptedChatModel(verdicts({"lifetime": "unsupported"}))
    someone = Person(write("in.jsonl", asked), judge, "gold.jsonl", method="claims")
    while someone.is_asked:
        assert "<mark" not in someone.page.text
        someone.press("reject" if "lifetime" in someone.page.text else "approve")
    policy = fit_policy("gold.jsonl", max_error=0.3)
    assert policy.coverage == 0.8
    assert policy == fit_policy(evaluate("gold.jsonl", judge, "claims", out="run"), max_error=0.3)


def test_wrong_leaves_one_of_two_options_and_none_of_three():
    rows = [{"question": "?", "choices": TEAMS[:size]} for size in (2, 3)]
    someone = Person(write("in.jsonl", rows), saying("A"), "gold.jsonl")
    someone.press("reject")
    someone.press("reject")
    labelled = {line["id"]: (line["correct"], line["gold"]) for line in lines("gold.jsonl")}
    assert labelled == {"1": (False, "legal"), "2": (False, None)}


@pytest.mark.parametrize(
    ("typed", "reason"), [("many", "not a valid"), ("41.0", "the same answer")]
)
def test_a_correction_that_is_none_is_refused_and_kept(typed, reason):
    source = write("in.jsonl", [{"question": "?", "answer_type": "number"}])
    someone = Person(source, saying("41"), "gold.jsonl")
    page = someone.press("edit", answer=typed)
    assert (page.status_code, someone.sheet.progress().done) == (422, 0)
    assert reason in page.text
    assert f'value="{typed}"' in page.text


def test_wrong_keeps_a_correction_that_was_typed_and_right_refuses_one():
    source = write("in.jsonl", [{"question": "?"}])
    someone = Person(source, saying('{"itemCount": 1}'), "gold.jsonl", answer_type=Order)
    for kind, count in (("approve", "2"), ("reject", "two")):
        page = someone.press(kind, sheet="", **{"f/item_count": count})
        assert (page.status_code, f'value="{count}"' in page.text) == (422, True)
    someone.press("reject", sheet="", **{"f/item_count": "2"})
    (line,) = lines("gold.jsonl")
    assert (line["correct"], line["gold"]) == (False, {"item_count": 2})


def test_a_field_that_was_added_to_the_file_outlives_the_next_label():
    rows = [{"question": f"Ticket {n}.", "choices": TEAMS} for n in range(2)]
    someone = Person(write("in.jsonl", rows), router(), "gold.jsonl")
    someone.route(1)
    write("gold.jsonl", [{**line, "note": "Ask legal."} for line in lines("gold.jsonl")])
    someone.route()
    assert [line.get("note") for line in lines("gold.jsonl")] == ["Ask legal.", None]


def test_the_page_is_the_same_whatever_the_scores():
    source = write("in.jsonl", [{"question": "<script>?", "choices": TEAMS}])
    pages = []
    for name, others in (("sure", says("A", 99)), ("unsure", says("C", 20))):
        model = ScriptedChatModel([says("A", 99), others, others])
        pages.append(
            Person(source, model, f"{name}/x.jsonl", method="support", samples=2).page.text
        )
    assert pages[0] == pages[1]
    assert "<script>" not in pages[0]


@pytest.mark.parametrize("source", ["tickets.csv", "gold.jsonl"])
def test_gold_grades_a_new_model_with_no_question_to_a_person(source):
    options = {"columns": {"question": "Text"}, "choices": TEAMS}
    Person(tickets("tickets.csv", 100), router(), "gold.jsonl", 30, **options).route()
    better = router(lambda text: says(team_of(text), 95), "next")
    options = {"reuse": "gold.jsonl", **options} if source == "tickets.csv" else {}
    assert Person(source, better, "next.jsonl", 30, **options).route() == 0
    policy = fit_policy("next.jsonl", max_error=0.1)
    assert (policy.threshold, policy.coverage, policy.setup["model"]["name"]) == (0.95, 1, "next")
    old, new = (
        {line["id"]: line["howsure"]["columns"] for line in lines(f)}
        for f in ("gold.jsonl", "next.jsonl")
    )
    assert old == new


def test_only_answers_in_new_words_are_asked_again_and_a_stop_keeps_the_order():
    def answers(path, *texts):
        return write(path, [{"question": f"Ticket {n}.", "answer": t} for n, t in enumerate(texts)])

    someone = Person(answers("old.jsonl", *["Good", "Bad"] * 4), saying("x"), "gold.jsonl")
    while someone.is_asked:
        someone.press("approve" if "Good" in someone.page.text else "reject")
    order = [int(line["id"]) - 1 for line in lines("gold.jsonl")]
    texts = ["good.", "Bad"] * 4
    texts[order[2]] = texts[order[5]] = "Fine"

    again = Person(answers("new.jsonl", *texts), saying("x"), "next.jsonl", reuse=["gold.jsonl"])
    assert (again.page.url.path, len(lines("next.jsonl"))) == ("/rows/3", 2)
    assert again.press("approve").url.path == "/rows/6"
    again.press("approve")
    assert not again.is_asked
    assert [line["correct"] for line in lines("next.jsonl")] == [texts[n] != "Bad" for n in order]
    assert lines("next.jsonl")[2]["gold"] == ["Good", "Fine"][order[2] % 2 :]


@pytest.mark.parametrize(
    ("old", "new", "gold"),
    [("Yes", "Yes, unless it is late", ["Yes"]), ("12", "12%", None), ("1.10", "1.1", None)],
)
def test_a_verdict_is_not_reused_for_text_that_only_reads_alike(old, new, gold):
    """Gold that would grade the rejected answer as right is dropped."""
    source = write("in.jsonl", [{"question": "?"}])
    Person(source, saying(old), "gold.jsonl").press("approve")
    again = Person(source, saying(new), "next.jsonl", reuse="gold.jsonl")
    assert again.is_asked
    again.press("reject")
    assert [(line["correct"], line["gold"]) for line in lines("next.jsonl")] == [(False, gold)]


def test_gold_in_the_source_saves_asking_unless_earlier_labels_contradict_it():
    rows = [{"question": f"Ticket {n}.", "choices": TEAMS} for n in range(3)]
    first = Person(write("first.jsonl", rows[:1]), router(), "gold.jsonl")
    first.press("approve")
    rows[0]["gold"] = rows[1]["gold"] = "legal"
    again = Person(write("in.jsonl", rows), router(), "next.jsonl", reuse="gold.jsonl")
    again.route()
    by = {line["id"]: line["howsure"]["by"] for line in lines("next.jsonl")}
    assert by == {"1": "person", "2": "gold", "3": "person"}
