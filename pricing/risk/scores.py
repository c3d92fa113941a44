"""The columns that users see; and `fit` and `score`, for callers that hold one account's order lines themselves."""

from collections.abc import Callable, Mapping
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from pricing.errors import InputError
from pricing.risk import money, paper
from pricing.risk.calibration import LAPSE_GAPS
from pricing.risk.config import BANDS, Bands, ChurnConfig
from pricing.risk.features import Sample, latest, on_day, with_returns
from pricing.risk.frames import Frame
from pricing.risk.model import Model, learn
from pricing.risk.orders import product_purchases, purchases
from pricing.tables.frames import Columns, count, fetch
from pricing.tables.reader import Reader

LONGEST = 3650  # days ahead that a date is given for
CUSTOMER = ["customer"]


def between_edges(chance: np.ndarray, bands: Bands) -> np.ndarray:
    """The place in BANDS that the edges give a chance."""
    return np.searchsorted([bands.moderate, bands.high, bands.lost], chance)


def band_of(found: Columns, silence: np.ndarray, bands: Bands) -> np.ndarray:
    """Each buyer's place in BANDS, from the model's `lapse` and `lapse_days`.

    Whatever their chance, nobody needs winning back before their usual gap has passed, and nobody who has already let
    two whole windows go by is at low risk.
    """
    window = found["lapse_days"]
    band = between_edges(found["lapse"].round(6), bands)
    band = np.where(silence > 2 * window, np.maximum(band, BANDS.index("moderate")), band)
    return np.where(silence > window / LAPSE_GAPS, band, BANDS.index("low"))


def usual_in_horizon(total: np.ndarray, rows: Columns, model: Model) -> np.ndarray:
    """How much of `total`, such as spending or orders, a horizon would see if each buyer kept their pace."""
    return np.maximum(total, 0) / (rows["day"] - rows["first"] + model.cycles(rows)) * model.horizon_days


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
    """From rows of `features.latest`, with `returned`."""
    rows = on_day(totals, as_of)
    found, lasting, (printed, scenario) = model.predict(rows), paper.durations(rows), paper.printed_score(rows)
    lapse, last = found["lapse"].round(6), rows["day"]
    band = band_of(found, rows["silence"], config.bands)
    expected = band < BANDS.index("lost")
    reminder = last + whole_days(found["due_gap"]) - config.remind_days_before
    usual_revenue = usual_in_horizon(rows["spent"] - rows["returned"], rows, model)
    return {
        **{key: totals[key] for key in ("customer", "product") if key in totals},
        "risk": found["risk"].round(6),
        "stopped": found["stopped"].round(6),
        "lapse": lapse,
        "lapse_days": found["lapse_days"].astype(np.int64),
        "band": np.array(BANDS, object)[band],
        "next_order": _dates(np.maximum(last + whole_days(found["next_gap"]), as_of + 1), expected),
        "remind_on": _dates(np.maximum(reminder, as_of + 1), expected),
        "revenue_at_risk": (lapse * usual_revenue).round(2),
        "reason": _reasons(rows, lasting["mean_days_per_unit"], model.stretch),
        "orders": rows["orders"].astype(np.int64),
        "last_order": _dates(last),
        "last_units": rows["units"].round(3),
        **{name: days.round(3) for name, days in lasting.items()},
        "repeat_customer": paper.is_repeat(rows, config.repeat),
        "paper_scenario": np.array([*paper.SCENARIOS, None], object)[scenario],
        "paper_formula": printed.round(4),
    }


def _until(reader: Reader, lines: Mapping[str, Any], as_of: int) -> Frame:
    columns = {name: np.asarray(lines[name], object) for name in ("customer", "product")}
    columns |= {name: np.asarray(lines[name], float) for name in ("day", "quantity", "amount")}
    frame = reader.lazy(columns).with_columns(nw.col("day").cast(nw.Int32), nw.col("product").fill_null(""))
    return frame.filter(nw.col("day") <= as_of)


def _purchases(lines: Frame) -> Frame:
    return purchases(product_purchases(lines.filter(~money.NO_PURCHASE.fill_null(False))))


def fit(lines: Mapping[str, Any], as_of: int, config: ChurnConfig) -> Model:
    """Learn one account's model from its lines up to the end of the day `as_of`.

    `lines` are paid and distinct, in columns customer, product, day, quantity and amount. One whose quantity or amount
    is below zero is a return.

    Raises:
        InputError: if there is no purchase.
        ConvergenceError: if the model cannot be fitted.
    """
    reader, streak = Reader(), config.repeat.orders
    bought = reader.keep(_purchases(_until(reader, lines, as_of)))
    if not count(bought):
        raise InputError(f"there is no purchase by {np.datetime64(as_of, 'D')} to learn from")
    totals = reader.keep(latest(bought, CUSTOMER, streak))
    return learn(Sample.of(bought, totals, CUSTOMER, streak), as_of, config.horizon_days)


def score(lines: Mapping[str, Any], as_of: int, model: Model, config: ChurnConfig) -> Columns:
    """The columns of churn.csv, for each customer with a purchase among `lines`, which are as for `fit`."""
    reader = Reader()
    frame = _until(reader, lines, as_of)
    bought, returned = _purchases(frame), frame.filter(money.RETURNED)
    refunds = money.refunds(returned, bought, CUSTOMER) if count(returned) else None
    totals = with_returns(latest(bought, CUSTOMER, config.repeat.orders), refunds, CUSTOMER)
    return scored(fetch(totals.sort(CUSTOMER)), as_of, model, config)
