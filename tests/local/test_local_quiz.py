from math import exp, log

import pytest

from howsure._core.reply_format import Line, Query
from howsure.local._logprobs import Piece
from howsure.local._quiz import quiz_lines
from tests.local.recital import reciting

QUERIES = [Query([], ("Yes", "No"), "first"), Query([], ("odd", "even"), "second")]


class Answered:
    """A reply that has drawn the likeliest of some tokens."""

    def __init__(self, chances):
        top = [(token.encode(), log(chance)) for token, chance in chances.items()]
        self.pieces = [Piece(*max(top, key=lambda rival: rival[1]), top)]

    def fill(self, grammar, limit):
        pass


def quizzed(*answers, labels="A", **limits):
    reply, left = reciting(**limits), list(answers)
    lines = [Line(label, "value", "", quiz=lambda: (QUERIES, "neither")) for label in labels]
    quiz_lines(reply, lines, lambda query: Answered(left.pop(0)))
    assert not left
    return reply


@pytest.mark.parametrize(
    ("answers", "value", "chances"),
    [
        ([{"Yes": 0.6, "Y": 0.1, "No": 0.3}], "first", {" first": 0.7}),
        (
            [{"Yes": 0.2, "No": 0.8}, {"od": 0.9, "even": 0.1}],
            "second",
            {" second": 0.72, " first": 0.2},
        ),
        (
            [{"Yes": 0.2, "N": 0.8}, {"odd": 0.25, "even": 0.75}],
            "neither",
            {" neither": 0.6, " first": 0.2},
        ),
    ],
)
def test_the_first_query_that_is_affirmed_settles_a_line(answers, value, chances):
    reply = quizzed(*answers)
    assert reply.text == f"A: {value}"
    top = {data.decode(): exp(logprob) for data, logprob in reply.pieces[-1].top}
    assert top == pytest.approx(chances)


def test_each_line_is_asked_apart_until_the_reply_is_full():
    yes = {"Yes": 0.9, "No": 0.1}
    assert quizzed(yes, yes, labels="AB").text == "A: first\nB: first"
    assert quizzed(yes, labels="AB", max_tokens=9).cut_off
