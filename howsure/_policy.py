"""A certified threshold and a calibration, as a small JSON file. Fitting is in `evals`."""

import json
import logging
import os
from pathlib import Path
from typing import Any, Self

from pydantic import Field, ValidationError

from howsure._core.estimate import every_call, versions_of
from howsure._core.policy import (
    Contender,
    Isotonic,
    Part,
    Share,
    Shortfall,
    Sigmoid,
    as_percent,
    digest,
)
from howsure._core.serialise import replacing
from howsure._core.tools import METHOD, are_calls
from howsure._estimate import Estimate

FORMAT_VERSION = 1

Comparison = Contender  # as pickles of version 0.1 name it

# Files and ids hold these even at their defaults. Any later field is left out at its default, so
# that adding one changes no id and no checksum. For the same reason, no default may ever change.
_ALWAYS_WRITTEN = {
    *("held_out_coverage", "raw_ece", "calibrated_ece", "shortfall"),
    *("method", "compared", "existing_answers", "setup"),
}

_logger = logging.getLogger("howsure")


class Policy(Part):
    """The lowest confidence that may pass, with the error rate that is certified for it.

    Made by `fit_policy`, a `LabelPlan` or `howsure calibrate`.

    Attributes:
        threshold: On the scale of `Estimate.confidence`. `None` if nothing could be certified.
        max_error: At most this share of the accepted answers is wrong ...
        delta: ... unless the labelled rows were a draw as unlucky as this, or unlike the traffic.
        rows: The number of labelled rows.
        coverage: The share of the rows that the threshold accepts.
        held_out_coverage: The share accepted by thresholds fitted to the other rows.
        raw_ece: The expected calibration error of the raw scores.
        calibrated_ece: That of the calibrated scores, cross-validated.
        calibration: Turns a raw score into the chance of being right.
        shortfall: What to do about it, if nothing could be certified.
        method: The label of the run's method, if it was fitted to a run.
        compared: The methods that shared `delta`, if there were several.
        existing_answers: Whether the rows had answers of their own to be scored, if that is known.
        setup: The model, method, prompts and samples that it holds for, if they are known.
        field: The path of the one field that it certifies, if it is not for whole answers.
    """

    # Unlike a cached property or a private attribute, a slot is not copied, compared or pickled.
    __slots__ = ("_id",)

    threshold: float | None = Field(gt=0, le=1)
    max_error: float = Field(gt=0, lt=1)
    delta: float = Field(gt=0, lt=1)
    rows: int = Field(ge=0)
    coverage: Share
    held_out_coverage: Share | None = Field(default=None, repr=False)
    raw_ece: Share | None = Field(default=None, repr=False)
    calibrated_ece: Share | None = Field(default=None, repr=False)
    calibration: Sigmoid | Isotonic = Field(discriminator="kind", repr=False)
    shortfall: Shortfall | None = Field(default=None, repr=False)
    method: str | None = Field(default=None, repr=False)
    compared: tuple[Contender, ...] = Field(default=(), repr=False)
    existing_answers: bool | None = Field(default=None, repr=False)
    setup: dict[str, Any] | None = Field(default=None, repr=False)
    field: str | None = None

    def __str__(self) -> str:
        if self.field is None:
            return self._promise()
        return (
            f"This policy certifies the field {self.field!r} alone, by its own confidence, and "
            f"says nothing of the other fields. {self._promise()}"
        )

    def _promise(self) -> str:
        target, sure = _percent(self.max_error), _percent(1 - self.delta)
        if self.threshold is not None:
            return (
                f"At a confidence of {as_percent(self.threshold)} or more, about "
                f"{self.coverage:.0%} of the answers pass, and at most {target} of such answers "
                f"are wrong. That holds with {sure} certainty, as long as questions are like "
                f"those from which the {self.rows:,} labelled rows were drawn."
            )
        words = [
            f"No threshold can be certified for {target} error with {sure} certainty from "
            f"{self.rows:,} labelled rows, so this policy accepts nothing."
        ]
        if short := self.shortfall:
            if short.best_error is not None:
                words.append(f"A target of {_percent(short.best_error)} would have passed.")
            words.append(
                f"About {short.more_labels:,} more labelled rows may reach {target}."
                if short.more_labels
                else "More labels of the same kind are unlikely to help."
            )
            if short.more_labels and not short.can_grow:
                words.append(
                    "Adding rows until a fit passes would break the promise, so label them with "
                    "howsure label or a LabelPlan, which allow for that."
                )
        return " ".join(words)

    @property
    def id(self) -> str:
        """A digest of the certificate, which marks the estimates that were judged by it."""
        if (known := getattr(self, "_id", None)) is None:
            # Two tools can come to the very same figures, and their audits must stay apart.
            left_out = () if is_from_inbox(self) else ("setup",)
            known = digest({k: v for k, v in self._written().items() if k not in left_out})
            object.__setattr__(self, "_id", known)
        return known

    def accepts(self, confidence: float | None) -> bool:
        """Say whether a raw confidence passes. `None`, or one not from 0 to 1, never does."""
        if self.threshold is None or confidence is None:
            return False
        # Scores were rounded like this for the fit, so that float noise splits no tie.
        return self.threshold <= round(float(confidence), 12) <= 1

    def calibrate(self, confidence: float) -> float:
        """Return the chance that an answer with this raw confidence is right."""
        if not 0 <= confidence <= 1:
            raise ValueError(f"a confidence is a number from 0 to 1, not {confidence!r}")
        # No answer scores 0, and a fault must not be calibrated upwards.
        return round(self.calibration(float(confidence)), 12) if confidence else 0.0

    def confidence_of(self, estimate: Estimate) -> float:
        """Return the confidence that this policy goes by: the answer's, or that of its field."""
        if self.field is None:
            return estimate.confidence
        return estimate.field_confidence.get(self.field, 0.0)

    def passes(self, estimate: Estimate) -> bool:
        """Say whether a gate would accept an estimate."""
        self._check(estimate)
        return passes(estimate, self)

    def apply(self, estimate: Estimate) -> Estimate:
        """Return an estimate with `calibrated_confidence` and `policy_id` filled in.

        One from another version of a decision model is not vouched for: it gets 0, and no id.
        """
        self._check(estimate)
        if unknown := _other_versions(self, estimate):
            _logger.warning(
                "%s has answered, but the policy was fitted on %s, so it passes no such answer. "
                "Name that version as the model, or fit the policy again",
                ", ".join(sorted(unknown)),
                ", ".join(sorted(_fitted_versions(self))),
            )
            return estimate.model_copy(update={"calibrated_confidence": 0.0, "policy_id": None})
        chance = self.calibrate(self.confidence_of(estimate)) if estimate.is_backed else 0.0
        return estimate.model_copy(update={"calibrated_confidence": chance, "policy_id": self.id})

    def for_any_setup(self) -> Self:
        """Return a copy that refuses no estimator. The certificate does not carry over."""
        return self.model_copy(update={"setup": None})

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the policy as JSON. A reader sees the old file or the new, never a part."""
        target, fields = Path(path).expanduser(), self._written()
        data = {"format_version": FORMAT_VERSION, **fields, "checksum": digest(fields)}
        if target.is_dir():
            raise ValueError(f"{target} is a folder, but a policy is a file")
        with replacing(target) as draft:
            draft.write_text(json.dumps(data, indent=2) + "\n", encoding="utf-8")

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a policy.

        Raises:
            FileNotFoundError: If there is no such file.
            ValueError: If it is no policy, has a newer format, or is damaged or edited.
        """
        source = Path(path).expanduser()
        if not source.is_file():
            raise FileNotFoundError(f"there is no policy file at {source}")
        try:
            data = json.loads(source.read_bytes())
        except (ValueError, RecursionError):
            raise ValueError(f"{source} is damaged or is not a policy: it is not JSON") from None
        version = data.pop("format_version", None) if isinstance(data, dict) else None
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise ValueError(f"{source} has format {version}; upgrade howsure to read it")
        if version != FORMAT_VERSION or "max_error" not in data:
            raise ValueError(f"{source} is not a howsure policy")
        checksum = data.pop("checksum", None)
        try:
            policy = cls.model_validate(data)
        except ValidationError as error:
            first = error.errors()[0]
            field = ".".join(map(str, first["loc"]))
            if first["type"] == "extra_forbidden" and checksum == digest(data):
                raise ValueError(
                    f"{source} has {field}, which this version does not know; upgrade howsure"
                ) from None
            raise ValueError(f"{source} is damaged: {field}: {first['msg']}") from None
        # Only what the file holds, but as typed: a JSON tool may have turned 1.0 into 1.
        if checksum != digest(policy.model_dump(mode="json", exclude_unset=True)):
            raise ValueError(f"{source} is damaged or was edited, so it certifies nothing")
        return policy

    def _check(self, estimate: Estimate) -> None:
        if estimate.is_backed:  # a scorer of the user's names no method of ours
            check_kind(self, tool_calls=estimate.method == METHOD or are_calls(estimate.answer))

    def _written(self) -> dict[str, Any]:
        """Return the fields that a file holds."""
        given = self.model_dump(mode="json", exclude_defaults=True)
        given["calibration"] = {"kind": self.calibration.kind, **given["calibration"]}
        return {
            name: given.get(name, value)
            for name, value in self.model_dump(mode="json").items()
            if name in given or name in _ALWAYS_WRITTEN
        }


def passes(estimate: Estimate, threshold: float | Policy) -> bool:
    """Say whether an estimate reaches a threshold. A confidence of 0 reaches none."""
    if not estimate.is_backed:
        return False
    if isinstance(threshold, Policy):
        is_vouched_for = not _other_versions(threshold, estimate)
        return is_vouched_for and threshold.accepts(threshold.confidence_of(estimate))
    return estimate.confidence > 0 and estimate.confidence >= threshold


def _other_versions(policy: Policy, estimate: Estimate) -> set[str]:
    """Return the versions that answered and are not the policy's. A name such as `latest` moves."""
    if not (policy.setup or {}).get("model"):
        return set()
    answered = versions_of(every_call(estimate.samples, estimate.calls))
    return {version for _, version in answered} - _fitted_versions(policy)


def _fitted_versions(policy: Policy) -> set[str]:
    """Where the rows did not show which versions answered, only the models' own names count."""
    setup = policy.setup or {}
    models = [setup.get("model"), setup.get("judge"), *(setup.get("panel") or {}).values()]
    names = [model["name"] for model in models if isinstance(model, dict) and model.get("decides")]
    return set(setup.get("answered_by") or names)


def is_for_calls(policy: Policy) -> bool:
    """Say whether a policy is known to have been fitted on tool calls."""
    return policy.setup is not None and policy.setup.get("method") == METHOD


def is_from_inbox(policy: Policy) -> bool:
    """Say whether a policy was fitted on what an agent's gate has recorded."""
    return "tool" in (policy.setup or {}).get("agent", ())


def check_kind(policy: Policy | None, *, tool_calls: bool) -> None:
    """Refuse tool calls to a policy that was fitted on answers, and the reverse."""
    if policy and "method" in (policy.setup or ()) and is_for_calls(policy) != tool_calls:
        kinds = ("answers", "tool calls")
        raise ValueError(
            f"the policy was fitted on {kinds[not tool_calls]}, so it cannot vouch for "
            f"{kinds[tool_calls]}: fit one on those"
        )


def _percent(share: float) -> str:
    return f"{100 * share:.6g}%"
