import io
import json
import subprocess
import sys

import pytest

from howsure._cli import main
from howsure.graphs.methods import METHODS
from tests.provider_server import Reply, sent


@pytest.fixture
def ask(server, capsys):
    def run(*arguments, model="llama3:8b"):
        status = main(["ask", *arguments, "--model", model, "--base-url", server.url])
        return status, *capsys.readouterr()

    return run


def test_ask_shows_the_answer_and_the_votes(ask, server):
    server.respond = lambda b: Reply() if sent(b, "temperature") else Reply("Answer: A, 30%")
    status, out, err = ask("Which?", "--choice", "[red]x", "--choice", "y", "--samples", "2")
    assert status == 0
    assert [" ".join(line.split()) for line in out.splitlines() if line][:5] == [
        "Answer: y",
        "Confidence: 53%",
        "Answer Votes Stated confidence",
        "y 2 of 3 80% 80%",
        "[red]x 1 of 3 30%",
    ]
    assert "3 of 3 samples" in err
    assert server.requests[0]["model"] == "llama3:8b"


@pytest.mark.parametrize("model", ["openai:gpt-4o", "ollama:llama3"])
def test_json_is_all_that_stdout_holds(ask, server, model):
    server.respond = lambda body: Reply("Answer: 1,000\nConfidence: 0.9")
    result = json.loads(ask("How many?", "--type", "number", "--json", model=model)[1])
    assert (result["answer"], result["confidence"], result["status"]) == (1000, 0.9, "ok")


def test_a_pipe_gets_utf8_in_any_locale(ask, server, monkeypatch):
    server.respond = lambda body: Reply("Answer: 北京\nConfidence: 90%")
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True))
    assert ask("Where?", "--json")[0] == 0
    assert json.loads(sys.stdout.buffer.getvalue())["answer"] == "北京"


def test_ask_takes_a_label(ask, server):
    assert ask("Who?", "--method", "support:samples=2:temperature=1:judge=true")[0] == 0
    assert sorted(sent(body, "temperature") for body in server.requests) == [0, 1, 1]


def test_the_model_falls_back_to_the_environment(server, monkeypatch):
    monkeypatch.setenv("HOWSURE_MODEL", "openai:from-env")
    assert main(["ask", "Who?", "--base-url", server.url]) == 0
    assert server.requests[0]["model"] == "from-env"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["ask"], "the question is empty"),
        (["ask", "Q", "--samples", "many"], "--samples"),
        (["ask", "Q", "--type", "date"], "use one of choice"),
        (["ask", "Q", "--choice", "only"], "at least two"),
        (["ask", "Q", "--model", "local:missing.gguf"], "missing.gguf"),
        (["ask", "Q", "--base-url", "http://127.0.0.1:1"], "needs --model"),
        (["graph", "best"], "use one of vanilla"),
    ],
)
def test_a_mistake_gets_one_line(arguments, cause, capsys):
    assert main(arguments) != 0
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert cause in err


def test_a_provider_error_gets_one_line(ask, server):
    server.respond = lambda body: Reply("bad key", status=401)
    status, out, err = ask("Who?")
    assert (status, out) == (1, "")
    assert "bad key" in err.splitlines()[-1]
    assert "Traceback" not in err


def test_a_wrong_address_is_named(ask, server):
    server.respond = lambda body: Reply("no such page", status=404)
    _, _, err = ask("Who?")
    assert f"({server.url}/chat/completions" in err.splitlines()[-1]
    assert "does not know the model, or the address is wrong" in err.splitlines()[-1]


def test_progress_shows_a_failed_sample(ask, server):
    server.respond = lambda body: Reply("not now", status=400)
    assert "sample failed" in ask("Who?")[2]


@pytest.mark.parametrize("method", METHODS)
def test_graph_prints_mermaid(method, capsys):
    assert main(["graph", method]) == 0
    assert "aggregate --> __end__" in capsys.readouterr().out


def test_help_loads_no_heavy_library():
    code = "import sys, howsure._cli as c; c.main(['--help']); print(sorted(sys.modules))"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "Commands:" in loaded
    assert "langchain_core" not in loaded


@pytest.mark.parametrize(
    "command",
    [["review", "serve"], ["label", "rows.csv", "--out", "rows.jsonl", "--model", "openai:gpt-4o"]],
)
def test_a_page_names_the_extra_that_it_lacks(command, tmp_path, monkeypatch):
    (tmp_path / "rows.csv").write_text("question\nWhich team?\n")
    monkeypatch.setenv("OPENAI_API_KEY", "test-key")
    code = "import sys, howsure._cli as c; sys.modules['starlette'] = None; c.main(sys.argv[1:])"
    ended = subprocess.run(
        [sys.executable, "-c", code, *command], capture_output=True, text=True, cwd=tmp_path
    )
    assert ended.stderr.endswith("needs starlette: pip install 'howsure[review]'\n")
