"""Scores and alerts from the store, against the batch scorer."""

import json
import shutil
import time
from datetime import UTC, datetime, timedelta

import pandas as pd
import pytest

import pricing
from pricing import InputError
from pricing.service import alert_files, scoring
from pricing.service.schema import SCORE
from pricing.service.store import Store
from tests.service_shop import EXPORT, Shop, order

pytestmark = pytest.mark.xdist_group("service")
SEND = {"backlog": "send"}
QUICK = {"backtests": 0, "pairs": "none"}


def regular(customer, last, **fields):
    """Twelve weekly orders."""
    days = pd.date_range(end=last, periods=12, freq="7D").strftime("%Y-%m-%d")
    return [order(day, customer, day, **fields) for day in days]


def loaded(folder, **service):
    shop = Shop(folder, **service)
    shop("load", EXPORT)
    return shop


def due(shop):
    with Store(shop.settings) as store:
        return [outcome for account in store.accounts() for outcome in scoring.score_due(store, account)]


def alerted(shop, customer):
    return [alert["as_of"] for alert in shop.held(customer)["alerts"]]


@pytest.fixture(scope="module")
def batch(tmp_path_factory):
    out = tmp_path_factory.mktemp("batch")
    pricing.run({"churn": {"orders": str(EXPORT), **QUICK}}, out)
    return pd.read_csv(out / "churn.csv", index_col="customer").sort_index()


def test_scores_equal_the_batch_scorers_and_need_no_key_or_identities(tmp_path, batch):
    shop, secrets = loaded(tmp_path), ["service.key", "store/identities.sqlite"]
    for name in secrets:
        shutil.move(tmp_path / name, tmp_path / f"{name}.away")
    assert "scored 332 as of 2026-06-30" in shop("score")
    assert shop.status()["accounts"]["default"]["as_of"] == "2026-06-30"
    for name in secrets:
        shutil.move(tmp_path / f"{name}.away", tmp_path / name)
    shop("scores", "--out", tmp_path / "scores.csv")
    ours, columns = (
        pd.read_csv(tmp_path / "scores.csv", index_col="customer"),
        list({*SCORE} - {"as_of", "horizon_days"}),
    )
    pd.testing.assert_frame_equal(ours[columns], batch[columns], check_exact=True)


def test_alerts_go_once_to_those_over_the_threshold_who_consent_less_a_holdout(tmp_path, batch):
    shop = loaded(tmp_path, alerts={"holdout": 0.5, **SEND})
    consents = pd.read_csv(EXPORT).groupby("customer").consent.last() == "yes"
    expected = set(batch.index[batch.band != "low"])
    assert expected - set(consents.index[consents])
    for _ in range(2):
        shop("score")
        shop("send")
    sent, listed = [alert["customer"] for alert in shop.sent()], shop.table("alerts")
    held_out = [customer for customer, row in listed.items() if row["state"] == "holdout"]
    assert sorted(sent + held_out) == sorted(expected & set(consents.index[consents]))
    assert min(len(sent), len(held_out)) > 0

    shop.take(order(1, sent[0], "2026-07-02"))
    assert shop.table("alerts")[sent[0]]["ordered_again"] == "2026-07-02"
    counts = shop.status()["accounts"]["default"]["alerts"]
    assert counts["sent"] == {"count": len(sent), "ordered_since": 1}
    assert counts["holdout"] == {"count": len(held_out), "ordered_since": 0}


def test_a_threshold_is_of_lapse_and_spares_those_who_are_not_yet_due(tmp_path, batch):
    shop = loaded(tmp_path, alerts={"threshold": 0.8, **SEND})
    shop.take(*({"customer": name, "date": "2026-07-01", "consent": True} for name in batch.index))
    shop("score")
    silence = (pd.Timestamp("2026-06-30") - pd.to_datetime(batch.last_order)).dt.days
    over = (batch.lapse > 0.8) & (silence > batch.lapse_days / 2) | (silence > 2 * batch.lapse_days)
    assert 0 < over.sum() < (batch.band != "low").sum()
    assert set(shop.table("alerts")) == set(batch.index[over])


def test_returns_come_off_revenue_as_in_the_batch_by_file_and_by_message(tmp_path):
    rows = pd.read_csv(EXPORT).dropna(subset="customer")
    back = rows.iloc[::5].assign(quantity=-1, amount=-3.0, status="paid")
    back = back.assign(date=back.date.where(back.index % 2 == 0, back.date.max()))
    pd.concat([rows, back]).to_csv(export := tmp_path / "orders.csv", index=False)
    pricing.run({"churn": {"orders": str(export), **QUICK}}, tmp_path / "batch")
    expected = pd.read_csv(tmp_path / "batch/churn.csv", index_col="customer").revenue_at_risk.to_dict()
    shop = Shop(tmp_path / "shop")
    shop("load", export)
    shop("score")
    assert {who: float(row["revenue_at_risk"]) for who, row in shop.table("scores").items()} == expected

    sold = {who: regular(who, "2026-01-05", total=100) for who in ("keeps", "returns")}
    shop.take(*sold["keeps"], *sold["returns"], *(message | {"total": -50} for message in sold["returns"] * 2))
    shop("score")
    keeps, returns = (shop.table("scores")[who] for who in sold)
    assert float(returns["revenue_at_risk"]) == pytest.approx(float(keeps["revenue_at_risk"]) / 2, abs=0.01)
    assert returns["orders"] == "12"


def test_those_who_left_before_the_first_scoring_are_held_until_asked_for(tmp_path):
    def states():
        return {customer: row["state"] for customer, row in shop.table("alerts").items()}

    shop = loaded(tmp_path, alerts={"holdout": 0.5})
    shop.take(*regular("ann", "2026-05-30"), *regular("bob", "2026-01-05"), *regular("cy", "2026-01-05"))
    assert "New alerts: 0. Held: " in shop("score", "--as-of", "2026-06-01")
    assert set(states().values()) == {"held"}
    assert "sent: 0" in shop("send")
    shop.take(order(1, "cy", "2026-06-29"))
    shop("score")
    assert [states()[name] == "held" for name in ("ann", "bob", "cy")] == [False, True, True]
    shop("score", "--set", "service.alerts.backlog=send", "--set", "service.alerts.holdout=0")
    shop("send")
    assert [(a["customer"], a["as_of"]) for a in shop.sent() if a["customer"] in ("bob", "cy")] == [
        ("bob", "2026-06-30")
    ]


def test_one_alert_for_each_silence_and_none_within_the_cooldown(tmp_path):
    shop = loaded(tmp_path, alerts={"cooldown_days": 100})
    shop.take(*regular("ann", "2026-01-05"), *regular("bob", "2026-01-05"), order(1, "cy", "2026-06-29"))
    shop.take(*regular("cy", "2026-01-05"))
    for day in ("2026-01-10", "2026-03-01", "2026-03-02"):
        shop("score", "--as-of", day)
    shop.take(order(1, "ann", "2026-03-03"))
    for day in ("2026-03-03", "2026-06-01", "2026-06-30"):
        shop("score", "--as-of", day)
    history = {score["as_of"]: score["band"] != "low" for score in shop.held("ann")["scores"]}
    assert list(history.values()) == [False, True, True, False, True, True]
    assert alerted(shop, "ann") == ["2026-03-01", "2026-06-30"]
    assert alerted(shop, "bob") == ["2026-03-01"]
    assert alerted(shop, "cy") == []  # A look at the past alerts on nobody who has ordered since.
    assert shop.table("scores", "--as-of", "2026-03-02")["ann"]["last_order"] == "2026-01-05"
    with pytest.raises(InputError, match="in the future"):
        shop("score", "--as-of", "2999-01-01")


def test_the_outbox_heeds_late_withdrawals_and_erasures_and_repeats_after_a_crash(tmp_path, monkeypatch):
    def crash(*arguments, append=alert_files.append):
        append(*arguments)
        raise KeyboardInterrupt

    shop = loaded(tmp_path, alerts=SEND)
    shop("score")
    shop("send")
    (tmp_path / "alerts/default.jsonl").unlink()
    shop.take(*(message for name in ("ann", "bob", "cy", "dee") for message in regular(name, "2026-01-05")))
    shop("score")
    shop.take({"customer": "ann", "date": "2026-07-01", "consent": False})
    shop("erase", "bob")
    with monkeypatch.context() as patch, pytest.raises(AssertionError):
        patch.setattr(alert_files, "append", crash)
        shop("send")
    shop("send")
    assert sorted(alert["customer"] for alert in shop.sent()) == ["cy", "cy", "dee", "dee"]
    assert shop.sent()[:2] == shop.sent()[2:]

    with (tmp_path / "alerts/default.jsonl").open("a") as file:
        file.write('{"id": "torn", "customer": "cy", "thr')
    shop("erase", "cy", "--set", "service.alerts.folder=moved")
    assert [alert["customer"] for alert in shop.sent()] == ["dee", "dee"]
    assert (tmp_path / "alerts/default.jsonl").stat().st_mode & 0o077 == 0


def test_an_order_refreshes_one_score_and_each_account_keeps_its_schedule(tmp_path, monkeypatch):
    shop = Shop(tmp_path, rescore_hours_by_account={"north": 1})
    for account in ("north", "south"):
        shop("load", EXPORT, "--account", account)
    shop.take(order(1, "ann", "2026-06-01", account="north"))
    assert len(due(shop)) == 2
    assert due(shop) == []

    before = shop.table("scores", "--account", "north")
    shop.take(order(1, "sim000@example.com", "2026-06-30", account="north"))
    shop.take(order(1, "ann", account="north", status="refunded"))
    assert [outcome[:26] for outcome in due(shop)] == ["Account 'north': scored 1 "]
    after = shop.table("scores", "--account", "north")
    assert {name for name in before if before[name] != after.get(name)} == {"sim000@example.com", "ann"}
    assert after["sim000@example.com"]["band"] == "low" != before["sim000@example.com"]["band"]

    monkeypatch.setattr(time, "time", lambda now=time.time: now() + 3700)
    assert [outcome[:27] for outcome in due(shop)] == ["Account 'north': scored 332"]


def test_the_clock_runs_while_orders_come_and_stops_when_the_feed_does(tmp_path, monkeypatch):
    shop, today = Shop(tmp_path, keep_scores_days=2), datetime.now(UTC).date()
    shop.take(*regular("ann", today - timedelta(1)))
    for later, expected in (0, 0), (3, 3), (6, 6), (7, 6), (400, 6):
        monkeypatch.setattr(scoring, "_today", lambda _, later=later: scoring.day_of(today) + later)
        assert f"as of {today + timedelta(expected)}" in shop("score")
    assert [score["as_of"] for score in shop.held("ann")["scores"]] == [str(today + timedelta(6))]


def test_nothing_is_alerted_on_while_the_consumer_is_behind(tmp_path):
    shop = loaded(tmp_path)
    for behind_at, alerts_expected in (time.time(), False), (0, True):
        with Store(shop.settings) as store:
            store.note(behind_at=behind_at)
        if behind_at:
            assert "Alerts wait" in shop("score")
        assert bool(due(shop)) is bool(shop.count("alerts")) is alerts_expected


def test_whoever_orders_or_is_erased_during_a_scoring_is_left_out_of_it(tmp_path, monkeypatch):
    def slowly(*arguments, predicted=scoring._predicted):
        shop.take(order(1, "ann", "2026-06-30"))
        shop("erase", "bob")
        return predicted(*arguments)

    shop = loaded(tmp_path, alerts=SEND)
    shop.take(*regular("ann", "2026-01-05"), *regular("bob", "2026-01-05"))
    bob = shop.held("bob")["pseudonym"]
    with monkeypatch.context() as patch:
        patch.setattr(scoring, "_predicted", slowly)
        due(shop)
    due(shop)
    assert bob.encode() not in shop.bytes("store")
    assert [score["last_order"] for score in shop.held("ann")["scores"]] == ["2026-06-30"]
    assert alerted(shop, "ann") == []


def test_an_account_with_one_order_or_none_is_no_trouble(tmp_path):
    shop = Shop(tmp_path)
    shop.take(order(1, "=1+1", account="one"), order(1, account="none", status="refunded"))
    assert len(due(shop)) == 2
    assert list(shop.table("scores", "--account", "one")) == ["'=1+1"]
    assert shop.table("scores", "--account", "none") == {}
    assert "=1+1" not in json.dumps(shop.status()) + shop("status")


def test_one_accounts_broken_outlet_holds_up_no_other(tmp_path):
    shop = Shop(tmp_path, alerts={"threshold": 0})
    shop.take(*(order(1, account=name) for name in ("east", "north", "south")))
    shop("score")
    (tmp_path / "alerts/north.jsonl").mkdir(parents=True)
    with pytest.raises(InputError, match=r"account 'north'.*cannot be written"):
        shop("send")
    (tmp_path / "alerts/north.jsonl").rmdir()
    assert "sent: 1" in shop("send")
    assert [len(shop.sent(name)) for name in ("east", "north", "south")] == [1, 1, 1]
