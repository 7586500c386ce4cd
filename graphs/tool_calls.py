"""The user's own request, K more times. The confidence is the share that make the same calls.

    prepare -+-> first_answer -+-> judge -> aggregate
             +-> sample (x K) -+

Each branch is `ask_with_tools`. Existing calls take the place of `first_answer`.
"""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

from typing_extensions import override

from howsure._core.estimate import Sample
from howsure._core.tools import METHOD
from howsure.graphs.parts import ByRules, Method, Source
from howsure.graphs.sampled import Sampled
from howsure.nodes.formulas import CONSISTENCY
from howsure.nodes.sampling import ask_with_tools
from howsure.nodes.scoring.matching import Matching
from howsure.nodes.state import Settings

_SAMPLES = 5
_TEMPERATURE = 0.7


class WithTools(Source):
    """Adds no words of its own."""

    name = "request"
    opens_with_prompt = False
    steps = {"ask_with_tools": ask_with_tools}  # noqa: RUF012


class Repeated(Sampled):
    """Draws a first answer only where there is no existing one."""

    @override
    def lay_out(self, method: Method, existing: Any) -> list[Sample]:
        draws = self._drawn(method.settings, has_answer=existing is not None)
        return [Sample(index=index, temperature=draws[index]) for index in draws]

    @override
    def calls(self, method: Method, *, has_answer: bool) -> set[Hashable]:
        draws = self._drawn(method.settings, has_answer=has_answer)
        return self.call_keys(list(WithTools.steps), draws, method.settings)

    def _drawn(self, settings: Settings, *, has_answer: bool) -> dict[int, Any]:
        """Any member may have made the existing calls, so no member is asked greedily."""
        if not has_answer:
            return self.draws(settings)
        members = len(settings.panel)
        count = settings.samples + (members > 1)  # on a panel, one reply from each by default
        return dict.fromkeys(range(members, members + count), settings.temperature)


class ByArguments(ByRules):
    """Calls agree if all their arguments do, each by its rule in `fields` if it has one."""

    @override
    def describe(self, judge: dict[str, Any] | bool) -> dict[str, Any]:
        return ByRules(Matching(fields=self.matching.fields.nested)).describe(judge)


def for_calls(method: Method) -> Method:
    """Return what stands in for a method when the question has tools.

    It keeps the number of samples and their temperature, if the method draws several.
    """
    own = method.settings
    settings = replace(
        own,
        method=METHOD,
        formula=CONSISTENCY,
        samples=(own.samples - method.sampling.adds) or _SAMPLES,
        temperature=_TEMPERATURE if own.temperature == 0 else own.temperature,
        repair=False,
        defaults={},
    )
    return Method(
        WithTools(), Repeated(), ByArguments(Matching(fields=method.fields_for_calls)), settings
    )
