"""Serve the labelling page from a thread, so that scoring keeps the main one and its Ctrl-C."""

import sys
import threading
import webbrowser
from typing import Self

import howsure.review.web  # noqa: F401  (first, since it names the extra if that is missing)
from howsure._core.concurrency import in_thread
from howsure.evals.labels.pages import Pages
from howsure.evals.labels.sheet import Sheet
from howsure.review.web.app import address_of, listen, server_for, site
from howsure.review.web.auth import Guard, check_binding


class Site:
    """The page of one sheet, which is served within a `with` block."""

    def __init__(self, sheet: Sheet, host: str, port: int, token: str | None) -> None:
        check_binding(host, token)
        self._sheet, self._pages = sheet, Pages(sheet)
        self._server = server_for(site(self._pages.routes(), Guard("label", token)))
        self._listener = listen(host, port)
        self._address: str | None = address_of(host, self._listener)
        self._thread = threading.Thread(
            target=self._server.run, args=[[self._listener]], name="howsure-page", daemon=True
        )

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._server.should_exit = True
        self._thread.join()
        self._listener.close()

    @property
    def is_in_use(self) -> bool:
        """Whether somebody has opened the page."""
        return self._pages.was_opened

    def invite(self, browser: bool) -> None:
        """Say where the page is, once."""
        address, self._address = self._address, None
        if address:
            print(f"Label at {address} and stop with Ctrl-C at any time", file=sys.stderr)
        if address and browser:
            in_thread(lambda: webbrowser.open(address))

    def wait(self) -> None:
        """Return when the person finishes. Once no row is left, Ctrl-C finishes too."""
        try:
            while not self._pages.finished.wait(0.1):  # as Windows cannot interrupt a long wait
                pass
        except KeyboardInterrupt:
            if self._sheet.progress().next is not None:
                raise
