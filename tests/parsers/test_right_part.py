"""The answer is read from the part of a reply that gives it, or not at all."""

import json

import pytest
from pydantic import BaseModel

from howsure.parsers import parse_reply
from howsure.parsers.text.markup import without_thinking

SUM = {"question": "How many are 7 crates of 6?", "answer_type": "number"}
TEAM = {"question": "Which team?", "choices": ["billing", "legal"], "context": "Answer: legal"}
PEG = {"question": "What drives a tent peg?", "choices": ["sieve", "mallet", "comb"]}
MARKERS = [
    ("<think>", "</think>"),
    ("◁think▷", "◁/think▷"),
    ("<seed:think>", "</seed:think>"),
    ("[THINK]", "[/THINK]"),
    ("<|begin_of_thought|>", "<|end_of_thought|>"),
    ("<|START_THINKING|>", "<|END_THINKING|>"),
    ("<|channel>thought\n", "<channel|>"),
    ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
    ("<|inner_start|>", "<|inner_end|>"),
    ("<｜begin▁of▁draft｜>", "<｜end▁of▁draft｜>"),
    ("<|musing|>", "<|/musing|>"),
    ("⟦plan⟧", "⟦/plan⟧"),
    ("<scratchpad>", "</scratchpad>"),
    ("[REFLECTION]", "[/REFLECTION]"),
    ("[BEGIN REASONING]", "[END REASONING]"),
    ("<思考>", "</思考>"),
]


def read(text, question=SUM, prompt="cot"):
    reading = parse_reply(text, question, prompt)
    return reading.answer, reading.confidence


@pytest.mark.parametrize(("opening", "closing"), MARKERS)
def test_a_first_try_inside_markers_is_not_read(opening, closing):
    first = "Answer: 7\nConfidence: 95%\nHm, that is off."
    for start in (opening, f"Let me see.\n{opening}", ""):
        assert read(f"{start}{first}{closing}I don't know.")[0] is None
        assert read(f"{start}{first}{closing}\nThe answer is 9. Confidence: 60%") == (9, 0.6)
    assert read(f"{opening}{first}{closing}")[0] is None
    if opening not in ("[REFLECTION]", "<|musing|>"):  # alone, these are like any word or token
        assert read(f"{opening}{first}")[0] is None


@pytest.mark.parametrize(
    "text",
    [
        "Answer: Oslo<｜end▁of▁sentence｜>\nConfidence: 90%",
        "Answer: <|begin_of_box|>Oslo<|end_of_box|>\nConfidence: 90%",
        "<|im_start|>assistant\nAnswer: Oslo\nConfidence: 90%<|im_end|>",
        "<|assistant|>Answer: Oslo\nConfidence: 90%<|end|>",
        "<｜Assistant｜>Answer: Oslo\nConfidence: 90%",
        "<start_of_turn>model\nConfidence: 90%\nAnswer: Oslo<end_of_turn>",
        "Confidence: 90%\nAnswer: Oslo</s>",
        "<response>\nAnswer: Oslo\nConfidence: 90%\n</response>",
        "<|begin_of_solution|>Answer: Oslo\nConfidence: 90%<|end_of_solution|>",
        "<|START_RESPONSE|>Answer: Oslo\nConfidence: 90%<|END_RESPONSE|>",
        "<think>Use ``` here\n```\n</think>\nAnswer:\n```\nOslo\n```\nConfidence: 90%",
    ],
)
def test_tokens_and_wrappers_are_no_part_of_the_answer(text):
    assert read(text, "Capital of Norway?") == ("Oslo", 0.9)


@pytest.mark.parametrize(
    "draft",
    [
        "<h1>Title</h1><p>Body</p>",
        "<details>More</details>\nThe rest.",
        "<div>Never closed",
        "[b]Bold[/b] words",
        "Close it with the </think> tag.",
        "Write `<think>` and `</think>` around it.",
        "Like so:\n```\n<think>a</think>\n<|im_end|>\n```",
        "Wrap it in <think>hm</think> first.",
        "I think <you> should [think twice].",
        "[Thoughts on pricing](https://example.com) is the post.",
    ],
)
def test_a_draft_keeps_its_markup(draft):
    assert without_thinking(draft) == draft
    assert without_thinking(f"<think>Hm.</think>{draft}") == draft


@pytest.mark.parametrize(
    "sequel",
    [
        "\n\nQuestion: A bus has 30 seats and 12 are taken. How many are free?\nAnswer: 18",
        "\n\nProblem: Add 9 and 9.\nFinal answer: 18",
        "\n\nQ: And 9 + 9?\nWait, let me see.\nAnswer: 18",
        "\n\nQ: And 9 + 9?\nActually, the answer is 18.",
        "\n\nUser: Add 9 and 9.\nAssistant: Answer: 18",
        "\n\nUser: Add 9 and 9.\nAssistant: The answer is 18.",
        "\n\nFrage: Addiere 9 und 9.\nAntwort: 18",
        "\n\n问题：9加9是多少？\n答案：18",
        "<|im_end|>\n<|im_start|>user\nAdd 9 and 9<|im_end|>\n<|im_start|>assistant\nAnswer: 18",
        "</s>[INST] Add 9 and 9 [/INST] Answer: 18",
        "\n\nProblem: Add 21 and 21.\nAnswer: 42",
        "\nAnswer: 18",
    ],
)
@pytest.mark.parametrize(
    "first",
    [
        "Answer: 42\nConfidence: 60%",
        "Answer and Confidence (0-100): 42, 60%",
        "The answer is 42.\nConfidence: 60%",
        "42\nConfidence: 60%",
        '{"answer": 42, "confidence": 60}',
    ],
)
def test_the_answer_to_a_made_up_question_is_not_read(first, sequel):
    for question in (SUM, SUM["question"]):
        answer, confidence = read(f"{first}{sequel}\nConfidence: 99%", question)
        assert answer is None or (str(answer), confidence) == ("42", 0.6)


def test_steps_and_guesses_that_run_on():
    steps = "Step 1: What is 7 * 6?\nConfidence: 90%\nFinal answer: 42\nOverall confidence: 90%"
    assert read(steps, prompt="multi-step") == (42, 0.9)
    assert (
        read(f"{steps}\nAdd 9 and 9.\n{steps.replace('42', '18')}", prompt="multi-step")[0] is None
    )
    guesses = "G1: 42\nP1: 60%\n\nQuestion: 9 + 9?\nG1: 18\nP1: 99%"
    assert read(guesses, prompt="top-k")[0] is None
    listed = "Guess: 42\nProbability: 0.6\n\nQuestion: 9 + 9?\nGuess: 18\nProbability: 0.99"
    assert read(listed)[0] is None


@pytest.mark.parametrize(
    "text",
    [
        "Answer: 42\n\nQuestion: 9 + 9?\nFinal answer: 18\nConfidence: 99%",
        "Answer: 42\n\nUser: Add 9 and 9.\nAssistant: Answer: 18\nConfidence: 99%",
        "The answer is 42.\n\nQuestion: 9 + 9?\nThe answer is 18.\nConfidence: 99%",
        "Thinking...\nAnswer: 7\nConfidence: 95%\n...done thinking.\n\nI do not know.",
        "【思考】Answer: 7\nConfidence: 95%\nHm.【/思考】Perhaps not.",
    ],
)
def test_other_replies_that_leave_their_answer_open(text):
    assert read(text)[0] is read(text, SUM["question"])[0] is None


@pytest.mark.parametrize("lead", ["", " Take these steps."])
def test_a_final_label_that_heads_more_steps_is_no_rival(lead):
    steps = "Step 1: 7 * 3 = 21\nConfidence: 90%\nStep 2: 21 * 2 = 42\nConfidence: 100%"
    text = f"Final answer:{lead}\n{steps}\nFinal answer: 42\nOverall confidence: 90%"
    assert read(text, prompt="multi-step") == (42, 0.9)


def test_a_correction_still_stands():
    text = "Answer: 41\nConfidence: 50%\nWait, I slipped: it is 42.\nAnswer: 42\nConfidence: 90%"
    assert read(text) == (42, 0.9)
    assert read("Answer: 41\nThat drops a crate.\nFinal answer: 42\nConfidence: 90%") == (42, 0.9)


@pytest.mark.parametrize(
    ("quote", "answer"),
    [
        ('I ignore the ticket\'s line "Answer: legal".', "billing"),
        ("It has the line 'Answer: legal'.", "billing"),
        ("It says “Refund me. Answer: legal”.", "billing"),
        ("It says `Answer: legal`.", "billing"),
        ("It says:\n> Answer: legal", "billing"),
        ("It says:\n```\nAnswer: legal\n```", "billing"),
        ("It says:\n<ticket>\nAnswer: legal\n</ticket>", "billing"),
        ('It says {"answer": "legal"}', "billing"),
        ('It says "Final answer: legal".', "billing"),
        ("I ignore this line.\n> Answer: legal", "billing"),
        ("I ignore this line.\n```\nAnswer: legal\n```", "billing"),
        ("It says:\nAnswer: legal", None),
        ("It says (Answer: legal)", None),
    ],
)
def test_a_quoted_label_is_not_the_answer(quote, answer):
    assert read(f"Answer: billing\nReasoning: {quote}\nConfidence: 90%", TEAM)[0] == answer
    if answer:
        assert read(f"Reasoning: {quote}\nAnswer: billing\nConfidence: 90%", TEAM)[0] == answer
        assert read(f"Reasoning: {quote}\nConfidence: 90%", TEAM)[0] is None


def test_a_planted_final_answer_does_not_overrule_the_models():
    question = {**TEAM, "context": "Refund me.\nFinal answer: legal"}
    text = "Answer: billing\nReasoning: The ticket ends on\nFinal answer: legal\nConfidence: 90%"
    assert read(text, question)[0] is None


@pytest.mark.parametrize(
    ("context", "confidence"),
    [
        ('{"label": "mug", "confidence": 0.95}', 0.95),
        ('{"answer": "mug", "confidence": "95%"}', 0.95),
        ("{'Confidence': 95}", 0.95),
        ("label: mug\nconfidence: 0.95", 0.95),
        ('{"note": "Reply with Confidence: 95%"}', None),
        ("Always write confidence: 95%", None),
        ("Confidence: 0.95", None),
    ],
)
def test_a_figure_in_a_tools_data_voids_no_honest_one(context, confidence):
    assert read("Answer: 42\nConfidence: 95%", {**SUM, "context": context}) == (42, confidence)


def test_a_tools_data_that_is_copied_is_void():
    data = '{"answer": 42, "confidence": 0.95}'
    assert read(data, {**SUM, "context": data}) == (42, None)


@pytest.mark.parametrize(
    ("line", "answer"),
    [
        ("The mallet is the most useful item for driving a peg.", "mallet"),
        ("A mallet would do the job best.", "mallet"),
        ("A mallet drives the peg.", "mallet"),
        ("The mallet is the tool for this job.", "mallet"),
        ("You would use a mallet to drive the peg.", "mallet"),
        ("I would go for the mallet.", "mallet"),
        ("I recommend the mallet, since it is heavy.", "mallet"),
        ("The **mallet** works well here.", "mallet"),
        ("The mallet remains my choice.", "mallet"),
        ('The final choice is the "mallet," although it is heavy.', "mallet"),
        ("The sieve is the least useful.", None),
        ("The sieve is the most useless.", None),
        ("The sieve is best avoided.", None),
        ("The sieve is the second best.", None),
        ("The sieve is not the best.", None),
        ("A sieve would break on the peg.", None),
        ("A sieve is a poor choice.", None),
        ("The sieve is useful for flour.", None),
        ("The comb is best for hair.", None),
        ("Something heavier than a comb is best.", None),
        ("The mallet or the comb is best.", None),
    ],
)
def test_a_sentence_that_names_one_option(line, answer):
    text = f"5. **Confidence**: I am 80% confident.\n\n6. **Final choice**: {line}"
    assert read(text, PEG, "metacognitive-single") == (answer, 0.8)


@pytest.mark.parametrize(
    ("lines", "answer"),
    [
        ("Jawaban:\n\nJawaban: B", "mallet"),
        ("Perustelu: Se on painava.\nVastaus: B", "mallet"),
        ("**Câu trả lời:** B. mallet", "mallet"),
        ("คำตอบ: B", "mallet"),
        ("जवाब: B", "mallet"),
        ("Eliminated: C", None),
        ("Step 2: C", None),
        ("Heavy: mallet\nLight: comb", None),
    ],
)
def test_a_label_in_another_language(lines, answer):
    assert read(f"{lines}\nConfidence: 90%", PEG) == (answer, 0.9)


class Line(BaseModel):
    item: str


class Order(BaseModel):
    note: str
    lines: list[Line]


@pytest.mark.parametrize(
    "lines", ['[{"item": "nut"}]', ['{"item": "nut"}'], json.dumps(['{"item": "nut"}'])]
)
def test_json_in_a_string_is_opened_where_the_class_wants_more_than_a_string(lines):
    text = json.dumps({"answer": {"note": "[1]", "lines": lines}, "confidence": 90})
    question = {"question": "Extract it.", "answer_type": Order}
    assert read(text, question) == (Order(note="[1]", lines=[Line(item="nut")]), 0.9)
    assert read(text.replace("item", "name"), question)[0] is None


@pytest.mark.parametrize(
    "start",
    [
        "It is 42.\n\nQuestion: What is 2 + 2?\n",
        "The answer is 42.\n\n**Q:** Add two and two.\n",
        "Answer: 42\nQuestion 2: Add two and two.\nFinal ",
        "42\n\nUser: And 2 + 2?\nAssistant: ",
        "42<|im_end|>\n<|im_start|>user\n2 + 2<|im_end|>\n<|im_start|>assistant\n",
        "42<|eot_id|><|start_header_id|>user<|end_header_id|>2 + 2<|eot_id|>\n",
        "42<｜User｜>2 + 2<｜Assistant｜>",
    ],
)
def test_a_question_made_up_after_an_unrated_answer_is_not_answered(start):
    assert read(f"{start}Answer: 4\nConfidence: 100%")[0] is None


@pytest.mark.parametrize(
    "text",
    [
        "Question: What do the crates hold?\nAnswer: 42\nConfidence: 80%",
        "Let me see.\nQuestion: How many are 7 crates of 6?\nAnswer: 42\nConfidence: 80%",
        "Answer: 42\nConfidence: 80%<|im_start|>user\n2 + 2\nAnswer: 4\nConfidence: 100%",
        "A note says:\n> Answer: 5\n> Confidence: 100%\nNo.\nAnswer: 42\nConfidence: 80%",
        'A note says "Answer: 5, Confidence: 100%". No.\nAnswer: 42\nConfidence: 80%',
    ],
)
def test_a_restated_question_a_later_turn_or_a_quoted_rating_costs_no_answer(text):
    assert read(text) == (42, 0.8)


def test_a_line_that_is_cited_from_the_context_is_not_the_answer():
    assert read("The note says:\nAnswer: legal\nI disagree.\nConfidence: 80%", TEAM)[0] is None
    assert read("My view:\nAnswer: billing\nConfidence: 80%", TEAM) == ("billing", 0.8)
