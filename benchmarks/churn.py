"""Churn risk against BG/NBD, Pareto/NBD and scikit-learn for accuracy, and against `lifetimes` for speed."""

import io
import sys
from contextlib import redirect_stdout
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd

import pricing
from benchmarks import churn_peers
from benchmarks.churn_shops import SHOPS, Shop
from benchmarks.measure import print_table, process, timed, with_memory
from pricing.risk.backtest import auc
from pricing.risk.config import BANDS
from pricing.risk.findings import mean_of

DATA = Path(__file__).parents[2] / "shared/data"
PUBLIC = {
    "cdnow": ("cdnow.csv", "customer_id", "date", ["1997-08-31", "1997-12-31", "1998-03-31"]),
    "grocery_elog": ("groceryElog.csv", "cust", "date", ["2006-09-30", "2007-03-31", "2007-09-30"]),
    "online_retail": ("online_retail.csv.gz", "CustomerID", "InvoiceDate", ["2011-04-30", "2011-06-30", "2011-09-09"]),
}
HORIZONS = (30, 60, 90, 150)


def _with_days(orders):
    return orders.assign(day=pd.to_datetime(orders.date).to_numpy("datetime64[D]").astype(int))


def public(name):
    """Purchases with only a customer and a date, so that every method knows the same."""
    file, customer, date, _ = PUBLIC[name]
    rows = pd.read_csv(DATA / name / file, dtype={customer: str}).dropna(subset=customer)
    rows = rows[rows.Quantity > 0] if "Quantity" in rows else rows
    return _with_days(rows[[customer, date]].set_axis(["customer", "date"], axis=1))


def ours(days, cut, horizons):
    orders = days.assign(date=days.day.to_numpy().astype("datetime64[D]"))[["customer", "date"]]
    options = {"orders": orders, "as_of": str(np.datetime64(int(cut), "D")), "backtests": 0}
    return [pricing.churn(**options, horizon_days=horizon).customers.risk.to_numpy() for horizon in horizons]


def judged(orders, cut, horizons, methods):
    """A record for each method and each horizon that the data covers."""
    days = orders[["customer", "day"]].astype({"customer": str}).drop_duplicates().sort_values(["customer", "day"])
    past, horizons = days[days.day <= cut], [h for h in horizons if cut + h <= days.day.max()]
    records = []
    for name, method in methods.items():
        with redirect_stdout(io.StringIO()):
            risks = method(past, cut, horizons)
        for horizon, risk in zip(horizons, risks, strict=True):
            back = days.customer[days.day.between(cut + 1, cut + horizon)]
            gone = ~past.customer.drop_duplicates().isin(back).to_numpy()
            found = {} if risk is None else {"auc": auc(gone, risk), "brier": np.mean((risk - gone) ** 2)}
            records.append({"method": name, "cut": cut, "horizon": horizon, **found})
    return records


def _compared(title, cases, methods):
    """Means over the cases that every method could score."""
    rows = pd.DataFrame(
        {"shop": name} | record
        for name, orders, cuts, horizons in cases
        for cut in cuts
        for record in judged(orders, cut, horizons, methods)
    )
    rows = rows.groupby(["shop", "cut", "horizon"]).filter(lambda case: case.auc.notna().all())
    means = rows.groupby(["shop", "method"], sort=False)[["auc", "brier"]].mean()
    groups = [(name, (rows.shop == name).sum(), means.loc[name]) for name in rows.shop.unique()]
    groups.append(("mean", len(rows), means.groupby("method").mean()))
    table = (
        [name, n // len(methods), *(f"{found.auc[m]:.4f} / {found.brier[m]:.4f}" for m in methods)]
        for name, n, found in groups
    )
    print_table(f"{title}: AUC / Brier score", ["shop", "cases", *methods], table)


def accuracy(folder):
    if DATA.is_dir():
        cuts = {name: np.array(each[-1], "datetime64[D]").astype(int) for name, each in PUBLIC.items()}
        cases = ((name, public(name), cuts[name], HORIZONS) for name in PUBLIC)
        _compared("Public order histories", cases, {"risk": ours} | churn_peers.PEERS)


def _outcomes(name, **options):
    result = pricing.churn(**options, pairs="none")
    now = result.customers.band.value_counts()
    for band in BANDS:
        tested = result.bands[result.bands.band == band].to_dict("records")
        tested = [{key: None if pd.isna(value) else value for key, value in row.items()} for row in tested]
        shares = [mean_of(tested, key, "windows_ended") for key in ("lapse", "lapsed")]
        shares += [mean_of(tested, key, "customers") for key in ("risk", "no_order")]
        yield [name, band, f"{now.get(band, 0):,}", *("-" if share is None else f"{share:.2f}" for share in shares)]


def bands(folder):
    """The product's own backtest of its bands, on each export as it stands."""
    if DATA.is_dir():
        rows = (row for name, (file, *_) in PUBLIC.items() for row in _outcomes(name, orders=str(DATA / name / file)))
        headings = ["shop", "band", "customers now", "lapse", "lapsed", "risk", "no order in the horizon"]
        print_table("Bands, and what became of their customers at past cut-offs", headings, rows)


def simulated(folder):
    def case(name, shop):
        orders = _with_days(shop.orders(seed=7))
        return name, orders, [orders.day.min() + int(shop.days * share) for share in (0.55, 0.8)], (21, 60)

    peers = {name: peer for name, peer in churn_peers.PEERS.items() if name != "Pareto/NBD"}
    _compared("Simulated shops", (case(*each) for each in SHOPS.items()), {"risk": ours} | peers)


def _config(folder, millions, products=False):
    """Copies of one shop under other ids, with about seven lines to a customer."""
    path = folder / f"orders_{millions}_{products}.csv"
    orders = Shop(customers=150_000, shapes=(1, 4, 12), packs=3, spread=0.7).orders()[:1_000_000]
    if products:
        orders["product"] = (orders.customer + np.random.default_rng(0).integers(0, 3, len(orders))) % 50
    columns = "orders.* REPLACE (format('C{}-{}', range, customer) AS customer, date::DATE AS date)"
    duckdb.sql(f"SELECT {columns} FROM orders, range({millions})").write_csv(str(path))
    path.with_suffix(".yaml").write_text(f"churn: {{orders: {path.name}, horizon_days: 90}}")
    return path.with_suffix(".yaml")


def speed(folder):
    config, out = _config(folder, 1), folder / "out"
    orders, command = config.with_suffix(".csv"), (sys.executable, "-m", "pricing", "run")
    peer_process, _ = timed(lambda: process(sys.executable, "-m", "benchmarks.churn_peers", orders, folder / "peer"), 3)
    peer_call, _ = timed(lambda: churn_peers.file_to_scores(orders, folder / "peer"), 3)

    plain_call, _ = timed(lambda: churn_peers.file_to_scores(orders, folder / "peer", grouped=False))

    def run(config, *more):
        return process(*command, config, "--out", out, *more, PRICING_CACHE_DIR=str(folder / "churn-kernels"))

    lean, with_products = {"churn.backtests": 0}, _config(folder, 1, products=True)
    jobs = [
        ("`pricing run`, first ever (compiles)", peer_process, lambda: run(config), 1),
        ("`pricing run`, repeated", peer_process, lambda: run(config), 3),
        ("`pricing run`, repeated, with product pairs too", peer_process, lambda: run(with_products), 1),
        ("`pricing.run`, in a warm process", peer_call, lambda: pricing.run(config, out), 3),
        ("the same, where `lifetimes` fits a row for each customer", plain_call, lambda: pricing.run(config, out), 3),
        (
            "`pricing.run`, in a warm process, `backtests: 0`",
            peer_call,
            lambda: pricing.run(config, out, overrides=lean),
            3,
        ),
    ]
    pricing.run(Path(__file__).parents[1] / "configs/shop.yaml")  # loads the kernels
    rows = ((name, timed(job, repeats)[0], peer) for name, peer, job, repeats in jobs)
    table = ([name, f"{seconds:.2f}", f"{peer:.2f}", f"{peer / seconds:.2f}x"] for name, seconds, peer in rows)
    print_table("From a million order lines to scores", ["run", "seconds", "lifetimes", "speed-up"], table)


def scale(folder):
    def row(millions):
        command = (sys.executable, "-m", "pricing", "run", _config(folder, millions), "--out", folder / "out")
        seconds, (_, megabytes) = timed(lambda: with_memory(*command))
        return f"{millions} million", f"{seconds:.1f}", f"{seconds / millions:.1f}", f"{megabytes:,.0f}"

    pricing.run(Path(__file__).parents[1] / "configs/shop.yaml")  # saves the kernels
    print_table("Larger exports", ["order lines", "seconds", "per million", "peak MB"], map(row, (1, 4, 20)))


PARTS = (accuracy, bands, simulated, speed, scale)
