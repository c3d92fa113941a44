"""Numbers that may be uncertain, and curves of them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from statistics import NormalDist
from typing import Annotated, Any, TypeVar

import numpy as np
from pydantic import BaseModel, PlainValidator, WithJsonSchema

from pricing.errors import Location
from pricing.inputs import numbers
from pricing.inputs.numbers import MAX_PERIODS, NUMBER_SCHEMA, Range

# A float, or an array with one entry for each draw. Models are expanded with plain arithmetic on either.
Value = Any
INTERVAL = (0.05, 0.95)
UNKNOWN = "unknown"
ALL_BUT_ZERO = 1e-100
_FORMS = (("low", "high"), ("low", "likely", "high"), ("mean", "sd"), ("median", "sigma"), ("draws",))


class Estimate(float):
    """A number's central value, and the distribution behind it, if any."""

    __slots__ = ("limits", "spread")
    limits: Range
    spread: dict[str, Any]

    def quantiles(self, levels: np.ndarray) -> np.ndarray:
        spread = self.spread
        if not spread:
            return np.full(levels.shape, float(self))
        if "draws" in spread:
            return np.asarray(spread["draws"])[(levels * len(spread["draws"])).astype(int)]
        if "likely" in spread:
            low, likely, high = spread["low"], spread["likely"], spread["high"]
            rising = low + np.sqrt(levels * (high - low) * (likely - low))
            falling = high - np.sqrt((1 - levels) * (high - low) * (high - likely))
            return np.where(levels * (high - low) < likely - low, rising, falling)
        if "low" in spread:
            return spread["low"] + levels * (spread["high"] - spread["low"])
        if "sigma" in spread:
            ceiling = abs((self.limits.high if self > 0 else self.limits.low) / self) if self else 1
            return self * np.exp(_truncated_normal(levels, 0, spread["sigma"], -math.inf, math.log(ceiling)))
        return _truncated_normal(levels, self, spread["sd"], self.limits.low, self.limits.high)


class Unknown(Estimate):
    """A price response that nobody has measured or assumed. It counts as zero until a price moves."""


class FittedEstimate(Estimate):
    """A number whose draws come from a fit's file of joint draws."""


def is_unknown(given: Any) -> bool:
    values = given.points.values() if isinstance(given, Curve) else [given]
    return any(isinstance(value, Unknown) for value in values)


def _truncated_normal(levels: np.ndarray, mean: float, sd: float, low: float, high: float) -> np.ndarray:
    if sd == 0:
        return np.full(levels.shape, float(mean))
    normal = NormalDist(mean, sd)
    inside = normal.cdf(low) + levels * (normal.cdf(high) - normal.cdf(low))
    return np.array([normal.inv_cdf(level) for level in inside.clip(1e-15, 1 - 1e-15)])


def parse_estimate(limits: Range, written: Any) -> Estimate:
    if written == UNKNOWN and limits is numbers.RESPONSE:
        unknown = Unknown(0.0)
        unknown.limits, unknown.spread = limits, {}
        return unknown
    spread = _parse_spread(limits, written) if isinstance(written, dict) else {}
    if not spread:
        centre = limits(written)
    elif "draws" in spread:
        centre = math.fsum(spread["draws"]) / len(spread["draws"])
    else:
        named = [spread[key] for key in ("likely", "mean", "median") if key in spread]
        centre = named[0] if named else (spread["low"] + spread["high"]) / 2
    return with_spread(centre, limits, spread)


def with_spread(centre: float, limits: Range, spread: dict[str, Any], kind: type[Estimate] = Estimate) -> Estimate:
    # A response of exactly zero is left out of the model, which an uncertain one must not be.
    estimate = kind(centre or (ALL_BUT_ZERO if spread else 0.0))
    estimate.limits, estimate.spread = limits, spread
    return estimate


def _parse_spread(limits: Range, written: dict[str, Any]) -> dict[str, Any]:
    form = next((form for form in _FORMS if set(form) == set(written)), None)
    if form is None:
        raise ValueError("should be a number, or one of " + ", ".join(f"{{{', '.join(f)}}}" for f in _FORMS))
    if form == ("draws",):
        if not isinstance(written["draws"], list) or not written["draws"]:
            raise ValueError("draws should be a list of numbers")
        return {"draws": [limits(draw) for draw in written["draws"]]}
    width = Range("zero or more", 0, math.inf)
    spread = {}
    for key in form:
        try:
            spread[key] = (width if key in ("sd", "sigma") else limits)(written[key])
        except ValueError as error:
            raise ValueError(f"{key} is {written[key]}, but {error}") from None
    if "low" in form and list(spread.values()) != sorted(spread.values()):
        raise ValueError(f"should have {' <= '.join(form)}")
    return spread


@dataclass(frozen=True)
class Curve:
    """A number that varies with tenure or with time away: straight between its points, flat beyond them."""

    points: dict[int, Value]

    @property
    def length(self) -> int:
        return max(self.points)

    def __call__(self, step: int) -> Value:
        if step in self.points:
            return self.points[step]
        before = max((point for point in self.points if point < step), default=min(self.points))
        after = min((point for point in self.points if point > step), default=before)
        if before == after:
            return self.points[before]
        share = (step - before) / (after - before)
        return (1 - share) * self.points[before] + share * self.points[after]


def parse_curve(limits: Range, written: Any) -> Curve:
    if isinstance(written, list):
        written = dict(enumerate(written, start=1))
    elif not (isinstance(written, dict) and any(str(key).isdecimal() for key in written)):
        return Curve({1: parse_estimate(limits, written)})
    if not written or not all(str(step).isdecimal() and 1 <= int(step) <= MAX_PERIODS for step in written):
        raise ValueError(f"a curve needs points at periods from 1 to {MAX_PERIODS}, such as {{1: 0.1, 12: 0.03}}")
    points = {}
    for step, value in written.items():
        try:
            points[int(step)] = parse_estimate(limits, value)
        except ValueError as error:
            raise ValueError(f"point {step} is {value}, but {error}") from None
    return Curve(points)


T = TypeVar("T")


def dotted(at: Location) -> str:
    return ".".join(map(str, at))


def map_estimates(item: T, change: Callable[[Location, Estimate], Value], at: Location = ()) -> T:
    """A copy of a validated section in which every estimate is replaced by `change(location, estimate)`."""
    mapped: Any = item
    if isinstance(item, Estimate):
        mapped = change(at, item)
    elif isinstance(item, Curve):
        flat = len(item.points) == 1
        mapped = Curve({k: map_estimates(v, change, at if flat else (*at, k)) for k, v in item.points.items()})
    elif isinstance(item, BaseModel):
        given = {key: value for key, value in vars(item).items() if key in item.model_fields_set}
        mapped = item.model_copy(update=map_estimates(given, change, at))
    elif isinstance(item, dict):
        mapped = {key: map_estimates(value, change, (*at, key)) for key, value in item.items()}
    elif isinstance(item, list):
        mapped = [map_estimates(value, change, (*at, index)) for index, value in enumerate(item)]
    return mapped


def _spread_schema(form: tuple[str, ...]) -> dict[str, Any]:
    value = {"type": "array", "items": NUMBER_SCHEMA} if form == ("draws",) else NUMBER_SCHEMA
    keys = dict.fromkeys(form, value)
    return {"type": "object", "properties": keys, "required": list(form), "additionalProperties": False}


_ESTIMATE = {"title": "number or range", "anyOf": [NUMBER_SCHEMA, {"const": UNKNOWN}, *map(_spread_schema, _FORMS)]}
_POINTS = {"type": "object", "patternProperties": {"^[0-9]+$": _ESTIMATE}, "additionalProperties": False}
ESTIMATE_SCHEMA = WithJsonSchema(_ESTIMATE)
_CURVE_SCHEMA = WithJsonSchema({"title": "curve", "anyOf": [_ESTIMATE, {"type": "array", "items": _ESTIMATE}, _POINTS]})

Chance = Annotated[Value, PlainValidator(partial(parse_estimate, numbers.CHANCE)), ESTIMATE_SCHEMA]
Count = Annotated[Value, PlainValidator(partial(parse_estimate, numbers.COUNT)), ESTIMATE_SCHEMA]
Money = Annotated[Value, PlainValidator(partial(parse_estimate, numbers.MONEY)), ESTIMATE_SCHEMA]
Response = Annotated[Value, PlainValidator(partial(parse_estimate, numbers.RESPONSE)), ESTIMATE_SCHEMA]
Multiplier = Annotated[Value, PlainValidator(partial(parse_estimate, Range("0 to 100", 0, 100))), ESTIMATE_SCHEMA]
ChanceCurve = Annotated[Curve, PlainValidator(partial(parse_curve, numbers.CHANCE)), _CURVE_SCHEMA]
ResponseCurve = Annotated[Curve, PlainValidator(partial(parse_curve, numbers.RESPONSE)), _CURVE_SCHEMA]


def stated_numbers(section: Any) -> dict[str, Estimate]:
    """Those of a validated section, by dotted name."""
    stated: dict[str, Estimate] = {}
    map_estimates(section, lambda at, estimate: stated.setdefault(dotted(at), estimate))
    return stated
