"""A fit in words."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from pricing.estimation import exposure
from pricing.estimation.config import FitConfig
from pricing.estimation.drawn import asking
from pricing.estimation.findings import NONE_SEEN, Finding
from pricing.estimation.fitting import EVIDENT, Fitted
from pricing.inputs.schema import mapping_at
from pricing.market.model import Market
from pricing.results import Block, Note, Table

_LABELS = {
    ("elasticity", "signups"): "elasticity of sign-ups",
    ("elasticity", "rejoin"): "elasticity of rejoining",
    ("elasticity", "churn"): "elasticity of churn",
    ("elasticity", "switch"): "elasticity of switching",
    ("shock",): "churn shock",
}
NOTABLE_TREND = 0.1
NOTABLE_ELASTICITY = 0.05


def plans_table(fitted: Fitted, market: Market) -> Table:
    history, rows = fitted.history, []
    for plan, name in enumerate(history.plans):
        data, churn = fitted.data["plans"][name], fitted.rates[name, "churn"]
        joins = getattr(data["new_signups"], "centre", 0)
        price = market.model.price(market.graph.prices[name]) + (
            f" per {t} {history.period}s" if (t := history.terms[plan]) > 1 else ""
        )
        rows.append(
            [name, price, f"{data['subscribers']:,.0f}", f"{joins:,.0f}", *(f"{x:.1%}" for x in churn.centre[[0, -1]])]
        )
    return Table(
        ["plan", "price", "subscribers", f"new a {history.period}", "leave after one bill", "in the long run"], rows
    )


def responses(findings: list[Finding]) -> Iterator[Block]:
    rows, untold = [], defaultdict[str, dict[str, list[str]]](lambda: defaultdict(list))
    for finding in findings:
        plan, keys = (str(finding.at[1]), finding.at[2:]) if finding.at[0] == "plans" else ("any", finding.at[1:])
        label = next((text for known, text in _LABELS.items() if known == keys), None)
        if finding.estimate and label:
            low, high = finding.estimate.interval
            remark = (
                finding.verdict
                if finding.verdict == NONE_SEEN or plan == "any"
                else "varies with tenure" * bool(finding.curve)
            )
            rows.append([plan, label, f"{finding.estimate.centre:.2f}", f"{low:.2f} to {high:.2f}", remark])
        elif label:
            untold[finding.verdict][plan].append(label)
    if rows:
        yield Table(["plan", "response", "estimate", "interval", ""], rows)
    for reason, plans in untold.items():
        labels = dict.fromkeys(label for labels in plans.values() for label in labels)
        yield Note(f"The data cannot tell the {', '.join(labels)} ({', '.join(plans)}): {reason}.")


def of_fit(fitted: Fitted, config: FitConfig) -> Iterator[str]:
    history, moves = fitted.history, fitted.moves
    yield from history.notes
    if config.stated_market_size is None:
        yield f"No market_size was given, so the model has {moves.market_size:,.0f} in its place. Put in your own."
    if config.cohorts and any("price" not in mapping_at(config.assume, "plans", name) for name in history.plans):
        yield "A retention table has no prices, so the model has 1 in their place. Put in your own."
    for plan, name in enumerate(history.plans):
        data = fitted.data["plans"][name]
        if not (moves.leaving.rows["plan"] == plan).any():
            yield f"Nobody on {name} has reached a renewal yet, so its churn is a wide guess; see rates.csv."
        if moves.is_dated and not moves.can_join[-1, plan]:
            yield f"{name} has no recent first-time sign-ups, so the model gives it none."
        if "rates_at" in data:
            yield (
                f"The price of {name} has only just changed, so its rates are those seen at {data['rates_at']:g}. "
                "Even today's price needs the responses."
            )
        if "share_paid" in data:
            yield f"Coupons and offers on {name} are taken to go on, as a share of its price (`share_paid`)."
        if old := data.get("legacy"):
            yield (
                f"{sum(x['subscribers'] for x in old):,.0f} on {name} pay an older or special price. The model "
                "keeps them at it, and lets future rises reach everyone else at once."
            )
    if moves.is_dated:
        yield from _moved_together(fitted)
        yield from _trends(fitted)
        yield from _sorted_by_price(fitted)


def _moved_together(fitted: Fitted) -> Iterator[str]:
    history = fitted.history
    moved = [
        name for name, path in zip(history.plans, exposure.list_levels(history).T, strict=True) if np.ptp(path) > 0
    ]
    crossed = {
        finding.at[3]
        for finding in fitted.findings
        if finding.at[2] == "cross_elasticity" and finding.at[4] != "switch"
    }
    if len(moved) > 1 and (tied := [name for name in moved if name not in crossed]):
        yield (
            f"The price of {', '.join(tied)} has not moved enough apart from the others to measure cross-price "
            "responses. The elasticities hold for prices that move together, as they did."
        )


def _sorted_by_price(fitted: Fitted) -> Iterator[str]:
    fit = fitted.moves.leaving
    like = {name: fit.rows[name] for name in ("age", "plan", "group")}
    moved = fit.doubt(asking(len(fit.rows["hits"]), own=1, **like), ("elasticity",))
    change = moved @ fit.rows["hits"] / max(fit.rows["hits"].sum(), 1)
    if abs(change) > NOTABLE_ELASTICITY:
        stay, side, rise = ("leave sooner", "lower", "better") if change < 0 else ("stay longer", "higher", "worse")
        yield (
            f"Those who joined at lower prices seem to {stay}, which the model leaves out. If price is the cause, the "
            f"elasticity of churn is about {abs(change):.2f} {side} in the long run, so a rise does {rise} than "
            "predicted. The intervals are wider for it."
        )


def _trends(fitted: Fitted) -> Iterator[str]:
    moves = fitted.moves
    periods = exposure.window(fitted.history)
    for label, fit in (("Churn", moves.leaving), ("The rate of first-time sign-ups", moves.joining)):
        first = np.full(moves.count, periods.start)
        then = fit.of(asking(moves.count, **moves.when(first, np.arange(moves.count))), ("trend",))
        then = then.combined(np.full((moves.count, 1), -1 / moves.count))
        if abs(then.mean[0]) > max(NOTABLE_TREND, EVIDENT * then.sd[0]):
            yield (
                f"{label} has drifted by {np.expm1(then.mean[0]):+.0%} over the history, for other reasons than "
                "price or tenure. The model holds it at its latest level."
            )
