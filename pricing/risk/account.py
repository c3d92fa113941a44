"""One merchant account, from its purchases to its rows in every file."""

import io
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial

import narwhals as nw
import numpy as np

from pricing.chain.kernel import in_parallel
from pricing.risk import money, pilot
from pricing.risk.backtest import Backtest, cut_offs
from pricing.risk.config import BANDS, ChurnConfig
from pricing.risk.features import Sample, latest, stacked, with_returns
from pricing.risk.findings import Account
from pricing.risk.frames import Frame
from pricing.risk.model import learn
from pricing.risk.money import MONEY
from pricing.risk.orders import product_purchases, purchases
from pricing.risk.scores import CUSTOMER, scored, usual_in_horizon
from pricing.tables.frames import Columns, batches, count, fetch, take
from pricing.tables.reader import Reader
from pricing.tables.writing import csv_bytes

PAIR = ["customer", "product"]
MOST_PAIRS = 1_000_000
BATCH = 250_000


@dataclass
class Scorer:
    """Long tables are held only as CSV, which is several times smaller than their arrays."""

    reader: Reader
    config: ChurnConfig
    has: set[str]  # fields
    as_of: int
    files: dict[str, io.BytesIO] = field(default_factory=lambda: defaultdict(io.BytesIO))

    def account(self, name: str, lines: Frame, returned: Frame | None, about: Mapping[str, Frame]) -> Account:
        """Score and backtest one account, adding its rows to `files`.

        `lines` are its purchases and `returned` its returns, if the export has any. `about` has frames by customer,
        for any of `written`, `email` and `consents`.
        """
        config, bought, pairs = self.config, product_purchases(lines), None
        if "product" in self.has:
            if config.pairs != "none":
                bought = self.reader.keep(bought)
                named = bought.filter(nw.col("product") != "")
                pairs = named if count(named) else None
            bought = purchases(bought)
        totals, sample = self._sampled(self.reader.keep(bought), returned, CUSTOMER)
        model = learn(sample, self.as_of, config.horizon_days)
        repeat_orders = len(sample.states["day"]) - sample.size
        account = Account(name, model, sample.buyers, sample.size, sample.last_order(self.as_of), repeat_orders)

        def score() -> None:
            self._score_customers(account, totals, about)
            if pairs is not None:
                self._pilot(account, self._score_pairs(account, pairs, returned, about))

        # The engine serves one thread at a time, and the other jobs do not need it.
        jobs: list[Callable[[], Backtest | None]] = [score]
        if pairs is None:
            jobs.append(partial(self._pilot, account, sample))
        jobs += [partial(Backtest.at, sample, c, model.horizon_days) for c in cut_offs(sample, model, config.backtests)]
        for test in filter(None, in_parallel(lambda job: job(), jobs)):
            account.tables["backtest"] += test.accuracy()
            account.tables["calibration"] += test.calibration(config)
            account.tables["bands"] += test.bands(account.last_order, config, bool(self.has & MONEY))
            account.tables["dates"] += test.dates(account.last_order, config.fixed_delay_days)
        account.untested = bool(config.backtests) and not account.tables["backtest"]
        return account

    def _pilot(self, account: Account, sample: Sample) -> None:
        config = self.config
        if config.backtests:
            account.tables["definitions"] += pilot.definitions(sample, config)
            account.tables["conversion"] += pilot.conversion(sample, self.as_of, account.model.horizon_days, config)
        account.campaign_test = pilot.campaign_test(account.tables["conversion"], config.campaign_test)

    def _sampled(self, bought: Frame, returned: Frame | None, keys: list[str]) -> tuple[Frame, Sample]:
        streak = self.config.repeat.orders
        refunds = None if returned is None else self.reader.keep(money.refunds(returned, bought, keys))
        totals = self.reader.keep(latest(bought, keys, streak))
        return with_returns(totals, refunds, keys), Sample.of(bought, totals, keys, streak, refunds)

    def _batches(self, totals: Frame, keys: list[str], about: list[Frame]) -> Iterator[Columns]:
        is_small = count(totals) <= BATCH
        for more in about:
            totals = totals.join(more, on="customer", how="left")
        for rows in [fetch(totals.sort(keys))] if is_small else batches(totals.sort(keys), BATCH):
            yield rows | {"customer": rows.get("written", rows["customer"])}

    def _write(self, file: str, account: Account, columns: Columns) -> None:
        if "account" in self.has:
            columns = {"account": np.full(len(columns["customer"]), account.name, object)} | columns
        if not self.has & MONEY:
            columns = {name: column for name, column in columns.items() if name != "revenue_at_risk"}
        text, held = csv_bytes(columns), self.files[file]
        held.write(memoryview(text)[text.index(b"\n") + 1 if held.tell() else 0 :])

    def _score_customers(self, account: Account, totals: Frame, about: Mapping[str, Frame]) -> None:
        contacts = []
        for rows in self._batches(totals, CUSTOMER, list(about.values())):
            found = scored(rows, self.as_of, account.model, self.config)
            self._write("churn.csv", account, found)
            account.expected_silent += float(found["risk"].sum())
            for band in BANDS:
                members = found["band"] == band
                account.bands[band] += int(members.sum())
                account.revenue_at_risk[band] += float(found["revenue_at_risk"][members].sum())
            contacts.append(self._contacts(account, rows, found))

        # The most revenue at risk comes first; where that is equal or unknown, the most orders.
        listed = stacked(contacts)
        ranking = np.lexsort([-listed.pop("orders_at_risk"), -listed["revenue_at_risk"]])
        for start in range(0, max(len(ranking), 1), BATCH):
            self._write("churn_contacts.csv", account, take(listed, ranking[start : start + BATCH]))

    def _contacts(self, account: Account, rows: Columns, found: Columns) -> Columns:
        """Those of a batch who are to be reminded or won back, and who may be."""
        contact = self.config.contact
        tomorrow, soon = (np.datetime64(self.as_of + days, "D") for days in (1, contact.within_days))
        win_back = np.isin(found["band"], contact.bands)
        wanted = win_back | ((found["band"] == "low") & (found["remind_on"] <= soon))
        allowed = wanted & rows.get("consents", True)
        account.counts.update(contacts=int(allowed.sum()), withheld=int((wanted & ~allowed).sum()))
        contacts: Columns = {
            **{name: rows[name] for name in ("customer", "email") if name in rows},
            "action": np.array(["remind", "win back"], object)[win_back.astype(int)],
            "send_on": np.where(win_back, tomorrow, found["remind_on"]),
            **{name: found[name] for name in ("band", "stopped", "lapse", "revenue_at_risk", "reason")},
            "orders_at_risk": found["lapse"] * usual_in_horizon(rows["orders"], rows, account.model),
        }
        return take(contacts, allowed)

    def _score_pairs(
        self, account: Account, pairs: Frame, returned: Frame | None, about: Mapping[str, Frame]
    ) -> Sample:
        totals, sample = self._sampled(pairs, returned, PAIR)
        model = learn(sample, self.as_of, account.model.horizon_days)
        if self.config.pairs == "repeated" or (not self.config.pairs and sample.buyers > MOST_PAIRS):
            totals = totals.filter(nw.col("orders") > 1)
        for rows in self._batches(totals, PAIR, [about[name] for name in about.keys() & {"written"}]):
            self._write("churn_products.csv", account, scored(rows, self.as_of, model, self.config))
            account.counts["pairs"] += len(rows["day"])
        account.counts["pairs left out"] = sample.buyers - account.counts["pairs"]
        return sample
