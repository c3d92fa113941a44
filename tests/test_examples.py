import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import pricing
from pricing.project.config import SECTIONS, manual_of_keys
from pricing.starter import init
from tests.conftest import ROOT

CONFIGS = sorted((ROOT / "configs").rglob("*.yaml"))
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SNIPPETS = [
    pytest.param(kind, code, id=f"{page.stem}-{kind}")
    for page in PAGES
    for kind, code in re.findall(r"```(python|yaml)\n(.*?)```", page.read_text(), re.DOTALL)
]


@pytest.mark.filterwarnings("error::pricing.ModelWarning")
@pytest.mark.parametrize("path", CONFIGS, ids=lambda path: path.stem)
def test_every_example_makes_a_valid_project(path, tmp_path):
    project = pricing.load(config := init(tmp_path, path.stem))
    assert all(file.is_relative_to(tmp_path) and file.is_file() for file in project.input_files())
    if project.config.model:
        assert pricing.check(config).plans.subscribers.min() > 0


@pytest.mark.xdist_group("billing")
def test_the_simulated_history_goes_from_csv_to_schedule(tmp_path):
    run = pricing.run(init(tmp_path, "billing"), tmp_path / "out")
    assert "SIMULATED" in (tmp_path / "config.yaml").read_text()
    assert run.optimize.gain > 0
    assert run.uncertainty.summary()["draws"] == 400
    assert pricing.value(
        {"model": tmp_path / "out/model.yaml", "discount_rate_per_year": 0.1}, tmp_path / "out/schedule.csv"
    ) == pytest.approx(run.optimize.value, rel=1e-9)


@pytest.mark.parametrize("name", ["streaming", "saas", "newspaper"])
def test_the_main_examples_give_advice_fit_for_a_meeting(name):
    path = ROOT / f"configs/{name}.yaml"
    best = pricing.optimize(path)
    summary = best.summary()
    assert -1.5 < pricing.check(path).plans.long_run_elasticity.iloc[-1] < -0.5
    assert best.notes == []
    assert (best.changes.change > 0).all()
    assert best.changes.period[0] <= 3
    assert summary["payback_period"] <= 12
    for at in summary["at_months"].values():
        assert at["optimum"]["revenue"] > at["hold"]["revenue"]
        assert at["optimum"]["subscribers"] > 0.85 * at["hold"]["subscribers"]


def test_a_floor_that_runs_out_unasked_is_pointed_out():
    (note,) = pricing.run(
        ROOT / "configs/newspaper.yaml", overrides={"optimize.rules.floor_periods": None}
    ).optimize.notes
    assert note.startswith("min_subscribers is only just met in 2033-12")


def test_the_streaming_model_matches_its_sources():
    whole = pricing.check(ROOT / "configs/streaming.yaml").plans.iloc[-1]
    assert whole.subscribers == pytest.approx(82.7e6)
    assert whole.mrr / whole.subscribers == pytest.approx(17.30, abs=0.01)
    assert whole.churn == pytest.approx(0.02, abs=0.002)
    assert 0.9e6 <= whole.signups <= 1.8e6
    market = pricing.load(ROOT / "configs/streaming.yaml").market
    never = market.graph.states[0]
    assert 1 - never.households * (1 - never.staying) / whole.signups == pytest.approx(0.4, abs=0.05)


@pytest.mark.xdist_group("billing")
@pytest.mark.parametrize("page", ["README.md", "docs/walkthrough.md"])
def test_the_manuals_commands_work(page, tmp_path):
    blocks = [
        block for block in re.findall(r"```sh\n(.*?)```", (ROOT / page).read_text(), re.DOTALL) if "venv" not in block
    ]
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(
        ["sh", "-ec", "".join(blocks)], cwd=tmp_path, env=os.environ | path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "Next change" in done.stdout
    assert (tmp_path / "mine/results/report.html").is_file()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_manuals_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists()
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_reference_is_current_and_explains_every_key():
    page = (ROOT / "docs/reference.md").read_text()
    assert page == manual_of_keys(), "run `pricing schema reference > docs/reference.md`"
    assert [line for line in page.splitlines() if line.endswith("|  |") and "[section]" not in line] == []


def test_the_readme_shows_the_real_answer():
    shown = re.search(r"```text\n(.*?)```", PAGES[0].read_text(), re.DOTALL)[1]
    assert " ".join(shown.split()) in " ".join(repr(pricing.optimize(ROOT / "configs/streaming.yaml")).split())


@pytest.mark.parametrize(("kind", "code"), SNIPPETS)
def test_the_manuals_snippets_work(kind, code, tmp_path, monkeypatch, capsys):
    for folder in ("configs", "models"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    monkeypatch.chdir(tmp_path)
    if kind == "python":
        exec(code, scope := {})
        assert capsys.readouterr().out or scope["slopes"].any()
    elif sections := yaml.safe_load(code).keys() & set(SECTIONS):
        (tmp_path / "configs/snippet.yaml").write_text(code)
        run = pricing.run("configs/snippet.yaml", "out")
        assert all(run.summary()[section] for section in sections)
        assert run.optimize is None or run.optimize.gain > 0
    elif "service" in yaml.safe_load(code):
        assert pricing.load(yaml.safe_load(code)).config.service
    else:
        assert pricing.check({"model": yaml.safe_load(code), "discount": 0.99}).plans.subscribers.min() > 0
