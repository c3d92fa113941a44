"""Whom the service may alert on: the batch's rule, and withdrawals that nothing can lose."""

import json
import time
from datetime import UTC, datetime, timedelta
from itertools import permutations

import numpy as np
import pandas as pd
import pytest

from pricing.risk import answers
from pricing.risk.orders import read_lines
from pricing.service.ingest import ingest
from pricing.service.messages import BadMessageError, Parser
from pricing.service.vault import Vault
from pricing.tables.config import TableSource
from pricing.tables.frames import fetch
from pricing.tables.reader import Reader
from tests.service_shop import Shop, order

pytestmark = pytest.mark.xdist_group("service")


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path, alerts={"threshold": 0})


def in_hours(hours):
    return (datetime.now(UTC) + timedelta(hours=hours)).strftime("%Y-%m-%dT%H:%M:%S")


def said(consent, date, customer="ann", **fields):
    return {"customer": customer, "date": date, "consent": consent, **fields}


def consents(shop, customer="ann"):
    return shop.held(customer)["consent"]["given"]


@pytest.mark.parametrize(
    ("header", "yes", "no"),
    [("consent", "yes", "no"), ("Newsletter", "subscribed", "unsubscribed"), ("Opted out", "no", "yes")],
)
def test_only_a_yes_in_a_file_is_alerted_on(shop, write, header, yes, no):
    cells = {"ann": (yes, ""), "bob": ("", ""), "cy": (yes, no), "dee": (no, yes), "eve": (no, "")}
    rows = "".join(f"{who},2026-01-0{n},{cell}\n" for who in cells for n, cell in enumerate(cells[who], start=1))
    shop("load", write("orders.csv", f"customer,date,{header}\n{rows}"))
    shop.take(order(1, "bob", "2026-01-02"), order(1, "fay", "2026-01-02", consent=None))
    shop("score")
    shop("send")
    assert sorted(alert["customer"] for alert in shop.sent()) == ["ann", "dee"]
    assert [who for who, row in shop.table("scores").items() if row["may_contact"] == "True"] == ["ann", "dee"]


def test_the_store_and_the_batch_agree_on_every_customer_of_a_messy_file(shop, tmp_path):
    rng, size = np.random.default_rng(0), 600
    dates = ["2026-01-01T00:00:00", "2026-01-01T09:00:00", "2026-02-01T09:00:00", "2099-01-01T09:00:00", ""]
    rows = pd.DataFrame(
        {
            "customer id": (number := rng.integers(200, size=size)),
            "email": [f"home{n // 2}@example.com" if n < 60 else "" for n in number],
            "date": rng.choice([*dates, in_hours(5)], size),
            "status": rng.choice(["paid", "refunded"], size),
            "consent": rng.choice(["yes", "yes", "no", ""], size),
        }
    )
    rows.to_csv(path := tmp_path / "orders.csv", index=False)
    shop("load", path)
    reader = Reader(shop.settings.churn)
    batch = fetch(answers.standing(read_lines(reader, TableSource.of(path), shop.settings.churn).answers, "UTC"))
    with Vault(shop.settings) as vault:
        aliases = vault.aliases(("default", str(n)) for n in number)
        stored = vault.pairs("SELECT customer, consent FROM customers")
    ours = {customer: stored[alias.pseudonym] for (_, customer), alias in aliases.items()}
    agreed = set(batch["customer"][batch["consents"]])
    assert 30 < len(agreed) < 150
    assert ours == {customer: customer in agreed for customer in ours}


def test_a_message_may_say_it_in_words_and_a_blank_withdraws_nothing(shop):
    shop.take(said("Subscribed", "2026-01-01"), said(None, "2026-02-01"), said("", "2026-02-02"))
    assert consents(shop) is True
    shop.take(said("unsubscribed", "2026-03-01"))
    assert consents(shop) is False


def test_a_yes_from_a_clock_that_runs_ahead_outlasts_no_withdrawal(shop, monkeypatch):
    yes, no, again = in_hours(20), in_hours(0), in_hours(30)
    for n, arrival in enumerate(permutations([(True, yes), (False, no)])):
        for consent, date in arrival:
            shop.take(said(consent, date, n))
    shop.take(said(True, yes, "alone"))
    assert [consents(shop, who) for who in (0, 1, "alone")] == [False, False, True]

    monkeypatch.setattr(time, "time", lambda now=time.time: now() + 2 * 86_400)
    shop.take(said(True, yes, 0), said(True, again, 1))
    assert [consents(shop, who) for who in (0, 1)] == [False, True]


def test_an_export_from_a_clock_that_runs_ahead_undoes_no_withdrawal(shop, write):
    export = write("orders.csv", f"customer,date,consent\nann,{in_hours(9)},yes\n")
    shop("load", export)
    assert consents(shop) is True
    shop.take(said(False, in_hours(0)))
    shop("load", export)
    assert consents(shop) is False


@pytest.mark.parametrize(
    "bad",
    [
        said(False, "2026-03-01", reason="too many e-mails"),
        said(False, "2099-01-01"),
        said("no", "1 March"),
        {"customer": "ann", "consent": False},
        {"customer": "ann", "date": "2026-03-01", "unsubscribed": True},
        {"customer": "ann", "date": "2026-03-01", "email_marketing_consent": {"state": "unsubscribed"}},
        order(1, date="2026-03-01", consent=False, status="mislaid"),
        order(1, date="2026-03-01", consent=False, source="x" * 300_000),
        b'{"customer": "ann", "consent": false, "date": "2026-0',
    ],
    ids=range(9),
)
def test_a_refusal_counts_though_its_message_is_a_dead_letter(shop, bad):
    shop.take(said(True, "2026-02-01"))
    parser, body = Parser(shop.settings), bad if isinstance(bad, bytes) else json.dumps(bad).encode()
    with pytest.raises(BadMessageError):
        parser.parse(body, "default")
    assert parser.salvage(body, "south") == (None, None)
    with Vault(shop.settings) as vault, vault.transaction():
        ingest(vault, [parser.salvage(body, "default")[1]])
    assert (consents(shop), shop.count()) == (False, 0)


def test_nothing_else_is_taken_from_a_dead_letter(shop):
    parser = Parser(shop.settings)
    for fields in ({"consent": True, "extra": 1}, {"unsubscribed": False}, {"status": "no"}, {"sms_consent": False}):
        assert parser.salvage(json.dumps(order(1, **fields)).encode()) == (("default", "ann"), None)
    for body in (b"", b"[1]", b'{"consent": false}', b'{"customer": null, "consent": false}'):
        assert parser.salvage(body) == (None, None)
