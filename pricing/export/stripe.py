"""Request bodies for Stripe's Prices and Subscription Schedules. Nothing here calls Stripe."""

import datetime as dt
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

import numpy as np

from pricing.errors import Fault, InputError
from pricing.export.config import StripeConfig
from pricing.market.model import Market
from pricing.market.schedule import Schedule

MAX_PHASES = 10
MAX_AMOUNT = 99_999_999
MAX_LOOKUP_KEY = 200
MAX_YEARS_BETWEEN_BILLS = 3
_DECIMALS = dict.fromkeys("BIF CLP DJF GNF JPY KMF KRW MGA PYG RWF VND VUV XAF XOF XPF".split(), 0)  # noqa: SIM905
_DECIMALS |= dict.fromkeys(("BHD", "JOD", "KWD", "OMR", "TND"), 3)


def _refuse(message: str) -> InputError:
    return InputError([Fault(("export", "stripe"), message)])


def minor_units(amount: float, currency: str) -> int:
    """Through the decimal digits, because 19.99 * 100 is 1998.99... in floating point."""
    units = Decimal(repr(amount)).scaleb(_DECIMALS.get(currency, 2))
    if units != int(units):
        raise _refuse(
            f"{amount} {currency} is not a whole number of Stripe's minor units; use a menu of prices that are"
        )
    if units > MAX_AMOUNT:
        raise _refuse(
            f"{amount:,} {currency} is above Stripe's limit of {MAX_AMOUNT:,} minor units; lower the price's max"
        )
    return int(units)


class StripeBodies:
    """For a schedule as charged, with prices already in whole units."""

    def __init__(self, market: Market, config: StripeConfig, charged: Schedule) -> None:
        self.market, self.model, self.config, self.charged = market, market.model, config, charged
        self.currency = str(self.model.currency)

    def _interval(self, name: str) -> dict[str, Any]:
        term = self.market.graph.terms.get(name, 1)
        if term > MAX_YEARS_BETWEEN_BILLS * self.model.periods_a_year:
            raise _refuse(
                f"{name} is billed less often than every {MAX_YEARS_BETWEEN_BILLS} years, which is Stripe's limit"
            )
        if self.model.period == "week":
            return {"interval": "week", "interval_count": term}
        months = term * 12 // self.model.periods_a_year
        unit, count = ("month", months) if months % 12 else ("year", months // 12)
        return {"interval": unit, "interval_count": count}

    def _price_data(self, name: str, amount: float) -> dict[str, Any]:
        plan = dict(self.market.graph.offers).get(name, name)
        return {
            "currency": self.currency.lower(),
            "product": self.config.products.get(name) or self.config.products.get(plan) or f"PRODUCT_ID_OF_{plan}",
            "unit_amount": minor_units(amount, self.currency),
            "recurring": self._interval(name),
        }

    def prices(self) -> Iterator[dict[str, Any]]:
        """A Price's amount is fixed, so there is one for each amount that is ever charged."""
        for name, amounts in zip(self.market.prices, self.charged.prices.T.tolist(), strict=True):
            for amount in dict.fromkeys(amounts):
                body = self._price_data(name, amount)
                body["lookup_key"] = f"{name}_{body['currency']}_{body['unit_amount']}"
                if len(body["lookup_key"]) > MAX_LOOKUP_KEY:
                    raise _refuse(
                        f"'{name[:30]}...' is too long for a lookup key of {MAX_LOOKUP_KEY} characters; rename it"
                    )
                yield body

    def subscription_schedules(self) -> dict[str, dict[str, Any]]:
        """A new subscription from period 0, for each list price whose changes reach subscribers."""
        reach = getattr(self.model, "rises_reach_subscribers", 0)
        if reach == "never":
            return {}
        if self.charged.cycle > 1:
            raise _refuse(
                f"prices change for ever, and Stripe allows {MAX_PHASES} phases; set plan_periods, or export.periods"
            )
        path = self.charged.delayed(reach, self.market.today).first(len(self.charged) + 2 * reach)
        billed = np.lib.stride_tricks.sliding_window_view(path, reach + 1, axis=0).min(axis=-1)
        offers = dict(self.market.graph.offers)
        return {
            name: self._schedule(name, billed[:, k].tolist())
            for k, name in enumerate(self.market.prices)
            if name not in offers and (billed[:, k] != self.market.today[k]).any()
        }

    def _schedule(self, name: str, amounts: list[float]) -> dict[str, Any]:
        starts = [t for t, amount in enumerate(amounts) if t == 0 or amount != amounts[t - 1]]
        if len(starts) > MAX_PHASES:
            remedy = f"set max_changes to {MAX_PHASES - 1}, or export.periods to {starts[MAX_PHASES]}"
            raise _refuse(f"{name} needs {len(starts)} phases, and Stripe allows {MAX_PHASES}; {remedy}")
        phases = [
            {
                "items": [{"price_data": self._price_data(name, amounts[start]), "quantity": 1}],
                "proration_behavior": "none",
                # Once the last phase ends the subscription is released, and keeps its price.
                **({"duration": self._interval(name)} if end is None else {"end_date": self._timestamp(end)}),
            }
            for start, end in zip(starts, [*starts[1:], None], strict=True)
        ]
        return {
            "customer": "CUSTOMER_ID",
            "start_date": self._timestamp(0),
            "end_behavior": "release",
            "phases": phases,
        }

    def _timestamp(self, period: int) -> int:
        return int(dt.datetime.fromisoformat(f"{self.model.date(period)}T00:00Z").timestamp())
