"""RabbitMQ: connecting, declaring, and publishing that returns only once the broker has the messages safe."""

import gc
import os
import re
import ssl
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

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
REFUSALS = ("ACCESS_REFUSED", "NOT_ALLOWED", "PRECONDITION_FAILED", "CERTIFICATE_VERIFY_FAILED")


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
    try:
        if not url.startswith(("amqp://", "amqps://")) or re.search("//.*[/?#].*@", url):
            raise ValueError
        found = pika.URLParameters(url)
    except (ValueError, TypeError, SyntaxError):
        raise InputError(
            f"{config.url_variable}: should be like {example}, with any / ? # or @ in the password percent-encoded"
        ) from None
    if config.ca_file and not found.ssl_options:
        raise InputError(f"service.broker.ca_file is set, so {config.url_variable} should begin amqps://")
    if config.ca_file:
        try:
            trusted = ssl.create_default_context(cafile=settings.folder / config.ca_file)
        except OSError:
            raise InputError(f"{settings.folder / config.ca_file}: cannot be read as a PEM certificate") from None
        found.ssl_options = pika.SSLOptions(trusted, found.host)
    found.blocked_connection_timeout = PATIENCE
    return found


@contextmanager
def connected(settings: Settings) -> Iterator["Broker"]:
    address = parameters(settings)
    gc.collect()  # A connection that has ended keeps two sockets until it is collected.
    try:
        connection = pika.Connection(address, work_queue_maxsize=0)
        try:
            yield Broker(connection, settings)
        finally:
            connection.abort(timeout=2)
    except (AMQPError, AMQPConnectorException, OSError) as error:
        cause = (str(error) or repr(error)).partition(" (host=")[0].rpartition("last exception - ")[2]
        kind = RefusedError if any(sign in cause for sign in REFUSALS) else UnavailableError
        raise kind(f"the broker at {address.host}:{address.port}: {cause}") from None


class Broker:
    """pika's own thread keeps the heartbeat, so the caller may take as long as it needs."""

    def __init__(self, connection: pika.Connection, settings: Settings) -> None:
        self.connection, self.config = connection, settings.service.broker
        self.dead_letters = f"{self.config.orders}.dead"
        self._news, self._unconfirmed, self._sent, self._refused = threading.Condition(), set[int](), 0, False
        self._out = connection.channel()
        self._out.add_on_return_callback(self._returned)
        self._out.confirm_delivery(self._confirmed)

    def declare_orders(self) -> None:
        self._declare(self.dead_letters)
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

    def publish(self, letters: Iterable[Letter]) -> int:
        """Returns how many."""
        before = self._sent
        for exchange, key, body, message_id, headers in letters:
            self._await(UNCONFIRMED)
            with self._news:
                self._sent += 1
                self._unconfirmed.add(self._sent)
            properties = pika.BasicProperties("application/json", None, headers, 2, message_id=message_id)
            self._out.basic_publish(exchange, key, body, properties, mandatory=True)
        self._await(0)
        return self._sent - before

    def _await(self, at_most: int) -> None:
        with self._news:
            for _ in range(10 * PATIENCE):
                done = self._news.wait_for(lambda: len(self._unconfirmed) <= at_most, 0.1)
                if self._refused:
                    raise AMQPError("it refused a message, or had no queue for it")
                if done:
                    return
                if self._out.is_closed:
                    raise AMQPError("it closed the channel; check that it is up, and this user's permissions")
        raise AMQPError("it is not confirming messages; check its memory and disk alarms")

    def _confirmed(self, frame: Any) -> None:
        last = frame.method.delivery_tag
        with self._news:
            self._refused |= isinstance(frame.method, pika.spec.Basic.Nack)
            self._unconfirmed -= {tag for tag in self._unconfirmed if tag <= last} if frame.method.multiple else {last}
            self._news.notify()

    def _returned(self, *_: Any) -> None:
        self._refused = True
