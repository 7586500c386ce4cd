"""The error among accepted answers, as their random audits show it."""

from dataclasses import dataclass
from typing import Self

from scipy.optimize import brentq
from scipy.special import betaln, xlog1py, xlogy

from howsure._walk import drift_alarm
from howsure.review._queries import Audits
from howsure.review._rows import recent_audits
from howsure.review._store import ReviewStore

LEVEL = 0.95

_EDGE = 1e-12
_RECENT = 50


@dataclass(frozen=True)
class Watch:
    """The live error rate among the answers that a policy accepted.

    Both ranges hold with 95% certainty at every look together, so one may look as often as liked.

    Attributes:
        max_error: What the policy promises.
        audited: The audits that have a verdict.
        wrong: Those that found the answer wrong.
        undecided: The audits that are open, or whose verdict says neither.
        interval: The range of the error rate, if the decided audits are a fair share of all.
        bounds: Its range whatever the undecided audits turn out to be.
        drifted: Whether the error has risen, however good the audits before that were.
        recent: How many of the latest decided audits `recent_wrong` is of.
        recent_wrong: Those of them that found the answer wrong.
    """

    max_error: float
    audited: int
    wrong: int
    undecided: int
    interval: tuple[float, float]
    bounds: tuple[float, float]
    drifted: bool
    recent: int
    recent_wrong: int

    @classmethod
    def read(cls, store: ReviewStore, id: str | None, audits: Audits, max_error: float) -> Self:
        """Hold the audits of the policy with an id against its promise."""
        with store.database.connect() as connection:
            verdicts = recent_audits(connection, store.queue, id)
        wrong, undecided, recent = audits.wrong, audits.undecided, verdicts[-_RECENT:]
        audited = audits.right + wrong
        low, _ = error_interval(wrong, audited + undecided, max_error)
        _, high = error_interval(wrong + undecided, audited + undecided, max_error)
        return cls(
            max_error,
            audited,
            wrong,
            undecided,
            interval=error_interval(wrong, audited, max_error),
            bounds=(low, high),
            drifted=drift_alarm(verdicts, max_error) is not None,
            recent=len(recent),
            recent_wrong=recent.count(False),
        )

    @property
    def error_rate(self) -> float | None:
        """The share of wrong answers among the decided audits, if there are any."""
        return self.wrong / self.audited if self.audited else None

    @property
    def contradicted(self) -> bool:
        """Whether the audits show more errors than the policy allows."""
        return self.interval[0] > self.max_error

    def __str__(self) -> str:
        if not self.audited:
            return (
                f"No answer that this policy accepted has an audit's verdict yet ({self.undecided} "
                "undecided). Audits come from a gate's audit_rate; reviews are no fair sample."
            )
        target = f"the policy's {100 * self.max_error:.6g}%"
        words = [
            f"{self.wrong:,} of {self.audited:,} audited answers are wrong: {self.error_rate:.1%}, "
            "with a 95% interval of {:.1%} to {:.1%}.".format(*self.interval)
        ]
        if self.contradicted:
            words.append(f"This contradicts {target}. Label fresh questions and fit it again.")
        elif self.drifted:
            words.append(
                f"The error has drifted above {target}: {self.recent_wrong} of the last "
                f"{self.recent} are wrong. Find what has changed, and certify it again."
            )
        elif self.bounds[1] <= self.max_error:
            words.append(f"This confirms {target}.")
        else:
            words.append(f"This neither confirms nor contradicts {target}.")
        if self.undecided:
            words.append(
                f"Undecided audits ({self.undecided:,}) may be unlike the rest; allowing for that, "
                "the range is {:.1%} to {:.1%}.".format(*self.bounds)
            )
        return " ".join(words)


def error_interval(wrong: int, rows: int, max_error: float) -> tuple[float, float]:
    """Return Robbins's confidence sequence, with a prior that is sharpest near the target.

    A rate is ruled out once the beta mixture is 20 times as likely as it. By Ville's inequality,
    that ever happens to the true rate with a chance of at most 5%.
    """
    if not rows:
        return 0.0, 1.0
    prior, right = max(1.0, 0.5 / max_error), rows - wrong
    mixture = betaln(1 + wrong, prior + right) - betaln(1, prior)

    def slack(rate: float) -> float:
        return float(xlogy(wrong, rate) + xlog1py(right, -rate) - mixture - xlogy(1, 1 - LEVEL))

    middle = min(max(wrong / rows, _EDGE), 1 - _EDGE)
    low = 0.0 if slack(_EDGE) > 0 else brentq(slack, _EDGE, middle)
    high = 1.0 if slack(1 - _EDGE) > 0 else brentq(slack, middle, 1 - _EDGE)
    return float(low), float(high)
