import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pricing
from pricing.tables.numbers import amount_in, mark_shown
from tests.markets import config, two_plans

CLEAN = "period,low,high\n0,10,1200.5\n1,10.99,1250\n2,9.5,1250\n"


def read(path):
    run = config(two_plans(0) | {"start": "2027-03"}, {"low": {"min": 5, "max": 15}})
    return pricing.load(run | {"compare": {"schedules": {"mine": str(path)}}}).schedules["mine"].prices.tolist()


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        "Price plan;;\n\nPeriod;LOW ;High\n0;10,00 €;1.200,50 €\n\n1;10,99 €;1.250,00 €\n2;9,5;1250\n;;\n".encode(
            "cp1252"
        ),
        'high,notes,low,period\n"$1,250",,$9.50,2\n"$1,200.50",first,$10,0\n1250,,10.99,1\n',
        "month,low,high\n2027-03,10,1200.5\n2027-04-01,10.99,1250\n2027-05,9.5,1250",
        "start_date,low,high\n3/1/2027,10,1200.5\n4/1/2027,10.99,1250\n5/1/2027,9.5,1250",
        "date;low;high\n01.05.27;9,5;1250\n01.04.27;10,99;1250\n01.03.27;10;1200,5",
        "month,low,high\nMar-27,10,1200.5\nApr-27,10.99,1250\nMay-27,9.5,1250",
        "date,low,high\n46447,10,1200.5\n46478,10.99,1250\n46508,9.5,1250",
        "period,start_date,low,high\n0.00,3/1/27,10,1200.5\n1.00,4/1/27,10.99,1250\n2.00,5/1/27,9.5,1250",
    ],
)
def test_files_as_people_save_them_read_the_same(write, content):
    assert read(write("plan.csv", content)) == [[10, 1200.5], [10.99, 1250], [9.5, 1250]]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("period,low\n0,10\n", "plan.csv:1: has no column 'high'"),
        (CLEAN.replace("10.99", ""), "plan.csv:3: low: is empty"),
        (CLEAN.replace("\n2,", "\n3,"), "plan.csv:4: period 2 is missing"),
        (CLEAN.replace("\n2,", "\n1,"), "plan.csv:4: period 1 is given twice"),
        (CLEAN.replace("9.5", "-9.5"), "plan.csv:4: low = -9.5: should be a price above zero"),
        (CLEAN.replace("9.5", "nan"), "plan.csv:4: low = nan: is not a number"),
        (CLEAN.replace("9.5", "9,5"), "plan.csv:4: has more cells than the header"),
        ("period;low;high\n0;10;1,250\n", "plan.csv:2: high = 1,250: could be thousands or decimals"),
        ("date,low,high\n01/04/2027,10,12\n", "plan.csv:2: date = 01/04/2027: could be read in more than one"),
        ("date,low,high\n3/1/2027,10,12\n4/1/2027,10,12\n6/1/2027,10,12\n", "plan.csv:4: period 2 is missing"),
        ("period,low,high\n", "no rows"),
        ("a,b\n1,2\n", "no header row"),
    ],
)
def test_a_bad_file_is_refused_by_row(write, content, expected):
    with pytest.raises(pricing.InputError) as caught:
        read(write("plan.csv", content))
    assert expected in str(caught.value)


YEN = {"price": 1200, "subscribers": 2000, "churn": 0.04, "signups": 80, "elasticity": {"signups": -1, "churn": 0.3}}
IN_YEN = {"model": {"market_size": 50_000, "start": "2027-03", "plans": {"basic": YEN}}, "discount": 0.9}


@pytest.mark.parametrize("cells", [('"1,200"', '"1,350"'), ("1.200", "1.350")])
def test_prices_are_read_as_near_today_s(write, cells):
    path = write("plan.csv", "period,basic\n0,{}\n1,{}\n".format(*cells))
    assert pricing.value(IN_YEN, path) == pricing.value(IN_YEN, {"basic": [1200, 1350]})


def test_dates_from_python_place_the_rows():
    dated = {"start_date": ["5/1/2027", "4/1/2027", "3/1/2027"], "basic": [1400, 1300, 1200]}
    assert pricing.value(IN_YEN, dated) == pricing.value(IN_YEN, {"basic": [1200, 1300, 1400]})


@given(st.integers(1, 10**10), st.sampled_from([(",", "."), (".", ","), (" ", ","), ("'", "."), ("", ".")]))
def test_amounts_with_cents_survive_any_grouping(cents, marks):
    written = f"{cents // 100:_}".replace("_", marks[0]) + f"{marks[1]}{cents % 100:02}"
    amount = amount_in(written)
    assert amount.value(mark_shown([amount])) == cents / 100


def test_dates_from_python_keep_their_own_clock_and_are_never_guessed():
    berlin = pd.to_datetime(["2027-04-01", "2027-05-01"]).tz_localize("Europe/Berlin")
    placed = pricing.value(IN_YEN, {"start_date": berlin, "basic": [1300, 1400]})
    assert placed == pricing.value(IN_YEN, {"basic": [1200, 1300, 1400]})
    with pytest.raises(pricing.InputError, match="more than one order"):
        pricing.value(IN_YEN, {"start_date": ["3/6/2027", "3/6/2028"], "basic": [1300, 1400]})
