"""The functions that stand in for a judge, and what a policy or a run records of them."""

import dis
import inspect
import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from types import CodeType
from typing import Any, NamedTuple, NoReturn

from howsure._core.policy import digest

_PLAIN = (str, int, float)
_LOGIC_DIGEST = re.compile('(?<=#[0-9a-f]{8})#[0-9a-f]{8}(?=")')
_READS = ("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_ATTR")


class Statement(NamedTuple):
    """A sentence of an answer, with what it takes to understand it.

    Attributes:
        text: The sentence.
        lead: The heading, lead-in or table header that it stands under.
        after: The next sentence, if this one leads in to it.
        question: What the answer replies to.
    """

    text: str
    lead: str = ""
    after: str = ""
    question: str = ""


class Support(NamedTuple):
    """How well the passages support a statement, and the index of the one that does most."""

    score: float
    passage: int | None = None
    is_filler: bool = False


class Verifier(ABC):
    """A `verify` that takes all of an answer's sentences and passages at once.

    Attributes:
        description: What a policy records of it.
    """

    description: str

    @abstractmethod
    def support(
        self, statements: Sequence[Statement], passages: Sequence[tuple[str, str]]
    ) -> list[Support]:
        """Score each statement. A passage is what it is about, if that is known, and its text."""

    def __call__(self, claim: str, evidence: str) -> float:
        """Return how well one passage supports one sentence, from 0 to 1."""
        return self.support([Statement(claim)], [("", evidence)])[0].score


@dataclass(frozen=True)
class Absent:
    """Stands for a function of which a stored run has only the description."""

    description: str

    def __call__(self, *arguments: Any) -> NoReturn:
        """Raise, as it cannot be called."""
        raise LookupError(f"a run does not store the function {self.description}; give it again")


def describe_function(function: Any) -> str:
    """Return a function's name, a digest of its names and constants, and one of its logic.

    The digests tell two lambdas apart, and change with a prompt that is written in the function.
    Unlike the bytecode, they do not change with each version of Python.
    """
    if isinstance(function, Absent | Verifier):
        return function.description
    bound: list[Any] = []
    while isinstance(function, partial):
        bound += [*function.args, *function.keywords.values()]
        function = function.func
    name = getattr(function, "__qualname__", type(function).__name__)
    function = inspect.unwrap(function)
    bound += getattr(function, "__defaults__", None) or ()
    code = getattr(function, "__code__", None)
    words = {repr(word) for word in _words(code) if word != function.__doc__} if code else set()
    wording = digest([sorted(words), [v for v in bound if isinstance(v, _PLAIN)]])
    return f"{name}#{wording[:8]}#{digest(sorted(set(_logic(function))))[:8]}"


def digest_with_functions(data: Any) -> str:
    """Return a digest of data that describes functions, which `extends` an earlier release's."""
    earlier, count = _LOGIC_DIGEST.subn("", json.dumps(data, sort_keys=True, default=str))
    return digest(json.loads(earlier)) + (f"#{digest(data)[:8]}" if count else "")


def extends(old: object, new: object) -> bool:
    """Say whether a description only adds digests, which an earlier release did not record."""
    if not (isinstance(old, str) and isinstance(new, str) and new.startswith(old)):
        return False
    return bool(re.fullmatch("(#[0-9a-f]{8})+", new[len(old) :]))


def _logic(function: Any) -> Iterator[str]:
    """Yield a function's constants and operators, and the numbers around it that it reads.

    Text around it is left out, since it may be a key, and so is what the function itself changes.
    """
    owner = getattr(function, "__self__", function)
    function = function if inspect.isroutine(function) else type(function).__call__
    if not isinstance(code := getattr(function, "__code__", None), CodeType):
        return
    yield from _constants(function, code)
    around = {**function.__globals__, **getattr(owner, "__dict__", {})}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not yet assigned
            around[name] = cell.cell_contents
    steps = [step for each in _codes(code) for step in dis.get_instructions(each)]
    changed = {step.argval for step in steps if step.opname.startswith("STORE_")}
    numbers = {name: value for name, value in around.items() if name not in changed}
    for step in steps:
        if step.opname in ("COMPARE_OP", "CONTAINS_OP"):
            yield str(step.argval)
        elif step.opname == "BINARY_OP" and step.argrepr != "[]":
            yield step.argrepr
        elif step.opname in _READS and isinstance(numbers.get(step.argval), int | float):
            yield f"{step.argval}={numbers[step.argval]}"


def _constants(function: Any, code: CodeType) -> Iterator[str]:
    """The first digest misses sets, keyword defaults and a callable object, and may not change."""
    defaults = dict(enumerate(function.__defaults__ or ())) | (function.__kwdefaults__ or {})
    yield from (f"{at}={value!r}" for at, value in defaults.items() if isinstance(value, _PLAIN))
    for value in (value for each in _codes(code) for value in each.co_consts):
        if isinstance(value, frozenset):
            yield repr(sorted(map(repr, value)))
        elif isinstance(value, (*_PLAIN, tuple)) and value != function.__doc__:
            yield repr(value)


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _words(code: CodeType) -> Iterator[object]:
    for each in _codes(code):
        yield from each.co_names
        yield from (value for value in each.co_consts if isinstance(value, (*_PLAIN, tuple)))
