"""Grammars in llama.cpp's GBNF notation: single terms, and one line of JSON that fits a schema.

A grammar here is one expression, followed by any rules that it refers to, each on a line.
"""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

_MAX_REPEATS = 1500  # llama.cpp refuses, or leaves unbounded, repetitions from about 2,000
_MAX_LENGTH = 200
_MAX_ITEMS = 12
_MAX_RUN = 32
_KNOWN_FORMATS = ("date", "time", "date-time", "uuid")
# The converter's own version lets a string hold a raw line break.
_CHARACTER_RULE = {"char": r'[^"\\\x00-\x1f\x85\u2028\u2029] | "\\" ["\\/nt]'}
_PATTERN_TERM = re.compile(
    r"""(?P<set> \[ (?: [A-Za-z0-9]-[A-Za-z0-9] | \\[dw] | [\w .@+/:,%] )+ -? \] | \\[dw] )
      | (?P<operator> [()|?] | \{ \d{1,2} (?:,\d{1,2})? \} )
      | (?P<run> [*+] )
      | \\? (?P<character> (?<=\\)[-.+*?()\[\]{}|$/] | (?<!\\)[-\w @/:,#%=] )""",
    re.VERBOSE,
)


def literal(text: str) -> str:
    """Return the term that matches exactly `text`."""
    safe = (c if " " <= c <= "~" and c not in '"\\' else f"\\U{ord(c):08x}" for c in text)
    return f'"{"".join(safe)}"'


def choice(texts: Iterable[str]) -> str:
    """Return the term that matches one of `texts`."""
    return f"({' | '.join(map(literal, texts))})"


def repeat(term: str, least: int, most: int | None) -> str:
    """Return the term for `least` to `most` of `term`, within llama.cpp's limits."""
    if most is None:
        return f"{term}{{{min(least, _MAX_REPEATS)},}}"
    most = max(0, min(most, _MAX_REPEATS))
    return f"{term}{{{min(least, most)},{most}}}" if most else '""'


def rest_of_line(grammar: str) -> str:
    """Return the grammar after a space, and before a line end that the model may leave out."""
    return f'" " filling "\\n"{{0,2}}\nfilling ::= {grammar}'


def _listing(opening: str, item: str, closing: str, most: int) -> str:
    return f'"{opening}" space ({item} ("," space {item}){{0,{most - 1}}})? "{closing}" space'


# Its versions of these nest and repeat without end. Here JSON without a schema is two levels deep
# at most.
_BOUNDED_RULES = {
    "string": rf'"\"" {repeat("char", 0, _MAX_LENGTH)} "\"" space',
    "any-scalar": "string | number | boolean | null",
    "any-flat-array": _listing("[", "any-scalar", "]", _MAX_ITEMS),
    "any-flat-object": _listing("{", 'string ":" space any-scalar', "}", _MAX_ITEMS),
    "any-flat": "any-scalar | any-flat-array | any-flat-object",
    "array": _listing("[", "any-flat", "]", _MAX_ITEMS),
    "object": _listing("{", 'string ":" space any-flat', "}", _MAX_ITEMS),
}


def json_grammars(schema: Mapping[str, Any], *, bounded: bool = True) -> tuple[str, ...]:
    """Return the schema's grammar, if it can be converted, and then one for general JSON.

    Args:
        schema: A JSON schema.
        bounded: Whether to limit the strings and lists that the schema does not. That stops a
            model that rambles, but a value which it shortens looks whole.
    """
    kind = schema.get("type")
    general = _convert({"type": kind} if kind in ("array", "object") else {}, bounded)
    try:
        return _convert(schema, bounded), general
    except Exception:  # the converter rejects a schema with whichever error it runs into
        return (general,)


def _convert(schema: Mapping[str, Any], bounded: bool) -> str:
    """Run llama-cpp-python's converter. Only through private names can its rules be changed."""
    from llama_cpp.llama_grammar import PRIMITIVE_RULES, SchemaConverter

    class Converter(SchemaConverter):  # type: ignore[misc]
        def visit(self, schema: Mapping[str, Any], name: str) -> Any:
            if not schema.keys() - {"title", "description", "default"}:
                return self._add_primitive("value", PRIMITIVE_RULES["value"])
            if "enum" in schema or "const" in schema:
                return super().visit(schema, name)
            if schema.get("type") == "string" and schema.get("format") not in _KNOWN_FORMATS:
                text = _text(schema, bounded)
                return self._add_rule(f"{name}-text", rf'"\"" ({text}) "\"" space')
            if bounded and schema.get("additionalProperties"):  # it would allow endless keys
                schema = {key: schema[key] for key in schema.keys() - {"additionalProperties"}}
            if bounded and "items" in schema and "maxItems" not in schema:
                schema = {**schema, "maxItems": max(_MAX_ITEMS, schema.get("minItems", 0))}
            return super().visit(schema, name)

        def _format_literal(self, text: str) -> str:
            # Keys and constants arrive as ASCII JSON, but a model writes other scripts unescaped.
            return literal(json.dumps(json.loads(text), ensure_ascii=False))

    converter = Converter(prop_order={}, allow_fetch=False, dotall=False, raw_pattern=False)
    # A copy, because resolving references rewrites them in place.
    resolved = converter.resolve_refs(json.loads(json.dumps(dict(schema))), "schema")
    converter.visit({}, "anything")  # defines the rules that the bounded ones refer to
    start = converter.visit(resolved, "content")
    rules = converter._rules | _CHARACTER_RULE | (_BOUNDED_RULES if bounded else {})
    return "\n".join([start, *(f"{name} ::= {rule}" for name, rule in rules.items())])


def _text(schema: Mapping[str, Any], bounded: bool) -> str:
    least = schema.get("minLength", 0)
    most = schema.get("maxLength", max(least, _MAX_LENGTH) if bounded else None)
    return _pattern(schema.get("pattern", ""), bounded) or repeat("char", least, most)


def _pattern(pattern: str, bounded: bool) -> str | None:
    r"""Translate a plain regular expression, or return None.

    The converter's own translation knows no `\d`, and never returns from a stray bracket.
    """
    body = pattern.removeprefix("^").removesuffix("$").replace("(?:", "(")
    terms = list(_PATTERN_TERM.finditer(body))
    if "(?" in body or "".join(term[0] for term in terms) != body:
        return None
    return " ".join(_pattern_term(term, bounded) for term in terms)


def _pattern_term(term: re.Match[str], bounded: bool) -> str:
    if term["set"]:
        members = term["set"].strip("[]").replace(r"\d", "0-9").replace(r"\w", "A-Za-z0-9_")
        return f"[{members}]"
    if term["run"]:
        return f"{{{int(term['run'] == '+')},{_MAX_RUN}}}" if bounded else term["run"]
    return term["operator"] or literal(term["character"])
