import re
import shutil

import pytest
import yaml

import pricing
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
    assert pricing.check(init(tmp_path, path.stem)).plans.subscribers.min() > 0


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


def test_the_streaming_model_matches_its_sources():
    whole = pricing.check(ROOT / "configs/streaming.yaml").plans.iloc[-1]
    assert whole.subscribers == pytest.approx(82.7e6)
    assert whole.mrr / whole.subscribers == pytest.approx(17.30, abs=0.01)
    assert whole.churn == pytest.approx(0.02, abs=0.002)
    assert 0.9e6 <= whole.signups <= 1.8e6
    market = pricing.load(ROOT / "configs/streaming.yaml").market
    never = market.graph.states[0]
    assert 1 - never.households * (1 - never.staying) / whole.signups == pytest.approx(0.4, abs=0.05)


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
    elif "optimize" in yaml.safe_load(code):
        (tmp_path / "configs/snippet.yaml").write_text(code)
        assert pricing.run("configs/snippet.yaml", "out").optimize.gain > 0
    else:
        assert pricing.check({"model": yaml.safe_load(code), "discount": 0.99}).plans.subscribers.min() > 0
