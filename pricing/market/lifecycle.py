"""The lifecycle form: plans, tenure and time away, as a business describes itself."""

from collections.abc import Iterator
from functools import partial
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, Field, PlainValidator, WithJsonSchema

from pricing.errors import Fault, Location, unknown
from pricing.inputs.estimates import (
    ALL_BUT_ZERO,
    ESTIMATE_SCHEMA,
    Chance,
    ChanceCurve,
    Count,
    Curve,
    Money,
    Multiplier,
    Response,
    ResponseCurve,
    Value,
    is_unknown,
    parse_estimate,
)
from pricing.inputs.numbers import Factor, Periods, Price, Range, Share, SomePeriods, Yearly
from pricing.inputs.schema import NULLS, Section, mapping_at
from pricing.market.setting import PriceName, Setting

OFFERS = ("intro", "winback", "retention")
SIGNUPS = ("signups", "new_signups")
MAX_DELAY = 120
_ACCEPTED = Range("a share from 0 to 0.9", 0, 0.9, is_share=True)


def _grandfathering(written: Any) -> int | Literal["never"]:
    if written in ("at_once", "never"):
        return "never" if written == "never" else 0
    if not str(written).isdecimal() or int(written) > MAX_DELAY:
        raise ValueError(f"should be at_once, never, or a delay of up to {MAX_DELAY} periods")
    return int(written)


RisesReach = Annotated[
    int | Literal["never"],
    PlainValidator(_grandfathering),
    WithJsonSchema({"anyOf": [{"type": "integer", "minimum": 0}, {"enum": ["at_once", "never"]}]}),
]


def _has_weight(bands: dict[int, float]) -> dict[int, float]:
    if not sum(bands.values()) > 0:
        raise ValueError("needs a count above zero")
    return dict(sorted(bands.items()))


# Counts or shares by the first period of each band, such as {1: 500, 4: 900, 13: 2000}.
Bands = Annotated[dict[SomePeriods, Annotated[float, Field(ge=0, le=1e12)]], AfterValidator(_has_weight)]


class Elasticity(Section):
    """The percentage change in each rate for a lasting 1% rise in the plan's own price."""

    signups: Response = None
    """Usually below zero."""
    churn: ResponseCurve | None = None
    """By tenure; usually above zero."""
    rejoin: ResponseCurve | None = None
    """By periods away. Default: the same as for sign-ups."""
    switch: ResponseCurve | None = None
    """Of switching to another plan, as this one gets dearer than that one."""


class CrossElasticity(Section):
    signups: Response = None
    """Of this plan's sign-ups, to that plan's price."""
    churn: ResponseCurve | None = None
    """Of this plan's churn, by tenure."""
    switch: Response = None
    """Of switching to that plan. Default: the opposite of `elasticity.switch`."""


class Offer(Section):
    price: Price
    """Today's offer price. Where there is no offer yet, give the plan's own price."""
    bills: int = Field(ge=1, le=60)
    """How many bills it lasts."""
    elasticity: Response
    """The response of take-up to the offer's price."""


class Winback(Offer):
    after: SomePeriods = 1
    """Periods away before it is offered."""


class Retention(Offer):
    accepted: Annotated[Value, PlainValidator(partial(parse_estimate, _ACCEPTED)), ESTIMATE_SCHEMA]
    """The share of those who try to cancel who take it, at today's offer price."""


class Trial(Section):
    periods: int = Field(1, ge=1, le=60)
    """How long it lasts."""
    conversion: Chance
    """The share who go on to pay."""
    elasticity: Response = 0.0
    """The response of conversion to the price of the first bill, on top of `elasticity.signups`."""


class Legacy(Section):
    price: Price
    """Per bill."""
    subscribers: Count
    """How many of the plan's subscribers pay it."""
    bills: SomePeriods | None = None
    """Bills left before they move to the plan's price. Default: they keep it."""
    by_tenure: Bands | None = None
    """Default: all are of the longest tenure."""


class Plan(Section):
    """A plan, or the part of one that `defaults` or a segment gives."""

    price: Price | None = None
    """Today's price, per bill."""
    term: int = Field(1, ge=1, le=156)
    """Periods that one bill covers: 12 for an annual plan. Its tenure, churn and switching count in terms."""
    prices_seen: Annotated[list[Price], Field(min_length=1)] | None = None
    """The prices at which its responses were measured. An optimum outside them gets a note."""
    rates_at: Price | None = None
    """The price at which its rates are stated, where today's is too new to have been measured."""
    share_paid: dict[SomePeriods, Factor] = Field(default_factory=dict)
    """The mean share of the price that is paid after coupons and offers, at some tenures: {1: 0.5, 3: 0.97}."""
    subscribers: Count = None
    """Today's, those on legacy prices included."""
    by_tenure: Bands | None = None
    """How those on the plan's price are spread over periods subscribed."""
    signups: Count = None
    """People who start the plan in one period, returning ones included."""
    new_signups: Count = None
    """In place of `signups`: the same without those whom `rejoin` brings back."""
    signups_count: Literal["trials", "paying"] = "trials"
    """On a plan with a trial, whether those two count people who start it, or people who go on to pay."""
    churn: ChanceCurve | None = None
    """The share who leave after each bill, by tenure."""
    elasticity: Elasticity = Field(default_factory=Elasticity)
    shock: ResponseCurve | None = None
    """The percentage rise in churn, once, for each 1% that a subscriber's own bill rises; by tenure."""
    cross_elasticity: dict[str, CrossElasticity] = Field(default_factory=dict)
    """Responses to other plans' prices."""
    switch: dict[str, ChanceCurve] = Field(default_factory=dict)
    """The share who move to each other plan after each bill, by tenure."""
    rejoin: ChanceCurve | None = None
    """The share of former subscribers who come back in a period, by periods away."""
    rejoin_to: dict[str, Share] = Field(default_factory=dict)
    """The share of those coming back who choose each other plan."""
    lapsed: Count = None
    """Former subscribers today."""
    by_time_away: Bands | None = None
    """How they are spread over periods away."""
    cost: Money = 0.0
    """Cost per subscriber per period."""
    fee: Chance = 0.0
    """Cost as a share of the price: card and app-store fees."""
    trial: Trial | None = None
    """A free trial for first-time subscribers."""
    intro: Offer | None = None
    """A lower price for first-time subscribers."""
    winback: Winback | None = None
    """A lower price for former subscribers."""
    retention: Retention | None = None
    """A lower price for those who try to cancel."""
    legacy: list[Legacy] = Field(default_factory=list)
    """Older prices that some of today's subscribers still pay."""

    @property
    def stated_signups(self) -> Value:
        return self.new_signups if self.signups is None else self.signups

    @property
    def conversion(self) -> Value:
        """The share of first-time starters who go on to pay."""
        return self.trial.conversion if self.trial else 1.0

    def paying(self, signups: Value) -> Value:
        """How many of some first-time sign-ups, counted as this plan counts them, go on to pay."""
        return signups if self.signups_count == "paying" else signups * self.conversion

    def starting(self, signups: Value) -> Value:
        """How many people start the plan, or its trial, to give those sign-ups."""
        return signups / (self.conversion + ALL_BUT_ZERO) if self.signups_count == "paying" else signups


class Segment(Section):
    share: Share | None = None
    """Its share of the market, and of every plan's subscribers and sign-ups."""
    market_size: Count = None
    """In place of a share of the whole."""
    sensitivity: Multiplier = 1.0
    """Multiplies all its elasticities and shocks."""
    plans: dict[str, Plan] = Field(default_factory=dict)
    """What differs here. A `price` makes a price of its own, named plan_segment."""


class Seasons(Section):
    """Multipliers for each period of the year, from January."""

    signups: list[Factor] | None = None
    """On joining and rejoining."""
    churn: list[Factor] | None = None
    """On leaving."""


class Growth(Section):
    per_year: Yearly
    """Today's growth of the market. Below zero, households that are not subscribed drop out of it."""
    limit: Factor = 2.0
    """Growth slows as the market nears this multiple of today's size."""


class Inflation(Section):
    willingness: Yearly
    """Yearly rise in what people will pay. Real figures are deflated by it."""
    costs: Yearly | None = None
    """Yearly rise in costs. Default: the same."""
    periods: Periods | None = None
    """After this long (default: five years), prices and costs are taken to keep pace with inflation."""
    figures: Literal["real", "nominal"] = "real"
    """The terms in which the discount is given and revenue is reported."""


class LifecycleModel(Setting):
    market_size: Count = None
    """Households that could ever subscribe, today's subscribers included."""
    plans: dict[PriceName, Plan] = Field(min_length=1)
    defaults: Plan = Field(default_factory=Plan)
    """What every plan has unless it says otherwise."""
    segments: dict[str, Segment] = Field(default_factory=dict)
    rises_reach_subscribers: RisesReach = 0
    """Grandfathering: at_once, after this many periods, or never."""
    seasons: Seasons | None = None
    growth: Growth | None = None
    inflation: Inflation | None = None

    def written_plans(self) -> Iterator[tuple[Location, Plan]]:
        yield ("defaults",), self.defaults
        yield from ((("plans", name), plan) for name, plan in self.plans.items())
        for segment, spec in self.segments.items():
            yield from ((("segments", segment, "plans", name), plan) for name, plan in spec.plans.items())

    def warnings(self) -> Iterator[Fault]:
        """Responses that point the unusual way."""
        joins, leaves = "more join as it gets dearer", "fewer leave as it gets dearer"
        for at, plan in self.written_plans():
            expected = [
                (("elasticity", "signups"), plan.elasticity.signups, -1, joins),
                (("elasticity", "rejoin"), plan.elasticity.rejoin, -1, joins),
                (("elasticity", "churn"), plan.elasticity.churn, 1, leaves),
                (("elasticity", "switch"), plan.elasticity.switch, 1, leaves),
                (("shock",), plan.shock, 1, leaves),
            ]
            offers = {kind: offer for kind in (*OFFERS, "trial") if (offer := getattr(plan, kind))}
            expected += [((kind, "elasticity"), offer.elasticity, -1, joins) for kind, offer in offers.items()]
            for key, given, sign, meaning in expected:
                values = given.points.values() if isinstance(given, Curve) else [given or 0]
                if any(value * sign < -ALL_BUT_ZERO for value in values):
                    yield Fault((*at, *key), f"{meaning}; check the sign")


M = TypeVar("M", bound=Section)


def overlay(base: M, top: M) -> M:
    """`base` with whatever `top` gives; elasticities are taken one by one, and `unknown` hides nothing."""
    given = {key: getattr(top, key) for key in top.model_fields_set}
    given = {key: value for key, value in given.items() if not is_unknown(value) or getattr(base, key) is None}
    if isinstance(base, Plan) and given.keys() & set(SIGNUPS):
        given = dict.fromkeys(SIGNUPS) | given
    if isinstance(base, Plan) and "elasticity" in given:
        given["elasticity"] = overlay(base.elasticity, given["elasticity"])
    return base.model_copy(update=given)


def price_name(plan: str, offer: str = "", segment: str = "") -> str:
    return "_".join(part for part in (plan, offer, segment) if part)


def price_names(data: Any) -> list[str]:
    """Every price that the data, as written, may define."""
    segments = ["", *mapping_at(data, "segments")]
    names = []
    for plan in mapping_at(data, "plans"):
        shared = mapping_at(data, "defaults") | mapping_at(data, "plans", plan)
        for segment in segments:
            given = mapping_at(data, "segments", segment, "plans", plan) if segment else shared
            names += [price_name(plan, "", segment)] if "price" in given or not segment else []
            names += [price_name(plan, offer, segment) for offer in OFFERS if offer in given]
    return names


def cross_check(data: Any) -> Iterator[Fault]:
    """Faults between fields, found in the data as written."""
    plans, segments, defaults = (mapping_at(data, key) for key in ("plans", "segments", "defaults"))
    written: dict[Location, Any] = {("defaults",): defaults} | {("plans", n): p for n, p in plans.items()}
    for segment in segments:
        for name, plan in mapping_at(segments, segment, "plans").items():
            written["segments", segment, "plans", name] = plan
            if name not in plans:
                yield Fault(("segments", segment, "plans", name), unknown("plan", name, plans))
    for at, plan in written.items():
        if all(mapping_at(plan).get(key) not in NULLS for key in SIGNUPS):
            yield Fault((*at, "new_signups"), "is given as well as `signups`; keep one")
        for key in ("switch", "cross_elasticity", "rejoin_to"):
            for other in mapping_at(plan, key):
                if other not in plans:
                    yield Fault((*at, key, other), unknown("plan", other, plans))
                elif other == at[-1]:
                    yield Fault((*at, key, other), "names the plan itself; name another plan")

    for name in plans:
        for segment in segments or [""]:
            layers = [defaults, plans[name], mapping_at(segments, segment, "plans", name)]
            for key in ("price", "subscribers", "signups", "churn", "elasticity.signups", "elasticity.churn"):
                *parents, last = key.split(".")
                ways = SIGNUPS if key == "signups" else [last]
                if all(mapping_at(layer, *parents).get(way) in NULLS for layer in layers for way in ways):
                    yield Fault(("plans", name, *parents, last), "is missing; add it here or under `defaults`")
    sized = [mapping_at(segments, segment).get("market_size") not in NULLS for segment in segments]
    if mapping_at(data).get("market_size") in NULLS and not (sized and all(sized)):
        yield Fault(("market_size",), "is missing; add the number of households that could ever subscribe")
