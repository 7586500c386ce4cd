"""Read a request's body, whatever its protocol."""

from pydantic.alias_generators import to_camel

_PLACES = ("options", "generationConfig", "inferenceConfig", "additionalModelRequestFields")
_MARKERS = {"cache_control", "cachePoint", "prompt_cache_breakpoint"}
_PROMPT = ("system", "systemInstruction", "instructions", "messages", "contents", "input")


def sent(body, name):
    """Return a sampling parameter of a request, wherever its protocol keeps it."""
    places = [body, *(body.get(place) or {} for place in _PLACES)]
    return next((p[key] for p in places for key in (name, to_camel(name)) if key in p), None)


def but_sampling(body):
    """Return a request without its temperature, and what tells its draw from others."""
    blank = {"temperature": None, "seed": None}
    stops = [stop for stop in body.get("stop_sequences", ()) if not stop.startswith("howsure-")]
    return {**body, **blank, "options": body.get("options", {}) | blank, "stop_sequences": stops}


def prompt(body):
    """Return all the text of a request's messages."""
    return "\n".join(_texts([body.get(part) for part in _PROMPT]))


def markers(body):
    """Return the text ahead of each of a request's cache markers."""
    system = body.get("system") or []
    turns = [{"content": system}, *body.get("messages", ()), *body.get("input", ())]
    contents = [turn.get("content") or [] for turn in turns]
    blocks = [b for each in contents for b in ([each] if isinstance(each, str) else each)]
    return [
        "".join(_texts(blocks[: place + 1]))
        for place, block in enumerate(blocks)
        if isinstance(block, dict) and _MARKERS & set(block)
    ]


def offered(body):
    """Return the names of the tools that a request offers."""
    tools = body.get("tools") or body.get("toolConfig", {}).get("tools") or []
    tools = [each for tool in tools for each in tool.get("functionDeclarations", [tool])]
    return [(tool.get("function") or tool.get("toolSpec") or tool).get("name") for tool in tools]


def _texts(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item)
    elif isinstance(value, dict):
        yield from _texts([value.get(key) for key in ("content", "parts", "text")])
