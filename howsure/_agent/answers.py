"""Gate an agent's final reply: release it, or hold it for review."""

import weakref
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from typing import Any
from uuid import uuid4

from langchain.agents.middleware import ModelRequest, ModelResponse
from langchain_core.messages import AIMessage, BaseMessage, RemoveMessage
from langgraph.func import task

from howsure._agent.assessor import Check
from howsure._agent.claims import are_in, claims_apart, with_current_claims
from howsure._agent.drafts import hold, is_notice, read_draft, release, restore, to_score, withheld
from howsure._agent.messages import last_reply, stamped
from howsure._agent.notices import Notices
from howsure._agent.retries import is_rejected, rejection, rejections
from howsure._agent.state import CLEAR, Held, Response, State, Update, noting
from howsure._agent.streaming import follow_up
from howsure._agent.usage import billed
from howsure.nodes.gate.cases import Case
from howsure.nodes.gate.decisions import Ruling
from howsure.nodes.gate.review import CLOSED, EXPIRED
from howsure.nodes.gate.rules import Rules

_behind: dict[str | None, Held] = {}
"""The draft behind each notice that still exists. Middleware further out may cache a notice, and
hand it back without the state that went with it."""


@dataclass(frozen=True)
class Answers:
    """The steps of the middleware that deal with a final reply.

    Attributes:
        rules: What a reply has to pass.
        notices: What stands in for one that has not.
        retries: How often in a turn the agent may try again after a rejection.
        stream: Whether a draft has gone out by the time that it is scored.
    """

    rules: Rules
    notices: Notices
    retries: int
    stream: bool

    def check(self, request: ModelRequest[Any], draft: ModelResponse[Any]) -> Check:
        """Return the check that a final reply needs."""
        scored = to_score(draft)
        question, fault = read_draft(request, scored)
        dispose = partial(self._dispose, request, draft if self.stream else scored)
        return Check(question, fault, self.rules, dispose)

    def settle(self, state: State) -> Update | None:
        """Pause on the draft whose notice ends the conversation, if one does."""
        replies = takewhile(lambda m: isinstance(m, AIMessage), reversed(state["messages"]))
        notice, held = next(filter(is_notice, replies), None), state.get("howsure_held")
        if notice and not (held and held["notice"] == notice.id):
            # As a task, the result is checkpointed, and so outlives this process.
            held = _recall(notice.id).result()
            if held is None:
                return {**CLEAR, "messages": _in_place_of(notice, [withheld(notice, self.notices)])}
        # An agent that wants a structured response, and is left with none, would try again.
        elif state.get("howsure_withheld"):
            return {**CLEAR, "jump_to": "end"}
        return self._carry_out(state, held, self.rules.review(held["case"])) if held else None

    def send(self, state: State) -> Update | None:
        """Finish a reply as the other hooks have left it. A reviewed one is streamed only now."""
        if not (ids := state.get("howsure_unsent")):
            return _with_kept_claims(state)
        found = [with_current_claims(m) for m in state["messages"] if m.id == ids[0]]
        messages = [
            m for f in found for m in _in_place_of(f, [f.model_copy(update={"id": ids[1]})])
        ]
        return {"howsure_unsent": None, "messages": messages}

    def _carry_out(self, state: State, held: Held, result: Ruling) -> Update:
        notice = next((m for m in state["messages"] if m.id and m.id == held["notice"]), None)
        case, said, earlier = held["case"], result["message"], rejections(state)
        may_retry = said not in (EXPIRED, CLOSED) and len(earlier) < self.retries
        if result["outcome"] == "rejected" and said and may_retry:
            return {
                **CLEAR,
                "messages": _in_place_of(notice, []),
                "howsure_rejections": [*earlier, rejection(state, notice, case, said)],
                "jump_to": "model",
            }
        final = release(restore(held), case, result, self.notices)
        final = billed(final, state.get("howsure_usage"))
        update = {**CLEAR, "messages": _in_place_of(notice, final.result)}
        if notice and len(final.result) == 1:
            # Under the notice's id it is not streamed, so other hooks can redact it first.
            (reply,) = final.result
            update["messages"] = [reply.model_copy(update={"id": notice.id})]
            update["howsure_unsent"] = [notice.id, reply.id]
        if final.structured_response is not None:
            return {**update, "structured_response": final.structured_response}
        return {**update, "jump_to": "end"} if held["members"] else update

    def _dispose(
        self, request: ModelRequest[Any], draft: ModelResponse[Any], case: Case
    ) -> Response:
        rules, notices = self.rules, self.notices
        # However many samples agree, they do not outvote a person.
        if rules.passes(case) and not is_rejected(request, case):
            return _going_out(release(draft, case, rules.accept(case), notices))
        if rules.on_low == "review":
            notice, held = hold(request, draft, case, notices)
            _behind[notice.id] = held
            weakref.finalize(notice, _behind.pop, notice.id)
            return noting(ModelResponse([notice]), howsure_held=held)
        result: Ruling = getattr(rules, rules.on_low)(case)
        is_wanted = request.response_format is not None or draft.structured_response is not None
        if self.stream and not is_wanted and (reply := last_reply(draft.result)):
            result["answer"] = reply.text.strip() or None  # a cut-off reply has been read too
        is_withheld = is_wanted and result["answer"] is None
        return _going_out(release(draft, case, result, notices), howsure_withheld=is_withheld)


def _going_out(final: ModelResponse[Any], **notes: Any) -> Response:
    """A redactor further out reads only the text, so the claims wait until it has done so."""
    final, claims = claims_apart(final)
    return noting(final, howsure_claims=claims, **notes)


def _with_kept_claims(state: State) -> Update | None:
    """Give a reply that has gone out its claims, unless other middleware has changed its text."""
    if (reply := last_reply(state["messages"])) is None:
        return None
    if (kept := state.get("howsure_claims")) and are_in(reply, kept):
        follow_up(reply.id, {"claims": kept})
        return {"howsure_claims": None, "messages": [stamped(reply, {"claims": kept})]}
    current = with_current_claims(reply)
    return None if current is reply else {"messages": [current]}


@task
def _recall(notice: str | None) -> Held | None:
    """Return the draft behind a notice, for a review of its own."""
    if (held := _behind.get(notice)) is None:
        return None
    return {**held, "case": {**held["case"], "id": uuid4().hex}}


def _in_place_of(old: BaseMessage | None, new: list[BaseMessage]) -> list[BaseMessage]:
    return [RemoveMessage(old.id), *new] if old and old.id else new
