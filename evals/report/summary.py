"""A run reduced to what its reports show. Methods are only ever compared on the same rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from howsure._estimator.labels import has_claims, split_members
from howsure._policy import Policy
from howsure.evals.intervals import Bootstrap, Interval
from howsure.evals.metrics import aurc
from howsure.evals.report.recommendation import Mark, explain, mark_of, python_for
from howsure.evals.report.scores import Branches, Scores, read_scores
from howsure.evals.runs import Result, Run
from howsure.evals.runs.run import LAST_POLICY, UNFINISHED, graded, stored_setup
from howsure.graphs.methods import FORMULAS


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
