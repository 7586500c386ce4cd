"""Make each random draw a request of its own, with no change to its prompt.

A gateway's response cache answers equal requests with one reply, and a guess would look sure.
"""

import zlib
from collections.abc import Mapping, Sequence
from random import SystemRandom
from typing import TYPE_CHECKING, Any

from howsure._model.providers import STOP, Provider, kind_of, places

if TYPE_CHECKING:
    from howsure._model.tuning import Tuning

MARK = "draw mark"
"""Its name among the parameters that a provider has turned down."""

_MOST_STOPS = 4
_random = SystemRandom()


def seed_for(own: int | None, tuning: "Tuning") -> int | None:
    """Give each draw a seed of its own: one shared seed would make all samples the same."""
    base = own if tuning.seed is None else tuning.seed
    if base is None or "seed" in tuning.rejected:
        return None
    return zlib.crc32(f"{base}:{tuning.draw}".encode()) >> 1


def apart_by(provider: Provider, tuning: "Tuning") -> str | None:
    """Return what howsure adds to a call: a `seed`, or else a mark, or nothing."""
    is_drawn = tuning.temperature != 0 and not tuning.n
    if provider.seed and "seed" not in tuning.rejected:
        return "seed" if is_drawn or tuning.seed is not None else None
    return MARK if provider.mark and is_drawn and MARK not in tuning.rejected else None


def set_apart(
    fields: Mapping[str, Any],
    update: dict[str, Any],
    arguments: dict[str, Any],
    provider: Provider,
    tuning: "Tuning",
) -> None:
    """Add that to the `update` of a model's fields, or to a call's arguments."""
    if (added := apart_by(provider, tuning)) == MARK:
        _mark({**fields, **update}, update, arguments, provider.mark)
    elif added and provider.seed and not _has_seed(update, arguments):
        seed = _random.getrandbits(31) if tuning.seed is None else seed_for(None, tuning)
        own = arguments if provider.binds else update
        arguments.get(provider.whole or "", own)[provider.seed] = seed


def _has_seed(*parameters: Mapping[str, Any]) -> bool:
    given = (pair for held in parameters for place in places(held) for pair in place.items())
    return any(value is not None and kind_of(name) == "seed" for name, value in given)


def _mark(
    fields: Mapping[str, Any], update: dict[str, Any], arguments: dict[str, Any], at: Sequence[str]
) -> None:
    """Add metadata, or a stop sequence that no model will write."""
    mark = f"howsure-{_random.getrandbits(48):012x}"
    if at != STOP:
        place = arguments if at[0] in arguments else update
        place[at[0]] = _with_entry(arguments.get(at[0], fields.get(at[0])), at[1:], mark)
        return
    bound = [arguments.pop(name) for name in list(arguments) if kind_of(name) == "stop"]
    own: Any = next(filter(None, [*bound, fields.get("stop"), fields.get("stop_sequences")]), [])
    stops = [own] if isinstance(own, str) else list(own)
    arguments["stop"] = stops if len(stops) >= _MOST_STOPS else [*stops, mark]


def _with_entry(held: Mapping[str, Any] | None, path: Sequence[str], mark: str) -> dict[str, Any]:
    held = held or {}
    if not path:
        return {**held, "howsure": mark}
    return {**held, path[0]: _with_entry(held.get(path[0]), path[1:], mark)}
