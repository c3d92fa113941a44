"""What is found for an account. It needs no JAX, which loads while the orders are being read."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from pricing.risk.config import BANDS, Band

if TYPE_CHECKING:
    from pricing.risk.model import Model

Row = dict[str, Any]
EVERYONE, REPEATED = "all", "two or more orders"


def iso(day: int) -> str:
    return str(np.datetime64(int(day), "D"))


def mean_of(rows: list[Row], key: str, weight: str, **where: str) -> float | None:
    rows = [row for row in rows if row[key] is not None and where.items() <= row.items()]
    return float(np.average([row[key] for row in rows], weights=[row[weight] for row in rows])) if rows else None


@dataclass
class Account:
    """It holds no customer's id."""

    name: str
    model: "Model"
    customers: int
    sampled: int
    last_order: int
    repeat_orders: int  # in the sample
    untested: bool = False  # though backtests were asked for
    expected_silent: float = 0.0
    bands: dict[Band, int] = field(default_factory=lambda: dict.fromkeys(BANDS, 0))
    revenue_at_risk: dict[Band, float] = field(default_factory=lambda: dict.fromkeys(BANDS, 0.0))
    counts: Counter[str] = field(default_factory=Counter)  # of contacts, withheld, pairs and pairs left out
    tables: dict[str, list[Row]] = field(default_factory=lambda: defaultdict(list))
    campaign_test: Row | None = None
