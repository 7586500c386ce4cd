"""A shop's web chat, in which the customer sees the wait and then the reviewer's result.

python examples/chat.py [provider:name]

It needs the extra `examples`. The inbox and the conversations are kept in chat-demo/. Decide the
held replies with `howsure review`; this server finds each decision, and resumes its thread.
"""

import asyncio
import logging
import sys
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Annotated
from uuid import UUID, uuid4

import uvicorn
from fastapi import Cookie, FastAPI, HTTPException
from fastapi.responses import FileResponse
from langchain.agents import create_agent
from langchain.agents.middleware import ModelCallLimitMiddleware
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from pydantic import BaseModel, StringConstraints

from howsure import ConfidenceMiddleware, Inbox, create_estimator

FOLDER = Path("chat-demo")
ORDERS = {
    101: "Order 101 is a kettle. It was sent on Monday. Its warranty lasts two years.",
    102: "Order 102 is six mugs. It has not been sent yet.",
}
NOTICES = {
    "waiting": "One moment, please. A colleague is checking my answer.",
    "rejected": "Sorry, I cannot answer that here. Please write to our support team.",
}


class Said(BaseModel):
    """What the customer has typed."""

    text: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=2000)]


def look_up_order(order: int) -> str:
    """Return what is known about an order."""
    return ORDERS.get(order, "There is no such order.")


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
        self.inbox, self.answering, self.is_resuming = inbox, set(), False

    async def view(self, chat):
        """Return what the customer may see: no draft, no tool's result and no reviewer's note."""
        was_resuming = self.is_resuming
        state = await self.agent.aget_state({"configurable": {"thread_id": str(chat)}})
        messages = [
            {"role": m.type, "text": m.text, "outcome": m.response_metadata.get("outcome")}
            for m in state.values.get("messages", [])
            # The gate does not score what is said beside a call.
            if m.type == "human" or (m.type == "ai" and not m.tool_calls)
        ]
        is_running = (was_resuming or self.is_resuming) and any(not t.error for t in state.tasks)
        waiting = bool(state.interrupts) or is_running or chat in self.answering
        return {"messages": messages, "waiting": waiting}

    async def answer(self, chat, text):
        """Run the agent until it has a reply, or one is held."""
        if (await self.view(chat))["waiting"]:
            raise HTTPException(409, "Please wait for the answer.")
        self.answering.add(chat)
        try:
            config = {"configurable": {"thread_id": str(chat)}}
            await self.agent.ainvoke({"messages": [("user", text)]}, config)
        finally:
            self.answering.remove(chat)

    async def apply_decisions(self):
        """Resume each thread whose reply has been decided, for as long as the server runs."""
        while True:
            self.is_resuming = True
            try:
                await self.inbox.aapply(self.agent)
            except Exception:
                logging.exception("the decisions could not be applied")
            self.is_resuming = False
            await asyncio.sleep(0.5)


def create_app(model, verify=None):
    """Return the web application. A cookie that cannot be guessed names the conversation."""

    @asynccontextmanager
    async def lifespan(app):
        FOLDER.mkdir(exist_ok=True)
        async with AsyncSqliteSaver.from_conn_string(str(FOLDER / "threads.db")) as checkpointer:
            app.state.chats = Chats(model, Inbox(FOLDER / "inbox.db"), checkpointer, verify)
            worker = asyncio.create_task(app.state.chats.apply_decisions())
            yield
            worker.cancel()
            await asyncio.wait([worker])

    app = FastAPI(lifespan=lifespan, openapi_url=None)

    @app.get("/")
    async def page(chat: Annotated[UUID | None, Cookie()] = None):
        response = FileResponse(Path(__file__).with_suffix(".html"))
        response.set_cookie("chat", str(chat or uuid4()), httponly=True, samesite="strict")
        response.headers["Cache-Control"] = "no-store"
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
            print(f"{error}. Until then the embedded model checks itself, no better than chance.")
    print(f"To decide held replies: howsure review serve --inbox {FOLDER / 'inbox.db'}")
    uvicorn.run(create_app(model, verify), host="127.0.0.1", port=8000, access_log=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
