"""Free text and code come back as the model wrote them."""

import json

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from howsure import Question, create_estimator, create_gate
from howsure.evals.data import is_correct
from howsure.parsers import parse_reply
from howsure.parsers.reply import READERS
from howsure.testing import ScriptedChatModel

TEXT, CODE = Question("Write it."), Question("Write it.", answer_type="code")

LINES = [
    "SELECT COUNT(*), SUM(price*qty) FROM orders",
    "SELECT price*qty*rate FROM orders;",
    "SELECT o.*, c.* FROM o JOIN c USING (id)",
    "SELECT price * qty, tax * qty FROM orders",
    "SELECT `a`, `b` FROM `t` WHERE c LIKE '5%'",
    "SELECT 1 WHERE answer = 'no' AND reason IS NOT NULL",
    "*/5 * * * *",
    "* * * * *",
    "git add .",
    "cd ..",
    "ls *.py *.md",
    "**/build/**",
    "*test*",
    "cut -d, -f1 | sort -",
    "echo `date` > ~/a~~b~~c",
    r"^\(\d{3}\) \d{3}$",
    r"^\$\d+\.\d{2}$",
    r"find . \( -name a -o -name b \) -delete",
    r"\(x^2\) and \text{half} of 50\%",
    r"$\frac{1}{2}$",
    r"\[ a \, b \]",
    "def f(*args, **kwargs): return a**2 + b**2",
    "__init__ and __Name__",
    "x[1:] + y[::-1]",
    '"a" + "b"',
    '{"answer": 1, "confidence": 0.2}',
    'Send {"answer": "x", "confidence": 0.2} to the API',
    '<option value="a">First</option>',
    "<b>bold</b> and <i>not</i>",
    "List<String> names = new ArrayList<>();",
    "Wrap it in <think>hm</think>",
    "Close it with the </think> tag",
    "The token `<|im_end|>` ends a turn",
    "Use **bold** and *italics* here",
    "~~$20~~ $15",
    "# Title",
    "See [the docs](https://example.com/a_b_c).",
    "It failed. Reason: a timeout.",
    'The form says "Answer: yes" at the top',
    "I am 100% sure that you will like it!",
    "Take 5\u00a0mg, twice a day",
    "Wait, then press start",
    "private \ue0000\ue001 use",
    "NULL",
    "Größe: 5 m²",
    "東京都、千代田区",
]
BLOCKS = [
    "Safe\n\nIt can kill dogs, though.",
    "Yes\n\nThis applies only to EU customers.",
    "Dear Ms Lee,\n\nYour refund is approved.\n\nActually, it has been paid.\n\nRegards,\nThe shop",
    "Your order was cancelled.\n\n---\n\n*Terms apply.*",
    "if ok:\n    answer = 42\nprint(answer)",
    "x = 1\nanswer = x\nconfidence = 0.1",
    "model:\n  confidence: 0.5\n  reason: none\n  answer: 3",
    "# rm -rf build\nmake",
    "## Steps\n\n1. **Open** it\n2. Run `make`\n\n| a | b |\n|---|---|\n| 1 | 2 |",
    "Run this:\n```sh\n# Answer: no\nConfidence: 1%\n```\nThen restart.",
    "The sum is\n\\[\nx = 1\n\\]",
    "<div>\n<p>Answer: no</p>\n</div>",
    "<h1>Title</h1>\n<p>Body</p>",
    "She wrote:\n> Answer: never\n\nSo we left.",
    "Tomorrow\nProbability: 0.3 of rain",
    "one\r\ntwo",
    "int f() {\n  return 1;\n}",
]
LAYOUTS = [
    "Answer: {}\nConfidence: 95%",
    "Reasoning: 2*3 is 6.\nAnswer:\n{}\n\nConfidence: 95%",
    "**Answer:** {}\n\n**Confidence:** 95%",
    "1. **Final answer**: {}\n2. **Confidence**: **95%**",
    "### Answer\n{}\n\n---\n\n### Confidence\n95%",
    "<think>Answer: no</think>\nAnswer: {}<|eot_id|>\r\nConfidence: 95%",
]


@pytest.mark.parametrize("written", [*LINES, *BLOCKS])
def test_text_is_not_altered(written):
    replies = [layout.format(written) for layout in LAYOUTS]
    for reply in [*replies, json.dumps({"answer": written, "confidence": 95})]:
        reading = parse_reply(reply, TEXT)
        assert (reading.answer, reading.confidence) == (written, 0.95), reply


@pytest.mark.parametrize(
    "code", [*LINES, *BLOCKS, "    indented\n\tmore", "Answer: 1\nConfidence: 5%", "I don't know"]
)
def test_code_is_taken_from_its_fence(code):
    fenced = f"````sql\n{code}\n````"
    replies = [layout.format(fenced) for layout in LAYOUTS]
    replies += [f"Answer: Like so:\n{fenced}\nThat is all.\nConfidence: 95%"]
    replies += [f"{fenced}\nConfidence: 95%", json.dumps({"answer": fenced, "confidence": 95})]
    for reply in replies:
        reading = parse_reply(reply, CODE)
        assert (reading.answer, reading.confidence) == (code, 0.95), reply


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("Answer: `cd ..`\nConfidence: 95%", "cd .."),
        ("Answer: ```sh\n# rm -rf build\nmake\n```\nConfidence: 95%", "# rm -rf build\nmake"),
        ("Answer: **Paris**.\nConfidence: 95%", "Paris"),
        ("Answer: *Middlemarch*\nConfidence: 95%", "Middlemarch"),
        ("**Answer: a*b**\n**Confidence: 95%**", "a*b"),
        ("__Answer:__ a*b*c\n__Confidence:__ 95%", "a*b*c"),
        ("Answer: a*b*c, **Confidence:** 95%", "a*b*c"),
        ("<answer>a*b*c</answer>\n<confidence>95</confidence>", "a*b*c"),
        ("```\nAnswer: ls *.a *.b\nConfidence: 95%\n```", "ls *.a *.b"),
        ("Confidence: 95%\nAnswer: ls *.a *.b\n<think>Done.</think>", "ls *.a *.b"),
        ("Here is my answer: Hello,\n\nIt is paid.\nConfidence: 95%", "Hello,\n\nIt is paid."),
        ("The answer is safe. Not for dogs.\nConfidence: 95%", "safe. Not for dogs."),
        ("Answer: Paris\nExplanation: It is the capital.\nConfidence: 95%", "Paris"),
        ("Reasoning: So.\nAnswer: Denied\nReason: late\nConfidence: 95%", "Denied\nReason: late"),
    ],
)
def test_only_what_encloses_text_is_left_out(reply, answer):
    reading = parse_reply(reply, TEXT)
    assert (reading.answer, reading.confidence) == (answer, 0.95)


@pytest.mark.parametrize(
    ("written", "code"),
    [
        ("SELECT 'a';", "SELECT 'a';"),
        ("'a'", "'a'"),
        ("`ls *`", "ls *"),
        ("\n~~~\nls\n~~~", "ls"),
        ("```ls -a```", "ls -a"),
        ("```sh\nls\n```\nor\n```sh\ndir\n```", None),
        ("```md\n```sh\nls\n```\n```", None),
        ("```sh\nls", None),
        ("Like so:\n```sh\nls", None),
        ("```\n\n```", None),
        ("I can't help with that.", None),
    ],
)
def test_code_outside_one_clear_fence(written, code):
    assert parse_reply(f"Answer: {written}\nConfidence: 95%", CODE).answer == code


PIECES = [
    *(
        "Answer: ",
        "**Answer:** ",
        "\nConfidence: 90%",
        "G1: ",
        "\nP1: 9%",
        "the answer is ",
        ", 5%",
    ),
    *("<think>", "</think>", "<b>", "</b>", "<|im_end|>", "<answer>", "</answer>", "\n---\n"),
    *("```", "```py\n", "\n```\n", "**", "~~", "\\boxed{", "\\(", "\\text{", "# ", "\r\n", "\n\n"),
    *("Paris", "x", "[1]", '["a"]', "{}", "\u00a0", "\ue000", "\ue001", "0", *"*`_$}.,'\" \n|"),
]


@seed(0)
@settings(max_examples=150, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=14).map("".join), st.sampled_from(LAYOUTS))
def test_an_answer_is_a_slice_of_its_reply(noise, layout):
    for reply in (noise, layout.format(noise)):
        for question in (TEXT, CODE):
            for prompt in READERS:
                reading = parse_reply(reply, question, prompt)
                answers = [
                    reading.answer,
                    reading.preliminary,
                    *(g.answer for g in reading.guesses),
                ]
                assert all(a is None or (a.strip() and a in reply) for a in answers)


def fenced(code):
    return f"Answer:\n```\n{code}\n```\nConfidence: 90%"


@pytest.mark.parametrize(
    ("other", "agrees"),
    [
        ("ls -d  \npwd\n", True),
        ("ls -d\r\npwd", True),
        ("ls -D\npwd", False),
        ("ls -d\n pwd", False),
    ],
)
def test_code_agrees_but_for_trailing_space_and_is_never_judged(other, agrees):
    estimator = create_estimator(ScriptedChatModel(fenced(other)), answer_type="code", samples=1)
    estimate = estimator.invoke({"question": "List it.", "answer": "```sh\nls -d\npwd\n```"})
    assert (estimate.confidence, estimate.calls) == (0.9 if agrees else 0, [])
    assert is_correct(CODE, other, ["ls -d\npwd"]) is agrees


@pytest.mark.parametrize("kind", ["text", "code"])
def test_the_gate_releases_the_query_as_written(kind):
    gate = create_gate(create_estimator(ScriptedChatModel(fenced(LINES[0]))), on_low="abstain")
    result = gate.invoke({"question": "Write it.", "answer_type": kind})
    assert (result["outcome"], result["answer"]) == ("accepted", LINES[0])


@pytest.mark.parametrize(
    "written", ["⟨x⟩ = 0", "⟦a⟧ + 1", "<result>5</result>", "<output>5</output> is the tag"]
)
def test_brackets_and_tags_that_open_an_answer_are_its_own(written):
    assert parse_reply(f"Answer: {written}\nConfidence: 95%", TEXT).answer == written


@pytest.mark.parametrize(
    "answer", ["```py\nprint(1)\n```", "~~~\nls -l\n~~~", "*Paris*", "\\boxed{x+1}", "“Paris”"]
)
def test_an_existing_answer_agrees_with_its_own_copy(answer):
    model = ScriptedChatModel(f"Answer:\n{answer}\nConfidence: 90%")
    estimator = create_estimator(model, samples=1, judge=False)
    estimate = estimator.invoke({"question": "What?", "answer": answer})
    assert (estimate.answer, estimate.confidence) == (answer, 0.9)


def test_a_full_stop_after_a_word_with_a_hyphen_only_closes_it():
    assert parse_reply("Answer: Ji-hyun.\nConfidence: 90%", "Who?").answer == "Ji-hyun"
    assert parse_reply("Answer: ls -a.\nConfidence: 90%", "How?").answer == "ls -a."


def test_a_stray_backtick_ahead_of_the_label_takes_none_from_the_answer():
    assert parse_reply("No ` here. Answer: use `ls`\nConfidence: 90%", TEXT).answer == "use `ls`"
