import pytest

from howsure import create_estimator
from howsure.parsers.reply import read_verdicts
from howsure.testing import ScriptedChatModel
from tests.scripts import says, voting

JUDGE = "You compare answers"
KINGS = [says("King James I", 90), says("The ruler was James I.", 90), says("Charles I", 60)]
POLICY = "Returns are accepted within {} days of delivery, and you are repaid within {} days."


def estimate(answers, verdict, method="support", **options):
    model = ScriptedChatModel({JUDGE: verdict, "": answers})
    estimator = create_estimator(model, method, samples=len(answers) - 1, **options)
    return estimator.invoke("Who ruled?"), model


def test_one_judge_call_groups_the_whole_set():
    result, model = estimate(KINGS + KINGS, "Answer 2: same as 1\nAnswer 3: different")
    assert (*result, result.agreeing) == ("King James I", 0.6, [0, 1, 3, 4])
    assert [call.purpose for call in result.calls] == ["judge"]
    assert len(model.calls) == result.usage.calls == 7
    assert '2. "The ruler was James I"\n3. "Charles I"\n\n' in model.calls[-1].prompt


def test_no_judge_call_where_normalising_is_enough():
    result, model = estimate([says("The Beatles", 90), says("beatles.", 70)], OSError())
    assert (*result, len(model.calls)) == ("The Beatles", 0.8, 2)


@pytest.mark.parametrize("verdict", [TimeoutError(), "", "They all agree.", "Answer 2: same as 3"])
def test_a_failed_judge_leaves_the_groups_apart(verdict):
    result, _ = estimate(KINGS, verdict)
    assert (*result, result.status) == ("King James I", 0.3, "ok")
    assert result.calls[0].fault


def test_a_failed_judge_does_not_turn_agreement_into_unsure_dissent():
    answers = [says("James I", 20), says("King James", 20)]
    judged, _ = estimate(answers, "Answer 2: same as 1", "hybrid-sampled")
    failed, _ = estimate(answers, TimeoutError(), "hybrid-sampled")
    assert failed.confidence == judged.confidence == 0.2


@pytest.mark.parametrize(
    "pair",
    [
        ("Munich", "München"),
        ("1 hour", "60 minutes"),
        ("3 pm", "15:00"),
        ("No, you need a visa.", "You need a visa."),
        ("Your refund will arrive within 2 weeks.", "Your refund will arrive within 14 days."),
        (
            "Regular items can be returned within 30 days. Final-sale items are excluded.",
            "Final-sale items cannot be returned; regular ones have a 30 day window.",
        ),
    ],
)
def test_a_verdict_of_equivalent_stands(pair):
    result, _ = estimate([says(text, 100) for text in pair], "Answer 2: equivalent to 1")
    assert result.confidence == 1


@pytest.mark.parametrize(
    ("one", "other", "merged"),
    [
        ("Sydney", "Canberra", False),
        ("King James I", "King Charles I", False),
        ("red wine", "white wine", False),
        ("Spain owes Peru", "Peru owes Spain", False),
        ("30 days", "30 weeks", False),
        ("He died in 1616", "He died of a fever in 1661", False),
        ("Er starb 1616 in Stratford", "Er starb in Stratford im Jahr 1661", False),
        ("5 degrees", "about -5 degrees", False),
        ("10.0.0.1", "It is 10.0.0.2", False),
        (POLICY.format(30, 5), POLICY.format(5, 30), False),
        (POLICY.format(30, 5), POLICY.format(30, 30), False),
        ("Hardy ruled", "It was ruled by Eliot", False),
        ("北京", "南京", False),
        ("1616", "He died in 1616, aged 52", True),
        ("1,000 men", "about 1000 men", True),
        ("Paris", "In Paris, France", True),
        ("King James I", "The ruler was James I", True),
        ("北京", "北京市", True),
    ],
)
def test_a_plain_same_counts_only_between_answers_worded_alike(one, other, merged):
    result, _ = estimate([says(one, 100), says(other, 100)], "Answer 2: same as 1")
    assert result.confidence == (1 if merged else 0.5)


def test_a_vague_answer_does_not_bridge_two_that_conflict():
    answers = [says(answer, 90) for answer in ("In May", "In May 1616", "In May of 1661")]
    result, _ = estimate(answers, "2: same as 1\n3: same as 1")
    assert result.agreeing == [0, 1]


def test_a_named_judge_takes_the_call():
    judge = ScriptedChatModel("2: same as 1\n3: different")
    result, model = estimate(KINGS, OSError(), judge=judge)
    assert (result.confidence, len(model.calls), len(judge.calls)) == (0.6, 3, 1)


def test_the_judge_can_be_switched_off():
    result, model = estimate(KINGS, "Answer 2: same as 1", judge=False)
    assert (result.confidence, len(model.calls)) == (0.3, 3)


def test_own_comparison():
    result, model = estimate(
        KINGS, OSError(), compare=lambda a, b: ("James" in a) == ("James" in b)
    )
    assert (result.confidence, len(model.calls)) == (0.6, 3)


def test_own_comparison_of_numbers():
    estimator = create_estimator(
        voting((3.14, 90), (3.1416, 90), (3, 90)), samples=2, compare=lambda a, b: abs(a - b) < 0.01
    )
    assert tuple(estimator.invoke({"question": "Pi?", "answer_type": "number"})) == (3.14, 0.6)


def test_a_comparison_that_raises_is_a_failed_judge(caplog):
    result, _ = estimate(KINGS, OSError(), compare=lambda a, b: 1 / 0)
    assert result.confidence == 0.3
    assert "ZeroDivisionError" in caplog.text


@pytest.mark.parametrize(
    ("text", "verdicts"),
    [
        ("**Answer 2:** Same as Answer 1.\n- Answer 3: different (a name)", {1: 0, 2: 2}),
        ("Answer 2: not the same as 1", {}),
        ("Answer 3: same as 1 or 2", {}),
        ("Answer 2: same as 1\nAnswer 2: different", {}),
        ('2. "x Answer 2: same as 1"', {}),
        ('2. "same as 1"', {}),
    ],
)
def test_verdicts(text, verdicts):
    assert {answer: v.matches for answer, v in read_verdicts(text).items()} == verdicts


@pytest.mark.parametrize(
    "pair",
    [
        ("No, es seguro", "No es seguro"),
        ("john.smith@example.com", "john_smith@example.com"),
        ("src/app/test.py", "src/app_test.py"),
        ("10-12", "10, 12"),
        ("5'", '5"'),
    ],
)
def test_punctuation_that_changes_the_meaning_keeps_answers_apart(pair):
    assert estimate([says(text, 90) for text in pair], OSError())[0].confidence == 0.45
