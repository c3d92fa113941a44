import json
import os
import subprocess
import sys

import jsonschema
import pytest
import yaml

from tests.conftest import ROOT


def command(*arguments, cwd):
    return subprocess.run([sys.executable, "-m", "pricing", *arguments], cwd=cwd, capture_output=True, text=True)


def contents(folder):
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_a_new_users_first_minutes(tmp_path):
    assert command("init", "mine", cwd=tmp_path).returncode == 0
    assert command("init", "mine", cwd=tmp_path).returncode == 2
    checked = command("check", "mine/config.yaml", cwd=tmp_path).stdout
    assert "long-run elasticity" in checked
    assert "Assumed" in checked

    ran = command("run", "mine/config.yaml", "--out", "out", "--set", "model.plans.monthly.churn=5%", cwd=tmp_path)
    assert ran.returncode == 0, ran.stderr
    assert "Optimising" in ran.stderr
    for expected in ("Next change: 2027-03 (period 0)", "$9.99", "36 months", "Gain over holding", "Bellman residual"):
        assert expected in ran.stdout
    first = contents(tmp_path / "out")
    assert first["schedule.csv"].startswith(b"period,monthly\n0,")
    assert json.loads(first["summary.json"])["run"]["versions"].keys() >= {"jax", "subscription-pricing"}

    (tmp_path / "mine/model.yaml").unlink()
    assert command("run", "out/resolved/config.yaml", "--out", "again", cwd=tmp_path).returncode == 0
    assert contents(tmp_path / "again") == first

    for mistake in (["--set", "discount_rate_per_year=10"], ["--set", "nonsense"], ["--set", "seed.x=1"]):
        refused = command("run", "again/resolved/config.yaml", "--out", "out", *mistake, cwd=tmp_path)
        assert (refused.returncode, "Traceback" in refused.stderr, bool(refused.stderr)) == (2, False, True)
    assert contents(tmp_path / "out") == first


def test_the_service_example_suggests_its_own_first_command(tmp_path):
    assert command("init", "--example", "service", cwd=tmp_path).stdout.endswith("pricing service init config.yaml\n")


def test_checking_a_config_loads_neither_jax_nor_pandas():
    code = "import sys, pricing, pricing.cli; repr(pricing.check('configs/saas.yaml'))"
    code += "; print({'jax', 'pandas'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).strip() == "set()"


@pytest.mark.parametrize(("kind", "folder"), [("config", "configs"), ("model", "models")])
def test_the_json_schema_accepts_the_examples_and_catches_a_typo(kind, folder):
    validator = jsonschema.Draft202012Validator(json.loads(command("schema", kind, cwd=ROOT).stdout))
    for path in (ROOT / folder).rglob("*.yaml"):
        data = json.loads(json.dumps(yaml.safe_load(path.read_text()), default=str))
        validator.validate(data)
        assert not validator.is_valid(data | {"typo": 1})


def test_a_pipe_that_lacks_the_currencys_sign_still_gets_the_answer(tmp_path):
    arguments = ["run", ROOT / "configs/starter.yaml", "--set", "model.currency=INR"]
    ran = subprocess.run(
        [sys.executable, "-m", "pricing", *arguments],
        cwd=tmp_path,
        capture_output=True,
        env=os.environ | {"PYTHONIOENCODING": "cp1252"},
    )
    assert ran.returncode == 0
    assert b"?9.99" in ran.stdout
    assert "₹9.99" in (tmp_path / "results/report.html").read_text("utf-8")
