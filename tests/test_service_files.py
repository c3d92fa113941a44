"""The user's files, erasures that miss, and stores of an earlier format."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from pricing import InputError
from pricing.service import alert_files, schema, scoring
from pricing.service.store import Store
from tests.conftest import ROOT
from tests.service_shop import Shop, order

pytestmark = pytest.mark.xdist_group("service")
# Dumps of a store that the release of format 1 wrote, its key, and its exports.
FORMAT_1 = ROOT / "tests/store_format_1"
ALERT = json.dumps({"id": "a" * 32, "account": "default", "customer": "ann", "risk": 0.9})


@pytest.fixture
def shop(tmp_path):
    shop = Shop(tmp_path, {"orders": ["cleared.csv", "exports/*.csv"]}, alerts={"threshold": 0})
    shop.take(order(1, "ann"), order(1, "bob"), order(1, "Smith, J"))
    return shop


@pytest.mark.parametrize("command", [("scores",), ("alerts",), ("export", "ann")])
def test_out_replaces_only_its_own_unedited_file(shop, write, command):
    (shop.folder / "exports").mkdir()
    (link := shop.folder / "link.csv").symlink_to(mine := write("mine.csv", "mine"))
    theirs = [mine, link, shop.config, write("exports/may.csv", "customer,date\n"), shop.folder / "service.key"]
    for path in theirs:
        before = path.read_bytes()
        with pytest.raises(InputError, match="another --out"):
            shop(*command, "--out", path)
        assert path.read_bytes() == before
    for name in ("alerts/default.jsonl", "store/orders.sqlite-journal"):
        with pytest.raises(InputError, match="another --out"):
            shop(*command, "--out", shop.folder / name)

    shop(*command, "--out", out := shop.folder / "out.csv")
    first = out.read_bytes()
    shop("score")
    shop(*command, "--out", out)
    assert out.read_bytes() != first
    assert out.stat().st_mode & 0o077 == 0
    out.write_bytes(edited := out.read_bytes() + b"called her")
    with pytest.raises(InputError, match="another --out"):
        shop(*command, "--out", out)
    assert out.read_bytes() == edited


def test_a_file_of_the_users_where_alerts_go_is_left_alone(shop, write):
    (shop.folder / "alerts").mkdir()
    mine = write("alerts/default.jsonl", text := '{"id": 1, "customer": "ann"}\nmy last line')
    shop("score")
    with pytest.raises(InputError, match="is not a file of alerts"):
        shop("send")
    shop("erase", "ann")
    assert mine.read_text() == text
    mine.unlink()
    assert "sent: 2" in shop("send")


def test_notes_in_an_alert_file_outlast_sending_and_erasing_and_half_an_alert_does_not(write):
    path = write("default.jsonl", f"{ALERT}\nrang them all")
    alert_files.append(path, [other := ALERT.replace("ann", "bob").encode()])
    for cut in (3, 70):
        path.write_bytes(path.read_bytes() + ALERT[:cut].encode())
        alert_files.append(path, [other])
    path.write_bytes(path.read_bytes() + ALERT[:-3].encode())
    alert_files.remove(path, {"ann"})
    assert path.read_bytes() == b"rang them all\n" + 3 * (other + b"\n")
    assert path.stat().st_mode & 0o077 == 0


def test_an_erasure_that_misses_fails_every_time_and_still_erases_the_rest(shop):
    for _ in range(2):
        with pytest.raises(InputError, match="nothing is held under 2 of the ids, so they were not erased: Bob, cy"):
            shop("erase", "ann", "Bob", "cy")
    assert [len(shop.held(who)["orders"]) for who in ("ann", "bob")] == [0, 1]
    assert "Erased before: 1" in shop("erase", "ann")
    assert shop.take(order(1, "cy"))["orders new or changed"] == 1


@pytest.mark.parametrize(
    "content",
    [
        "ann\nSmith, J\n\n",
        '"customer"\r\n"ann"\r\n"Smith, J"\r\n',
        '\ufeffAsked on,Customer ID\n2026-01-01,ann\n2026-01-02,"Smith, J"\n,\n',
        "asked;customer\n1.1.26;ann\n2.1.26;Smith, J\n",
        " ann \rSmith, J".encode("utf-16"),
    ],
    ids=range(5),
)
def test_ids_to_erase_are_read_as_they_are_saved(shop, write, content):
    assert shop("erase", "--file", write("ids.csv", content)).strip() == "Customers erased: 2"
    assert shop.count() == len(shop.held("bob")["orders"]) == 1


@pytest.fixture
def old(tmp_path):
    shop = Shop(tmp_path / "old")
    shutil.copyfile(FORMAT_1 / "key.txt", shop.folder / "service.key")
    for name in ("orders", "identities"):
        (path := shop.folder / f"store/{name}.sqlite").write_bytes(b"")
        with closing(sqlite3.connect(path)) as db:
            db.executescript((FORMAT_1 / f"{name}.sql").read_text())
    assert shop.query("PRAGMA user_version") == [(1,)]
    return shop


def test_a_store_of_format_1_opens_whole_and_goes_on(old, shop):
    for before in map(json.loads, (FORMAT_1 / "exports.jsonl").read_text().splitlines()):
        scores = [score | {"lapse": None, "lapse_days": None} for score in before["scores"]]
        assert old.held(before["customer"]) == before | {"scores": scores, "dead_letters": []}
    columns = "SELECT m.name, c.* FROM sqlite_master AS m, pragma_table_info(m.name) AS c ORDER BY 1, 2"
    assert old.query(columns) == shop.query(columns)

    assert "sent: 1" in old("send")
    assert [alert["customer"] for alert in old.sent()] == ["fay"]
    counts = old.take(order("2026-02-02", "bob", "2026-02-02"), order(1, "eve"))
    assert +counts == {"repeats": 1, "dropped as erased": 1}
    assert "New alerts: 0" in old("score", "--as-of", "2026-06-30")
    assert list(old.table("alerts")) == ["bob", "fay"]


def test_a_model_of_format_1_is_learnt_again_before_it_is_used(old):
    def parameters():
        return len(json.loads(old.query("SELECT model FROM accounts")[0][0])["process"])

    assert parameters() == 14
    scores, alerts = old.table("scores"), old.table("alerts")
    assert (len(scores), scores["bob"]["stopped"], alerts["bob"]["state"]) == (5, "1.0", "sent")

    # One new order would be scored by the stored model, were that trusted.
    old.take(order(99, "bob", "2026-07-01"))
    with Store(old.settings) as store:
        assert list(scoring.score_due(store, "default"))
    assert parameters() == 15
    assert all(0 < float(row["lapse"]) <= 1 for row in old.table("scores").values())
    assert old.table("scores", "--as-of", "2026-06-30") == scores
    assert [old.table("alerts")[who]["id"] for who in alerts] == [alert["id"] for alert in alerts.values()]


def test_a_migration_that_fails_changes_nothing(old, monkeypatch):
    before = old.bytes("store")
    monkeypatch.setitem(schema.MIGRATIONS, 1, (*schema.MIGRATIONS[1], "DROP TABLE no_such_table"))
    with pytest.raises(InputError):
        old("status")
    assert old.bytes("store") == before
