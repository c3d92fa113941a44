"""The covariate table, matched to customers and to the time from which each row may explain them."""

import datetime as dt
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from pricing.errors import Fault, InputError
from pricing.estimation.households.config import BY_ROW, CovariatesConfig
from pricing.estimation.households.leakage import AT
from pricing.history.counts import History
from pricing.inputs.days import day_of
from pricing.market.setting import PERIODS_A_YEAR
from pricing.tables.fields import Field
from pricing.tables.frames import fetch
from pricing.tables.reader import Reader

ABSENT = -1


class Snapshot(NamedTuple):
    """By customer."""

    row: np.ndarray  # or ABSENT
    start: np.ndarray  # the first period to begin after it was measured


class CovariateTable:
    def __init__(
        self, config: CovariatesConfig, folder: Path, history: History, ids: np.ndarray, joined: np.ndarray
    ) -> None:
        """`joined` is each customer's first period."""
        fields = {"customer": Field("id", ("customer_id", "user_id", "account_id", "id"))}
        fields |= {"date": Field("date", ("as_of", "measured_on", "month"))} if config.measured == BY_ROW else {}
        kinds = dict.fromkeys(config.numbers, Field("number", blank=True))
        kinds |= dict.fromkeys(config.categories, Field("text", blank=True))
        if taken := [name for name in kinds if name.casefold() in (*fields, "customer_id", "row")]:
            raise InputError([Fault(AT, f"'{taken[0]}' cannot be a covariate; leave it out, or rename that column")])
        reader = Reader(config, folder)
        rows = reader.read(config.file, fields | kinds, columns=config.columns, at=(*AT, "file"))
        given = fetch(rows.frame.sort("row"))
        self.count = rows.count
        self.values = {name: given[name].astype(float if name in config.numbers else object) for name in kinds}

        customer = pd.Index(ids).get_indexer(given["customer"])
        first_days = np.array(history.dates, "datetime64[D]").astype(int)
        stated = config.measured if isinstance(config.measured, dt.date) else dt.date.min
        day = given.get("date", np.full(rows.count, day_of(stated))).astype(int)
        if (repeats := pd.MultiIndex.from_arrays([given["customer"], day]).duplicated()).any():
            remedy = "and date" if config.measured == BY_ROW else f"or say `measured: {BY_ROW}`"
            where = rows.where(int(given["row"][repeats.argmax()]))
            raise InputError([Fault((), f"repeats a customer; keep one row for each customer {remedy}", where)])
        self.left_out = {"not in the billing history": int((customer < 0).sum())}
        self.left_out["measured after `as_of`"] = int(((customer >= 0) & (day > day_of(history.as_of))).sum())
        kept = np.flatnonzero((customer >= 0) & (day <= day_of(history.as_of)))
        if not len(kept):
            reason = max(self.left_out, key=self.left_out.__getitem__)
            raise InputError([Fault((*AT, "file"), f"has no row to use, as they are {reason}; check ids and dates")])
        start = np.maximum(first_days.searchsorted(day, "right"), history.first_complete)

        def snapshot(rows: np.ndarray, earliest: int) -> Snapshot:
            """Each customer's first in `rows`."""
            found = Snapshot(np.full(len(ids), ABSENT), np.full(len(ids), earliest))
            who, one = np.unique(customer[rows], return_index=True)
            found.row[who], found.start[who] = rows[one], np.maximum(start[rows[one]], earliest)
            return found

        self.latest = snapshot(kept[np.argsort(-day[kept], kind="stable")], history.first_complete)
        self.opening = int(start[kept].min())
        if config.measured == BY_ROW:
            # One day for all, since a customer's last row is often their last because they then left.
            self.opening = max(self.opening, len(first_days) - 1 - (config.window or PERIODS_A_YEAR[history.period]))
        is_late = start[kept] > self.opening
        self.training = snapshot(kept[np.lexsort((np.where(is_late, day[kept], -day[kept]), is_late))], self.opening)
        if isinstance(config.measured, dt.date):
            self.training.row[joined > self.opening] = ABSENT  # theirs must have been measured later
