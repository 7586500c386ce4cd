"""Work that an estimator must not do. `benchmarks/speed.py` times what is left."""

import asyncio
import subprocess
import sys

import pytest
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate

from howsure import create_estimator, with_confidence
from howsure.testing import ScriptedChatModel
from tests.scripts import CITIES, says


def test_a_plain_estimator_loads_nothing_that_only_other_options_need():
    code = (
        "import sys, howsure, howsure.testing as t;"
        "howsure.create_estimator(t.ScriptedChatModel('Answer: A, 90%')).invoke('Which?');"
        "print(*sys.modules)"
    )
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "howsure.graphs.sampled" in loaded
    assert not loaded & {"langchain_core.prompts.base", "markdown_it", "numpy"}


@pytest.mark.parametrize(
    "options",
    [{}, {"method": "cot"}, {"method": "hybrid"}, {"early_stop": 0.5}, {"one_request": True}],
)
async def test_no_step_waits_for_a_thread(options, monkeypatch):
    estimator = create_estimator(ScriptedChatModel(says("A", 90)), **options)
    monkeypatch.setattr(asyncio.get_running_loop(), "run_in_executor", None)
    assert (await estimator.ainvoke(CITIES)).answer == "Paris"


def test_a_call_is_named_without_describing_its_model_or_chain(server, monkeypatch):
    model = server.client("openai")
    chain = ChatPromptTemplate([("user", "{text}")]) | model | StrOutputParser()
    asking = [(create_estimator(model), CITIES), (with_confidence(chain), {"text": "Which?"})]
    monkeypatch.setattr("howsure._model.chat.describe_model", None)
    monkeypatch.setattr("howsure._model.chain.runner.describe_chain", None)
    for estimator, question in asking:
        assert list(estimator.invoke(question).usage_by_model) == [model.model_name]
