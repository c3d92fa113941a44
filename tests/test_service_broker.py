"""The running service, against a real RabbitMQ."""

import json
import os
import re
import resource
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path
from time import sleep

import numpy as np
import pandas as pd
import pika
import pytest

import pricing
from benchmarks.churn_shops import Shop as Simulated
from pricing import InputError
from pricing.service.broker import Letter, connected
from pricing.service.vault import Vault
from tests.broker import PASSWORD, serving, wait_for
from tests.conftest import ROOT
from tests.service_shop import EXPORT, Shop, order

# pika leaves the sockets of an ended connection to the garbage collector.
pytestmark = [pytest.mark.xdist_group("broker"), pytest.mark.filterwarnings("ignore::ResourceWarning")]
NEVER_SCORES = 300  # settle_seconds


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("rabbit")) as server:
        yield server


@pytest.fixture
def rabbit(server, monkeypatch):
    monkeypatch.setenv("PRICING_BROKER_URL", server.url())
    yield server
    with server.connect() as connection:
        channel = connection.channel()
        for queue in ("orders", "orders.dead", "alerts.north", "alerts.south%2E%23", "alerts.default"):
            channel.queue_delete(f"pricing.{queue}")


def publish(shop, messages, key="default"):
    bodies = (message if isinstance(message, bytes) else json.dumps(message).encode() for message in messages)
    with connected(shop.settings) as broker:
        broker.declare_orders()
        broker.publish(Letter("pricing.orders", key, body) for body in bodies)


def simulated(customers, **options):
    rows = Simulated(customers=customers, **options).orders()
    names = rows.customer.map("person{:05}@example.com".format)
    return rows.assign(customer=names, order=rows.index, date=rows.date.astype(str))


def messages_of(rows):
    return [
        order(row.order, row.customer, row.date, products=[{"quantity": row.quantity, "amount": row.amount}])
        for row in rows.itertuples()
    ]


def stored(shop):
    """How many purchases the store holds of each customer on each day."""
    rows = shop.query("SELECT customer, date(day * 86400, 'unixepoch') FROM purchases")
    with Vault(shop.settings) as vault:
        names = vault.names(customer for customer, _ in rows)
    return Counter((names[customer], day) for customer, day in rows)


def test_100_000_orders_survive_kills_and_a_restart_of_the_broker(rabbit, tmp_path):
    shop = Shop(
        tmp_path, broker={"settle_seconds": 1, "max_message_bytes": 2000}, alerts={"to": "broker", "backlog": "send"}
    )
    rows, rng = simulated(9000, days=500, cycle=12, quits=0.06).iloc[:100_000], np.random.default_rng(0)
    refunded = rows.sample(1000, random_state=0)
    good = messages_of(rows) + [order(r.order, r.customer, r.date, status="refunded") for r in refunded.itertuples()]
    faults = ({"date": "yesterday"}, {"status": "mislaid"}, {"source": "x" * 3000}, {"account": "south"})
    bad = [json.dumps(good[n] | faults[n % 4]).encode()[: -5 if n % 5 == 0 else None] for n in range(400)]
    stream = good + [good[n] for n in rng.integers(len(good), size=5000)] + bad
    assert len(rows) == 100_000
    publish(shop, (stream[n] for n in rng.permutation(len(stream))))
    # This queue takes 100 alerts and refuses the rest, which leaves the sender in mid-delivery.
    with rabbit.connect() as connection:
        cramped = {"x-max-length": 100, "x-overflow": "reject-publish"}
        connection.channel().queue_declare("pricing.alerts.default", durable=True, arguments=cramped)

    with shop.running():
        wait_for(shop.count)
        with shop.locked():
            rabbit.stop()
        rabbit.start()
        wait_for(lambda: shop.log().count("consuming") == 2 and shop.count() > 25_000)
    for progress in (40_000, 55_000, 70_000):
        with shop.running():
            wait_for(lambda progress=progress: shop.count() > progress)
    assert shop.count() < 100_000
    with shop.running():
        wait_for(lambda: "refused a message" in shop.log())
    first = rabbit.drain("pricing.alerts.default")
    with rabbit.connect() as connection:
        connection.channel().queue_delete("pricing.alerts.default")
    with shop.running() as service:
        wait_for(
            lambda: (
                shop.query("SELECT scored_at FROM accounts")[0][0] and not shop.count("alerts WHERE state = 'waiting'")
            )
        )
        wait_for(lambda: not shop.count("dead_letters"))
        service.terminate()
        assert service.wait(60) == 0

    kept = rows.drop(refunded.index)
    assert shop.count() == 100_000
    assert stored(shop) == Counter(zip(kept.customer, kept.date, strict=True))
    assert rabbit.depth("pricing.orders") == 0
    dead = rabbit.drain("pricing.orders.dead")
    assert {body for *_, body in dead} == set(bad)
    assert {properties.headers["reason"] for _, properties, _ in dead} == set(shop.status()["dead_letters"])
    assert len(shop.status()["dead_letters"]) == 5

    pricing.run({"churn": {"orders": kept, "backtests": 0, "pairs": "none"}}, tmp_path / "batch")
    batch = pd.read_csv(tmp_path / "batch/churn.csv").query("band != 'low'")
    both = first + rabbit.drain("pricing.alerts.default")
    alerts = [json.loads(body) for *_, body in both]
    assert sorted((a["customer"], a["lapse"]) for a in alerts) == sorted(zip(batch.customer, batch.lapse, strict=True))
    assert len(first) == 100
    assert [properties.message_id for _, properties, _ in both] == [alert["id"] for alert in alerts]
    assert not re.search(f"person|{PASSWORD}|[0-9a-f]{{16}}|Traceback", shop.log())


def test_erasing_500_of_5000_beside_a_running_consumer_leaves_no_trace(rabbit, tmp_path, write):
    shop = Shop(tmp_path, broker={"settle_seconds": 0}, alerts={"backlog": "send"})
    rows = simulated(5000, days=365, quits=0.3)
    shop("load", write("orders.csv", rows.to_csv(index=False)))
    shop("score")
    shop("send")
    erased = sorted(set(rows.customer))[::10]
    with Vault(shop.settings) as vault:
        pseudonyms = [alias.pseudonym for alias in vault.aliases(("default", name) for name in erased).values()]
    sealed = dict(shop.query("SELECT * FROM identities", "identities.sqlite"))
    codes = [code for customer, code in shop.query("SELECT customer, code FROM orders") if customer in {*pseudonyms}]
    before, others = shop.bytes("store", "alerts"), [a for a in shop.sent() if a["customer"] not in erased]
    assert (len(sealed), len(erased)) == (5000, 500)
    assert all(pseudonym.encode() in before for pseudonym in pseudonyms)
    assert len(shop.sent()) > len(others) > 0

    # Further orders, of the erased too, flow before, during and after the erasure.
    more = rows.assign(order=rows.order + len(rows))
    publish(shop, messages_of(more))
    with shop.running() as service:
        wait_for(lambda: shop.count() > len(rows))
        assert "erased: 500" in shop("erase", "--file", write("ids.txt", "\r\n".join(erased)))
        at_once = shop.bytes("store", "alerts")
        publish(shop, messages_of(rows))
        wait_for(lambda: shop.status()["counts"]["messages"] == 2 * len(rows))
        wait_for(lambda: shop.count("accounts WHERE serial = scored_serial"))
        assert service.poll() is None
    for content in (at_once, shop.bytes("store", "alerts")):
        text = b" ".join(re.findall(rb"[0-9a-f]{16,}|person\d+@example.com", content))
        words = {text[at : at + size] for size in (16, 23, 32) for at in range(len(text))}
        assert not words & {word.encode() for word in (*erased, *pseudonyms, *codes)}
        assert not any(sealed[pseudonym] in content for pseudonym in pseudonyms)
    rest = pd.concat([rows, more]).query("customer not in @erased")
    assert stored(shop) == Counter(zip(rest.customer, rest.date, strict=True))
    assert shop.sent()[: len(others)] == others


def test_a_full_disk_loses_nothing_and_is_waited_out(rabbit, tmp_path):
    def limit(process, size):
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    def full(times):
        return shop.log().count("the store waits") == times

    shop = Shop(tmp_path, broker={"settle_seconds": NEVER_SCORES})
    orders = [order(n, n % 1000) for n in range(8000)]
    with shop.running() as service:
        limit(service, 600_000)
        publish(shop, orders[:1000])
        wait_for(lambda: shop.count() == 1000)
        publish(shop, orders[1000:])
        wait_for(lambda: full(1))
    acknowledged = shop.count()
    assert 0 < acknowledged < 8000
    wait_for(lambda: rabbit.depth("pricing.orders") == 8000 - acknowledged)
    with shop.running() as service:
        limit(service, 600_000)
        wait_for(lambda: full(2))
        limit(service, resource.RLIM_INFINITY)
        wait_for(lambda: shop.count() == 8000)
    assert stored(shop) == {(str(n), "2026-01-01"): 8 for n in range(1000)}
    for file in ("orders.sqlite", "identities.sqlite"):
        assert shop.query("PRAGMA integrity_check", file) == [("ok",)]


def test_a_long_wait_keeps_the_connection_and_a_deleted_queue_is_made_again(rabbit, tmp_path):
    shop = Shop(tmp_path, broker={"settle_seconds": NEVER_SCORES})
    with shop.running(env=os.environ | {"PRICING_BROKER_URL": rabbit.url() + "?heartbeat=1"}):
        wait_for(lambda: "consuming" in shop.log())
        with shop.locked():
            publish(shop, [order(1)])
            sleep(4)
        wait_for(shop.count)
        assert shop.log().count("consuming") == 1
        with rabbit.connect() as connection:
            connection.channel().queue_delete("pricing.orders")
        wait_for(lambda: shop.log().count("consuming") == 2)
        publish(shop, [order(2)])
        wait_for(lambda: shop.count() == 2)


def test_the_brokers_permissions_keep_accounts_apart(rabbit, tmp_path, monkeypatch):
    shop = Shop(tmp_path, alerts={"to": "broker", "threshold": 0})
    shop.take(order(1, "ann", account="north"), order(1, "bob", account="south.#"))
    shop("score")
    shop("send")
    [(key, _, body)] = rabbit.drain("pricing.alerts.north", "north")
    assert (key, json.loads(body)["customer"]) == ("north", "ann")
    with pytest.raises(pika.exceptions.ChannelClosedByBroker, match="ACCESS_REFUSED"):
        rabbit.drain("pricing.alerts.south%2E%23", "north")
    assert rabbit.depth("pricing.alerts.south%2E%23") == 1

    export = tmp_path / "orders.csv"
    export.write_text("customer,date\nann,2026-01-01\n")
    publish(shop, [])
    monkeypatch.setenv("PRICING_BROKER_URL", rabbit.url("north"))
    assert "published: 1" in shop("publish", export, "--account", "north")
    with pytest.raises(InputError, match="permissions"):
        shop("publish", export, "--account", "south.#")
    assert rabbit.depth("pricing.orders") == 1


def test_amqps_checks_both_certificates_and_no_error_shows_the_password(rabbit, tmp_path, monkeypatch, write):
    shop, export = Shop(tmp_path), write("orders.csv", "customer,date\nann,2026-01-01\n")
    trusting = ("--set", f"service.broker.ca_file={rabbit.certificate}")
    for url, options, message in (
        (rabbit.tls_url(), (), "CERTIFICATE_VERIFY_FAILED"),
        (rabbit.tls_url().replace("@127.0.0.1", "@localhost"), trusting, "CERTIFICATE_VERIFY_FAILED"),
        (rabbit.tls_url(client=None), trusting, "the broker at"),
        (rabbit.tls_url(client="lost"), trusting, "cannot be read as PEM"),
        (rabbit.tls_url(), ("--set", "service.broker.ca_file=config.yaml"), "config.yaml.*cannot be read as PEM"),
        (rabbit.url(), trusting, "should begin amqps://"),
        (rabbit.url().replace("service", "nobody"), (), "ACCESS_REFUSED"),
        (rabbit.url().replace(PASSWORD, f"{PASSWORD}/"), (), "percent-encoded"),
        (rabbit.url().replace(PASSWORD, f"{PASSWORD}#"), (), "percent-encoded"),
        (rabbit.url() + "?heartbeat=" + PASSWORD, (), "should be like"),
        ("", (), "set the environment variable PRICING_BROKER_URL"),
    ):
        monkeypatch.setenv("PRICING_BROKER_URL", url)
        with pytest.raises(InputError, match=message) as caught:
            shop("run", "--once", *options)
        assert PASSWORD not in str(caught.value)
    monkeypatch.setenv("PRICING_BROKER_URL", rabbit.tls_url())
    shop("publish", export, *trusting)
    with shop.running(*trusting):
        wait_for(shop.count)


@pytest.mark.parametrize("command", ["load", "publish"])
def test_no_copy_of_an_export_outlives_a_sigterm(rabbit, tmp_path, write, command):
    shop, scratch = Shop(tmp_path), tmp_path / "scratch"
    export = write("orders.csv", "customer,date\n" + "".join(f"person{n},2026-01-01\n" for n in range(200_000)))
    scratch.mkdir()
    with subprocess.Popen(shop.command(command, export), env=os.environ | {"TMPDIR": str(scratch)}) as process:
        wait_for(lambda: list(scratch.rglob("*.parquet")))
        sleep(0.5)
        process.terminate()
    assert process.returncode == -signal.SIGTERM
    assert (list(scratch.iterdir()), shop.count()) == ([], 0)


def test_a_scorer_that_is_stopped_in_mid_work_leaves_no_files(rabbit, tmp_path):
    shop, scratch = Shop(tmp_path, broker={"settle_seconds": 0}), tmp_path / "scratch"
    shop("load", EXPORT)
    scratch.mkdir()
    with shop.running(env=os.environ | {"TMPDIR": str(scratch)}) as service:
        wait_for(lambda: list(scratch.glob("*/*")))
        service.terminate()
        assert service.wait(60) == 0
    assert list(scratch.iterdir()) == []


def test_the_manuals_commands_lead_to_alerts(rabbit, tmp_path):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/service.md").read_text(), re.DOTALL)
    # One block installs a broker and names it; the tests have their own.
    script = "".join(block for block in blocks if "apt-get" not in block)
    assert "PRICING_BROKER_URL" not in script
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    ran = subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=os.environ | {"PATH": path}, capture_output=True)
    assert ran.returncode == 0, ran.stderr
    by_file = (tmp_path / "shop/alerts/default.jsonl").read_text().splitlines()
    shown = json.loads(re.findall(r"```json\n(.*?)```", (ROOT / "docs/service.md").read_text(), re.DOTALL)[0])
    assert list(json.loads(by_file[0])) == list(shown)
    assert rabbit.depth("pricing.alerts.default") > 0
    assert rabbit.depth("pricing.orders.dead") == 0
