import pytest

from howsure.local._grammar import literal
from howsure.local._reply import value_grammars


def test_a_literal_escapes_all_but_plain_ascii():
    assert literal('a"\\é😀') == r'"a\U00000022\U0000005c\U000000e9\U0001f600"'


@pytest.mark.parametrize(
    ("schema", "content"),
    [
        ({"enum": ["A", "two\nlines", 3]}, '("A" | "two lines" | "3")'),
        ({"type": "integer"}, '"-"? ("0" | [1-9] [0-9]{0,14})'),
        ({"type": "string", "maxLength": 120}, "{0,119}"),
        ({"type": "string", "maxLength": 10**6}, "{0,1500}"),
    ],
)
def test_bare_values_are_bounded(schema, content):
    (grammar,) = value_grammars(schema)
    assert content in grammar


@pytest.mark.parametrize(
    ("pattern", "rule"),
    [
        (r"^[A-Z]{2}-\d+$", '[A-Z] {2} "-" [0-9] {1,32}'),
        (r"^(?:a|b)\.$", '( "a" | "b" ) "."'),
        (r"^a]$", "char{0,200}"),
        (r"^(?!x).*$", "char{0,200}"),
    ],
)
def test_a_pattern_is_translated_or_else_ignored(pattern, rule):
    pytest.importorskip("llama_cpp", reason="needs the local extra")
    strict, _ = value_grammars({"type": "array", "items": {"type": "string", "pattern": pattern}})
    assert f"({rule})" in strict


def test_a_schema_that_cannot_be_converted_falls_back_to_general_json():
    pytest.importorskip("llama_cpp", reason="needs the local extra")
    (grammar,) = value_grammars({"type": "object", "properties": {"a": {"$ref": "#/missing"}}})
    assert grammar == value_grammars({"type": "object"})[-1]


def test_the_private_names_of_the_schema_converter_still_take_effect():
    pytest.importorskip("llama_cpp", reason="needs the local extra")
    properties = {"é": {"type": "string", "maxLength": 7}, "free": {}}
    strict, _ = value_grammars({"type": "object", "properties": properties})
    assert literal('"é"') in strict  # _format_literal
    assert "char{0,7}" in strict  # _add_rule and _rules
    assert 'space ":" space value' in strict  # _add_primitive
