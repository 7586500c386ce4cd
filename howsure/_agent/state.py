"""What the middleware's hooks leave for one another. All of it is JSON data."""

from typing import Annotated, Any, Literal, NotRequired

from langchain.agents.middleware import AgentState, ExtendedModelResponse, ModelResponse
from langchain.agents.middleware.types import PrivateStateAttr
from langgraph.types import Command
from typing_extensions import TypedDict

from howsure._core.tools import CallData
from howsure.nodes.gate.cases import Case

Update = dict[str, Any]
Response = ExtendedModelResponse[Any]
Note = Literal["text", "edit"]
"""That the text which was held with a call is still to be streamed, or that it was edited."""


class Held(TypedDict):
    """A draft under review, as plain data: a message in a node's output would be streamed."""

    case: Case
    notice: str | None
    messages: list[dict[str, Any]]
    members: list[str]


class Turn(TypedDict):
    """Tool calls that were scored and did not pass, and the content that came with them."""

    case: Case
    signatures: list[str]
    content: Any
    was_streamed: NotRequired[bool]


class Rejection(TypedDict):
    """A draft that was sent back, the reviewer's words, and the id of the message before it."""

    answer: Any
    message: str
    after: str | None


class State(AgentState[Any]):
    """An agent's state.

    Attributes:
        howsure_held: The draft that waits for review.
        howsure_withheld: Whether a structured response was withheld.
        howsure_unsent: The id under which a reviewed reply waits to be streamed, and its own id.
        howsure_claims: The claims that a reply gets once other middleware is done with it.
        howsure_turn: The tool calls that are in doubt.
        howsure_cleared: The signature of each gated call that may run.
        howsure_notes: What a reviewer's decision adds to the run of a call, by the call's id.
        howsure_overruled: The calls that a reviewer has stopped or changed since the user's last
            input. These and the next two outlast a reply of the model.
        howsure_rejections: The drafts that a reviewer has sent back since then.
        howsure_usage: The calls and tokens that have been used since then.
    """

    howsure_held: NotRequired[Annotated[Held | None, PrivateStateAttr]]
    howsure_withheld: NotRequired[Annotated[bool | None, PrivateStateAttr]]
    howsure_unsent: NotRequired[Annotated[list[str | None] | None, PrivateStateAttr]]
    howsure_claims: NotRequired[Annotated[list[dict[str, Any]] | None, PrivateStateAttr]]
    howsure_turn: NotRequired[Annotated[Turn | None, PrivateStateAttr]]
    howsure_cleared: NotRequired[Annotated[list[str] | None, PrivateStateAttr]]
    howsure_notes: NotRequired[Annotated[dict[str, Note] | None, PrivateStateAttr]]
    howsure_overruled: NotRequired[Annotated[list[CallData] | None, PrivateStateAttr]]
    howsure_rejections: NotRequired[Annotated[list[Rejection] | None, PrivateStateAttr]]
    howsure_usage: NotRequired[Annotated[dict[str, Any] | None, PrivateStateAttr]]


_OF_A_RUN = [name for name in State.__annotations__ if name.startswith("howsure_")]
_LASTING = ("howsure_overruled", "howsure_rejections", "howsure_usage")
CLEAR: Update = {name: None for name in _OF_A_RUN if name not in _LASTING}


def forget_run(state: State) -> Update:
    """Return the update that drops whatever an earlier run has left."""
    return {name: None for name in _OF_A_RUN if state.get(name)}


def forget_turn(state: State) -> Update:
    """Return the update that drops whatever an earlier turn has left."""
    return {name: None for name in CLEAR if state.get(name)}


def notes_of(response: Response) -> Update:
    """Return the word that a response leaves for the later hooks."""
    return dict(response.command.update or {}) if response.command else {}


def noting(response: ModelResponse[Any], **notes: Any) -> Response:
    """Leave word for the later hooks, in place of any from an earlier turn."""
    return ExtendedModelResponse(response, Command(update={**CLEAR, **notes}))
