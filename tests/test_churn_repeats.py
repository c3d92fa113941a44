"""Rows that come more than once: copies, later files' corrections, and a till's scans."""

import os

import pytest

from pricing.risk.answers import standing
from pricing.risk.config import ChurnConfig
from pricing.risk.orders import counting, read_lines, returns
from pricing.tables.frames import fetch
from pricing.tables.reader import Reader
from tests.spark import spark  # noqa: F401

HEADER = "order,customer,date,product,quantity,amount,status"
TEA, MILK = "1,ann,2026-01-01,tea,1,4,paid", "1,ann,2026-01-01,milk,1,1,paid"
BOBS = "2,bob,2026-01-01,tea,1,4,paid"
TILL = [TEA, MILK, TEA, BOBS, BOBS]


@pytest.fixture
def read(write):
    """Files are given oldest first, and named so that their names say the opposite."""

    def read(*files, header=HEADER, **options):
        for n, rows in enumerate(files):
            path = write(f"{9 - n}.csv", "\n".join([header, *rows]) + "\n")
            os.utime(path, (1e9 + n, 1e9 + n))
        config = ChurnConfig(orders=str(path.with_name("?.csv")), **options)
        return read_lines(Reader(config), config.orders, config)

    return read


def spent(lines):
    bought, totals = fetch(counting(lines, None)[0]), {}
    for customer, amount in zip(bought["customer"], bought["amount"], strict=True):
        totals[customer] = totals.get(customer, 0) + amount
    return totals


@pytest.mark.parametrize(
    ("earlier", "later", "expected"),
    [
        (["1,ann,2026-01-01,tea,3,300,paid"], ["1,ann,2026-01-01,tea,1,100,paid"], 100),
        ([TEA, MILK], [TEA], 4),  # a line was taken out
        ([TEA], [TEA, MILK], 5),
        ([TEA], [MILK], 5),  # one export, cut within an order
        ([TEA], ["1,ann,2026-01-01,tea,1,9,pending"], 4),
        ([TEA], ["1,ann,2026-01-01,tea,2,,paid"], 4),
        ([TEA], ["1,ann,2026-02-01,tea,1,9,paid"], 13),  # a standing order's next delivery
        ([TEA], ["1,ann,2026-01-01,tea,-1,-4,paid"], 4),  # a return is no version of the order
        ([",ann,2026-01-01 10:15,tea,3,300,paid"], [",ann,2026-01-01 10:15,tea,1,100,paid"], 100),
        ([",ann,2026-01-01,tea,3,300,paid"], [",ann,2026-01-01,tea,1,100,paid"], 400),  # perhaps two channels
    ],
)
def test_the_file_saved_last_gives_an_order_whole(read, earlier, later, expected):
    assert spent(read(earlier, later)) == {"ann": expected}


@pytest.mark.parametrize("numbered", [True, False])
def test_files_that_plainly_overlap_may_differ_on_all_of_an_order(read, numbered):
    def rows(*last):
        orders = [("bob", "tea", 4), ("cy", "tea", 4), last]
        return [
            f"{n if numbered else ''},{who},2026-01-01,{what},1,{x},paid" for n, (who, what, x) in enumerate(orders)
        ]

    lines = read(rows("ann", "tea", 300), rows("ann", "tea", 200), rows("ann", "milk", 100))
    assert spent(lines) == {"ann": 100, "bob": 4, "cy": 4}
    assert counting(lines, None)[1].left_out == {"repeated in the columns used": 4, "corrected by a later file": 2}


def test_a_return_is_corrected_apart_from_its_order(read):
    lines = read([TEA, "1,ann,2026-01-01,tea,-1,-4,paid"], ["1,ann,2026-01-01,tea,-1,-3,paid"])
    assert (spent(lines), fetch(returns(lines, None))["amount"].tolist()) == ({"ann": 4}, [-3])


def test_a_refusal_outlives_its_corrected_line(read):
    lines = read([f"{TEA},no"], ["1,ann,2026-01-01,tea,2,8,paid,"], header=f"{HEADER},consent")
    assert spent(lines) == {"ann": 8}
    assert fetch(standing(lines.answers, "UTC"))["consents"].tolist() == [False]


def test_shopifys_further_lines_take_the_status_and_total_of_their_own_file(read):
    header = "Name,Email,Financial Status,Total,Created at,Lineitem quantity,Lineitem name,Lineitem price"
    earlier = ["#1,a@shop.test,pending,340,2026-01-01,3,Tea,100", "#1,,,,,1,Milk,40"]
    later = ["#1,a@shop.test,paid,140,2026-01-01,1,Tea,100", "#1,,,,,1,Milk,40"]
    assert spent(read(earlier, later, header=header)) == {"a@shop.test": 140}


@pytest.mark.parametrize("files", [[TILL], [TILL + TILL], [TILL, TILL], [[TEA, *TILL], TILL]])
def test_a_tills_scans_each_count_however_often_it_is_exported(read, files):
    lines = read(*files)
    assert spent(lines) == {"ann": 9, "bob": 8}
    assert "identical_lines: once" in lines.notes[0]


@pytest.mark.parametrize(
    "rows",
    [
        [TEA, MILK, BOBS] * 2,
        [TEA, TEA, MILK, MILK, BOBS, BOBS],  # pasted together, then sorted
        [TEA, MILK, BOBS, TEA],
        [TEA, MILK, BOBS, BOBS],
        [TEA.replace("paid", "pending"), TEA, MILK, BOBS],
    ],
)
def test_copies_count_once(read, rows):
    lines = read(rows)
    assert (spent(lines), lines.notes) == ({"ann": 5, "bob": 4}, [])


def test_the_user_may_say_what_identical_lines_are(read):
    assert spent(read(TILL, identical_lines="once")) == {"ann": 5, "bob": 4}
    assert spent(read([BOBS, BOBS], identical_lines="each")) == {"bob": 8}


@pytest.mark.xdist_group("spark")
def test_spark_reads_repeats_alike(read, spark):  # noqa: F811
    assert spent(read([TEA, *TILL], TILL, engine="spark")) == {"ann": 9, "bob": 8}
