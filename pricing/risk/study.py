"""The `churn` section's answer."""

import io
import threading
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from pricing.errors import Fault, InputError
from pricing.inputs.days import day_of
from pricing.results import Block, Chart, Note, Progress, Result, Table, from_text
from pricing.risk import answers, story
from pricing.risk.config import ChurnConfig
from pricing.risk.findings import Account, iso
from pricing.risk.frames import Frame, distinct
from pricing.risk.orders import RETURNS, Lines, counting, read_lines, returns
from pricing.tables.frames import fetch
from pricing.tables.reader import Reader

MOST_ACCOUNTS = 200
STRAY_DAYS, STRAY_SHARE = 365, 0.01
TABLES = ("backtest", "calibration", "bands", "dates", "conversion", "definitions")
_NAMES = ("account", "customer", "product", "email")
_DATES = ("next_order", "remind_on", "last_order", "send_on")


def _last_day(lines: Frame) -> int:
    """Refused where it looks like a slip of the pen, as it would make everyone seem long gone."""
    days, rows = fetch(lines.group_by("day").agg(nw.len()).sort("day")).values()
    later = np.cumsum(rows[::-1])[::-1][1:]
    if len(stray := np.flatnonzero((np.diff(days) > STRAY_DAYS) & (later <= STRAY_SHARE * rows.sum()))):
        i = stray[0]
        message = f"is needed: orders stop on {iso(days[i])}, but for {later[i]:,} dated from {iso(days[i + 1])}"
        raise InputError([Fault(("churn", "as_of"), f"{message}; give the last day that the export covers")])
    return int(days[-1])


def _accounts(lines: Lines, bought: Frame) -> list[str]:
    names = distinct(bought, "account") if "account" in lines.headers else [""]
    if len(names) > MOST_ACCOUNTS:
        message = f"'{lines.headers['account']}' has {len(names):,} merchant accounts, and the limit is {MOST_ACCOUNTS}"
        raise InputError([Fault(("churn", "columns", "account"), f"{message}; if it is not that, set this to `none`")])
    return names


def _about_customers(lines: Lines, every: Frame, bought: Frame, time_zone: str) -> dict[str, Frame]:
    """Consent and addresses are the latest in the export, whatever became of the order and whenever it was."""
    about = {}
    if lines.respelt:
        about["written"] = bought.group_by("customer").agg(nw.col("written").min())
    if "consent" in lines.headers:
        about["consents"] = answers.standing(every, time_zone).drop("account")
    if "email" in lines.headers:
        given = every.filter(~nw.col("email").is_null()).select("customer", "instant", "email")
        about["email"] = given.unique("customer", keep="last", order_by=["instant", "email"]).drop("instant")
    return about


class ChurnResult(Result):
    """Each customer's risk of ordering nothing, their band, and whom to contact."""

    def __init__(self, config: ChurnConfig, folder: Path, progress: Progress) -> None:
        if config.orders is None:
            raise InputError([Fault(("churn", "orders"), "is missing; name the order export")])
        progress("Reading the orders")
        (loading := threading.Thread(target=import_module, args=("jax",))).start()
        reader = Reader(config, folder)
        lines = read_lines(reader, config.orders, config)
        as_of = None if config.as_of is None else day_of(config.as_of)
        bought, self.tally = counting(lines, as_of)
        if not self.tally.used:
            raise InputError([Fault(("churn", "orders"), f"has no purchase to score. {self.tally}")])
        names, as_of = _accounts(lines, bought), _last_day(bought) if as_of is None else as_of
        self._config, self._headers, self._unused, self._layout = config, lines.headers, lines.unused, lines.layout
        self._notes = lines.notes
        returned = reader.keep(returns(lines, as_of)) if RETURNS in self.tally.left_out else None
        loading.join()
        from pricing.risk.account import Scorer
        from pricing.risk.model import compile_ahead

        compile_ahead()
        scorer = Scorer(reader, config, set(lines.headers), as_of)
        self.as_of, self.accounts = iso(as_of), list[Account]()
        for name in names:
            progress(f"Scoring customers{f' of {name}' * bool(name)}")
            is_own = nw.col("account") == name
            every, own = lines.answers.filter(is_own), bought.filter(is_own)
            about = _about_customers(lines, every, own, config.time_zone)
            self.accounts.append(
                scorer.account(name, own, None if returned is None else returned.filter(is_own), about)
            )
        self._files = {name: held.getvalue() for name, held in scorer.files.items()}

    def _table(self, name: str) -> Table:
        rows = [
            ({"account": account.name} if "account" in self._headers else {}) | row
            for account in self.accounts
            for row in account.tables[name]
        ]
        table = Table.of(rows)
        return Table(table.columns, [[round(x, 6) if isinstance(x, float) else x for x in row] for row in table.rows])

    def _frame(self, file: str) -> pd.DataFrame:
        if file not in self._files:
            return pd.DataFrame()
        text, names = io.BytesIO(self._files[file]), dict.fromkeys(_NAMES, str)
        frame = pd.read_csv(text, dtype=names, keep_default_na=False, na_values=[""])
        frame = frame.assign(**{n: frame[n].map(from_text, na_action="ignore") for n in _NAMES if n in frame})
        return frame.assign(**{name: pd.to_datetime(frame[name]) for name in _DATES if name in frame})

    @property
    def customers(self) -> pd.DataFrame:
        return self._frame("churn.csv")

    @property
    def products(self) -> pd.DataFrame:
        """A row for each customer-product pair."""
        return self._frame("churn_products.csv")

    @property
    def contacts(self) -> pd.DataFrame:
        return self._frame("churn_contacts.csv")

    @property
    def backtest(self) -> pd.DataFrame:
        return self._table("backtest").frame()

    @property
    def calibration(self) -> pd.DataFrame:
        return self._table("calibration").frame()

    @property
    def bands(self) -> pd.DataFrame:
        """What became of each band's customers after past cut-offs."""
        return self._table("bands").frame()

    @property
    def dates(self) -> pd.DataFrame:
        """The errors of `next_order` and of a fixed delay."""
        return self._table("dates").frame()

    @property
    def conversion(self) -> pd.DataFrame:
        """The day-by-day test."""
        return self._table("conversion").frame()

    @property
    def definitions(self) -> pd.DataFrame:
        return self._table("definitions").frame()

    def summary(self) -> dict[str, Any]:
        horizons = {account.model.horizon_days for account in self.accounts}
        return {
            "as_of": self.as_of,
            "horizon_days": horizons.pop() if len(horizons) == 1 else None,
            "time_zone": self._config.time_zone,
            "layout": self._layout,
            "columns": self._headers,
            "unused_columns": self._unused,
            "rows": self.tally.summary(),
            "notes": self._notes,
            "customers": sum(account.customers for account in self.accounts),
            "accounts": [story.summary(account) for account in self.accounts],
            "backtest": self._table("backtest").records(),
        }

    def files(self) -> dict[str, Table | bytes]:
        return {**self._files, **{f"churn_{name}.csv": table for name in TABLES if (table := self._table(name)).rows}}

    def files_with_ids(self) -> set[str]:
        return set(self._files)

    def story(self) -> Iterator[Block]:
        yield from story.told(self.accounts, self.tally, self._headers, self._unused, self._config)
        yield from map(Note, self._notes)

    def charts(self) -> Iterator[Chart]:
        return story.charts(self.accounts)
