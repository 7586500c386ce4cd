"""The private names of the gate and the inbox that tests use. When one moves, only this changes."""

from sqlalchemy import select

from howsure._agent import shadow
from howsure._gate import decisions, edits
from howsure._gate.case import Case
from howsure._gate.decisions import check_decision
from howsure._gate.edits import Fit
from howsure.review._application import open_graph
from howsure.review._audits import error_interval
from howsure.review._clock import now
from howsure.review._database import _to_url
from howsure.review._inbox import store_of
from howsure.review._intake import Intake
from howsure.review._labels import count_dropped, read_labels, record
from howsure.review._leases import Leases, Reviewer
from howsure.review._queries import Waiting, policies_in
from howsure.review._resume import ask_again, drop, due, progress
from howsure.review._rows import recount
from howsure.review._schema import events, reviews, samples
from howsure.review._store import ReviewStore, decide, reopened, undo
from howsure.review.web.app import Desk as create_app  # noqa: N813
from howsure.review.web.app import site
from howsure.review.web.attachments import attachments_in
from howsure.review.web.auth import Guard
from howsure.review.web.markdown import Highlight, markdown
from howsure.review.web.pages import templates


def new_case(question, estimate):
    return Case.of(question, estimate).dump()


def recorded(inbox, tool=None):
    """The reviews of the recorded replies, or of a tool's recorded calls, in order."""
    store = store_of(inbox)
    query = select(samples.c.id).filter_by(queue=store.queue, tool=tool or "").order_by("number")
    with store.database.connect() as connection:
        ids = list(connection.scalars(query))
    return [inbox.get(id) for id in ids]
