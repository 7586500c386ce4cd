"""What an answer may rest on: the context, tools' results, documents and the system's own word."""

import base64
import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import regex
from langchain_core.documents import Document
from langchain_core.messages import AIMessage, BaseMessage, SystemMessage, ToolMessage

from howsure._core.display import as_text
from howsure._question import Question
from howsure.parsers.claims.echoes import Echoes, is_prose, items_in, values_in
from howsure.parsers.claims.excerpts import most_alike

NOTHING_FOUND = "(No passage was found.)"
"""Stands for a context that was given, and is empty."""

_DOCUMENT_BLOCKS = ("document", "text-plain", "file", "resource", "search_result")
_DATA_URL = regex.compile(r"data:(?P<media_type>[^;,]+)[^,]*;base64,(?P<data>.*)", regex.DOTALL)
_TEXT_TYPE = regex.compile(r"text/|application/(?:json|xml)")


class Passage(NamedTuple):
    """A piece of evidence.

    Attributes:
        text: All of it, exactly as it was given.
        shown: What is read in one check: it may be a piece, and it has no echo of the agent.
        origin: What a judge is told of where it comes from.
        subject: The same for a verifier, which could take the agent's words for evidence.
        reference: Where in the conversation it is.
        documents: The id and the text of each `Document` that it was made from.
        is_retrieved: Whether it was looked up for this conversation. The answer then has to rest
            on the evidence alone. A system message or a document need not cover all of it.
        has_content: False for a tool's error, or where nothing was found.
    """

    text: str
    shown: str
    origin: str = ""
    subject: str = ""
    reference: str = ""
    documents: tuple[tuple[str | None, str], ...] = ()
    is_retrieved: bool = True
    has_content: bool = True

    @classmethod
    def of(cls, text: str, origin: str = "", **fields: Any) -> "Passage":
        """Return a passage that is shown whole."""
        has_content = bool(text.strip()) and text != NOTHING_FOUND
        return cls(text, text, origin, has_content=has_content, **fields)

    def id_for(self, sentence: str) -> str | None:
        """Return the id of the document that has most of a sentence's words."""
        (at,) = most_alike([sentence], [text for _, text in self.documents])
        return None if at is None else self.documents[at][0]


def has_evidence(question: Question) -> bool:
    """Say whether `claims` has anything to check an answer against, other than samples."""
    messages = [] if isinstance(question.question, str) else question.question
    has_looked = question.found_nothing or any(message.type == "tool" for message in messages)
    return has_looked or bool(evidence_of(question))


def evidence_of(question: Question) -> list[Passage]:
    """Return a question's evidence, in the order in which a judge reads it."""
    found = [] if isinstance(question.question, str) else evidence_in(question.question)
    ids = question.context_ids or [None] * len(question.context)
    context: dict[str, Passage] = {}
    for text, id in zip(question.context, ids, strict=True):
        is_whole = text == NOTHING_FOUND or not question.context_is_partial
        context.setdefault(text, Passage.of(text, documents=((id, text),), is_retrieved=is_whole))
    given = [each for each in found if not each.is_retrieved]
    results = [each for each in found[len(given) :] if each.origin or each.text not in context]
    return [*given, *context.values(), *results]


def evidence_in(messages: Sequence[BaseMessage]) -> list[Passage]:
    """Return the evidence in some messages. What the user and the assistant have said is none.

    A tool that failed, or found nothing, counts. Without it the answer would be checked against
    samples, which may all say that the tool worked.
    """
    given: list[Passage] = []
    results: list[Passage] = []
    calls: dict[str | None, dict[str, Any]] = {}
    echoes = Echoes()

    def add_result(id: str | None, name: str | None, content: Any, has_failed: bool) -> None:
        text, call = "\n".join(_texts(content)), calls.get(id)
        shown = echoes.taken_from(text, call)
        kind = "error" if has_failed else "result"
        origin = f"the {kind} of the tool call {quoted(call or name or 'unnamed')}"
        passage = Passage.of(text, origin, subject=_subject(call), reference=f"tool:{id}")
        has_content = passage.has_content and not has_failed
        results.append(passage._replace(shown=shown, has_content=has_content))

    for message in messages:
        if isinstance(message, AIMessage):
            calls |= {call["id"]: {call["name"]: call["args"]} for call in message.tool_calls}
            echoes.add([call["args"] for call in message.tool_calls])
        elif isinstance(message, ToolMessage):
            has_failed = message.status == "error"
            add_result(message.tool_call_id, message.name, message.content, has_failed)
            results[-1] = results[-1]._replace(documents=tuple(documents_in(message.artifact)))
        else:
            given += _given(message)
            for block in _blocks(message, "tool_result"):  # Anthropic's own form of a result
                has_failed = bool(block.get("is_error"))
                add_result(block.get("tool_use_id"), None, block.get("content"), has_failed)
    from_providers = {
        text: Passage.of(text, reference=f"message:{message.id}")
        for message in messages
        for text in provider_results([message])
    }
    return [*given, *from_providers.values(), *results]


def references(messages: Sequence[BaseMessage]) -> dict[str, str]:
    """Return, by its text, where in a conversation each passage is."""
    # A plain reply holds no passage, and its calls would only be searched for echoes.
    holders = [m for m in messages if not (isinstance(m, AIMessage) and _is_plain(m))]
    return {passage.text: passage.reference for passage in evidence_in(holders)}


def provider_results(messages: Iterable[BaseMessage]) -> list[str]:
    """Return what the tools that a provider ran have found, and each passage cited from it.

    It comes inside the model's own replies.
    """
    # Plain text has no blocks, and asking a message for them is slow.
    replies = (m for m in messages if isinstance(m, AIMessage) and not _is_plain(m))
    found = (text for reply in replies for b in reply.content_blocks for text in _results(b))
    return list(dict.fromkeys(found))


def quoted(value: Any) -> str:
    """Return a value as JSON on one line, so that none of it can pass for a line of a prompt."""
    text = json.dumps(value, ensure_ascii=False, default=str)
    return text.translate({code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)})


def _given(message: BaseMessage) -> Iterator[Passage]:
    """Yield a system message's text, and each document that is attached to a message."""
    is_system = isinstance(message, SystemMessage)
    reference = "system" if is_system else f"message:{message.id}"
    texts = [(str(message.text), "the system message")] if is_system else []
    texts += [("\n".join(_texts(b)), "a document") for b in _blocks(message, *_DOCUMENT_BLOCKS)]
    for text, origin in texts:
        if text.strip():
            yield Passage.of(text, origin, reference=reference, is_retrieved=False)


def _blocks(message: BaseMessage, *types: str) -> list[dict[str, Any]]:
    blocks = [] if isinstance(message.content, str) else message.content
    return [b for b in blocks if isinstance(b, dict) and b.get("type") in types]


def _texts(content: Any) -> Iterator[str]:
    """Yield what content blocks hold as text or data. An image, a sound or a PDF is not read."""
    if isinstance(content, str):
        yield content
    elif isinstance(content, list):
        yield from (text for block in content for text in _texts(block))
    elif isinstance(content, dict) and ("json" in content or "type" not in content):
        yield quoted(content.get("json", content))
    elif isinstance(content, dict):
        inner = (content.get(key) for key in ("source", "resource", "file"))
        held = next((each for each in inner if isinstance(each, dict)), content)
        yield from _texts(held.get("text") or held.get("content") or _file_text(held))


def _file_text(file: dict[str, Any]) -> str | None:
    if url := _DATA_URL.match(file.get("file_data") or ""):
        file = url.groupdict()
    data = file.get("data") or file.get("base64") or file.get("blob")
    media_type = file.get("media_type") or file.get("mime_type") or file.get("mimeType") or ""
    if isinstance(data, str) and file.get("type") == "text":
        return data
    if isinstance(data, str) and _TEXT_TYPE.match(media_type):
        with suppress(ValueError):
            return base64.b64decode(data).decode()
    return None


def documents_in(artifact: Any) -> Iterator[tuple[str | None, str]]:
    """Find the documents in a tool's artifact. After JSON, each is a dict."""
    if isinstance(artifact, Document):
        yield artifact.id, artifact.page_content
    elif isinstance(artifact, dict) and isinstance(text := artifact.get("page_content"), str):
        yield None if artifact.get("id") is None else str(artifact["id"]), text
    elif isinstance(artifact, dict | list | tuple):
        for item in artifact.values() if isinstance(artifact, dict) else artifact:
            yield from documents_in(item)


def _subject(call: dict[str, Any] | None) -> str:
    """Return the names and numbers in a call. Without them, "shipped" is about no order."""
    if not call:
        return ""
    ((name, args),), items = call.items(), items_in(call.values())
    named = (f"{key} {v}" for key, v in values_in(args) if not (is_prose(str(v)) or v in items))
    return f"{name.replace('_', ' ')} ({', '.join(named)}):"


def _is_plain(reply: AIMessage) -> bool:
    return isinstance(reply.content, str) and not (
        reply.additional_kwargs.keys() - {"turn_usage", "refusal"}
        or "grounding_metadata" in reply.response_metadata
    )


def _results(block: Any) -> Iterator[str]:
    if block["type"] == "server_tool_result" and (output := block.get("output")):
        yield f"A tool returned: {as_text(_legible(output))}"
    for note in block.get("annotations") or ():
        # A citation with a place in the reply quotes the reply, which no sample may see.
        if note.get("cited_text") and note.get("end_index") is None:
            yield f"{note.get('title') or note.get('url') or 'A source'}: {note['cited_text']}"


def _legible(data: Any) -> Any:
    if isinstance(data, dict):
        return {key: _legible(v) for key, v in data.items() if not key.startswith("encrypted_")}
    return list(map(_legible, data)) if isinstance(data, list) else data
