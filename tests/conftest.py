import asyncio
import os
import shutil
import socket
from uuid import uuid4

import pytest
from hypothesis import HealthCheck, settings

from tests.provider_server import ProviderServer

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=100,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")
os.environ["LANGSMITH_TRACING"] = os.environ["LANGCHAIN_TRACING_V2"] = "false"
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ["AWS_CONFIG_FILE"] = os.environ["AWS_SHARED_CREDENTIALS_FILE"] = os.devnull


@pytest.fixture(autouse=True)
def _offline(request, monkeypatch):
    """Only live tests, which download a model, may look up a host other than this one."""
    resolve = socket.getaddrinfo

    def loopback_only(host, *args, **kwargs):
        assert host in ("127.0.0.1", "localhost", "::1", None), f"a test reached for {host}"
        return resolve(host, *args, **kwargs)

    if not request.node.get_closest_marker("live"):
        monkeypatch.setattr(socket, "getaddrinfo", loopback_only)
        for name in ("HOWSURE_MODEL", "OPENAI_API_KEY", "OPENAI_BASE_URL", "ANTHROPIC_BASE_URL"):
            monkeypatch.delenv(name, raising=False)


@pytest.fixture
def server():
    with ProviderServer() as running:
        yield running


@pytest.fixture(params=["sqlite", "postgres"])
def database(request, tmp_path):
    """The URL of an empty database. `HOWSURE_TEST_POSTGRES` names a server to make one on."""
    if request.param == "sqlite":
        yield f"sqlite:///{tmp_path / 'test.db'}"
        return
    if not (server := os.environ.get("HOWSURE_TEST_POSTGRES")):
        pytest.skip("HOWSURE_TEST_POSTGRES is not set")
    import psycopg

    name = f"howsure_{uuid4().hex}"
    with psycopg.connect(server, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
        yield f"{server.rpartition('/')[0]}/{name}"
        connection.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture(params=["sync", "async"])
def run(request):
    """Invoke a runnable, once with `invoke` and once with `ainvoke`."""
    if request.param == "sync":
        return lambda runnable, *args, **kwargs: runnable.invoke(*args, **kwargs)
    return lambda runnable, *args, **kwargs: asyncio.run(runnable.ainvoke(*args, **kwargs))


# While Playwright runs, no other event loop can in this thread, so it ends with each module.
@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not on PATH")
    playwright.expect.set_options(timeout=30_000)
    with playwright.sync_playwright() as driver:
        launched = driver.chromium.launch(executable_path=chromium)
        yield launched
        launched.close()


@pytest.fixture
def page(browser):
    """A page with cookies and storage of its own, on which no script may fail."""
    opened, errors = browser.new_page(), []
    opened.on("pageerror", lambda error: errors.append(error))
    yield opened
    for context in browser.contexts:
        context.close()
    assert errors == []


@pytest.fixture
def shop():
    from tests.shop import Shop

    return Shop()
