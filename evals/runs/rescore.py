"""Score stored replies again, through the graph that a live run uses."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from typing import Any

from howsure._core.functions import Absent
from howsure._estimator.estimator import Estimator
from howsure._estimator.labels import parse, partition
from howsure._estimator.setup import Setup, describe_rules
from howsure._model.caller import Offline
from howsure.evals.data import Row
from howsure.evals.runs.exemplars import with_exemplars
from howsure.evals.runs.forecast import INCIDENTAL
from howsure.evals.runs.grades import with_grade
from howsure.evals.runs.models import RunModels, as_asked
from howsure.evals.runs.recording import NotStoredError, Recorded, RowCalls
from howsure.evals.runs.store import RunStore, Stored
from howsure.graphs.methods import METHODS, Preset
from howsure.graphs.parts import Assembly
from howsure.nodes.node import ask


def write_rescored(source: RunStore, target: RunStore, replays: Mapping[str, "Replay"]) -> None:
    """Make a run of some methods from another run's replies."""
    facts = source.facts()
    with target.transaction():
        target.clear()
        target.copy_from(source)
        setups = {label: as_asked(facts, label, replay.setup) for label, replay in replays.items()}
        target.put_facts(**facts | {"methods": setups})
        for position in range(facts["data"]["size"]):
            row = source.row(position)
            for label, replay in replays.items():
                if result := replay.row(row, position, source):
                    target.put_result(position, label, result)


def replaying(
    facts: Mapping[str, Any], label: str, setup: Setup, rules: Mapping[str, Any] | None = None
) -> Assembly:
    """Return a set-up with a run's stored replies in the place of its models."""
    models, judge = RunModels.of(facts), facts["judge"]
    members = [Recorded(Offline(m.description), models.key(m)) for m in models.members_of(label)]
    method = with_exemplars(facts, setup).build(rules)
    return Assembly.of(method, members, judge and Recorded(Offline(judge)))


class Replay:
    """One method, applied to the replies that a run's methods drew."""

    def __init__(
        self,
        facts: Mapping[str, Any],
        label: str,
        samples: int | None,
        rules: Mapping[str, Any] | None = None,
    ) -> None:
        self._label = label
        self._setups: dict[str, Setup] = facts["methods"]
        setup = _setup(facts, label)
        if samples is not None:
            setup = replace(setup, samples=samples, prompts=None)
        self.setup = setup.with_rules(describe_rules(rules)) if rules else setup
        assembly = replaying(facts, label, self.setup, rules)
        self._estimator = Estimator(assembly)
        self._needs = assembly.method.planned_calls()
        self._matching = assembly.method.comparison.matching
        verify = self.setup.arguments(rules).get("verify")
        self._is_whole = self._matching.is_whole and not isinstance(verify, Absent)
        # Another method may have stopped early at any point, so its calls cannot be counted on.
        self._plans = {
            name: other.outline().planned_calls()
            for name, other in self._setups.items()
            if other.early_stop is None or replace(other, prompts=setup.prompts) == setup
        }
        sizes = [(other.sampling, other.samples) for other in self._setups.values()]
        self._has_equal_size = (setup.sampling, setup.samples) in sizes
        if lacking := self._needs - self._drawn(self._setups):
            raise ValueError(
                f"cannot rescore {label!r}: it needs calls that were never made ({len(lacking)} "
                f"of its {len(self._needs)} for each row). The run has {', '.join(self._setups)}"
            )

    def row(self, row: Row, position: int, store: RunStore) -> Stored | None:
        """Return a row's result, or `None` if the run has not drawn its samples yet."""
        if not self._is_whole:
            raise ValueError(
                f"cannot rescore {self._label!r}: a run does not store your functions. Give "
                f"{' and '.join(self.setup.rules)} to rescore again"
            )
        results = store.results(position)
        if not self._needs <= self._drawn(results):
            return None
        row_calls = RowCalls(position, store.calls(position))
        try:
            estimate = self._estimator.invoke(row.question, row_calls.config)
        except NotStoredError:
            estimate = None
        error = next((result.error for result in results.values() if result.error), None)
        # A model is asked for up to three hints in one call, so fewer samples make another call.
        lacks_hints = "plan_hints" in row_calls.missing and not self._has_equal_size
        if lacks_hints and error is None:
            raise ValueError(
                f"cannot rescore {self._label!r}: the hints of row {position + 1} were proposed "
                "by the model for another number of samples"
            )
        if estimate is None and error is None:
            raise ValueError(
                f"cannot rescore {self._label!r}: row {position + 1} has no reply to its prompts. "
                "The run was made with others, or by a version of howsure that words them otherwise"
            )
        is_lost = error and not set(row_calls.missing) <= set(INCIDENTAL)
        if estimate is None or (is_lost and estimate.answer is None):
            return Stored(None, error, False)
        text = ask(with_grade(row, estimate, self._matching))
        return Stored(text, None, done=not row_calls.missing)

    def _drawn(self, labels: Iterable[str]) -> set[Hashable]:
        """Return the calls that these methods are sure to have made."""
        return {call for label in labels for call in self._plans.get(label, ())}


def _setup(facts: Mapping[str, Any], label: str) -> Setup:
    """Return a label's stored set-up, or else the one that it would have had in this run."""
    stored: dict[str, Setup] = facts["methods"]
    if label in stored:
        return stored[label]
    models, (method, at, names) = RunModels.of(facts), partition(label)
    base, _, last = method.rpartition(":")
    # `support:samples=3` changes the stored `support`, and keeps the options that it was run
    # with. The run's shared options are only those of its last command.
    if last.partition("=")[0] in ("samples", "early_stop"):
        option = parse(f"support:{last}")[1]  # the base may be a chain
        based_on = _setup(facts, models.find(base + at + names) if at else base)
        return replace(based_on, prompts=None, **option)
    shared = facts["options"] | {"early_stop": None}
    if METHODS[parse(label)[0]].sampling is None:
        shared = {option: value for option, value in shared.items() if option not in Preset._fields}
    return models.setups([label], shared, {})[label].with_rules(facts.get("rules", {}))
