"""The result of an estimator, with the evidence behind it."""

from collections.abc import Iterator
from typing import Any, Literal, Self

from pydantic import (
    BaseModel,
    Field,
    SerializerFunctionWrapHandler,
    field_serializer,
    field_validator,
)

from howsure._core.estimate import (
    Alternative,
    Call,
    Claim,
    Frozen,
    Guess,
    Reading,
    Sample,
    Usage,
    with_sources,
)
from howsure._core.serialise import restore_instance

# Pickles of version 0.1 look for the parts here too.
__all__ = ["Alternative", "Call", "Estimate", "Guess", "Reading", "Sample", "Usage"]

FORMAT_VERSION = 1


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
