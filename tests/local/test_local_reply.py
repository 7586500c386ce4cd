import pytest

from howsure._core.reply_format import Line
from howsure.local._reply import logprobs_of, write_lines
from tests.local.recital import reciting

REASONING = Line("Reasoning", "prose", "")
ANSWER = Line("Answer", "value", "", {"type": "number"})
CONFIDENCE = Line("Confidence", "percent", "")


def written(reply, *lines):
    write_lines(reply, lines)
    return reply.text


def test_labels_are_written_for_the_model():
    reply = reciting(" It is 3.5.\nmore", " 3.5", " 90% sure")
    text = written(reply, REASONING, ANSWER, CONFIDENCE)
    assert text == "Reasoning: It is 3.5.\nAnswer: 3.5\nConfidence: 90%"
    assert (reply.cut_off, bytes(reply.tokens)) == (False, text.encode())


def test_code_spans_lines_until_its_fence_closes():
    reply = reciting("py\nif a:\n\n    b()\n```\nmore", " 90%")
    code = Line("Answer", "value", "", {"type": "string", "format": "code"})
    assert (
        written(reply, code, CONFIDENCE) == "Answer:\n```py\nif a:\n\n    b()\n```\nConfidence: 90%"
    )


def test_long_prose_ends_with_a_sentence_and_not_at_a_decimal_point():
    sentence = " a" * 30 + " is 3.5 now."
    reply = reciting(sentence + " And more.", " 1")
    assert written(reply, REASONING, ANSWER) == f"Reasoning:{sentence}\nAnswer: 1"


def test_endless_prose_leaves_room_for_the_answer():
    reply = reciting(" " + "x" * 999, " 1", " 5%", max_tokens=80)
    text = written(reply, REASONING, ANSWER, CONFIDENCE)
    assert text == f"Reasoning: {'x' * 39}\nAnswer: 1\nConfidence: 5%"


@pytest.mark.parametrize("count", [1, 2, 4])
def test_the_model_chooses_up_to_four_steps(count):
    gaps = [gap for n in range(count) for gap in (f"Step {n + 1}:", " Add up. Then", " 80%")][1:]
    reply = reciting(*gaps, *([" 7"] if count == 4 else ["Answer:", " 7"]))
    steps = "".join(f"Step {n + 1}: Add up.\nConfidence: 80%\n" for n in range(count))
    assert written(reply, Line("Steps", "steps", ""), ANSWER) == f"{steps}Answer: 7"


@pytest.mark.parametrize(
    ("limits", "text", "cut_off"),
    [
        ({"max_tokens": 5}, "one\nt", True),
        ({"stop": ["tw"]}, "one", False),
        ({"stop": ["\n"], "max_tokens": 4}, "one", False),
    ],
)
def test_free_text_ends_at_its_limit_or_a_stop_string(limits, text, cut_off):
    reply = reciting("one\ntwo", **limits)
    reply.fill()
    reply.write("more")
    assert (reply.text, reply.cut_off) == (text, cut_off)


@pytest.mark.parametrize(
    ("max_tokens", "text", "cut_off"),
    [(12, "Answer: 1", True), (25, "Answer: 1\nConfidence: 90%", False)],
)
def test_lines_are_cut_off_only_if_they_do_not_fit(max_tokens, text, cut_off):
    reply = reciting(" 1", " 90%", max_tokens=max_tokens)
    assert (written(reply, ANSWER, CONFIDENCE), reply.cut_off) == (text, cut_off)


def test_given_text_is_certain_and_drawn_text_is_weighed():
    reply = reciting(" 7\n", " 5%")
    entries = logprobs_of(written(reply, ANSWER, CONFIDENCE), reply.pieces, top=1)
    assert "".join(entry["token"] for entry in entries if entry["logprob"]) == " 7\n 5%"
    certain = {"token": "A", "logprob": 0.0, "bytes": [65]}
    assert entries[0] == {**certain, "top_logprobs": [certain]}
    assert entries[8]["top_logprobs"] == [{"token": "?", "logprob": -0.5, "bytes": [63]}]


@pytest.mark.parametrize("max_tokens", range(1, 36))
@pytest.mark.parametrize("stop", [(), ("京",), ("Ans",)])
def test_the_tokens_bytes_are_the_text_wherever_it_ends(max_tokens, stop):
    reply = reciting(" \udce6東京  \n", " 1 ", max_tokens=max_tokens, stop=stop)
    entries = logprobs_of(written(reply, REASONING, ANSWER), reply.pieces, top=0)
    assert b"".join(bytes(entry["bytes"]) for entry in entries) == reply.text.encode()
