"""`fields=`: the rules for some fields of an answer, and comparing two answers under them."""

import logging
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field, is_dataclass
from types import UnionType
from typing import Annotated, Any, Literal, Self, Union, get_args, get_origin, get_type_hints

from pydantic import BaseModel, RootModel
from typing_extensions import is_typeddict

from howsure._core.functions import Absent, describe_function
from howsure.nodes.node import Asking, Compare, compared, takes
from howsure.parsers.types.values import children, is_list, is_record, key_of, shape_of

Rule = Literal["unordered", "ignore"] | Compare
Steps = tuple[str, ...]

_ANY = "*"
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

    def check(self, kind: type[BaseModel]) -> None:
        """Refuse a path that a class lacks, and `unordered` for what is no list."""
        for steps, rule in self.rules:
            path = ".".join(steps)
            if not (found := list(_reach(kind, steps))):
                names = ", ".join(kind.model_fields)
                raise ValueError(f"{kind.__name__} has no field {path!r}; it has {names}")
            if rule == "unordered" and not any(_is_open(t) or _is_list(t) for t in found):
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


def _reach(kind: Any, steps: Steps) -> Iterator[Any]:
    """Yield each type that a path can lead to."""
    origin, arguments = get_origin(kind) or kind, get_args(kind)
    if origin in (Union, UnionType, Annotated):
        for option in arguments[:1] if origin is Annotated else arguments:
            yield from _reach(option, steps)
    elif _is(origin, RootModel):
        yield from _reach(origin.model_fields["root"].annotation, steps)
    elif not steps or _is_open(kind):
        yield kind
    else:
        yield from _reach_inside(kind, steps)


def _reach_inside(kind: Any, steps: Steps) -> Iterator[Any]:
    origin, arguments = get_origin(kind) or kind, get_args(kind)
    if (members := _members(origin)) is not None:
        for name, member in members.items():
            if steps[0] in (_ANY, name):
                yield from _reach(member, steps[1:])
        if getattr(origin, "model_config", {}).get("extra") == "allow":
            yield Any
    elif _is(origin, Mapping):
        yield from _reach(arguments[-1] if arguments else Any, steps[1:])
    elif _is_list(kind):
        rest = steps[1:] if steps[0] == _ANY or steps[0].isdigit() else steps
        for item in arguments or [Any]:
            yield from () if item is ... else _reach(item, rest)


def _members(kind: Any) -> dict[str, Any] | None:
    if _is(kind, BaseModel):
        return {name: field.annotation for name, field in kind.model_fields.items()}
    return get_type_hints(kind) if is_dataclass(kind) or is_typeddict(kind) else None


def _is(kind: Any, base: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, base)


def _is_list(kind: Any) -> bool:
    origin = get_origin(kind) or kind
    return _is(origin, Sequence | Set) and not _is(origin, str | bytes)


def _is_open(kind: Any) -> bool:
    """Say whether a type leaves open what it holds, as `Any`, an alias or a type variable does."""
    return kind in (Any, object) or not (isinstance(kind, type) or get_origin(kind))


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
    def of(cls, value: Any, fields: Fields) -> Self:
        """Return a value's tree."""
        if callable(rule := fields.own):
            return cls(value, rule, None, asks=True)
        if not (inside := children(value)):
            return cls(value, None, key_of(value))
        is_item = is_list(value)
        below = {name: fields.below(name, is_item=is_item) for name in inside}
        branches: dict[Any, Tree] = {
            name: cls.of(inside[name], below[name])
            for name in inside
            if below[name].own != "ignore"
        }
        rule = rule if is_item else None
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
    alike: dict[Hashable, list[Any]] = {}
    for name, tree in other.branches.items():
        alike.setdefault(tree.key, []).append(name)
    owners: dict[Any, Any] = {}

    def place(name: Any, tried: set[Any]) -> Asking[bool]:
        # Under a tolerance an item may fit several, so an earlier one may have to make way.
        tree = one.branches[name]
        for partner in sorted(alike.get(tree.key, []), key=owners.__contains__):
            if partner in tried or (partner in owners and not tree.asks):
                continue
            if (yield from same_tree(tree, other.branches[partner])):
                tried.add(partner)
                if partner not in owners or (yield from place(owners[partner], tried)):
                    owners[partner] = name
                    return True
        return False

    for name in one.branches:
        yield from place(name, set())
    return {name: partner for partner, name in owners.items()}


def _with_nearest(one: Tree, other: Tree, partners: dict[Any, Any]) -> dict[Any, Any]:
    """Pair the items that are left by how many fields they have in common."""

    def marks(tree: Tree) -> set[Hashable]:
        return {(name, branch.key) for name, branch in tree.branches.items()}

    taken = set(partners.values())
    spare = {name: marks(tree) for name, tree in other.branches.items() if name not in taken}
    for name, tree in one.branches.items():
        if name not in partners and spare:
            own = marks(tree)
            partners[name] = max(spare, key=lambda partner: len(own & spare[partner]))
            del spare[partners[name]]
    return partners


def _surely(step: Asking[Any], otherwise: Any) -> Asking[Any]:
    try:
        return (yield from step)
    except Exception:
        _logger.warning("a field's comparison failed, so its values stay apart", exc_info=True)
        return otherwise
