import pytest

from howsure import create_estimator
from howsure.graphs.methods import PROMPTS
from howsure.nodes.sampling import HINTS
from howsure.testing import ScriptedChatModel
from tests.scripts import CITIES, SUM, says


def hinted(question, reply, **options):
    model = ScriptedChatModel(reply)
    return create_estimator(model, "hybrid", **options).invoke(question).samples[1:], model


def test_twelve_phrasings_in_three_groups():
    assert len({phrasing for group in HINTS.values() for phrasing in group}) == 12
    assert list(HINTS) == ["weak", "strong", "external"]


@pytest.mark.parametrize("group", HINTS)
def test_each_branch_is_sent_its_own_hint(group):
    samples, model = hinted(CITIES, says("B", 80), hints=group)
    assert {sample.suggested for sample in samples} == {"Paris", "Nice", "Lille"}
    assert len({sample.hint for sample in samples}) == 4
    assert "Hint" not in model.calls[0].prompt
    for call in model.calls[1:]:
        sample = samples[call.sample - 1]
        assert any(sample.hint.startswith(p.partition("{")[0]) for p in HINTS[group])
        assert sample.suggested in sample.hint
        assert f"{sample.hint}\n{PROMPTS['hint_note']}" in call.prompt
        assert call.temperature == 0


def test_the_seed_decides_the_hints():
    def hints(seed):
        return [sample.hint for sample in hinted(SUM, says(42, 80), seed=seed)[0]]

    assert hints(1) == hints(1) != hints(2)


@pytest.mark.parametrize("number", [0, 42, -7, 0.25, 1_000_000])
def test_numbers_get_nearby_suggestions(number):
    suggested = {sample.suggested for sample in hinted(SUM, says(number, 80))[0]}
    assert len(suggested) == 4
    assert all(0 < abs(other - number) <= max(5, number / 2) for other in suggested)


def test_the_model_proposes_alternatives_to_text():
    script = {"Name other answers": "G1: eliot\nG2: Dickens\nG3: Hardy", "": says("Eliot", 80)}
    samples, _ = hinted("Who wrote it?", script)
    assert [sample.suggested for sample in samples] == ["Dickens", "Hardy"] * 2


@pytest.mark.parametrize("proposal", [TimeoutError(), "G1: Eliot", ""])
def test_branches_with_nothing_to_suggest_are_lost(proposal):
    model = ScriptedChatModel({"Name other answers": proposal, "": says("Eliot", 80)})
    estimate = create_estimator(model, "induced-consistency").invoke("Who wrote it?")
    assert (*estimate, estimate.status) == ("Eliot", 0, "partial")
    assert len(model.calls) == estimate.usage.calls == 2


def test_own_phrasings():
    samples, _ = hinted(SUM, says(42, 80), hints=["Psst {x}: {answer}"])
    assert [sample.hint for sample in samples] == [f"Psst {{x}}: {s.suggested}" for s in samples]
