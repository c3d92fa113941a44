"""The paper's own studies, on the user's data: definitions of a repeat customer, and conversion by band."""

from collections.abc import Iterator

import numpy as np

from pricing.risk.config import BANDS, CampaignTest, ChurnConfig
from pricing.risk.features import NEVER, Sample, on_day, stacked
from pricing.risk.findings import Row, iso, mean_of
from pricing.risk.model import LEAST_HISTORY, learn, reorder_cycle
from pricing.risk.paper import durations, is_repeat, printed_score, sample_size
from pricing.risk.scores import band_of
from pricing.tables.frames import take

TEST_DAYS = 30
LEAST_GAPS = 20  # to learn from, and to test on
PAPER_BANDS = ("[0, 0.5]", "(0.5, 0.7]", "(0.7, 1)", "1")


def definitions(sample: Sample, config: ChurnConfig) -> Iterator[Row]:
    """For each, a regression of the next gap on the consumption durations, tested on the last third of orders."""
    rows = on_day(sample.states, sample.states["day"])
    gap, seen = rows["next"] - rows["day"], rows["next"] < NEVER
    design = np.column_stack([np.ones(len(gap)), *(days * rows["units"] for days in durations(rows).values())])
    split = np.quantile(rows["day"][seen], 2 / 3) if seen.any() else 0
    for definition in dict.fromkeys([config.repeat, *config.definitions]):
        start = np.where(rows["orders"] >= definition.orders, np.roll(rows["day"], definition.orders - 1), -NEVER)
        meets = is_repeat(rows | {"streak_from": start}, definition)
        early, late = meets & (rows["next"] <= split), meets & seen & (rows["day"] > split)
        row = dict(definition) | {
            "in_use": definition == config.repeat,
            "tested": late.sum(),
            "mae_days": None,
            "r2": None,
        }
        if min(early.sum(), late.sum()) >= LEAST_GAPS:
            miss = design[late] @ np.linalg.lstsq(design[early], gap[early])[0] - gap[late]
            spread = gap[late].var()
            row |= {"mae_days": np.abs(miss).mean(), "r2": 1 - np.mean(miss**2) / spread if spread else None}
        yield row


def conversion(sample: Sample, as_of: int, horizon: int, config: ChurnConfig) -> Iterator[Row]:
    """Each day for a month, repeat customers are put in bands, and convert if they order within their typical cycle."""
    seen = sample.last_order(as_of)
    now = sample.at(seen)
    repeating = is_repeat(now, config.repeat)
    window = reorder_cycle(take(now, repeating) if repeating.any() else now)
    days = range(max(seen - window - TEST_DAYS + 1, sample.opening(seen) + LEAST_HISTORY), seen - window + 1)
    if not days:
        return
    daily = [sample.at(day, in_order=False) for day in days]
    rows = stacked([take(each, is_repeat(each, config.repeat)) for each in daily])
    converted = rows["next"] <= rows["day"] + rows["silence"] + window
    found = learn(sample, days[0], horizon).predict(rows, ("lapse", "lapse_days"))
    printed = printed_score(rows)[0]
    banded = {
        "lapse": (BANDS, band_of(found, rows["silence"], config.bands)),
        "paper_formula": (PAPER_BANDS, np.searchsorted([0.5, 0.7], printed) + (printed >= 1)),
    }
    for score, (names, band) in banded.items():
        for i in np.unique(band):
            yield {
                "score": score,
                "band": names[i],
                "from": iso(days[0]),
                "to": iso(days[-1]),
                "window_days": window,
                "buyers": len(np.unique(rows["buyer"][band == i])),
                "buyer_days": (band == i).sum(),
                "conversion": converted[band == i].mean(),
            }


def campaign_test(conversions: list[Row], test: CampaignTest) -> Row | None:
    """None where there is no baseline to start from."""
    baseline = test.baseline or mean_of(conversions, "conversion", "buyer_days", score="lapse")
    if not baseline or baseline == 1:
        return None
    method = "two-sided z-test of two proportions, with a fixed sample"
    return dict(test) | {"baseline": baseline, "method": method, "per_group": sample_size(baseline, test)}
