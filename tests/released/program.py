"""The estimators, runs and graphs of a user's program, which outlives an upgrade."""

import json
from pathlib import Path
from typing import Any, TypedDict

from langchain.agents import create_agent
from langchain.agents.structured_output import ToolStrategy
from langchain_core.messages import AIMessage
from langchain_core.output_parsers import PydanticOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_openai import ChatOpenAI
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt
from pydantic_core import to_jsonable_python

from howsure import (
    ConfidenceMiddleware,
    Estimate,
    Policy,
    Question,
    create_confidence_tool,
    create_estimator,
    create_gate,
    with_confidence,
)
from howsure.evals import evaluate, label, score
from howsure.testing import ScriptedChatModel, tool_call
from tests.released.models import (
    PASSAGE,
    QUESTIONS,
    TEAMS,
    WARRANTY,
    Denial,
    Invoice,
    Refund,
    any_reply,
    fill_in,
    panel,
    refund_call,
    sampler,
)

EXAMPLE = {"question": "What is 2 + 3?", "answer_type": "number", "answer": 5, "reasoning": "Add."}


def close_enough(first, second):
    return first == second


def openai():
    return ChatOpenAI(
        model="gpt-4o", base_url="http://localhost:8000/v1", api_key="test-key", max_tokens=200
    )


def chain(model, text="Read the invoice.", **options):
    prompt = ChatPromptTemplate([("system", text), ("human", "{text}")])
    steps = prompt | model | PydanticOutputParser(pydantic_object=Invoice)
    return with_confidence(steps, samples=2, **options)


def entails(claim, evidence):
    return float("two years" in claim and "two years" in evidence)


_NUMBERS = {"order": {"type": "integer"}, "amount": {"type": "number"}}
REFUND = {"name": "refund", "parameters": {"type": "object", "properties": _NUMBERS}}
DESK = {"question": "Which desk?", "choices": TEAMS}
GROUNDED = {"question": "What is the warranty?", "context": [PASSAGE]}
TRUE = "The warranty lasts two years."

# How each further kind of estimator is built on a model, and a question for it.
SCORERS = {
    "panel": (lambda m: create_estimator(panel(m)), QUESTIONS["choice"]),
    "panel-text": (lambda m: create_estimator(panel(m), samples=3), QUESTIONS["text"]),
    "tokens": (lambda m: create_estimator(m, "token-probability"), DESK),
    "reasoned-tokens": (lambda m: create_estimator(m, "reasoned-probability"), DESK),
    "claims": (lambda m: create_estimator(m, "claims"), {**GROUNDED, "answer": TRUE}),
    "claims-sampled": (
        lambda m: create_estimator(m, "claims", samples=2),
        {"question": "What is the warranty?", "answer": TRUE},
    ),
    "claims-verified": (
        lambda m: create_estimator(m, "claims", verify=entails),
        {**GROUNDED, "answer": TRUE},
    ),
    "chain": (chain, {"text": "Acme owes 12."}),
    "field": (chain, {"text": "Acme owes 12."}),
    "fields": (lambda m: chain(m, fields={"customer": "ignore"}), {"text": "Acme owes 12."}),
    "calls": (
        lambda m: create_estimator(m, samples=2),
        {"question": "Refund order 7.", "tools": [REFUND], "answer": [refund_call(7, 40)]},
    ),
    "version": (lambda m: create_estimator(m, "cot", version="2026-03"), QUESTIONS["number"]),
}


def question_for(policy):
    return SCORERS[policy][1] if policy in SCORERS else QUESTIONS["number"]


# The estimator that each policy is for. `write.fit` says how each policy was fitted.
ESTIMATORS = {
    "cot": lambda: create_estimator(sampler(), "cot"),
    "hinted": lambda: create_estimator(sampler(), "hybrid", hints="strong", samples=1),
    "early-stop": lambda: create_estimator(sampler(), samples=2, early_stop=0.5),
    "judge": lambda: create_estimator(
        sampler(), samples=1, judge=sampler(name="judge").bind(top_p=1)
    ),
    "compare": lambda: create_estimator(sampler(), samples=1, compare=close_enough),
    "examples": lambda: create_estimator(
        sampler(), "cot", examples=[EXAMPLE], prompts={"cot": "Think."}
    ),
    "openai": lambda: create_estimator(openai().with_fallbacks([openai().bind(model="o3")])),
    "isotonic": lambda: create_estimator(sampler(), "vanilla"),
    "no-threshold": lambda: create_estimator(sampler(), "metacognitive"),
    "chosen": lambda: create_estimator(sampler(), "top-k"),
    **{name: lambda build=build: build(sampler()) for name, (build, _) in SCORERS.items()},
}


def _table(name, question, right, wrong, rows):
    lines = [f"{question} is number {n}?,{right}" for n in range(rows - 1)]
    Path(name).write_text("\n".join(["question,gold", *lines, f"{question} is hard?,{wrong}"]))
    return name


def _cities(model, out, **options):
    """Free text, so the judge and proposed hints; and exemplars, from the rows past the limit."""
    source = _table("cities.csv", "Which city", "Lima", "Oslo", rows=6)
    methods = ["cot", "support:samples=2", "hybrid:samples=1"]
    return evaluate(source, model, methods, out=out, shots=1, limit=4, seed=3, **options)


def _sums(model, out, **options):
    source = _table("sums.csv", "How many", 12, 13, rows=5)
    methods = ["metacognitive", "top-k", "self-probing", "support:samples=3:early_stop=0.4"]
    return evaluate(source, model, methods, out=out, answer_type="number", **options)


def _scores(model, out, **options):
    source = _table("teams.csv", "Which team", "billing", "legal", rows=4)
    out = Path(out).with_suffix("")
    return score(
        source, model, "majority-vote", out=out, choices=["billing", "legal"], samples=2, **options
    )


def _lines(name, row, **last):
    """Write four rows: three like `row` and a last that differs. Each has its number for `#`."""
    rows = [row, row, row, row | last]
    Path(name).write_text("\n".join(json.dumps(r).replace("#", str(n)) for n, r in enumerate(rows)))
    return name


def _panel(model, out, **options):
    source = _table("panel.csv", "Which team", "billing", "legal", rows=4)
    return evaluate(source, panel(model), "support", out=out, choices=TEAMS, samples=1, **options)


def _tokens(model, out, **options):
    source = _table("desks.csv", "Which desk", "billing", "legal", rows=4)
    return evaluate(source, model, "token-probability", out=out, choices=TEAMS, **options)


def _claims(model, out, **options):
    row = {**GROUNDED, "question": "What is warranty #?", "answer": TRUE, "correct": True}
    source = _lines("claims.jsonl", row, answer=WARRANTY, correct=False)
    return evaluate(source, model, "claims", out=out, **options)


def _chain(model, out, **options):
    row = {"text": "Invoice #", "gold": {"customer": "Acme", "total": 12}}
    source = _lines("invoices.jsonl", row, gold={"customer": "Bolt", "total": 12})
    return evaluate(source, chain(model), out=out, **options)


def _calls(model, out, **options):
    row = {**SCORERS["calls"][1], "question": "Refund ticket #.", "gold": [refund_call(7, 40)]}
    source = _lines("calls.jsonl", row, answer=[refund_call(7, 4000)])
    return evaluate(source, model, "support", out=out, samples=2, **options)


def labelled(model, out="labelled.jsonl", method="cot", **options):
    """Label six rows, of which only the first three have gold."""
    rows = [f"Which team is number {n}?,{'billing' if n < 3 else ''}" for n in range(6)]
    Path("tickets.csv").write_text("\n".join(["question,gold", *rows]))
    return label("tickets.csv", model, method, out=out, choices=TEAMS, **options)


# Each run's folder, with the command that makes it or goes on with it in the working folder.
_KINDS = {"panel": _panel, "tokens": _tokens, "claims": _claims, "chain": _chain, "calls": _calls}
FINISHED = {"cities": _cities, "sums": _sums, **_KINDS}
UNFINISHED = {"cities-stopped": _cities, "teams.jsonl.run": _scores}
UNFINISHED |= {f"{name}-stopped": command for name, command in _KINDS.items()}


class Ticket(TypedDict, total=False):
    question: str
    choices: list[str]
    answer: Any
    outcome: str


class Keepsakes(TypedDict):
    estimate: Estimate
    question: Question
    policy: Policy


def keepsakes(release):
    return Keepsakes(
        estimate=Estimate.from_json((release / "estimates/text.json").read_bytes()),
        question=Question(**QUESTIONS["choice"]),
        policy=Policy.load(release / "policies/chosen.json"),
    )


def _one_node(state, node, saver):
    graph = StateGraph(state).add_node("work", node).add_edge(START, "work")
    return graph.compile(checkpointer=saver)


def own_graph(saver):
    """A graph that pauses with howsure's objects in its state."""
    return _one_node(Keepsakes, lambda state: interrupt("Go on?") and state, saver)


def agent_model():
    """One model for the agents' turns and for the samples, so that every call is counted."""
    ask = {"name": "answer_with_confidence", "args": QUESTIONS["choice"], "id": "1"}
    return ScriptedChatModel(
        {
            "Reply in exactly": fill_in,
            "rely": "Done.",
            "Use the tool": AIMessage("", tool_calls=[ask]),
            "Which invoice": tool_call("Invoice", customer="Acme", total=12),
            "Read the invoice.": any_reply,
            "warranty": any_reply,
            "efund": tool_call("Refund", amount=12),
            "": "Lima",
        }
    )


def gated(name, model, saver, inbox):
    """Return the graph of one of the `THREADS`. No answer reaches its threshold."""
    kind = name.removeprefix("gate-")
    estimator = SCORERS[kind][0](model) if kind in SCORERS else create_estimator(model, samples=1)
    options = {"threshold": 0.99, "inbox": None if name == "gate-no-inbox" else inbox}
    if name == "gate-escalated":
        options["escalate"] = create_estimator(model, "cot")
    if name.startswith("gate"):
        return create_gate(estimator, checkpointer=saver, **options)
    if name == "nested":
        return _one_node(Ticket, create_gate(estimator, **options), saver)
    if name == "batch":
        gate = create_gate(estimator, **options)
        questions = [QUESTIONS["number"], QUESTIONS["choice"]]
        return _one_node(
            Ticket, lambda _: {"answer": [r["answer"] for r in gate.batch(questions)]}, saver
        )
    if name == "tool":
        return create_agent(
            model, [create_confidence_tool(estimator, **options)], checkpointer=saver
        )
    formats = {"pydantic": Invoice, "dataclass": Refund, "union": Refund | Denial}
    kind = formats.get(name.removeprefix("middleware-"))
    return create_agent(
        model,
        middleware=[ConfidenceMiddleware(estimator, **options)],
        response_format=kind and ToolStrategy(kind),
        checkpointer=saver,
    )


# The input of each thread. That of `batch` is at its second review.
THREADS = {
    "gate": QUESTIONS["choice"],
    "gate-no-inbox": QUESTIONS["choice"],
    "gate-escalated": QUESTIONS["number"],
    "gate-pydantic": QUESTIONS["record"],
    "nested": QUESTIONS["choice"],
    "batch": {"question": "Both?"},
    "tool": {"messages": "Use the tool."},
    "middleware": {"messages": "Which city?"},
    "middleware-pydantic": {"messages": "Which invoice?"},
    "middleware-dataclass": {"messages": "What refund?"},
    "middleware-union": {"messages": "Refund or deny?"},
    "gate-panel": QUESTIONS["choice"],
    "gate-chain": SCORERS["chain"][1],
    "gate-claims": {**GROUNDED, "answer": WARRANTY},
}


def thread(name):
    return {"configurable": {"thread_id": name}}


def resume(decision):
    return Command(resume={"decisions": [decision]})


def desk(model, saver, inbox):
    """A gate that audits every answer that it accepts."""
    return create_gate(
        create_estimator(model, "cot"), checkpointer=saver, inbox=inbox, audit_rate=1
    )


def team(model, saver, inbox, **options):
    """A gate that holds every answer."""
    estimator = create_estimator(model, "cot")
    return create_gate(estimator, threshold=0.99, checkpointer=saver, inbox=inbox, **options)


def outcomes(results):
    return to_jsonable_python([[*r.estimate, r.estimate.status, r.correct] for r in results])
