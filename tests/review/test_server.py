"""Threads under `langgraph dev`, on loopback. `HOWSURE_TEST_LANGGRAPH` names that program."""

import asyncio
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

import httpx
import pytest
from langgraph.pregel.remote import RemoteGraph
from langgraph_sdk.client import LangGraphClient, SyncLangGraphClient

from howsure import Inbox
from tests.private import due, open_graph, progress
from tests.review.desk import approve_all, queue, statuses, thread
from tests.review.shapes import ASK

ROOT = Path(__file__).parents[2]
GRAPHS = ["node", "tools", "answer", "call", "refund"]
OFFLINE = {
    "LANGGRAPH_CLI_NO_ANALYTICS": "1",
    "LANGGRAPH_NO_VERSION_CHECK": "true",
    "LANGGRAPH_DISABLE_FILE_PERSISTENCE": "true",
    "LANGSMITH_TRACING": "false",
}
slow = pytest.mark.slow


def wait_for(condition):
    for _ in range(2400):
        if found := condition():
            return found
        time.sleep(0.05)
    pytest.fail("it did not happen in two minutes")


@contextmanager
def running(*command, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


class Deployment:
    def __init__(self, url, folder):
        self.url, self.folder = url, folder

    def graph(self, name):
        return RemoteGraph(name, url=self.url)

    def pause(self, name, input=ASK, **config):
        """Return the graph, its inbox, and the config of a thread that is paused."""
        graph, config = self.graph(name), {**thread(str(uuid4())), **config}
        assert graph.invoke(input, config)["__interrupt__"]
        return graph, Inbox(self.folder / "inbox.db", queue=name), config

    def acts(self):
        return (self.folder / "acts").read_text().splitlines()

    @contextmanager
    def told_to(self, what):
        (self.folder / what).touch()
        try:
            yield
        finally:
            (self.folder / what).unlink()


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    if not (program := os.environ.get("HOWSURE_TEST_LANGGRAPH")):
        pytest.skip("HOWSURE_TEST_LANGGRAPH is not set")
    folder = tmp_path_factory.mktemp("server")
    graphs = {name: f"tests.review.served:{name}" for name in GRAPHS}
    (folder / "langgraph.json").write_text(json.dumps({"dependencies": ["."], "graphs": graphs}))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = ["--no-browser", "--no-reload", "--host", "127.0.0.1", "--port", str(port)]
    env = {**OFFLINE, "PYTHONPATH": str(ROOT), "HOME": str(folder)}
    with (
        (folder / "log").open("w") as log,
        running(program, "dev", *options, cwd=folder, env=env, stdout=log, stderr=log) as dev,
    ):

        def is_up():
            assert dev.poll() is None, (folder / "log").read_text()
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        wait_for(is_up)
        yield Deployment(f"http://127.0.0.1:{port}", folder)


@pytest.fixture
def dev(started):
    (started.folder / "acts").write_text("")
    return started


@slow
def test_a_decision_on_the_page_resumes_a_thread(dev):
    playwright = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not on PATH")
    graph, inbox, config = dev.pause("call")
    (review,) = inbox.pending()
    options = ["--inbox", dev.folder / "inbox.db", "--queue", "call", "--app", f"{dev.url}/call"]
    command = [sys.executable, "-m", "howsure", "review", "serve", "--port", "0", *options]
    with running(*command, cwd=ROOT, stderr=subprocess.PIPE, text=True) as desk:
        url = next(m[0] for line in desk.stderr if (m := re.search(r"http://\S+", line)))
        with playwright.sync_playwright() as driver:
            page = driver.chromium.launch(executable_path=chromium).new_page()
            page.goto(f"{url.rstrip('/')}/reviews/{review.id}")
            page.get_by_role("button", name="Approve").click()
            wait_for(lambda: inbox.get(review.id).status == "applied")
    said = [message["content"] for message in graph.get_state(config).values["messages"]]
    assert (dev.acts(), said[-2:]) == (["Ada"], ["done: Ada", "Done."])


@slow
def test_an_edit_is_applied_with_the_runs_priority_kept(dev):
    labels = {"review_priority": 3, "review_metadata": {"customer": "acme"}}
    graph, inbox, _ = dev.pause("node", metadata=labels)
    (review,) = inbox.pending()
    assert (review.priority, review.metadata) == (3, {"customer": "acme"})
    inbox.decide(review.id, {"type": "edit", "answer": "Bo"})
    (done,) = inbox.apply(graph)
    assert (done.review.status, done.result["done"]) == ("applied", ["done: Bo"])
    assert (inbox.apply(graph, retry_now=True), dev.acts()) == ([], ["Bo"])


@slow
def test_two_workers_apply_parallel_reviews_once(dev):
    _, inbox, _ = dev.pause("tools")
    approve_all(inbox)
    with ThreadPoolExecutor() as pool:
        one = pool.submit(inbox.apply, dev.graph("tools"))
        other = pool.submit(asyncio.run, inbox.aapply(dev.graph("tools")))
    assert statuses(one.result() + other.result()) == ["applied"] * 2
    assert dev.acts() == ["Ada Ada"]


@slow
def test_a_run_that_fails_is_finished_later(dev):
    graph, inbox, _ = dev.pause("node")
    approve_all(inbox)
    with dev.told_to("fail"):
        (failed,) = inbox.apply(graph)
    assert failed.review.status == "decided"
    assert "TimeoutError: the bank is closed" in failed.review.error
    (done,) = inbox.apply(graph)
    assert (done.review.status, done.result["done"]) == ("applied", ["done: Ada"])


@slow
async def test_a_run_that_outlives_its_worker_is_waited_for(dev):
    graph, inbox, config = dev.pause("node")
    (id,) = approve_all(inbox)
    with dev.told_to("hold"):
        worker = asyncio.create_task(inbox.aapply(graph))
        await asyncio.to_thread(wait_for, dev.acts)
        worker.cancel()
        await asyncio.wait([worker])
        assert [inbox.apply(graph) for _ in range(3)] == [[]] * 3
        assert progress(inbox._store, id)[1] == 0
    assert statuses(wait_for(lambda: inbox.apply(graph))) == ["applied"]
    assert (dev.acts(), graph.get_state(config).next) == (["Ada"], ())


@slow
def test_a_follow_up_closes_the_review_and_carries_a_decision_out(dev):
    graph, inbox, config = dev.pause("answer")
    (first,) = inbox.pending()
    graph.invoke(ASK, config)
    assert inbox.get(first.id).status == "dropped"
    (second,) = approve_all(inbox)
    graph.invoke(ASK, config)
    assert (inbox.get(second).status, inbox.apply(graph), dev.acts()) == ("applied", [], [])
    inbox.decide(inbox.pending()[0].id, "reject")
    assert statuses(inbox.apply(graph)) == ["applied"]


@slow
def test_an_edit_that_only_the_server_can_refuse_opens_the_review_again(dev):
    graph, inbox, _ = dev.pause("refund", {"question": "How much?"})
    (review,) = inbox.pending()
    inbox.decide(review.id, {"type": "edit", "answer": {"amount": -1}})
    (refused,) = inbox.apply(graph)
    assert refused.review.status == "open"
    assert re.search(r"the graph refused: .*a refund is positive$", refused.review.error)
    inbox.decide(review.id, {"type": "edit", "answer": {"amount": 7}})
    assert inbox.apply(graph)[0].result["answer"] == {"amount": 7}


@slow
def test_a_decision_is_confirmed_where_the_server_has_pruned_the_pause(dev):
    graph, inbox, _ = dev.pause("node")
    (id,) = approve_all(inbox)
    inbox.apply(graph)
    inbox._store.change(id, "applied", status="decided", paused_checkpoint=str(uuid4()))
    assert (statuses(inbox.apply(graph)), dev.acts()) == (["applied"], ["Ada"])


@slow
def test_a_thread_is_given_to_no_other_graph(dev):
    graph, inbox, _ = dev.pause("node")
    (id,) = approve_all(inbox)
    assert inbox.apply(dev.graph("answer")) == []
    assert inbox.get(id).error == "the thread does not belong to 'answer'"
    assert statuses(inbox.apply(graph)) == ["applied"]


@slow
async def test_an_unknown_thread_or_graph_is_named(dev, inbox):
    id = queue(inbox)
    assert inbox.apply(dev.graph("node")) == []
    approve_all(inbox)
    assert inbox.apply(dev.graph("node")) == []
    assert inbox.get(id).error == "the server has no such thread"
    with pytest.raises(LookupError, match="no graph 'nod'"):
        async with open_graph(f"{dev.url}/nod"):
            pass


def test_a_server_that_is_down_uses_up_no_attempts(inbox):
    ids = [queue(inbox), queue(inbox)]
    approve_all(inbox)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with httpx.Client(base_url=f"http://127.0.0.1:{deaf.getsockname()[1]}") as client:
            graph = RemoteGraph("node", sync_client=SyncLangGraphClient(client))
            passes = [inbox.apply(graph) for _ in range(25)]
    assert list(map(statuses, passes)) == [["decided"]] * 25
    assert inbox.get(ids[0]).error.startswith("the server is not available: ConnectError")
    assert [id for id, _ in due(inbox._store, everything=False)] == ids


async def test_a_remote_graph_needs_the_right_client_and_a_name(inbox):
    async with httpx.AsyncClient() as client:
        with pytest.raises(TypeError, match="use aapply"):
            inbox.apply(RemoteGraph("node", client=LangGraphClient(client)))
    with pytest.raises(TypeError, match="use apply"):
        await inbox.aapply(RemoteGraph("node"))
    with pytest.raises(ValueError, match="ends in the graph's name"):
        async with open_graph("http://127.0.0.1/"):
            pass
