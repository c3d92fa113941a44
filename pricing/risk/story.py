"""The `churn` section in words and charts."""

from collections.abc import Iterator
from typing import Any

from pricing.results import Block, Chart, Heading, Note, Table
from pricing.risk.config import BANDS, ChurnConfig
from pricing.risk.findings import EVERYONE, REPEATED, Account, iso, mean_of
from pricing.risk.money import MONEY
from pricing.tables.fields import listed
from pricing.tables.frames import Tally

STALE_DAYS = 7
FEW_REPEAT_ORDERS = 100
MOST_TOLD = 3  # accounts
_SCORES = {"risk": "risk", "paper_formula": "the paper's formula", "recency": "days since the last order"}


def notes(account: Account) -> Iterator[str]:
    model = account.model
    if (quiet := model.as_of - account.last_order) > STALE_DAYS:
        yield (
            f"The last order is on {iso(account.last_order)}, {quiet} days before as_of. "
            "If the export ends then, set as_of to that day: as it is, everyone has been silent since."
        )
    if account.repeat_orders < FEW_REPEAT_ORDERS:
        yield f"There are only {account.repeat_orders} repeat orders, so scores rest partly on assumptions."
    if not model.cut_offs:
        yield (
            f"History is too short for a horizon of {model.horizon_days} days: no past cut-off has a whole horizon "
            "after it. Risk comes from the purchase process alone, untested; a shorter horizon_days can be tested."
        )
    elif account.untested:
        yield f"History is too short to backtest a horizon of {model.horizon_days} days; a shorter one can be tested."
    if left_out := account.counts["pairs left out"]:
        yield f"{left_out:,} customer-product pairs bought only once are left out; see `pairs`."


def summary(account: Account) -> dict[str, Any]:
    return {
        "account": account.name or None,
        "horizon_days": account.model.horizon_days,
        "reorder_cycle_days": account.model.cycle_days,
        "customers": account.customers,
        "customers_learnt_from": account.sampled,
        "expected_to_order_nothing": round(account.expected_silent, 1),
        "bands": account.bands,
        "revenue_at_risk": {band: round(amount, 2) for band, amount in account.revenue_at_risk.items()},
        "pairs": account.counts["pairs"],
        "contacts": account.counts["contacts"],
        "contacts_without_consent": account.counts["withheld"],
        "calibrated_at": list(map(iso, account.model.cut_offs)),
        "campaign_test": account.campaign_test,
        "notes": list(notes(account)),
    }


def _scores(account: Account, has: dict[str, str]) -> Iterator[Block]:
    cycle = f" Repeat buyers typically order every {account.model.cycle_days} days." if account.repeat_orders else ""
    yield (
        f"Of {account.customers:,} customers, about {account.expected_silent:,.0f} will order nothing in the next "
        f"{account.model.horizon_days} days.{cycle}"
    )
    shown = 3 if MONEY & has.keys() else 2
    rows = [[band, f"{n:,}", f"{account.revenue_at_risk[band]:,.0f}"][:shown] for band, n in account.bands.items()]
    yield "Bands follow `lapse`: the chance that a customer lets two more of their own usual gaps pass with no order."
    yield Table(["band", "customers", "revenue at risk"][:shown], rows)
    consent = (
        f"without {account.counts['withheld']:,} who have not consented"
        if "consent" in has
        else "unchecked for consent, as no column gives it"
    )
    yield f"churn_contacts.csv lists {account.counts['contacts']:,} to remind or win back, {consent}."


def _outcomes(account: Account) -> Table:
    tested, rows = account.tables["bands"], []
    totals = [name for name in ("revenue_at_risk", "revenue_lost") if name in tested[0]]
    for band in BANDS:
        if of_band := [row for row in tested if row["band"] == band]:
            shares = [mean_of(of_band, name, "windows_ended") for name in ("lapse", "lapsed")]
            shares.append(mean_of(of_band, "no_order", "customers"))
            customers, *revenue = (f"{sum(row[name] for row in of_band):,.0f}" for name in ("customers", *totals))
            rows.append([band, customers, *("-" if share is None else f"{share:.0%}" for share in shares), *revenue])
    headings = ["band", "customers", "lapse", "lapsed", f"no order in {account.model.horizon_days} days"]
    return Table(headings + [name.replace("_", " ") for name in totals], rows)


def _tests(account: Account) -> Iterator[Block]:
    if tested := account.tables["backtest"]:
        cuts = sorted({row["cut_off"] for row in tested})
        sampled = f", on a sample of {account.sampled:,} customers" * (account.sampled < account.customers)
        yield f"Backtest at {', '.join(cuts)}{sampled} (a higher AUC and a lower Brier score are better):"
        rows = []
        for score, label in _SCORES.items():
            found = (
                mean_of(tested, key, "customers", score=score, among=among)
                for among in (EVERYONE, REPEATED)
                for key in ("auc", "brier")
            )
            rows.append([label, *("-" if x is None else f"{x:.3f}" for x in found)])
        yield Table(["score", "AUC", "Brier", "AUC, 2+ orders", "Brier, 2+ orders"], rows)
    if account.tables["bands"]:
        yield "What became of the customers in each band at those cut-offs:"
        yield _outcomes(account)
    if dates := account.tables["dates"]:
        ours, fixed = (mean_of(dates, "mae_days", "orders", method=method) for method in ("next_order", "fixed delay"))
        yield f"Next-order dates missed by {ours:.1f} days on average, and a fixed delay by {fixed:.1f}."
    if test := account.campaign_test:
        yield (
            f"To find a change of {test['lift']:.0%} in a conversion of {test['baseline']:.0%}, a campaign test needs "
            f"{test['per_group']:,} repeat customers in each of two groups ({test['method']})."
        )


def told(
    accounts: list[Account], tally: Tally, has: dict[str, str], unused: list[str], config: ChurnConfig
) -> Iterator[Block]:
    yield Heading(f"Churn risk on {iso(accounts[0].model.as_of)}")
    yield f"{tally} Days are cut in {config.time_zone}."
    if guessed := [f"{name} = {header}" for name, header in has.items() if name not in (header, *config.columns)]:
        yield f"Columns found: {', '.join(guessed)}."
    if unused:
        example = "" if has.keys() & MONEY else ", as in `columns: {amount: HEADER}` for revenue at risk"
        yield f"Columns not used: {listed(unused, 6)}. To use one, name it under `columns`{example}."
    if len(accounts) > MOST_TOLD:
        rows = [
            [a.name, f"{a.customers:,}", str(a.model.horizon_days), *(f"{n:,}" for n in a.bands.values())]
            for a in accounts
        ]
        yield Table(["account", "customers", "horizon, days", *accounts[0].bands], rows)
        yield from (Note(f"{account.name}: {note}") for account in accounts for note in notes(account))
        return
    for account in accounts:
        if "account" in has:
            yield Heading(f"Account {account.name or '(none given)'}")
        yield from _scores(account, has)
        yield from _tests(account)
        yield from map(Note, notes(account))


def charts(accounts: list[Account]) -> Iterator[Chart]:
    for account in accounts[:MOST_TOLD]:
        of = f" ({account.name})" * bool(account.name)
        counts = Table(["band", "customers"], [[band, n] for band, n in account.bands.items()])
        yield Chart(f"Customers by band{of}", "bar", "count", counts, "band", "customers")
        if rows := [row for row in account.tables["calibration"] if row["score"] in _SCORES]:
            points = Table.of(rows, ["score", "predicted", "no_order"])
            title = f"Share who ordered nothing, against the score at past cut-offs{of}"
            yield Chart(title, "point", "share", points, "predicted", "no_order", "score")
        if rows := [row for row in account.tables["conversion"] if row["score"] == "lapse"]:
            title = f"Repeat customers who ordered within {rows[0]['window_days']} days{of}"
            yield Chart(title, "bar", "share", Table.of(rows, ["band", "conversion"]), "band", "conversion")
