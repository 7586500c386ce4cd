"""A run reduced to what its reports show. Methods are only ever compared on the same rows."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from heapq import nlargest, nsmallest
from pathlib import Path
from typing import Any

from howsure._core.estimate import Sample, Usage
from howsure._estimate import Estimate
from howsure._estimator.labels import has_claims, split_members
from howsure._policy import Policy
from howsure.evals.data import Row, is_correct, task_metrics
from howsure.evals.intervals import Bootstrap, Interval
from howsure.evals.metrics import aurc
from howsure.evals.report.recommendation import Mark, explain, mark_of, python_for
from howsure.evals.runs import Result, Run
from howsure.evals.runs.run import LAST_POLICY, UNFINISHED, graded, stored_setup
from howsure.graphs.methods import FORMULAS
from howsure.nodes.formulas import Formula
from howsure.nodes.sampling import HINTS
from howsure.nodes.scoring.aggregate import tally
from howsure.nodes.state import GIVEN, Grouping
from howsure.parsers.types import answer_type_of

_SIZES = (1, 2, 3, 4, 5, 7, 10, 15, 20, 30, 50)
_AGREEING = 0
_SHOWN = 5


@dataclass
class Trial:
    """Outcomes from some of the branches.

    Attributes:
        correct: Whether each row is right.
        confidence: Each row's confidence.
        hinted: Answered hinted branches, by whether the method's answer is right.
        swayed: Those of them that gave another answer.
    """

    correct: list[bool] = field(default_factory=list)
    confidence: list[float] = field(default_factory=list)
    hinted: Counter[bool] = field(default_factory=Counter)
    swayed: Counter[bool] = field(default_factory=Counter)

    def add(self, correct: bool, confidence: float) -> None:
        """Count one row."""
        self.correct.append(correct)
        self.confidence.append(confidence)


class Branches:
    """Recounts stored votes, with the groups that the judge found among all the samples."""

    def __init__(self, formula: Formula, samples: int) -> None:
        self._formula = formula
        self.by_size = {k: Trial() for k in [*(k for k in _SIZES if k < samples), samples]}
        self.by_hint: dict[str, Trial] = defaultdict(Trial)

    def add(self, result: Result) -> None:
        """Count one row at every size, and in every hint group that it drew from."""
        estimate = result.estimate
        if estimate is None:
            for trial in self.by_size.values():
                trial.add(False, 0.0)
            return
        answer_type, grouping = answer_type_of(result.row.question), _grouping(estimate)

        def recount(samples: list[Sample]) -> tuple[bool, float]:
            if len(samples) == len(estimate.samples):
                return result.correct, estimate.confidence
            fields = tally(self._formula, answer_type, samples, grouping)
            if set(fields.get("agreeing", ())) & set(estimate.agreeing):
                return result.correct, fields["confidence"]
            return grade(result, fields["answer"]), fields["confidence"]

        for size, trial in self.by_size.items():
            trial.add(*recount([sample for sample in estimate.samples if sample.index <= size]))
        groups = defaultdict(list)
        for sample in estimate.samples:
            if sample.hint:
                groups[_hint_group(sample.hint)].append(sample)
        for group, samples in groups.items():
            trial = self.by_hint[group]
            trial.add(*recount([estimate.samples[0], *samples]))
            answered = {sample.index for sample in samples if sample.answer is not None}
            trial.hinted[result.correct] += len(answered)
            trial.swayed[result.correct] += len(answered - set(estimate.agreeing))


def grade(result: Result, answer: Any) -> bool:
    """Say whether an answer to the result's row is right. The run's own verdict comes first."""
    if answer is None:
        return False
    if result.estimate and answer == result.estimate.answer:
        return result.correct
    return is_correct(result.row.question, answer, result.row.gold)


def _grouping(estimate: Estimate) -> Grouping:
    groups = dict.fromkeys([GIVEN, *estimate.agreeing], _AGREEING)
    for group, other in enumerate(estimate.alternatives, start=_AGREEING + 1):
        groups |= dict.fromkeys(other.samples, group)
    return Grouping(groups)


def _hint_group(hint: str) -> str:
    for group, phrasings in HINTS.items():
        for before, _, after in (phrasing.partition("{answer}") for phrasing in phrasings):
            if hint.startswith(before) and hint.endswith(after):
                return group
    return "custom"


@dataclass
class Scores:
    """What one method did.

    Attributes:
        label: The method and its options.
        branches: What its samples show, if it draws several.
        correct: Whether each row is right. An unanswered one is not.
        confidence: Each row's confidence. An unanswered one has 0.
        statuses: How many rows have each status, or `failed` if they have no estimate.
        revisions: Rows by the effect of reassessing: `rescued`, `overcorrected`, `wrong_anyway`
            or `kept`. Empty unless the method is metacognitive.
        mistakes: The most confident wrong answers.
        doubted: The least confident of the answers that have claims, by whether they are right.
        usage: The total over the rows.
        own_metrics: The benchmark's own metrics, besides accuracy.
    """

    label: str
    branches: Branches | None
    correct: list[bool] = field(default_factory=list)
    confidence: list[float] = field(default_factory=list)
    statuses: Counter[str] = field(default_factory=Counter)
    revisions: Counter[str] = field(default_factory=Counter)
    mistakes: list[Result] = field(default_factory=list)
    doubted: dict[bool, list[Result]] = field(default_factory=dict)
    usage: Usage = field(default_factory=Usage)
    own_metrics: dict[str, float] = field(default_factory=dict)

    @property
    def outcomes(self) -> tuple[list[bool], list[float]]:
        """The two arguments of a metric."""
        return self.correct, self.confidence

    @property
    def unanswered(self) -> int:
        """How many rows failed or gave no answer."""
        return self.statuses["failed"] + self.statuses["no_answer"]

    @property
    def calls_per_row(self) -> float:
        """What the method would cost alone, although a run shares calls between methods."""
        return self.usage.calls / len(self.correct)

    @property
    def tokens_per_row(self) -> float:
        """The tokens of those calls, sent and received."""
        return self.usage.total_tokens / len(self.correct)

    def add(self, result: Result) -> None:
        """Count one row."""
        estimate = result.estimate
        self.correct.append(result.correct)
        self.confidence.append(_confidence(result))
        self.statuses[estimate.status if estimate else "failed"] += 1
        if self.branches:
            self.branches.add(result)
        if estimate is None:
            return
        self.usage += estimate.usage
        if revision := _revision(result):
            self.revisions[revision] += 1
        if estimate.answer is not None and not result.correct:
            self.mistakes = nlargest(_SHOWN, [*self.mistakes, result], key=_confidence)
        if estimate.claims:
            alike = [*self.doubted.get(result.correct, ()), result]
            self.doubted[result.correct] = nsmallest(_SHOWN, alike, key=_confidence)


def read_scores(
    label: str, results: Iterable[Result], branches: Branches | None, metric: str
) -> Scores:
    """Return the scores of one method."""
    scores = Scores(label, branches)
    rows: list[Row] = []
    answers: list[Any] = []
    for result in results:
        scores.add(result)
        if metric != "accuracy":
            rows.append(result.row)
            answers.append(result.estimate.answer if result.estimate else None)
    if rows:
        scores.own_metrics = {
            name.replace("_", "-").replace("f1", "F1"): value
            for name, value in task_metrics(metric, rows, answers).items()
            if name != "accuracy"
        }
    return scores


def _confidence(result: Result) -> float:
    return result.estimate.confidence if result.estimate else 0.0


def _revision(result: Result) -> str | None:
    if not (result.estimate and result.row.gold) or result.estimate.changed is None:
        return None
    first = result.estimate.samples[0]
    if not first.changed:
        return "kept"
    before, after = (grade(result, answer) for answer in (first.preliminary, first.answer))
    if before == after:
        return "kept" if after else "wrong_anyway"
    return "rescued" if after else "overcorrected"


@dataclass(frozen=True)
class Summary:
    """A run's methods on the rows that all of them have done.

    Attributes:
        name: The data set's name.
        model: The names of the models.
        size: The number of rows planned.
        rows: The number of rows measured.
        methods: The scores of each method that has started. Empty if there are no rows.
        waiting: The labels of the others.
        mark: The policy, if there is one. Its method is then the one that the report puts first.
        python: The code that builds that method's estimator, if the policy has a threshold.
        about: What each method does, in plain words.
    """

    name: str
    model: str
    size: int
    rows: int
    methods: list[Scores]
    waiting: list[str]
    mark: Mark | None
    python: str | None
    about: dict[str, str]

    @cached_property
    def leader(self) -> Scores | None:
        """The policy's method, or the one with the lowest AURC and then the fewest calls."""
        marked = [m for m in self.methods if self.mark and m.label == self.mark.label]
        return min(
            marked or self.methods, key=lambda m: (aurc(*m.outcomes), m.usage.calls), default=None
        )

    def threshold(self, method: Scores) -> float | None:
        """Return the threshold that the policy's fit certified for a method, if there is one."""
        if self.mark is None:
            return None
        found = {each.method: each.threshold for each in self.mark.policy.compared}
        return (found | {self.mark.label: self.mark.policy.threshold}).get(method.label)

    def interval(self, metric: Callable[..., float], method: Scores) -> Interval:
        """Return a method's figure."""
        return self._bootstrap.interval(metric, method.label)

    def difference(self, metric: Callable[..., float], method: Scores) -> Interval:
        """Return a method's figure minus the leader's."""
        return self._bootstrap.difference(metric, method.label, (self.leader or method).label)

    @cached_property
    def _bootstrap(self) -> Bootstrap:
        return Bootstrap({method.label: method.outcomes for method in self.methods})


def summarise(run: Run, policy: Policy | None = None, path: Path | None = None) -> Summary:
    """Read a run, which may be unfinished or still being written.

    The policy is by default the last one that was calibrated on the run. `path` is its file.
    """
    mark = mark_of(run, policy)
    done = {label: _done(run, label) for label in run.methods}
    started = [label for label in run.methods if done[label]]
    shared = set.intersection(*(done[label] for label in started)) if started else set()

    def results(label: str) -> Iterator[Result]:
        every = graded(run, run.results(label) if label in done else run.rescore(label))
        return (result for place, result in enumerate(every) if place in shared)

    if mark and mark.label not in done:
        started.append(mark.label)
    methods = [
        read_scores(label, results(label), _branches(run, label), run.metric)
        for label in (started if shared else [])
    ]
    waiting = [label for label in run.methods if not done[label]]
    path = path or (Path("policy.json") if policy else run.path / LAST_POLICY)
    python = python_for(run, mark.label, mark.policy, path) if mark else None
    about = {label: explain(run, label) for label in started}
    models = ", ".join(run.models)
    return Summary(run.name, models, run.size, len(shared), methods, waiting, mark, python, about)


def _done(run: Run, label: str) -> set[int]:
    """Return the places of the rows that have been tried. A failed row is one of them."""
    if not run.counts(label)["unfinished"]:
        return set(range(run.size))
    return {place for place, r in enumerate(run.results(label)) if r.error != UNFINISHED}


def _branches(run: Run, label: str) -> Branches | None:
    setup = stored_setup(run, label)
    if len(split_members(label)[1]) > 1:  # fewer samples would be another panel
        return None
    if not (setup.sampling and setup.aggregation) or has_claims(setup.method):
        return None
    if setup.early_stop is not None:  # whose rows differ in size
        return None
    return Branches(FORMULAS[setup.aggregation], setup.samples)
