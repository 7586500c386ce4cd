"""What an agent does when the user writes again, and has not waited for a review."""

from typing import TYPE_CHECKING, Annotated, Any, NotRequired

from langchain.agents.middleware import AgentMiddleware
from langchain.agents.middleware.types import PrivateStateAttr
from langchain_core.messages import AIMessage, BaseMessage, RemoveMessage, ToolMessage
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.runtime import Runtime
from typing_extensions import override

from howsure._agent.answers import AnswerState, is_notice
from howsure._agent.gate import intake_of
from howsure._core.concurrency import off_loop
from howsure._core.messages import last_reply, stamp_on, stamped, unsigned
from howsure._core.tools import CallData
from howsure._gate.tool_calls import HeldCalls, Note, Update, refusal

if TYPE_CHECKING:
    from howsure.review import Inbox

_NOT_RUN = "This call was not run: the conversation went on before it was reviewed."
_NO_RESULT = "This call has no result: the conversation went on before it returned."
_FILLER = "Successfully handled tool call."  # Agent Chat UI's result for any unanswered call


class State(AnswerState):
    """An agent's state. The keys for its tool calls are those of `CallState`, made private."""

    howsure_after: NotRequired[Annotated[str | None, PrivateStateAttr]]
    howsure_turn: NotRequired[Annotated[HeldCalls | None, PrivateStateAttr]]
    howsure_cleared: NotRequired[Annotated[list[str] | None, PrivateStateAttr]]
    howsure_notes: NotRequired[Annotated[dict[str, Note] | None, PrivateStateAttr]]
    howsure_overruled: NotRequired[Annotated[list[CallData] | None, PrivateStateAttr]]


def forget(state: Any, *, but: tuple[str, ...] = ()) -> Update:
    """Return the update that drops what the hooks have left so far."""
    left = (key for key in State.__annotations__ if key.startswith("howsure_") and state.get(key))
    return dict.fromkeys(key for key in left if key not in but)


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
        """Close a review that the user did not wait for."""
        if self._inbox is not None:
            self._inbox.begin()
        return forget(state) | _mend_history(state) or None

    @override
    async def abefore_agent(self, state: State, runtime: Runtime[Any]) -> Update | None:
        if self._inbox is None:
            return self.before_agent(state, runtime)
        return await off_loop(lambda: self.before_agent(state, runtime))


def _mend_history(state: State) -> Update:
    """Remove the waiting notices, and answer the calls that the conversation has gone past."""
    messages: list[BaseMessage] = list(state["messages"])
    waiting = held["notice"] if (held := state.get("howsure_held")) else None
    notices = {m.id for m in messages if m.id and (m.id == waiting or is_notice(m))}
    made_up = _made_up(state)
    gone = notices | made_up
    mended: list[BaseMessage] = []
    answered, is_past = set(), False
    for message in reversed([m for m in messages if m.id not in gone]):
        if isinstance(message, ToolMessage):
            answered.add(message.tool_call_id)
        elif isinstance(message, AIMessage):
            left = [call for call in reversed(message.tool_calls) if call["id"] not in answered]
            if left and stamp_on(message).get("outcome", "") is None:  # the gate was holding them
                mended += [refusal(call, _NOT_RUN) for call in left]
                message = stamped(unsigned(message), {"outcome": "abstained"})
            elif is_past:
                mended += [refusal(call, _NO_RESULT) for call in left]
        is_past |= message.type == "human"
        mended.append(message)
    if made_up or len(mended) + len(notices) > len(messages):
        return {"messages": [RemoveMessage(REMOVE_ALL_MESSAGES), *reversed(mended)]}
    return {"messages": [RemoveMessage(id) for id in notices]} if notices else {}


def _made_up(state: State) -> set[str | None]:
    """Return the ids of results that came with the input, for calls that have not run."""
    calling = [m for m in state["messages"] if stamp_on(m).get("outcome", "") is None]
    reply = last_reply(calling) if state.get("howsure_turn") else None
    made_up, is_held = set(), False
    for message in state["messages"]:
        is_held |= message is reply
        if isinstance(message, ToolMessage) and message.status != "error":
            is_filler = message.content == _FILLER and str(message.id).startswith("do-not-render")
            if is_held or is_filler:
                made_up.add(message.id)
    return made_up
