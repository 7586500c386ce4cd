"""The form of each reply, and how a prompt tells of it."""

from collections.abc import Callable

from howsure._core.reply_format import Line, ReplyFormat, explaining
from howsure.parsers.types import AnswerType

REASONING = Line(
    "Reasoning",
    "prose",
    "your reasoning, briefly",
    instead=("Explanation", "a sentence or two for the reader, on what supports your answer"),
)
REASSESSMENT = Line("Reassessment", "prose", "the facts that bear on that answer")
CONFIDENCE = Line("Confidence", "percent", "0 to 100")


def answer_line(answer_type: AnswerType, label: str = "Answer") -> Line:
    """Return the line that holds an answer."""
    return Line(label, "value", answer_type.placeholder, answer_type.schema)


def both_ways(write: Callable[[ReplyFormat], str], form: ReplyFormat) -> tuple[str, str]:
    """Return a text about a form, and the same for a model that is not asked for its reasoning."""
    return write(form), write(explaining(form))


def describe(form: ReplyFormat) -> str:
    """Return the words that ask for a reply in this form."""
    lines = []
    for line in form:
        if line.kind == "steps":
            rating = f"Confidence: <{CONFIDENCE.placeholder}>%"
            lines += [f"Step 1: <{line.placeholder}>", rating, "(and so on for each step)"]
        else:
            lines.append(f"{line.label}: <{line.placeholder}>{'%' * (line.kind == 'percent')}")
    return "\n".join(["Reply in exactly this form, with the labels in English:", *lines])
