"""Messages, the store, its key and erasure, with no broker and no model."""

import gc
import json
import logging
import os
import re
import shutil
import socket
import sqlite3
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from itertools import permutations
from pathlib import Path

import pytest

from pricing import InputError
from pricing.service import consumer, privacy
from pricing.service.files import UnavailableError
from pricing.service.messages import BadMessageError, Parser, routing_key
from pricing.service.vault import Vault
from tests.service_shop import EXPORT, Shop, order

SECRET = "zelda@example.com"


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path)


def soon(**later):
    return (datetime.now(UTC) + timedelta(**later)).isoformat()


def story(shop, customer):
    held = shop.held(customer)
    return [(row["date"], row["state"], row["products"]) for row in held["orders"]], held["consent"]


def test_an_order_ends_the_same_in_every_order_of_arrival(shop):
    tea = {"product": "tea", "quantity": 2.0, "amount": 8.0}
    life = [{"status": "pending"}, {"products": [tea, "milk"]}, {"products": [tea], "revision": 1}]
    for steps, expected in (life, ("paid", [tea])), ([*life, {"status": "Refunded"}], ("cancelled", [])):
        for n, arrival in enumerate(permutations(steps)):
            customer = f"{len(steps)}-{n}"
            shop.take(*(order(7, customer, **step) for step in arrival * 2))
            assert story(shop, customer)[0] == [("2026-01-01", *expected)]


def test_the_latest_word_on_consent_stands_and_a_refusal_wins_its_day(shop):
    words = [("2026-01-01", False), ("2026-02-01T18:00:00", True), ("2026-02-01", False)]
    for extra, expected in ([], False), ([("2026-02-02", True)], True):
        for n, arrival in enumerate(permutations(words + extra)):
            shop.take(*({"customer": f"{expected}{n}", "date": date, "consent": given} for date, given in arrival))
            assert shop.held(f"{expected}{n}")["consent"]["given"] is expected
    assert shop.count("customers") == 30
    assert shop.query("SELECT * FROM identities", "identities.sqlite") == []


def test_a_file_and_the_queue_agree_on_orders_customers_and_days(tmp_path, write):
    shop = Shop(tmp_path, {"time_zone": "Europe/Berlin"})
    export = write(
        "orders.csv",
        "Name,Email,Created at,Financial Status,Lineitem name,Lineitem quantity,Lineitem price,Accepts Marketing\n"
        "#1,Ann@Example.com,2026-01-01 23:30:00 +0000,paid,tea,2,4.00,yes\n#1,,,,milk,1,1.50,\n"
        "#2,ann@example.com,2026-02-01 10:00:00 +0100,paid,tea,1,4.00,yes\n"
        "#3,ann@example.com,2026-03-01 10:00:00 +0100,refunded,tea,1,4.00,no\n"
        "#4,,2026-03-01 10:00:00 +0100,paid,tea,1,4.00,no\n",
    )
    shop.take(order("#2", "ANN@example.com ", "2026-02-09", status="cancelled"), order("#3", "ann@example.com"))
    assert "without a customer id): 1" in shop("load", export)
    assert shop.take(order("#1", "ann@example.com", "2026-01-01T23:30:00Z"))["repeats"] == 1
    assert "new or changed" not in shop("load", export)
    lines = [{"product": "milk", "quantity": 1, "amount": 1.5}, {"product": "tea", "quantity": 2, "amount": 8}]
    assert story(shop, "Ann@example.com") == (
        [("2026-01-02", "paid", lines), ("2026-02-09", "cancelled", []), ("2026-03-01", "cancelled", [])],
        {"given": False, "at": "2026-03-01T09:00:00+00:00"},
    )


def test_a_later_export_refunds_one_line_and_a_file_needs_no_order_numbers(shop, write):
    rows = "order,customer,date,product,status\n1,ann,2026-01-01,tea,paid\n1,ann,2026-01-01,milk,{}\n"
    for status in ("paid", "refunded", "paid"):
        shop("load", write("orders.csv", rows.format(status)))
    assert [line["product"] for line in shop.held("ann")["orders"][0]["products"]] == ["tea"]
    for days in ((1, 2), (2, 3)):
        shop("load", write("bare.csv", "customer,date\n" + "".join(f"007,2026-01-0{day}\n" for day in days)))
    assert [row["date"] for row in shop.held("007")["orders"]] == ["2026-01-01", "2026-01-02", "2026-01-03"]
    assert shop.held("7")["orders"] == []


def test_messages_obey_the_batch_scorers_rules(tmp_path):
    rules = {"leave_out": {"product": ["POST*"], "source": ["pos"]}, "categories": {"tea": ["* tea"]}}
    shop = Shop(tmp_path, rules | {"statuses": {"storniert": "cancelled"}})
    shop.take(
        order(1, products=["green tea", "postage"], total=10, source="web", payment_method="card"),
        order(2, source="POS"),
        order(3, products=[{"product": "green tea", "quantity": -1}]),
        order(4, date="2026-01-02", status="storniert"),
    )
    tea = {"product": "tea", "quantity": 1, "amount": 5}
    assert story(shop, "ann")[0] == [("2026-01-01", "paid", [tea]), ("2026-01-02", "cancelled", [])]


BAD = [
    (b"", "not a JSON object"),
    (b"\xff\xfe" + SECRET.encode(), "not a JSON object"),
    (b"[" * 100_000, "not a JSON object"),
    (json.dumps([SECRET]).encode(), "not a JSON object"),
    (b'{"customer": "a", "date": "2026-01-01", "order": 1, "total": NaN}', "total: should be a finite"),
    (order(1, "\ud800"), "not a JSON object"),
    (order(1, SECRET, source="x" * 300_000), "larger than 262144 bytes"),
    (order(1, SECRET * 100), "customer: "),
    (order(1, [SECRET]), "customer: "),
    (order(1, 12.5), "customer: "),
    ({"order": 1, "date": "2026-01-01"}, "customer: is missing"),
    (order(None, SECRET), "order: is missing"),
    (order(None, SECRET, status="refunded", consent=True), "order: is missing"),
    (order(1, date=SECRET), "date: should be like"),
    (order(1, date="01/02/2026"), "date: should be like"),
    (order(1, date="0001-01-01T00:00:00+05:00"), "date: "),
    (order(1, date="9999-12-31"), "in the future"),
    (order(1, status=SECRET), "status: is not a known word"),
    (order(1, consent=SECRET), "consent: "),
    (order(1, products=[{SECRET: 1}]), "products: "),
    (order(1, **{SECRET: 1}), "a field that is not one of"),
    (order(1, account=""), "account: is empty"),
    (order(1, account="south"), "not the one in the routing key"),
]


def test_a_bad_message_gets_a_reason_that_does_not_quote_it(shop):
    parser = Parser(shop.settings)
    for message, reason in BAD:
        with pytest.raises(BadMessageError, match=reason) as caught:
            parser.parse(message if isinstance(message, bytes) else json.dumps(message).encode(), "default")
        assert "zelda" not in str(caught.value)


def test_guests_are_those_of_the_batch(tmp_path):
    for n, (churn, guests) in enumerate([({}, [None, "", "Guest"]), ({"guests": ["0"]}, [None, "", 0])]):
        parser = Parser(Shop(tmp_path / str(n), churn).settings)
        assert [
            x for x in (None, "", "Guest", 0, "ann") if not parser.parse(json.dumps(order(1, x)).encode())
        ] == guests


def test_every_account_has_a_routing_key_of_its_own_with_no_wildcard_or_path():
    names = ["a.b", "a%2Eb", "a b", "#", "*", "../x", "..", "åland", "a\nb"]
    keys = set(map(routing_key, names))
    assert len(keys) == len(names)
    assert all(re.fullmatch(r"[A-Za-z0-9%]+", key) for key in keys)


def test_accounts_are_kept_apart(shop):
    shop.take(order(1, account="north"), order(1, account="south"), order("h1", "hann", account="nort"))
    with pytest.raises(InputError, match="say which with --account"):
        shop("export", "ann")
    with pytest.raises(InputError, match="did you mean 'south'"):
        shop("erase", "ann", "--account", "suoth")
    assert shop.count("customers") == 3
    assert shop.held("hann", "--account", "north")["orders"] == []
    shop("erase", "ann", "--account", "north")
    assert [len(shop.held("ann", "--account", name)["orders"]) for name in ("north", "south")] == [0, 1]


def test_a_file_is_never_loaded_into_an_account_by_guess(shop, write):
    export = write("orders.csv", "customer,date\nann,2026-01-01\n")
    shop("load", export, "--account", "north")
    for path, message in (export, "say whose it is"), ("lost.csv", "^lost.csv: there is no such file"):
        with pytest.raises(InputError, match=message):
            shop("load", path)
    assert list(shop.status()["accounts"]) == ["north"]


def test_the_files_are_private_and_name_nobody(tmp_path):
    before = os.umask(0)
    try:
        shop = Shop(tmp_path)
        shop.take(order("order-1234", SECRET, consent=True))
        shop("export", SECRET, "--out", tmp_path / "theirs.json")
    finally:
        os.umask(before)
    made = [path for path in tmp_path.rglob("*") if path != shop.config]
    assert len(made) == 6
    assert {path.stat().st_mode & 0o077 for path in made} == {0}
    for secret in (SECRET.encode(), b"order-1234", (tmp_path / "service.key").read_bytes().strip()):
        assert secret not in shop.bytes("store")


def _newer(folder):
    with sqlite3.connect(folder / "store/orders.sqlite") as db:
        db.execute("PRAGMA user_version = 3")
    db.close()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "service.key").unlink(), "the key cannot be read"),
        (lambda folder: (folder / "service.key").write_text("ab" * 32), "not the key that this store was made with"),
        (lambda folder: (folder / "service.key").write_text(""), "is not a key"),
        (lambda folder: (folder / "service.key").chmod(0o644), "chmod 600"),
        (lambda folder: (folder / "store/identities.sqlite").unlink(), "identities.sqlite: is missing"),
        (
            lambda folder: shutil.copy(Shop(folder / "b").folder / "store/identities.sqlite", folder / "store"),
            "belongs to another store",
        ),
        (lambda folder: (folder / "store/orders.sqlite").write_text("text" * 99), "not a database"),
        (lambda folder: (folder / "config.yaml").write_text("churn: {time_zone: Asia/Tokyo}"), "days are cut in UTC"),
        (_newer, "has format 3, and this version reads format 2; upgrade"),
    ],
)
def test_a_store_that_is_not_as_it_was_made_is_refused_and_left_alone(shop, damage, message):
    shop.take(order(1))
    damage(shop.folder)
    before = shop.bytes("store"), sorted(shop.folder.rglob("*"))
    with pytest.raises(InputError, match=message):
        shop("load", EXPORT)
    with pytest.raises(InputError, match="already holds a store"):
        shop("init")
    assert (shop.bytes("store"), sorted(shop.folder.rglob("*"))) == before


def test_only_init_makes_a_store_and_never_around_its_key(shop):
    with pytest.raises(InputError, match="no store here"):
        shop("load", EXPORT, "--set", "service.store=elsewhere")
    with pytest.raises(InputError, match="outside the store"):
        shop("init", "--set", "service.store=elsewhere", "--set", "service.key_file=elsewhere/key")
    assert not (shop.folder / "elsewhere").exists()


def test_an_output_never_replaces_the_store_or_its_key(shop):
    shop.take(order(1))
    for name in ("service.key", "store/orders.sqlite"):
        with pytest.raises(InputError, match="choose another --out"):
            shop("export", "ann", "--out", shop.folder / name)


def test_a_crash_in_the_middle_of_a_write_leaves_both_files_as_they_were(shop):
    shop.take(order(1))
    script = f"""
import os, pathlib
from pricing.cli.service import read_settings
from pricing.service import ingest, messages, vault
settings = read_settings(pathlib.Path({str(shop.config)!r}), None)
parse = messages.Parser(settings).parse
with vault.Vault(settings) as opened, opened.transaction():
    opened.db.execute("PRAGMA main.cache_size = 5"), opened.db.execute("PRAGMA vault.cache_size = 5")
    ingest.ingest(opened, [parse(b'{{"order": 1, "date": "2026-01-01", "customer": %d}}' % n) for n in range(3000)])
    os._exit(0)
"""
    sizes = len(shop.bytes("store"))
    subprocess.run([sys.executable, "-c", script], check=True)
    assert len(shop.bytes("store")) > 3 * sizes
    assert len(shop.held("ann")["orders"]) == shop.count("customers") == 1
    assert len(shop.query("SELECT * FROM identities", "identities.sqlite")) == 1


def test_a_replay_does_not_undo_an_erasure_and_a_new_order_starts_afresh(shop):
    old = [order(1, consent=True), order(2, status="refunded"), order(3, date=soon(hours=2))]
    shop.take(*old)
    pseudonym = shop.held("ann")["pseudonym"]
    assert "erased: 1" in shop("erase", "ann", "not yet seen", "--allow-unknown")
    assert shop.take(*old, order(9, "not yet seen"))["dropped as erased"] == 4
    held = shop.held("ann")
    assert [name for name, value in held.items() if value] == ["account", "customer", "erased_at"]
    assert shop.count("customers") == shop.count("orders") == 0

    shop.take(order(4, date=soon(hours=3)), *old)
    held = shop.held("ann")
    assert len(held["orders"]) == 1
    assert held["consent"]["given"] is False
    assert pseudonym.encode() not in shop.bytes("store")
    shop("erase", "ann")
    assert held["pseudonym"].encode() not in shop.bytes("store")


def test_an_interrupted_erasure_says_so_until_it_is_run_again(shop, monkeypatch):
    def full(_):
        raise UnavailableError("the disk is full")

    shop.take(order(1))
    with monkeypatch.context() as patch, pytest.raises(InputError, match="not finished; run it again"):
        patch.setattr(privacy, "scrub", full)
        shop("erase", "ann")
    assert shop.status()["erasure_unfinished"]
    with Vault(shop.settings) as vault:
        privacy.scrub(vault)
    assert not shop.status()["erasure_unfinished"]


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_a_long_outage_of_the_broker_uses_up_no_sockets(shop, monkeypatch):
    def failed(*arguments):
        service.troubles.report(*arguments)
        open_files.append(len(list(Path("/dev/fd").iterdir())))
        service.stopping = len(open_files) == 12

    monkeypatch.setattr(logging.getLogger("pika"), "propagate", False)  # pytest would keep its errors alive
    with socket.socket() as deaf, Vault(shop.settings) as vault:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("PRICING_BROKER_URL", f"amqp://127.0.0.1:{deaf.getsockname()[1]}")
        service, open_files = consumer.Consumer(vault), []
        monkeypatch.setattr(service, "_wait_out", failed)
        service.serve()
    gc.collect()
    assert open_files[-1] <= open_files[2] + 3


def test_help_is_light_and_a_missing_extra_is_named(shop):
    script = "import sys; sys.modules['pika'] = None; from pricing.cli.commands import main\ntry: main()\nfinally: "
    script += "assert not {'jax', 'duckdb', 'pandas', 'cryptography'} & set(sys.modules)"
    helped, refused = (
        subprocess.run([sys.executable, "-c", script, "service", "run", last], capture_output=True, text=True)
        for last in ("--help", shop.config)
    )
    assert (helped.returncode, refused.returncode) == (0, 2)
    assert refused.stderr == "the service is an extra; install it from the clone with: pip install '.[service]'\n"
