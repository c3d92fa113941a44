"""The columns that users see; and `fit` and `score`, for callers that hold one account's order lines themselves."""

from collections.abc import Callable, Mapping
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from pricing.errors import InputError
from pricing.risk import paper
from pricing.risk.config import BANDS, Bands, ChurnConfig
from pricing.risk.features import Sample, latest, on_day
from pricing.risk.frames import Frame
from pricing.risk.model import Model, learn
from pricing.risk.orders import product_purchases, purchases
from pricing.tables.frames import Columns, count, fetch
from pricing.tables.reader import Reader

LONGEST = 3650  # days ahead that a date is given for
CUSTOMER = ["customer"]


def band_of(score: np.ndarray, bands: Bands) -> np.ndarray:
    """Its place in BANDS."""
    return np.searchsorted([bands.moderate, bands.high, bands.lost], score)


def whole_days(gap: np.ndarray) -> np.ndarray:
    return np.ceil(gap.clip(1, LONGEST))


def _dates(days: np.ndarray, given: np.ndarray | bool = True) -> np.ndarray:
    return np.where(given, days.astype(np.int64).view("datetime64[D]"), np.datetime64("NaT", "D"))


def _worded(words: Callable[[int], str], numbers: np.ndarray) -> np.ndarray:
    which, each = pd.factorize(numbers.round().astype(np.int64))
    return np.array([words(n) for n in each], object)[which]


def _days(n: int) -> str:
    return f"{n} day{'s' * int(n != 1)}"


def _reasons(rows: Columns, days_per_unit: np.ndarray, stretch: float) -> np.ndarray:
    orders, silence = rows["orders"], rows["silence"]
    usual = (rows["day"] - rows["first"]) / np.maximum(orders - 1, 1)
    lasts = np.nan_to_num(days_per_unit * rows["units"]).clip(0, LONGEST)
    # Said only in shops where more units do last longer.
    lasts *= (np.abs(lasts - usual) > 0.25 * usual) & (stretch > 0.5)
    habit = np.where(
        orders > 2,
        _worded(lambda n: f"usually every {_days(n)}", usual),
        _worded(lambda n: f"two orders {_days(n)} apart", usual),
    )
    habit += _worded(lambda n: f", last order enough for about {n}" if n else "", lasts)
    once = _worded(lambda n: f"one order, {_days(n)} ago" if n else "one order, today", silence)
    return np.where(orders > 1, habit + _worded(", now {}".format, silence), once)


def scored(totals: Columns, as_of: int, model: Model, config: ChurnConfig) -> Columns:
    """From rows of `features.latest`."""
    rows = on_day(totals, as_of)
    found, lasting, (printed, scenario) = model.predict(rows), paper.durations(rows), paper.printed_score(rows)
    stopped, last = found["stopped"].round(6), rows["day"]
    band = band_of(stopped, config.bands)
    expected = band < BANDS.index("lost")
    reminder = last + whole_days(found["due_gap"]) - config.remind_days_before
    spend_a_day = rows["spent"] / (last - rows["first"] + model.cycle_days)
    return {
        **{key: totals[key] for key in ("customer", "product") if key in totals},
        "risk": found["risk"].round(6),
        "stopped": stopped,
        "band": np.array(BANDS, object)[band],
        "next_order": _dates(np.maximum(last + whole_days(found["next_gap"]), as_of + 1), expected),
        "remind_on": _dates(np.maximum(reminder, as_of + 1), expected),
        "revenue_at_risk": (stopped * spend_a_day * model.horizon_days).round(2),
        "reason": _reasons(rows, lasting["mean_days_per_unit"], model.stretch),
        "orders": rows["orders"].astype(np.int64),
        "last_order": _dates(last),
        "last_units": rows["units"].round(3),
        **{name: days.round(3) for name, days in lasting.items()},
        "repeat_customer": paper.is_repeat(rows, config.repeat),
        "paper_scenario": np.array([*paper.SCENARIOS, None], object)[scenario],
        "paper_formula": printed.round(4),
    }


def _purchases(reader: Reader, lines: Mapping[str, Any], as_of: int) -> Frame:
    columns = {name: np.asarray(lines[name], object) for name in ("customer", "product")}
    columns |= {name: np.asarray(lines[name], float) for name in ("day", "quantity", "amount")}
    frame = reader.lazy(columns).with_columns(nw.col("day").cast(nw.Int32), nw.col("product").fill_null(""))
    returned = (nw.col("quantity") <= 0) | (nw.col("amount") < 0)
    return purchases(product_purchases(frame.filter(nw.col("day") <= as_of, ~returned.fill_null(False))))


def fit(lines: Mapping[str, Any], as_of: int, config: ChurnConfig) -> Model:
    """`lines` are paid and distinct, in columns customer, product, day, quantity and amount."""
    reader, streak = Reader(), config.repeat.orders
    bought = reader.keep(_purchases(reader, lines, as_of))
    if not count(bought):
        raise InputError(f"there is no purchase by {np.datetime64(as_of, 'D')} to learn from")
    totals = reader.keep(latest(bought, CUSTOMER, streak))
    return learn(Sample.of(bought, totals, CUSTOMER, streak), as_of, config.horizon_days)


def score(lines: Mapping[str, Any], as_of: int, model: Model, config: ChurnConfig) -> Columns:
    """The columns of churn.csv, for each customer with a purchase among `lines`, which are as for `fit`."""
    reader = Reader()
    totals = latest(_purchases(reader, lines, as_of), CUSTOMER, config.repeat.orders)
    return scored(fetch(totals.sort(CUSTOMER)), as_of, model, config)
