"""No run harms a file of the user's."""

import json
import os
import signal
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import pricing
from pricing.outputs import write_private_file, write_results
from tests.conftest import ROOT
from tests.test_command_line import contents

STARTER = ROOT / "configs/starter.yaml"


def written(folder, files, **options):
    write_results(folder, files, {"run": {}}, **options)


def files_in(folder):
    return {name: content for name, content in contents(folder).items() if content and name != "summary.json"}


def test_a_run_replaces_the_last_runs_files_and_no_others(tmp_path):
    pricing.export_schedule(STARTER, tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    pricing.run(STARTER, tmp_path, overrides={"model.plans.monthly.churn": 0.05})
    files = {name for name, content in contents(tmp_path).items() if content}
    assert files == {"notes.txt", *json.loads((tmp_path / "summary.json").read_text())["run"]["files"]}
    assert not (tmp_path / "export").exists()


@pytest.mark.parametrize("name", ["a.csv", "deeper/b.csv", "summary.json"])
@pytest.mark.parametrize("kind", ["file", "link", "dead link", "folder"])
def test_what_no_run_wrote_is_never_overwritten(tmp_path, name, kind):
    folder, elsewhere = tmp_path / "out", tmp_path / "elsewhere"
    (folder / "deeper").mkdir(parents=True)
    if kind == "folder":
        (folder / name).mkdir()
    if "link" in kind:
        (folder / name).symlink_to(elsewhere)
    if kind in ("file", "link"):
        (folder / name).write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(pricing.InputError, match=f"{name} is .*another --out"):
        written(folder, {"a.csv": b"new", "deeper/b.csv": b"new"})
    assert contents(tmp_path) == before


@pytest.mark.parametrize("name", ["a.csv", "summary.json"])
def test_an_edited_result_is_never_overwritten(tmp_path, name):
    write_results(tmp_path, {"a.csv": b"old"}, {"note": "old", "run": {}})
    (tmp_path / name).write_text((tmp_path / name).read_text().replace("old", "own"))
    before = contents(tmp_path)
    with pytest.raises(pricing.InputError, match=f"{name} was edited since"):
        written(tmp_path, {"a.csv": b"new"})
    assert contents(tmp_path) == before
    (tmp_path / name).unlink()
    if name != "summary.json":
        written(tmp_path, {"a.csv": b"new"})
        assert files_in(tmp_path) == {"a.csv": b"new"}


def test_an_edited_model_stays_with_its_draws_through_later_runs(tmp_path):
    written(tmp_path, {"model.yaml": b"fitted", "model_draws.json": b"draws", "history.csv": b"counts"})
    (tmp_path / "model.yaml").write_bytes(b"edited")
    for name in ("a.csv", "b.csv"):
        written(tmp_path, {name: b"new"})
        assert files_in(tmp_path) == {"model.yaml": b"edited", "model_draws.json": b"draws", name: b"new"}


def test_an_input_stays_though_a_run_wrote_it_and_a_refit_may_still_replace_it(tmp_path):
    written(tmp_path, {"model.yaml": b"fitted"})
    with pytest.raises(pricing.InputError, match="is an input of this run"):
        written(tmp_path, {"model.yaml": b"other"}, inputs=[tmp_path / "model.yaml"])
    written(tmp_path, {"a.csv": b"new"}, inputs=[tmp_path / "model.yaml"])
    assert files_in(tmp_path) == {"model.yaml": b"fitted", "a.csv": b"new"}
    written(tmp_path, {"model.yaml": b"refitted"})
    assert files_in(tmp_path) == {"model.yaml": b"refitted"}


def test_a_run_may_be_repeated_from_its_own_folder(tmp_path):
    pricing.run(STARTER, tmp_path)
    before = contents(tmp_path)
    pricing.run(tmp_path / "resolved/config.yaml", tmp_path)
    assert contents(tmp_path) == before
    with pytest.raises(pricing.InputError, match=r"config\.yaml is an input"):
        pricing.run(tmp_path / "resolved/config.yaml", tmp_path, overrides={"seed": 1})


def test_results_without_checksums_are_set_aside_whole(tmp_path):
    earlier = {"a.csv": b"perhaps edited", "resolved/config.yaml": b"old"}
    earlier["summary.json"] = json.dumps({"run": {"format": 1, "files": [*earlier, "summary.json"]}}).encode()
    for name, content in earlier.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content)
    with pytest.warns(UserWarning, match="kept in .*earlier_results"):
        written(tmp_path, {"a.csv": b"new"})
    written(tmp_path, {"a.csv": b"newer"})
    (aside,) = tmp_path.glob("earlier_results-*")
    assert {name: content for name, content in contents(aside).items() if content} == earlier
    assert (tmp_path / "a.csv").read_bytes() == b"newer"


@pytest.mark.filterwarnings("ignore:the earlier results")
def test_without_checksums_a_file_newer_than_the_summary_counts_as_edited(tmp_path):
    (tmp_path / "summary.json").write_text('{"run": {"files": ["model.yaml", "summary.json"]}}')
    os.utime(tmp_path / "summary.json", (1e9, 1e9))
    (tmp_path / "model.yaml").write_text("edited")
    with pytest.raises(pricing.InputError, match="was edited since"):
        written(tmp_path, {"model.yaml": b"refitted"})
    written(tmp_path, {"a.csv": b"new"})
    assert (tmp_path / "model.yaml").read_text() == "edited"


def test_a_rerun_may_write_through_a_linked_folder(tmp_path):
    for name in ("out", "billing"):
        (tmp_path / name).mkdir()
    (tmp_path / "out/export").symlink_to(tmp_path / "billing")
    for content in (b"old", b"new"):
        written(tmp_path / "out", {"export/a.csv": content})
        assert files_in(tmp_path / "billing") == {"a.csv": content}


def test_a_named_model_stays_though_the_working_folder_changes(tmp_path, monkeypatch):
    written(tmp_path / "out", {"model.yaml": (ROOT / "models/starter.yaml").read_bytes()})
    monkeypatch.chdir(tmp_path)
    run = pricing.run({"model": "out/model.yaml", "discount": 0.9, "ltv": {"draws": 2}})
    monkeypatch.chdir("out")
    run.write(".")
    assert Path("model.yaml").exists()


def test_a_named_schedule_keeps_the_summary_that_holds_its_cycle(tmp_path):
    schedule = {"schedule.csv": b"period,monthly\n0,9\n1,12\n"}
    write_results(tmp_path, schedule, {"optimize": {"rows": 2, "repeat_from": 0}, "run": {}})
    config = {"model": ROOT / "models/starter.yaml", "discount": 0.9, "ltv": {"schedule": tmp_path / "schedule.csv"}}
    with pytest.raises(pricing.InputError, match=r"summary\.json is an input"):
        pricing.run(config, tmp_path)


@pytest.mark.filterwarnings("ignore:the earlier results")
def test_a_summary_cannot_lead_outside_its_folder(tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "mine.txt").write_text("mine")
    (tmp_path / "out/summary.json").write_text('{"run": {"files": ["../mine.txt", "summary.json"]}}')
    written(tmp_path / "out", {"a.csv": b"new"})
    assert (tmp_path / "mine.txt").read_text() == "mine"


@pytest.mark.parametrize("failure", [OSError(28, "No space left on device"), KeyboardInterrupt()])
@pytest.mark.parametrize(("method", "call"), [("write_bytes", 2), *(("replace", call) for call in range(1, 6))])
def test_a_failure_while_writing_leaves_the_folder_as_it_was(tmp_path, monkeypatch, failure, method, call):
    written(tmp_path, {"a.csv": b"old"})
    before, original, calls = contents(tmp_path), getattr(Path, method), []

    def failing(*arguments):
        calls.append(arguments)
        if len(calls) == call:
            raise failure
        return original(*arguments)

    monkeypatch.setattr(Path, method, failing)
    with pytest.raises((pricing.InputError, KeyboardInterrupt)):
        written(tmp_path, {"a.csv": b"new", "deeper/b.csv": b"new"})
    assert contents(tmp_path) == before


KILLED_WHILE_WRITING = """
import os, sys
from pathlib import Path
from pricing.outputs import write_results

replace, left = Path.replace, iter(range(int(sys.argv[2])))
Path.replace = lambda *paths: os.kill(os.getpid(), 9) if next(left, None) is None else replace(*paths)
write_results(Path(sys.argv[1]), {"a.csv": b"killed", "c.csv": b"killed"}, {"run": {}})
"""


@pytest.mark.parametrize("moves", range(6))
def test_the_run_after_one_that_was_killed_clears_up(tmp_path, moves):
    written(tmp_path, {"a.csv": b"old", "b.csv": b"old"})
    killed = subprocess.run([sys.executable, "-c", KILLED_WHILE_WRITING, tmp_path, str(moves)], cwd=ROOT)
    assert killed.returncode == -signal.SIGKILL
    written(tmp_path, {"a.csv": b"new"})
    assert contents(tmp_path).keys() == {"a.csv", "summary.json"}
    assert files_in(tmp_path) == {"a.csv": b"new"}


def test_runs_into_one_folder_do_not_mix(tmp_path):
    runs = [{f"{i}.csv": str(run).encode() for i in range(run, run + 20)} for run in range(8)]
    for _ in range(3):
        with ThreadPoolExecutor(len(runs)) as pool:
            list(pool.map(lambda files: written(tmp_path / "out", files), runs))
        assert files_in(tmp_path / "out") in runs


def test_files_with_ids_are_the_owners_alone(tmp_path):
    before = os.umask(0o022)
    try:
        written(tmp_path, {"ids.csv": b"ann", "totals.csv": b"1"}, private={"ids.csv"})
    finally:
        os.umask(before)
    assert [stat.S_IMODE((tmp_path / name).stat().st_mode) for name in ("ids.csv", "totals.csv")] == [0o600, 0o644]


def test_a_single_file_replaces_only_its_own_earlier_self(tmp_path):
    path, record = tmp_path / "scores.csv", tmp_path / "record"
    for content in (b"first", b"second"):
        write_private_file(path, content, record)
        assert (path.read_bytes(), stat.S_IMODE(path.stat().st_mode)) == (content, 0o600)
    with pytest.raises(pricing.InputError, match="is an input"):
        write_private_file(path, b"third", record, inputs=[path])
    path.write_bytes(b"edited")
    with pytest.raises(pricing.InputError, match="would be overwritten"):
        write_private_file(path, b"third", record)
    assert contents(tmp_path).keys() == {"scores.csv", "record"}
    assert path.read_bytes() == b"edited"
