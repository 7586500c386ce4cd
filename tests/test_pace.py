"""The pace, on a simulated clock."""

from random import Random

import pytest

from benchmarks.rate_rules import HINTS, Bucket, Sliding, Window, simulate
from howsure._model.pace import Pace, Ticket


def go(pace, ticket, now):
    """Return when a call is let through, or `None` if it gives up."""
    while nap := pace.ask(ticket, now):
        now += nap
    return None if nap is None else now


def refused_at(now, retry_after):
    pace, ticket = Pace(), Ticket(0)
    assert pace.ask(ticket, now) == 0
    pace.refused(ticket, now, retry_after)
    return pace


@pytest.mark.parametrize("hint", HINTS)
@pytest.mark.parametrize(("rate", "size"), [(0.5, 30), (3, 3), (20, 20), (5, 100)])
@pytest.mark.parametrize("rule", [Bucket, Window, Sliding])
def test_a_batch_loses_nothing_and_little_time(rule, rate, size, hint):
    limit, calls = rule(rate, size), max(40 * int(rate), 8 * size)
    outcome = simulate(limit.wait, HINTS[hint], calls, slots=24)
    assert outcome.lost == 0
    is_blind = (rule, hint) == (Sliding, "none")  # a late guess is never made up for
    assert outcome.seconds <= (1.3 if is_blind else 1.2) * limit.least(calls)


def test_a_limit_that_allows_no_burst_is_met_evenly():
    outcome = simulate(Bucket(10, 2).wait, HINTS["seconds"], 1000, slots=16)
    assert outcome.seconds < 120  # bursts would take 500
    assert outcome.refused < 50


def test_a_limit_that_is_lifted_is_left_behind():
    limit = Bucket(5, 5)
    outcome = simulate(lambda now: now < 20 and limit.wait(now), HINTS["seconds"], 5000, slots=16)
    assert outcome.seconds < 250  # the old limit would take 1,000


def test_refusals_that_slowing_down_cannot_avoid_do_not_stall_a_batch():
    dice = Random(0)
    outcome = simulate(lambda now: dice.random() < 0.1, lambda wait: 1, 500, slots=16)
    assert outcome.lost == 0
    assert outcome.seconds < 2 * 50  # a pause for each refusal


@pytest.mark.parametrize("hint", HINTS)
def test_a_provider_that_refuses_everything_is_given_up_on(hint):
    outcome = simulate(lambda now: 1, HINTS[hint], 2000)
    assert outcome.lost == 2000
    assert 100 < outcome.seconds <= 120
    assert outcome.refused < 64 + 50


def test_retry_after_holds_every_call():
    assert go(refused_at(10, 30), Ticket(11), 11) == pytest.approx(40)


def test_a_wait_that_is_too_long_is_not_begun():
    assert refused_at(10, 30).ask(Ticket(11, max_wait=20), 11) is None


def test_a_wild_retry_after_is_not_for_good():
    assert go(refused_at(0, 1e12), Ticket(700, max_wait=120), 700) == 700


def test_the_oldest_question_goes_first():
    pace, young, old = refused_at(0, 1), Ticket(0.2), Ticket(0.1)
    assert min(pace.ask(young, 0.5), pace.ask(old, 0.5)) > 0
    pace.ask(Ticket(0), 1)
    assert pace.ask(young, 1) > 0
    assert pace.ask(old, 1) == 0


def test_calls_on_a_loop_that_stands_still_hold_nobody_up():
    pace = refused_at(0, 1)
    for _ in range(64):
        pace.ask(Ticket(0), 0.5)
    assert go(pace, Ticket(0.6), 0.6) < 4


def test_a_call_that_is_always_refused_gives_up_while_others_pass():
    pace, big, now, passed = Pace(), Ticket(0, max_wait=30), 0.0, 0
    while (nap := pace.ask(big, now := now + 0.1)) is not None:
        if not nap:
            pace.refused(big, now, None)
        elif pace.ask(small := Ticket(now), now) == 0:
            pace.answered(small)
            passed += 1
        else:
            pace.leave(small)
    assert 30 < now < 90
    assert passed > 30
