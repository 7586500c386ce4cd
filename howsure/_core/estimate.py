"""The parts of an estimate. Pickles and checkpoints name this module, so they stay in it."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field

Fault = Literal[
    "failed",
    "too_long",
    "empty",
    "refused",
    "cut_off",
    "cached",
    "unreadable",
    "not_drawn",
]
ClaimVerdict = Literal["supported", "unsupported", "contradicted", "filler", "lost"]
_Unit = Annotated[str | None, Field(exclude_if=lambda unit: unit is None)]


class Frozen(BaseModel):
    """A value that never changes, and to whose class a later release may add fields."""

    model_config = ConfigDict(frozen=True)

    def __setstate__(self, state: dict[Any, Any]) -> None:
        # A pickle lacks the fields that were added after it was made.
        filled = vars(self.model_construct(**state["__dict__"]))
        super().__setstate__({**state, "__dict__": filled})


class Usage(Frozen):
    """Calls made and tokens used. A provider that reports no usage adds no tokens.

    Of the input tokens, `cached_tokens` were read from the provider's prompt cache, and
    `cache_write_tokens` were written to it.
    """

    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    total_tokens: int = 0
    cached_tokens: int = Field(default=0, exclude_if=lambda count: not count)
    cache_write_tokens: int = Field(default=0, exclude_if=lambda count: not count)

    def __add__(self, other: "Usage") -> "Usage":
        return _total([self, other])


class Token(NamedTuple):
    """A stretch of a reply, its log-probability if that is known, and those of likely others."""

    text: str
    logprob: float | None
    rivals: Sequence[tuple[str, float]] = ()


class Call(Frozen):
    """One request to a model.

    Attributes:
        purpose: The node that made the call, or `repair`.
        text: The raw reply.
        tokens: The tokens that add up to the text, where their probabilities were asked for.
        fault: Why the reply cannot be used, if it cannot.
        error: The provider's error where the call failed, or its category for a refusal.
        usage: The tokens of this call.
        model: The name of the model that was called.
        version: The model that answered, as a decision model reports it.
    """

    purpose: str
    text: str = ""
    tokens: list[Token] = Field(
        default_factory=list, repr=False, exclude_if=lambda tokens: not tokens
    )
    fault: Fault | None = None
    error: str | None = None
    usage: Usage = Usage(calls=1)
    model: str | None = None
    version: str | None = Field(default=None, exclude_if=lambda version: version is None)


class Guess(Frozen):
    """An answer that a reply considered, with the confidence that it stated."""

    answer: Any = None
    confidence: float | None = None
    unit: _Unit = None


class Reading(Frozen):
    """What a reply says.

    Attributes:
        answer: The typed answer, or `None` where it is unreadable.
        confidence: The confidence in [0, 1], or `None` where it is unreadable.
        steps: The confidence of each step of a `multi-step` reply.
        overall: The closing figure of a `multi-step` reply, which is not multiplied in.
        guesses: All the guesses of a `top-k` reply.
        preliminary: The answer at stage 2 of a metacognitive reply.
        unit: The unit that a `number` was written with, in one spelling for each. It starts
            with "?" where the words beside the number left it unread.
    """

    answer: Any = None
    confidence: float | None = None
    steps: list[float | None] = Field(default_factory=list)
    overall: float | None = None
    guesses: list[Guess] = Field(default_factory=list)
    preliminary: Any = None
    unit: _Unit = None


class Sample(Reading):
    """One attempt at the question: its reading, and the calls that were read.

    Attributes:
        index: 0 for the first answer, and 1 to K for the branches.
        model: The name of the model that was asked for it.
        temperature: The temperature requested, which a provider may ignore.
        probability: That of the answer's tokens, where a method asks for it and it is known. It
            is then the `confidence` too, and `guesses` has the other answers among the top tokens.
        field_probability: That of each field of a pydantic answer, by path.
        suggested: The answer that a misleading hint put forward.
        hint: That hint, as the model was shown it.
        stages: The text of each metacognitive stage, by name.
        changed: Whether the answer changed between stages 2 and 4; `None` if either is unread.
        fault: Why the sample was lost, if it was.
        calls: Every call made for this sample, in order.
    """

    index: int
    model: str | None = None
    temperature: float | None = None
    probability: float | None = Field(default=None, exclude_if=lambda figure: figure is None)
    field_probability: dict[str, float] = Field(
        default_factory=dict, exclude_if=lambda fields: not fields
    )
    suggested: Any = None
    hint: str | None = None
    stages: dict[str, str] = Field(default_factory=dict)
    changed: bool | None = None
    fault: Fault | None = None
    calls: list[Call] = Field(default_factory=list)

    @property
    def text(self) -> str:
        """The raw replies of this sample."""
        return "\n\n".join(call.text for call in self.calls)

    def updated(self, *calls: Call, **changes: Any) -> Self:
        """Return a copy with further calls and changed fields."""
        every = [*self.calls, *calls]
        model = every[0].model if every else self.model
        return self.model_copy(update={"model": model, **changes, "calls": every})


class Alternative(Frozen):
    """An answer that samples gave, other than the one returned.

    Attributes:
        answer: The answer, in the words of the first sample that gave it.
        support: The confidence stated for it, summed and divided by the number of samples.
        samples: The index of each sample that gave it. One from the top tokens has none.
    """

    answer: Any
    support: float
    samples: list[int]


class Claim(Frozen):
    """A stretch of a long answer, and how well it is supported.

    Attributes:
        text: The stretch, which is `answer[start:end]`.
        start: Where it starts in the answer, in characters.
        end: Where it ends.
        confidence: A score in [0, 1]. It is 0 where no verdict could be read.
        source: The passage or tool result that supports it, if one does.
        source_id: The `id` of the `Document` that the source came from, if it has one.
        verdict: What the judge found. `filler` asserts nothing, and `lost` could not be checked.
            It is `None` where the checks disagree, and for a score from `verify`.
    """

    text: str
    start: int
    end: int
    confidence: float = Field(ge=0, le=1)
    source: str | None = None
    source_id: str | None = Field(default=None, exclude_if=lambda id: id is None)
    verdict: ClaimVerdict | None = None


def with_sources(claims: Sequence[Any]) -> list[Any]:
    """Return an estimate's stored claims, each with its own `source` again."""
    whole: list[Any] = []
    for claim in claims:
        if isinstance(claim, dict) and "same_source_as" in claim:
            claim = dict(claim)
            if (first := claim.pop("same_source_as")) not in range(len(whole)):
                raise ValueError(f"same_source_as is {first!r}, which is no earlier claim")
            claim["source"] = whole[first]["source"]
        whole.append(claim)
    return whole


def every_call(samples: list[Sample], others: list[Call]) -> list[Call]:
    """Return the calls of some samples, and then those that belong to none."""
    return [*(call for sample in samples for call in sample.calls), *others]


def versions_of(calls: list[Call]) -> set[tuple[str, str]]:
    """Return the name of each decision model among some calls, with the version that answered."""
    return {(str(call.model), call.version) for call in calls if call.version is not None}


def usage_of(calls: list[Call]) -> Usage:
    """Return the total of some calls."""
    return _total([call.usage for call in calls])


def usage_by_model(calls: list[Call]) -> dict[str, Usage]:
    """Return the total of each model that some calls name."""
    names = dict.fromkeys(call.model for call in calls if call.model is not None)
    return {name: usage_of([call for call in calls if call.model == name]) for name in names}


def _total(usages: list[Usage]) -> Usage:
    return Usage(**{name: sum(map(attrgetter(name), usages)) for name in Usage.model_fields})
