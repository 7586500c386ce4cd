"""Scripted models and a fake estimator, for testing graphs and agents."""

import asyncio
import json
import math
import re
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from uuid import uuid4

from langchain_core import decisions
from langchain_core.callbacks import AsyncCallbackManagerForLLMRun, CallbackManagerForLLMRun
from langchain_core.exceptions import ModelRefusalError
from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.messages import AIMessage, BaseMessage, get_buffer_string
from langchain_core.messages.ai import UsageMetadata
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import PrivateAttr
from typing_extensions import override

from howsure._core.estimate import Claim, Sample
from howsure._core.messages import text_of
from howsure._core.reply_format import DRAW_KEY
from howsure._core.validate import share
from howsure._estimate import Estimate
from howsure._question import Question, to_chain_question, to_question

__all__ = [
    "FakeEstimator",
    "ScriptedCall",
    "ScriptedChatModel",
    "ScriptedDecisionModel",
    "tool_call",
    "verdicts",
    "with_probabilities",
]

_SENTENCE = re.compile(r'^Sentence (\d+) says (".*")$', re.MULTILINE)


@dataclass(frozen=True)
class ScriptedCall:
    """A call that the model received.

    Attributes:
        messages: What it was sent.
        temperature: The temperature of the call.
        seed: The seed of the call.
        sample: The index of the sample that an estimator was drawing, or `None` for other callers.
        tools: The names of the tools that were bound.
    """

    messages: list[BaseMessage]
    temperature: float | None
    seed: int | None
    sample: int | None
    tools: list[str]

    @cached_property
    def prompt(self) -> str:
        """The text of all the messages."""
        return "\n".join(map(text_of, self.messages))


@dataclass
class _Log:
    """Shared by a model and its copies."""

    calls: list[ScriptedCall] = field(default_factory=list)
    used: Counter[int] = field(default_factory=Counter)
    lock: threading.Lock = field(default_factory=threading.Lock)

    def __deepcopy__(self, memo: object) -> "_Log":
        return self


class ScriptedChatModel(BaseChatModel):
    """A chat model that replies by what it is asked, so parallel calls need no fixed order.

    A script is any of these, and they nest:

    - a string or an `AIMessage`: the reply;
    - an exception: raised;
    - a dict: the first key that is found in the prompt picks its value. A key is a string or a
      compiled pattern, and `""` matches every prompt;
    - a list: an estimator's sample number n gets item n, and a member of a panel counts only its
      own samples. Other callers get the items in order;
    - a function of the `ScriptedCall`, which returns a script.

    A call that the script has no reply for raises `LookupError`. Usage counts words as tokens.

    Example:
        >>> model = ScriptedChatModel({"France": "Paris", "": TimeoutError()})
        >>> model.invoke("The capital of France?").text
        'Paris'

    Attributes:
        script: What to reply.
        model_name: The name that its samples and their usage go by.
        latency: How many seconds each call takes.
    """

    script: Any
    model_name: str | None = None
    latency: float = 0.0
    temperature: float | None = None
    seed: int | None = None
    _log: _Log = PrivateAttr(default_factory=_Log)

    def __init__(self, script: Any, **fields: Any) -> None:
        super().__init__(script=script, **fields)  # type: ignore[call-arg]

    @property
    def calls(self) -> list[ScriptedCall]:
        """Every call so far, failed ones too, in order of arrival."""
        with self._log.lock:
            return list(self._log.calls)

    @property
    @override
    def _llm_type(self) -> str:
        return "scripted"

    @override
    def bind_tools(
        self, tools: Sequence[Any], *, tool_choice: str | None = None, **kwargs: Any
    ) -> Runnable[LanguageModelInput, AIMessage]:
        return self.bind(tools=[convert_to_openai_tool(tool) for tool in tools])

    @override
    def _generate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: CallbackManagerForLLMRun | None = None,
        **kwargs: Any,
    ) -> ChatResult:
        call = self._receive(messages, run_manager.metadata if run_manager else {}, kwargs)
        time.sleep(self.latency)
        return self._respond(call)

    @override
    async def _agenerate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: AsyncCallbackManagerForLLMRun | None = None,
        **kwargs: Any,
    ) -> ChatResult:
        call = self._receive(messages, run_manager.metadata if run_manager else {}, kwargs)
        await asyncio.sleep(self.latency)
        return self._respond(call)

    def _receive(
        self, messages: list[BaseMessage], metadata: Mapping[str, Any], bound: Mapping[str, Any]
    ) -> ScriptedCall:
        call = ScriptedCall(
            list(messages),
            temperature=bound.get("temperature", self.temperature),
            seed=bound.get("seed", self.seed),
            sample=metadata.get(DRAW_KEY),
            tools=[tool["function"]["name"] for tool in bound.get("tools", ())],
        )
        with self._log.lock:
            self._log.calls.append(call)
        return call

    def _respond(self, call: ScriptedCall) -> ChatResult:
        reply = self.script
        while not isinstance(reply, str | AIMessage):
            reply = self._follow(reply, call)
        message = AIMessage(reply) if isinstance(reply, str) else reply.model_copy(deep=True)
        for requested in message.tool_calls:
            requested["id"] = requested["id"] or f"call_{uuid4().hex[:12]}"
        sent, written = len(call.prompt.split()), len(message.text.split())
        message.usage_metadata = message.usage_metadata or UsageMetadata(
            input_tokens=sent, output_tokens=written, total_tokens=sent + written
        )
        return ChatResult(generations=[ChatGeneration(message=message)])

    def _follow(self, script: Any, call: ScriptedCall) -> Any:
        """Take one step from a script towards a reply."""
        if isinstance(script, BaseException):
            raise script
        if isinstance(script, Mapping):
            for key, value in script.items():
                if key.search(call.prompt) if isinstance(key, re.Pattern) else key in call.prompt:
                    return value
            raise LookupError(f"no key of the script is in this prompt:\n{call.prompt}")
        if isinstance(script, list | tuple):
            position = self._next_item(script) if call.sample is None else call.sample
            if position >= len(script):
                raise LookupError(f"the script has {len(script)} replies; wanted number {position}")
            return script[position]
        if callable(script):
            return script(call)
        raise TypeError(f"{script!r} is not a script: see the docstring of ScriptedChatModel")

    def _next_item(self, script: object) -> int:
        with self._log.lock:
            self._log.used[id(script)] += 1
            return self._log.used[id(script)] - 1


class ScriptedDecisionModel(decisions.BaseDecisionModel):
    """A decision model that answers each question by a script.

    A script is any of these, and they nest:

    - a number: the probability of yes;
    - a label, which is then certain, or a dict of some of the labels with their probabilities;
    - `None`: the question is refused, and with it the request, as OpenAI's client has it;
    - an exception: raised;
    - any other dict: the first key that is found in the question picks its value. A key that no
      question of the request has is looked for in the state, and `""` matches always;
    - a function of the state's text and the question, which returns a script.

    Attributes:
        script: What to answer.
        version: The model that its responses name, if that is not `model`.
    """

    script: Any
    model: str = "scripted-decider"
    version: str | None = None
    _calls: list[decisions.ClassifierRequest] = PrivateAttr(default_factory=list)

    def __init__(self, script: Any, **fields: Any) -> None:
        super().__init__(script=script, **fields)  # type: ignore[call-arg]

    @property
    def calls(self) -> list[decisions.ClassifierRequest]:
        """Every request so far, with its `state` and its `questions`."""
        return list(self._calls)

    @property
    @override
    def _provider(self) -> str:
        return "scripted"

    @override
    def _classify(
        self, state: Any, questions: dict[str, decisions.Question]
    ) -> decisions.ClassifierResponse:
        self._calls.append({"state": state, "questions": questions})
        is_chat = isinstance(state, list) and all(isinstance(m, BaseMessage) for m in state)
        text = get_buffer_string(state) if is_chat else str(state)
        asked = "\n".join(str(question.instructions) for question in questions.values())
        answers = {name: self._answer(each, text, asked) for name, each in questions.items()}
        if refused := [name for name, answer in answers.items() if answer is None]:
            raise ModelRefusalError(f"refused to answer: {', '.join(refused)}")
        usage = {"input_tokens": len(f"{text} {asked}".split())}
        return decisions.ClassifierResponse.model_validate(
            {"model": self.version or self.model, "answers": answers, "usage": usage}
        )

    def _answer(self, question: Any, state: str, asked: str) -> dict[str, Any] | None:
        script, labels = self.script, question.criteria if question.type == "choice" else {}
        while script is not None:
            if isinstance(script, BaseException):
                raise script
            if isinstance(script, int | float) and question.type == "noul":
                return {"type": "noul", "noul": float(script)}
            if isinstance(script, str) and script in labels:
                script = {script: 1.0}
            if callable(script):
                script = script(state, question)
            elif not isinstance(script, Mapping):
                break
            elif script and all(k in labels and isinstance(script[k], int | float) for k in script):
                best = max(script, key=script.__getitem__)
                figures = {"probabilities": dict(script), "confidence": script[best]}
                return {"type": "choice", "choice": best, **figures}
            else:
                own = str(question.instructions)
                found = (v for k, v in script.items() if k in (own if k in asked else state))
                script = next(found, ...)
        if script is not None:
            raise LookupError(f"the script has no answer that fits {question!r}")
        return None


class FakeEstimator(Runnable[Any, Estimate]):
    """An estimator that calls no model, and is as sure as a test tells it to be.

    Example:
        >>> tuple(FakeEstimator(0.4, answer="Paris").invoke("The capital of France?"))
        ('Paris', 0.4)

    Args:
        confidence: A number, or a function of the `Question` that returns one. If that raises,
            a gate sees an outage.
        answer: The answer to questions that have none, or a function of the `Question`. The
            default is the first choice, or some value of the answer type.
        chain: Whether it stands in for `with_confidence`, and so takes any input. A function finds
            that in the question's `chain_input`.
        claims: The confidence in some stretches of text. Those that the answer has become the
            estimate's claims, and its confidence is no higher than theirs.

    Attributes:
        questions: Every question so far, in order of arrival.
    """

    def __init__(
        self,
        confidence: float | Callable[[Question], float] = 0.95,
        answer: Any = None,
        *,
        chain: bool = False,
        claims: Mapping[str, float] | None = None,
    ) -> None:
        self._claims = {text: share("claims", score) for text, score in (claims or {}).items()}
        self.fakes_chain = chain
        self._confidence = confidence if callable(confidence) else share("confidence", confidence)
        self._answer = answer
        self.questions: list[Question] = []

    @override
    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Estimate:
        question = to_chain_question(input) if self.fakes_chain else to_question(input)
        self.questions.append(question)
        confidence = self._confidence(question) if callable(self._confidence) else self._confidence
        if (answer := question.answer) is None:
            answer = self._answer(question) if callable(self._answer) else self._answer
        if answer is None:
            answer = _some_answer(question)
        claims = _claims_in(answer, self._claims) if isinstance(answer, str) else []
        confidence = min([confidence, *(claim.confidence for claim in claims)])
        return Estimate(
            answer=answer,
            confidence=confidence,
            claims=claims,
            status="ok",
            method="fake",
            agreeing=[0],
            samples=[Sample(index=0, answer=answer, confidence=confidence)],
        )

    @override
    async def ainvoke(
        self, input: Any, config: RunnableConfig | None = None, **kwargs: Any
    ) -> Estimate:
        may_block = callable(self._confidence) or callable(self._answer)
        return await super().ainvoke(input, config) if may_block else self.invoke(input, config)


def _claims_in(answer: str, scores: Mapping[str, float]) -> list[Claim]:
    found = sorted((answer.index(text), text) for text in scores if text in answer)
    return [
        Claim(text=text, start=start, end=start + len(text), confidence=scores[text])
        for start, text in found
    ]


def _some_answer(question: Question) -> Any:
    if question.answer_type == "choice" and question.choices:
        return question.choices[0]
    answers: dict[object, Any] = {"number": 0, "boolean": True}
    answers |= {kind: [] for kind in ("labels", "entities", "calls")}
    answers |= dict.fromkeys(("text", "code"), "fake answer")
    if question.answer_type not in answers:
        raise ValueError("give FakeEstimator an answer= for this answer type")
    return answers[question.answer_type]


def tool_call(name: str, /, **args: Any) -> AIMessage:
    """Return a reply that calls a tool. It gets a new id each time that it is used."""
    return AIMessage("", tool_calls=[{"name": name, "args": args, "id": None}])


def verdicts(
    by_words: Mapping[str, str] | None = None, otherwise: Any = "A plain answer."
) -> Callable[[ScriptedCall], Any]:
    """Return a script for the judge of the `claims` method.

    Args:
        by_words: The verdict on a sentence that holds these words: `unsupported`, `contradicted`,
            `filler`, `supported by N` for the Nth passage, or `lost` for an unreadable one. Any
            other sentence is supported.
        otherwise: The script for all other calls, such as samples and an agent's own.
    """

    def script(call: ScriptedCall) -> Any:
        asked = str(call.messages[-1].text)
        lines = []
        for number, quoted in _SENTENCE.findall(asked):
            found = (v for words, v in (by_words or {}).items() if words in json.loads(quoted))
            verdict = next(found, "supported")
            is_screening = not asked.startswith("Passage 1")
            is_claim = is_screening and verdict not in ("filler", "lost")
            lines.append(f"Sentence {number}: {'claim' if is_claim else verdict}")
        return "\n".join(lines) or otherwise

    return script


def with_probabilities(*tokens: str | Mapping[str, float]) -> AIMessage:
    """Return a reply that has token probabilities.

    A string is a token that is certain. A dict has the token that is written first, and then any
    others that were likely in its place, each with its probability.

    Example:
        >>> with_probabilities("Answer: ", {"B": 0.9, "C": 0.08}).text
        'Answer: B'
    """
    entries = []
    for token in tokens:
        likely = {token: 1.0} if isinstance(token, str) else token
        if not likely or min(likely.values()) <= 0 or math.fsum(likely.values()) > 1 + 1e-9:
            raise ValueError(f"probabilities must be above 0 and add up to 1 at most: {token!r}")
        top: list[dict[str, Any]] = [{"token": t, "logprob": math.log(likely[t])} for t in likely]
        # A real model lists others however sure it is. Without any, the figures would not count.
        entries.append({**top[0], "top_logprobs": [*top, {"token": "\0", "logprob": -100.0}]})
    text = "".join(entry["token"] for entry in entries)
    return AIMessage(text, response_metadata={"logprobs": {"content": entries}})
