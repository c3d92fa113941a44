"""Other ways to find the chance of no order in a window. Each takes distinct (customer, day) rows up to the cut-off."""

import sys
import warnings

import numpy as np
import pandas as pd


def _summary(days, cut):
    each = days.groupby("customer").day.agg(["size", "min", "max"])
    return pd.DataFrame({"x": each["size"] - 1, "t": each["max"] - each["min"], "T": cut - each["min"]}).astype(float)


def _fitted(fitter, rows):
    """With the least penalty at which `lifetimes` converges."""
    from lifetimes.utils import ConvergenceError

    grouped = rows.value_counts().reset_index()
    for penalty in (0, 1e-4, 1e-3, 1e-2, 0.1):
        try:
            with warnings.catch_warnings(action="ignore"):
                return fitter(penalty).fit(grouped.x, grouped.t, grouped["T"], weights=grouped["count"].to_numpy())
        except (ConvergenceError, ValueError):
            continue
    raise ConvergenceError


def bg_nbd_risk(model, x, t, age, horizon):
    r, alpha = model.params_[["r", "alpha"]]
    with np.errstate(over="ignore"):
        alive = model.conditional_probability_alive(x, t, age)
    return 1 - alive * (1 - ((alpha + age) / (alpha + age + horizon)) ** (r + x))


def bg_nbd(days, cut, horizons):
    from lifetimes import BetaGeoFitter

    rows = _summary(days, cut)
    model = _fitted(BetaGeoFitter, rows)
    return [bg_nbd_risk(model, *rows.to_numpy().T, horizon) for horizon in horizons]


def pareto_nbd(days, cut, horizons):
    from lifetimes import ParetoNBDFitter

    np.random.seed(0)  # noqa: NPY002  (it draws its starting point from there)
    rows = _summary(days, cut)
    model = _fitted(ParetoNBDFitter, rows)
    (r, alpha, s, beta), (x, t, age) = model.params_[["r", "alpha", "s", "beta"]], rows.to_numpy().T
    with np.errstate(all="ignore"):
        alive = np.nan_to_num(model.conditional_probability_alive(x, t, age))

    def returns(horizon):
        """The chance that a live customer's next order comes within the window, and before they leave."""
        edges = horizon * np.linspace(0, 1, 65)[:, None] ** 2
        waiting = (1 + edges / (alpha + age)) ** -(r + x)
        return (-np.diff(waiting, axis=0) * (1 + (edges[1:] + edges[:-1]) / 2 / (beta + age)) ** -s).sum(0)

    return [1 - alive * returns(horizon) for horizon in horizons]


def _gap_features(days, cut):
    days = days[days.day <= cut]
    rows = _summary(days, cut)
    gaps = days.groupby("customer").day.diff().groupby(days.customer).agg(["mean", "std", "min", "max", "last"])
    rows = rows.assign(silence=rows["T"] - rows.t, once=rows.x == 0).join(gaps)
    recent = {f"in_{n}": (days.day > cut - n).groupby(days.customer).sum() for n in (30, 90, 180)}
    return np.log1p(rows.assign(late=rows.silence / rows["mean"], **recent).astype(float).fillna(0))


def _supervised(model, days, cut, horizon):
    """Trained at three earlier cut-offs. None where history has no room for one."""
    cuts = [c for c in cut - horizon - np.arange(3) * 30 if c > days.day.min() + 14]
    if not cuts:
        return None
    rows = [_gap_features(days, c) for c in cuts]
    back = [days.customer[days.day.between(c + 1, c + horizon)] for c in cuts]
    gone = np.concatenate([~each.index.isin(returned) for each, returned in zip(rows, back, strict=True)])
    return model.fit(pd.concat(rows), gone).predict_proba(_gap_features(days, cut))[:, 1]


def logistic(days, cut, horizons):
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    model = make_pipeline(StandardScaler(), LogisticRegression(max_iter=500))
    return [_supervised(model, days, cut, horizon) for horizon in horizons]


def boosted_trees(days, cut, horizons):
    from sklearn.ensemble import HistGradientBoostingClassifier

    model = HistGradientBoostingClassifier(max_depth=4, learning_rate=0.06, min_samples_leaf=40, random_state=0)
    return [_supervised(model, days, cut, horizon) for horizon in horizons]


PEERS = {"BG/NBD": bg_nbd, "Pareto/NBD": pareto_nbd, "logistic": logistic, "boosted trees": boosted_trees}


def file_to_scores(orders, out, grouped=True):
    """`lifetimes` at its quickest: only the two columns that it needs, and equal customers fitted as one."""
    from lifetimes import BetaGeoFitter
    from lifetimes.utils import summary_data_from_transaction_data

    rows = pd.read_csv(orders, usecols=["customer", "date"], parse_dates=["date"])
    rows = summary_data_from_transaction_data(rows, "customer", "date").set_axis(["x", "t", "T"], axis=1)
    model = _fitted(BetaGeoFitter, rows) if grouped else BetaGeoFitter().fit(rows.x, rows.t, rows["T"])
    bg_nbd_risk(model, rows.x, rows.t, rows["T"], 90).to_csv(out)


if __name__ == "__main__":
    file_to_scores(*sys.argv[1:])
