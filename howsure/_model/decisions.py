"""Call a decision model, which answers typed questions about a state with probabilities."""

import json
import re
from collections.abc import Mapping
from typing import Any

from langchain_core.decisions import BaseDecisionModel, ClassifierResponse, Question
from langchain_core.exceptions import ModelRefusalError
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig
from typing_extensions import override

from howsure._core.concurrency import Steps, invoking
from howsure._core.estimate import Call, Usage
from howsure._model.caller import Attempt, Request
from howsure._model.chat import ModelCaller
from howsure._model.errors import Sent, scrub
from howsure._model.replies import describe_error, record_reply
from howsure._model.wrappers import Model, decision_models, rewrap

_ROUNDING = 0.01  # by which providers may raise each probability


class DecisionCaller(ModelCaller):
    """Sends a request's messages as the state, and records the answers as JSON."""

    def __init__(self, model: Model, max_wait: float) -> None:
        super().__init__(model, None, max_wait)
        self._versions: set[tuple[str, str]] = set()

    @override
    def steps(self, request: Request, config: RunnableConfig) -> Steps[Attempt]:
        if not request.questions:
            raise ValueError(f"{self.name(config)} is a decision model, so it cannot call tools")
        first, *others = request.messages
        state = request.messages if others or not isinstance(first.content, str) else first.content
        waiting = self._rate_limits.applied(lambda model: model, request.clock)
        model = rewrap(self._model, waiting, config, kind=BaseDecisionModel)
        questions, refusals = dict(request.questions), list[str]()
        while True:
            try:
                response = yield invoking(model, {"state": state, "questions": questions}, config)
                return self._record(request, response, refusals, config), None
            except Exception as error:
                scrub(error, decision_models(self._model))
                # OpenAI's client drops every answer when one question is refused.
                rest = _unrefused(questions, error)
                if len(rest) in (0, len(questions)):
                    return self._lost(request, error, Sent(self.name(config), request.messages))
                questions = rest
                refusals.append(describe_error(error))

    @override
    def versions(self) -> set[tuple[str, str]]:
        return set(self._versions)

    def _record(
        self,
        request: Request,
        response: ClassifierResponse,
        refusals: list[str],
        config: RunnableConfig,
    ) -> Call:
        self._has_answered = True
        self._versions.add((self.name(config), response.model))
        text = json.dumps(response.model_dump()["answers"], ensure_ascii=False)
        call = record_reply(request.purpose, AIMessage(text, usage_metadata=response.usage))
        usage, error = call.usage + Usage(calls=len(refusals)), " ".join(refusals) or None
        return call.model_copy(update={"version": response.model, "usage": usage, "error": error})


def _unrefused(questions: Mapping[str, Question], error: Exception) -> dict[str, Question]:
    """Return the questions that a refusal does not name."""
    named = re.findall(r"\w+", str(error)) if isinstance(error, ModelRefusalError) else ()
    return {name: question for name, question in questions.items() if name not in named}


def distributions(request: Request, call: Call) -> dict[str, dict[Any, float]]:
    """Return the probability of each outcome, for every question that has a sound answer.

    The outcomes of a yes-or-no question are `True` and `False`. A provider's own `confidence` is
    not used, since each derives it differently.
    """
    answers = {} if call.fault else json.loads(call.text)
    found: dict[str, dict[Any, float]] = {}
    for name, question in request.questions.items():
        answer = answers.get(name, {})
        if answer.get("type") != question.type:
            continue
        if question.type == "noul":
            found[name] = {False: round(1 - answer["noul"], 12), True: answer["noul"]}
        elif question.type == "choice" and _is_sound(answer, question.criteria):
            # The provider's choice comes first, so that it wins a tie.
            found[name] = {answer["choice"]: 0.0} | answer["probabilities"]
    return found


def _is_sound(answer: Mapping[str, Any], labels: Mapping[str, Any]) -> bool:
    given = answer["probabilities"]
    return (
        answer["choice"] in given
        and given.keys() <= labels.keys()
        and all(0 <= probability <= 1 for probability in given.values())
        and 0 < round(sum(given.values()), 9) <= 1 + _ROUNDING * len(given)
    )
