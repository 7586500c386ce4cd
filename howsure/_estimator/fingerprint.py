"""Fingerprint what an estimator says to a model, by putting fixed questions through its graph.

The prompts alone would miss the reply forms, the hints and the layout of the messages, and would
take in prompts that the method never uses.
"""

from collections.abc import Iterable, Mapping
from contextvars import Context
from dataclasses import replace
from typing import Any

from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from pydantic import BaseModel
from typing_extensions import override

from howsure._core.estimate import Call
from howsure._core.policy import digest
from howsure._core.reply_format import reworded
from howsure._estimator.estimator import Estimator
from howsure._model.caller import ALONE, Attempt, Offline, Panel, Request
from howsure._model.providers import guards_reasoning
from howsure._question import Question
from howsure.graphs.parts import Assembly, Method
from howsure.nodes.prompts.asking import SHARED


class _Place(BaseModel):
    city: str


_CITIES = ["Lima", "Oslo"]
_CONVERSATION = [
    HumanMessage("Where?"),
    AIMessage("", tool_calls=[{"name": "look", "args": {}, "id": "1"}]),
    ToolMessage("North.", tool_call_id="1", name="look"),
]
# Each question has two answers, which call for the judge and for hints. No answer calls for repair.
_PROBES = [
    (Question("Where?", choices=_CITIES, context=["North."]), ["A", "B"]),
    (Question("Where?", choices=_CITIES), []),
    (Question("Where?", choices=_CITIES, answer_type="labels"), ["A", "B"]),
    (Question("Lima or Oslo?", answer_type="entities"), ['["Lima"]', '["Oslo"]']),
    (Question("Where?", answer_type=_Place), ['{"city": "Lima"}', '{"city": "Oslo"}']),
    (Question("How many?", answer_type="number"), ["12", "15"]),
    (Question("Is it?", answer_type="boolean"), ["yes", "no"]),
    (Question(_CONVERSATION), _CITIES),
]
_CLOSED_CONVERSATION = (Question(_CONVERSATION, choices=_CITIES), ["A", "B"])
_ONE_OF_EACH = Panel(("chat", "decider"), ("chat", "decider"), deciders=(1,))
_CLAIM_PROBES = [
    (Question(_CONVERSATION, context=["South."]), []),
    (
        Question([SystemMessage("North."), HumanMessage("Where?")], answer="Lima."),
        ["unsupported"] * 2,
    ),
    (Question("Where?", answer="Hello. Lima."), ["claim", "claim"]),
]


def fingerprint(method: Method, models: Iterable[Mapping[str, Any]] = ()) -> str:
    """Return a digest of all that a method says to the models so described. None is called."""
    if not method.source.wording:
        return ""
    settings, sampling = method.settings, method.sampling.plain()
    samples = min(settings.samples, 1 if 0 in sampling.draws(settings) else 2)
    is_mixed = 0 < len(settings.panel.deciders) < len(settings.panel)
    panel = _ONE_OF_EACH if is_mixed else ALONE
    plain = replace(settings, samples=samples, seed=None, defaults={}, panel=panel)
    listener = _Listener(rewords=any(map(is_reworded, models)))
    small = Method(method.source, sampling, method.comparison.plain(), plain)
    estimator = Estimator(Assembly(small, listener, listener))
    probes = _CLAIM_PROBES if method.source.has_claims else _PROBES
    if kinds := method.source.answer_types:
        probes = [each for each in (*probes, _CLOSED_CONVERSATION) if each[0].answer_type in kinds]
    for question, listener.answers in probes:
        # An empty context keeps the probes out of the caller's traces, stream and checkpoints.
        Context().run(estimator.invoke, question)
    # Beside `fields` no probe reaches the judge, though a text would.
    is_hidden = method.comparison.matching.fields.rules and not method.source.has_claims
    own = {settings.prompts["judge"]} - {SHARED["judge"]} if is_hidden else ()
    return digest([sorted([*listener.heard, *own]), sampling.phrasings(settings)])


def is_reworded(model: Mapping[str, Any]) -> bool:
    """Say whether a description has a model that is not asked to write out its reasoning."""
    others = [*(model.get("fallbacks") or ()), *model.get("panel", {}).values()]
    return guards_reasoning(model.get("name") or "") or any(map(is_reworded, others))


class _Listener(Offline):
    """Notes each request, and fills in its reply's lines."""

    def __init__(self, *, rewords: bool) -> None:
        super().__init__()
        self._rewords = rewords
        self.heard: set[str] = set()
        self.answers: list[str] = []

    @override
    def call(self, request: Request, config: RunnableConfig) -> Attempt:
        other = reworded(request.messages, request.rewording if self._rewords else {})
        for messages in (request.messages, other):
            self.heard.add(digest([(message.type, message.content) for message in messages]))
        if request.questions:
            self.heard.add(digest(request.asks()))
            return Call(purpose=request.purpose, text="{}"), None
        if not self.answers or request.purpose == "write":
            return Call(purpose=request.purpose, text="Lorem ipsum."), None
        answer = self.answers[(request.draw + (request.purpose == "plan_hints")) % 2]
        fillings: dict[Any, str] = {"value": answer, "percent": "70%"}
        lines = (f"{line.prefix}: {fillings.get(line.kind, 'So.')}" for line in request.form)
        return Call(purpose=request.purpose, text="\n".join(lines)), None
