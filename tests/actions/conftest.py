from itertools import product

import pytest

from howsure import Inbox
from tests.actions.support import FORMS, Desk


@pytest.fixture
def events():
    return []


@pytest.fixture
def inbox(tmp_path, events):
    return Inbox(tmp_path / "inbox.db", on_event=lambda event, _: events.append(event))


@pytest.fixture(params=product(FORMS, ["sync", "async"]), ids="-".join)
def desk(request, inbox):
    return Desk(*request.param, inbox)
