"""Splitting an answer."""

from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from howsure.parsers.claims.sentences import split_sentences


@pytest.mark.parametrize(
    ("joint", "sentences"),
    [
        (" ", ["Dr. Lee paid $3.50 at 5 p.m. on Jan. 3.", "It ships in the U.S.", "It is fine!"]),
        (" ", ["See https://a.example/x?y=1.2&z.", "Or [read this. Now](http://b.example)."]),
        (" ", ["**Yes.**", "It is *covered.*", "Call `a.b()`."]),
        (" ", ["Thanks! 😀"]),
        (" ", ["It is red. (Smith, 2020).", "It is hot. 【4:0†source】", "It is new. (Passage 2)"]),
        (" ", ["It is red.", "[Acme](http://a.example) Ltd has it. [Source](http://b.example)"]),
        (" ", ["Do this.", "(1) Open it.", "(It may stick.)"]),
        ("\n", ["1. It is red. (Passage 2)", "2. It is hot (see 3) Or not."]),
        (" ", ["It is red (see [1]. Also two. Three).", "It is hot."]),
        ("", ["它是红色的（见[1]。还有。别的）。", "好。"]),
        (" ", ["It is in [0, 1).", "It is big.", "It is in (2, 3]."]),
        (" ", ["Sorry :( It is late.", "It is lost.", "We refund it :)"]),
        ("", ["它是红色的。【1】", "它是热的。（来源2）"]),
        (" ", ["Es kostet ab 3. März 5 Euro bzw. Franken.", "Das gilt ggf. auch für Sie."]),
        (" ", ["M. Roux paie env. 5 €, p. ex. le lundi.", "Gracias, Sra. Ruiz.", "См. выше."]),
        (" ", ["Add 2 tsp. of oil.", "It is free.[^2]", "Bye."]),
        (" ", ["Siehe Abs. 3.", "Son aprox. 5 euros.", "Le 3 janv. 2024."]),
        (" ", ["It is returnable.", "30 days are left.", "`x` is set.", "<br>So it is."]),
        (" ", ["hi!", "it lasts two years.", "repairs are free."]),
        ("\n\n", ["👍"]),
        ("\n\n", ["❌", "Run:\n```\n:(){ :|:& };:\n```", "The price:\n\n$$$"]),
        ("\n- ", ["Postage:", "> 5 kg is free", ">=2 kg is half", ">$9 is full"]),
        ("", ["保修期为两年。", "可以退货吗？", "他说：“好。”"]),
        ("", ["保証は2年です。", "返品は30日以内です。"]),
        (" ", ["यह ठीक है।", "هل هذا صحيح؟", "Да."]),
        ("\r\n", ["Price: $5", "Warranty: two\r\nyears.", "-5 is the lowest."]),
        ("\r", ["One", "Two"]),
        ("\n", ["1. **Open** it.", "2. Close it.", "1984. That was the year."]),
        ("\n\n", ["Run this:", "```sh\nrm a. Then B\n\nls\n```", "[a]: http://c.example"]),
        ("\n\n", ["<b>Free</b> for all.", "<!-- Hidden -->", "42"]),
        (" ", ["To reset it:", "1. Unplug the router.", "2. Wait for 3.", "3. Plug it back in."]),
        (" ", ["Go on.", "4) Wait.", "5) Plug it in."]),
        (" ", ["Do:", "1. Unplug it, 2. Wait, and 3. Plug it in."]),
        ("", ["步骤：", "1. 拔掉电源。", "2. 插回去。"]),
        (" ", ["Score: 1.", "Rank: 2.", "It is in room 1.", "The key is in room 2.", "Go."]),
        (" ", ['The 13" model weighs 1.2 kg.', "Both have ports.", 'The 15" one is "new".', "Go."]),
        (" ", ["It is from the '90s.", "It is red.", "The kids' one is blue."]),
        (" ", ['He said "go.', "It is “new.", "It is “old” too.", "Run `this.", "Run `b` now."]),
        (" ", ['He said "Go now. It is late."', "She said 'No. Stay.'", "He left."]),
        (" ", ["It is wet.¹", "It is big.<sup>2</sup>", "It is red. [1] says so."]),
        ("\n\n", ["It is red.\n[1]", "It is hot."]),
        (" ", ["Half a pair \ud800 is here.", "So is this."]),
    ],
)
def test_sentences(joint, sentences):
    assert [sentence.text for sentence in split_sentences(joint.join(sentences))] == sentences


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_block_keeps_its_leads_and_loses_its_marks(line_end):
    lines = ["## Plans", "", "We have:", "- Basic. It has:", "  * mail", "- Pro", "", "> Prices:"]
    lines += ["", "| Plan | Cost |", "|---|---|", "| Pro | 9. Or less |", "", "---", "Bye."]
    found = split_sentences(line_end.join(lines))
    assert [(each.text, [found[lead].text for lead in each.leads]) for each in found] == [
        ("Plans", []),
        ("We have:", ["Plans"]),
        ("Basic.", ["Plans", "We have:"]),
        ("It has:", ["Plans", "We have:"]),
        ("mail", ["Plans", "We have:", "It has:"]),
        ("Pro", ["Plans", "We have:"]),
        ("Prices:", ["Plans"]),
        ("| Plan | Cost |", ["Plans", "Prices:"]),
        ("| Pro | 9. Or less |", ["Plans", "Prices:", "| Plan | Cost |"]),
        ("Bye.", ["Plans"]),
    ]


@pytest.mark.parametrize("answer", ["", " \n", "---", "...", "- \n> "])
def test_marks_alone_are_no_sentence(answer):
    assert split_sentences(answer) == []


PIECES = [
    *"\n\n\r \t#>-*_`|[]()<.!。？\"'\0\u2028\x0c",
    "\r\n",
    "```",
    "    ",
    "|-|-|",
    "===",
    "1. ",
]
PIECES += [
    "It is. ",
    "e.g. ",
    "é",
    "保",
    "7",
    "²",
    "✅",
    "[a]: http://b.example",
    "<div>",
    "- " * 30,
]


@settings(max_examples=400)
@given(st.lists(st.sampled_from(PIECES), max_size=40).map("".join) | st.text())
def test_every_letter_and_digit_is_in_one_sentence(answer):
    found = split_sentences(answer)
    assert all(each.text == answer[each.start : each.end] == each.text.strip() for each in found)
    assert all(one.end <= other.start for one, other in pairwise(found))
    assert all(lead < place for place, each in enumerate(found) for lead in each.leads)
    covered = {at for each in found for at in range(each.start, each.end)}
    assert {at for at, character in enumerate(answer) if character.isalnum()} <= covered
