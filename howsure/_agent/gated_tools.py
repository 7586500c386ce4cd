"""The tools that the middleware gates, and what a call to each has to pass."""

import json
import logging
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from langchain_core.messages import ToolCall
from langchain_core.tools import BaseTool
from langgraph.config import get_config

from howsure._core.internals import agent_tools
from howsure._core.policy import Policy, check_kind, is_for_calls
from howsure._core.tools import is_built_in, tool_data, tool_name
from howsure.nodes.gate.cases import Case
from howsure.nodes.gate.rules import Rules

ToolsOption = Iterable[str | BaseTool] | Mapping[str, float | Policy]

_logger = logging.getLogger("howsure")


@dataclass(frozen=True)
class GatedTools:
    """The rules for each gated tool, by its name."""

    rules: Mapping[str, Rules]

    @classmethod
    def of(
        cls, tools: ToolsOption, shared: Rules, rules_for: Callable[[Any, Any], Rules]
    ) -> "GatedTools":
        """Read the `tools` option. `rules_for` takes a threshold and a policy."""
        if isinstance(tools, str | BaseTool) or not isinstance(tools, Iterable):
            raise TypeError(f"tools is a list of names, such as ['issue_refund'], not {tools!r}")
        common, rules = replace(shared), {}
        for tool in tools:
            if not isinstance(name := tool.name if isinstance(tool, BaseTool) else tool, str):
                raise TypeError(f"tools holds the names of tools, not {tool!r}")
            if (bar := tools[name] if isinstance(tools, Mapping) else None) is None:
                rules[name] = common
            else:
                rules[name] = (
                    rules_for(None, bar) if isinstance(bar, Policy) else rules_for(bar, None)
                )
            _check_policy(name, rules[name].policy)
        return cls(rules)

    def distinct(self) -> list[Rules]:
        """Return each set of rules once."""
        return list({id(rules): rules for rules in self.rules.values()}.values())

    def among(self, calls: Iterable[ToolCall]) -> list[ToolCall]:
        """Return the calls that are gated."""
        return [call for call in calls if call["name"] in self.rules]

    def strictest(self, calls: Iterable[ToolCall]) -> Rules:
        """Return the rules with the highest threshold among those of a turn's tools."""
        each = (self.rules[call["name"]] for call in calls)
        return max(each, key=lambda rules: (rules.threshold is None, rules.threshold or 0))

    def passes(self, calls: Iterable[ToolCall], case: Case) -> bool:
        """Say whether a turn, which has one estimate, passes the rules of each of its tools."""
        return all(self.rules[call["name"]].passes(case) for call in calls)

    def offered(self, tools: Iterable[Any]) -> set[str]:
        """Return the names of the gated tools among those of a request."""
        return _names(tools) & self.rules.keys()

    def check_names(self, offered: Iterable[Any]) -> None:
        """Refuse a name that the agent has no tool for: misspelt, it would leave one ungated."""
        if not self.rules:
            return
        names = _names(offered)
        if not names >= self.rules.keys():  # other middleware may offer only some for a turn
            names |= agent_tools(get_config()).keys()
        if unknown := sorted(self.rules.keys() - names):
            raise ValueError(
                f"ConfidenceMiddleware cannot gate {unknown[0]!r}: the agent runs no such tool. "
                f"It runs {', '.join(sorted(names)) or 'none'}. "
                "If other middleware adds the tool to a request, list that before the gate"
            )


def _names(tools: Iterable[Any]) -> set[str]:
    return {
        tool.name if isinstance(tool, BaseTool) else tool_name(tool_data(tool))
        for tool in tools
        if not is_built_in(tool)
    }


def _check_policy(name: str, policy: Policy | None) -> None:
    check_kind(policy, tool_calls=True)
    if policy and not is_for_calls(policy):
        _logger.warning("the policy for %s does not say that it was fitted on tool calls", name)


def signature(call: ToolCall) -> str:
    """Return what is equal only for the very same call."""
    return json.dumps([call["id"], call["name"], call["args"]], sort_keys=True, default=repr)
