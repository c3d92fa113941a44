"""Who the households are and which states they are in, from the user's table or from the billing history."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from pricing.chain.standing import KINDS, Standing
from pricing.errors import Fault, InputError, unknown
from pricing.history.billing import Billing
from pricing.studies.ltv.config import HouseholdsConfig
from pricing.tables.config import TableSource
from pricing.tables.fields import Field
from pricing.tables.frames import fetch
from pricing.tables.reader import Reader

MAX_MULTIPLIER = 1000
FAULTS_OF_A_KIND = 5
_AT = ("ltv", "households", "file")
_FIELDS = {"customer": Field("id", ("customer_id", "household_id", "household", "id")), "state": Field("text")} | {
    kind: Field("number", (f"{kind}_multiplier", *(["rejoin"] if kind == "join" else [])), required=False)
    for kind in KINDS
}


class Roster(NamedTuple):
    ids: np.ndarray
    states: np.ndarray
    multipliers: np.ndarray | None = None  # [households, kinds of move]
    premium: np.ndarray | None = None  # the share by which each one's bill is above its state's
    multiplied: tuple[str, ...] = ()  # the kinds that the table has a column for


def fitted_roster(billing: Billing, standing: Standing) -> Roster:
    customers = billing.customers()
    states = standing.locate(billing.history.plans, customers.plan, customers.age, customers.bill)
    return Roster(customers.ids, states, premium=np.nan_to_num(customers.bill / standing.bills[states] - 1).round(9))


def read_roster(source: TableSource, config: HouseholdsConfig, folder: Path, names: list[str]) -> Roster:
    reader = Reader(config, folder)
    rows = reader.read(source, _FIELDS, columns=config.columns, at=_AT)
    given = fetch(rows.frame.sort("row"))
    states = pd.Index(names).get_indexer(given["state"])
    multipliers = np.column_stack([np.nan_to_num(given[kind].astype(float), nan=1.0) for kind in KINDS])
    checks = (
        (states < 0, lambda i: unknown("state", str(given["state"][i]), names)),
        (pd.Index(given["customer"]).duplicated(), lambda i: "repeats a customer; keep one row for each"),
        (
            ((multipliers < 0) | (multipliers > MAX_MULTIPLIER)).any(axis=1),
            lambda i: f"multipliers should be from 0 to {MAX_MULTIPLIER:,}; 1 changes nothing",
        ),
    )
    faults = [
        Fault((), message(i), rows.where(given["row"][i]))
        for is_wrong, message in checks
        for i in np.flatnonzero(is_wrong)[:FAULTS_OF_A_KIND]
    ]
    if faults:
        raise InputError(faults)
    multiplied = tuple(kind for kind in KINDS if kind in rows.headers)
    return Roster(given["customer"], states, multipliers if multiplied else None, multiplied=multiplied)
