"""Whatever is typed into a config, it loads or gets a message."""

import copy

import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

import pricing
from pricing.inputs.document import Document, to_yaml
from pricing.inputs.numbers import parse_number
from pricing.market.setting import Setting, parse_date
from tests.conftest import ROOT


def written(path):
    return yaml.load((ROOT / path).read_text(), yaml.BaseLoader)


CONFIGS = [
    written("configs/streaming_decision.yaml") | {"model": written("models/streaming.yaml")},
    written("configs/ltv.yaml") | {"model": written("models/saas.yaml"), "forecast": {"periods": 6}},
    written("configs/billing.yaml") | {"counterfactual": {"date": "2026-02-01"}},
    written("configs/service.yaml"),
]
SLIPS = st.sampled_from(
    ["", "null", "-1", "0", "1", "5", "1e400", "nan", "1e12", "5%", "2027-13", "unknown", "=1", "no"]
)
JUNK = st.recursive(
    SLIPS | st.text(max_size=4), lambda x: st.lists(x, max_size=2) | st.dictionaries(SLIPS, x, max_size=2), max_leaves=3
)


def places(data):
    for key, value in data.items() if isinstance(data, dict) else enumerate(data) if isinstance(data, list) else ():
        yield data, key
        yield from places(value)


@settings(max_examples=300)
@given(st.sampled_from(CONFIGS), st.integers(0, 10**6), JUNK)
def test_any_value_anywhere_loads_or_is_refused_with_a_message(config, place, junk):
    config = copy.deepcopy(config)
    holder, key = (found := list(places(config)))[place % len(found)]
    holder[key] = junk
    message = None
    try:
        pricing.load(config)
    except pricing.InputError as error:
        message = str(error)
    assert message is None or (message.strip() and "Traceback" not in message)


@given(st.dictionaries(st.text(min_size=1).filter(lambda key: key != "<<"), st.text(min_size=1), max_size=4))
def test_text_survives_being_written_and_read(data):
    assert Document.parse(to_yaml(data), "test", ROOT).data == data


@given(st.floats(-1e12, 1e12))
def test_numbers_read_back_alone_or_as_percentages(number):
    assert parse_number(repr(number)) == number
    assert parse_number(f"{number!r}%") == number / 100


@given(
    st.dates(parse_date("1950-01"), parse_date("2200-01")),
    st.sampled_from(["week", "month", "quarter", "year"]),
    st.integers(0, 200),
)
def test_a_periods_date_lies_in_that_period(start, period, index):
    setting = Setting(start=start, period=period)
    assert setting.period_of(setting.date(index)) == index
