"""`create_confidence_tool`."""

from typing import TYPE_CHECKING, Any

from langchain_core.runnables import Runnable
from langchain_core.tools import BaseTool, StructuredTool, ToolException
from pydantic import BaseModel, Field
from pydantic_core import to_jsonable_python

from howsure._agent.gate import compile_gate, gate_of, warn_if_unlike, with_scorer
from howsure._core.display import as_text, percent
from howsure._estimate import Estimate
from howsure._gate.decisions import EXPIRED, OUTCOMES
from howsure._gate.gate import OnLow
from howsure._policy import Policy
from howsure._question import Question, TypeName, explain

if TYPE_CHECKING:
    from howsure.review import Inbox

_DESCRIPTION = (
    "Get a checked answer to one self-contained question. The result says whether you may rely on "
    "it. Use it before you act on a fact or a decision that matters."
)
_ADVICE = {
    "accepted": "You may rely on this answer (confidence {confidence}).",
    "approved": "You may rely on this answer: a person approved it.",
    "edited": "You may rely on this answer: a person supplied it.",
    "responded": "A person replied in place of the model. Follow their message.",
    "rejected": "There is no answer to rely on: a person rejected the model's. Do not guess.",
    "abstained": "There is no answer to rely on: the model was not sure enough. Do not guess.",
    "flagged": "Do not rely on this answer: it is unsure (confidence {confidence}).",
    "queued": "There is no answer to rely on: a person will look at it later. Do not guess.",
}


class _Arguments(BaseModel):
    question: str = Field(description="The question, with all that is needed to answer it.")
    choices: list[str] | None = Field(default=None, description="The options, if there are any.")
    answer_type: TypeName | None = Field(default=None, description="The kind of answer.")
    context: str | list[str] | None = Field(default=None, description="Passages to answer from.")


def create_confidence_tool(
    estimator: Runnable[Any, Estimate],
    *,
    threshold: float | None = None,
    policy: Policy | None = None,
    on_low: OnLow = "review",
    escalate: Runnable[Any, Estimate] | None = None,
    inbox: "Inbox | None" = None,
    audit_rate: float = 0.0,
    expires_in: float | None = None,
    name: str = "answer_with_confidence",
    description: str = _DESCRIPTION,
) -> BaseTool:
    """Return a gate as a tool for `create_agent`. The options are those of `create_gate`.

    The content tells the agent whether it may rely on the answer. The artifact is the estimate as
    JSON data, with the gate's `outcome`, `message` and `final_answer` added. A review pauses the
    agent, and so needs the agent to have a checkpointer.
    """
    core = gate_of(threshold, policy, on_low, escalate, inbox, audit_rate, expires_in)
    gate = compile_gate(with_scorer(core, estimator), checkpointer=None, warns=False)
    warn_if_unlike(policy, existing_answers=False)

    def question(arguments: dict[str, Any]) -> Question:
        try:
            return gate.complete(arguments)
        except ValueError as error:  # the agent can mend its own arguments
            raise ToolException(f"The question was not asked: {explain(error)}") from error

    def ask(**arguments: Any) -> tuple[str, dict[str, Any]]:
        return _report(gate.invoke(question(arguments)))

    async def aask(**arguments: Any) -> tuple[str, dict[str, Any]]:
        return _report(await gate.ainvoke(question(arguments)))

    return StructuredTool(
        name=name,
        description=description,
        args_schema=_Arguments,
        func=ask,
        coroutine=aask,
        response_format="content_and_artifact",
        handle_tool_error=True,
    )


def _report(result: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    outcome, message = result["outcome"], result["message"]
    answer = to_jsonable_python(result["answer"], by_alias=False)
    chance = result.get("calibrated_confidence", result["confidence"])
    lines = [_ADVICE[outcome].format(confidence=percent(chance))]
    if outcome in ("abstained", "flagged") and result["estimate"]["status"] == "no_answer":
        lines = ["There is no answer to rely on: the model gave none. Do not guess."]
    if is_expired := outcome == "rejected" and message == EXPIRED:
        lines = ["There is no answer to rely on: nobody reviewed it in time. Do not guess."]
    if answer is not None and outcome != "responded":
        lines.append(f"Answer: {as_text(answer)}")
    if message and outcome in OUTCOMES.values() and not is_expired:
        lines.append(f"Their message: {message}")
    extras = {"outcome": outcome, "message": message, "final_answer": answer}
    if "review_id" in result:
        extras["review_id"] = result["review_id"]
    return "\n".join(lines), {**result["estimate"], **extras}
