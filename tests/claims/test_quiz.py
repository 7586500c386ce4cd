"""What the embedded model is asked of each sentence."""

import pickle
from dataclasses import asdict
from threading import Lock

import pytest
from langchain_core.callbacks import BaseCallbackHandler

from howsure import create_estimator
from howsure._core.reply_format import FORMAT_KEY
from howsure.nodes.claims.evidence import Passage
from howsure.nodes.claims.excerpts import closest, excerpts_of
from howsure.testing import ScriptedChatModel, verdicts
from tests.claims.shop import GROUNDED, HONEST, UNGROUNDED, after_tool

NOISE = [f"The shop has aisle {number} for the customers." for number in range(40)]


class Forms(BaseCallbackHandler):
    def __init__(self):
        self.forms = []

    def on_chat_model_start(self, serialized, messages, *, metadata, **kwargs):
        self.forms.append(metadata[FORMAT_KEY])


def quizzes(question, script=HONEST, **options):
    seen = Forms()
    estimator = create_estimator(ScriptedChatModel(script), "claims", **options)
    estimator.invoke(question, {"callbacks": [seen]})
    return [[line.quiz() for line in form] for form in seen.forms if form]


def asked(answer, context=("Free.",), question="What do I get?"):
    lines = quizzes({"question": question, "context": list(context), "answer": answer})[0]
    return [queries[0].messages[-1].text for queries, _ in lines]


def outline(quiz):
    return [*(query.value for query in quiz[0]), quiz[1]]


def test_filler_is_an_exception_only_beside_evidence():
    assert outline(quizzes(GROUNDED)[0][2]) == ["supported by 2", "filler", "unsupported"]
    screen, check, *_ = quizzes(UNGROUNDED)
    assert outline(screen[0]) == ["filler", "claim"]
    assert outline(check[0]) == ["supported by 1", "unsupported"]


@pytest.mark.parametrize(
    ("sentence", "wanted"),
    [
        (
            "Kettles are guaranteed and ship free.",
            ["A kettle's guarantee is long.", "We ship free."],
        ),
        ("保証は二年です。", ["この製品の保証期間は二年間です。"]),
        ("Order 9917 has left.", ['{"id": 9917, "state": "sent"}']),
    ],
)
def test_the_closest_evidence_is_found_in_any_script(sentence, wanted):
    passages = [Passage.of(text) for text in (" ".join(NOISE), *wanted)]
    found = [excerpt.text for excerpt in closest(sentence, excerpts_of(passages))]
    assert set(wanted) <= set(found)


def test_a_second_fact_is_not_crowded_out_by_repeats_of_the_first():
    texts = [*(f"Blue kettles boil fast, says test {n}." for n in range(4)), "Returns are free."]
    found = closest(
        "Blue kettles boil fast, and returns cost.", excerpts_of([*map(Passage.of, texts)])
    )
    assert "Returns are free." in [excerpt.text for excerpt in found]


def test_a_sentence_that_means_nothing_alone_is_shown_with_what_it_follows():
    long = "The warranty of the kettle lasts for two whole years."
    first, second, third = asked(f"Yes. {long} It is free.", question="For life?")
    assert 'Said before: "For life?"\nSentence: "Yes."' in first
    assert "Said before" not in second
    assert f'Said before: "{long}"' in third
    table = f"| Item | Note |\n|---|---|\n| Pot | None |\n| Kettle | {long} |"
    assert 'Said before: "| Item | Note |"' in asked(table)[-1]


def test_a_claim_is_shown_whole_and_a_lists_number_is_not_part_of_it():
    code = "```\n" + "x = 1\n" * 900 + "```"
    assert asked(code)[0].count("x = 1") == 900
    assert 'Sentence: "Boil it."' in asked("1. Boil it.\n2. Pour it.")[0]


@pytest.mark.parametrize(
    "answer", ["42. That is all.", "1. That is all.", "3. März ist frei.\n4. März auch."]
)
def test_a_number_that_counts_no_list_is_part_of_the_claim(answer):
    assert f'Sentence: "{answer.splitlines()[0]}"' in asked(answer)[0]


def test_a_row_without_outer_bars_is_shown_with_its_header():
    table = "Item | Note\n---|---\nPot | None\nKettle | It has a warranty of two whole years"
    assert 'Said before: "Item | Note"' in asked(table)[-1]


def test_a_tools_long_arguments_do_not_fill_the_context():
    *question, reply = after_tool("Saved.")
    question[1].tool_calls[0]["args"] = {"text": "word " * 5_000}
    [[(queries, _)]] = quizzes({"question": question, "answer": reply.text}, verdicts())
    assert len(queries[0].messages[-1].text) < 2_200
    assert "Saved." in queries[0].messages[-1].text


def test_a_tracer_can_copy_and_pickle_a_form():
    *question, reply = after_tool("Shipped.", artifact=Lock())
    seen, estimator = Forms(), create_estimator(ScriptedChatModel(verdicts()), "claims")
    estimator.invoke({"question": question, "answer": reply.text}, {"callbacks": [seen]})
    [[line]] = seen.forms
    assert asdict(line)["quiz"]() == pickle.loads(pickle.dumps(line)).quiz() == line.quiz()


@pytest.mark.parametrize(("content", "status"), [("", "success"), ("Denied.", "error")])
def test_a_tool_that_failed_or_found_nothing_is_shown_as_such(content, status):
    *question, reply = after_tool(content, status=status)
    [[(queries, _)]] = quizzes({"question": question, "answer": reply.text}, verdicts())
    kind = "error" if content else "result"
    assert f"the {kind} of the tool call" in queries[0].messages[-1].text


def test_the_wording_can_be_replaced():
    [[(queries, _), *_]] = quizzes(GROUNDED, prompts={"check_one": "A", "screen_one": "B"})
    assert [query.messages[0].text for query in queries] == ["A", "B"]
