"""Evidence that has a layout. No part of it may lend a value to another record."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from howsure.parsers.claims.excerpts import Excerpts, as_text

ORDERS = [
    {"id": 1000 + n, "item": "kettle", "status": "lost" if n == 7 else "delivered"}
    for n in range(20)
]
FILLER = "The shop is open all day. " * 15


def table(joint, edge=""):
    rows = [ORDERS[0], *(order.values() for order in ORDERS)]
    return [f"{edge}{joint.join(map(str, row))}{edge}" for row in rows]


def fields(form):
    return [form(key, value) for order in ORDERS for key, value in order.items()]


def picked(sentence, *passages, room=300):
    return as_text(Excerpts(passages).closest(sentence, room)[1:])


LAYOUTS = {
    "JSON": json.dumps({"orders": ORDERS}),
    "indented JSON": json.dumps({"orders": ORDERS}, indent=2),
    "fenced JSON": f"Found:\n```json\n{json.dumps(ORDERS, indent=2)}\n```",
    "JSON that stops short": json.dumps({"orders": ORDERS})[:-57],
    "JSON lines": "\n".join(map(json.dumps, ORDERS)),
    "columns and rows": json.dumps([[*ORDERS[0]], *([*order.values()] for order in ORDERS)]),
    "repr": f"Result: {ORDERS!r}",
    "Markdown": "\n".join([table("|", "|")[0], "|-|-|-|", *table("|", "|")[1:]]),
    "CSV": "\r\n".join(table(",")),
    "TSV": "\n".join(table("\t")),
    "aligned": "   " + "\n".join(table("  ")),
    "fields": "\n".join(fields(lambda key, value: f"{key.title()}: {value}")),
    "YAML": "\n".join(fields(lambda key, value: f"{'-' if key == 'id' else ' '} {key}: {value}")),
    "XML": "\n".join(fields(lambda key, value: f"<{key}>{value}</{key}>")),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_value_keeps_its_key_and_no_other_record_comes_with_it(name):
    text = picked("Order 1007 was delivered.", LAYOUTS[name])
    assert {*re.findall(r"\d+", text)} == {"1007"}
    assert ("status" in text.lower(), "lost" in text, "delivered" in text) == (True, True, False)


def test_each_record_that_is_named_is_picked():
    plans = [{"name": f"{name} plan", "price": n} for n, name in enumerate(["Free", "Pro", "Team"])]
    text = picked("The Pro plan costs less than the Team plan.", json.dumps(plans))
    assert text == "name: Pro plan.\nprice: 1.\nname: Team plan.\nprice: 2."


@pytest.mark.parametrize(
    ("layout", "wanted"),
    [
        ("Covered:\n- theft\n\nNot covered:\n\n- fire\n- water", "Not covered:\nwater"),
        ("Covered:\nTheft\nNot covered:\nFire\nwater", "Not covered:\nwater"),
        ("## Covered\nTheft.\n## Excluded\nAny water.", "Excluded\nAny water."),
        ('{"cover": {"waterDamage": false, "fire": true}}', "cover water Damage: no."),
        ('{"water": null}', "water: unknown."),
    ],
)
def test_an_item_keeps_what_it_is_listed_under(layout, wanted):
    assert Excerpts([f"{FILLER}\n\n{layout}"]).nearest("Water.") == wanted


def test_a_long_value_is_cut_into_sentences_that_keep_its_records_name():
    record = {"text": f"{FILLER}\n保修两年。", "title": "Pot"}
    assert Excerpts([json.dumps(record)]).nearest("保修三年") == "title: Pot.\ntext:\n保修两年。"


def test_a_sentence_gets_what_covers_its_words_in_the_order_given():
    passages = ["Parking is free.", FILLER, "We ship on Mondays."]
    found = picked("It shipped, and you can park.", *passages, room=40)
    assert found == "Parking is free.\nWe ship on Mondays."
    assert Excerpts(passages).nearest("The moon is far away.") is None


PIECES = [
    *"\n\r\t {}[](),|\"'\\",
    '{"k": ',
    "- ",
    "# ",
    "k: ",
    ". ",
    "\\ud800",
    "x " * 90,
    "@",
    "@",
]


@given(st.lists(st.sampled_from(PIECES), max_size=60).map("".join))
def test_no_word_is_left_out(pattern):
    numbers = iter(range(60))
    text = re.sub("@", lambda found: f" w{next(numbers)}w ", pattern)
    assert {*re.findall(r"w\d+w", text)} == {*re.findall(r"w\d+w", picked("", text, room=10**6))}
