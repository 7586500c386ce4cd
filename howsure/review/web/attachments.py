"""The images and other files in a question. The server never fetches one, and nor does the page."""

import base64
import binascii
import mimetypes
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from typing import Any
from urllib.parse import unquote_to_bytes

from langchain_core.messages import HumanMessage
from starlette.exceptions import HTTPException
from starlette.responses import Response

from howsure._gate.case import CaseData
from howsure.review.web.markdown import is_harmless

EMBEDDED = re.compile(r"data:([\w.+-]+/[\w.+-]+)(?:;[\w.+=-]+)*;base64,([\w+/=-]{16,})", re.ASCII)
_IMAGES = {f"image/{name}" for name in ("avif", "bmp", "gif", "jpeg", "jpg", "png", "webp")}
_SVG = "image/svg+xml"
_KINDS = ("image", "audio", "video", "file", "media", "text-plain")


@dataclass(frozen=True)
class Attachment:
    """A file in a question.

    Attributes:
        number: Its place among those of the question.
        position: That of its message in the conversation.
        kind: Such as `image` or `file`.
        data: Its bytes, if the question holds them.
        address: Otherwise its URL, or its id with the provider.
    """

    number: int
    position: int
    kind: str
    media_type: str
    data: bytes | None
    address: str

    @property
    def is_image(self) -> bool:
        """Whether a browser can show it. As an image, an SVG file runs and loads nothing."""
        return self.data is not None and self.media_type in (*_IMAGES, _SVG)

    @property
    def is_link(self) -> bool:
        """Whether its address may be followed."""
        return is_harmless(self.address)


def attachments_in(case: CaseData) -> list[Attachment]:
    """Return the files of a question, or of a chain's input."""
    question, numbers = case["question"], count()
    asked = question.get("chain_input") or question["question"]
    is_conversation = "chain_input" not in question and not isinstance(asked, str)
    contents = [message["content"] for message in asked] if is_conversation else [asked]
    return [
        _attachment(next(numbers), position, block)
        for position, content in enumerate(contents)
        for block in _blocks(content)
    ]


def serve(case: CaseData, number: int) -> Response:
    """Return a file. Any but a plain image is a download, so that none becomes a page of ours."""
    found = attachments_in(case)[number : number + 1]
    if not found or (file := found[0]).data is None:
        raise HTTPException(404, "This review has no such file.")
    headers = {"Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; sandbox"}
    if file.media_type not in _IMAGES:
        suffix = mimetypes.guess_extension(file.media_type) or ""
        headers["Content-Disposition"] = f'attachment; filename="attachment-{number + 1}{suffix}"'
    media_type = file.media_type if file.is_image else "application/octet-stream"
    return Response(file.data, headers=headers, media_type=media_type)


def _blocks(data: Any) -> Iterator[dict[str, Any]]:
    """Yield each file at any depth, as LangChain's standard block."""
    if isinstance(data, str):
        yield from ({"type": "file", "url": found[0]} for found in EMBEDDED.finditer(data))
    elif isinstance(data, dict) and (block := _standard(data)):
        yield block
    elif isinstance(data, dict | list):
        for item in data.values() if isinstance(data, dict) else data:
            yield from _blocks(item)


def _standard(data: dict[str, Any]) -> dict[str, Any] | None:
    if not isinstance(data.get("type"), str):
        return None
    try:
        first: Any = HumanMessage([data]).content_blocks[0]
    except (ValueError, LookupError, TypeError, AttributeError):  # a chain's input is any data
        return None
    block: dict[str, Any] = data if first["type"] == "non_standard" else first
    has_content = block.keys() & {"base64", "data", "url", "file_id", "file_uri", "text", "id"}
    return block if block["type"] in _KINDS and has_content else None


def _attachment(number: int, position: int, block: dict[str, Any]) -> Attachment:
    media_type = str(block.get("mime_type") or "")
    address = str(next(filter(None, map(block.get, ("url", "file_uri", "file_id", "id"))), ""))
    data = _decoded(block.get("base64") or block.get("data"))
    if address.startswith("data:"):
        head, _, body = address.removeprefix("data:").partition(",")
        media_type, address = head.partition(";")[0], ""
        data = _decoded(body) if head.endswith(";base64") else unquote_to_bytes(body)
    elif isinstance(block.get("text"), str):
        media_type, data = "text/plain", block["text"].encode(errors="replace")
    kind = "image" if media_type.startswith("image/") else block["type"]
    return Attachment(number, position, kind, media_type.lower(), data, address)


def _decoded(text: Any) -> bytes | None:
    try:
        return base64.urlsafe_b64decode(f"{text}==") if isinstance(text, str) else None
    except (binascii.Error, ValueError):
        return None
