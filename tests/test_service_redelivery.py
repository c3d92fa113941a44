"""Quorum queues, which drop a message that is handed back too often. On RabbitMQ 4, where PRICING_RABBITMQ_4 has it."""

import json
import os
import resource
import subprocess
from itertools import count

import pytest

from pricing.service.broker import Letter, connected
from tests.broker import CONDA, NEWEST, serving, wait_for
from tests.service_shop import Shop, order

pytestmark = [pytest.mark.xdist_group("quorum"), pytest.mark.filterwarnings("ignore::ResourceWarning")]
NUMBERS = count()
NEVER_SCORES = 300
ORDERS = [json.dumps(order(n, n)).encode() for n in range(1000)]
BAD = [b'{"customer": "zelda@example.com", "order": %d, "dat' % n for n in range(5)]


@pytest.fixture(scope="module")
def rabbit(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("rabbit"), NEWEST) as server:
        with server.connect() as connection:
            version = connection._connection.server_properties["version"]
        assert not CONDA or version.startswith("4.")
        yield server


@pytest.fixture
def queue(rabbit, monkeypatch):
    """It hands a message out twice, where RabbitMQ 4's default is 21 times, so that a loss shows at once."""
    monkeypatch.setenv("PRICING_BROKER_URL", rabbit.url())
    name = f"pricing.orders{next(NUMBERS)}"
    declare(rabbit, name, {"x-queue-type": "quorum", "x-delivery-limit": 1})
    return name


@pytest.fixture
def shop(tmp_path, queue):
    broker = {"orders": queue, "alerts": f"{queue}.alerts", "settle_seconds": NEVER_SCORES}
    return Shop(tmp_path, broker=broker, alerts={"to": "broker", "threshold": 0})


def declare(rabbit, queue, arguments):
    with rabbit.connect() as connection:
        connection.channel().queue_declare(queue, durable=True, arguments=arguments)


def publish(shop, bodies):
    with connected(shop.settings) as broker:
        broker.declare_orders()
        broker.publish(Letter(broker.config.orders, "default", body) for body in bodies)


def waiting(shop):
    return shop.status()["dead_letters_waiting"]


def test_a_full_dead_letter_queue_costs_no_order_and_no_dead_letter(rabbit, queue, shop):
    declare(rabbit, f"{queue}.dead", {"x-max-length": 3, "x-overflow": "reject-publish"})
    publish(shop, [*BAD, *ORDERS])
    with shop.running():
        wait_for(lambda: "sending dead letters waits" in shop.log())
        publish(shop, [json.dumps(order("later")).encode()])
        wait_for(lambda: shop.count() == 1001)
    assert (shop.log().count("consuming"), waiting(shop)) == (1, 2)
    assert b"zelda" not in shop.bytes("store")

    dead = rabbit.drain(f"{queue}.dead")
    with shop.running():
        wait_for(lambda: not waiting(shop))
    dead += rabbit.drain(f"{queue}.dead")
    assert [body for *_, body in dead] == BAD
    assert dead[0][1].headers == {"reason": "is not a JSON object in UTF-8", "routing_key": "default"}


def test_a_user_who_may_not_publish_dead_letters_loses_nothing(rabbit, queue, shop):
    withdrawal = json.dumps({"customer": 7, "date": "2026-02-01", "consent": False, "why": "moved"}).encode()
    publish(shop, [*ORDERS[:500], BAD[0], withdrawal, *ORDERS[500:], b'{"customer": "bob"}'])
    once = shop.command("run", "--once", "--set", "service.broker.settle_seconds=0")
    narrow = os.environ | {"PRICING_BROKER_URL": rabbit.url("narrow")}
    ran = subprocess.run(once, env=narrow, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    assert "dead letters wait in the store" in ran.stderr
    assert (shop.count(), rabbit.depth(queue), waiting(shop)) == (1000, 0, 3)
    assert shop.held(7)["consent"]["given"] is False

    assert shop.held("zelda@example.com")["dead_letters"] == [BAD[0].decode()]
    assert "erased: 1" in shop("erase", "zelda@example.com")
    with shop.running():
        wait_for(lambda: not waiting(shop))
    assert [body for *_, body in rabbit.drain(f"{queue}.dead")] == [withdrawal, b'{"customer": "bob"}']


def test_ingest_goes_on_under_a_memory_alarm_that_blocks_dead_letters_and_alerts(rabbit, queue, shop):
    shop.take(order(1, "ann"), order(1, "bob"))
    shop("score")
    # More than the broker hands out at once, so the last come only if acknowledgements get through.
    publish(shop, [*BAD, *(json.dumps(order(n, n % 100)).encode() for n in range(11_000))])
    with rabbit.memory_alarm(), shop.running() as service:
        wait_for(lambda: shop.count() == 11_002, seconds=40)
        assert waiting(shop)
        service.terminate()
        assert service.wait(30) == 0
    with shop.running():
        wait_for(lambda: not waiting(shop) and not shop.count("alerts WHERE state = 'waiting'"))
    assert {body for *_, body in rabbit.drain(f"{queue}.dead")} == set(BAD)
    assert {json.loads(body)["customer"] for *_, body in rabbit.drain(f"{queue}.alerts.default")} == {"ann", "bob"}


def test_restarts_on_a_full_disk_use_up_no_deliveries(shop):
    publish(shop, ORDERS)
    for restart in range(1, 4):
        with shop.running() as service:
            resource.prlimit(service.pid, resource.RLIMIT_FSIZE, (150_000, resource.RLIM_INFINITY))
            wait_for(lambda restart=restart: shop.log().count("the store waits") == restart)
    assert (shop.count(), shop.log().count("consuming")) == (0, 1)
    with shop.running():
        wait_for(lambda: shop.count() == 1000, seconds=30)


def test_restarts_on_a_damaged_store_use_up_no_deliveries(shop):
    publish(shop, ORDERS)
    [(page,)], [(size,)] = (
        shop.query(sql) for sql in ("SELECT rootpage FROM sqlite_master WHERE name = 'orders'", "PRAGMA page_size")
    )
    backup = shop.settings.orders_file.read_bytes()
    shop.settings.orders_file.write_bytes(backup[: (page - 1) * size] + b"\xff" * size + backup[page * size :])
    for _ in range(3):
        with shop.running() as service:
            assert service.wait(60) == 2
    assert shop.log().count("restore the store from a backup") == 3
    shop.settings.orders_file.write_bytes(backup)
    with shop.running():
        wait_for(lambda: shop.count() == 1000, seconds=30)
