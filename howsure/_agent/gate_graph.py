"""A compiled gate, as its callers see it."""

from collections.abc import Callable, Mapping
from typing import Any

from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.runnables.config import get_config_list
from langgraph.types import Command, GraphOutput
from typing_extensions import override

from howsure._core.instances import restore_instance
from howsure._core.internals import has_checkpointer
from howsure._core.packing import check_storable
from howsure._core.question import Question
from howsure._core.stored import find_class
from howsure.graphs.compiled import Graph
from howsure.nodes.gate.cases import question_data
from howsure.nodes.gate.outputs import restore_output
from howsure.nodes.gate.steps import GateInput
from howsure.parsers.types import answer_type_of


class Gate(Graph):
    """A compiled graph whose state is JSON data, while its callers deal in questions and classes.

    Input is converted before it is checkpointed, and sets every field. On a reused thread, the
    last question's choices and its answer would otherwise be taken for part of the next.
    """

    def __init__(
        self, *, complete: Callable[[Any], Question], asks: bool, **attributes: Any
    ) -> None:
        super().__init__(**attributes)
        self.complete, self.asks = complete, asks  # a chain picks its own input from a state

    @override
    def invoke(self, input: Any, config: Any = None, **kwargs: Any) -> Any:
        return _typed(super().invoke(input, config, **kwargs))

    @override
    async def ainvoke(self, input: Any, config: Any = None, **kwargs: Any) -> Any:
        return _typed(await super().ainvoke(input, config, **kwargs))

    @override
    def batch(self, inputs: list[Any], config: Any = None, **kwargs: Any) -> list[Any]:
        run = super().batch
        return [result for part in self._turns(inputs, config) for result in run(*part, **kwargs)]

    @override
    async def abatch(self, inputs: list[Any], config: Any = None, **kwargs: Any) -> list[Any]:
        results = []
        for part in self._turns(inputs, config):
            results += await super().abatch(*part, **kwargs)
        return results

    def _turns(self, inputs: list[Any], config: Any) -> list[tuple[list[Any], Any]]:
        """Split a batch into the parts that may run at once.

        A node that runs again gets its subgraphs' results back in the order that they start. If
        they raced, a question would get the answer to another.
        """
        configs = get_config_list(config, len(inputs))
        if self.checkpointer is False or not any(map(has_checkpointer, configs)):
            return [(inputs, config)]
        return [([input], own) for input, own in zip(inputs, configs, strict=True)]

    @override
    def _adapt(self, input: Any, config: RunnableConfig | None) -> tuple[Any, Any]:
        if input is not None and not isinstance(input, Command):
            is_nested = "langgraph_node" in ensure_config(config)["metadata"]
            question = self.complete(_own_part(input) if is_nested and self.asks else input)
            check_storable(question.answer_type)
            # Raises here, where the caller's mistake cannot pass for an outage.
            given = answer_type_of(question).given_to_store()
            data = question_data(question.model_copy(update={"answer": given}))
            input = dict.fromkeys(GateInput.__annotations__) | data
        return super()._adapt(input, config)


def _own_part(state: Any) -> Any:
    """Pick the question out of a parent graph's state. Beside an outcome, `answer` is our own."""
    is_object = hasattr(state, "question") or hasattr(state, "messages")
    if isinstance(state, Question) or not (is_object or isinstance(state, Mapping)):
        return state

    def read(name: str) -> Any:
        return state.get(name) if isinstance(state, Mapping) else getattr(state, name, None)

    fields = {name: read(name) for name in GateInput.__annotations__}
    fields["question"] = fields["question"] or read("messages")
    is_ours = isinstance(state, Mapping) and set(state) <= set(fields)
    if not is_ours and fields["answer_type"] != "calls":  # many a graph has `tools` of its own
        fields |= {"tools": None, "gated": None}
    return {**fields, "answer": None} if read("outcome") else fields


def _typed(result: Any) -> Any:
    """Rebuild an answer that its stored form only stands for."""
    values = result.value if isinstance(result, GraphOutput) else result
    if isinstance(values, dict):
        kind, answer = values.pop("answer_class", None), values.get("answer")
        if isinstance(kind, dict) and "chain_output" in kind:
            values["answer"] = restore_output(kind, answer, values["outcome"])
        elif isinstance(kind, dict) and answer is not None:
            values["answer"] = restore_instance(find_class(kind), answer)
        elif kind == "number" and isinstance(answer, str) and answer.removeprefix("-").isdecimal():
            values["answer"] = int(answer)
    return result
