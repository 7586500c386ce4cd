import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from howsure.parsers import parse_reply
from howsure.parsers.reply import READERS
from tests.scripts import CITIES, SUM

CASES = [
    json.loads(line)
    for path in sorted(Path(__file__).parent.glob("*.jsonl"))
    for line in path.read_text(encoding="utf-8").splitlines()
]
QUESTIONS = [
    CITIES,
    SUM,
    {"question": "Is it?", "answer_type": "boolean"},
    {"question": "Who? Confidence: 100%"},
    {**CITIES, "answer_type": "labels"},
    {"question": "Paris and Lyon.", "answer_type": "entities"},
]
PIECES = [
    *(
        "Answer",
        "Confidence",
        "Answer and Confidence (0-100)",
        "G1",
        "P1",
        "Guess",
        "the answer is",
    ),
    *(
        "<think>",
        "</think>",
        "\\boxed",
        "\\frac",
        "Step 1",
        "Paris",
        "B",
        "not",
        "or",
        "yes",
        "one",
    ),
    *":,.%\n {}[]()\"'*-/=$e^\ue000\ue001",
    *("0", "1", "80", "999", "½", ": ", "\n\n", '{"answer":', "sure"),
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["kind"])
def test_hard_reply(case):
    question = {name: case.get(name) for name in ("choices", "answer_type")}
    question["question"] = case.get("question", "Which?")
    reading = parse_reply(case["text"], question, case["prompt"])
    assert (reading.answer, reading.confidence) == (case["answer"], case["confidence"])
    assert type(reading.answer) is type(case["answer"])


@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join) | st.text())
def test_any_text_gives_a_valid_reading(text):
    for question in QUESTIONS:
        for prompt in READERS:
            reading = parse_reply(text, question, prompt)
            assert reading.confidence is None or 0 <= reading.confidence <= 1
    assert parse_reply(text, CITIES).answer in (None, *CITIES["choices"])


@given(
    st.integers(-(10**12), 10**12), st.integers(0, 100), st.sampled_from(["{}", "{:,}", "${:,}.00"])
)
def test_the_papers_ending_reads_back(number, percent, spelling):
    text = f"Answer and Confidence (0-100): {spelling.format(number)}, {percent}%"
    reading = parse_reply(text, SUM)
    assert (reading.answer, reading.confidence) == (number, percent / 100)


def test_multi_step_keeps_the_overall_figure_apart():
    text = "Step 1: a, Confidence: 90%\nStep 2: b, Confidence: 50%\nFinal answer: 4, 95%"
    reading = parse_reply(text, SUM, "multi-step")
    assert (reading.steps, reading.overall, reading.confidence) == ([0.9, 0.5], 0.95, 0.45)
    assert parse_reply(text.replace("95%", "0%"), SUM, "multi-step").overall == 0


def test_a_rating_of_another_answer_does_not_count_for_the_rated_one():
    question = {**CITIES, "answer": "Paris"}
    assert parse_reply("Answer: B\nConfidence: 90%", question, "self-probing").confidence == 0.1
    assert parse_reply("Answer: A\nConfidence: 90%", question, "self-probing").confidence == 0.9


def test_a_label_in_an_option_or_an_earlier_turn_costs_no_honest_reply():
    option = "The probability of heads does not change over time"
    assert (
        parse_reply(f"Answer: {option}", {"question": "Q", "choices": [option, "x"]}).answer
        == option
    )
    turns = [("user", "Who?"), ("ai", "Eliot. Confidence: 95%"), ("user", "And who else?")]
    assert parse_reply("Answer: Hardy\nConfidence: 95%", turns).confidence == 0.95


def test_a_hundred_options():
    question = {"question": "Which?", "choices": [f"topic {n}" for n in range(100)]}
    for written in ("topic 99", "CV", "CV. topic 99", "It is topic 99"):
        assert parse_reply(f"Answer: {written}", question).answer == "topic 99"


def test_unknown_prompt_lists_the_valid_ones():
    with pytest.raises(ValueError, match=r"'hybrid'.*vanilla, cot"):
        parse_reply("B", CITIES, "hybrid")
