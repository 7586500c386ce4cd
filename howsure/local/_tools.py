"""Writes a reply that may call tools. Each call is held to its tool's schema."""

import json
import uuid
from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.messages import AIMessage
from langchain_core.messages.tool import invalid_tool_call, tool_call
from langchain_core.utils.function_calling import convert_to_openai_tool

from howsure.local._grammar import choice, json_grammars
from howsure.local._messages import CALLS_START
from howsure.local._reply import Reply

Tools = Mapping[str, Mapping[str, Any]]
"""Each tool's name, description and parameters, by its name."""

_OPENING = CALLS_START.removesuffix(">")  # the bracket may share a token with what follows
_CALL_TAGS = (CALLS_START, _OPENING)
_WORDS = r"[^<\[{\x00-\x20] [^\x00]*"
_ANSWER = "Answer the user in words, when no other tool is needed or the work is done."


class Toolbox:
    """The tools that one reply may call.

    A small model that has made one call starts every later reply as a call too, but it is good
    at choosing among tools. So where no call is required, answering is offered as one more tool.

    Attributes:
        tools: Those that the choice leaves.
        required: Whether the reply has to call one.

    Raises:
        ValueError: A tool is not a function, or the choice is not among the tools.
    """

    def __init__(self, tools: Sequence[Any], tool_choice: Any, parallel: bool = False) -> None:
        described = [convert_to_openai_tool(tool) for tool in tools]
        if others := [tool["type"] for tool in described if "function" not in tool]:
            raise ValueError(f"The embedded model calls only functions, not {others[0]!r}.")
        self.tools: Tools = {tool["function"]["name"]: tool["function"] for tool in described}
        self.required = tool_choice not in (None, False, "auto", "none")
        self._parallel = parallel
        if tool_choice == "none":
            self.tools = {}
        elif self.required and not (self.tools and tool_choice in (True, "any", "required")):
            is_openai = isinstance(tool_choice, Mapping)
            name = tool_choice.get("function", {}).get("name") if is_openai else tool_choice
            if name not in self.tools:
                raise ValueError(
                    f"tool_choice is {tool_choice!r}, but the tools are {list(self.tools)}."
                )
            self.tools, self._parallel = {name: self.tools[name]}, False
        self._answer = "answer"
        while self._answer in self.tools:
            self._answer += "_"

    @property
    def offered(self) -> Tools:
        """The tools that the model is shown."""
        if self.required or not self.tools:
            return self.tools
        return {**self.tools, self._answer: {"name": self._answer, "description": _ANSWER}}

    def write(self, reply: Reply, *, after_result: bool = False) -> AIMessage | None:
        """Let the model write text, calls, or text and then calls.

        After a tool's result it chooses first, or it would announce its next call and not make it.

        Returns:
            The message, or None if the model is to start again in words.
        """
        if not self.tools:
            return None
        if not (self.required or after_result):
            reply.fill(endings=_CALL_TAGS, ends_before=_opens_like_a_call)
        text = _untagged(reply.text)
        if reply.ended_early or (text and text == reply.text):
            return AIMessage(text)
        reply.write(CALLS_START.removeprefix(reply.text[len(text) :].strip()))
        name = _choose(reply, '[{"name": "', self.offered)
        if name == self._answer:
            return AIMessage(text) if text else None
        calls = self._write_calls(reply, name)
        if reply.ended_early:  # even a whole call may be only a part of what the model meant to do
            broken = [
                invalid_tool_call(
                    name=name, args=args, id=_new_id(), error="The reply was cut off."
                )
                for name, args in calls
            ]
            return AIMessage(text, invalid_tool_calls=broken)
        whole = [tool_call(name=name, args=json.loads(args), id=_new_id()) for name, args in calls]
        return AIMessage(text, tool_calls=whole)

    def _write_calls(self, reply: Reply, name: str) -> list[tuple[str, str]]:
        """Return the name and the JSON arguments of each call, as far as they were written."""
        closing = '"}" ("]" "</"? | ",")' if self._parallel else '"}]" "</"?'
        calls: list[tuple[str, str]] = []
        while name:
            reply.write(' "arguments":')
            schema = {"type": "object", "properties": {}, **self.tools[name].get("parameters", {})}
            grammars = json_grammars(schema, bounded=False)
            written = reply.fill(*(f'" " args {closing}\nargs ::= {each}' for each in grammars))
            if reply.ended_early:
                return [*calls, (name, written.strip())]
            calls.append((name, written.rpartition("}")[0].strip()))
            if not written.endswith(","):
                return calls
            name = _choose(reply, ' {"name": "', self.tools)
        return [*calls, ("", "")]


def _choose(reply: Reply, lead: str, tools: Tools) -> str:
    """Return the name of the tool that the model picks, or none if the reply ends first."""
    names = {f"{json.dumps(name, ensure_ascii=False)[1:]},": name for name in tools}
    reply.write(lead)
    return names.get(reply.fill(choice(names), endings=tuple(names)), "")


def _opens_like_a_call(piece: bytes, text: str, count: int) -> bool:
    """Models open a call with a tag or with bare JSON, whatever they are told."""
    return not text.strip() and piece.lstrip().startswith((b"<", b"[", b"{"))


def write_words(reply: Reply) -> AIMessage:
    """Let a model that has tools write text, and no call."""
    reply.fill(_WORDS, endings=_CALL_TAGS, one_line=False)
    return AIMessage(_untagged(reply.text))


def _untagged(text: str) -> str:
    return text.removesuffix(CALLS_START).removesuffix(_OPENING).rstrip()


def _new_id() -> str:
    return f"call_{uuid.uuid4().hex}"
