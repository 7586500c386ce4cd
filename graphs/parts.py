"""The parts that a method is composed of. Each brings its nodes, its calls and its description."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from langchain_core.runnables import Runnable

from howsure._core.estimate import Sample
from howsure._question import Question, to_fields, to_question
from howsure.graphs.compiled import Builder
from howsure.nodes.prompts.asking import Prompt
from howsure.nodes.scoring.formulas import Formula
from howsure.nodes.scoring.matching import Matching
from howsure.nodes.settings import Settings

if TYPE_CHECKING:
    from howsure.graphs.assembly import Assembly


class Source(ABC):
    """What one reply is asked with.

    Attributes:
        name: What `prompt=` calls it.
        wording: Its instructions, by their keys in `prompts=`.
        prompt: The one-call prompt in whose format its worked examples are written.
        opens_with_prompt: Whether that prompt is its first call, which samples can then share.
        converses: Whether its later calls go on from its first, and so repeat the question.
        rates_existing: Whether, by itself, it rates an existing answer in place of finding one.
        takes_questions: Whether its input is a question, which may have tools.
        has_claims: Whether its answer is prose, which is checked claim by claim.
    """

    name: str
    wording: Mapping[str, str]
    prompt: Prompt
    opens_with_prompt = True
    converses = False
    rates_existing = False
    takes_questions = True
    has_claims = False

    def complete(self, input: Any, given: Mapping[str, Any], settings: Settings) -> Question:
        """Return the question for an input, with any fields that are given beside it."""
        return to_question({**to_fields(input), **given}, **settings.defaults)

    @abstractmethod
    def wire(self, graph: Builder, assembly: "Assembly") -> tuple[str, str]:
        """Add the nodes that draw one sample, and return the names of the first and the last."""

    @abstractmethod
    def calls(self, settings: Settings, *, has_answer: bool) -> Sequence[Hashable]:
        """Return a token for each call of a sample. Sources that share a call share its token."""


class Sampling(ABC):
    """Which replies are drawn. It gives the graph its shape.

    Attributes:
        name: What `sampling=` calls it.
        is_random: Whether its samples differ only by the model's own chance.
        early_stop: The threshold at which it stops early, if it does.
        adds: How many replies it draws on top of those that `samples=` counts.
    """

    name: ClassVar[str | None]
    adds: ClassVar[int] = 0
    is_random: ClassVar[bool] = False
    early_stop: float | None = None

    @abstractmethod
    def wire(self, assembly: "Assembly") -> Builder:
        """Return the whole graph."""

    def lay_out(self, method: "Method", existing: Any) -> list[Sample]:
        """Return the samples that are needed at the start. By default a draw is a temperature."""
        draws: Mapping[int, Any] = self.draws(method.settings)
        return [Sample(index=index, temperature=draws[index]) for index in draws]

    @abstractmethod
    def draws(self, settings: Settings) -> dict[int, Hashable]:
        """Return what each sample is drawn with, by its index. Equal draws can share a reply."""

    def calls(self, method: "Method", *, has_answer: bool) -> set[Hashable]:
        """Return a token for each planned call. No sample sees an existing answer."""
        steps = method.source.calls(method.settings, has_answer=False)
        return self.tokens(steps, self.draws(method.settings), method.settings)

    def calls_with_evidence(self, method: "Method", *, has_answer: bool) -> set[Hashable]:
        """Return the same for a question that has a context or tool results."""
        return self.calls(method, has_answer=has_answer)

    @staticmethod
    def tokens(
        steps: Sequence[Hashable], draws: Mapping[int, Hashable], settings: Settings
    ) -> set[Hashable]:
        """Return the calls of some draws. A member's are the same alone and on any panel."""
        panel = settings.panel
        seats = ((*panel.seat(index), draw) for index, draw in draws.items())
        return {(step, panel.members[at], nth, draw) for at, nth, draw in seats for step in steps}

    def on_panel(self) -> "Sampling":
        """Return the sampling that takes its place on a panel."""
        return self

    def scoring(self, formula: Formula, samples: int) -> Formula:
        """Return the formula as it applies to the replies that this sampling draws."""
        return formula

    def check(self, settings: Settings) -> None:  # noqa: B027
        """Raise a `ValueError` if it would make the same greedy call twice."""

    def batch_size(self, settings: Settings, limit: int) -> int:
        """Return how many questions must be under way to keep `limit` calls in flight."""
        return limit

    def phrasings(self, settings: Settings) -> Sequence[str]:
        """Return the words that it may add to a prompt."""
        return ()

    def plain(self) -> "Sampling":
        """Return the sampling that sends the same messages, with nothing done to save calls."""
        return self

    def describe(self) -> dict[str, Any]:
        """Return what a policy records of it."""
        return {"sampling": self.name, "early_stop": self.early_stop}


class Comparison(ABC):
    """Which answers agree.

    Attributes:
        matching: The user's own rules, which also grade an answer against its gold.
        asks_panel: Whether every member of a panel judges, unless the user names a judge.
    """

    matching = Matching()
    asks_panel: ClassVar[bool] = False

    @abstractmethod
    def node(self, assembly: "Assembly") -> Runnable[Any, Any]:
        """Return the `judge` node, which writes the state's `grouping`."""

    def check(self, answer_type: object) -> None:
        """Refuse an answer type that the user's rules do not fit."""
        if isinstance(answer_type, type):
            self.matching.fields.check(answer_type)
        elif self.matching.fields.rules:
            raise ValueError(f"fields needs a pydantic class as answer_type, not {answer_type!r}")

    def plain(self) -> "Comparison":
        """Return the comparison that sends the same messages, and runs none of the user's code."""
        return self

    def describe(self, judge: dict[str, Any] | bool) -> dict[str, Any]:
        """Return what a policy records of it. `judge` is a model, or `True` for the same one."""
        return {"judge": False, "compare": None, **self.matching.describe()}


@dataclass(frozen=True)
class Method:
    """A way of getting an answer and a confidence from any model. `settings` has its formula."""

    source: Source
    sampling: Sampling
    comparison: Comparison
    settings: Settings

    def complete(self, input: Any, **given: Any) -> Question:
        """Return the question that an input stands for, with this method's defaults."""
        question = self.source.complete(input, given, self.settings)
        if self.source.takes_questions and not question.tools:
            self.comparison.check(question.answer_type)
        return question

    def planned_calls(
        self, *, has_answer: bool = False, has_evidence: bool = False
    ) -> set[Hashable]:
        """Return a token for each call that a question is sure to need, unless it stops early."""
        calls = self.sampling.calls_with_evidence if has_evidence else self.sampling.calls
        return calls(self, has_answer=has_answer)

    def describe(self, judge: dict[str, Any] | bool) -> dict[str, Any]:
        """Return what a policy records of it, besides the model and the wording."""
        settings = self.settings
        return {
            "method": settings.method,
            "prompt": self.source.name,
            **self.sampling.describe(),
            "aggregation": settings.formula.name,
            "samples": settings.samples,
            "temperature": settings.temperature,
            "repair": settings.repair,
            "version": settings.version,
            **self.comparison.describe(judge),
        }
