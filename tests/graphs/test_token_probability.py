import asyncio
import logging
import math
from itertools import pairwise
from random import Random

import pytest
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from pydantic import BaseModel, Field

from howsure import Estimate, create_estimator, create_gate
from howsure.nodes.formulas import LOG_ODDS, Vote
from howsure.parsers import parse_reply
from howsure.testing import ScriptedChatModel, tool_call, with_probabilities

CITY = {"question": "The capital of Peru?", "choices": ["Oslo", "Lima", "Rome", "Bern"]}
MANY = {"question": "Which?", "choices": [f"item {n}" for n in range(100)]}
YES_NO = {"question": "Is it?", "answer_type": "boolean"}
NUMBER = {"question": "How many?", "answer_type": "number"}
TEXT = {"question": "Who wrote it?"}
NOISE = 0.01  # the probability of a token that is no part of the answer


def weigh(question, *tokens, method="token-probability", **options):
    reply = tokens[0] if isinstance(tokens[0], AIMessage) else with_probabilities(*tokens)
    return create_estimator(ScriptedChatModel(reply), method, **options).invoke(question)


def raw(text, *entries):
    return AIMessage(text, response_metadata={"logprobs": {"content": list(entries)}})


def says(answer, probability):
    return with_probabilities("Answer: ", {answer: probability})


def squash(*terms):
    return pytest.approx(1 / (1 + math.exp(-sum(terms) / len(terms) / 4)))


def odds(p):
    return math.log(p / (1 - p))


@pytest.mark.parametrize(
    ("question", "tokens", "answer", "probability"),
    [
        (CITY, [{"B": 0.9}], "Lima", 0.9),
        (CITY, [{"Answer": NOISE}, ":", {" B": 0.9}, {".": NOISE}, {" Lima": NOISE}], "Lima", 0.9),
        (CITY, ["Answer:", {" A": 0.7}], "Oslo", 0.7),
        (CITY, ["Answer:", {" Li": 0.8}, {"ma": 0.5}], "Lima", 0.4),
        (CITY, ["**Answer:**", {" **": NOISE}, {"B": 0.9}, {"**": NOISE}, ". Lima"], "Lima", 0.9),
        (CITY, ["Answer", {": (B": 0.6}, {")": NOISE}], "Lima", 0.6),
        (CITY, [{"B": NOISE}, " is likely.\nAnswer:", {" B": 0.8}], "Lima", 0.8),
        (CITY, ["Answer:", {" B": 0.8}, "\nExplanation:", {" B": NOISE}, " it is."], "Lima", 0.8),
        (CITY, ["<think>Answer:", {" B": NOISE}, "</think>", {"B": 0.8}], "Lima", 0.8),
        (CITY, ['{"answer": "', {"B": 0.8}, '", "why": "', {"B": NOISE}, '"}'], "Lima", 0.8),
        (CITY, ["<answer>", {"B": 0.8}, "</answer>"], "Lima", 0.8),
        (CITY, ["Answer:", {" B": 0.7}, "\nConfidence: 99%"], "Lima", 0.7),
        (CITY, ["Answer:", {" B": 0.5, "B": 0.2, " Lima": 0.1, " Li": 0.1}], "Lima", 0.8),
        (CITY, ["Answer:", {" **": 0.6, " C": 0.4}, {"B": 0.9}, "**"], "Lima", 0.54),
        (CITY, ["Answer:", {" $\\": 0.6, " C": 0.4}, "boxed{", {"B": 0.9}, "}$"], "Lima", 0.54),
        (CITY, ["Answer:", {" B": 0.5}, "\n\nFinal answer:", " B"], "Lima", 0.5),
        (CITY, ["Answer:", " B", "\nAnswer:", {" Lima": 0.5}], "Lima", 0.5),
        (CITY, [{"B": 0.5}, "\n\nAnswer:", " B"], "Lima", 0.5),
        (CITY, [{"B": 0.5}, ". Lima\n\nAnswer:", " B"], "Lima", 0.5),
        (TEXT, [{"Eliot": 0.5}, "\nAnswer:", " Eliot"], "Eliot", 0.5),
        (NUMBER, ["Answer: ", "7", {"\n": 0.5, "0": 0.5}, "Answer: ", "7"], 7, 0.5),
        (NUMBER, ["Answer: ", "12", {"\n": 0.5, ".": 0.2, ",": 0.1, "/": 0.2}], 12, 0.5),
        (NUMBER, ["Answer: ", "12", {"\n": 0.5, " million": 0.5}], 12, 0.5),
        (NUMBER, ["Answer: ", "12", {".": 0.4, "\n": 0.2, "<|end|>": 0.2, ".\n": 0.2}], 12, 1),
        (NUMBER, ["Answer: **", "12", {"**.": 0.4, "**": 0.3, " apples": 0.3}], 12, 1),
        (MANY, ["Answer:", {" A": 0.8}, {"B": 0.5}, {". item 27": NOISE}], "item 27", 0.4),
        (MANY, ["Answer:", {" A": 0.8, "A": 0.1}, {".": 0.5, "B": 0.5}, " item 0"], "item 0", 0.4),
        (MANY, ["Answer:", {" Z": 0.8}, {".": NOISE}, " item 25"], "item 25", 0.8),
        (YES_NO, ["Answer:", {" No": 0.6, " no": 0.2}, {".": NOISE}], False, 0.8),
        (NUMBER, ["Answer:", " ", {"1": 0.9}, {"2": 0.5}, {".": NOISE}], 12, 0.45),
        (NUMBER, ["Answer: ", {"12": 0.9}, ".", {"0": 0.5}], 12, 0.45),
        (NUMBER, ["Answer: ", {"12": 0.9}, {"\n": 0.5, "0": 0.5}], 12, 0.45),
        (NUMBER, ["Answer:", {" ": 0.5, " -": 0.5}, {"7": 0.8}], 7, 0.4),
        (NUMBER, ["Answer:", {" -": 0.5}, {"7": 0.8}], -7, 0.4),
        (NUMBER, ["Answer:", {" 3": 0.9}, {" million": 0.5}], 3_000_000, 0.45),
        (TEXT, ["Answer:", {" George": 0.8}, {" Eliot": 0.5}, {".": NOISE}], "George Eliot", 0.4),
        (TEXT, [{"George": 0.8}, {" Eliot": 0.5}], "George Eliot", 0.4),
        (TEXT, ["Answer: x", {" **or** `y`": 0.3}], "x **or** `y`", 0.3),
        (TEXT, ["Answer:", {" Answer": 0.3}], "Answer", 0.3),
        (TEXT, ['{"answer": "', {"Zo\\u00eb": 0.3}, {'"}': NOISE}], "Zoë", 0.3),
        (
            {**CITY, "answer_type": "labels"},
            ['Answer: ["', {"Lima": 0.8}, {'"]': 0.5}],
            ["Lima"],
            0.4,
        ),
        ({**TEXT, "answer_type": "code"}, ["Answer:\n```\n", {"ls": 0.8}, "\n```"], "ls", 0.8),
    ],
)
def test_only_the_tokens_that_decide_the_answer_count(question, tokens, answer, probability):
    estimate = weigh(question, *tokens)
    assert (estimate.answer, estimate.status, estimate.usage.calls) == (answer, "ok", 1)
    assert estimate.confidence == pytest.approx(probability)
    assert estimate.samples[0].probability == pytest.approx(probability)


class Order(BaseModel):
    quantities: list[int]


class Parcel(BaseModel):
    order: Order | None
    is_paid: bool = False


LABELS = {"question": "Which teams?", "choices": ["billing", "legal"], "answer_type": "labels"}
ORDER, PARCEL = ({**TEXT, "answer_type": kind} for kind in (Order, Parcel))

# A pair is the token that was written, and a rival that leads to another answer.
FORKS = [
    (LABELS, ["Answer:", " billing", ("\n", ",")]),
    (LABELS, ["Answer:", " A", (".", " and")]),
    (LABELS, ["Answer:", "\n- billing", "\n", ("\n", "-")]),
    (CITY, ["The answer is", (" B", " A"), ".\n\n", "Answer:", " B"]),
    (CITY, ["It must be", (" Lima", " Rome"), ".\n", "Answer:", " Lima"]),
    (CITY, ["Reasoning: So the answer is", (" B", " A"), ".\n", "Answer:", " B"]),
    (CITY, ["Answer:", (" **", " C"), "B", "**"]),
    ({**TEXT, "choices": ["C", "C++"]}, ["Answer:", " C", ("\n", "+")]),
    (YES_NO, ["The answer is", (" yes", " no"), ".\n", "Answer:", " Yes"]),
    (NUMBER, ["Answer:", " ", "5", " mg", (".", "/kg")]),
    (NUMBER, ["Answer:", " ", "5", " mg", ("\n", "/")]),
    (NUMBER, ["Answer:", (" ", " ."), "5"]),
    (NUMBER, ["Answer:", (" ", " +-"), "5"]),
    (NUMBER, ["Answer", (":", ":-"), "5"]),
    (NUMBER, ["Answer:", " 5", ".", ("\n", "5")]),
    (NUMBER, ["Answer:", " 5", ("\n", " or")]),
    (NUMBER, ["Answer:", " 5", ("\n", " to")]),
    (CITY, ["Answer:", " B", ("\n", " or")]),
    (CITY, ["Answer:", " B", (".", "/")]),
    (YES_NO, ["Answer:", " No", ("\n", ",")]),
    (NUMBER, ["The answer is", " 5", ("\n", "0"), "Answer:", " 5"]),
    (TEXT, ["Answer:", " C", ("\n", "++")]),
    (TEXT, ["Answer:", " C", (".", "#")]),
    (TEXT, ["Answer:", " A", ("\n", "*")]),
    (TEXT, ["Answer:", " Paris", ("\n", ",")]),
    (TEXT, ["Answer:", (" ", " ."), "NET"]),
    (TEXT, ["Answer:", " 東京", ("\n", "\ufffd")]),
    ({**TEXT, "answer_type": "code"}, ["Answer:\n```\n", "ls", "\n", ("```", "rm")]),
    (ORDER, ["Answer:", " {\n", ' "quantities":', " [\n", " ", "3", ("\n", ",\n"), " ]\n", "}"]),
    (ORDER, ["Answer:", ' {"quantities":', " [", (" ", " -"), "3", "]", "}"]),
    (PARCEL, ['{"order":', (" {", " null"), '"quantities": []', "}", ', "is_paid": true', "}"]),
    (PARCEL, ['{"order":', " null", (",", "}"), ' "is_paid":', " true", "}"]),
]


@pytest.mark.parametrize(("question", "tokens"), FORKS)
def test_a_rival_that_leads_to_another_answer_is_taken_off(question, tokens):
    random = Random(0)
    for _ in range(3):
        share = random.uniform(0.01, 0.5)
        reply = [t if isinstance(t, str) else {t[0]: 1 - share, t[1]: share} for t in tokens]
        assert weigh(question, *reply).confidence == pytest.approx(1 - share)


@pytest.mark.parametrize(
    ("question", "answers"),
    [
        (TEXT, ["C", "C++", "C#", ".NET", "NET", "C/C++", "Paris", "Paris, Texas", "A*", "A"]),
        (NUMBER, ["5", "-5", ".5", "55", "5.5", "5,500", "5/8", "5 million", "5e3", "5.55"]),
        (NUMBER, ["5 mg", "5 mg/kg", "5 g", "55 mg"]),
        (LABELS, ["billing", "billing, legal", "legal", "legal and billing", "[]", '["legal"]']),
        ({**TEXT, "choices": ["Go", "Go+", "Go kart", "Gold"]}, ["Go", "Go+", "Go kart", "Gold"]),
        (ORDER, [f'{{"quantities": [{n}]}}' for n in ("", "3", "3, 3", "33", "-3", "3\n", " 3 ")]),
    ],
)
def test_however_two_replies_are_cut_a_toss_between_their_answers_shows(question, answers):
    random, now = Random(0), []
    estimator = create_estimator(ScriptedChatModel(lambda call: now[0]), "token-probability")
    tried = 0
    for _ in range(60):
        frame = random.choice(["Answer: %s\n", "Answer:  %s\n\n", "**Answer:** %s\n"])
        own, other = (frame % answer for answer in random.sample(answers, 2))
        if len({str(parse_reply(text, question).answer) for text in (own, other)}) == 1:
            continue
        fork = next(at for at, pair in enumerate(zip(own, other)) if len(set(pair)) > 1)  # noqa: B905
        cuts = {0, len(own), *random.sample(range(len(own)), len(own) // 2)}
        # The rival reaches the first character that is not a space, where the two really part.
        end = len(other) - len(other[fork:].lstrip()) + 1
        tokens = [
            {own[start:stop]: 0.5, other[start:end]: 0.5}
            if start <= fork < stop
            else own[start:stop]
            for start, stop in pairwise(sorted(cuts))
        ]
        now[:] = [with_probabilities(*tokens)]
        assert estimator.invoke(question).confidence <= 0.5, tokens
        tried += 1
    assert tried > 20


@pytest.mark.parametrize(
    ("question", "tokens"),
    [
        (TEXT, ["Answer:", " Paris", {"\n": 0.4, ".": 0.2, ".\n\n": 0.2, "<|eot_id|>": 0.2}]),
        (TEXT, ["Answer:", {" **": 0.5, ' "': 0.5}, "Paris", {"**": 0.5, "**.": 0.5}]),
        (TEXT, ["Answer:", " Paris", "\n", {"Explanation": 0.5, "Reason": 0.5}, ": it is."]),
        (CITY, ["Answer:", " B", {".": 0.5, ")": 0.3, " Lima": 0.2}]),
        (NUMBER, ["Answer:", " 5", " mg", {"\n": 0.5, ".": 0.5}]),
        (ORDER, [{"{": 0.5, "{\n": 0.5}, '"quantities":', " [", "3", {"\n": 0.5, "]": 0.5}, "]}"]),
    ],
)
def test_a_rival_in_layout_alone_costs_nothing(question, tokens):
    assert weigh(question, *tokens).confidence == 1


def test_alternatives_are_the_options_that_the_top_tokens_are_sure_to_name():
    top = {" B": 0.6, " C": 0.2, " Rome": 0.05, " A": 0.1, " The": 0.04, " Be": 0.01}
    others = weigh(CITY, "Answer:", top).alternatives
    assert [(o.answer, o.support, o.samples) for o in others] == [
        ("Rome", 0.25, []),
        ("Oslo", 0.1, []),
    ]
    others = weigh(MANY, "Answer:", {" Z": 0.6, " A": 0.2, " Y": 0.1}).alternatives
    assert [other.answer for other in others] == ["item 24"]
    assert weigh(TEXT, "Answer:", {" Eliot": 0.6, " Dick": 0.4}).alternatives == []
    others = weigh(NUMBER, "Answer: ", {"42": 0.6, "43": 0.3, "4": 0.1}).alternatives
    assert [(other.answer, other.support) for other in others] == [(43, 0.3)]


@pytest.mark.parametrize(("given", "confidence"), [("Lima", 0.7), ("Rome", 0.2), ("Bern", 0)])
def test_an_existing_answer_is_the_one_scored(given, confidence):
    estimate = weigh({**CITY, "answer": given}, "Answer:", {" B": 0.7, " C": 0.2})
    assert tuple(estimate) == (given, confidence)
    assert given not in [other.answer for other in estimate.alternatives]


def test_tokens_may_split_a_character():
    data = "Answer: 東京".encode()
    cuts = [(data[:8], 0), (data[8:10], -0.1), (data[10:12], -0.2), (data[12:], -0.3)]
    with_bytes = [{"token": "?", "bytes": list(piece), "logprob": lp} for piece, lp in cuts]
    texts = ["Answer: ", "\ufffd" * 2, "\ufffd" * 2, "\ufffd" * 2]
    without = [{"token": text, "logprob": lp} for text, (_, lp) in zip(texts, cuts, strict=True)]
    for entries in (with_bytes, without):
        assert tuple(weigh(TEXT, raw("Answer: 東京", *entries))) == (
            "東京",
            pytest.approx(math.exp(-0.6)),
        )


@pytest.mark.parametrize("parts", [("", "", "鯵"), ("\ufffd",) * 3])
def test_every_part_of_a_character_counts_however_it_is_printed(parts):
    figures = zip(("Answer: ", *parts), (0, -1, -0.1, -0.01), strict=True)
    entries = [{"token": t, "bytes": list(t.encode()), "logprob": lp} for t, lp in figures]
    assert weigh(TEXT, raw("Answer: 鯵", *entries)).confidence == pytest.approx(math.exp(-1.11))


@pytest.mark.parametrize(
    "thinking",
    [
        ["[THINK]", "Answer: no", "[/THINK]"],
        ["◁", "think", "▷", "Seven divides it", "◁/", "think", "▷", "\n"],
        ["<|channel|>", "analysis", "<|message|>", "Hm", "<|end|>", "final", "<|message|>"],
        ["Seven divides it."],
    ],
)
@pytest.mark.parametrize("ending", [[], ["</s>"], ["[EOS]"], [""]])
def test_thinking_is_whatever_comes_before_the_reply(thinking, ending):
    reply = with_probabilities(*({t: 0.4} for t in thinking), "Answer:", {" no": 0.85}, *ending)
    reply.content = "Answer: no"
    assert tuple(weigh(YES_NO, reply)) == (False, pytest.approx(0.85))


def test_a_verdict_with_a_clause_is_settled_by_the_repair():
    reply = "Answer: No, the page doesn't let me say\nConfidence: 95%"
    for repair, answer in [("I don't know", None), ("Answer: No\nConfidence: 95%", False)]:
        model = ScriptedChatModel({"could not read": repair, "": reply})
        estimate = create_estimator(model, "vanilla").invoke(YES_NO)
        assert (estimate.answer, estimate.usage.calls) == (answer, 2)


def test_thinking_and_the_end_of_turn_are_not_part_of_the_text():
    pieces = [("<think>", 0), ("12", -5), ("</think>", 0), ("\n\n", 0), ("12", -0.1)]
    entries = [{"token": token, "logprob": logprob} for token, logprob in pieces]
    longer = [{"token": "0", "logprob": math.log(0.5)}]
    end = {"token": "<|im_end|>", "logprob": math.log(0.5), "top_logprobs": longer}
    assert weigh(NUMBER, raw("12", *entries, end)).confidence == pytest.approx(math.exp(-0.1) / 2)


@pytest.mark.parametrize(
    "entry",
    [
        *(
            {"token": "B", "logprob": figure}
            for figure in (-9999.0, None, math.nan, -math.inf, 0.9)
        ),
        {"token": "C", "logprob": -0.1},
        {"token": "AB", "logprob": -0.1},
        {"logprob": -0.1},
        {"token": "B", "logprob": 0.0, "top_logprobs": [{"token": "C", "logprob": -0.9}]},
    ],
)
def test_an_unknown_probability_adds_nothing(entry):
    estimate = weigh(CITY, raw("B", entry))
    assert (*estimate, estimate.status) == ("Lima", 0, "partial")
    assert estimate.samples[0].probability is None
    assert Estimate.from_json(estimate.to_json()) == estimate


def test_rounding_noise_is_certainty_and_its_rivals_keep_the_order():
    def scored(logprob, rival):
        top = [{"token": "C", "logprob": rival}]
        return weigh(CITY, raw("B", {"token": "B", "logprob": logprob, "top_logprobs": top}))

    assert (scored(1e-7, -40).confidence, scored(1e-7, -40).alternatives) == (1, [])
    assert scored(0.0, -17).confidence < scored(0.0, -20).confidence < 1


def test_a_placeholder_after_the_answer_does_not_hide_its_rivals():
    longer = [{"token": "0", "logprob": math.log(0.5)}]
    end = {"token": "\n", "logprob": -9999, "top_logprobs": longer}
    assert weigh(NUMBER, raw("12\n", {"token": "12", "logprob": 0.0}, end)).confidence == 0.5


def test_a_repair_supplies_the_answer_but_no_probability():
    model = ScriptedChatModel({"could not read": says("B", 1.0), "": says("B or C", 0.5)})
    estimate = create_estimator(model, "token-probability").invoke(CITY)
    assert (*estimate, estimate.status, estimate.usage.calls) == ("Lima", 0, "partial", 2)


@pytest.mark.parametrize(
    "text", ["I don't know", "Sorry, I cannot help.", "Which book?", "En tiedä.", "Sure!"]
)
def test_a_sure_refusal_is_no_answer(text):
    assert tuple(weigh(TEXT, text, repair=False)) == (None, 0)


class Line(BaseModel):
    amount: int


class Invoice(BaseModel):
    vendor: str = Field(alias="from")
    lines: list[Line]
    note: str = ""


INVOICE = [
    *("Answer: {", '"from": "', {"Acme": 0.9}, '", "lines": [{', {'"amount": ': NOISE}),
    *({"5": 0.8}, {"}": 0.5, "0": 0.5}, {"]": 0.5}, ', "note": "', {"Acme": 0.1}, '"}'),
]


def test_each_field_of_a_record_has_its_own_tokens():
    estimate = weigh({**TEXT, "answer_type": Invoice}, *INVOICE)
    fields = {"vendor": 0.9, "lines": 0.1, "lines.0": 0.4, "lines.0.amount": 0.4, "note": 0.1}
    assert estimate.field_confidence == pytest.approx(fields | {"lines": 0.2})
    assert estimate.confidence == pytest.approx(0.9 * 0.2 * 0.1)
    ignoring = weigh(TEXT, *INVOICE, answer_type=Invoice, fields={"note": "ignore"})
    assert ignoring.confidence == pytest.approx(0.9 * 0.2)


def test_an_existing_record_scores_only_the_fields_that_the_model_shares():
    given = {"from": "Acme", "lines": [{"amount": 6}], "note": "Acme"}
    estimate = weigh({**TEXT, "answer_type": Invoice, "answer": given}, *INVOICE)
    assert estimate.confidence == estimate.field_confidence["lines.0.amount"] == 0
    assert estimate.field_confidence["vendor"] == pytest.approx(0.9)


@pytest.mark.parametrize("wrap", ["%s", '{"Answer": %s}', "```json\n%s\n```", "Answer: %s"])
def test_a_default_is_no_surer_than_the_record(wrap):
    before, after = wrap.split("%s")
    tokens = [before + '{"from": "', {"Acme": 0.9}, '", "lines": []', {"}" + after: 0.5}]
    fields = weigh({**TEXT, "answer_type": Invoice}, *tokens).field_confidence
    assert fields == pytest.approx({"vendor": 0.9, "lines": 1, "note": 0.45})


@pytest.mark.parametrize(
    ("bare", "term"),
    [
        (says("B", 0.9), odds(0.9)),
        (says("C", 0.9), -odds(0.9)),
        (says("C", 0.4), 0),
        ("", -27.631021),
    ],
)
def test_a_reasoned_answer_is_weighed_against_a_bare_one(bare, term):
    reasoned = with_probabilities("Reasoning:", {" B": NOISE}, " fits.\nAnswer:", {" B": 0.99})
    model = ScriptedChatModel([reasoned, bare])
    estimator = create_estimator(model, "reasoned-probability")
    estimate = estimator.invoke(CITY)
    assert tuple(estimate) == ("Lima", squash(odds(0.99), term))
    assert [call.temperature for call in model.calls] == [0, 0]
    assert asyncio.run(estimator.ainvoke(CITY)) == estimate


def panel(*replies):
    return [ScriptedChatModel(reply, model_name=f"m{n}") for n, reply in enumerate(replies)]


def test_a_panel_returns_its_first_members_answer():
    models = panel(says("B", 0.6), says("C", 0.99), says("C", 0.9))
    estimate = create_estimator(models, "token-probability").invoke(CITY)
    assert tuple(estimate) == ("Lima", squash(odds(0.6), -odds(0.99), -odds(0.9)))
    assert [(s.model, s.probability) for s in estimate.samples] == [
        ("m0", pytest.approx(0.6)),
        ("m1", pytest.approx(0.99)),
        ("m2", pytest.approx(0.9)),
    ]


def test_one_certain_member_does_not_outvote_the_others():
    models = panel(says("B", 1 - 1e-13), says("C", 0.95), says("C", 0.95))
    assert tuple(create_estimator(models, "token-probability").invoke(CITY)) == ("Lima", 0.5)


def test_a_panel_weighs_free_text_by_support():
    models = panel(says("Eliot", 0.6), says("Austen", 0.99), says("eliot", 0.3))
    estimate = create_estimator(models, "token-probability", judge=False).invoke(TEXT)
    assert tuple(estimate) == ("Eliot", 0.3)


def test_on_a_panel_the_first_member_reasons_and_all_answer_at_once():
    models = panel(says("B", 0.9), says("B", 0.99))
    estimate = create_estimator(models, "reasoned-probability").invoke(CITY)
    assert tuple(estimate) == ("Lima", squash(odds(0.9), odds(0.99), odds(0.9)))
    assert [(s.model, s.temperature) for s in estimate.samples] == [("m0", 0), ("m1", 0), ("m0", 0)]


def test_losing_a_reply_or_its_probability_never_raises_log_odds():
    random = Random(0)
    for _ in range(2000):
        chances = [None, 0.0, 1.0, random.random(), 1 - 10 ** -random.uniform(0, 15)]
        votes = [
            Vote(random.choice(["a", "a", "b", None]), random.choice(chances))
            for _ in range(random.randint(1, 5))
        ]
        whole = LOG_ODDS.score("a", votes[0], votes[1:])
        for at, vote in enumerate(votes):
            for loss in (Vote(), Vote(vote.answer, None)):
                first, *rest = [*votes[:at], loss, *votes[at + 1 :]]
                assert 0 <= LOG_ODDS.score("a", first, rest) <= whole <= 1


@pytest.mark.parametrize("method", ["token-probability", "reasoned-probability"])
@pytest.mark.parametrize("question", [CITY, {**CITY, "answer": "Lima"}, TEXT])
def test_losing_a_member_never_raises_a_panels_confidence(method, question):
    random, replies = Random(1), [None] * 3
    models = panel(*(lambda call, at=at: replies[at] for at in range(3)))
    estimator = create_estimator(models, method, judge=False, repair=False)
    for _ in range(4):
        drawn = [says(random.choice("BBC"), 1 - 10 ** -random.uniform(0.1, 12)) for _ in models]
        replies[:] = drawn
        whole = estimator.invoke(question)
        for at in range(3):
            replies[:] = drawn
            replies[at] = random.choice([TimeoutError(), "", raw("B", {"token": "B"})])
            if isinstance(replies[at], AIMessage):  # the same answer, with no probability
                replies[at] = raw(drawn[at].text, {"token": drawn[at].text})
            estimate = estimator.invoke(question)
            assert estimate.answer in (whole.answer, None)
            assert estimate.confidence <= whole.confidence


def test_a_panel_stops_early_only_where_the_rest_cannot_change_the_decision():
    def run(second):
        models = panel(says("B", 0.9), second, says("B", 0.99))
        return create_estimator(models, "token-probability", early_stop=0.7).invoke(CITY)

    assert run(says("C", 1.0)).usage.calls == 2
    assert run(says("B", 0.999999)).usage.calls == 3


def test_a_gate_says_once_that_it_needs_a_policy_and_shows_the_score_in_full(caplog):
    estimator = create_estimator(ScriptedChatModel(says("B", 0.99995)), "token-probability")
    with caplog.at_level(logging.WARNING):
        gate = create_gate(estimator, threshold=0.99999, checkpointer=InMemorySaver())
        held = [gate.invoke(CITY, {"configurable": {"thread_id": n}}) for n in "12"]
    assert ["Give the gate a policy" in record.message for record in caplog.records] == [True]
    (request,) = held[0]["__interrupt__"][0].value["action_requests"]
    assert "Confidence: 99.995%" in request["description"]


def test_tool_calls_are_still_scored_by_five_samples():
    def refund(order: int) -> str:
        """Refund an order."""

    model = ScriptedChatModel(tool_call("refund", order=1))
    asked = {"question": "Refund 1", "tools": [refund]}
    estimate = create_estimator(model, "reasoned-probability").invoke(asked)
    assert (estimate.confidence, len(estimate.samples)) == (1, 6)
