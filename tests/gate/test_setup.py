"""The record of a set-up, as it is stored today and as the releases stored it."""

import json
from dataclasses import dataclass, replace

import pytest
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnableLambda

from howsure import Policy, create_estimator, create_gate, fit_policy, with_confidence
from howsure._estimator.setup import Setup, setup_of
from howsure.testing import ScriptedChatModel
from tests.released.files import RELEASES, read

MODEL = ScriptedChatModel(["Answer: A"])
ESTIMATOR = create_estimator([MODEL, MODEL.with_fallbacks([MODEL])], "cot")
STORED = {
    f"{release.name}-{path.stem}": setup
    for release in RELEASES
    for path in sorted(release.glob("policies/*.json"))
    if (setup := read(path).get("setup"))
}


@dataclass(frozen=True, kw_only=True)
class Later(Setup):
    critic: str | None = None


@pytest.fixture(scope="module")
def policy():
    return fit_policy([True, False], [0.9, 0.1], estimator=ESTIMATOR)


@pytest.mark.parametrize("name", STORED)
def test_a_released_setup_is_converted_once(name):
    setup = Setup.load(STORED[name])
    text = json.dumps(setup.dump())
    assert "added since" not in text
    assert Setup.load(json.loads(text)) == setup
    assert setup.differences(setup) == []
    assert setup.differences(replace(setup, method="other", version="other")) != []


def test_a_new_policy_records_a_version_and_no_note_on_releases(policy, tmp_path):
    policy.save(path := tmp_path / "policy.json")
    assert "since" not in path.read_text()
    assert read(path)["setup"]["format_version"] == 2
    assert Setup.load(Policy.load(path).setup) == setup_of(ESTIMATOR)


def test_a_new_field_is_stored_and_compared_only_once_it_is_set(policy):
    old = Later.load(policy.setup)
    new = replace(old, critic="strict")
    assert old.dump() == policy.setup
    assert Later.load(new.dump()) == new
    assert old.differences(new) == ["critic was None and is now 'strict'"]


@pytest.mark.parametrize("change", [{"critic": "strict"}, {"format_version": 3}])
def test_what_a_later_release_recorded_is_not_passed_over(policy, change):
    later = policy.model_copy(update={"setup": policy.setup | change})
    with pytest.raises(ValueError, match="upgrade howsure"):
        create_gate(ESTIMATOR, policy=later)


def test_a_partial_setup_checks_only_what_it_knows():
    new = fit_policy([True, False], [0.9, 0.1], version="a")
    for policy in (new, new.model_copy(update={"setup": {"version": "a"}})):
        create_gate(create_estimator(MODEL, version="a"), policy=policy, on_low="flag")
        with pytest.raises(ValueError, match=r"set-up: version was 'a' and is now None\. "):
            create_gate(create_estimator(MODEL), policy=policy)


def test_a_scorer_that_is_not_ours_has_no_setup():
    assert setup_of(RunnableLambda(ESTIMATOR.invoke)) is None


@pytest.mark.parametrize(
    "source",
    [
        "def same(a, b, *, within={}): return abs(a - b) < within",
        "def same(a, b): return a == b or a in {{{}, 7, 8}}",
        "class Close:\n def __call__(self, a, b): return abs(a - b) < {}\nsame = Close()",
        "class Close:\n def __call__(self, a, b, most={}): return a - b < most\nsame = Close()",
    ],
)
def test_a_policy_refuses_a_function_with_another_constant(source):
    def comparing(constant):
        exec(source.format(constant), names := {})
        return create_estimator(MODEL, compare=names["same"])

    policy = fit_policy([True, False], [0.9, 0.1], estimator=comparing(1))
    create_gate(comparing(1), policy=policy, on_low="flag")
    with pytest.raises(ValueError, match="another set-up: compare"):
        create_gate(comparing(5), policy=policy, on_low="flag")


def test_a_chain_with_a_function_keeps_the_policy_that_a_release_fitted():
    def ending_in(body):
        exec(f"def shout(reply): return {body}", names := {})
        prompt = ChatPromptTemplate.from_template("Which team? {text}")
        return with_confidence(prompt | MODEL | names["shout"])

    new = fit_policy([True, False], [0.9, 0.1], estimator=ending_in("reply.text.upper()"))
    model = new.setup["model"] | {"prompt, schema or steps": "5cbc14c3cb032849"}  # as in 0.2
    released = new.model_copy(update={"setup": new.setup | {"model": model}})
    create_gate(ending_in("reply.text.upper()"), policy=released, on_low="flag")
    for policy, body in [(released, "reply.text.lower()"), (new, "reply.text.upper() + reply")]:
        with pytest.raises(ValueError, match="another set-up: model prompt, schema or steps"):
            create_gate(ending_in(body), policy=policy, on_low="flag")
