"""A shop's web chat, in which the customer sees the wait and then the reviewer's result.

python examples/chat.py [provider:name]

It needs the extra `examples`. The inbox and the conversations are kept in chat-demo/. The review
pages are mounted at /review, and the link that is printed signs you in to them.
"""

import re
import secrets
import sys
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Annotated
from uuid import UUID, uuid4

import uvicorn
from fastapi import Cookie, FastAPI, HTTPException
from fastapi.responses import FileResponse, RedirectResponse
from langchain.agents import create_agent
from langchain.agents.middleware import ModelCallLimitMiddleware
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from markdown_it import MarkdownIt
from pydantic import BaseModel, StringConstraints

from howsure import ConfidenceMiddleware, Inbox, create_estimator
from howsure.review import review_app

FOLDER = Path("chat-demo")
ORDERS = {
    101: "Order 101 is a kettle. It was sent on Monday. Its warranty lasts two years.",
    102: "Order 102 is six mugs. It has not been sent yet.",
}
SMALL_WORDS = {"a", "an", "and", "for", "has", "is", "it", "its", "of", "on", "the", "was", "your"}
NOTICES = {
    "waiting": "One moment, please. A colleague is checking my answer.",
    "rejected": "Sorry, I cannot answer that here. Please write to our support team.",
}
# This preset escapes HTML. An image could carry the conversation to another site.
MARKDOWN = MarkdownIt("js-default").disable("image")
STAFF_KEY = secrets.token_urlsafe(16)


class Said(BaseModel):
    """What the customer has typed."""

    text: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=2000)]


def look_up_order(order: int) -> str:
    """Return what is known about an order."""
    return ORDERS.get(order, "There is no such order.")


def has_its_words(claim: str, evidence: str) -> float:
    """Pass a sentence if the evidence has all of its words: crude, but it needs no model."""
    said, known = (set(re.findall(r"\w+", text.lower())) for text in (claim, evidence))
    return float(said <= known | SMALL_WORDS)


class Chats:
    """The conversations, each of which runs for its customer or for a reviewer, never for both."""

    def __init__(self, model, inbox, checkpointer, verify):
        estimator = create_estimator(model, "claims", verify=verify)
        gate = ConfidenceMiddleware(estimator, notices=NOTICES, retries=1, inbox=inbox)
        self.agent = create_agent(
            model,
            [look_up_order],
            system_prompt="You answer a shop's customers briefly, with the tool look_up_order.",
            middleware=[ModelCallLimitMiddleware(run_limit=5), gate],
            checkpointer=checkpointer,
        )
        self.answering = set()

    async def view(self, chat):
        """Return what the customer may see: no draft, no tool's result and no reviewer's note."""
        state = await self.agent.aget_state({"configurable": {"thread_id": str(chat)}})
        said = state.values.get("messages", [])
        # What is said beside a call is no answer yet.
        shown = [m for m in said if m.type == "human" or (m.type == "ai" and not m.tool_calls)]
        messages = [
            {
                "id": m.id,
                "role": m.type,
                "text": m.text,
                "html": MARKDOWN.render(m.text) if m.type == "ai" else None,
                "outcome": m.response_metadata.get("outcome"),
            }
            for m in shown
        ]
        is_busy = bool(state.interrupts) or chat in self.answering
        failed = not is_busy and any(task.error for task in state.tasks)
        # The desk marks the run with which it resumes a thread after a decision.
        is_resuming = bool(state.tasks) and not failed and "howsure_review_id" in state.metadata
        return {"messages": messages, "waiting": is_busy or is_resuming, "failed": failed}

    async def answer(self, chat, text):
        """Run the agent until it has a reply, or one is held."""
        view = await self.view(chat)
        if view["waiting"] or chat in self.answering:
            raise HTTPException(409, "Please wait for the answer.")
        message = {"role": "user", "content": text}
        if view["failed"] and view["messages"][-1]["text"] == text:
            message["id"] = view["messages"][-1]["id"]  # a second try, and no second message
        self.answering.add(chat)
        try:
            config = {"configurable": {"thread_id": str(chat)}}
            await self.agent.ainvoke({"messages": [message]}, config)
        finally:
            self.answering.remove(chat)


def reviewer(request):
    """Stand in for your own sign-in, which would say who a request comes from."""
    given = request.cookies.get("staff", "")
    return "support" if secrets.compare_digest(given.encode(), STAFF_KEY.encode()) else None


def create_app(model, verify=None):
    """Return the web application. A cookie that cannot be guessed names the conversation."""

    @asynccontextmanager
    async def lifespan(app):
        FOLDER.mkdir(exist_ok=True)
        async with AsyncSqliteSaver.from_conn_string(str(FOLDER / "threads.db")) as checkpointer:
            inbox = Inbox(FOLDER / "inbox.db")
            app.state.chats = Chats(model, inbox, checkpointer, verify)
            desk = review_app(inbox, app.state.chats.agent, user=reviewer)
            app.mount("/review", desk)
            async with desk.running():
                yield

    app = FastAPI(lifespan=lifespan, openapi_url=None)

    @app.get("/")
    async def page(chat: Annotated[UUID | None, Cookie()] = None):
        response = FileResponse(Path(__file__).with_suffix(".html"))
        response.set_cookie("chat", str(chat or uuid4()), httponly=True, samesite="strict")
        response.headers["Cache-Control"] = "no-store"
        return response

    @app.get("/staff")
    async def sign_in(key: str):
        response = RedirectResponse("/review/")
        response.set_cookie("staff", key, httponly=True)
        return response

    @app.get("/messages")
    async def messages(chat: Annotated[UUID, Cookie()]):
        return await app.state.chats.view(chat)

    @app.post("/messages")
    async def say(said: Said, chat: Annotated[UUID, Cookie()]):
        await app.state.chats.answer(chat, said.text)
        return await app.state.chats.view(chat)

    return app


def main(model="local"):
    """Serve the chat on this machine."""
    verify = None
    if model == "local":
        from howsure.local import LocalChatModel, LocalVerifier

        model = LocalChatModel(max_tokens=120)
        try:
            verify = LocalVerifier()
        except ImportError as error:
            verify = has_its_words  # as a judge, the embedded model is no better than chance
            print(f"{error}. Until then, a reply is held unless its evidence has all of its words.")
    print(f"Chat at http://127.0.0.1:8000/\nReview at http://127.0.0.1:8000/staff?key={STAFF_KEY}")
    uvicorn.run(create_app(model, verify), host="127.0.0.1", port=8000, access_log=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
