"""The estimates, policies and pickles of a release open whole."""

import json
import pickle

import pytest

from howsure import Estimate, Inbox, Policy, create_estimator, create_gate
from howsure.evals import watch
from tests.released import program
from tests.released.files import (
    each,
    each_file,
    each_release,
    read,
    restore,
    within,
)
from tests.released.models import Invoice, panel, sampler


@each_file("estimates/*.json")
def test_an_estimate_loses_nothing(path):
    stored = read(path)
    assert within(json.loads(Estimate.from_json(path.read_bytes()).to_json()), stored) == stored


@each_release
def test_a_pydantic_answer_comes_back_as_its_class(release):
    answer, confidence = Estimate.from_json(
        (release / "estimates/record.json").read_bytes(), Invoice
    )
    assert (answer, confidence) == (Invoice(customer="Acme", total=12), pytest.approx(0.6))


@each("policies/facts.json")
def test_a_policy_keeps_its_id_also_when_saved_again(release, name, pinned, tmp_path):
    path, again = release / f"policies/{name}.json", tmp_path / "policy.json"
    policy = Policy.load(path)
    policy.save(again)
    assert policy.id == Policy.load(again).id == policy.for_any_setup().id == pinned["id"]
    assert read(again) == read(path)
    assert policy.calibrate(0.3) == pinned["chance"]


@each("policies/facts.json")
def test_a_policy_keeps_its_audits(release, name, pinned, tmp_path):
    inbox = Inbox(restore(release / "inbox.sql", tmp_path / "inbox.db"), queue="audits")
    found = watch(inbox, Policy.load(release / f"policies/{name}.json"))
    assert (found.audited, found.undecided) == (pinned["audited"], 0)


@each("policies/facts.json")
def test_a_policy_fits_its_estimator(release, name, pinned, tmp_path):
    policy = Policy.load(release / f"policies/{name}.json")
    inbox = Inbox(restore(release / "inbox.sql", tmp_path / "inbox.db"), queue="audits")
    estimator = program.ESTIMATORS[name]()
    gate = create_gate(estimator, policy=policy, inbox=inbox, audit_rate=1, on_low="abstain")
    if name != "openai":
        result = gate.invoke(program.question_for(name))
        assert result["outcome"] == ("accepted" if pinned["audited"] else "abstained")
    found = watch(inbox, policy)
    assert found.audited == found.undecided == pinned["audited"]


def estimator(method="support", **options):
    return lambda: create_estimator(sampler(), method, **options)


# For some policies: an estimator that is nearly theirs, and the difference that has to be named.
OTHERS = {
    "judge": (estimator(samples=1), "judge"),
    "compare": (estimator(samples=1, compare=max), "compare"),
    "early-stop": (estimator(samples=2), "early_stop"),
    "hinted": (estimator("hybrid", samples=1), "prompts"),
    "openai": (estimator(), "model name"),
    "panel": (lambda: create_estimator(panel(sampler())[::-1]), ".*second"),
    "panel-text": (lambda: create_estimator(panel(sampler()), samples=5), "samples"),
    "tokens": (estimator("reasoned-probability"), "method"),
    "claims": (estimator("claims", aggregation="probability"), "aggregation"),
    "claims-sampled": (estimator("claims", samples=3), "samples"),
    "claims-verified": (estimator("claims", verify=max), ".*verify"),
    "chain": (lambda: program.chain(sampler(), "Read the bill."), ".*(prompt|chain)"),
    "field": (lambda: program.chain(sampler(model_name="other")), ".*other"),
    "fields": (lambda: program.chain(sampler()), ".*fields"),
    "calls": (estimator(samples=3), "samples"),
    "version": (estimator("cot", version="2026-04"), "version"),
}


@each("policies/facts.json", only=OTHERS)
def test_a_policy_still_refuses_another_estimator(release, name, pinned):
    policy, (other, difference) = Policy.load(release / f"policies/{name}.json"), OTHERS[name]
    with pytest.raises(ValueError, match=f"another set-up: {difference}"):
        create_gate(other(), policy=policy)


@each("policies/facts.json", only=["field"])
def test_a_policy_for_one_field_goes_by_that_field(release, name, pinned):
    policy = Policy.load(release / "policies/field.json")
    gate = create_gate(program.ESTIMATORS[name](), policy=policy, on_low="abstain")
    assert (policy.field, policy.threshold) == ("total", 1)
    result = gate.invoke(program.question_for(name))
    assert (result["outcome"], result["answer"].total) == ("accepted", 12)


@each_release
def test_pickles_come_back_as_the_same_classes(release):
    pickles = {p.stem: pickle.loads(p.read_bytes()) for p in release.glob("pickles/*.pickle")}
    expected = program.keepsakes(release)
    assert pickles == expected
    assert pickles["policy"].id == expected["policy"].id
