"""The prompts that take one call. They ask for a confidence, unless the tokens give one."""

from howsure._core.reply_format import Line, ReplyFormat
from howsure.nodes.messages import CONFIDENCE, REASONING, REASSESSMENT, answer_line
from howsure.nodes.prompts.asking import Prompt
from howsure.nodes.state import Settings
from howsure.parsers.answer_place import read_unrated
from howsure.parsers.reply import read_guesses, read_stages, read_steps
from howsure.parsers.types import AnswerType

VANILLA = Prompt(
    "vanilla",
    "Answer the question at once, without explaining.",
    lambda settings, answer_type: (answer_line(answer_type), CONFIDENCE),
    shows_reasoning=False,
)

COT = Prompt(
    "cot",
    "Think the question through step by step, briefly, and then answer it.",
    lambda settings, answer_type: (REASONING, answer_line(answer_type), CONFIDENCE),
    instead="Answer the question, with a short explanation.",
)

PLAN_AND_SOLVE = Prompt(
    "plan-and-solve",
    "First work out what the question asks. Then make a plan, carry it out one step at a time, "
    "and give the answer that it leads to.",
    lambda settings, answer_type: (
        Line(
            "Plan",
            "prose",
            "what is asked, and how you will find it",
            instead=("Plan", "the method that suits the question, in a sentence"),
        ),
        Line("Solution", "prose", "the plan carried out", instead=("Solution", "what it yields")),
        answer_line(answer_type),
        CONFIDENCE,
    ),
    instead="Answer the question, with a short explanation of the method and its result.",
)

MULTI_STEP = Prompt(
    "multi-step",
    "Break the question into a few steps. Rate each step by the chance that it is right, then "
    "give the answer and an overall rating.",
    lambda settings, answer_type: (
        Line(
            "Steps",
            "steps",
            "one step of your reasoning",
            instead=("Steps", "one point, in a sentence"),
        ),
        answer_line(answer_type, "Final answer"),
        Line("Overall confidence", "percent", CONFIDENCE.placeholder),
    ),
    read_steps,
    instead="Explain the answer to the reader in a few short points. Rate each by the chance that "
    "it is right, then give the answer and an overall rating.",
)

METACOGNITIVE_SINGLE = Prompt(
    "metacognitive-single",
    "Work in five stages. Restate the question and what it means. Make a preliminary judgment. "
    "Check it against the facts: keep it if it holds, and revise it if not. Make your final "
    "decision and give the reasons. Then rate your confidence and say why.",
    lambda settings, answer_type: (
        Line("Understanding", "prose", "the question and its meaning, in your words"),
        answer_line(answer_type, "Preliminary answer"),
        REASSESSMENT,
        answer_line(answer_type, "Final answer"),
        Line("Explanation", "prose", "the reasons for your answer and your confidence"),
        CONFIDENCE,
    ),
    read_stages,
)


def _ranked(settings: Settings, answer_type: AnswerType) -> ReplyFormat:
    most = len(answer_type.schema.get("enum", ())) or settings.guesses
    pairs = (
        (answer_line(answer_type, f"G{rank}"), Line(f"P{rank}", "percent", CONFIDENCE.placeholder))
        for rank in range(1, min(settings.guesses, most) + 1)
    )
    return tuple(line for pair in pairs for line in pair)


TOP_K = Prompt(
    "top-k",
    "Give your best guesses at the answer, all different and the likeliest first, each with its "
    "probability. Do not explain.",
    _ranked,
    read_guesses,
    shows_reasoning=False,
    varies_with=("guesses",),
)


BARE = Prompt(
    "token-probability",
    "Give the answer to the question and nothing else: no reasoning, and no remark after it.",
    lambda settings, answer_type: (answer_line(answer_type),),
    read_unrated,
    shows_reasoning=False,
    top=20,
)

REASONED = Prompt(
    "reasoned-probability",
    "Work the question out in a few short steps. Then give the answer, and write nothing after it.",
    lambda settings, answer_type: (REASONING, answer_line(answer_type)),
    read_unrated,
    top=5,
    instead="Give a short explanation. Then give the answer, and write nothing after it.",
)
