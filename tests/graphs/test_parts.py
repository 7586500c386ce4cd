"""What each part says of itself is what its graph does."""

import inspect

import pytest

from howsure import create_estimator
from howsure._estimator.factory import create_method
from howsure._estimator.labels import MethodOptions
from howsure.graphs.methods import FORMULAS, SAMPLINGS, SOURCES
from howsure.parsers.reply import READERS
from howsure.testing import ScriptedChatModel
from tests.scripts import CITIES, SUM

COMPOSITIONS = [
    *((name, {}) for name in SOURCES),
    *(("support", {"prompt": p, "sampling": s, "samples": 2}) for p in SOURCES for s in SAMPLINGS),
    *(("support", {"aggregation": f, "sampling": s}) for f in FORMULAS for s in SAMPLINGS),
]


@pytest.mark.parametrize("existing", [None, "Lyon"])
@pytest.mark.parametrize(("name", "options"), COMPOSITIONS, ids=str)
def test_the_planned_calls_are_the_calls_made(name, options, existing):
    model = ScriptedChatModel("Answer: Lyon\nConfidence: 80%")
    create_estimator(model, name, **options).invoke({**CITIES, "answer": existing})
    planned = create_method(name, **options).planned_calls(has_answer=existing is not None)
    assert len(planned) == len(model.calls)


def test_a_run_stores_only_options_that_an_estimator_takes():
    parameters = inspect.signature(create_estimator).parameters
    assert set(MethodOptions.__annotations__) <= set(parameters)


@pytest.mark.parametrize("name", [name for name in READERS if SOURCES[name].prompt.name == name])
def test_parse_reply_reads_as_the_prompt_does(name):
    assert READERS[name] is SOURCES[name].prompt.read


def test_the_graph_leaves_its_input_as_it_was_given():
    graph = create_estimator(ScriptedChatModel("Answer: 42\nConfidence: 80%"), "cot").graph
    assert {state["answer_type"] for state in graph.stream(SUM, stream_mode="values")} == {"number"}
