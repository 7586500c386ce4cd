"""What the user reads in place of a reply."""

from collections.abc import Mapping

from howsure._core.checks import one_of

Notices = Mapping[str | None, str]
"""The notice for each outcome. A reply that waits for review has no outcome yet."""

_WAITING = "This answer is waiting for review."
_DEFAULTS: Notices = {
    None: _WAITING,
    "queued": _WAITING,
    "rejected": "A reviewer did not approve my answer, so I cannot give it.",
    "abstained": "I am not sure enough of the answer to give it.",
    "flagged": "I have no answer to give.",
}
_OUTCOMES: Mapping[str, tuple[str | None, ...]] = {
    "waiting": (None, "queued"),
    "rejected": ("rejected",),
    "withheld": ("abstained", "flagged"),
}


def read_notices(given: Mapping[str, str] | None) -> Notices:
    """Read the `notices` option."""
    if not isinstance(given, Mapping | None):
        raise TypeError(f"notices is a dict, such as {{'waiting': 'One moment.'}}, not {given!r}")
    notices = dict(_DEFAULTS)
    for name, text in (given or {}).items():
        outcomes = _OUTCOMES[one_of("notice", name, _OUTCOMES)]
        if not (isinstance(text, str) and text.strip()):
            raise ValueError(f"the notice {name!r} must be text that is not blank, not {text!r}")
        notices |= dict.fromkeys(outcomes, text)
    return notices
