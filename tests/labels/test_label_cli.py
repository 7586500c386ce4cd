"""The command, where it needs no person."""

import socket
from pathlib import Path

import pytest

from howsure._cli import main
from tests.labels.labelling import lines, write
from tests.provider_server import Reply
from tests.scripts import says


@pytest.fixture
def command(server):
    write("in.jsonl", [{"question": f"Is it {n}?", "gold": n % 2 == 0} for n in range(9)])
    server.respond = lambda body: Reply(says("yes", 80))
    model = ["--model", "tiny", "--base-url", server.url, "--method", "cot", "--type", "boolean"]
    return ["label", "in.jsonl", "--sample", "4", "--out", "gold.jsonl", "--port", "0", *model]


def test_a_run_that_is_cut_short_goes_on_and_ends_with_nothing_to_ask(command, server, capsys):
    assert main([*command, "--dry-run"]) == 0
    assert capsys.readouterr().out.startswith("4 calls to make")
    assert not Path("gold.jsonl.run").exists()
    assert main([*command, "--max-calls", "2", "--concurrency", "1"]) == 1
    assert "the cap of 2 calls" in capsys.readouterr().err
    assert len(lines("gold.jsonl")) == 2
    assert main(command) == 0
    said = capsys.readouterr()
    assert said.out == "4 of 4 rows written to gold.jsonl (4 graded by earlier labels)\n"
    assert "howsure calibrate gold.jsonl" in said.err
    assert len(server.requests) == 4


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (["--out", "in.jsonl"], "is the input"),
        (["--out", "gold.csv"], "go to a .jsonl file"),
        (["--reuse", "in.jsonl"], "in.jsonl: line 1: it was not written by howsure label"),
        (["--reuse", "lost.jsonl"], "lost.jsonl"),
        (["--method", "cot,support"], "one method"),
        (["--token", "short"], "at least 16 characters"),
    ],
)
def test_a_mistake_is_named_before_any_call(command, server, capsys, mistake, message):
    assert main([*command, *mistake]) == 1
    assert message in capsys.readouterr().err.splitlines()[-1]
    assert server.requests == []


def test_a_port_that_is_taken_is_named(command, server, capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert main([*command, "--port", str(port)]) == 1
    assert f"port {port}" in capsys.readouterr().err
    assert server.requests == []
