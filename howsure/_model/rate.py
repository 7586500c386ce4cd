"""Find how fast a provider takes calls, from those that it took between two pauses."""

import math

_SLOWEST = 1.0  # calls a second; under a lower limit the pauses do the rest
_SHORT_PAUSE, _LONG_PAUSE = 0.5, 2.0  # seconds
_MARGIN = 0.93  # of the rate that was refused
_DEEPEST_CUT = 0.75  # since a few calls between two pauses say little
_CLIMB, _CREEP, _LARGEST_STEP = 0.7, 0.0003, 0.2
_FEWEST_BURSTS, _MOST_BURSTS = 2, 64
_CLEARLY = 1.15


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
