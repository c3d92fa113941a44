"""The running service: take messages, commit them, acknowledge them; while other threads send.

A quorum queue drops a message that has been handed back too often, 20 times by default. So nothing that has been
received is handed back if that can be helped: a batch is held through a full disk, a bad message waits in the store,
and after a run that ended with messages in hand, none are taken until the store has shown that it can hold them.
"""

import signal
import time
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from pika.exceptions import AMQPError

from pricing.service import alerts, dead_letters, privacy
from pricing.service.broker import PREFETCH, RefusedError, connected, parameters
from pricing.service.dead_letters import DeadLetter
from pricing.service.files import UnavailableError
from pricing.service.ingest import ingest
from pricing.service.logs import Troubles, log
from pricing.service.messages import BadMessageError, Event, Parser
from pricing.service.scorer import Scorer
from pricing.service.sender import Sender
from pricing.service.store import DEAD
from pricing.service.vault import Vault

BATCH = PREFETCH // 2  # so that the next batch arrives while this one is written
FLUSH_SECONDS = 0.25
BACKLOG = 500  # messages in one batch, which no shop's own trade would bring
RETRY_SECONDS = 2
ONCE_SECONDS = 10  # how long `run_once` waits on a broker that takes no dead letters
REPORT_SECONDS = 60
GUESTS = "guests left out"

Delivery = tuple[int, Event | None, DeadLetter | None]  # its tag, what can be used of it, and what cannot


class Consumer:
    def __init__(self, vault: Vault) -> None:
        self.vault, self.settings, self.parser = vault, vault.settings, Parser(vault.settings)
        self.stopping = self.has_connected = self.is_behind = False
        self.settled_at = self.report_at = 0.0
        self.unreported: Counter[str] = Counter()
        self.troubles = Troubles()

    def serve(self) -> None:
        """Until SIGTERM or Ctrl-C. A refusal at the start is a mistake in the set-up; anything later is waited out."""
        with (
            self._running(),
            Scorer(self.settings) as scorer,
            Sender(self.settings, "alerts", alerts.send) as of_alerts,
            Sender(self.settings, "dead letters", dead_letters.forward) as of_dead_letters,
        ):
            while not self.stopping:
                try:
                    for _ in self._consume():
                        scorer.keep_alive()
                        of_alerts.check()
                        of_dead_letters.check()
                        if time.monotonic() >= self.report_at:
                            self._report()
                except UnavailableError as error:
                    if isinstance(error, RefusedError) and not self.has_connected:
                        raise
                    self._wait_out("ingest", error)
        log.info("stopped")

    def run_once(self) -> None:
        """Empty the queue, score what is due, and send."""
        with self._running():
            for _ in self._consume(until_caught_up=True):
                pass
        if self.stopping:
            return
        try:
            dead_letters.forward(self.vault, ONCE_SECONDS)
        except UnavailableError as error:
            log.warning("dead letters wait in the store for the next run: %s", error)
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

    def _consume(self, until_caught_up: bool = False) -> Iterator[None]:
        """One connection's work. Yields after each batch, or a moment without one."""
        if not self._prepared():
            return
        with connected(self.settings) as broker:
            inbox: deque[Delivery] = deque()
            broker.declare_orders()
            self._set_in_hand(True)
            channel = broker.consume(lambda _, method, __, body: inbox.append(self._read(method, body)))
            self.has_connected, self.settled_at = True, time.monotonic() + broker.config.settle_seconds
            self.troubles.clear()
            log.info("consuming from %s", broker.config.orders)
            # What has come over a broken connection is stored too, as the broker counts it as handed back.
            while inbox or not channel.is_closed:
                if batch := _next_batch(inbox):
                    if not self._stored(batch):
                        return
                    with suppress(AMQPError, OSError):
                        channel.basic_ack(batch[-1][0], multiple=True)
                may_have_settled = self.is_behind and time.monotonic() >= self.settled_at and not channel.is_closed
                if may_have_settled and not (broker.backlog() or inbox):
                    with self.vault.transaction():
                        self._set_behind(False)
                if self.stopping or (until_caught_up and not self.is_behind):
                    break
                yield
            self._set_in_hand(False)
            if channel.is_closed:
                raise UnavailableError("the broker closed the connection, or the queue was deleted")

    def _prepared(self) -> bool:
        """Wait until the store is fit to take messages. False if told to stop first."""
        while not self.stopping:
            try:
                with self.vault.transaction():
                    self._set_behind(True)
                if self.vault.fact("messages_in_hand"):
                    self.vault.check_ready()
                    self._set_in_hand(False)
                privacy.scrub(self.vault)
                return True
            except UnavailableError as error:
                self._wait_out("the store", error)
        return False

    def _read(self, method: Any, body: bytes) -> Delivery:
        """On pika's thread, while ours is writing. That thread would swallow an error, and the message with it."""
        key = method.routing_key if method.exchange else None
        try:
            return method.delivery_tag, self.parser.parse(body, key), None
        except Exception as error:
            reason = str(error) if isinstance(error, BadMessageError) else f"cannot be read ({type(error).__name__})"
        person = refusal = None
        with suppress(Exception):
            person, refusal = self.parser.salvage(body, key)
        return method.delivery_tag, refusal, DeadLetter(body, str(method.routing_key), reason, person)

    def _stored(self, batch: list[Delivery]) -> bool:
        """Commit the batch, good messages and bad, however long that takes. False if told to stop first."""
        events = [event for _, event, _ in batch if event]
        dead = [letter for _, _, letter in batch if letter]
        guests = sum(not (event or letter) for _, event, letter in batch)
        others = Counter({"messages": len(batch), GUESTS: guests})
        others.update(DEAD + letter.reason for letter in dead)
        while True:
            try:
                with self.vault.transaction():
                    counts, is_backfill = ingest(self.vault, events)
                    dead_letters.keep(self.vault, dead)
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

    def _set_in_hand(self, in_hand: bool) -> None:
        """A run that crashes, or cannot store its batch, leaves this set for the next one to find."""
        with self.vault.transaction():
            self.vault.note(messages_in_hand=in_hand)

    def _set_behind(self, is_behind: bool) -> None:
        self.vault.note(behind_at=time.time() * is_behind)
        self.is_behind = is_behind
        self.settled_at = time.monotonic() + self.settings.service.broker.settle_seconds

    def _report(self) -> None:
        if counts := +self.unreported:
            for name, count in sorted(counts.items()):
                log.info("%s %s", f"{count:,}", name)
            self.unreported, self.report_at = Counter(), time.monotonic() + REPORT_SECONDS

    def _wait_out(self, part: str, error: Exception) -> None:
        self.troubles.report(part, error)
        until = time.monotonic() + RETRY_SECONDS
        while not self.stopping and time.monotonic() < until:
            time.sleep(0.05)


def _next_batch(inbox: deque[Delivery]) -> list[Delivery]:
    """Looking now and then is cheaper than being woken for each message."""
    until = time.monotonic() + FLUSH_SECONDS
    while len(inbox) < BATCH and time.monotonic() < until:
        time.sleep(0.02)
    return [inbox.popleft() for _ in range(min(len(inbox), BATCH))]
