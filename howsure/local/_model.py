"""The embedded chat model, one call of it, and the thread that runs its calls."""

import asyncio
import atexit
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, Self

from langchain_core.callbacks import BaseRunManager
from langchain_core.exceptions import ContextOverflowError
from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import Runnable
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import BaseModel, ConfigDict, Field

from howsure._core.reply_format import FORMAT_KEY, ReplyFormat
from howsure.local._messages import check_readable, to_chat
from howsure.local._reply import Predict, Reply, logprobs_of, write_lines
from howsure.local._tools import Toolbox, write_words
from howsure.local._weights import MODEL_NAME, default_weights, is_converted

if TYPE_CHECKING:
    from howsure.local._engine import Context, Logits

_FETCHING_PACKAGES = ("gguf", "huggingface_hub", "ml_dtypes", "safetensors", "tqdm")
_SETTINGS = {"temperature", "seed", "max_tokens", "logprobs", "top_logprobs"}
_ASK_FOR_OUTCOME = "\n\nTell me the outcome in plain words."

Generation = Callable[["Context", Predict], AIMessage]

_workers: dict[tuple[object, ...], "Worker"] = {}
_loading = threading.Lock()


class LocalChatModel(BaseChatModel):
    """A chat model that runs in this process: SmolLM2-1.7B-Instruct, or a GGUF file of your own.

    The weights load on first use and are shared by all copies. Calls may come from any number
    of threads and tasks, and run one at a time.

    Raises:
        ImportError: The `local` extra is not installed.
        FileNotFoundError: There is no file at `path`.
        ValueError: The file at `path` is not a GGUF file.
    """

    model_config = ConfigDict(extra="forbid")

    path: Path | None = None
    """A GGUF file with a chat template. None is the built-in model."""
    temperature: float = Field(default=0.7, ge=0, allow_inf_nan=False)
    """0 always takes the likeliest token. Nothing else narrows the sampling."""
    seed: int | None = None
    """None draws a new seed for every call."""
    max_tokens: int = Field(default=512, gt=0)
    """The most tokens in a reply."""
    logprobs: bool | None = None
    """Whether to give each token's log-probability, in `response_metadata["logprobs"]`."""
    top_logprobs: int | None = Field(default=None, ge=0)
    """How many of the likeliest tokens to list at each place. It needs `logprobs`."""
    context_size: int = Field(default=4096, gt=0)
    """The most tokens in a prompt and its reply."""
    threads: int | None = Field(default=None, gt=0)
    """None uses every core that the process may run on."""

    def __init__(self, *, path: str | os.PathLike[str] | None = None, **fields: Any) -> None:
        # Checked outside pydantic, which would bury the one line that matters in its report.
        file = None if path is None else _gguf_file(Path(path))
        _require_extra("llama_cpp", *(() if file else _FETCHING_PACKAGES))
        super().__init__(**{"path": file, **fields})

    @property
    def model_name(self) -> str:
        """The name that replies and traces carry."""
        return Path(self.path).stem if self.path else MODEL_NAME

    @property
    def quantization(self) -> str | None:
        """`Q4_K_M` for the publisher's file. A policy records it, since the replies differ."""
        return None if self.path or is_converted() else "Q4_K_M"

    def load(self, *, convert: bool = False) -> Self:
        """Download and load the weights now rather than at the first call.

        `convert` makes the built-in model's larger Q8_0 file, which is used from then on.

        Raises:
            ConnectionError: The built-in model is not cached and cannot be downloaded.
            ValueError: The file cannot be loaded, or has no chat template.
        """
        if convert and not self.path:
            default_weights(convert=True)
        self._worker()
        return self

    def bind_tools(
        self,
        tools: Sequence[dict[str, Any] | type | Callable[..., Any] | BaseTool],
        *,
        tool_choice: str | bool | dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> Runnable[LanguageModelInput, AIMessage]:
        """Let the model call tools. A grammar holds each call to its tool's schema.

        Args:
            tools: The tools.
            tool_choice: `auto` (the default), `any`, `none`, or the name of the tool to call once.
            kwargs: Settings for each call, such as `parallel_tool_calls=True`.

        Raises:
            ValueError: A tool is not a function, or `tool_choice` is not among the tools.
        """
        described = [convert_to_openai_tool(tool) for tool in tools]
        Toolbox(described, tool_choice)  # fails now, and not at the first call
        kwargs.pop("strict", None)  # the grammar always is
        return self.bind(tools=described, tool_choice=tool_choice, **kwargs)

    @property
    def _llm_type(self) -> str:
        return "howsure-local"

    @property
    def _identifying_params(self) -> dict[str, Any]:
        settings = self.model_dump(mode="json", include={"path", *_SETTINGS})
        return {"model_name": self.model_name, **settings}

    def _generate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: BaseRunManager | None = None,
        **kwargs: Any,
    ) -> ChatResult:
        request = self._request(messages, stop, run_manager, kwargs)
        future = self._worker().submit(partial(request.answer, self.model_name))
        try:
            return _result(future.result())
        finally:
            future.cancel()  # after Ctrl-C, nobody is left to read the reply

    async def _agenerate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: BaseRunManager | None = None,
        **kwargs: Any,
    ) -> ChatResult:
        request = self._request(messages, stop, run_manager, kwargs)
        worker = await asyncio.to_thread(self._worker)
        future = worker.submit(partial(request.answer, self.model_name))
        return _result(await asyncio.wrap_future(future))

    def _worker(self) -> "Worker":
        from howsure.local._engine import Context

        with _loading:
            file = self.path or default_weights()
            # A forked process inherits the table, but not the threads that serve it.
            key = (os.getpid(), file, self.context_size, self.threads)
            if key not in _workers:
                context = Context(file, self.context_size, self.threads or _cores())
                _workers[key] = Worker(context)
            return _workers[key]

    def _request(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None,
        run_manager: BaseRunManager | None,
        overrides: dict[str, Any],
    ) -> "Request":
        settings = Settings(**{name: getattr(self, name) for name in _SETTINGS} | overrides)
        lines = run_manager.metadata.get(FORMAT_KEY) if run_manager else None
        return Request(messages, settings, stop or (), lines or ())


class Settings(BaseModel):
    """The settings of one call. `bind` and `model_copy` validate nothing, so this does."""

    model_config = ConfigDict(extra="forbid", title="LocalChatModel call")

    temperature: float = Field(ge=0, allow_inf_nan=False)
    seed: int | None
    max_tokens: int = Field(gt=0)
    logprobs: bool | None
    top_logprobs: int | None = Field(ge=0)
    tools: Sequence[Any] | None = None
    tool_choice: str | bool | dict[str, Any] | None = None
    parallel_tool_calls: bool | None = None


class Request:
    """What the model is asked for.

    Raises:
        ValueError: The model cannot read a message, or the settings contradict each other.
    """

    def __init__(
        self,
        messages: Sequence[BaseMessage],
        settings: Settings,
        stop: Sequence[str],
        lines: ReplyFormat,
    ) -> None:
        check_readable(messages)
        if settings.top_logprobs and not settings.logprobs:
            raise ValueError("top_logprobs needs logprobs=True.")
        self._messages, self._settings, self._stop, self._lines = messages, settings, stop, lines
        self._top = (settings.top_logprobs or 0) if settings.logprobs else None
        self._toolbox = Toolbox(
            settings.tools or (), settings.tool_choice, bool(settings.parallel_tool_calls)
        )

    def answer(self, model_name: str, context: "Context", predict: Predict) -> AIMessage:
        """Write the reply.

        Raises:
            ContextOverflowError: The prompt leaves no room for it.
        """
        start = partial(self._start, model_name, context, predict)
        tools = list(self._toolbox.offered.values())
        chat = to_chat(self._messages, tools, context.vocabulary.quote)
        after_result = any(isinstance(last, ToolMessage) for last in self._messages[-1:])
        reply = start(chat)
        if not self._settings.tools:
            if self._lines:
                write_lines(reply, self._lines)
            else:
                reply.fill()
            message = AIMessage(reply.text)
        elif written := self._toolbox.write(reply, after_result=after_result):
            message = written
        else:
            if after_result:  # unasked, a small model denies what its tools have just done
                chat[-1]["content"] += _ASK_FOR_OUTCOME
            reply = start(chat)
            message = write_words(reply)
        return self._described(message, reply, model_name)

    def _start(
        self,
        model_name: str,
        context: "Context",
        predict: Predict,
        chat: list[dict[str, str]],
    ) -> Reply:
        from howsure.local._engine import Sampler  # needs llama-cpp-python

        settings, vocabulary = self._settings, context.vocabulary
        prompt = vocabulary.prompt(chat)
        if len(prompt) >= context.size:
            raise ContextOverflowError(
                f"The prompt has {len(prompt)} tokens, and the context of {model_name} "
                f"holds {context.size}. Shorten the prompt or raise context_size."
            )
        sampler = Sampler(vocabulary, settings.temperature, settings.seed, self._top)
        room = min(settings.max_tokens, context.size - len(prompt))
        return Reply(prompt, predict, vocabulary, sampler, room, self._stop)

    def _described(self, message: AIMessage, reply: Reply, model_name: str) -> AIMessage:
        whole = "tool_calls" if message.tool_calls else "stop"
        finish_reason = "length" if reply.cut_off else whole
        message.response_metadata = {
            "model_name": model_name,
            "finish_reason": finish_reason,
            "normalized_finish_reason": finish_reason,
        }
        if self._top is not None:
            content = logprobs_of(message.text, reply.pieces, self._top)
            message.response_metadata["logprobs"] = {"content": content}
        message.usage_metadata = {
            "input_tokens": len(reply.prompt),
            "output_tokens": len(reply.tokens),
            "total_tokens": len(reply.prompt) + len(reply.tokens),
        }
        return message


class Worker:
    """Owns a context. Unlike an executor, it can drop a running job, and does so at exit."""

    def __init__(self, context: "Context") -> None:
        self.context = context
        self._jobs: SimpleQueue[tuple[Generation, Future[AIMessage]]] = SimpleQueue()
        self._busy = threading.Lock()
        self._closed = False
        threading.Thread(target=self._work, name="howsure-local", daemon=True).start()
        # The process must not unload llama.cpp in the middle of a step.
        atexit.register(self.close)
        if hasattr(os, "register_at_fork"):  # a child may inherit the lock, but not its holder
            os.register_at_fork(after_in_child=partial(atexit.unregister, self.close))

    def submit(self, job: Generation) -> Future[AIMessage]:
        """Queue a job. Cancelling the future drops it at the next step."""
        future: Future[AIMessage] = Future()  # never marked as running, so it can be cancelled
        self._jobs.put((job, future))
        return future

    def close(self) -> None:
        """Wait for the current step. The jobs that are left fail."""
        self._closed = True
        with self._busy:
            pass

    def _work(self) -> None:
        while True:
            job, future = self._jobs.get()
            with self._busy, suppress(InvalidStateError):  # cancelled
                try:
                    future.set_result(job(self.context, partial(self._predict, future)))
                except Exception as error:
                    future.set_exception(error)

    def _predict(self, future: Future[AIMessage], tokens: Sequence[int]) -> "Logits":
        while not (self._closed or future.cancelled()):
            if (logits := self.context.step(tokens)) is not None:
                return logits
        raise RuntimeError("The embedded model has shut down.")


def _result(message: AIMessage) -> ChatResult:
    return ChatResult(generations=[ChatGeneration(message=message)])


def _gguf_file(path: Path) -> Path:
    file = path.expanduser().absolute()
    if not file.is_file():
        raise FileNotFoundError(f"There is no model file at {path}.")
    with file.open("rb") as stream:
        if stream.read(4) != b"GGUF":
            raise ValueError(f"{path} is not a GGUF file.")
    return file


def _require_extra(*packages: str) -> None:
    if missing := [name for name in packages if find_spec(name) is None]:
        raise ImportError(
            f"The embedded model needs {', '.join(missing)}: pip install 'howsure[local]'"
        )


def _cores() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1
