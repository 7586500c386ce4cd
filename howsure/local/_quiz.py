"""Settles the lines of a reply by simple questions, each asked in a conversation of its own."""

from collections.abc import Callable

import numpy as np

from howsure._core.reply_format import Line, Query, ReplyFormat
from howsure.local._grammar import choice
from howsure.local._logprobs import Piece
from howsure.local._reply import Reply

Start = Callable[[Query], Reply]
"""Begins the reply to a query, with a sampler that weighs its tokens."""


def quiz_lines(reply: Reply, lines: ReplyFormat, start: Start) -> None:
    """Write each line with the value of the first of its queries that the model affirms."""
    for place, line in enumerate(lines):
        reply.write(f"\n{line.label}:" if place else f"{line.label}:")
        if not reply.ended_early:
            value = _settled(line, start)
            reply.write(value.data.decode(), value)


def _settled(line: Line, start: Start) -> Piece:
    """Return a line's value as one token.

    Its rival is the first query's value. The later queries are exceptions, and a small model gives
    one that does not hold a probability that means little.
    """
    assert line.quiz is not None
    queries, otherwise = line.quiz()
    rivals: list[tuple[bytes, float]] = []
    logprob, value = 0.0, otherwise
    for query in queries:
        is_affirmed, yes, no = _asked(query, start(query))
        if is_affirmed:
            logprob, value = logprob + yes, query.value
            break
        rivals = rivals or [(f" {query.value}".encode(), yes)]
        logprob += no
    data = f" {value}".encode()
    return Piece(data, logprob, sorted([(data, logprob), *rivals], key=lambda r: -r[1]))


def _asked(query: Query, reply: Reply) -> tuple[bool, float, float]:
    """Return whether the model says yes, and the log-probabilities of yes and of no."""
    reply.fill(choice(query.words), limit=1)
    first = reply.pieces[0]
    yes, no = (
        float(np.logaddexp.reduce([p for data, p in first.top if word.encode().startswith(data)]))
        for word in query.words
    )
    return query.words[0].encode().startswith(first.data), yes, no
