"""Each way of laying out a reply, or of taking it back, reads alike for every answer type."""

import pytest

from howsure.parsers import parse_reply

PLANET = {"question": "Which is the largest?", "choices": ["Mars", "Jupiter", "x ray"]}
pytestmark = pytest.mark.parametrize(
    ("question", "right", "wrong", "answer"),
    [
        (PLANET, "B. Jupiter", "A. Mars", "Jupiter"),
        (PLANET, "X-ray", "Mars", "x ray"),
        ({"question": "How many?", "answer_type": "number"}, "42", "41", 42),
        ({"question": "Is it?", "answer_type": "boolean"}, "Yes", "No", True),
        ("Which city?", "Canberra", "Sydney", "Canberra"),
    ],
)


def read(text, question):
    reading = parse_reply(text, question)
    return reading.answer, reading.confidence


@pytest.mark.parametrize(
    "layout",
    [
        "> Answer: @\n> Confidence: 85%",
        "Here is my reply:\n\n> **Answer:** @\n>\n> **Confidence:** 85%",
        "Reasoning: It is known.\n\n> **Answer:** @\n> **Confidence:** 85%",
        "Reasoning: It is known.\n\n> Answer: @\n\nConfidence: 85%",
        "```\nAnswer: @\n```\nConfidence: 85%",
        "`Answer: @`\n`Confidence: 85%`",
        "| **Answer** | @ |\n| **Confidence** | 85% |",
        "<reply>\nAnswer: @\nConfidence: 85%\n</reply>",
        '{\n  "answer": "@",\n  "confidence": 85,\n}',
        "Answer: \\(\\boxed{\\text{@}}\\)\nConfidence: 85\\%",
        "**Answer:**\n\\[\n\\boxed{@}\n\\]\n**Confidence:** 85%",
        "Answer: @\nConfidence: 85%\nSorry!",
        "Answer: @\nConfidence: 85%\nSource: not available",
        "Answer: @\nConfidence: 85%\nExplanation: It is known.\nConfidence: 85%",
        "Answer: @\nConfidence: 85%\nMany think otherwise. That is wrong.",
        "Answer: #\nConfidence: 60%\n\nI apologize, I made an error.\nAnswer: @\nConfidence: 85%",
        "Answer: #\nConfidence: 60%\n\nSorry, that's not right.\nAnswer: @\nConfidence: 85%",
        "Answer: #\nConfidence: 60%\n\nRevised Answer: @\nConfidence: 85%",
        "Answer: #\nConfidence: 60%\n\nLet me check.\nCorrected answer: @\nConfidence: 85%",
    ],
)
def test_a_layout_costs_no_answer(layout, question, right, wrong, answer):
    assert read(layout.replace("@", right).replace("#", wrong), question) == (answer, 0.85)


@pytest.mark.parametrize(
    "layout",
    [
        "Answer: #\nConfidence: 95%\n\nOops, I mean @.",
        "Answer: #\nConfidence: 95%\n\nSorry, that is wrong. It is @.",
        "Answer: #\nConfidence: 95%\n\nI apologize. My answer was incorrect.",
        "Answer: #\nConfidence: 95%\n\nNew answer: @\nConfidence: 95%",
        "Answer: #\nConfidence: 95%\n\nKorjattu vastaus: @\nConfidence: 95%\nReason: A slip.",
        "A note has this.\n> Answer: #\n> Confidence: 95%\nI do not believe it.",
        "A note says:\n> Answer: #\n\nConfidence: 95%",
    ],
)
def test_an_answer_that_is_taken_back_or_quoted_is_not_read(layout, question, right, wrong, answer):
    assert read(layout.replace("@", right).replace("#", wrong), question)[0] is None
