"""A private RabbitMQ on loopback, with AMQP and AMQPS, that keeps its files in one folder."""

import datetime
import ipaddress
import json
import os
import signal
import socket
import subprocess
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import pika
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

SERVER = Path("/usr/lib/rabbitmq/bin/rabbitmq-server")  # Debian's wrapper in /usr/sbin would change user
HOST, PASSWORD = "127.0.0.1", "correct-horse-battery"
EVERYTHING = {"vhost": "/", "configure": ".*", "write": ".*", "read": ".*"}
NORTH = r"^pricing\.alerts\.north$"
# `north` is one account's own user, with the permissions that the manual suggests.
DEFINITIONS = {
    "vhosts": [{"name": "/"}],
    "users": [{"name": name, "password": PASSWORD, "tags": ""} for name in ("service", "north")],
    "permissions": [
        {"user": "service", **EVERYTHING},
        {"user": "north", "vhost": "/", "configure": "^$", "write": r"^pricing\.orders$", "read": NORTH},
    ],
    "topic_permissions": [
        {"user": "north", "vhost": "/", "exchange": "pricing.orders", "write": "^north$", "read": "^$"}
    ],
}


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return found


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server((HOST, 0))).getsockname()[1] for _ in range(count)]


def write_certificate(certificate, key_file):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=test broker"), datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), now - day, now + day)
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(HOST))]), False)
    pem = serialization.Encoding.PEM
    certificate.write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(pem))
    key_file.write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))


class RabbitMQ:
    def __init__(self, folder):
        self.folder, self.certificate = folder, folder / "certificate.pem"
        self.port, self.tls_port, distribution, self.epmd_port = free_ports(4)
        folder.mkdir(exist_ok=True)
        write_certificate(self.certificate, folder / "key.pem")
        (folder / "plugins").write_text("[].")
        (folder / "definitions.json").write_text(json.dumps(DEFINITIONS))
        (folder / "rabbitmq.conf").write_text(
            f"listeners.tcp.1 = {HOST}:{self.port}\n"
            f"listeners.ssl.1 = {HOST}:{self.tls_port}\n"
            f"ssl_options.certfile = {self.certificate}\n"
            f"ssl_options.keyfile = {folder}/key.pem\n"
            "ssl_options.verify = verify_none\n"
            f"load_definitions = {folder}/definitions.json\n"
        )
        self.environment = os.environ | {
            "HOME": str(folder),
            "RABBITMQ_MNESIA_BASE": str(folder / "data"),
            "RABBITMQ_LOG_BASE": str(folder / "log"),
            "RABBITMQ_CONFIG_FILE": str(folder / "rabbitmq.conf"),
            "RABBITMQ_CONF_ENV_FILE": str(folder / "none"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(folder / "plugins"),
            "RABBITMQ_NODENAME": "test@localhost",
            "RABBITMQ_DIST_PORT": str(distribution),
            "ERL_EPMD_PORT": str(self.epmd_port),
            "ERL_EPMD_ADDRESS": HOST,
            "ERL_AFLAGS": "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}",
        }

    def url(self, user="service", tls=False):
        return f"amqp{'s' * tls}://{user}:{PASSWORD}@{HOST}:{self.tls_port if tls else self.port}/%2F"

    def __enter__(self):
        self.epmd, self.server = self._spawn("epmd"), None
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for process in filter(None, (self.server, self.epmd)):
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def _spawn(self, program):
        with (self.folder / "output").open("a") as output:
            return subprocess.Popen(
                [program], env=self.environment, cwd=self.folder, stdout=output, stderr=output, start_new_session=True
            )

    def start(self):
        self.server = self._spawn(SERVER)
        wait_for(self._listens)
        wait_for(self._admits)

    def _admits(self):
        with suppress(pika.exceptions.AMQPError), self.connect():
            return True

    def _listens(self):
        assert self.server.poll() is None, (self.folder / "output").read_text()
        with suppress(OSError), socket.create_connection((HOST, self.port)):
            return True

    def stop(self):
        self.server.terminate()
        self.server.wait(60)

    def connect(self, user="service"):
        return pika.Connection(pika.URLParameters(self.url(user)))

    def depth(self, queue):
        with self.connect() as connection:
            return connection.channel().queue_declare(queue, passive=True).method.message_count

    def drain(self, queue, user="service"):
        """Takes every message, as (routing key, properties, body)."""
        count, taken = self.depth(queue), []
        with self.connect(user) as connection:
            connection.channel().basic_consume(
                queue, lambda _, method, properties, body: taken.append((method.routing_key, properties, body)), True
            )
            wait_for(lambda: len(taken) >= count)
        return taken
