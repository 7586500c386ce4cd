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


def set_apart(
    fields: Mapping[str, Any],
    update: dict[str, Any],
    arguments: dict[str, Any],
    provider: Provider,
    tuning: "Tuning",
) -> None:
    """Add a seed, or else a mark, to the `update` of a model's fields or to a call's arguments."""
    is_drawn = tuning.temperature != 0 and not tuning.n
    if provider.seed and "seed" not in tuning.rejected:
        given = (pair for held in (update, arguments) for p in places(held) for pair in p.items())
        if any(value is not None and kind_of(name) == "seed" for name, value in given):
            return
        seed = seed_for(None, tuning)
        if seed is None and is_drawn:
            seed = _random.getrandbits(31)
        if seed is not None:
            own = arguments if provider.binds else update
            arguments.get(provider.whole or "", own)[provider.seed] = seed
    elif provider.mark and is_drawn and MARK not in tuning.rejected:
        _mark({**fields, **update}, update, arguments, provider.mark)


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
