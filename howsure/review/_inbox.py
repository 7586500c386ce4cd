"""`Inbox`."""

import os
from collections.abc import Iterator, Mapping
from datetime import timedelta
from typing import Any
from uuid import UUID, uuid4

from langchain_core.runnables import RunnableConfig

from howsure._core.validate import duration, is_number
from howsure.review._database import Database
from howsure.review._erase import erase_older, erase_review, erase_thread
from howsure.review._events import Hook, Notifier
from howsure.review._labels import next_to_label
from howsure.review._leases import Leases, Reviewer
from howsure.review._queries import Waiting, decided_page, verdicts
from howsure.review._resume import Lookout, Worker
from howsure.review._review import DeletedError, Resumed, Review, labelled_row
from howsure.review._store import ReviewStore, decide, reviewer_name
from howsure.review._threads import Graph, host_of

_MOST_DAYS = 36_500


class Inbox:
    """Reviews and audits in an indexed table, which threads and processes may share.

    Args:
        url: A file's path, or an SQLAlchemy URL for SQLite or PostgreSQL. By default
            `HOWSURE_INBOX`, or else `howsure-inbox.db` in the working folder.
        queue: Graphs that share a database each need a queue of their own.
        create: Whether to make the inbox if there is none, rather than raise `FileNotFoundError`.
        on_event: Called as `on_event(event, review)` once a review is `"opened"`, `"decided"`,
            `"applied"`, `"expired"` or `"dropped"`, and with `"drifted"` for the audit that shows
            a policy's error to have risen. It may be async. It runs on a thread of its own. A call
            that fails is logged, and made again later.
        retain_days: The age at which content that no longer waits is erased, as by `delete`.
    """

    def __init__(
        self,
        url: str | os.PathLike[str] | None = None,
        *,
        queue: str = "default",
        create: bool = True,
        on_event: Hook | None = None,
        retain_days: float | None = None,
    ) -> None:
        if not (isinstance(queue, str) and queue.strip() and queue.isprintable()):
            raise ValueError(f"a queue's name is a line of text, not {queue!r}")
        if not (on_event is None or callable(on_event)):
            raise TypeError(f"on_event must be a function, not {type(on_event).__name__}")
        if url is None:
            url = os.environ.get("HOWSURE_INBOX") or "howsure-inbox.db"
        retain = None if retain_days is None else _days("retain_days", retain_days)
        database = Database(url, create=create)
        self._store = ReviewStore(database, queue, Notifier(database, queue, on_event), retain)
        self._lookout = Lookout(self._store)
        self._store.forget_old()

    def __repr__(self) -> str:
        return f"Inbox({self._store.database.name!r}, queue={self._store.queue!r})"

    def pending(
        self,
        limit: int = 50,
        after: Review | str | None = None,
        *,
        metadata: Mapping[str, Any] | None = None,
    ) -> list[Review]:
        """Return a page of open reviews and audits: highest priority first, then oldest first.

        Args:
            limit: The size of the page.
            after: The last review of the page before, or its id. It need not be open still.
            metadata: Only reviews whose metadata has all these values.
        """
        last = self.get(after) if isinstance(after, str) else after
        self._store.sweep()
        return Waiting(self._store, metadata).page(_checked(limit), last)

    def claim(
        self,
        by: str | None = None,
        *,
        metadata: Mapping[str, Any] | None = None,
        lease: float = 300,
    ) -> Review | None:
        """Hold and return the next open review that nobody else holds, or return `None`.

        Args:
            by: Who asks. Asking again renews the lease and returns the same review, until it is
                decided or released. With no name, every call is someone else's.
            metadata: Only a review whose metadata has all these values.
            lease: The seconds after which the review is offered to others again.
        """
        duration("lease", lease)
        name = reviewer_name(by)
        reviewer = Reviewer.named(name) if name else Reviewer(uuid4().hex, None)
        self._store.sweep()
        return Leases(self._store).take_next(reviewer, metadata, lease)

    def release(self, id: str, *, skip: bool = False) -> None:
        """Give a claimed review back. With `skip`, its holder is not offered it for an hour."""
        Leases(self._store).release(self.get(id).id, skip=skip)

    def decided(
        self, limit: int = 50, after: Review | str | None = None, *, search: str = ""
    ) -> list[Review]:
        """Return a page of the reviews that are no longer open, newest first.

        Args:
            limit: The size of the page.
            after: The last review of the page before, or its id.
            search: Words that must all occur in the question, its context, the answer, the
                decision, the reviewer's name or the metadata, or be the review's or thread's id.
        """
        last = self.get(after) if isinstance(after, str) else after
        self._store.sweep()
        return decided_page(self._store, _checked(limit), last, search)

    def get(self, id: str) -> Review:
        """Return a review by its id, or by a prefix that no other id has.

        Raises:
            LookupError: If there is no such review in this queue, or more than one.
        """
        if not isinstance(id, str):
            raise TypeError(f"a review's id is a string, not {type(id).__name__}")
        if review := self._store.find(id):
            if review.erased:
                raise DeletedError(f"the review {id!r} has been deleted")
            return review
        found = self._store.starting_with(id) if id else []
        if len(found) > 1:
            raise LookupError(f"several reviews start with {id!r}; give more of the id")
        if not found:
            raise LookupError(f"there is no review {id!r} in the queue {self._store.queue!r}")
        return found[0]

    def decide(self, id: str, decision: Mapping[str, Any] | str, by: str | None = None) -> Review:
        """Store a decision, which `apply` then carries to the thread. Returns the review.

        Args:
            id: The review.
            decision: `"approve"`, `"reject"`, or one of LangChain's decisions. An edit may be
                written `{"type": "edit", "answer": ...}`.
            by: Who decided.

        Raises:
            AlreadyDecidedError: If another decision came first, or the review has expired.
            ValueError: If the decision does not fit the question. The review stays open.
        """
        return decide(self._store, self.get(id), decision, by)

    def next_to_label(
        self, max_error: float = 0.05, delta: float = 0.1, *, tool: str | None = None
    ) -> Review | None:
        """Return the recorded case whose label is needed next, or `None` if none would help.

        To label it, `decide` it: `"approve"` says that it is right, and anything else that it is
        wrong. If it is a review that still waits, that decision is also carried out.

        Args:
            max_error: The share of accepted cases that may be wrong.
            delta: The chance that the certificate is false.
            tool: The tool whose calls are to be certified. By default, the replies are.
        """
        return next_to_label(self._store, tool, max_error, delta)[1]

    def apply(
        self,
        graph: Graph,
        config: RunnableConfig | None = None,
        *,
        context: Any = None,
        retry_now: bool = False,
    ) -> list[Resumed]:
        """Resume each decided review's thread, once, and run it until it ends or pauses again.

        Any number of workers may call this. A thread that is busy is left for a later call. One
        that fails has the error put on its review, and is tried again at growing intervals. A
        review that has expired resumes its thread as rejected.

        Args:
            graph: The root graph or agent, with the checkpointer that holds its threads, or a
                `RemoteGraph` for one on LangGraph's server.
            config: For each resumed run. The thread's id is filled in.
            context: The runtime context of each resumed run.
            retry_now: Also try the decisions that are waiting out an interval or were given up.

        Returns:
            One item for each decision that was applied, failed, was refused or was dropped.
        """
        host = host_of(graph, config, context, is_async=False)
        return Worker(self._store, self._lookout, host).work(retry_now)

    async def aapply(
        self,
        graph: Graph,
        config: RunnableConfig | None = None,
        *,
        context: Any = None,
        retry_now: bool = False,
    ) -> list[Resumed]:
        """Do as `apply` does, for a graph with an async checkpointer."""
        host = host_of(graph, config, context, is_async=True)
        return await host.off_loop(lambda: Worker(self._store, self._lookout, host).work(retry_now))

    def export(self) -> Iterator[dict[str, Any]]:
        """Yield each verdict as a labelled row of JSON data, in order of decision.

        `correct` says whether the model's answer stood. It is `None` where the reviewer responded
        with words that say neither. Only rows whose `kind` is `audit` are a fair sample of the
        accepted answers. A review that expired is no verdict, nor is one that can still be undone.
        """
        self._store.sweep()
        return map(labelled_row, verdicts(self._store))

    def delete(
        self,
        id: str | None = None,
        *,
        thread_id: str | UUID | int | None = None,
        older_than_days: float | None = None,
    ) -> int:
        """Erase content from this queue for good. Returns how many reviews lost theirs.

        A review that has not reached its thread is rejected, and `apply` carries that out. Bare
        counts and verdicts are kept. The checkpointer's copy of a thread is not touched.

        Args:
            id: One review, with the record of its calls.
            thread_id: All that is stored of a thread.
            older_than_days: All that is older, and no longer waits.
        """
        if [id, thread_id, older_than_days].count(None) != 2:
            raise ValueError("say what to delete: a review's id, a thread, or an age, and only one")
        store = self._store
        store.sweep()  # so that a verdict whose time to undo is over counts
        if id is not None:
            review = (isinstance(id, str) and store.find(id)) or self.get(id)
            return erase_review(store.database, store.queue, review)
        if thread_id is not None:
            return erase_thread(store.database, store.queue, str(thread_id))
        return erase_older(store.database, store.queue, _days("older_than_days", older_than_days))


def _days(option: str, days: Any) -> timedelta:
    if not is_number(days) or not 0 < days <= _MOST_DAYS:
        raise ValueError(f"{option} must be a positive number of days, not {days!r}")
    return timedelta(days=days)


def _checked(limit: int) -> int:
    if isinstance(limit, bool) or not isinstance(limit, int) or limit < 1:
        raise ValueError(f"limit must be a whole number of at least 1, not {limit!r}")
    return limit


def store_of(inbox: Inbox) -> ReviewStore:
    """Return an inbox's rows, for the parts of howsure that need more than its public methods."""
    if not isinstance(inbox, Inbox):
        raise TypeError(f"inbox must be an Inbox, not {type(inbox).__name__}")
    return inbox._store
