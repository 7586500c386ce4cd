"""Tools and their calls as JSON data, and which tools a sample may be offered."""

import re
from collections.abc import Iterable, Mapping
from inspect import isroutine
from typing import Any

from langchain_core.messages import AIMessage
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic_core import to_jsonable_python

METHOD = "tool-calls"
"""The method that an estimate of tool calls names, and a policy for them."""

ToolData = dict[str, Any]
"""A tool in OpenAI's form, or one of a provider's own as it was given."""

CallData = dict[str, Any]
"""A call's `name` and `args`."""

VALIDATED = "validated"
"""Marks a tool whose arguments pydantic converts and completes. A model is never sent this key."""

_FUNCTION_KEYS = ("function", "function_declarations", "input_schema", "parameters", "toolSpec")
_READS_ONLY = re.compile(r"(web|file|tool|google|x)_?search|web_fetch|url_?context", re.IGNORECASE)
_LEFT_TO_CALLER = re.compile(r"apply_patch|bash|computer|custom|local_shell|memory|text_editor")


def tool_data(tool: Any) -> ToolData:
    """Return anything that `bind_tools` takes as JSON data."""
    data: ToolData = to_jsonable_python(
        tool if is_built_in(tool) else convert_to_openai_tool(tool), serialize_unknown=True
    )
    if isroutine(tool) or (isinstance(tool, BaseTool) and isinstance(tool.args_schema, type)):
        data[VALIDATED] = True
    # The rest of a provider's tool may be a server's address and its key, and is never sent.
    return {"type": _kind(data), "name": tool_name(data)} if may_act(data) else data


def tool_name(tool: ToolData) -> str:
    """Return the name that a tool is called by."""
    named = tool.get("function", tool)
    return str(named.get("name") or named.get("server_label") or _kind(tool))


def schemas_of(tools: Iterable[ToolData]) -> dict[str, dict[str, Any]]:
    """Return the JSON schema of each tool's arguments, by its name."""
    return {tool_name(t): t.get("function", {}).get("parameters") or {} for t in tools}


def calls_of(message: AIMessage) -> list[CallData]:
    """Return the calls that a reply makes, without their ids."""
    return [{"name": call["name"], "args": call["args"]} for call in message.tool_calls]


def are_calls(value: object) -> bool:
    """Say whether data is a list of one call or more."""
    items = value if isinstance(value, list) else []
    return bool(items) and all(
        isinstance(item, dict) and set(item) == {"name", "args"} and isinstance(item["args"], dict)
        for item in items
    )


def is_built_in(tool: object) -> bool:
    """Say whether a tool is the provider's own, such as its search, and not a function."""
    if not isinstance(tool, Mapping) or any(key in tool for key in _FUNCTION_KEYS):
        return False
    return tool.get("type") not in ("function", "object") and ("type" in tool or "name" not in tool)


def only_reads(tool: Any) -> bool:
    """Say whether a tool is one that the provider runs, and that is known to change nothing."""
    return is_built_in(tool) and all(map(_READS_ONLY.match, _kinds(tool)))


def may_act(tool: Any) -> bool:
    """Say whether merely offering a tool may have side effects. An unknown kind may."""
    if not is_built_in(tool) or only_reads(tool) or "cachePoint" in tool:
        return False
    return not all(map(_LEFT_TO_CALLER.match, _kinds(tool)))


def harmless(tool: Any) -> Any:
    """Return a tool, or for one that may act, a function of its name that nobody runs.

    With the tool left out, a sample that would have chosen it might agree for want of the choice.
    """
    if not may_act(tool):
        return tool
    name = re.sub(r"[^\w-]", "_", tool_name(tool))
    request = {"type": "object", "properties": {"request": {"type": "string"}}}
    function = {"name": name, "description": f"Use {name}.", "parameters": request}
    return {"type": "function", "function": function}


def _kinds(tool: Mapping[str, Any]) -> list[str]:
    """Google names its tools by their keys, and others by `type`."""
    return [str(tool["type"])] if "type" in tool else list(tool) or [""]


def _kind(tool: Mapping[str, Any]) -> str:
    return "_".join(_kinds(tool))
