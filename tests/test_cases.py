"""The problems with best known values, where they are at hand beside the checkout."""

import csv
import json

import pandas as pd
import pytest
import yaml

import pricing
from tests.conftest import ROOT
from tests.reference import Reference, obeys

CASES = ROOT.parent / "shared/cases"
EXPECTED = list(csv.DictReader((CASES / "expected.csv").read_text().splitlines())) if CASES.is_dir() else []


@pytest.mark.parametrize("case", EXPECTED, ids=lambda case: case["case"])
def test_default_settings_reach_the_best_known_value(case, tmp_path):
    run, model = (
        yaml.load((CASES / case["case"] / n).read_text(), yaml.CSafeLoader) for n in ("run.yaml", "market.yaml")
    )
    pricing.run(CASES / case["case"] / "run.yaml", out=tmp_path)
    summary = json.loads((tmp_path / "summary.json").read_text())["optimize"]
    rows = pd.read_csv(tmp_path / "schedule.csv")[list(model["prices"])].to_numpy()

    assert summary["converged"]
    assert summary["value"] >= float(case["best_known_value"]) * (1 - 1e-4)
    assert summary["hold_value"] == pytest.approx(float(case["hold_value"]), rel=1e-10)
    assert obeys(rows, model["prices"], run["optimize"], summary["repeat_from"])
    assert summary["value"] == pytest.approx(
        Reference(model, run["discount"]).value(rows, summary["repeat_from"]), rel=1e-10
    )
