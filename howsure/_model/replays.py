"""Notice a reply that a gateway's cache has already given to another draw."""

import re
import threading
from typing import Any

from howsure._core.estimate import Call

_REMEMBERED = 4096
_RANDOM_ID = re.compile(r"(?=.{20})(?:.*?(?:\d[A-Za-z]|[a-z][A-Z])){2}")
_CLOCK_ID = re.compile(r"\D*[12]\d{9}(?:\d{3})?")  # the time, in seconds or milliseconds


class Replays:
    """The ids of a model's recent replies.

    Equal texts prove nothing, since a sure model repeats itself. Equal ids do, but some servers
    give every reply the same one. So an id counts once the server has been seen to give another, or
    if it looks random; and no id counts after one has come with two texts. An id that is the time
    never counts, since the samples of one question share it.
    """

    def __init__(self) -> None:
        self._seen: dict[object, dict[str, tuple[int, int | None]]] = {}
        self._untrusted: set[object] = set()
        self._lock = threading.Lock()

    def check(self, call: Call, reply: Any, draw: int | None) -> Call:
        """Return a reply's record, as lost if it is a replay. Greedy calls have no `draw`."""
        metadata = getattr(reply, "response_metadata", {})
        id = metadata.get("id") or metadata.get("ResponseMetadata", {}).get("RequestId")
        model = str(metadata.get("model_name"))
        if call.fault or not isinstance(id, str) or not id or model in self._untrusted:
            return call
        if _CLOCK_ID.fullmatch(id):
            return call
        with self._lock:
            seen = self._seen.setdefault(model, {})
            text, first = seen.setdefault(id, (hash(call.text), draw))
            if len(seen) > _REMEMBERED:
                del seen[next(iter(seen))]
            if text != hash(call.text):
                self._untrusted.add(model)
            elif first != draw and (len(seen) > 1 or _RANDOM_ID.match(id)):
                return call.model_copy(update={"fault": "cached"})
        return call
