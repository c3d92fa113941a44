"""RabbitMQ: connecting, declaring, and publishing that returns only once the broker has the messages safe.

Under a memory or disk alarm RabbitMQ stops reading from any connection that publishes, acknowledgements included. So a
connection that consumes never publishes.
"""

import ast
import gc
import os
import re
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlencode

import pika
from pika.adapters.utils.connection_workflow import AMQPConnectorException
from pika.exceptions import AMQPError, ChannelClosedByBroker

from pricing.errors import InputError
from pricing.service.files import UnavailableError
from pricing.service.store import Settings

PREFETCH = 10_000
UNCONFIRMED = 1000
PATIENCE = 60
NOT_FOUND = 404
REFUSALS = ("ACCESS_REFUSED", "NOT_ALLOWED", "PRECONDITION_FAILED", "CERTIFICATE", "UNKNOWN_CA")


class RefusedError(UnavailableError):
    """The broker is up, but a password, a permission or a certificate is wrong."""


class Letter(NamedTuple):
    exchange: str
    routing_key: str
    body: bytes
    message_id: str | None = None
    headers: dict[str, str] | None = None


def parameters(settings: Settings) -> pika.URLParameters:
    """No message here quotes the address, which holds a password."""
    config = settings.service.broker
    url, example = os.environ.get(config.url_variable, ""), "amqp://USER:PASSWORD@HOST:5672/%2F"
    if not url:
        raise InputError(f"set the environment variable {config.url_variable} to the broker's address, as {example}")
    if config.ca_file and url.startswith("amqp://"):
        raise InputError(f"service.broker.ca_file is set, so {config.url_variable} should begin amqps://")
    try:
        if not url.startswith(("amqp://", "amqps://")) or re.search("//.*[/?#].*@", url):
            raise ValueError
        return pika.URLParameters(_trusting(url, settings.folder / config.ca_file) if config.ca_file else url)
    except OSError as error:
        files = f"{settings.folder / config.ca_file}, or " if config.ca_file else ""
        raise InputError(
            f"{files}a file in the ssl_options of {config.url_variable}: cannot be read as PEM ({error.strerror})"
        ) from None
    except (ValueError, TypeError, SyntaxError, AttributeError):
        raise InputError(
            f"{config.url_variable}: should be like {example}, with any / ? # or @ in the password percent-encoded"
        ) from None


def _trusting(url: str, ca_file: Path) -> str:
    """The address with `ca_file` added to its TLS options, which may name a client certificate."""
    base, _, query = url.partition("?")
    options = dict(parse_qsl(query))
    tls = ast.literal_eval(options.get("ssl_options", "{}")) | {"ca_certs": str(ca_file)}
    return f"{base}?{urlencode(options | {'ssl_options': repr(tls)})}"


@contextmanager
def connected(settings: Settings, patience: float = PATIENCE) -> Iterator["Broker"]:
    """A connection on which publishing waits `patience` seconds for a confirmation.

    Raises:
        UnavailableError: for any trouble with the broker, from within the block too.
    """
    address = parameters(settings)
    address.blocked_connection_timeout = patience
    gc.collect()  # A connection that has ended keeps two sockets until it is collected.
    try:
        connection = pika.Connection(address, work_queue_maxsize=0)
        try:
            yield Broker(connection, settings, patience)
        finally:
            connection.abort(timeout=2)
    except (AMQPError, AMQPConnectorException, OSError) as error:
        cause = (str(error) or repr(error)).partition(" (host=")[0].rpartition("last exception - ")[2]
        kind = RefusedError if any(sign in cause for sign in REFUSALS) else UnavailableError
        raise kind(f"the broker at {address.host}:{address.port}: {cause}") from None


class Broker:
    """pika's own thread keeps the heartbeat, so the caller may take as long as it needs."""

    def __init__(self, connection: pika.Connection, settings: Settings, patience: float) -> None:
        self.connection, self.config, self.patience = connection, settings.service.broker, patience
        self.dead_letters = f"{self.config.orders}.dead"
        self._news = threading.Condition()
        self._sent = 0
        self._unconfirmed: dict[int, int] = {}  # from a delivery tag to the letter's place in its call of `publish`
        self._on_taken: Callable[[int], object] | None = None
        self._refused = self._unroutable = False
        self._out = connection.channel()
        self._out.add_on_return_callback(self._returned)
        self._out.confirm_delivery(self._confirmed)

    def declare_dead_letters(self) -> None:
        self._declare(self.dead_letters)

    def declare_orders(self) -> None:
        self.declare_dead_letters()
        rejected = {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": self.dead_letters}
        self._declare(self.config.orders, self.config.orders, "#", rejected)

    def declare_alerts(self, key: str) -> None:
        self._declare(f"{self.config.alerts}.{key}", self.config.alerts, key)

    def find_orders(self) -> None:
        """For a publisher, who may have no right to declare anything."""
        if not self._exists(self.config.orders):
            self.declare_orders()

    def _declare(self, queue: str, exchange: str = "", key: str = "", arguments: dict[str, str] | None = None) -> None:
        """A queue that exists is used as its owner made it. The binding is made again, in case a crash came first."""
        if not self._exists(queue):
            self._out.queue_declare(queue, durable=True, arguments=arguments)
        if exchange:
            self._out.exchange_declare(exchange, "topic", durable=True)
            self._out.queue_bind(queue, exchange, key)

    def _exists(self, queue: str) -> bool:
        channel = self.connection.channel()
        try:
            channel.queue_declare(queue, passive=True)
        except ChannelClosedByBroker as error:
            return error.reply_code != NOT_FOUND
        channel.close()
        return True

    def consume(self, receive: Callable[..., None]) -> Any:
        """Returns the channel, which closes if the broker ends the subscription."""
        channel = self.connection.channel()
        channel.basic_qos(prefetch_count=PREFETCH)
        channel.add_on_cancel_callback(lambda _: channel.abort())
        channel.basic_consume(self.config.orders, receive)
        return channel

    def backlog(self) -> int:
        return self._out.queue_declare(self.config.orders, passive=True).method.message_count or 0

    def publish(self, letters: Iterable[Letter], on_taken: Callable[[int], object] | None = None) -> int:
        """Return how many there were, once the broker has confirmed them all.

        `on_taken` is given the place of each letter that the broker takes, so that after a failure the caller knows
        which to send again.
        """
        before, self._on_taken = self._sent, on_taken
        try:
            for place, (exchange, key, body, message_id, headers) in enumerate(letters):
                # The first goes alone: a blocked broker takes what was sent long after we have given up on it.
                self._await(UNCONFIRMED if self._sent > 1 else 0)
                with self._news:
                    self._sent += 1
                    self._unconfirmed[self._sent] = place
                properties = pika.BasicProperties("application/json", None, headers, 2, message_id=message_id)
                self._out.basic_publish(exchange, key, body, properties, mandatory=True)
            self._await(0)
        finally:
            with self._news:
                self._on_taken = None
        return self._sent - before

    def _await(self, at_most: int) -> None:
        """Until so few are unconfirmed. After a refusal, every verdict is awaited."""
        with self._news:
            for _ in range(round(10 * self.patience)):
                if self._news.wait_for(lambda: len(self._unconfirmed) <= (0 if self._refused else at_most), 0.1):
                    if self._refused:
                        raise AMQPError("it refused a message, or had no queue for it")
                    return
                if self._out.is_closed:
                    raise AMQPError(
                        "it closed the channel; check that it is up, its alarms and this user's permissions"
                    )
        raise AMQPError("it is not confirming messages; check its memory and disk alarms")

    def _confirmed(self, frame: Any) -> None:
        last, is_taken = frame.method.delivery_tag, isinstance(frame.method, pika.spec.Basic.Ack)
        with self._news:
            self._refused |= not is_taken
            for tag in [tag for tag in self._unconfirmed if tag <= last] if frame.method.multiple else [last]:
                place = self._unconfirmed.pop(tag, None)
                if place is not None and is_taken and self._on_taken and not self._unroutable:
                    self._on_taken(place)
            self._news.notify()

    def _returned(self, *_: Any) -> None:
        """A message that reaches no queue comes back, and is then confirmed as if all were well."""
        self._refused = self._unroutable = True
