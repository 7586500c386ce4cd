"""What an agent does when the user writes again, and has not waited for a review."""

from typing import TYPE_CHECKING, Annotated, Any, NotRequired

from langchain.agents.middleware import AgentMiddleware
from langchain.agents.middleware.types import PrivateStateAttr
from langgraph.runtime import Runtime
from typing_extensions import override

from howsure._agent.answers import AnswerState
from howsure._agent.gate import intake_of
from howsure._core.concurrency import Steps, adrive, blocking, drive
from howsure._core.messages import last_reply, stamp_on
from howsure._core.tools import CallData
from howsure._gate.execution import in_doubt, is_about_outcome
from howsure._gate.follow_ups import (
    as_written,
    is_notice,
    mended,
    rebased,
    rewriting,
    with_results,
    without_made_up,
)
from howsure._gate.tool_calls import (
    HeldCalls,
    Note,
    Taken,
    Update,
    before_reply,
    calls_among,
    cleared_in,
    signature,
    unanswered,
)

if TYPE_CHECKING:
    from howsure.review import Inbox

_OF_THE_THREAD = ("howsure_evidence", "howsure_seen")
_OF_THE_REPLY = (
    "howsure_held",
    "howsure_after",
    "howsure_batch",
    "howsure_turn",
    "howsure_cleared",
    "howsure_notes",
)


class State(AnswerState):
    """An agent's state. The keys for its tool calls are those of `CallState`, made private."""

    howsure_after: NotRequired[Annotated[str | None, PrivateStateAttr]]
    howsure_batch: NotRequired[Annotated[dict[str, str] | None, PrivateStateAttr]]
    howsure_turn: NotRequired[Annotated[HeldCalls | None, PrivateStateAttr]]
    howsure_cleared: NotRequired[Annotated[list[str] | None, PrivateStateAttr]]
    howsure_notes: NotRequired[Annotated[dict[str, Note] | None, PrivateStateAttr]]
    howsure_overruled: NotRequired[Annotated[list[CallData] | None, PrivateStateAttr]]
    howsure_taken: NotRequired[Annotated[Taken | None, PrivateStateAttr]]


def forget(state: Any, *, but: tuple[str, ...] = ()) -> Update:
    """Return the update that drops what the hooks have left so far."""
    left = (key for key in State.__annotations__ if key.startswith("howsure_") and state.get(key))
    return dict.fromkeys(key for key in left if key not in (*but, *_OF_THE_THREAD))


class FollowUpMiddleware(AgentMiddleware[State, Any, Any]):
    """Let the user write again while the confidence tool waits for a review.

    A tool cannot see new input, so the call would stay unanswered, which providers refuse. This
    answers it, and closes its review. `ConfidenceMiddleware` does the same by itself.

    Args:
        inbox: The tool's inbox, if it has one.
    """

    def __init__(self, inbox: "Inbox | None" = None) -> None:
        super().__init__()
        self._inbox = intake_of(inbox)

    @override
    def before_agent(self, state: State, runtime: Runtime[Any]) -> Update | None:
        """Deal with a review that the user did not wait for."""
        return drive(self._follow_up(state))

    @override
    async def abefore_agent(self, state: State, runtime: Runtime[Any]) -> Update | None:
        return await adrive(self._follow_up(state))

    def _follow_up(self, state: Any) -> Steps[Update | None]:
        changes = (yield from self._inbox.begin()) if self._inbox else {}
        messages = rebased(state["messages"], changes.pop("messages", None))
        now: Any = {**state, **changes}
        messages = without_made_up(messages, is_held=bool(now.get("howsure_turn")))
        if self._inbox and (earlier := now.get("howsure_taken")):  # its turn did not end
            messages = as_written(messages, earlier)
            yield blocking(self._inbox.applied, earlier["id"])
        taken, messages = yield from self._take(now, messages)
        if taken is None or not any(in_doubt(messages)):
            now["messages"] = messages
            messages = yield from with_results(self._inbox, now)
        if taken and (now.get("howsure_held") or unanswered(messages) or any(in_doubt(messages))):
            update = {**forget(now, but=_OF_THE_REPLY), "howsure_taken": taken}
            start = len(before_reply(messages))  # the new input goes here: see `Taken`
            moved = sorted(messages[start:], key=lambda each: each.id not in taken["input"])
            messages = [*messages[:start], *moved]
        else:
            waiting = held["notice"] if (held := now.get("howsure_held")) else None
            messages = [m for m in messages if not (is_notice(m) or (m.id and m.id == waiting))]
            update, messages = forget(now), mended(messages)
        return changes | update | rewriting(state["messages"], messages) or None

    def _take(self, state: Any, messages: list[Any]) -> Steps[tuple[Taken | None, list[Any]]]:
        """Return the decision that was stored before the user wrote, and the messages for it."""
        if self._inbox is None or (reply := last_reply(messages)) is None:
            return None, messages
        found, stamp, calls = None, stamp_on(reply), []
        if held := state.get("howsure_held") or state.get("howsure_turn"):
            found = yield blocking(self._inbox.take, lambda case: case["id"] == held["case"]["id"])
            calls = calls_among(found[0], reply.tool_calls) if found else []
        elif any(in_doubt(messages)):
            found = yield blocking(self._inbox.take, is_about_outcome(messages))
        elif stamp.get("outcome") in ("approved", "edited") and "review_id" in stamp:
            # The thread has taken the decision, but may have stopped before a tool started.
            calls = [c for c in reply.tool_calls if signature(c) in cleared_in(state)]
            found = {"id": stamp["review_id"]}, None
        if not found:
            return None, messages
        # Other middleware may have said of these calls that they were cancelled.
        start, ids = len(before_reply(messages)) + 1, {call["id"] for call in calls}
        after = [
            each
            for each in messages[start:]
            if not (each.type == "tool" and each.tool_call_id in ids and each.status == "error")
        ]
        new = [each.id for each in after if each.type != "tool"]
        taken = Taken(id=found[0]["id"], decision=found[1], reply=reply.id, input=new, stage="due")
        return taken, [*messages[:start], *after]
