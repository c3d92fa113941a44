"""One merchant account, from its purchases to its rows in every file."""

import io
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

import narwhals as nw
import numpy as np

from pricing.chain.kernel import in_parallel
from pricing.risk import pilot
from pricing.risk.backtest import Backtest, Row, cut_offs
from pricing.risk.config import BANDS, ChurnConfig
from pricing.risk.features import Sample, latest, stacked, take
from pricing.risk.model import Model, learn
from pricing.risk.orders import Frame, count, product_purchases, purchases
from pricing.risk.paper import sample_size
from pricing.risk.scores import CUSTOMER, scored
from pricing.tables.frames import Columns, batches, fetch
from pricing.tables.reader import Reader
from pricing.tables.writing import csv_bytes

PAIR = ["customer", "product"]
MOST_PAIRS = 1_000_000
BATCH = 250_000
_OF_CONTACTS = ("customer", "band", "stopped", "risk", "revenue_at_risk", "reason", "last_order", "next_order")


@dataclass
class Shop:
    """What accounts share. Long tables are held only as CSV, which is several times smaller than their arrays."""

    reader: Reader
    config: ChurnConfig
    has: set[str]  # fields
    as_of: int
    files: dict[str, io.BytesIO] = field(default_factory=lambda: defaultdict(io.BytesIO))

    def write(self, file: str, account: str, columns: Columns) -> None:
        if "account" in self.has:
            columns = {"account": np.full(len(columns["customer"]), account, object)} | columns
        if not self.has & {"amount", "price", "total"}:
            columns = {name: column for name, column in columns.items() if name != "revenue_at_risk"}
        text, held = csv_bytes(columns), self.files[file]
        held.write(memoryview(text)[text.index(b"\n") + 1 if held.tell() else 0 :])


class Account:
    def __init__(self, shop: Shop, name: str, lines: Frame, about: dict[str, Frame]) -> None:
        """`about` has frames by customer, for any of `written`, `email` and `consents`."""
        self._shop, self.name, self._about = shop, name, about
        config, keep = shop.config, shop.reader.keep
        with_pairs = "product" in shop.has and config.pairs != "none"
        by_product = keep(product_purchases(lines)) if with_pairs else product_purchases(lines)
        totals, sample = self._sampled(keep(purchases(by_product) if "product" in shop.has else by_product), CUSTOMER)
        self.model = learn(sample, shop.as_of, config.horizon_days)
        self.customers, self.sampled, self.last_order = sample.buyers, sample.size, sample.last_order(shop.as_of)
        self.repeat_orders = int((sample.states["orders"] > 1).sum())
        self.bands = {band: {"customers": 0, "revenue_at_risk": 0.0} for band in BANDS}
        self.contacts = self.withheld = self.pairs = self.pairs_left_out = 0
        self.expected_silent = 0.0
        self.tables: dict[str, list[Row]] = defaultdict(list)

        def score() -> None:
            self._score_customers(totals)
            self._pilot(self._score_pairs(by_product) if with_pairs and self._has_pairs(by_product) else sample)

        # The engine serves one thread at a time, and the backtests do not need it.
        cuts = cut_offs(sample, self.model, config.backtests)
        jobs: list[Callable[[], Backtest | None]] = [partial(Backtest.at, sample, c, self.horizon) for c in cuts]
        for test in filter(None, in_parallel(lambda job: job(), [score, *jobs])):
            self.tables["backtest"] += test.accuracy()
            self.tables["calibration"] += test.calibration(config)
            self.tables["dates"] += test.dates(self.last_order, config.fixed_delay_days)

    @property
    def horizon(self) -> int:
        return self.model.horizon_days

    def _sampled(self, bought: Frame, keys: list[str]) -> tuple[Frame, Sample]:
        streak = self._shop.config.repeat.orders
        totals = self._shop.reader.keep(latest(bought, keys, streak))
        return totals, Sample.of(bought, totals, keys, streak)

    def _scores(
        self, totals: Frame, keys: list[str], model: Model, more: tuple[str, ...]
    ) -> Iterator[tuple[Columns, Columns]]:
        is_small = count(totals) <= BATCH
        for name in self._about.keys() & more:
            totals = totals.join(self._about[name], on="customer", how="left")
        for rows in [fetch(totals.sort(keys))] if is_small else batches(totals.sort(keys), BATCH):
            found = scored(rows, self._shop.as_of, model, self._shop.config)
            yield rows, found | {"customer": rows.get("written", rows["customer"])}

    def _score_customers(self, totals: Frame) -> None:
        shop, listed = self._shop, []
        for rows, found in self._scores(totals, CUSTOMER, self.model, ("written", "email", "consents")):
            shop.write("churn.csv", self.name, found)
            self.expected_silent += float(found["risk"].sum())
            in_band = {band: found["band"] == band for band in BANDS}
            for band, tally in self.bands.items():
                tally["customers"] += int(in_band[band].sum())
                tally["revenue_at_risk"] = round(
                    tally["revenue_at_risk"] + float(found["revenue_at_risk"][in_band[band]].sum()), 2
                )
            today, contact = np.datetime64(shop.as_of, "D"), shop.config.contact
            win_back = np.any([np.zeros(len(rows["day"]), bool), *(in_band[band] for band in contact.bands)], axis=0)
            wanted = win_back | (in_band["low"] & (found["remind_on"] <= today + contact.within_days))
            allowed = wanted & rows.get("consents", True)
            self.withheld += int((wanted & ~allowed).sum())
            message = {
                "action": np.array(["remind", "win back"], object)[win_back.astype(int)],
                "send_on": np.where(win_back, today + 1, found["remind_on"]),
            }
            email = {"email": rows["email"]} if "email" in rows else {}
            listed.append(
                take({"customer": found["customer"]} | email | message | {n: found[n] for n in _OF_CONTACTS}, allowed)
            )
        contacts = stacked(listed)
        self.contacts = len(contacts["customer"])
        order = np.lexsort((-contacts["stopped"], -contacts["revenue_at_risk"]))
        shop.write("churn_contacts.csv", self.name, take(contacts, order))

    def _has_pairs(self, by_product: Frame) -> bool:
        return count(by_product.filter(nw.col("product") != "")) > 0

    def _score_pairs(self, by_product: Frame) -> Sample:
        config = self._shop.config
        totals, sample = self._sampled(by_product.filter(nw.col("product") != ""), PAIR)
        if config.pairs == "repeated" or (not config.pairs and sample.buyers > MOST_PAIRS):
            totals = totals.filter(nw.col("orders") > 1)
        for _, found in self._scores(totals, PAIR, learn(sample, self._shop.as_of, self.horizon), ("written",)):
            self._shop.write("churn_products.csv", self.name, found)
            self.pairs += len(found["risk"])
        self.pairs_left_out = sample.buyers - self.pairs
        return sample

    def _pilot(self, sample: Sample) -> None:
        if (config := self._shop.config).backtests:
            self.tables["definitions"] += pilot.definitions(sample, config)
            self.tables["conversion"] += pilot.conversion(sample, self._shop.as_of, self.horizon, config)

    def campaign_test(self) -> Row | None:
        test, rows = self._shop.config.campaign_test, [r for r in self.tables["conversion"] if r["score"] == "stopped"]
        measured = (
            float(np.average([r["conversion"] for r in rows], weights=[r["buyer_days"] for r in rows])) if rows else 0
        )
        if not 0 < (baseline := test.baseline or measured) < 1:
            return None
        method = "two-sided z-test of two proportions, with a fixed sample"
        return dict(test) | {"baseline": baseline, "method": method, "per_group": sample_size(baseline, test)}
