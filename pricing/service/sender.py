"""Sending in a thread of its own, so that an outlet that is full, blocked or slow never holds up ingest."""

import threading
from collections.abc import Callable
from typing import Self

from pricing.service.files import UnavailableError
from pricing.service.logs import Troubles, log
from pricing.service.store import Settings
from pricing.service.vault import Vault

PAUSE_SECONDS = 1
RETRY_SECONDS = 15
STOP_SECONDS = 3


class Sender:
    """Calls `send` over and over, with its own connection to the store. `send` returns how many it sent."""

    def __init__(self, settings: Settings, what: str, send: Callable[[Vault], int]) -> None:
        self.settings, self.what, self.send = settings, what, send
        self._stop = threading.Event()
        self._failure: Exception | None = None
        self._thread = threading.Thread(target=self._run, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        """One that is waiting on the broker is left behind: what it has not marked as sent is sent again."""
        self._stop.set()
        self._thread.join(STOP_SECONDS)

    def check(self) -> None:
        """Raise, in the caller's thread, any error that has ended this one."""
        if self._failure:
            raise self._failure

    def _run(self) -> None:
        troubles, pause = Troubles(), 0
        while not self._stop.wait(pause):
            try:
                with Vault(self.settings) as vault:
                    while not self._stop.wait(PAUSE_SECONDS):
                        if sent := self.send(vault):
                            log.info("%s %s sent", f"{sent:,}", self.what)
                        troubles.clear()
            except UnavailableError as error:
                troubles.report(f"sending {self.what}", error)
                pause = RETRY_SECONDS
            except Exception as error:
                self._failure = error
                return
