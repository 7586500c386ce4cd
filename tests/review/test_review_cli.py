import json
import socket
import sys

import pytest

from howsure._cli import main
from tests.review.desk import gate_for, queue, saver_for, thread
from tests.scripts import CITIES, SUM

APP = """
from contextlib import asynccontextmanager, contextmanager
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from howsure import Inbox
from tests.review.desk import gate_for, saver_for

@contextmanager
def plain():
    with saver_for("sqlite:///threads.db") as saver:
        yield gate_for(Inbox(), saver)

@asynccontextmanager
async def on_a_loop():
    async with AsyncSqliteSaver.from_conn_string("threads.db") as saver:
        yield gate_for(Inbox(), saver)

stranger = gate_for(Inbox())

@contextmanager
def hooked():
    with saver_for("sqlite:///threads.db") as saver:
        yield gate_for(Inbox(on_event=lambda event, review: print("heard", event)), saver)
"""


@pytest.fixture
def review(inbox, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOWSURE_INBOX", "inbox.db")
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "desk_app.py").write_text(APP)
    yield lambda *arguments: (main(["review", *arguments]), *capsys.readouterr())
    sys.modules.pop("desk_app", None)


def test_list_decide_and_export(review, inbox):
    assert review()[1].startswith("Nothing is waiting")
    id, second = queue(inbox), queue(inbox)
    assert review()[1].split("\n")[1].split() == f"{id[:8]} review 40% Paris Which city?".split()
    _, out, err = review("list", "--json", "--limit", "1")
    assert (json.loads(out)["id"], err) == (id, f"There are more: add --after {id}\n")
    assert json.loads(review("--json", "list", "--after", id)[1])["id"] == second
    assert review("--queue", "other", "list", "--json") == (0, "", "")

    assert review("decide", id[:8], "edit", "--answer", "Lyon", "--by", "day-shift")[0] == 0
    status, _, err = review("decide", id[:8], "approve")
    assert (status, "already edited by day-shift" in err) == (1, True)
    row = json.loads(review("export")[1])
    assert (row["answer"], row["reviewer_answer"], row["correct"]) == ("Paris", "Lyon", False)


@pytest.mark.parametrize("words", [("edit", "--answer"), ("respond", "--message")])
def test_a_number_whose_comma_is_ambiguous_is_refused(review, inbox, words):
    numbers = [queue(inbox, SUM, (41, 50), (41, 50)) for _ in range(3)]
    for typed in ("1,250", "7,25", "$1,250", "１，２５０"):
        status, _, err = review("decide", numbers[0], *words, typed)
        assert (status, "is ambiguous: write" in err) == (1, True), typed
    text = queue(inbox, {"question": "Which?"}, ("x", 50), ("x", 50))
    plain = ["1250", "1,250.5", "1,250,000", "1,250"]
    for id, typed in zip([*numbers, text], plain, strict=True):
        review("decide", id, *words, typed)
    assert [row["reviewer_answer"] for row in inbox.export()] == [1250, 1250.5, 1250000, "1,250"]


@pytest.mark.parametrize("app", ["desk_app:plain", "desk_app.py:on_a_loop"])
def test_decide_resumes_the_thread_of_an_app(review, inbox, app):
    with saver_for("sqlite:///threads.db") as saver:
        (gate := gate_for(inbox, saver)).invoke(CITIES, thread("t"))
        status, out, err = review("decide", inbox.pending()[0].id, "approve", "--app", app)
        assert (status, err, out.splitlines()[1]) == (0, "", "thread t was resumed")
        assert gate.get_state(thread("t")).values["outcome"] == "approved"


def test_decide_uses_the_hook_of_an_app(review, inbox):
    with saver_for("sqlite:///threads.db") as saver:
        gate_for(inbox, saver).invoke(CITIES, thread("t"))
    out = review("decide", inbox.pending()[0].id, "approve", "--app", "desk_app:hooked")[1]
    assert [line for line in out.splitlines() if "heard" in line] == [
        "heard decided",
        "heard applied",
    ]


def test_list_filters_by_metadata(review, inbox):
    queue(inbox, metadata={"team": "a"})
    id = queue(inbox, priority=3, metadata={"team": "b=c"})
    row = json.loads(review("list", "--json", "--where", "team=b=c")[1])
    assert (row["id"], row["priority"], row["metadata"]) == (id, 3, {"team": "b=c"})
    assert review("list", "--where", "team")[2] == "howsure: --where is key=value, not 'team'\n"


def test_decide_says_when_the_app_does_not_know_the_thread(review, inbox):
    status, _, err = review("decide", queue(inbox), "approve", "--app", "desk_app:stranger")
    assert (status, "not applied: this graph has no thread" in err) == (1, True)


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ("list --inbox typo.db", "there is no inbox at"),
        ("serve --inbox typo.db", "there is no inbox at"),
        ("decide zz approve", "there is no review 'zz'"),
        ("decide {id} edit", "edit needs --answer"),
        ("decide {id} approve --answer Lyon", "no other decision takes it"),
        ("decide {id} edit --answer Rome", "not a valid answer"),
        ("decide {id} approve --app desk_app", "module:name"),
        ("decide {id} approve --app desk_app:missing", "has no 'missing'"),
        ("serve --host 0.0.0.0", "needs --token"),
        ("serve --token short", "at least 16"),
    ],
)
def test_a_mistake_changes_nothing(review, inbox, tmp_path, monkeypatch, arguments, reason):
    monkeypatch.delattr(socket, "create_server")  # so that a broken check cannot bind
    id = queue(inbox)
    status, out, err = review(*arguments.format(id=id).split())
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert reason in err
    assert inbox.get(id).status == "open"
    assert not (tmp_path / "typo.db").exists()


def test_a_port_in_use_is_one_line(review):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        status, _, err = review("serve", "--port", str(taken.getsockname()[1]))
    assert (status, err.startswith("howsure: cannot listen on 127.0.0.1")) == (1, True)


def test_text_cannot_steer_the_terminal(review, inbox):
    nasty = "\x1b[2J\x9b1m\u202e[bold]x"
    id = queue(inbox, {**CITIES, "question": nasty})
    runs = [review(), review("--json"), review("decide", id, "approve", "--by", nasty)]
    runs += [review("decide", id, "reject"), review("export")]
    printed = "".join(out + err for _, out, err in runs)
    assert printed.replace("\n", "").isprintable()
    assert printed.count("[bold]x") == 6
