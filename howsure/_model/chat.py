"""The caller that reaches a chat model."""

from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import LLMResult
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import merge_configs
from langgraph.constants import TAG_NOSTREAM
from langgraph.errors import GraphBubbleUp
from typing_extensions import override

from howsure._core.concurrency import Steps, invoking
from howsure._core.estimate import Call, Fault, Usage
from howsure._core.reply_format import DRAW_KEY, FORMAT_KEY
from howsure._model.caller import Attempt, Caller, Request, SharedCall
from howsure._model.configure import Tuning, binder
from howsure._model.description import describe_model, name_of
from howsure._model.errors import Failure, NoProbabilitiesError, Sent, note_mistake, scrub
from howsure._model.logprobs import entries_of, tokens_of
from howsure._model.prompt_cache import Caching
from howsure._model.providers import Provider, provider_of, traced_provider
from howsure._model.rate_limit import RateLimits
from howsure._model.replies import (
    Replays,
    calls_as_json,
    describe_error,
    record_error,
    record_replies,
    record_reply,
)
from howsure._model.unsupported import AdaptingModel, Unsupported
from howsure._model.wrappers import Model, chat_models, rewrap

_REPLY_FAULTS: dict[str | None, Fault] = {"filter": "refused", "length": "cut_off"}


class ModelCaller(Caller):
    """Calls a model or a chain, and keeps what its calls have found out.

    It retries nothing but a 429. The client does the rest, and a second layer would multiply that.
    """

    def __init__(self, model: Model, seed: int | None, max_wait: float) -> None:
        self._model, self._seed = model, seed
        self._rate_limits = RateLimits(model, max_wait)
        self._replays = Replays()
        self._copies: dict[object, Any] = {}
        self._unsupported = Unsupported()
        self._has_answered = False

    @override
    def describe(self, config: RunnableConfig | None = None) -> dict[str, Any]:
        return describe_model(self._model, config)

    @override
    def name(self, config: RunnableConfig) -> str:
        return name_of(self._model, config)

    def _tuning(self, request: Request, **own: Any) -> Tuning:
        return Tuning(
            temperature=request.temperature,
            seed=self._seed,
            draw=f"{request.purpose}:{request.draw}",
            copies=self._copies,
            clock=request.clock,
            **own,
        )

    def _lost(self, request: Request, error: Exception, sent: Sent) -> Attempt:
        """Record a model's error. Some stand for a reply, such as a refusal, and are no failure."""
        failure, call = Failure.of(error), record_error(request.purpose, error)
        is_too_long = request.divisible and failure.cause == "size"
        if fault := "too_long" if is_too_long else _REPLY_FAULTS.get(failure.cause):
            return call.model_copy(update={"fault": fault}), None
        note_mistake(error, failure, sent, has_answered=self._has_answered)
        return call, error


class ChatCaller(ModelCaller):
    """Sends requests to one chat model."""

    def __init__(self, model: Model, seed: int | None, max_wait: float, caching: Caching) -> None:
        super().__init__(model, seed, max_wait)
        self._caching = caching
        self._takes_n = any("n" in type(inner).model_fields for inner in chat_models(model))

    @override
    def steps(self, request: Request, config: RunnableConfig) -> Steps[Attempt]:
        # Where `n` is known not to work, the samples are better drawn side by side at once.
        if request.replies > 1 and not self._takes_n:
            return SharedCall(purpose=request.purpose, usage=Usage(), parts=[]), None
        exchange = _Exchange(self._model, request, config)
        try:
            reply = yield invoking(self._tuned(exchange), request.messages, exchange.config)
            return self._record(exchange, reply), None
        except Exception as error:
            return self._fail(exchange, error)

    def _tuned(self, exchange: "_Exchange") -> Model:
        request = exchange.request
        tuning = self._tuning(
            request,
            schema=request.form if request.structured else None,
            rewording=request.rewording,
            top=request.top,
            n=request.replies if request.replies > 1 else None,
            verbatim=request.verbatim,
            cache=self._caching.scope(request, exchange.config),
            bind=binder(request.tools, exchange.config) if request.tools else None,
        )

        def stand_in(model: BaseChatModel) -> Model:
            exchange.stand_ins.append(AdaptingModel(model, tuning, self._unsupported))
            return exchange.stand_ins[-1]

        retrying = self._rate_limits.applied(stand_in, request.clock)
        return rewrap(self._model, retrying, exchange.config)

    def _record(self, exchange: "_Exchange", reply: Any) -> Call:
        request, self._has_answered = exchange.request, True
        if request.replies == 1:
            draw = None if request.temperature == 0 else request.draw
            call = self._replays.check(exchange.record(reply), exchange.raw(reply), draw)
            return exchange.named(call)
        call = record_replies(
            request.purpose, exchange.choices.messages[: request.replies] or [reply]
        )
        if len(call.parts) == 1:  # the server rejects `n`, ignores it, or copies one reply
            self._takes_n = False
        return exchange.named(call)

    def _fail(self, exchange: "_Exchange", error: Exception) -> Attempt:
        if isinstance(error, GraphBubbleUp):
            raise error
        if isinstance(error.__cause__, StopIteration):  # from one of LangChain's fakes
            error = RuntimeError("the model has run out of replies")
        scrub(error, exchange.reached)
        sent = Sent(self.name(exchange.config), exchange.request.messages)
        call, failed = self._lost(exchange.request, exchange.refusal() or error, sent)
        return exchange.named(call), failed


class _Exchange:
    """One request on its way: the config that it is sent with, and what it has reached."""

    def __init__(self, model: Model, request: Request, config: RunnableConfig) -> None:
        self.request = request
        self.stand_ins: list[AdaptingModel] = []
        self._model = model
        self.choices = _Choices()
        # The tag keeps samples out of an agent's message stream.
        self.config: RunnableConfig = {
            **config,
            "tags": [*config.get("tags", ()), TAG_NOSTREAM],
            "metadata": {
                **config.get("metadata", {}),
                FORMAT_KEY: request.form,
                DRAW_KEY: request.draw,
            },
        }
        if request.replies > 1 or not isinstance(model, BaseChatModel):
            self.config = merge_configs(self.config, {"callbacks": [self.choices]})

    @property
    def reached(self) -> list[BaseChatModel]:
        """The chat models that the request may have gone to."""
        return [stand_in.model for stand_in in self.stand_ins]

    def raw(self, reply: Any) -> Any:
        """Return the model's own reply, which a wrapper may have turned into something else."""
        return self.choices.messages[0] if self.choices.messages else reply

    def record(self, reply: Any) -> Call:
        """Record a reply, with any fault that an output parser or a function has hidden."""
        purpose, raw = self.request.purpose, self.raw(reply)
        provider = self.choices.provider or provider_of(self._model)
        if self.request.tools:
            return record_reply(purpose, raw, provider, calls_as_json)
        call = record_reply(purpose, raw, provider)
        if not isinstance(reply, AIMessage) or reply.text != getattr(raw, "text", raw):
            given = record_reply(purpose, reply)
            call = call.model_copy(update={"text": given.text, "fault": call.fault or given.fault})
        return call if self.request.top is None else self._with_tokens(call, raw)

    def _with_tokens(self, call: Call, reply: Any) -> Call:
        """Add a whole reply's tokens. A fallback must not hide that a model has refused them."""
        if refusal := self.refusal():
            raise refusal
        if call.fault:
            return call
        if not (entries := entries_of(reply)):
            name = self.choices.model or name_of(self._model, self.config)
            raise NoProbabilitiesError(name, "they were asked for, and its reply has none")
        return call.model_copy(update={"tokens": tokens_of(call.text, entries)})

    def refusal(self) -> NoProbabilitiesError | None:
        """Return the error to raise if a model has turned token probabilities down."""
        for stand_in in self.stand_ins:
            if isinstance(stand_in.refusal, NoProbabilitiesError):
                return stand_in.refusal
            if stand_in.refusal is not None:
                scrub(stand_in.refusal, self.reached)
                name = name_of(stand_in.model)
                return NoProbabilitiesError(name, describe_error(stand_in.refusal))
        return None

    def named(self, call: Call) -> Call:
        """Name the model that a wrapper, such as a fallback, has chosen."""
        model = self.choices.model
        return call.model_copy(update={"model": model}) if model else call


class _Choices(BaseCallbackHandler):
    """Catches the model's own replies. `invoke` returns only the first, perhaps as bare text."""

    run_inline = True

    def __init__(self) -> None:
        self.messages: list[Any] = []
        self.model: str | None = None
        self.provider: Provider | None = None

    def on_chat_model_start(self, *args: Any, **kwargs: Any) -> None:
        metadata = kwargs.get("metadata") or {}
        self.model = metadata.get("ls_model_name")
        self.provider = traced_provider(metadata.get("ls_provider"))

    def on_llm_end(self, response: LLMResult, **kwargs: Any) -> None:
        self.messages = [
            getattr(choice, "message", choice.text) for choice in response.generations[0]
        ]
