import pytest

import pricing
from pricing.cli import terminal
from tests.markets import config, dashboard, two_plans, two_states

MODEL = """\
prices: {basic: 10.0}
states:
  away: {households: 900}
  member: {households: 100, pays: basic}
moves:
  - {from: away, to: member, rate: 0.02, elasticity: {basic: -1.5}}
  - {from: away, to: away}
  - {from: member, to: away, rate: 0.05, elasticity: {basic: 0.8}}
  - {from: member, to: member}
"""
RUN = """\
model: market.yaml
discount: 0.95
optimize:
  prices:
    basic: {min: 5, max: 13}
  rules: {max_increase: 0.2}
"""
RANGE = {"basic": {"min": 5, "max": 13}}


def faults_of(source, **overrides):
    with pytest.raises(pricing.InputError) as caught:
        pricing.check(source, overrides=overrides)
    return str(caught.value)


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("households: 900", "housholds: 900", ["market.yaml:3:", "900", "did you mean 'households'"]),
        ("max_increase", "max_increse", ["run.yaml:6:", "did you mean 'max_increase'"]),
        ("discount: 0.95", "discount: 0.95\ndiscount: 0.9", ["run.yaml:3:", "given twice"]),
        ("to: member, rate", "to: membr, rate", ["market.yaml:6:", "did you mean 'member'"]),
        ("pays: basic", "pays: Basic", ["market.yaml:4:", "did you mean 'basic'"]),
        ("    basic: {min", "    basik: {min", ["run.yaml:5:", "did you mean 'basic'"]),
        ("rate: 0.05", "rate: 5", ["market.yaml:8:", "= 5", "for 5% write 0.05"]),
        ("max_increase: 0.2", "max_increase: 20", ["run.yaml:6:", "for 20% write 0.2"]),
        ("rate: 0.05", "rate: .nan", ["market.yaml:8:", "finite number"]),
        ("{basic: 0.8}", "{basic: NaN}", ["market.yaml:8:", "finite number"]),
        ("moves:", "moves:\n  - {from: member, to: away, rate: 0.96}", ["market.yaml:4:", "'member' sum to 1.01"]),
        ("  - {from: away, to: away}\n", "", ["market.yaml:3:", "no remainder move"]),
        ("to: member, rate: 0.02, elasticity: {basic: -1.5}", "to: member", ["market.yaml:7:", "second move"]),
        ("discount: 0.95", "discount: 1", ["run.yaml:2:", "below 1"]),
        ("discount: 0.95", "discount: 0.95\ndiscount_rate_per_year: 0.1", ["run.yaml:3:", "keep one"]),
        (RUN[RUN.index("optimize") :], "optimize: ~\ncompare: {}", ["run.yaml:4:", "needs an `optimize` section"]),
        ("discount: 0.95\n", "", ["discount_rate_per_year"]),
        (", max: 13", "", ["run.yaml:5:", "no upper bound"]),
        ("max: 13", "max: .inf", ["run.yaml:5:", "finite number"]),
        ("min: 5", "min: 0", ["run.yaml:5:", "above zero"]),
        ("min: 5", "min: 15", ["min 15 above max 13"]),
        ("prices: {basic: 10.0}", "prices: {basic: 10.0, period: 1}", ["market.yaml:1:", "no name for a price"]),
        ("market.yaml", "missing.yaml", ["run.yaml:1:", "there is no file"]),
        ("  prices:\n", "\tprices:\n", ["run.yaml:4:", "not YAML"]),
        ("{max_increase: 0.2}", "{change_months: [1]}", ["run.yaml:6:", "add `start`"]),
        ("{max_increase: 0.2}", "{ladder: [basic, basic]}", ["run.yaml:6:", "above itself"]),
        ("{max_increase: 0.2}", "{min_subscribers: 0.9}", ["write 90%"]),
        ("{max_increase: 0.2}", "{plan_periods: 1000000}", ["2400"]),
        ("rate: 0.05", "rate: {low: 0.06, high: 0.04}", ["low <= high"]),
    ],
)
def test_each_fault_has_its_place_and_remedy(write, old, new, expected):
    assert old in MODEL + RUN
    write("market.yaml", MODEL.replace(old, new))
    message = faults_of(write("run.yaml", RUN.replace(old, new)))
    assert [part for part in expected if part not in message] == []


def test_all_faults_come_at_once(write):
    write("market.yaml", MODEL.replace("0.05", "5").replace("to: member, rate", "to: membr, rate"))
    message = faults_of(
        write("run.yaml", RUN.replace("0.95", "1").replace("    basic", "    basik").replace("rules", "rulez"))
    )
    places = [line.split(": ")[0].rsplit("/", 1)[-1] for line in message.splitlines()]
    assert places == ["market.yaml:6", "market.yaml:8", "run.yaml:2", "run.yaml:5", "run.yaml:6"]


@pytest.mark.parametrize(
    ("plan", "expected"),
    [
        ({"switch": {"basik": 0.1}}, "unknown plan 'basik'"),
        ({"churn": None}, "plans.basic.churn: is missing"),
        ({"churn": {1: 0.1, 6: 4}}, "point 6 is 4"),
        ({"elasticity": {"signup": -1, "churn": 1}}, "did you mean 'signups'"),
        ({"subscribers": 10001}, "leaves nobody outside"),
        ({"signups": 20000}, "'never' sum to"),
        ({"rejoin": 0.5, "lapsed": 5000}, "that `rejoin` brings back"),
        ({"intro": {"price": 11, "bills": 1, "elasticity": -1}}, "above the plan's own price"),
    ],
)
def test_lifecycle_faults(plan, expected):
    assert expected in faults_of(config(dashboard(**plan), RANGE))


def test_mistyped_policies_and_numbers_come_together_before_any_solve():
    mistyped = {
        "seed": -1,
        "compare": {"schedules": {"mine": {"changes": {}}}},
        "uncertainty": {"scale": {"*.elasticty.*": 2, "*.elasticity.*": 2, "disc*": 1}},
        "export": {"policy": "optimun"},
        "ltv": {"schedule": "myopc"},
        "forecast": {"schedule": {"file": "robust"}},
        "counterfactual": {"schedule": "mien", "against": {"schedule": "6% a year", "numbers": {"market_size": -1}}},
    }
    found = faults_of(config(dashboard(), RANGE) | mistyped)
    hints = ("'optimum'?", "'myopic'?", "'mine'?", "'5% a year'?", "uncertainty.robust", "elasticty", "market_size")
    assert [hint for hint in hints if hint not in found] == []
    assert len(found.splitlines()) == len(hints) + 1


def test_every_policy_and_file_that_a_run_will_have_passes_the_check(write):
    run = config(dashboard(), RANGE) | {"compare": {"yearly_rise": "7%"}, "uncertainty": {"robust": {}}}
    for name in ("hold", "optimum", "robust", "7% a year", "best steady state", write("a.csv", "period,basic\n0,9\n")):
        pricing.check(run | {"ltv": {"schedule": name}})
    assert "unknown price 'basik'" in faults_of(run | {"forecast": {"schedule": {"changes": {1: {"basik": 9}}}}})
    assert "needs a `compare` section" in faults_of(config(dashboard(), RANGE) | {"export": {"policy": "myopic"}})


def test_a_fault_in_an_override_is_put_down_to_it():
    run = config(dashboard(), RANGE)
    assert faults_of(run, **{"model.plans.basic.churn": "4"}).startswith("argument: plans.basic.churn = 4")
    with pytest.raises(pricing.InputError, match=r"^argument: fit\.choices"):
        pricing.fit(choices=3)
    with pytest.raises(pricing.InputError, match=r"^--set: plans\.basic\.churn = 4"):
        pricing.check(run, overrides=terminal.overrides(["model.plans.basic.churn=4"]))


@pytest.mark.parametrize("model", [two_states(join=1.5), dashboard(elasticity={"signups": -1, "churn": -0.5})])
def test_an_unusual_sign_gets_a_warning(model):
    with pytest.warns(pricing.ModelWarning, match="check the sign"):
        pricing.check(config(model, RANGE))


@pytest.mark.parametrize(
    ("prices", "rules", "named", "innocent"),
    [
        ({"low": {"min": 13, "max": 15}}, {"max_increase": 0.2, "min_gap": 6}, "max_increase", "min_gap"),
        (
            {"low": {"choices": [11]}},
            {"min_gap": 6, "last_changed": {"low": 2}, "max_increase": 0.2},
            "last_changed",
            "max_increase",
        ),
        (
            {"low": {"min": 9, "max": 10}},
            {"ladder": ["low", "high"], "ladder_gap": 0.5, "min_gap": 6},
            "ladder_gap",
            "min_gap",
        ),
        ({"low": {"choices": [11]}}, {"change_periods": [3], "max_decrease": 0}, "change_periods", "max_decrease"),
    ],
)
def test_conflicting_rules_name_the_one_to_relax(prices, rules, named, innocent):
    with pytest.raises(pricing.InfeasibleError) as caught:
        pricing.check(config(two_plans(0), prices, **rules))
    assert named in str(caught.value)
    assert innocent not in str(caught.value)


def test_a_floor_out_of_reach_is_named():
    rules = {"min_gap": 3, "plan_periods": 5, "min_subscribers": "200%", "min_revenue": "10%", "floor_periods": 20}
    with pytest.raises(pricing.InfeasibleError, match="Lower min_subscribers") as caught:
        pricing.run(config(two_plans(0), {"low": {"choices": [9, 10]}}, **rules))
    assert "min_revenue" not in str(caught.value)


def test_what_would_not_fit_in_memory_is_refused_before_it_is_built(write):
    segments = {f"s{i}": {"share": 1 / 500} for i in range(500)}
    huge = dashboard(churn={1: 0.1, 2400: 0.05}) | {"segments": segments}
    bomb = "a0: &a0 [x, x, x, x, x, x, x, x]\n" + "".join(
        f"a{i}: &a{i} [{', '.join([f'*a{i - 1}'] * 8)}]\n" for i in range(1, 15)
    )
    wide = config(dashboard(churn={1: 0.1, 2400: 0.05}), RANGE, min_gap=200, max_changes=9, plan_periods=2400)
    assert "too large for memory" in faults_of(config(huge, RANGE))
    assert "too large for memory" in faults_of(wide)
    assert "aliases" in faults_of(write("bomb.yaml", bomb))
    assert "aliases" in faults_of(write("loop.yaml", "a: &a [*a]"))


@pytest.mark.parametrize(
    "content", [b"", b"- a list", b"\x00\xff\x13binary\x00\x01", MODEL.encode(), b"a: 1\n---\nb: 2"]
)
def test_what_is_not_a_config_is_refused(write, content):
    assert "run.yaml" in faults_of(write("run.yaml", content))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_saved_on_windows_reads_the_same(write, encoding):
    write("market.yaml", MODEL.replace("member", "abonné").replace("\n", "\r\n").encode(encoding))
    assert pricing.load(write("run.yaml", RUN.encode(encoding))).market.states == ["away", "abonné"]


OWN_PRICES = {name: {"share": 0.5, "plans": {"basic": {"price": 9}}} for name in ("north", "south")}


@pytest.mark.parametrize(
    ("model", "rules", "expected"),
    [
        ({"segments": OWN_PRICES}, {"ladder": ["basic_north", "basic"]}, "optimize.prices.basic: unknown price"),
        ({"period": "quarter", "start": "2027-01"}, {"change_months": ["March"]}, "relax change_months"),
        ({"notice": 1}, {"plan_periods": 1}, "relax plan_periods"),
        ({"inflation": {"willingness": 0.03}}, {"plan_periods": 120}, "inflation.periods"),
        ({"start": "2027-01"}, {"min_gap": 3, "last_changed": {"basic": "2027-01-02"}}, "not before period 0"),
    ],
)
def test_a_config_that_could_only_mislead_is_refused(model, rules, expected):
    assert expected in faults_of(config(dashboard() | model, RANGE, **rules))


@pytest.mark.parametrize(("last", "first_allowed"), [("2026-02-15", 1), ("2026-02-16", 2), ("2027-01-01", 12)])
def test_the_gap_since_the_last_change_is_kept_in_calendar_time(last, first_allowed):
    model = two_states(0, 0, 0) | {"start": "2027-01-15"}
    run = config(model, {"basic": {"choices": [10, 12]}}, min_gap=12, plan_periods=30, last_changed={"basic": last})
    assert pricing.optimize(run).changes.period.tolist() == [first_allowed]
