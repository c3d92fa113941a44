import subprocess
import sys
from datetime import date, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pricing
from pricing.inputs.text import encoding_of
from pricing.tables.fields import Field
from pricing.tables.numbers import amount_in, value_of
from tests.test_tables import day, read, workbook

DAYS = st.lists(st.dates(date(1975, 1, 1), date(2060, 1, 1)), min_size=1, max_size=6)
FORMS = ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%m-%d-%y", "%y/%m/%d", "%Y%m%d", "%d %b %Y", "%B %d, %Y", "%Y.%m.%d"]


def column(cells, kind, **settings):
    return [row[0] for row in read(pd.DataFrame({"x": cells}), {"x": Field(kind)}, **settings)]


@given(DAYS, st.sampled_from(FORMS))
def test_dates_are_read_rightly_or_refused_with_a_setting_that_works(days, form):
    if "%y" in form:  # a business's years, not a lifetime's
        days = [d.replace(year=2020 + 4 * (d.year % 2)) for d in days]
    cells, expected = [d.strftime(form) for d in days], [day(d.year, d.month, d.day) for d in days]
    try:
        found = column(cells, "date")
    except pricing.InputError as error:
        order = {"d": "day_first", "m": "month_first", "y": "year_first"}[form[1]]
        assert f"date_order: {order}" in str(error)
        found = column(cells, "date", date_order=order)
    assert found == expected


@given(st.integers(0, 2 * 10**9), st.integers(-48, 56), st.sampled_from(["UTC", "Europe/London", "Asia/Kolkata"]))
def test_an_instant_is_the_same_in_any_offset(seconds, quarters, zone):
    moment = datetime.fromtimestamp(seconds, timezone(timedelta(minutes=15 * quarters)))
    cells = [moment.isoformat(), moment.strftime("%Y-%m-%d %H:%M:%S %z"), moment.strftime("%d %b %Y %I:%M:%S %p %z")]
    local = moment.astimezone(ZoneInfo(zone))
    assert column(cells, "instant", time_zone=zone) == [seconds + local.utcoffset().total_seconds()] * 3


@pytest.mark.parametrize(
    ("cell", "number"),
    [("(1,250.50)", -1250.5), ("12.5-", -12.5), ("-$3", -3), ("\N{MINUS SIGN}.5", -0.5), ("63.1%", 0.631),
     ("1,25,000", 125_000), ("USD 1.5E+3", 1500), ("1 250.5 kr", 1250.5)],
)  # fmt: skip
def test_signs_shares_and_groups(cell, number):
    assert value_of(amount_in(cell), ".") == pytest.approx(number)


@pytest.mark.parametrize("cell", ["1.2.3", "12 5", "(5", "--5", "5k", "1e999", "9.99/mo", "1,25"])
def test_what_is_no_number_is_refused(cell):
    with pytest.raises(ValueError, match=r"not a number|for decimals"):
        value_of(amount_in(cell), ".")


@given(st.text(st.characters(categories=["L", "N", "P", "S"]), min_size=1))
def test_utf8_is_never_taken_for_windows_text(text):
    assert f"x,{text}".encode().decode(encoding_of(f"x,{text}".encode(), "")) == f"x,{text}"


def test_the_core_install_reads_workbooks_and_frames(write):
    script = """if True:
        import sys
        sys.modules["pyarrow"] = None
        import pandas, polars
        from pricing.tables.frames import batches
        from pricing.tables.reader import Field, Reader, TableSource
        frames = (TableSource(frame=library.DataFrame({"plan": ["café"]})) for library in (pandas, polars))
        for source in (TableSource.of(sys.argv[1]), *frames):
            reader = Reader()
            print(next(batches(reader.read(source, {"plan": Field("text")}).frame))["plan"][0] == "café")
    """
    done = subprocess.run([sys.executable, "-c", script, write("s.xlsx", workbook("a"))], capture_output=True)
    assert done.stdout.split() == [b"True"] * 3, done.stderr.decode()
