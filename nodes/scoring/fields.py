"""`fields=`: the rules for some fields of an answer, and comparing two answers under them."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field, is_dataclass
from difflib import get_close_matches
from itertools import chain
from types import UnionType
from typing import Annotated, Any, Literal, Self, Union, get_args, get_origin, get_type_hints

from pydantic import BaseModel, RootModel
from typing_extensions import is_typeddict

from howsure._core.functions import Absent, describe_function
from howsure._core.tools import ToolData, schemas_of
from howsure._core.validate import OptionError
from howsure.nodes.node import Asking, Compare, compared, takes
from howsure.parsers.types.calls import Schema, json_key, without_references
from howsure.parsers.types.values import children, is_list, is_record, key_of, pair_all, shape_of

Rule = Literal["unordered", "ignore"] | Compare
Steps = tuple[str, ...]

_ANY = "*"
_NEAR_MISS = 0.8
_logger = logging.getLogger("howsure")


@dataclass(frozen=True)
class Fields:
    """The rules at one place in an answer, each with the steps that are left of its path."""

    rules: tuple[tuple[Steps, Rule], ...] = ()

    @classmethod
    def of(cls, fields: Mapping[str, Rule] | None) -> Self:
        """Check the option, and return the rules for the whole answer."""
        if not isinstance(fields, Mapping | None):
            raise TypeError('fields gives paths their rules, as in {"lines": "unordered"}')
        for path, rule in (fields or {}).items():
            if (path, rule) == ("", "ignore"):
                raise ValueError("fields cannot ignore the whole answer")
            if not isinstance(path, str) or (path and not all(path.split("."))):
                raise ValueError(f"{path!r} in fields is not a path, such as 'lines.amount'")
            if not (takes(rule, 2) if callable(rule) else rule in ("unordered", "ignore")):
                raise ValueError(
                    f"the rule for {path!r} must be 'unordered', 'ignore' or a function of two "
                    f"values, not {rule!r}"
                )
        rules = [(_steps(path), rule) for path, rule in (fields or {}).items()]
        return cls(tuple(sorted(rules, key=lambda each: sum(step != _ANY for step in each[0]))))

    @property
    def own(self) -> Rule | None:
        """The rule for this very place: of several, the one whose path names it most exactly."""
        return next((rule for steps, rule in reversed(self.rules) if not steps), None)

    def below(self, name: object, *, is_item: bool) -> "Fields":
        """Return the rules for a field or an item. A path may leave out a list's positions."""
        kept = []
        for steps, rule in self.rules:
            if steps and steps[0] in (_ANY, str(name)):
                kept.append((steps[1:], rule))
            elif steps and is_item and not steps[0].isdigit():
                kept.append((steps, rule))
        return Fields(tuple(kept))

    def of_tool(self, name: str) -> "Fields":
        """Return the rules for the arguments of every call to a tool."""
        heads = ((_ANY,), _steps(name))
        return Fields(
            tuple(
                (steps[len(head) :], rule)
                for steps, rule in self.rules
                for head in heads
                if steps[: len(head)] == head and steps[len(head) :]
            )
        )

    def outside(self, kind: object) -> "Fields":
        """Return the rules whose paths an answer type lacks, and which may so be for tools."""
        if not isinstance(kind, type):
            return self
        return Fields(tuple(each for each in self.rules if not list(_reach(kind, each[0]))))

    @property
    def nested(self) -> "Fields":
        """The rules whose paths have several steps, as that of a tool's argument does."""
        return Fields(tuple(each for each in self.rules if len(each[0]) > 1))

    def check_tools(self, tools: Sequence[ToolData], *, are_all: bool | None) -> None:
        """Refuse a path that its tool lacks, and `unordered` for what is no list.

        Args:
            tools: The tools.
            are_all: Whether a path must be for one of them. If that is not known, one that is for
                none is refused only where it looks like a misspelling.
        """
        schemas = schemas_of(tools)
        for steps, rule in self.rules:
            path, single = ".".join(steps), Fields(((steps, rule),))
            own = [(name, rest) for name in schemas for rest, _ in single.of_tool(name).rules]
            found = [
                each
                for name, rest in own
                for each in _reach(without_references(schemas[name]), rest)
            ]
            if found and rule == "unordered" and not any(map(_may_be_array, found)):
                raise OptionError(f"{path!r} in fields is no list, so it has no order")
            is_named = bool(own) and steps[0] != _ANY
            if found or not (is_named or are_all is not False):
                continue
            known = [p for n, s in schemas.items() for p in _paths(without_references(s), n)]
            if is_named or are_all or path in schemas or _is_misspelt(steps, known):
                near = get_close_matches(path, known, n=5, cutoff=0)
                raise OptionError(
                    f"fields names {path!r}, which is no argument of a tool; the nearest paths "
                    f"are {', '.join(near) or 'none'}"
                )

    def check(self, kind: type[BaseModel], *, may_have_tools: bool = False) -> None:
        """Refuse a path that a class lacks, unless it may be a tool's, and a wrong `unordered`."""
        for steps, rule in self.rules:
            path = ".".join(steps)
            if not (found := list(_reach(kind, steps))):
                if may_have_tools and steps[1:] and not _is_meant_for(kind, steps):
                    continue
                names = ", ".join(kind.model_fields)
                raise ValueError(f"{kind.__name__} has no field {path!r}; it has {names}")
            if rule == "unordered" and not any(map(_may_be_array, found)):
                raise ValueError(f"{path!r} of {kind.__name__} is no list, so it has no order")
        if self.rules and all(
            self.below(name, is_item=False).own == "ignore" for name in kind.model_fields
        ):
            raise ValueError(f"fields ignores all of {kind.__name__}, so any two would agree")

    def strays(self, values: list[Any]) -> list[str]:
        """Return the paths that lead nowhere in any of some values."""
        return [
            ".".join(steps)
            for steps, rule in self.rules
            if not any(Fields(((steps, rule),))._may_reach(value) for value in values)
        ]

    def _may_reach(self, value: Any) -> bool:
        inside = children(value)
        if self.own or value is None or inside == {}:  # an empty list might have held it
            return True
        below = (
            (self.below(name, is_item=is_list(value)), v) for name, v in (inside or {}).items()
        )
        return any(rest.rules and rest._may_reach(child) for rest, child in below)

    def describe(self) -> dict[str, str]:
        """Return what a policy or a run records."""
        return {
            ".".join(steps): rule if isinstance(rule, str) else describe_function(rule)
            for steps, rule in self.rules
        }


def fields_from(description: Mapping[str, str]) -> dict[str, Any]:
    """Return the option that a description stands for, without its functions."""
    words = ("unordered", "ignore")
    return {path: rule if rule in words else Absent(rule) for path, rule in description.items()}


def _steps(path: str) -> Steps:
    return tuple(path.split(".")) if path else ()


def _is_misspelt(steps: Steps, known: list[str]) -> bool:
    """Say whether a path is an argument's, but for a slip in the tool's name or without it."""
    path, rest = ".".join(steps), ".".join(steps[1:])
    parts = [each.partition(".") for each in known]
    tools = [tool for tool, _, argument in parts if argument == rest]
    is_bare = any(argument == path for *_, argument in parts)
    return is_bare or bool(tools and get_close_matches(steps[0], tools, cutoff=_NEAR_MISS))


def _is_meant_for(kind: type[BaseModel], steps: Steps) -> bool:
    """Say whether a path starts with a field of a class, or would lead to one but for a slip."""
    near = get_close_matches(steps[0], kind.model_fields, cutoff=_NEAR_MISS)
    return steps[0] in near or any(list(_reach(kind, (name, *steps[1:]))) for name in near)


def _forms(schema: Any) -> list[Schema]:
    """Return the members of a union, or the one schema. A Python type may stand for a schema."""
    if not isinstance(schema, Mapping):
        return _forms_of_type(schema)
    members = [each for word in ("anyOf", "oneOf", "allOf") for each in schema.get(word, ())]
    own = [schema] if "properties" in schema or not members else []
    return own + [form for member in members for form in _forms(member)]


def _forms_of_type(kind: Any) -> list[Schema]:
    """Return a type's outermost level as JSON schemas, with types in the place of the inner ones.

    Pydantic's own schema would not do: it leaves out skipped fields, and some classes have none.
    """
    origin, arguments = get_origin(kind) or kind, get_args(kind)
    if origin in (Union, UnionType, Annotated):
        options = arguments[:1] if origin is Annotated else arguments
        return [form for option in options for form in _forms(option)]
    if kind in (Any, object) or not (isinstance(kind, type) or get_origin(kind)):
        return [{}]  # like Any, an alias or a type variable may hold anything
    if _is(origin, RootModel):
        return _forms(origin.model_fields["root"].annotation)
    if _is(origin, BaseModel):
        members = {name: field.annotation for name, field in origin.model_fields.items()}
        has_extras = origin.model_config.get("extra") == "allow"
        return [{"type": "object", "properties": members, "additionalProperties": has_extras}]
    if is_dataclass(origin) or is_typeddict(origin):
        return [{"type": "object", "properties": get_type_hints(origin)}]
    if _is(origin, Mapping):
        return [{"type": "object", "additionalProperties": arguments[-1] if arguments else Any}]
    if _is(origin, Sequence | Set) and not _is(origin, str | bytes):
        return [{"type": "array", "items": item} for item in arguments or [Any] if item is not ...]
    return [{"type": "scalar"}]


def _is(kind: Any, base: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, base)


def _may_be_array(form: Schema) -> bool:
    return "array" in form.get("type", "array")


def _reach(schema: Any, steps: Steps) -> Iterator[Schema]:
    """Yield each schema that a path can lead to, in a tool's schema or in a class."""
    for form in _forms(schema):
        if not steps:
            yield form
            continue
        if _may_be_array(form) and "properties" not in form:
            rest = steps[1:] if steps[0] == _ANY or steps[0].isdigit() else steps
            yield from _reach(form["items"], rest) if "items" in form else [{}]
        if "object" in form.get("type", "object"):
            for name, member in form.get("properties", {}).items():
                if steps[0] in (_ANY, name):
                    yield from _reach(member, steps[1:])
            if (other := form.get("additionalProperties", "properties" not in form)) is not False:
                yield from _reach(other, steps[1:])


def _paths(schema: Any, prefix: str) -> Iterator[str]:
    """Yield the path of every argument that a schema names."""
    for form in _forms(schema):
        if "items" in form:
            yield from _paths(form["items"], prefix)
        for name, member in form.get("properties", {}).items():
            yield f"{prefix}.{name}"
            yield from _paths(member, f"{prefix}.{name}")


@dataclass(frozen=True)
class Tree:
    """A value without its ignored fields.

    Attributes:
        key: Equal for values that agree in all that no function decides.
        asks: Whether a function decides on it, or on anything inside.
    """

    value: Any
    rule: Rule | None
    key: Hashable
    asks: bool = False
    branches: dict[Any, "Tree"] = field(default_factory=dict)

    @classmethod
    def of(cls, value: Any, fields: Fields, key: Callable[[Any], Hashable] = key_of) -> Self:
        """Return a value's tree. `key` says which values of one piece are the same."""
        if callable(rule := fields.own):
            return cls(value, rule, None, asks=True)
        if (inside := children(value)) is None:
            return cls(value, None, key(value))
        is_item = is_list(value)
        below = {name: fields.below(name, is_item=is_item) for name in inside}
        branches: dict[Any, Tree] = {
            name: cls.of(inside[name], below[name], key)
            for name in inside
            if below[name].own != "ignore"
        }
        return cls._holding(value, rule if is_item else None, branches)

    @classmethod
    def of_calls(cls, by_tool: Mapping[str, list[Any]], fields: Fields) -> Self:
        """Return the tree of some calls' arguments. Every letter counts, and their order not."""
        tools: dict[Any, Tree] = {}
        for tool, calls in by_tool.items():
            own = fields.of_tool(tool)
            trees = {at: Tree.of(args, own, json_key) for at, args in enumerate(calls)}
            tools[tool] = cls._holding(calls, "unordered", trees)
        return cls._holding(by_tool, None, tools)

    @classmethod
    def _holding(cls, value: Any, rule: Rule | None, branches: dict[Any, "Tree"]) -> Self:
        keys = Counter(tree.key if rule else (name, tree.key) for name, tree in branches.items())
        asks = any(tree.asks for tree in branches.values())
        return cls(value, rule, (shape_of(value), frozenset(keys.items())), asks, branches)

    @property
    def is_blank(self) -> bool:
        """Whether all that the value says is ignored. A record's class says something."""
        if callable(self.rule) or is_record(self.value) or not children(self.value):
            return False
        return all(tree.is_blank for tree in self.branches.values())

    def paths(self, prefix: str = "") -> Iterator[str]:
        """Yield the path of every field, nested ones too."""
        for name, tree in self.branches.items():
            yield f"{prefix}{name}"
            yield from tree.paths(f"{prefix}{name}.")


def same_tree(one: Tree, other: Tree) -> Asking[bool]:
    """Say whether two values agree."""
    if one.key != other.key or one.asks != other.asks:
        return False
    if callable(one.rule):
        if one.value is None and other.value is None:
            return True
        return (yield from compared(one.rule, one.value, other.value))
    if not one.asks:
        return True
    if one.rule == "unordered":
        return len((yield from _equal_items(one, other))) == len(one.branches)
    for name, tree in one.branches.items():
        if not (yield from same_tree(tree, other.branches[name])):
            return False
    return True


def shared_paths(one: Tree, other: Tree, prefix: str = "") -> Asking[set[str]]:
    """Return the paths of one value at which another agrees with it."""
    found: set[str] = set()
    partners = {name: name for name in one.branches if name in other.branches}
    if one.rule == "unordered":
        partners = _with_nearest(one, other, (yield from _surely(_equal_items(one, other), {})))
    for name, partner in partners.items():
        pair, path = (one.branches[name], other.branches[partner]), f"{prefix}{name}"
        if (yield from _surely(same_tree(*pair), False)):
            found |= {path, *pair[0].paths(f"{path}.")}
        else:
            found |= yield from shared_paths(*pair, f"{path}.")
    return found


def _equal_items(one: Tree, other: Tree) -> Asking[dict[Any, Any]]:
    """Pair as many items as possible with one that agrees. None serves twice."""
    free: dict[Hashable, dict[Any, None]] = defaultdict(dict)
    taken: dict[Hashable, list[Any]] = defaultdict(list)
    for name, tree in other.branches.items():
        free[tree.key][name] = None
    owners: dict[Any, Any] = {}

    def place(name: Any, tried: set[Any]) -> Asking[bool]:
        # Under a tolerance an item may fit several, so an earlier one may have to make way.
        tree = one.branches[name]
        for partner in chain(free[tree.key], taken[tree.key] if tree.asks else ()):
            if partner not in tried and (yield from same_tree(tree, other.branches[partner])):
                tried.add(partner)
                if partner not in owners:
                    del free[tree.key][partner]
                    taken[tree.key].append(partner)
                if partner not in owners or (yield from place(owners[partner], tried)):
                    owners[partner] = name
                    return True
        return False

    for name in one.branches:
        yield from place(name, set())
    return {name: partner for partner, name in owners.items()}


def _with_nearest(one: Tree, other: Tree, partners: dict[Any, Any]) -> dict[Any, Any]:
    """Pair the items that are left by how many fields they have in common."""

    def left(tree: Tree, paired: Set[Any]) -> dict[int, set[Hashable]]:
        return {
            at: {(name, branch.key) for name, branch in item.branches.items()}
            for at, item in tree.branches.items()
            if at not in paired
        }

    return partners | pair_all(left(one, partners.keys()), left(other, set(partners.values())))


def _surely(step: Asking[Any], otherwise: Any) -> Asking[Any]:
    try:
        return (yield from step)
    except Exception:
        _logger.warning("a field's comparison failed, so its values stay apart", exc_info=True)
        return otherwise
