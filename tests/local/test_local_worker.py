import threading

import pytest

from howsure.local._model import Worker


class FakeContext:
    """Its prediction is the text that it was given. It never gets to the end of `endless`."""

    def __init__(self):
        self.started = threading.Event()

    def step(self, tokens):
        self.started.set()
        if tokens == "faulty":
            raise RuntimeError("out of memory")
        return None if tokens == "endless" else tokens


@pytest.fixture
def worker():
    worker = Worker(FakeContext())
    yield worker
    worker.close()


def submit(worker, text):
    return worker.submit(lambda context, predict: predict(text))


def test_a_failed_or_cancelled_job_leaves_the_others_alone(worker):
    running, waiting, failed, fine = (
        submit(worker, text) for text in ("endless", "endless", "faulty", "fine")
    )
    assert worker.context.started.wait(30)
    assert waiting.cancel()
    assert running.cancel()
    assert fine.result(30) == "fine"
    assert str(failed.exception(30)) == "out of memory"


def test_closing_fails_the_jobs_that_are_left(worker):
    futures = [submit(worker, text) for text in ("endless", "fine")]
    assert worker.context.started.wait(30)
    worker.close()
    for future in (*futures, submit(worker, "late")):
        assert "shut down" in str(future.exception(30))
