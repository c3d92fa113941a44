"""Each segment's plans with nothing left implicit: defaults applied, shares taken, prices named."""

from collections.abc import Iterator
from dataclasses import dataclass

from pricing.errors import Fault, InputError
from pricing.inputs.estimates import Value
from pricing.market.lifecycle import OFFERS, LifecycleModel, Plan, Segment, overlay, price_name

_COUNTS = ("subscribers", "signups", "new_signups", "lapsed")


@dataclass(frozen=True)
class Audience:
    segment: str
    market_size: Value
    sensitivity: Value
    plans: dict[str, Plan]
    price_of: dict[tuple[str, str], str]  # by plan and offer; the list price's offer is ""

    @property
    def where(self) -> str:
        return f" (segment '{self.segment}')" if self.segment else ""


def audiences(model: LifecycleModel) -> list[Audience]:
    if faults := list(_share_faults(model)):
        raise InputError(faults)
    return [_audience(model, name, spec) for name, spec in (model.segments or {"": Segment(share=1)}).items()]


def _audience(model: LifecycleModel, name: str, segment: Segment) -> Audience:
    share = 1.0 if segment.share is None else segment.share
    plans, price_of = {}, {}
    for plan_name, written in model.plans.items():
        shared, own = overlay(model.defaults, written), segment.plans.get(plan_name, Plan())
        scaled = {key: getattr(shared, key) * share for key in _COUNTS if getattr(shared, key) is not None}
        scaled["legacy"] = [old.model_copy(update={"subscribers": old.subscribers * share}) for old in shared.legacy]
        plans[plan_name] = plan = overlay(shared.model_copy(update=scaled), own)
        price_of[plan_name, ""] = price_name(plan_name, "", name if own.price else "")
        for offer in OFFERS:
            if getattr(plan, offer):
                price_of[plan_name, offer] = price_name(plan_name, offer, name if getattr(own, offer) else "")
    size = model.market_size * share if segment.market_size is None else segment.market_size
    return Audience(name, size, segment.sensitivity, plans, price_of)


def _share_faults(model: LifecycleModel) -> Iterator[Fault]:
    shares = [segment.share for segment in model.segments.values() if segment.share is not None]
    if shares and abs(sum(shares) - 1) > 1e-3:
        yield Fault(("segments",), f"the shares sum to {sum(shares):g}; make them sum to 1")
    for name, segment in model.segments.items():
        own = [segment.plans.get(plan, Plan()) for plan in model.plans]
        counts = [segment.market_size, *(count for plan in own for count in (plan.subscribers, plan.stated_signups))]
        if segment.share is None and any(count is None for count in counts):
            yield Fault(("segments", name), "needs a `share`, or its own market size, subscribers and sign-ups")
