"""Scoring in a process of its own, which has no key, and cannot hold up ingest or a stop however long it takes."""

import math
import multiprocessing
import os
import signal
import sys
import tempfile
import threading
import time
from multiprocessing.connection import wait
from typing import Self

from pricing.errors import PricingError
from pricing.service.logs import log, start_logging
from pricing.service.scoring import score_due
from pricing.service.store import Settings, Store

RESTART_SECONDS = 30


class Scorer:
    def __init__(self, settings: Settings, once: bool = False) -> None:
        self.settings, self.once = settings, once

    def __enter__(self) -> Self:
        # The process is killed to stop it, and so cannot remove its own temporary files.
        self._scratch = tempfile.TemporaryDirectory(prefix="pricing-")
        self._start()
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.join()
        self._scratch.cleanup()

    def _start(self) -> None:
        arguments = (self.settings, self.once, self._scratch.name)
        self.process = multiprocessing.get_context("spawn").Process(target=_follow, args=arguments)
        self.process.start()
        self.started = time.monotonic()

    def keep_alive(self) -> None:
        if not self.process.is_alive() and time.monotonic() > self.started + RESTART_SECONDS:
            log.warning("the scorer ended with status %s, and is started again", self.process.exitcode)
            self._start()


def _follow(settings: Settings, once: bool, scratch: str) -> None:
    tempfile.tempdir = scratch
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    start_logging()
    failed_at: dict[str, float] = {}
    with Store(settings) as store:
        while True:
            for account in store.accounts():
                if time.monotonic() > failed_at.get(account, -math.inf) + RESTART_SECONDS and not _scored(
                    store, account
                ):
                    failed_at[account] = time.monotonic()
            if once:
                sys.exit(bool(failed_at))
            time.sleep(1)


def _scored(store: Store, account: str) -> bool:
    """One account's failure holds up no other. A foreign error's text could quote the data, so it is not logged."""
    try:
        for outcome in score_due(store, account):
            log.info(outcome)
    except Exception as error:
        cause = error if isinstance(error, PricingError) else f"{type(error).__name__}; see `pricing service score`"
        log.error("account %r was not scored: %s", account, cause)
        return False
    return True


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        wait([parent.sentinel])
        os._exit(0)
