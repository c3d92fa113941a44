"""Cohort tables as spreadsheets save them: counts are whole, and cohorts are consecutive periods."""

from datetime import date

import pytest

import pricing
from pricing.estimation.cohorts import read_cohorts
from pricing.estimation.config import FitConfig


@pytest.fixture
def history(write):
    def history(rows, separator=",", **settings):
        path = write("c.csv", "\n".join(separator.join(f'"{cell}"' for cell in row) for row in rows))
        config = FitConfig(cohorts=str(path), **settings)
        return read_cohorts(config, config.cohorts, path.parent)[0]

    return history


def subscribed(history):
    return history.today.households[history.today.age > 0].tolist()


def triangle(cohorts, counts=((1200, 1100, 1050), (1300, 1150), (1400,)), mark=""):
    rows = [[c, *(f"{n:_}".replace("_", mark) for n in row)] for c, row in zip(cohorts, counts, strict=True)]
    return [["cohort", "0", "1", "2"], *rows]


MONTHS = ["2025-01", "2025-02", "2025-03"]


@pytest.mark.parametrize("separator", ",;")
@pytest.mark.parametrize("mark", ",.")
@pytest.mark.parametrize("last", [1050, 950])
def test_counts_are_whole(history, separator, mark, last):
    rows = triangle(MONTHS, ((1200, 1100, last), (1300, 1150), (1400,)), mark)
    assert subscribed(history(rows, separator)) == [last, 1150, 1400]


def test_shares_with_three_decimals_stay_shares(history):
    for separator, cells in ((",", ["100.000", "87.125", "80.250"]), (";", ["100,000%", "87,125%", "80,250%"])):
        assert subscribed(history([["month", "basic"], *enumerate(cells)], separator)) == pytest.approx([802.5])


@pytest.mark.parametrize(
    "cohorts",
    [
        ["1/1/2025", "2/1/2025", "3/1/2025"],
        ["01/01/2025", "01/02/2025", "01/03/2025"],
        ["01/01/25", "02/01/25", "03/01/25"],
        ["01.01.25", "01.02.25", "01.03.25"],
        ["Jan-25", "Feb-25", "Mar-25"],
    ],
)
def test_cohorts_are_consecutive_months(history, cohorts):
    found = history([*triangle(cohorts), ["Average", "1300", "1125", "1050"]])
    assert found.dates == [date(2025, month, 1) for month in (1, 2, 3)] and subscribed(found) == [1050, 1150, 1400]


def test_cohorts_that_make_sense_in_both_orders_need_the_setting(history):
    with pytest.raises(pricing.InputError, match="date_order"):
        history([["cohort", "0", "1", "2"], ["1/1/2025", 9, 8, 7], ["8/1/2025", 9, 8], ["9/1/2025", 9]])


def test_a_column_of_remarks_is_no_plan(history):
    assert history([["month", "Basic", "Notes"], [0, 900, "launched 2024"], [1, 700, ""]]).plans == ["Basic"]


def test_a_plan_called_total_is_told_from_a_total_by_its_counts(history):
    rows = [["month", "Basic", "Plus", "Total"], ["0", "900", "200", "400"], ["1", "700", "150", "380"]]
    assert history(rows).plans == ["Basic", "Plus", "Total"]
    shares = [rows[0], ["0", "100", "100", "100"], ["1", "70", "80", "72"]]
    assert history(shares).plans == ["Basic", "Plus"]


def test_a_curve_from_a_round_number_of_thousands(history):
    assert subscribed(history([["month", "basic"], [0, "10.000"], [1, "8.690"], [2, "7.430"]])) == [7430]
