"""The runs of a release are read, rescored and carried on with no repeated call."""

from pathlib import Path

import pytest

from howsure import Policy, create_estimator, create_gate, fit_policy
from howsure.evals import Run
from tests.released import program
from tests.released.files import each, each_release, read, restore
from tests.released.interface import command
from tests.released.models import received, sampler


@pytest.fixture(autouse=True)
def _runs(release, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in read(release / "runs/facts.json"):
        restore(release / f"runs/{name}.sql", Path(name, "run.sqlite"))


def outcomes(run):
    return {label: program.outcomes(run.results(label)) for label in run.methods}


@each("runs/facts.json")
def test_a_run_makes_only_the_calls_that_it_lacks(release, name, pinned):
    go_on, model = (program.FINISHED | program.UNFINISHED)[name], sampler()
    assert go_on(model, name, dry_run=True).calls == pinned["forecast"]
    run = go_on(model, name)
    assert received(model) == pinned["left"]
    assert bool(model.calls) == (name in program.UNFINISHED)
    assert outcomes(run) == pinned["results"]


@each("runs/facts.json", only=program.FINISHED)
def test_a_finished_run_opens_with_its_results(release, name, pinned):
    assert outcomes(Run.open(name)) == pinned["results"]


@each("runs/facts.json", only=program.FINISHED)
def test_rescoring_finds_every_stored_reply(release, name, pinned):
    assert outcomes(Run.open(name).save_rescored("again")) == pinned["results"]


@each_release
def test_a_run_is_rescored_with_another_method(release):
    results = Run.open("cities").rescore("self-consistency", samples=1)
    assert [tuple(result.estimate) for result in results] == [("Lima", 1)] * 4


@each("runs/facts.json", only=["sums", "cities-stopped", "panel", "claims", "chain", "calls"])
def test_a_run_is_reported(release, name, pinned, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    table, page = command("report", name), Path(name, "report.html").read_text("utf-8")
    assert [m for m in Run.open(name).methods if m not in table or m not in page] == []


@each_release
def test_calibrating_again_gives_the_same_policy(release):
    released = Policy.load(release / "policies/chosen.json")
    policy = fit_policy("sums", max_error=released.max_error, delta=released.delta)
    assert (policy.threshold, policy.method) == (released.threshold, released.method)
    assert policy.compared == released.compared != ()


@each("policies/facts.json", only=["panel", "tokens", "claims", "chain", "calls"])
def test_a_run_still_gives_a_policy_for_its_estimator(release, name, pinned):
    released = Policy.load(release / f"policies/{name}.json")
    policy = fit_policy(name, max_error=0.7, delta=0.4, method=released.method)
    assert (policy.threshold, policy.rows) == (released.threshold, released.rows)
    gate = create_gate(program.ESTIMATORS[name](), policy=policy)
    assert gate.invoke(program.question_for(name))["outcome"] == "accepted"


@each_release
def test_a_policy_from_a_run_with_shots_fits_the_estimator_that_the_run_describes(release):
    run = Run.open("cities")
    policy = fit_policy(run, max_error=0.7, delta=0.4, method="hybrid:samples=1")
    estimator = create_estimator(sampler(), **run.setup(policy.method))
    assert create_gate(estimator, policy=policy).invoke("Which city?")["outcome"] == "accepted"


@each_release
def test_an_unfinished_run_is_not_calibrated(release):
    with pytest.raises(ValueError, match="finish"):
        fit_policy("cities-stopped")
