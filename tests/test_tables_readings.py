"""Cells that can be read in two ways, or in a wrong one, and rows that look like a sheet's furniture."""

import io
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

import pricing
from pricing.tables.config import Reading, TableSource
from pricing.tables.fields import Field
from pricing.tables.reader import Reader
from tests.billing import billing_of
from tests.test_tables import CLEAN, EXPECTED, HEADER, day, read
from tests.test_tables_cells import column

YEAR = [date(2024, 1, 2) + timedelta(n) for n in range(365)]
MONTHS = [date(2022 + n // 12, n % 12 + 1, 1) for n in range(30)]


@pytest.mark.parametrize("form", ["%d-%b", "%b-%d", "%b %d", "%d %B", "%d/%m", "%m/%d", "%d.%m.", "%a %d %b %H:%M"])
def test_dates_without_a_year_are_refused(form):
    for days in (YEAR, [d for d in YEAR if 2 <= d.day <= 27], [d for d in YEAR if d.day in (1, 15)]):
        with pytest.raises(pricing.InputError, match="no year"):
            column([d.strftime(form) for d in days], "date")


def test_a_date_format_needs_a_year():
    with pytest.raises(ValidationError, match="has no year"):
        Reading(date_format="%d-%b")


@pytest.mark.parametrize(
    "cell",
    ["2024", "March", "2024 31", "32 Mar 24", "2024-13-01", "10:12:15", "202403", "1 Jan 0001", "1.71191E+09",
     "2024-03-31 17:18 5", "2024-03-31 13:00 PM", "2024-03-31 17:18 Mars/Base", "2024-03-31 17:18 ET"],
)  # fmt: skip
def test_nothing_is_filled_in_swapped_or_passed_over(cell):
    with pytest.raises(pricing.InputError, match=r"not a date|not known|no year"):
        column([cell], "instant")


@pytest.mark.parametrize("form", ["%b-%y", "%m/%d/%Y", "%d/%m/%Y", "%d.%m.%y"])
def test_years_of_months_have_one_reading(form):
    assert column([d.strftime(form) for d in MONTHS], "date") == [day(d.year, d.month, 1) for d in MONTHS]


@given(
    st.integers(10**9, 2 * 10**9),
    st.sampled_from(["Europe/Berlin", "America/New_York", "America/Argentina/Buenos_Aires", "Asia/Kolkata"]),
    st.sampled_from(["UTC", "Australia/Sydney"]),
)
def test_an_instant_is_the_same_in_a_named_zone_and_in_unix_time(seconds, place, zone):
    there = datetime.fromtimestamp(seconds, ZoneInfo(place))
    cells = [f"{seconds}.75", f"{seconds}123", f"{seconds}123.0", f"{seconds}123456", f"{seconds}123456789"]
    cells += [f"{there.isoformat()}[{place}]", there.strftime("%a %b %d %Y %H:%M:%S GMT%z (Some Time)")]
    if there.replace(fold=0).utcoffset() == there.replace(fold=1).utcoffset():  # not the hour that comes twice
        cells += [there.strftime(f"{form} {place}") for form in ("%Y-%m-%d %H:%M:%S", "%d %b %Y %I:%M:%S %p")]
    here = there.astimezone(ZoneInfo(zone)).replace(tzinfo=UTC).timestamp()
    assert column(cells, "instant", time_zone=zone) == [here] * len(cells)


def test_zones_may_differ_from_row_to_row():
    hours = {"Europe/Berlin": 15, "America/New_York": 21, "(PDT)": 24, "GMT+2": 15, "MESZ": 15, "Z": 17, "": 17}
    found = column([f"2024-03-31 17:18 {zone}" for zone in hours], "instant")
    assert found == [day(2024, 3, 31) * 86_400 + hour * 3600 + 18 * 60 for hour in hours.values()]


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["99,-", "99,--", "99,\N{EN DASH}", "99:-", "-99,-", "99-", "1.299,-"], [99, 99, 99, 99, -99, -99, 1299]),
        (["Fr. 99.\N{EN DASH}", "Fr. 1'299.-", "Fr. 9.50"], [99, 1299, 9.5]),
        (["9.990 kr.", "1.299,- kr"], [9990, 1299]),
        (["9.990 kr.", "1.200.000 kr."], [9990, 1_200_000]),
        (["Rs.499", "Rs. 1,25,000/-"], [499, 125_000]),
        (["1.250", "12"], [1.25, 12]),
        (["$1,250"], [1250]),
    ],
)
def test_amounts(cells, numbers):
    assert column(cells, "number") == numbers


@pytest.mark.parametrize("cells", [["9.990 kr."], ["$9.990"], ["9.990 €", "12 €"], ["Rp 99.000"], ["9.990", "990"]])
def test_a_point_that_may_group_thousands_needs_the_setting(cells):
    with pytest.raises(pricing.InputError, match="could be thousands or decimals"):
        column(cells, "number")
    assert column(cells, "number", decimal_mark=",")[0] in (9990, 99_000)


def test_a_padded_point_is_as_doubtful_as_a_bare_one(write):
    with pytest.raises(pricing.InputError, match="could be thousands or decimals"):
        read(write("s.csv", "price ;plan\n1.250 ;a\n"), {"price": Field("number")})


ROSTER = {"customer": Field("id"), "state": Field("text"), "score": Field("number", required=False)}
CHOICES = {"choice": Field("text"), "price": Field("number")}
PLANS = {"plan": Field("text", key=True), "price": Field("number", blank=True)}


@pytest.mark.parametrize(
    ("fields", "lines"),
    [
        (PLANS, ["Basic,5", "Plus,10", "Total Access,15"]),
        (PLANS, ["Basic,5", "Plus,10", "Total,15"]),
        (PLANS, ["Basic,5", "Free Trial,"]),
        (PLANS, ["Sum Club,5"]),
        (ROSTER, ["# 12,on,1", "Total,on,1", "Total Energies,off,2"]),
        (CHOICES, ["Basic,5", "Total Access,15"]),
        (CHOICES, ["Total,15", "Basic,5", "Total,15"]),
    ],
)
def test_real_rows_are_kept_whatever_they_are_called(write, fields, lines):
    rows = read(write("s.csv", "\n".join([",".join(fields), *lines])), fields)
    assert [row[0] for row in rows] == [line.split(",")[0] for line in lines]


@pytest.mark.parametrize(
    "footer", ["Total,20", "Grand total:,20", ",20", "Total revenue,", "# a note", "End of report"]
)
def test_footers_of_a_table_without_dates_are_dropped(write, footer):
    assert read(write("s.csv", f"choice,price\na,5\nb,15\n{footer}\n"), CHOICES) == [["a", 5], ["b", 15]]


def test_a_last_row_that_lacks_its_name_is_no_total(write):
    with pytest.raises(pricing.InputError, match=r"s.csv:4: choice: is empty"):
        read(write("s.csv", "choice,price\na,5\nb,15\n,15\n"), CHOICES)


def test_a_real_row_without_its_date_is_not_dropped_unseen(write):
    assert read(write("s.csv", CLEAN.replace("\nNA", "\nTotal café,,,,9.99\nNA"))) == EXPECTED
    with pytest.raises(pricing.InputError, match=r"s.csv:5: start_date: is empty"):
        read(write("s.csv", CLEAN + "Total Energies,pro,,,1250\n"))


def test_a_title_that_is_a_column_s_name_is_no_header(write):
    assert read(write("s.csv", "Plan\nplan,note\na,b\n"), {"plan": Field("text")}) == [["a"]]


def workbook(rows, merged=()):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    book.create_sheet("Empty")
    book.save(content)
    return content.getvalue()


def test_cells_merged_downwards_are_in_each_of_their_rows(write):
    rows = [
        ["Orders"],
        ["customer", "Order", None, None],
        [None, "date", "product", "amount"],
        ["ann", date(2024, 1, 2), "tea", 3],
        [None, None, "milk", 2],
        [None, date(2024, 2, 2), "tea", 4],
        ["bob", date(2024, 3, 2), "tea", 5],
        [],  # only makes the row above taller
        [None, date(2024, 4, 2), "tea", 6],
    ]
    path = write(
        "s.xlsx", workbook(rows, ["A1:D1", "A2:A3", "B2:D2", "A4:A6", "B4:B5", *(f"{c}7:{c}8" for c in "ABCD")])
    )
    fields = {"customer": Field("id", blank=True), "date": Field("date"), "amount": Field("number")}
    assert read(path, fields) == [
        ["ann", day(2024, 1, 2), 3],
        ["ann", day(2024, 1, 2), 2],
        ["ann", day(2024, 2, 2), 4],
        ["bob", day(2024, 3, 2), 5],
        [None, day(2024, 4, 2), 6],
    ]


def test_a_workbook_s_numbers_are_the_same_beside_text_with_decimal_commas(write):
    path = write("s.xlsx", workbook([["plan", "price"], [1.5, 1.125], [2, "1.250"], [3, "9,99 €"], [4, -0.05]]))
    assert read(path, PLANS) == [["1.5", 1.125], ["2", 1250], ["3", 9.99], ["4", -0.05]]


def test_an_error_in_a_workbook_is_no_empty_cell(write):
    path = write("s.xlsx", workbook([HEADER.strip().split(","), ["a", "pro", date(2024, 1, 2), "#REF!", 5]]))
    with pytest.raises(pricing.InputError, match=r"s.xlsx:2: end_date = #REF!: is not a date"):
        read(path)


def test_files_that_give_one_column_in_two_currencies_are_refused(write):
    def totals(*headers):
        paths = [write(f"{i}.csv", f"id,{header}\n{i},5\n") for i, header in enumerate(headers)]
        return [row["total"] for row in Reader().read(TableSource.of(paths), {"total": Field("number")}).records()]

    assert totals("Total (USD)", "Total ($)", "Total") == [5, 5, 5]
    with pytest.raises(pricing.InputError, match=r"'Total \(EUR\)' is in EUR, but in .*0\.csv it is in USD"):
        totals("Total (USD)", "Total (EUR)")


def test_a_merged_amount_counts_once_and_a_merged_price_in_every_row(write):
    path = write("o.xlsx", workbook([["product", "amount", "price"], ["tea", 6, 3], ["milk"]], ["B2:B3", "C2:C3"]))
    fields = {"product": Field("text"), "amount": Field("number", adds_up=True), "price": Field("number")}
    assert read(path, fields) == [["tea", 6, 3], ["milk", 0, 3]]


def test_a_bare_decimal_does_not_settle_a_price_with_its_currency(write):
    path, fields = write("s.csv", "price,seats\n9.990 kr.,1.0\n"), {"price": Field("number"), "seats": Field("number")}
    with pytest.raises(pricing.InputError, match="could be thousands or decimals"):
        read(path, fields)


def test_a_price_in_a_currency_without_decimals_is_not_read_as_having_them(write):
    rows = "".join(f"{n},basic,2024-01-02,2024-05-02,9.990,CLP\n" for n in range(3))
    path = str(write("s.csv", "customer,plan,start,end,price,currency\n" + rows))
    with pytest.raises(pricing.InputError, match=r"9\.990 CLP, which has no decimals"):
        billing_of(path, as_of="2024-06-01")
    assert billing_of(path, as_of="2024-06-01", decimal_mark=",").history.prices_today.tolist() == [9990]


@pytest.mark.parametrize("kind", ["id", "text"])
def test_a_spreadsheets_error_is_no_name(write, kind):
    assert read(write("s.csv", "name,n\n#1001,1\n#N/A,2\n"), {"name": Field(kind, blank=True)}) == [["#1001"], [None]]
    with pytest.raises(pricing.InputError, match=r"s.csv:3: name = #REF!: is a spreadsheet's error"):
        read(write("s.csv", "name\nann\n#REF!\n"), {"name": Field(kind)})


def test_a_percentage_is_no_amount_of_money(write):
    with pytest.raises(pricing.InputError, match="discount = 10%: is a percentage"):
        read(write("o.csv", "discount\n10%\n"), {"discount": Field("number", adds_up=True)})
