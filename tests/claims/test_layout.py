"""Evidence that has a layout. No part of it may lend a value to another record."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from howsure.nodes.claims.evidence import Passage
from howsure.nodes.claims.excerpts import closest, excerpts_of
from howsure.parsers.claims.outline import outline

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


def texts(text, shown=None):
    return [excerpt.text for excerpt in excerpts_of([Passage(text, shown or text)])]


LAYOUTS = {
    "JSON": json.dumps({"orders": ORDERS}),
    "indented JSON": json.dumps({"orders": ORDERS}, indent=2),
    "fenced JSON": f"Found:\n```json\n{json.dumps(ORDERS, indent=2)}\n```",
    "JSON that stops short": json.dumps(ORDERS)[:-9],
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
def test_a_value_keeps_its_key_and_its_record(name):
    [lost] = [text for text in texts(LAYOUTS[name]) if "lost" in text]
    assert re.findall(r"\d+", lost) == ["1007"]
    assert "status" in lost.lower()
    found = closest("Order 1007 was delivered.", excerpts_of([Passage.of(LAYOUTS[name])]))
    assert lost in [excerpt.text for excerpt in found]


@pytest.mark.parametrize("name", ["indented JSON", "CSV"])
def test_a_later_piece_keeps_the_keys_and_has_only_its_own_records(name):
    text = LAYOUTS[name]
    found = texts(text, text[text.index("lost") :])
    assert re.findall(r"\d+", " ".join(found)) == [str(id) for id in range(1007, 1020)]
    assert "status" in found[0]


@pytest.mark.parametrize(
    ("layout", "wanted"),
    [
        ("Covered:\n- theft\n\nNot covered:\n\n- fire\n- water", "[Not covered: ... - water]"),
        ("Covered:\nTheft\nNot covered:\nFire\nwater", "[Not covered: ... Fire water]"),
        ("## Covered\nTheft.\n## Excluded\nAny water.", "[## Excluded ... Any water.]"),
        ("Refused:\nid,cause\n1,fire\n2,water", "[Refused: ... id,cause ... 2,water]"),
    ],
)
def test_an_item_keeps_what_it_is_listed_under(layout, wanted):
    assert texts(f"{FILLER}\n\n{layout}")[-1] == wanted


def test_a_long_value_is_cut_into_sentences_that_keep_its_records_name():
    record = {"text": f"{FILLER}\n保修两年。", "title": "Pot"}
    assert texts(json.dumps(record))[-1] == '[{"title": "Pot", ..., "text": "保修两年。", ...}]'


def test_a_short_layout_is_whole():
    text = json.dumps(ORDERS[:2], indent=2)
    assert texts(text) == [text]


@pytest.mark.parametrize(
    "text",
    [
        f"{FILLER}\n\n{FILLER}",
        "The shop, which opened in the spring of last year, sells\nkettles, pots and pans.",
        'Note: send {"id": 7} to us [1]. See [[Kettle]] too.',
    ],
)
def test_prose_has_no_layout(text):
    assert outline(text) == []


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
    assert {*re.findall(r"w\d+w", text)} == {*re.findall(r"w\d+w", " ".join(texts(text)))}
