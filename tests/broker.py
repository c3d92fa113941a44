"""A private RabbitMQ on loopback, with AMQP and AMQPS, that keeps its files in one folder."""

import datetime
import gc
import ipaddress
import json
import os
import signal
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from urllib.parse import urlencode

import pika
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

DEBIAN = Path("/usr/lib/rabbitmq/bin")  # The wrappers in /usr/sbin would change user.
# PRICING_RABBITMQ_4 names a conda environment that holds rabbitmq-server 4.
CONDA = Path(os.environ["PRICING_RABBITMQ_4"]).absolute() if os.environ.get("PRICING_RABBITMQ_4") else None
NEWEST = CONDA / "lib/rabbitmq/sbin" if CONDA else DEBIAN
HOST, PASSWORD = "127.0.0.1", "correct-horse-battery"
EVERYTHING = {"vhost": "/", "configure": ".*", "write": ".*", "read": ".*"}
NORTH = r"^pricing\.alerts\.north$"
# `north` is one account's own user, with the permissions that the manual suggests. `narrow` lacks amq.default.
DEFINITIONS = {
    "vhosts": [{"name": "/"}],
    "users": [{"name": name, "password": PASSWORD, "tags": ""} for name in ("service", "north", "narrow")],
    "permissions": [
        {"user": "service", **EVERYTHING},
        {"user": "narrow", **EVERYTHING, "write": r"^pricing\."},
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


def write_certificate(path, name, authority=None):
    """Writes PATH.pem and PATH.key, and returns the name and key. With no authority to sign it, it is one."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string(f"CN={name}"), datetime.timedelta(days=1)
    issuer, signer = authority or (name, key)
    builder = x509.CertificateBuilder(issuer, name, key.public_key(), x509.random_serial_number(), now - day, now + day)
    builder = builder.add_extension(x509.BasicConstraints(not authority, None), True)
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(HOST))]), False)
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    path.with_suffix(".pem").write_bytes(builder.sign(signer, hashes.SHA256()).public_bytes(pem))
    path.with_suffix(".key").write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain))
    return name, key


@contextmanager
def serving(folder, scripts=DEBIAN):
    """For a fixture."""
    if not scripts.exists():
        (pytest.fail if "PRICING_REQUIRE_PARTS" in os.environ else pytest.skip)(f"needs rabbitmq-server in {scripts}")
    with RabbitMQ(folder, scripts) as server:
        yield server
    gc.collect()


class RabbitMQ:
    def __init__(self, folder, scripts=DEBIAN):
        self.folder, self.scripts, self.certificate = folder, scripts, folder / "authority.pem"
        self.port, self.tls_port, distribution, self.epmd_port = free_ports(4)
        folder.mkdir(exist_ok=True)
        authority = write_certificate(self.certificate, "test authority")
        for name in ("broker", "client"):
            write_certificate(folder / name, name, authority)
        (folder / "plugins").write_text("[].")
        (folder / "definitions.json").write_text(json.dumps(DEFINITIONS))
        (folder / "rabbitmq.conf").write_text(
            f"listeners.tcp.1 = {HOST}:{self.port}\n"
            f"listeners.ssl.1 = {HOST}:{self.tls_port}\n"
            f"ssl_options.certfile = {folder}/broker.pem\n"
            f"ssl_options.keyfile = {folder}/broker.key\n"
            f"ssl_options.cacertfile = {self.certificate}\n"
            "ssl_options.verify = verify_peer\n"
            "ssl_options.fail_if_no_peer_cert = true\n"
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
        if scripts != DEBIAN:
            self.environment["PATH"] = f"{CONDA / 'bin'}{os.pathsep}{os.environ['PATH']}"

    def url(self, user="service"):
        return f"amqp://{user}:{PASSWORD}@{HOST}:{self.port}/%2F"

    def tls_url(self, client="client"):
        """The broker asks for a client certificate."""
        files = {"certfile": f"{self.folder}/{client}.pem", "keyfile": f"{self.folder}/{client}.key"}
        query = f"?{urlencode({'ssl_options': files})}" if client else ""
        return f"amqps://service:{PASSWORD}@{HOST}:{self.tls_port}/%2F{query}"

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
        self.server = self._spawn(self.scripts / "rabbitmq-server")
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

    def control(self, *words):
        subprocess.run([self.scripts / "rabbitmqctl", *words], env=self.environment, check=True, capture_output=True)

    @contextmanager
    def memory_alarm(self):
        self.control("set_vm_memory_high_watermark", "absolute", "1000")
        try:
            yield
        finally:
            self.control("set_vm_memory_high_watermark", "0.6")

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
