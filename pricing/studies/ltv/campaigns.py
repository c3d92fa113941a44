"""What a campaign or an A/B test was worth, from its counts."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from pricing.errors import Fault, InputError, unknown
from pricing.inputs.estimates import INTERVAL
from pricing.studies.ltv.config import Campaign
from pricing.studies.ltv.events import EVENTS, Events, Worth

SAMPLES = 20_000
_ROOT = ("ltv", "campaigns")


def _faults(name: str, campaign: Campaign, events: Events) -> Iterator[Fault]:
    for key, names in (("plan", events.standing.plan), ("segment", events.standing.segment)):
        if (given := getattr(campaign, key)) is not None and given not in names:
            yield Fault((*_ROOT, name, key), unknown(key, given, dict.fromkeys(filter(None, names))))
            return
    if not events.mix(campaign.event, campaign.plan, campaign.segment).any():
        yield Fault((*_ROOT, name, "event"), f"the model has no such {EVENTS[campaign.event]}; add a move for it")
    elif campaign.tenure and not events.tenure[events.event == campaign.event].any():
        yield Fault((*_ROOT, name, "tenure"), "is known only of saves and win-backs in a lifecycle model; remove it")


def _extra(campaign: Campaign, generator: np.random.Generator) -> tuple[float, np.ndarray]:
    """The events that it caused, and samples of that number from Jeffreys' prior for each arm's rate."""
    if not (campaign.treated and campaign.control):
        return campaign.extra or 0.0, np.full(SAMPLES, campaign.extra)
    arms, reached = (campaign.treated, campaign.control), campaign.treated.households
    seen = [arm.successes / arm.households for arm in arms]
    drawn = [generator.beta(arm.successes + 0.5, arm.households - arm.successes + 0.5, SAMPLES) for arm in arms]
    return reached * (seen[0] - seen[1]), reached * (drawn[0] - drawn[1])


def value_campaigns(
    campaigns: Mapping[str, Campaign], events: Events, worth: Worth, seed: int
) -> Iterator[dict[str, Any]]:
    """`worth` has the central case first, and then any draws."""
    if faults := [fault for name, campaign in campaigns.items() for fault in _faults(name, campaign, events)]:
        raise InputError(faults)
    for name, campaign in campaigns.items():
        generator = np.random.default_rng(seed)
        each, classic = worth.mixed(events.mix(campaign.event, campaign.plan, campaign.segment, campaign.tenure))
        extra, extras = _extra(campaign, generator)
        costs = campaign.cost.quantiles(generator.random(SAMPLES)) if campaign.cost else 0.0
        nets = extras * np.resize(each[1:] if len(each) > 1 else each, SAMPLES) - costs
        low, high = np.quantile(nets, INTERVAL)
        yield {
            "campaign": name,
            "event": campaign.event,
            "extra": extra,
            "value": extra * each[0],
            "classic_value": extra * classic[0],
            "cost": float(campaign.cost),
            "net": extra * each[0] - campaign.cost,
            "net_low": low,
            "net_high": high,
            "chance_of_loss": (nets < 0).mean(),
        }
