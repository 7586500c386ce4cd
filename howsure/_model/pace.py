"""When calls go to a provider that has said they are too many.

Nothing here sleeps or reads a clock, so threads, event loops and simulations share it.
"""

import math
import threading
from bisect import bisect_left
from collections import deque
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field
from itertools import count

# All in seconds.
_MOMENT = 0.05
_FIRST_GUESS, _LONGEST_GUESS = 0.25, 5.0  # at a pause, where the provider names none
_LONGEST_PAUSE = 600.0  # so that one wild header cannot shut a provider out for good
_LONGEST_NAP = 0.5
_ABSENT = 2.0  # a call that has not asked for so long is on an event loop that stands still
_IDLE = 60.0

_UNLUCKY = 12  # strikes that may be chance; after more, a call's own pauses double

# For finding the rate.
_SLOWEST = 1.0  # calls a second; under a lower limit the pauses do the rest
_SHORT_PAUSE, _LONG_PAUSE = 0.5, 2.0  # seconds
_MARGIN = 0.93  # of the rate that was refused
_DEEPEST_CUT = 0.75  # since a few calls between two pauses say little
_CLIMB, _CREEP, _LARGEST_STEP = 0.7, 0.0003, 0.2
_FEWEST_BURSTS, _MOST_BURSTS = 2, 64
_CLEARLY = 1.15


@dataclass(order=True)
class Ticket:
    """One call's place in line. Those of the oldest question go first.

    Attributes:
        began: When its question began.
        max_wait: The seconds for which it may be turned away.
        seen: When it last asked, or was sent.
        refused: When it was last turned away.
        strikes: How often it was turned away again, although a later call had passed meanwhile.
        waited: The seconds that it paused for those.
        rests_until: The end of its own pause.
    """

    began: float
    number: int = field(default_factory=count().__next__)
    max_wait: float = math.inf
    seen: float = -math.inf
    refused: float = math.inf
    strikes: int = 0
    waited: float = 0.0
    rests_until: float = -math.inf


class Rate:
    """Sends calls in bursts or evenly, whichever gets more through.

    A limit that renews all at once is best met by a burst after each pause, of one call more than
    passed last time. One that lets few through at a time needs even calls. Their rate starts from
    what was accepted, climbs to just under what was refused, and creeps up from there. Time is
    counted in pauses, so the dearer a refusal is, the less often one is risked.
    """

    def __init__(self) -> None:
        self._value = self._ceiling = math.inf
        self._pause = _SHORT_PAUSE
        self._age = self._burst_yield = 0.0
        self._credit = self._burst = 0
        self._bursts_left = self._bursts = _FEWEST_BURSTS

    @property
    def gap(self) -> float:
        """The seconds from one call to the next."""
        return 0 if self._credit else 1 / self._value

    @property
    def slack(self) -> float:
        """The seconds of lateness that calls may make up for: half a burst's worth."""
        return min(self._burst / 2 * self.gap, _LONG_PAUSE) if self._burst > 1 else 0

    def spend(self) -> None:
        """Note a call, and speed up by its worth."""
        pauses = self.gap / min(self._pause, _LONG_PAUSE)
        if self._credit:
            self._credit -= 1
        elif self._bursts_left:
            self._value *= 1 + _LARGEST_STEP
        elif self._value < (safe := _MARGIN * self._ceiling):
            self._value = min(safe, self._value * (1 + min(_LARGEST_STEP, _CLIMB * pauses)))
        else:
            self._age += pauses
            self._value *= 1 + min(_LARGEST_STEP, _CREEP * self._age * pauses)

    def restart(self, passed: list[float], refused: float, resumed: float) -> None:
        """Go on after a pause, given when the accepted calls and the refused one were sent."""
        self._pause, self._age = max(resumed - refused, _SHORT_PAUSE), 0.0
        tails = list(enumerate(reversed(passed), start=1))
        accepted = max(calls / (resumed - sent) for calls, sent in tails)
        # Even calls are refused less often, which counts for little where pauses are long.
        to_beat = _CLEARLY if self._pause > _LONG_PAUSE else 1 / _CLEARLY
        if self._bursts_left:
            self._burst, self._burst_yield, self._ceiling = len(passed), accepted, math.inf
            self._bursts_left -= 1
        elif accepted < to_beat * self._burst_yield:
            self._bursts_left = self._bursts = min(4 * self._bursts, _MOST_BURSTS)
        else:  # the limit is the rate of the tail that overran a burst by most
            over = [(calls + 1 - self._burst) / (refused - t) for calls, t in tails if t < refused]
            lowest = _DEEPEST_CUT * self._ceiling if self._ceiling < math.inf else 0
            self._ceiling = max(lowest, min(self._value, max([accepted, *over])))
        self._credit = self._burst if self._bursts_left else 0
        self._value = max(_SLOWEST, min(accepted, _MARGIN * self._ceiling))


class Pace:
    """The line of calls to one model. Until one is refused, none waits."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._line: list[Ticket] = []
        self._passed: deque[float] = deque(maxlen=4096)
        self._forget()

    def _forget(self) -> None:
        """Start afresh. `_until` ends the pause; `_dry_since` is the first 429 since an answer."""
        self._rate = self._earlier_rate = Rate()
        self._paused: float | None = None
        self._next = self._until = self._resumed = self._refused = -math.inf
        self._answered = Ticket(-math.inf)
        self._stretch = -math.inf, -math.inf
        self._dry_since = math.inf
        self._probe = self._lasted = 0.0

    def ask(self, ticket: Ticket, now: float) -> float | None:
        """Return 0 if a call may go, the seconds until it asks again, or `None` to give up."""
        with self._lock:
            if now > max(self._next, self._until) + _IDLE:
                self._forget()
            if self._is_hopeless(ticket, now):
                return None
            if now < ticket.rests_until:
                return min(ticket.rests_until - now, _LONGEST_NAP)
            ahead = self._join(ticket, now)
            if now < self._until:
                return min(self._until - now, _LONGEST_NAP)
            if self._paused is not None:
                self._resume(self._paused)
            # A call that misses its time holds up those behind it by one gap only.
            start = max(self._next, self._until)
            if (left := start + ahead * max(self._rate.gap, self._probe) - now) > 1e-3:
                return min(left / 2 if ahead else left, self._probe or _LONGEST_NAP)
            del self._line[ahead]
            self._passed.append(now)
            slack = 0 if self._probe else max(self._rate.slack, _MOMENT)
            self._next = max(start, now - slack) + max(self._rate.gap, self._probe)
            self._probe = 0.0
            self._rate.spend()
            return 0

    def leave(self, ticket: Ticket) -> None:
        """Take a call out of the line, if it is in it."""
        with self._lock, suppress(ValueError):
            self._line.remove(ticket)

    def answered(self, ticket: Ticket) -> None:
        """Note that the provider has answered a call."""
        with self._lock:
            self._dry_since, self._answered = math.inf, ticket

    def refused(self, ticket: Ticket, now: float, retry_after: float | None) -> None:
        """Note that the provider has turned a call away, and pause all calls."""
        with self._lock:
            with suppress(ValueError):
                self._passed.remove(ticket.seen)
            self._dry_since, self._refused = min(self._dry_since, now), now
            dry = now - self._dry_since
            least = max(_FIRST_GUESS, self._lasted / 2 - dry) if retry_after is None else _MOMENT
            guess = min(max(least, dry / 3), _LONGEST_GUESS)
            pause = min(max(retry_after or 0, guess), _LONGEST_PAUSE)
            is_current = ticket.seen >= self._resumed  # and not sent at a rate since given up
            if is_current or retry_after:
                self._until = max(self._until, now + pause)
            if is_current and self._paused is None:
                self._paused = ticket.seen
                # After a guess one call goes ahead, by as long as its refusal would take.
                trip = min(1.5 * (now - ticket.seen), _LONGEST_NAP)
                self._probe = trip if pause == guess else 0.0
            if ticket.refused < now:  # the fault may be its own, such as its size: let others try
                rest = _MOMENT * 2 ** max(0, ticket.strikes - _UNLUCKY)
                ticket.rests_until = self._until + self._probe + rest
                if self._answered > ticket and self._answered.seen > ticket.refused:
                    ticket.strikes, ticket.waited = ticket.strikes + 1, ticket.waited + pause + rest
            ticket.refused = now

    def _is_hopeless(self, ticket: Ticket, now: float) -> bool:
        """Say whether a call would outwait `max_wait`. One begun since the last 429 may try."""
        since = min(now, self._dry_since) if self._refused >= ticket.began else now
        return max(ticket.waited, self._until - since) > ticket.max_wait

    def _join(self, ticket: Ticket, now: float) -> int:
        """Return the number of calls ahead."""
        ticket.seen = now
        while self._line and now - self._line[0].seen > _ABSENT:
            del self._line[0]
        ahead = bisect_left(self._line, ticket)
        if self._line[ahead : ahead + 1] != [ticket]:
            self._line.insert(ahead, ticket)
        return ahead

    def _resume(self, paused: float) -> None:
        """End a pause. If no call has passed since the one before, that has only grown longer."""
        if self._resumed == -math.inf or (self._passed and self._passed[-1] >= self._resumed):
            self._earlier_rate, self._stretch = self._rate, (self._resumed, paused)
        began, ended = self._stretch
        passed = [sent for sent in self._passed if sent >= began] or [ended]
        self._rate = copy(self._earlier_rate)
        self._rate.restart(passed, ended, self._until)
        self._paused, self._resumed, self._lasted = None, self._until, self._until - ended
