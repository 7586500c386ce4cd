"""How a reply ended. Truncation and refusal raise nothing, so they have to be looked for."""

import re

from langchain_core.messages import AIMessage

from howsure._core.estimate import Fault

# The provider's own word comes first: LangChain's is "other" for any that it does not know.
_REASON_KEYS = (
    "finish_reason",
    "stop_reason",
    "stopReason",
    "done_reason",
    "normalized_finish_reason",
)
_KEYS = (*_REASON_KEYS, "status", "native_finish_reason")
_BAD: dict[Fault, re.Pattern[str]] = {
    "refused": re.compile("refus|filter|safety|recitation|guardrail|prohibit|block|spii"),
    "cut_off": re.compile("length|max_|context|incomplete|error|fail|abort|cancel|malform"),
}
# Every word must be harmless: `tool_calls` is a good ending, and `too_many_tool_calls` is not.
_GOOD = re.compile(
    r"(?:(?:stop|stopp|end|eos|complete?|finish|normal|success|ok|done|null|unknown|tool|function)"
    r"(?:ed|ful|ing)?|reason|turn|of|text|token|sequence|word|criteria|calls?|use|[\W_]"
    r"|natural|string|found|reached|matched|met|hit)+"
)


def bad_finish(reply: AIMessage, *, must_finish: bool = False) -> Fault | None:
    """Return the fault that a reply's ending shows, if any.

    With `must_finish`, a reply that gives no reason for its end is a stream that broke off.
    """
    metadata = reply.response_metadata
    finish = " ".join(str(metadata[key]) for key in _KEYS if metadata.get(key)).lower()
    for fault, reason in _BAD.items():
        if reason.search(finish):
            return fault
    blocks = reply.content if isinstance(reply.content, list) else []
    refuses = any(isinstance(block, dict) and block.get("type") == "refusal" for block in blocks)
    if refuses or reply.additional_kwargs.get("refusal"):
        return "refused"
    # Providers keep adding reasons for giving up, so one that is not known to be good is a fault.
    given = str(next(filter(None, map(metadata.get, _REASON_KEYS)), "")).lower()
    return "cut_off" if (given or must_finish) and not _GOOD.fullmatch(given) else None
