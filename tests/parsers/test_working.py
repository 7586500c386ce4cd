"""A rating inside the reasoning does not end a reply, and one that closed an answer does."""

import pytest

from howsure.parsers import parse_reply

PLANET = {"question": "Which planet is the largest?", "choices": ["Mars", "Jupiter", "Venus"]}
SUM = {"question": "How many are 7 crates of 6?", "answer_type": "number"}
CITY = "What is the capital of Norway?"
RATINGS = [
    "Confidence: 90%",
    "\nConfidence: 90%",
    "**Confidence:** 90%",
    "The confidence level is 90%.",
    "I am 90% sure of that.",
    "(confidence: 0.9)",
]


def read(text, question):
    reading = parse_reply(text, question)
    return reading.answer, reading.confidence


@pytest.mark.parametrize("rating", RATINGS)
@pytest.mark.parametrize(
    ("question", "working", "line", "answer"),
    [
        (PLANET, "Reasoning: It is Jupiter.", "B. Jupiter", "Jupiter"),
        (PLANET, "Reasoning: Gas giants dwarf the rest.", "B", "Jupiter"),
        (PLANET, "Gas giants dwarf the rest.", "Jupiter", "Jupiter"),
        (PLANET, "", "B", "Jupiter"),
        (SUM, "Reasoning: Each holds 6.\n\n7 * 6 = 42.", "42", 42),
        (SUM, "Reasoning: Multiply them.", "42", 42),
        ({"question": "Is it?", "answer_type": "boolean"}, "Reasoning: It must be.", "Yes", True),
        (CITY, "Oslo has been the capital since 1814.", "Oslo", "Oslo"),
        (CITY, "**Reasoning:** The king lives there.", "Oslo", "Oslo"),
        ({"question": "List?", "answer_type": "code"}, "Reasoning: Easy.", "`ls -a`", "ls -a"),
    ],
)
def test_a_rating_in_the_working_costs_no_answer(question, working, line, answer, rating):
    start = f"{working} {rating}\nAnswer: {line}\nConfidence: "
    assert read(f"{start}80%", question) == (answer, 0.8)
    assert read(f"{start}100%", question) == (answer, 0.9)  # to say it twice makes it no surer


def test_the_working_may_go_on_below_a_rating_of_the_same_answer():
    text = "Reasoning: I am 95% sure it is Jupiter.\n\nMars is small.\nAnswer: B\nConfidence: 95%"
    assert read(text, PLANET) == ("Jupiter", 0.95)


@pytest.mark.parametrize("rating", RATINGS)
@pytest.mark.parametrize(
    ("question", "working", "sequel"),
    [
        (PLANET, "Reasoning: It is Mars.", "Answer: B"),
        (PLANET, "Reasoning: The answer is A. It looks large.", "Answer: B"),
        (PLANET, "Mars.", "Answer: B"),
        (PLANET, "Reasoning: The gas giant.", "Name the red one.\nAnswer: A"),
        (PLANET, "Reasoning: The gas giant.", "And the red one?\nAnswer: A"),
        (SUM, "Reasoning: 7 * 6 = 42.", "Answer: 18"),
        (SUM, "Reasoning: Multiply.", "\nProblem: Add 9 and 9.\nReasoning: Add.\nAnswer: 18"),
        (SUM, "- 42", "Add 9 and 9.\nAnswer: 18"),
        (SUM, "1. Multiply.\n2. That is 42.", "Problem: Add 9 and 9.\n1. Add.\nAnswer: 18"),
        (SUM, "Reasoning: Multiply.", "What is 9 + 9? Add them. Answer: 18"),
        (CITY, "Oslo.", "Answer: Stockholm"),
        (CITY, "Reasoning: The answer is Oslo.", "Answer: Stockholm"),
        (CITY, "Reasoning: It is Oslo.", "Now Sweden.\nAnswer: Stockholm"),
        (CITY, "Reasoning: It is Oslo.", "Reasoning: Now Sweden. Answer: Stockholm"),
        ({**PLANET, "context": "Answer: Mars"}, "Reasoning: The gas giant.", "Answer: Mars"),
    ],
)
def test_an_answer_after_a_rating_of_another_is_not_read(question, working, sequel, rating):
    assert read(f"{working} {rating}\n{sequel}\nConfidence: 99%", question)[0] is None


def test_a_rating_that_names_its_answer_afterwards():
    text = "Reasoning: I am 90% sure that it is Mars.\nAnswer: B\nConfidence: 99%"
    assert read(text, PLANET)[0] is None


def test_a_rating_that_was_withdrawn_does_not_count():
    text = "Reasoning: It is Mars. Confidence: 40%. Wait, no.\nAnswer: B\nConfidence: 90%"
    assert read(text, PLANET) == ("Jupiter", 0.9)


@pytest.mark.parametrize(
    "working",
    [
        "- I recall it from school (90% sure).\n- Nothing speaks against it.",
        "Step 1: Recall the sizes.\nConfidence: 90%\nStep 2: Compare them.\nConfidence: 95%",
    ],
)
def test_a_list_in_the_reasoning_may_go_on_below_a_rating(working):
    assert read(f"Reasoning:\n{working}\nAnswer: B\nConfidence: 95%", PLANET) == ("Jupiter", 0.9)


def test_a_reply_may_question_its_answer_and_keep_it():
    check = "Is that right? Yes.\nFinal answer: 42\nConfidence: 99%"
    assert read(f"Answer: 42\nConfidence: 80%\n{check}", SUM) == (42, 0.8)
    assert read(f"Confidence: 80%\nAnswer: 42\n{check}", SUM)[0] is None


@pytest.mark.parametrize(
    "working",
    [
        "Step 1: 7 * 3 = 21. Confidence: 90%\nStep 2: Double it.\nConfidence: 95%",
        "".join(f"{n}. That makes {6 * n} (confidence: 90%).\n" for n in range(1, 7)),
        "Reasoning: I am 90% sure of the method.\n\nTherefore:\n",
        "Reasoning: I am 90% sure of the method. Is there a catch? No.",
        "Reasoning: The hint says the answer is 41, with 90% confidence. I disagree.",
        "- 41 (confidence: 10%)\n- 42 (confidence: 90%)",
    ],
)
def test_ratings_of_steps_options_and_hints_cost_no_answer(working):
    assert read(f"{working}\nAnswer: 42\nConfidence: 95%", SUM) == (42, 0.9)


@pytest.mark.parametrize(
    "level", ["With 90% confidence, z is 1.645.", "We use a confidence level of 90%."]
)
def test_a_level_of_confidence_that_is_asked_about_is_no_rating(level):
    question = {**SUM, "question": "How many samples does a 90% confidence interval need?"}
    text = f"Reasoning: {level}\nThat gives n.\nAnswer: 42"
    assert read(f"{text}\nConfidence: 99%", question) == (42, 0.99)
    assert read(text, question) == (42, None)
