"""A process that pauses a thread, decides and resumes it, and is killed after its nth write."""

import os
import signal
import threading
import time

from howsure import Inbox
from tests.private import ReviewStore
from tests.review.desk import approve_all, saver_for, thread
from tests.review.shapes import ASK, Shape
from tests.review.shift import write


class Fuse:
    """Counts writes. LangGraph reruns a node that has acted and is not saved, so it spares that."""

    def __init__(self, writes, log):
        self.left, self.log, self.is_acting, self.lag = writes, log, False, 0.01
        self.lock = threading.RLock()

    def act(self, released):
        with self.lock:
            self.is_acting = True
            write(self.log, released)

    def around(self, save, lags=False):
        def counted(*args, **kwargs):
            time.sleep(self.lag * lags)
            with self.lock:
                result = save(*args, **kwargs)
                self.left -= 1
                self.is_acting &= "done: " not in repr(args)
                if self.left <= 0 and not self.is_acting:
                    os.kill(os.getpid(), signal.SIGKILL)
            return result

        return counted


def live(url, name, durability, writes, log):
    fuse, id = Fuse(writes, log), f"{name}-{writes}"
    ReviewStore.add = fuse.around(ReviewStore.add)
    ReviewStore.change = fuse.around(ReviewStore.change)
    with saver_for(url) as saver:
        saver.put = fuse.around(saver.put, lags=True)
        saver.put_writes = fuse.around(saver.put_writes, lags=True)
        inbox = Inbox(url, queue=id)
        graph = Shape(name, inbox, saver, "first", fuse.act).graph
        graph.invoke(ASK, thread(id), durability=durability)
        fuse.lag = 0
        approve_all(inbox)
        inbox.apply(graph)
