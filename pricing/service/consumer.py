"""The running service: take messages, commit them, acknowledge them; and send the alerts that the scorer leaves."""

import signal
import time
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from typing import Any

from pricing.service import alerts, privacy
from pricing.service.broker import PREFETCH, Broker, Letter, RefusedError, connected, parameters
from pricing.service.files import UnavailableError
from pricing.service.ingest import ingest
from pricing.service.logs import log
from pricing.service.messages import BadMessageError, Event, Parser
from pricing.service.scorer import Scorer
from pricing.service.store import DEAD
from pricing.service.vault import Vault

BATCH = PREFETCH // 2  # so that the next batch arrives while this one is written
FLUSH_SECONDS = 0.25
BACKLOG = 500  # messages in one batch, which no shop's own trade would bring
RETRY_SECONDS = 2
RESEND_SECONDS = 15
REPORT_SECONDS = 60
GUESTS = "guests left out"

Delivery = tuple[int, Event | Letter | None]  # its tag; and its meaning, its dead letter, or None for a guest


class Consumer:
    def __init__(self, vault: Vault) -> None:
        self.vault, self.settings, self.parser = vault, vault.settings, Parser(vault.settings)
        self.stopping = self.has_connected = self.is_behind = False
        self.settled_at = self.send_at = self.report_at = 0.0
        self.unreported: Counter[str] = Counter()
        self.troubles: dict[str, str] = {}

    def serve(self) -> None:
        """Until SIGTERM or Ctrl-C. A refusal at the start is a mistake in the set-up; anything later is waited out."""
        with self._running(), Scorer(self.settings) as scorer:
            while not self.stopping:
                try:
                    for _ in self._consume():
                        scorer.keep_alive()
                        self._chores()
                except UnavailableError as error:
                    if isinstance(error, RefusedError) and not self.has_connected:
                        raise
                    self._wait_out("ingest", error)
        log.info("stopped")

    def run_once(self) -> None:
        with self._running():
            for _ in self._consume():
                if not self.is_behind:
                    break
        if not self.stopping:
            with Scorer(self.settings, once=True) as scorer:
                scorer.process.join()
            log.info("%s alerts sent", f"{alerts.send(self.vault):,}")
            if scorer.process.exitcode:
                raise UnavailableError("the orders were stored, but scoring failed")

    @contextmanager
    def _running(self) -> Iterator[None]:
        """The scorer holds off from the start, since orders may have queued up while we were away."""
        parameters(self.settings)
        stops = (signal.SIGTERM, signal.SIGINT)
        before = {number: signal.signal(number, lambda *_: setattr(self, "stopping", True)) for number in stops}
        try:
            with suppress(UnavailableError), self.vault.transaction():
                self._set_behind(True)
            yield
        finally:
            with suppress(UnavailableError), self.vault.transaction():
                self._set_behind(False)
            self._report()
            for number, handler in before.items():
                signal.signal(number, handler)

    def _consume(self) -> Iterator[None]:
        """One connection's work. Yields after each batch, or a moment without one."""
        with self.vault.transaction():
            self._set_behind(True)
        privacy.scrub(self.vault)
        with connected(self.settings) as broker:
            inbox: deque[Delivery] = deque()
            broker.declare_orders()
            channel = broker.consume(lambda _, method, __, body: inbox.append(self._read(broker, method, body)))
            self.has_connected, self.settled_at = True, time.monotonic() + broker.config.settle_seconds
            self.troubles.clear()
            log.info("consuming from %s", broker.config.orders)
            while not self.stopping:
                batch = _next_batch(inbox)
                if batch and self._stored(broker, batch):
                    channel.basic_ack(batch[-1][0], multiple=True)
                if channel.is_closed:
                    raise UnavailableError("the broker closed the connection, or the queue was deleted")
                if self.is_behind and time.monotonic() >= self.settled_at and not (broker.backlog() or inbox):
                    with self.vault.transaction():
                        self._set_behind(False)
                yield

    def _read(self, broker: Broker, method: Any, body: bytes) -> Delivery:
        """On pika's thread, while ours is writing. That thread would swallow an error, and the message with it."""
        try:
            return method.delivery_tag, self.parser.parse(body, method.routing_key if method.exchange else None)
        except Exception as error:
            reason = str(error) if isinstance(error, BadMessageError) else f"cannot be read ({type(error).__name__})"
            headers = {"reason": reason, "routing_key": method.routing_key}
            return method.delivery_tag, Letter("", broker.dead_letters, body, sha256(body).hexdigest(), headers)

    def _stored(self, broker: Broker, batch: list[Delivery]) -> bool:
        """Whether the batch is safe: the good messages on the disk, and the bad ones in the dead-letter queue."""
        events = [read for _, read in batch if isinstance(read, Event)]
        dead = [read for _, read in batch if isinstance(read, Letter)]
        others = Counter({"messages": len(batch), GUESTS: len(batch) - len(events) - len(dead)})
        others.update(DEAD + letter.headers["reason"] for letter in dead if letter.headers)
        broker.publish(dead)
        # The batch is held through a full disk: a broker may drop a message that is handed back too often.
        while True:
            try:
                with self.vault.transaction():
                    counts, is_backfill = ingest(self.vault, events)
                    self.vault.add_counts(counts + others)
                    self.vault.note(last_message=time.time())
                    if is_backfill or len(batch) >= BACKLOG:
                        self._set_behind(True)
                self.unreported += counts + others
                self.troubles.pop("the store", None)
                return True
            except UnavailableError as error:
                self._wait_out("the store", error)
                if self.stopping:
                    return False

    def _set_behind(self, is_behind: bool) -> None:
        self.vault.note(behind_at=time.time() * is_behind)
        self.is_behind = is_behind
        self.settled_at = time.monotonic() + self.settings.service.broker.settle_seconds

    def _chores(self) -> None:
        if time.monotonic() >= self.send_at:
            try:
                self.unreported["alerts sent"] += alerts.send(self.vault)
                self.troubles.pop("sending", None)
            except UnavailableError as error:
                self._trouble("sending", error)
            self.send_at = time.monotonic() + (RESEND_SECONDS if "sending" in self.troubles else 1)
        if time.monotonic() >= self.report_at:
            self._report()

    def _report(self) -> None:
        if counts := +self.unreported:
            for name, count in sorted(counts.items()):
                log.info("%s %s", f"{count:,}", name)
            self.unreported, self.report_at = Counter(), time.monotonic() + REPORT_SECONDS

    def _trouble(self, part: str, error: Exception) -> None:
        if self.troubles.get(part) != str(error):
            log.warning("%s waits, and will try again: %s", part, error)
        self.troubles[part] = str(error)

    def _wait_out(self, part: str, error: Exception) -> None:
        self._trouble(part, error)
        until = time.monotonic() + RETRY_SECONDS
        while not self.stopping and time.monotonic() < until:
            time.sleep(0.05)


def _next_batch(inbox: deque[Delivery]) -> list[Delivery]:
    """Looking now and then is cheaper than being woken for each message."""
    until = time.monotonic() + FLUSH_SECONDS
    while len(inbox) < BATCH and time.monotonic() < until:
        time.sleep(0.02)
    return [inbox.popleft() for _ in range(min(len(inbox), BATCH))]
