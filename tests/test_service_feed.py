"""Orders that fail to reach the service are not taken for churn."""

import numpy as np
import pandas as pd
import pytest

from pricing.service import scoring
from pricing.service.feed import judge, may_hide_an_order
from tests.service_shop import Shop

pytestmark = pytest.mark.xdist_group("service")
TODAY = 20_000
DAYS = np.arange(TODAY - 400, TODAY)


def counts(rates, seed=0):
    """Each day's rate is itself uncertain, by about a fifth."""
    rng = np.random.default_rng(seed)
    drawn = rng.poisson(rates * rng.gamma(30, 1 / 30, len(DAYS)))
    return {int(day): int(count) for day, count in zip(DAYS, drawn, strict=True) if count}


@pytest.mark.parametrize(
    "rates",
    [
        1,
        300,
        np.where(DAYS % 7 < 2, 0, 200),
        np.where(DAYS % 30 == 15, 3000, 0),
        np.where(DAYS == TODAY - 8, 9000, 100),
        np.linspace(300, 60, len(DAYS)),
    ],
    ids=["small", "busy", "closed at weekends", "billed monthly", "after a sale", "shrinking"],
)
def test_a_shops_own_rhythm_is_no_stall(rates):
    for seed in range(5):
        feed = judge(counts(rates, seed), TODAY, 7)
        assert not feed.is_stalled
        assert len(feed.missing) <= 2  # of 400 days, for one that was poor by chance


@pytest.mark.parametrize(("rate", "days"), [(500, 1), (30, 1), (8, 3), (4, 5), (1, 7)])
def test_the_busier_the_shop_the_sooner_a_silence_stops_its_clock(rate, days):
    steady = dict.fromkeys(range(TODAY - 100, TODAY), rate)
    assert not judge(steady, TODAY, 7).is_stalled
    for later in (days, 400):
        assert judge(steady, TODAY + later, 7).clock == TODAY - 1


def test_a_trickle_is_a_stall_until_it_has_become_usual():
    stalled = counts(np.where(DAYS < TODAY - 10, 300, 6)) | {TODAY: 3}
    assert judge(stalled, TODAY, 7) == (TODAY, TODAY - 10, list(range(TODAY - 10, TODAY + 1)))
    assert not judge(counts(np.where(DAYS < TODAY - 70, 300, 6)), TODAY, 7).is_stalled


def test_a_gap_is_remembered_once_orders_come_again():
    resumed = counts(np.where((DAYS >= TODAY - 200) & (DAYS < TODAY - 5), 0, 100))
    assert judge(resumed, TODAY, 7) == (TODAY, TODAY, list(range(TODAY - 200, TODAY - 5)))


@pytest.mark.parametrize(
    ("last_order", "day", "expected"), [(95, 120, True), (95, 125, False), (80, 120, False), (110, 125, False)]
)
def test_someone_who_was_due_during_a_stall_has_time_to_order_again(last_order, day, expected):
    assert may_hide_an_order(range(100, 110), last_order, 10, day) is expected


def test_a_stall_raises_no_alerts_of_its_own_while_it_lasts_or_after(tmp_path, monkeypatch):
    def alerted(shop, rows, today):
        rows.assign(date=pd.to_datetime(rows.day, unit="D")).drop(columns="day").to_csv(path, index=False)
        shop("load", path)
        monkeypatch.setattr(scoring, "_today", lambda _: today)
        shop("score")
        return {who for who, row in shop.table("alerts").items() if row["state"] != "held"}

    # Customers order every five to nine days. A fifth of them stop, at times spread over the last 150 days.
    rng, path = np.random.default_rng(0), tmp_path / "orders.csv"
    days = TODAY - 200 + rng.integers(5, 10, (600, 45)).cumsum(axis=1) - rng.integers(7, size=(600, 1))
    stops = np.where(rng.random(600) < 0.2, TODAY - rng.integers(150, size=600), TODAY)
    rows = pd.DataFrame({"customer": np.repeat(np.arange(600), 45), "day": days.ravel()})
    rows = rows[rows.day <= stops[rows.customer]]
    began, loyal = TODAY - 14, set(np.flatnonzero(stops == TODAY).astype(str))

    shop = Shop(tmp_path / "shop")
    assert alerted(shop, rows[rows.day <= began], began) == set()
    assert alerted(shop, rows[rows.day <= began], began + 6) == set()
    assert shop.status()["accounts"]["default"]["feed_stalled"]
    assert "check its feed" in shop("status")
    # Most of the loyal ordered during the gap, and so are not due again for some days after it.
    for today in (TODAY - 6, TODAY - 3, TODAY):
        after_a_gap = alerted(shop, rows[(rows.day <= began) | rows.day.between(TODAY - 7, today)], today)
        assert not shop.status()["accounts"]["default"]["feed_stalled"]
        assert len(after_a_gap & loyal) <= 0.01 * len(loyal)

    # Once the gap is filled, those who did leave around then are alerted on.
    left = set(np.flatnonzero((stops > began - 2) & (stops < began + 2)).astype(str))
    assert left
    assert left <= alerted(shop, rows, TODAY)
