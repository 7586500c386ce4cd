import pytest
from langgraph.checkpoint.sqlite import SqliteSaver

from tests.released.changes import step_for
from tests.released.files import restore


def pytest_itemcollected(item):
    if step := step_for(item.name):
        item.add_marker(pytest.mark.xfail(reason=f"changed on purpose: {step}", strict=True))


@pytest.fixture
def threads_file(release, tmp_path):
    return restore(release / "threads.sql", tmp_path / "threads.db")


@pytest.fixture
def saver(threads_file):
    with SqliteSaver.from_conn_string(str(threads_file)) as opened:
        yield opened


@pytest.fixture
def inbox_file(release, tmp_path):
    return restore(release / "inbox.sql", tmp_path / "inbox.db")
