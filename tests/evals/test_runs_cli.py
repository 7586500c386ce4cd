import _thread
import json
import re
import signal
import subprocess
import sys
import threading
from collections import Counter

import pytest

from howsure._cli import main
from howsure.evals import Run
from tests.provider_server import Reply

KEY = "sk-not-a-real-key-0123456789"


@pytest.fixture
def quiz(tmp_path):
    lines = [f"Is it {n}?,right" for n in range(12)]
    path = tmp_path / "quiz.csv"
    path.write_text("\n".join(["Text,Truth", *lines]))
    return [str(path), "--question-column", "Text", "--choice", "wrong", "--choice", "right"]


@pytest.fixture
def model(server):
    return ["--model", "tiny", "--base-url", server.url]


def number(body):
    return int(re.search(r"Is it (\d+)", body["messages"][-1]["content"])[1])


def test_a_killed_process_repeats_only_the_calls_in_flight(server, quiz, model, tmp_path, capsys):
    arrivals, jammed, release = iter(range(1000)), threading.Event(), threading.Event()
    in_flight = []

    def respond(body):
        if next(arrivals) >= 15 and not release.is_set():
            in_flight.append(number(body))
            if len(in_flight) == 4:
                jammed.set()
            release.wait(120)
        return Reply()

    server.respond, server.handle_error = respond, lambda *_: None
    out = tmp_path / "out.jsonl"
    command = ["score", *quiz, *model, "--samples", "2", "--concurrency", "4", "--out", str(out)]
    with subprocess.Popen([sys.executable, "-m", "howsure", *command]) as process:
        try:
            assert jammed.wait(120)
            assert main(command) == 1
            assert "in use by another process" in capsys.readouterr().err
        finally:
            process.kill()
            process.wait()
            release.set()
    assert main(command) == 0
    assert Counter(map(number, server.requests)) == Counter([*range(12)] * 3 + in_flight)
    rows = [json.loads(line) for line in out.read_text().splitlines()]
    assert [(row["Text"], row["answer"], row["confidence"]) for row in rows] == [
        (f"Is it {n}?", "right", 0.8) for n in range(12)
    ]


@pytest.fixture
def ctrl_c():
    """A function that presses Ctrl-C, also in a shell's background job, which would ignore it."""
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield _thread.interrupt_main
    signal.signal(signal.SIGINT, inherited)


def test_ctrl_c_does_not_wait_for_the_calls_in_flight(server, quiz, model, tmp_path, ctrl_c):
    release, waited_out = threading.Event(), []

    def respond(body):
        if len(server.requests) == 3:
            ctrl_c()
            waited_out.append(not release.wait(60))
        return Reply()

    server.respond, server.handle_error = respond, lambda *_: None
    command = ["score", *quiz, *model, "--method", "cot", "--concurrency", "1", "--limit", "4"]
    command += ["--out", str(tmp_path / "out.csv")]
    assert (main(command), waited_out) == (130, [])
    release.set()
    assert main(command) == 0
    assert [number(body) for body in server.requests] == [0, 1, 2, 2, 3]


def test_eval_counts_runs_and_rescores(server, quiz, model, tmp_path, capsys):
    run, again = str(tmp_path / "run"), str(tmp_path / "again")
    command = ["eval", *quiz, "--gold-column", "Truth", *model, "--limit", "2", "--out", run]
    command += ["--method", "vanilla,cot", "--method", "support", "--samples", "2"]
    assert main([*command, "--dry-run"]) == 0
    assert capsys.readouterr().out.startswith("8 calls to make, for 2 of 2 rows.")
    assert main(command) == 0
    out, err = capsys.readouterr()
    assert "support" in out
    assert "2 of 2 rows, 8 calls made" in err
    assert main(["eval", run, "--rescore", "--samples", "1", "--out", again]) == 0
    assert Run.open(again).methods == ["vanilla", "cot", "support:samples=1"]
    assert (
        main(["eval", run, "--rescore", "--method", "cot", "--samples", "1", "--out", again]) == 1
    )
    assert "samples does not apply" in capsys.readouterr().err
    assert main(["other" if word == "tiny" else word for word in command]) == 1
    assert "model name was 'tiny' and is now 'other'" in capsys.readouterr().err
    assert len(server.requests) == 8


@pytest.mark.parametrize(("status", "message"), [(400, "1 of 12 rows failed"), (401, "API key")])
def test_failures_exit_with_one_line_and_store_no_key(
    server, quiz, model, tmp_path, capsys, monkeypatch, status, message
):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    server.respond = lambda b: Reply(f"no: {KEY}", status=status) if number(b) == 1 else Reply()
    out = ["--out", str(tmp_path / "out.csv")]
    assert main(["score", *quiz, *model, "--method", "cot", "--concurrency", "1", *out]) == 1
    last = capsys.readouterr().err.splitlines()[-1]
    assert message in last
    assert "no: [key]" in last
    assert len(server.requests) == {400: 12, 401: 2}[status]
    assert not any(KEY.encode() in p.read_bytes() for p in tmp_path.rglob("*") if p.is_file())


def test_each_command_takes_an_encoding(server, model, tmp_path, capsys):
    path = tmp_path / "rows.csv"
    path.write_text("question,gold,correct,confidence\nПривет?,a,yes,1\n", encoding="cp1251")
    flags = [str(path), "--encoding", "cp1251"]
    for command, out in (("score", "out.csv"), ("eval", "run")):
        assert main([command, *flags, *model, "--samples", "2", "--out", str(tmp_path / out)]) == 0
    assert "Привет?" in (tmp_path / "out.csv").read_text(encoding="utf-8")
    assert Run.open(tmp_path / "run").size == 1
    assert main(["calibrate", *flags]) == 0
    assert main(["calibrate", str(path), "--encoding", "ascii"]) == 1
    assert "it is not ascii text" in capsys.readouterr().err


@pytest.mark.parametrize("command", ["score", "eval"])
def test_lost_calls_exit_with_an_error_until_they_are_made(
    server, quiz, model, tmp_path, capsys, command
):
    line = [command, *quiz, *model, "--samples", "1", "--out", str(tmp_path / "out.csv")]
    line += ["--gold-column", "Truth"] if command == "eval" else []
    fails = Reply("not now", status=400)
    server.respond = lambda b: fails if number(b) == 1 and b["temperature"] else Reply()
    assert main(line) == 1
    assert "calls failed in 1 of 12 rows (OpenAIInvalid" in capsys.readouterr().err
    server.reset()
    assert (main(line), len(server.requests)) == (0, 1)


def test_a_filtered_row_is_done(server, quiz, model, tmp_path):
    line = ["score", *quiz, *model, "--method", "cot", "--out", str(tmp_path / "out.csv")]
    server.respond = lambda body: Reply("Filtered.", status=400, code="content_filter")
    assert (main(line), main(line), len(server.requests)) == (0, 0, 12)


@pytest.mark.parametrize("command", ["ask", "score", "eval", "label"])
def test_each_command_passes_on_the_options_of_its_calls(
    command, quiz, model, tmp_path, monkeypatch
):
    seen = set()

    def connect(model, seed, timeout, max_wait, slots, caching):
        seen.add((timeout, max_wait, caching.mode))
        raise KeyboardInterrupt

    monkeypatch.setattr("howsure._estimator.factory.connect", connect)
    source = ["Is it?"] if command == "ask" else [*quiz, "--out", str(tmp_path / "out.jsonl")]
    gold = ["--gold-column", "Truth"] * (command == "eval")
    flags = ["--timeout", "3", "--max-wait", "7", "--prompt-cache", "off"]
    assert main([command, *source, *gold, *model, *flags]) == 130
    assert seen == {(3, 7, "off")}
