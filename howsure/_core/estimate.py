"""The result of an estimator, with the evidence behind it."""

from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import (
    BaseModel,
    Field,
    SerializerFunctionWrapHandler,
    field_serializer,
    field_validator,
)

from howsure._core.frozen import Frozen
from howsure._core.instances import restore_instance

FORMAT_VERSION = 1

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
        verdict: What the judge found. `filler` asserts nothing, and `lost` could not be checked.
            It is `None` where the checks disagree, and for a score from `verify`.
    """

    text: str
    start: int
    end: int
    confidence: float = Field(ge=0, le=1)
    source: str | None = None
    verdict: ClaimVerdict | None = None


class Estimate(Frozen):
    """An answer and the confidence in it. Unpacks to `(answer, confidence)`.

    Attributes:
        answer: The answer, or `None` if there is none.
        confidence: A score in [0, 1].
        status: `ok`; `partial` if a sample or its confidence was lost; or `no_answer`.
        method: The name of the method.
        agreeing: The index of each sample that gave the answer.
        alternatives: The other answers, best supported first.
        field_confidence: The confidence in each field of a pydantic answer, by path, or in each
            item of a `labels` or `entities` answer.
        claims: The claims of a long answer, in order, where the method is `claims`.
        samples: Every sample, lost ones included.
        calls: The calls that belong to no sample: the judge's, and the one that proposes hints.
        usage: The total over all calls.
        usage_by_model: The total of each model, the judge included, by its name.
        stopped_early: Whether sampling ended before all the samples were drawn.
        calibrated_confidence: The chance that the answer is right, where a policy is in use.
        policy_id: The `id` of that policy.
        format_version: The version of the JSON form.
    """

    __module__ = "howsure._estimate"  # the name that checkpoints know; see moved.py

    answer: Any
    confidence: float = Field(ge=0, le=1)
    status: Literal["ok", "partial", "no_answer"] = "ok"
    method: str = "custom"
    agreeing: list[int] = []
    alternatives: list[Alternative] = []
    field_confidence: dict[str, float] = {}
    claims: list[Claim] = Field(default=[], repr=False, exclude_if=lambda claims: not claims)
    samples: list[Sample] = Field(default=[], repr=False)
    calls: list[Call] = Field(default=[], repr=False)
    usage: Usage = Usage()
    usage_by_model: dict[str, Usage] = Field(default={}, repr=False)
    stopped_early: bool = False
    calibrated_confidence: float | None = Field(default=None, ge=0, le=1)
    policy_id: str | None = Field(default=None, repr=False)
    format_version: int = Field(default=FORMAT_VERSION, repr=False)

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        return iter((self.answer, self.confidence))

    @property
    def is_backed(self) -> bool:
        """Whether there is an answer, which one of the samples gave if there are any.

        A gate passes no other, unless its claims were checked.
        """
        has_answer = self.answer is not None and self.status != "no_answer"
        return has_answer and bool(self.agreeing or self.claims or not self.samples)

    @property
    def stages(self) -> dict[str, str]:
        """The metacognitive stages of the first sample."""
        return self.samples[0].stages if self.samples else {}

    @property
    def changed(self) -> bool | None:
        """Whether the first sample changed its answer between stages 2 and 4."""
        return self.samples[0].changed if self.samples else None

    def to_json(self) -> str:
        """Return the estimate and all its evidence as JSON."""
        return self.model_dump_json()

    @classmethod
    def from_json(cls, text: str | bytes, answer_type: type[BaseModel] | None = None) -> Self:
        """Load an estimate. A pydantic answer stays a dict unless its class is given."""
        estimate = cls.model_validate_json(text)
        if answer_type is None or estimate.answer is None:
            return estimate
        answer = restore_instance(answer_type, estimate.answer)
        return estimate.model_copy(update={"answer": answer})

    @field_serializer("claims", mode="wrap")
    def _write_sources_once(self, claims: Any, write: SerializerFunctionWrapHandler) -> Any:
        """Many claims may rest on one long passage, which only the first of them then holds."""
        written = write(claims)
        first: dict[str, int] = {}
        for at, claim in enumerate(written):
            if (source := claim.get("source")) and first.setdefault(source, at) != at:
                claim.update(source=None, same_source_as=first[source])
        return written

    @field_validator("claims", mode="before")
    @classmethod
    def _read_sources(cls, claims: Any) -> Any:
        return with_sources(claims) if isinstance(claims, list) else claims

    @field_validator("format_version")
    @classmethod
    def _refuse_newer(cls, version: int) -> int:
        if version > FORMAT_VERSION:
            raise ValueError(f"this estimate has format {version}; upgrade howsure to read it")
        return version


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


def usage_of(calls: list[Call]) -> Usage:
    """Return the total of some calls."""
    return _total([call.usage for call in calls])


def usage_by_model(calls: list[Call]) -> dict[str, Usage]:
    """Return the total of each model that some calls name."""
    names = dict.fromkeys(call.model for call in calls if call.model is not None)
    return {name: usage_of([call for call in calls if call.model == name]) for name in names}


def _total(usages: list[Usage]) -> Usage:
    return Usage(**{name: sum(map(attrgetter(name), usages)) for name in Usage.model_fields})
