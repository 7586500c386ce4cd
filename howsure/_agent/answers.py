"""Gate an agent's final reply: release it, hold it behind a notice, or have it written again."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import takewhile
from typing import Annotated, Any, NotRequired
from uuid import uuid4

from langchain.agents.middleware import AgentState, ModelRequest, ModelResponse
from langchain.agents.middleware.types import PrivateStateAttr
from langchain.agents.structured_output import AutoStrategy, ProviderStrategy, ToolStrategy
from langchain_core.messages import (
    AIMessage,
    AnyMessage,
    BaseMessage,
    HumanMessage,
    RemoveMessage,
    messages_from_dict,
    messages_to_dict,
)
from langgraph.channels import UntrackedValue
from langgraph.errors import GraphBubbleUp
from pydantic import ValidationError
from typing_extensions import TypedDict

from howsure._agent import structured
from howsure._agent.evidence import Context, Seen, fetching, restored
from howsure._agent.gate import complete
from howsure._agent.reporting import (
    RELEASED,
    Claims,
    billed,
    claims_of,
    stream_metadata,
    stream_without_reasoning,
)
from howsure._agent.scorers import Scorers, checks_claims, takes_one_call
from howsure._agent.tool_calls import conversation
from howsure._core.concurrency import Steps
from howsure._core.conversation import bad_finish
from howsure._core.display import as_text
from howsure._core.messages import last_reply, stamped, unsigned, with_text, without_reasoning
from howsure._core.validate import one_of
from howsure._gate.case import Case, CaseData
from howsure._gate.decisions import CLOSED, EXPIRED, Ruling
from howsure._gate.follow_ups import is_notice
from howsure._gate.gate import Gate
from howsure._gate.tool_calls import DECLINED, WAITING, Update
from howsure._model.replies import bad_text, describe_error
from howsure._question import Question, explain
from howsure.nodes.claims.evidence import provider_results
from howsure.parsers.text.markup import without_thinking
from howsure.parsers.types import answer_type_of

Notices = Mapping[str | None, str]
"""The notice for each outcome. A reply that waits for review has no outcome yet."""

_NOTICES: Notices = {
    None: WAITING,
    "queued": WAITING,
    "rejected": DECLINED,
    "abstained": "I am not sure enough of the answer to give it.",
    "flagged": "I have no answer to give.",
}
_OUTCOMES: Mapping[str, tuple[str | None, ...]] = {
    "waiting": (None, "queued"),
    "rejected": ("rejected",),
    "withheld": ("abstained", "flagged"),
}
_FEEDBACK = (
    "This message is not from the user, who has seen neither it nor your last reply. A reviewer "
    "rejected that reply, and wrote:\n\n{}\n\nWrite the user a new reply, and do not mention the "
    "review. What your tools have done stays done, so do not repeat it."
)
_REJECTED_BEFORE = "A reviewer has already rejected this reply."


class Held(TypedDict):
    """A draft under review, as plain data: a message in a node's output would be streamed."""

    case: CaseData
    notice: str | None
    messages: list[dict[str, Any]]
    members: list[str]


class Rejection(TypedDict):
    """A draft that was sent back, the reviewer's words, and the id of the message before it."""

    answer: Any
    message: str
    after: str | None


class AnswerState(AgentState[Any]):
    """What the hooks leave for one another about a final reply. All of it is JSON data.

    Attributes:
        howsure_held: The draft that waits for review.
        howsure_withheld: Whether a structured response was withheld.
        howsure_unsent: The id under which a reviewed reply waits to be streamed, and its own id.
        howsure_claims: The claims that a reply gets once other middleware is done with it.
        howsure_reasoned: The last reply with its reasoning, while it is streamed without.
        howsure_rejections: The drafts that a reviewer has sent back since the user's last input.
        howsure_usage: The calls and tokens that have been used since then.
        howsure_evidence: The tools' results that other middleware has taken out of the messages.
        howsure_seen: The messages before that, which is the one value that is not stored.
    """

    howsure_held: NotRequired[Annotated[Held | None, PrivateStateAttr]]
    howsure_withheld: NotRequired[Annotated[bool | None, PrivateStateAttr]]
    howsure_unsent: NotRequired[Annotated[list[str | None] | None, PrivateStateAttr]]
    howsure_claims: NotRequired[Annotated[list[dict[str, Any]] | None, PrivateStateAttr]]
    howsure_reasoned: NotRequired[Annotated[list[dict[str, Any]] | None, PrivateStateAttr]]
    howsure_rejections: NotRequired[Annotated[list[Rejection] | None, PrivateStateAttr]]
    howsure_usage: NotRequired[Annotated[dict[str, Any] | None, PrivateStateAttr]]
    howsure_evidence: NotRequired[Annotated[list[dict[str, Any]] | None, PrivateStateAttr]]
    howsure_seen: NotRequired[Annotated[Seen, UntrackedValue(Seen, guard=False), PrivateStateAttr]]


@dataclass(frozen=True)
class Answers:
    """The steps of the middleware that deal with a final reply.

    Attributes:
        gate: What a reply has to pass.
        scorers: Gives that gate its scorer.
        context: The user's function for more evidence.
        notices: What stands in for one that has not.
        retries: How often in a turn the agent may try again after a rejection.
        stream: Whether a draft has gone out by the time that it is scored.
    """

    gate: Gate
    scorers: Scorers
    context: Context | None
    notices: Notices
    retries: int
    stream: bool

    def assess(self, request: ModelRequest[Any], draft: ModelResponse[Any]) -> Steps[Case]:
        """Return the case for a final reply."""
        gate, question, fault = yield from self._prepare(request, draft)
        case = yield from gate.assess(question, fault)
        case = gate.vouch(case, gate.thresholds, request.tools)
        # However many samples agree, they do not outvote a person.
        is_rejected = _is_among(question, case.answer, rejections(request.state))
        return replace(case, reasons=[_REJECTED_BEFORE]) if is_rejected else case

    def checked(self, request: ModelRequest[Any], reply: AIMessage) -> Steps[AIMessage]:
        """Return a reply that calls tools, without its text unless that passes a check.

        Nobody is asked about such text, and no samples are drawn for it. No policy has met it.
        """
        if self.gate.policy is None:
            said = ModelResponse([AIMessage(reply.text)])
            asking = request.override(response_format=None)
            gate, question, fault = yield from self._prepare(asking, said)
            is_whole = question.answer == reply.text.strip()
            if checks_claims(gate.scorer):  # a context, even an empty one, leaves nothing open
                closed = {"context": question.context, "context_is_partial": False}
                gate = replace(gate, stronger=None)
                question = Question(**{**dict(question), **closed})
            if (
                is_whole
                and takes_one_call(gate)
                and gate.passes((yield from gate.assess(question, fault)))
            ):
                return reply
        return with_text(reply, "")

    def _prepare(
        self, request: ModelRequest[Any], draft: ModelResponse[Any]
    ) -> Steps[tuple[Gate, Question, str | None]]:
        """Return the gate for a reply, its question, and why it cannot be scored if it cannot."""
        draft, passages, outage = _to_score(draft), None, None
        try:
            passages = self.context and (yield fetching(self.context, request))
        except GraphBubbleUp:
            raise
        except Exception as error:
            outage = f"the context could not be fetched: {describe_error(error)}"
        whole = restored(request) if self.scorers.may_check_claims else request
        # A policy's rows had a plain context, which leaves nothing open, unless an agent made them.
        policy = self.gate.policy
        is_partial = not policy or bool((policy.setup or {}).get("agent", {}).get("context"))
        ask = partial(_question, draft=draft, passages=passages, is_partial=is_partial)
        question, fault = ask(whole)
        gate = self.scorers.for_reply(question, request.model)
        if whole is not request and not checks_claims(gate.scorer):
            question, _ = ask(request)  # samples get what the agent got
        fault = fault or outage
        return gate, question if fault else complete(gate, question), fault

    def admit(
        self, request: ModelRequest[Any], draft: ModelResponse[Any], case: Case
    ) -> tuple[ModelResponse[Any], Update]:
        """Settle a case, unless it has to wait. Returns what the agent says for now."""
        draft = draft if self.stream else _to_score(draft)
        if self.gate.outcome(case) is None:
            notice = _spoken(draft, self.notices[None], {"outcome": None})
            members = structured.dump_members(_members(request, draft))
            messages = messages_to_dict(draft.result)
            held = Held(case=case.dump(), notice=notice.id, messages=messages, members=members)
            return ModelResponse([notice]), {"howsure_held": held}
        ruling = self.gate.settle(case)
        is_wanted = request.response_format is not None or draft.structured_response is not None
        if self.stream and not is_wanted and (reply := last_reply(draft.result)):
            # A reply that was cut off has been read too.
            ruling = ruling._replace(answer=reply.text.strip() or None)
        # A redactor further out reads only the text, so the claims wait until it has done so.
        final, claims = self._release(draft, case, ruling)
        is_withheld = is_wanted and ruling.answer is None
        return final, {"howsure_claims": claims, "howsure_withheld": is_withheld}

    def settle(self, state: AnswerState) -> Update | None:
        """Pause on the draft that is held, if one is."""
        replies = takewhile(lambda m: isinstance(m, AIMessage), reversed(state["messages"]))
        notice, held = next(filter(is_notice, replies), None), state.get("howsure_held")
        if notice and not (held and held["notice"] == notice.id):
            # A cache further out has handed back a notice, without the draft that it stood for.
            stamp = {"confidence": 0.0, "outcome": "abstained"}
            withheld = _spoken(ModelResponse([notice]), self.notices["abstained"], stamp)
            return {"howsure_held": None, "messages": _in_place_of(notice, [withheld])}
        # An agent that wants a structured response, and is left with none, would try again.
        if state.get("howsure_withheld"):
            return {"howsure_withheld": None, "jump_to": "end"}
        if held is None:
            return None
        structured.define_class(held["members"])
        case = Case.load(held["case"])
        taken: Any = state.get("howsure_taken")
        ruling = self.gate.review(case, taken)
        return {"howsure_held": None, **self._carry_out(state, held, case, ruling, taken)}

    def _carry_out(
        self, state: AnswerState, held: Held, case: Case, ruling: Ruling, taken: Any
    ) -> Update:
        messages, said, earlier = state["messages"], ruling.message, rejections(state)
        at = next((at for at, m in enumerate(messages) if m.id and m.id == held["notice"]), None)
        notice = None if at is None else messages[at]
        may_retry = said not in (EXPIRED, CLOSED) and len(earlier) < self.retries
        if ruling.outcome == "rejected" and said and may_retry:
            later = taken["input"] if taken and taken["stage"] == "replayed" else ()
            after = next((m.id for m in reversed(messages[:at]) if m.id not in later), None)
            earlier = [*earlier, Rejection(answer=case.answer, message=said, after=after)]
            update = {"messages": _in_place_of(notice, []), "howsure_rejections": earlier}
            return {**update, "jump_to": "model"}
        draft = ModelResponse(messages_from_dict(held["messages"]), _response(case, case.answer))
        final, claims = self._release(draft, case, ruling)
        final = billed(final, state.get("howsure_usage"))
        update = {"messages": _in_place_of(notice, final.result), "howsure_claims": claims}
        if notice and len(final.result) == 1:
            # Under the notice's id it is not streamed, so other hooks can redact it first.
            (reply,) = final.result
            update["messages"] = [reply.model_copy(update={"id": notice.id})]
            update["howsure_unsent"] = [notice.id, reply.id]
        else:
            stream_without_reasoning(final.result)
        if final.structured_response is not None:
            return {**update, "structured_response": final.structured_response}
        return {**update, "jump_to": "end"} if held["members"] else update

    def _release(
        self, draft: ModelResponse[Any], case: Case, ruling: Ruling
    ) -> tuple[ModelResponse[Any], Claims | None]:
        """Return what the agent says in the end, marked with the outcome, and its claims."""
        stamp, answer = case.stamp(ruling.outcome), ruling.answer
        if ruling.outcome in RELEASED and answer is not None:
            messages = [stamped(message, stamp) for message in draft.result]
            reply, scored = last_reply(messages), case.estimate.answer
            at = reply.text.rfind(scored) if reply and isinstance(scored, str) else -1
            claims = claims_of(case, *messages, at=at) if at >= 0 else None
            return ModelResponse(messages, draft.structured_response), claims or None
        text = ruling.message if ruling.outcome == "responded" else self.notices.get(ruling.outcome)
        message = _spoken(draft, text or as_text(answer), stamp)
        return ModelResponse([message], _response(case, answer)), None


def send(state: AnswerState) -> Update | None:
    """Finish a reply as the other hooks have left it. A reviewed one is streamed only now.

    It gets its claims only if it still has their text: they could undo a redaction.
    """
    claims, ids = state.get("howsure_claims"), state.get("howsure_unsent")
    if not (claims or ids):
        return None
    update: Update = {"howsure_claims": None, "howsure_unsent": None}
    replies = [m for m in state["messages"] if m.id == ids[0]] if ids else state["messages"]
    if (reply := last_reply(replies)) is None:
        return update
    if claims and all(reply.text[each["start"] : each["end"]] == each["text"] for each in claims):
        reply = stamped(reply, {"claims": claims})
        if not ids:
            stream_metadata(reply.id, {"claims": claims})
    if not ids:
        return {**update, "messages": [reply]}
    stream_without_reasoning(sent := [reply.model_copy(update={"id": ids[1]})])
    return {**update, "messages": _in_place_of(reply, [*sent])}


def read_notices(given: Mapping[str, str] | None) -> Notices:
    """Read the `notices` option."""
    if not isinstance(given, Mapping | None):
        raise TypeError(f"notices is a dict, such as {{'waiting': 'One moment.'}}, not {given!r}")
    notices = dict(_NOTICES)
    for name, text in (given or {}).items():
        outcomes = _OUTCOMES[one_of("notice", name, _OUTCOMES)]
        if not (isinstance(text, str) and text.strip()):
            raise ValueError(f"the notice {name!r} must be text that is not blank, not {text!r}")
        notices |= dict.fromkeys(outcomes, text)
    return notices


def is_final(response: ModelResponse[Any]) -> bool:
    """Say whether a response ends the agent's turn, rather than calling tools."""
    calls_tools = any(isinstance(m, AIMessage) and m.tool_calls for m in response.result)
    return response.structured_response is not None or not calls_tools


def rejections(state: Any) -> list[Rejection]:
    """Return the drafts that were sent back since the user's last input."""
    return state.get("howsure_rejections") or []


def with_feedback(request: ModelRequest[Any]) -> ModelRequest[Any]:
    """Return a request with each rejected draft where it stood, and the reviewer's reply to it.

    Neither enters the conversation. So the user does not see them, and no check takes them for
    evidence or a question.
    """
    if not (rejected := rejections(request.state)):
        return request
    places = {message.id: at + 1 for at, message in enumerate(request.messages)}
    messages: list[AnyMessage] = list(request.messages)
    for each in reversed(rejected):
        # A summary may have taken the place of the message that the draft followed.
        at = places.get(each["after"], len(request.messages))
        messages[at:at] = [
            AIMessage("(no reply)" if each["answer"] is None else as_text(each["answer"])),
            HumanMessage(_FEEDBACK.format(each["message"])),
        ]
    return request.override(messages=messages)


def without_feedback(request: ModelRequest[Any], draft: ModelResponse[Any]) -> ModelResponse[Any]:
    """Return a response to `with_feedback(request)` that is valid where the feedback is absent."""
    if not rejections(request.state):
        return draft
    messages = [without_reasoning(unsigned(message)) for message in draft.result]
    return ModelResponse(messages, draft.structured_response)


def _is_among(question: Question, answer: Any, rejected: list[Rejection]) -> bool:
    earlier = [each["answer"] for each in rejected]
    if not (earlier and isinstance(answer, str)):
        return answer in earlier
    key = answer_type_of(question).key
    return any(key(old) == key(answer) for old in earlier if isinstance(old, str))


def _to_score(draft: ModelResponse[Any]) -> ModelResponse[Any]:
    """Return a draft without the text that is no part of its answer, and so will not be scored.

    That is the thinking that opens a reply, and anything said beside a structured response.
    """

    def reduced(message: BaseMessage) -> BaseMessage:
        if not isinstance(message, AIMessage):
            return message
        text = str(message.text).strip()
        if draft.structured_response is not None and message.tool_calls:
            return with_text(message, "") if text else message
        rest = without_thinking(text).strip()
        # A tag anywhere else may be part of what is said, so such a reply is scored whole.
        is_opening = rest != text and not text[:1].isalnum() and text.endswith(rest)
        return with_text(message, rest) if is_opening else message

    return ModelResponse(list(map(reduced, draft.result)), draft.structured_response)


def _question(
    request: ModelRequest[Any], draft: ModelResponse[Any], passages: Any, is_partial: bool
) -> tuple[Question, str | None]:
    """Return the conversation as a question, with the draft as its existing answer.

    Where the draft is no answer at all, the question has none, and comes with the reason.
    """
    members, response = _members(request, draft), draft.structured_response
    kind: Any = structured.answer_class(members) if members else "text"
    answer: Any = None
    if response is not None:
        try:
            answer, fault = structured.to_answer(kind, response, draft.result[-1].name), None
        except ValidationError as error:  # LangChain does not check a JSON schema
            fault = f"invalid ({explain(error)})"
    else:
        text, fault = _text_of(draft)
        if not fault:
            kind, answer = "text", text
    context = provider_results([*request.messages, *draft.result]) or None
    is_partial = is_partial and passages is not None and context is None
    if passages is not None:  # an empty list says that a retrieval has found nothing
        given = passages if isinstance(passages, list | tuple) else [passages]
        context = [*given, *(context or ())]
    # With no answer, a question would take an earlier reply at the conversation's end for one.
    question = Question(conversation(request), context=context, answer_type=kind, answer="")
    question = question.model_copy(update={"answer": answer, "context_is_partial": is_partial})
    return question, fault and f"the agent's reply was {fault}"


def _text_of(draft: ModelResponse[Any]) -> tuple[str, str | None]:
    """Return a reply's text, and whether it is empty, refused or cut off.

    Unlike a sample, a draft may come from a cache: it is scored, and casts no vote.
    """
    replies = [message for message in draft.result if isinstance(message, AIMessage)]
    if not replies:
        return "", "empty"
    text = "\n\n".join(str(reply.text) for reply in replies).strip()
    fault = bad_finish(replies[-1]) or bad_text(text)
    return text, fault and fault.replace("_", " ")


def _members(
    request: ModelRequest[Any], draft: ModelResponse[Any]
) -> tuple[structured.Member, ...]:
    """Return the forms that the agent's structured response may take, if it wants one."""
    wanted: Any = request.response_format
    if isinstance(wanted, AutoStrategy | ProviderStrategy | ToolStrategy):
        wanted = wanted.schema
    members = () if wanted is None else structured.members_of(wanted)
    if (response := draft.structured_response) is None:
        return members
    # Middleware further in may have asked for another format.
    if isinstance(response, dict):
        return members or (dict,)
    return members if type(response) in members else (type(response),)


def _response(case: Case, answer: Any) -> Any:
    """Return an answer's JSON data as the agent's structured response, if it is one."""
    kind: Any = case.question["answer_type"] if isinstance(case.question, dict) else "text"
    return None if answer is None or kind == "text" else structured.to_response(kind, answer)


def _spoken(draft: ModelResponse[Any], text: str, metadata: dict[str, Any]) -> AIMessage:
    """Return a message to stand in for a draft, with its name and its token counts."""
    first = draft.result[0] if draft.result else None
    return AIMessage(
        text,
        id=str(uuid4()),
        name=getattr(first, "name", None),
        usage_metadata=getattr(first, "usage_metadata", None),
        response_metadata=metadata,
    )


def _in_place_of(old: BaseMessage | None, new: list[BaseMessage]) -> list[BaseMessage]:
    return [RemoveMessage(old.id), *new] if old and old.id else new
