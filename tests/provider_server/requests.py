"""Read a request's body, whatever its protocol."""

from pydantic.alias_generators import to_camel

_PLACES = ("options", "generationConfig", "inferenceConfig", "additionalModelRequestFields")
_PROMPT = ("system", "systemInstruction", "instructions", "messages", "contents", "input")


def sent(body, name):
    """Return a sampling parameter of a request, wherever its protocol keeps it."""
    places = [body, *(body.get(place) or {} for place in _PLACES)]
    return next((p[key] for p in places for key in (name, to_camel(name)) if key in p), None)


def prompt(body):
    """Return all the text of a request's messages."""
    return "\n".join(_texts([body.get(part) for part in _PROMPT]))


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
