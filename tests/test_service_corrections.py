"""Later versions of an order, by file and by message."""

import os
from itertools import permutations

import pytest

from tests.service_shop import Shop, order

pytestmark = pytest.mark.xdist_group("service")
HEADER = "order,customer,date,product,quantity,amount,status\n"


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path, {"leave_out": {"product": ["postage"]}})


@pytest.fixture
def export(write):
    """Each is saved an hour after the one before."""

    def export(*rows, header=HEADER):
        paths.append(path := write(f"export{len(paths)}.csv", header + "".join(f"{row}\n" for row in rows)))
        os.utime(path, (saved := 1_750_000_000 + 3600 * len(paths), saved))
        return path

    paths = []
    return export


def bought(shop, customer="ann", *options):
    orders = shop.held(customer, *options)["orders"]
    return [(row["date"], line["product"], line["amount"]) for row in orders for line in row["products"]]


def test_the_export_that_was_saved_last_stands_in_every_order_of_loading(shop, export):
    files = [export(f"1,ann,2025-01-0{day},tea,1,{amount},paid") for day, amount in ((1, 300), (2, 100), (1, 300))]
    for n, arrival in enumerate(permutations(files)):
        for path in arrival:
            shop("load", path, "--account", n)
        assert bought(shop, "ann", "--account", n) == [("2025-01-01", "tea", 300)]
    assert "new or changed: 1" not in shop("load", files[0], "--account", 0)
    assert "later or fuller version): 1" in shop("load", files[1], "--account", 0)


def test_files_loaded_together_correct_each_other_and_may_share_an_order(shop, export):
    first = export("1,ann,2025-01-01,tea,3,300,paid", "2,ann,2025-01-02,tea,1,5,paid", "2,ann,2025-01-02,tea,2,9,paid")
    later = export("1,ann,2025-01-01,tea,1,100,paid", "2,ann,2025-01-02,milk,1,2,paid", "3,,2025-01-02,tea,1,1,paid")
    assert "Rows read: 6" in shop("load", later, first)
    assert [(product, amount) for _, product, amount in bought(shop)] == [
        ("tea", 100),
        ("milk", 2),
        ("tea", 5),
        ("tea", 9),
    ]


def test_an_export_corrects_a_message_and_a_repeat_of_the_message_does_not_undo_that(shop, export):
    message = order(1, date="2025-01-01", products=["tea"], total=300)
    shop.take(message)
    assert "new or changed: 1" in shop("load", export("1,ann,2025-01-01,tea,1,100,paid"))
    shop.take(message)
    assert bought(shop) == [("2025-01-01", "tea", 100)]
    shop.take(message | {"total": 50, "updated": "2026-01-01T09:00:00Z"})
    assert bought(shop) == [("2025-01-01", "tea", 50)]


def test_an_export_without_amounts_wipes_out_none(shop, export):
    shop("load", export("1,ann,2025-01-01,tea,1,100,paid"))
    assert "fuller version): 1" in shop("load", export("1,ann,2025-01-01,tea", header="order,customer,date,product\n"))
    assert bought(shop) == [("2025-01-01", "tea", 100)]


@pytest.mark.parametrize(
    "nothing",
    [
        {"products": []},
        {"total": 0},
        {"products": [], "total": 0},
        {"products": [{"product": "tea", "quantity": 0}]},
        {"products": ["postage"], "total": 4},
    ],
)
def test_a_revision_may_leave_nothing_and_a_later_one_put_something_back(shop, nothing):
    first, emptied = {"products": ["tea"], "total": 9}, {"revision": 1, **nothing}
    for n, arrival in enumerate(permutations([first, emptied])):
        shop.take(*(order(1, n, **version) for version in arrival * 2))
        assert bought(shop, n) == []
    account = shop.status()["accounts"]["default"]
    assert (account["customers"], account["orders"]["paid"], account["last_order"]) == (0, 0, None)
    shop.take(order(1, 0, revision=2, products=["milk"], total=2))
    assert bought(shop, 0) == [("2026-01-01", "milk", 2)]


@pytest.mark.parametrize("row", ["tea,0,0,paid", "postage,1,4,paid", "tea,1,9,refunded"])
def test_a_later_export_may_leave_nothing_of_an_order_of_several_days(shop, export, row):
    shop("load", export("1,ann,2025-01-01,tea,1,9,paid", "1,ann,2025-01-05,milk,1,2,paid"))
    assert len(bought(shop)) == 2
    shop("load", export(f"1,ann,2025-01-01,{row}", "1,ann,2025-01-05,milk,1,2,paid"))
    assert bought(shop) == [("2025-01-05", "milk", 2)]
    shop("load", export(f"1,ann,2025-01-01,{row}", "1,ann,2025-01-05,milk,1,2,refunded"))
    assert bought(shop) == []


def test_an_export_that_holds_only_a_return_leaves_its_order_alone(shop, export):
    shop("load", export("1,ann,2025-01-01,tea,2,18,paid"))
    shop("load", export("1,ann,2025-01-09,tea,-1,-9,paid"))
    assert ("2025-01-01", "tea", 18) in bought(shop)


def test_scores_follow_corrections(shop, export):
    shop("load", export(*(f"{n},{who},2025-01-0{n},tea,1,9,paid" for n in (1, 2, 3) for who in ("ann", "bob"))))
    shop.take(order(1, "cy", "2025-01-03"))
    shop("score")
    shop.take(order(1, "cy", "2025-01-03", revision=1, products=[]), order(3, date="2025-01-03", revision=1, total=0))
    shop("score")
    assert {who: row["last_order"] for who, row in shop.table("scores").items()} == {
        "ann": "2025-01-02",
        "bob": "2025-01-03",
    }


@pytest.mark.parametrize("undoing", [{"status": "cancelled"}, {"revision": 1, "products": []}, "export", "product"])
def test_a_return_goes_with_its_order(shop, export, undoing):
    usual = [f"{n},{who},2025-01-0{n},tea,1,50,paid" for n in (1, 3, 5) for who in ("ann", "bob")]
    undone = ["9,ann,2025-01-03,milk,2,80,paid", "9,ann,2025-01-04,milk,-1,-40,paid"]
    shop("load", export(*usual, *undone))
    if undoing == "export":
        shop("load", export("9,ann,2025-01-03,milk,2,80,cancelled"))
    elif undoing == "product":
        shop("load", export("9,ann,2025-01-03,milk,2,80,cancelled", "9,ann,2025-01-03,tea,1,0,paid", undone[1]))
    else:
        shop.take(order(9, date="2025-01-03", **undoing))
    shop("score")
    per_lapse = [float(row["revenue_at_risk"]) / float(row["lapse"]) for row in shop.table("scores").values()]
    assert per_lapse[0] == pytest.approx(per_lapse[1], rel=0.01)
