"""Faults between a config's sections, and between the config and its model."""

import os
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from pricing.errors import Fault, InputError, unknown
from pricing.inputs.document import Document
from pricing.inputs.estimates import Unknown, stated_numbers
from pricing.inputs.schema import NULLS, find, has_section, mapping_at, validate
from pricing.market import rules_config
from pricing.market.lifecycle import LifecycleModel
from pricing.market.model import Market
from pricing.market.rules import Rules
from pricing.market.schedule import Schedule
from pricing.project.config import SEARCHES, SECTIONS, STUDIES, RunConfig
from pricing.solver.size import horizon_of, refuse_if_too_large
from pricing.studies import discount
from pricing.studies.compare.config import HOLD, MYOPIC, OPTIMUM, ROBUST, CompareConfig, ScheduleSpec
from pricing.studies.own_schedules import DATE, REPEAT, read_schedule

_SCENARIOS = (("counterfactual",), ("counterfactual", "against"))


def sections_given(data: dict[str, Any]) -> set[str]:
    return {key for key in ("model", *SECTIONS, "service") if has_section(data, key)}


def section_faults(data: dict[str, Any]) -> Iterator[Fault]:
    given = sections_given(data)
    if {"fit", "model"} <= given:
        yield Fault(("model",), "is given as well as `fit`, which makes one; keep one, and see `fit.assume`")
    fit, users = mapping_at(data, "fit"), sorted(given & {*SEARCHES, *STUDIES})
    if fit and users and all(part.get("market_size") in NULLS for part in (fit, mapping_at(fit, "assume"))):
        yield Fault(
            ("fit", "market_size"),
            f"is missing, and `{users[0]}` needs it; add the households that could ever subscribe",
        )
    for section in SEARCHES[1:]:
        if section in given and "optimize" not in given:
            yield Fault((section,), "needs an `optimize` section, which says what prices are allowed; add one")


def name_faults(data: dict[str, Any], prices: list[str]) -> Iterator[Fault]:
    yield from rules_config.cross_check(data.get("optimize"), prices, ("optimize",))
    for name in mapping_at(data, "export", "stripe", "products"):
        if prices and name not in prices:
            yield Fault(("export", "stripe", "products", name), unknown("price", name, prices))


def _policies(data: dict[str, Any]) -> list[str] | None:
    """The names of the schedules that a run will find, unless a faulty `compare` hides them."""
    names = [OPTIMUM, HOLD] if has_section(data, "optimize") else [HOLD]
    names += [ROBUST] if has_section(data.get("uncertainty"), "robust") else []
    if not has_section(data, "compare"):
        return names
    compare, _ = validate(CompareConfig, data["compare"])
    return names + compare.policies if compare else None


def _no_policy(name: str, known: list[str], kind: str) -> str:
    if name == OPTIMUM:
        return "needs an `optimize` section to find the optimum; add one"
    if name == ROBUST:
        return "needs `uncertainty.robust` to find the robust schedule; add it"
    if name in CompareConfig().policies and MYOPIC not in known:
        return "needs a `compare` section to find that policy; add one"
    return unknown(kind, name, known)


def policy_faults(data: dict[str, Any], folder: Path) -> Iterator[Fault]:
    if (known := _policies(data)) is None:
        return

    def is_unknown(name: Any) -> bool:
        return isinstance(name, str) and name not in (*NULLS, *known)

    if is_unknown(name := mapping_at(data, "export").get("policy", "null")):
        yield Fault(("export", "policy"), _no_policy(name, known, "policy"))
    for at in (("ltv",), ("forecast",), *_SCENARIOS):
        name = mapping_at(data, *at, "schedule").get("file", mapping_at(data, *at).get("schedule", "null"))
        if is_unknown(name) and not os.path.isfile(folder / name):  # noqa: PTH113  (Path's raises on too long a name)
            yield Fault((*at, "schedule"), _no_policy(name, known, "policy or file"))


def _counts_paying_signups(market: Market) -> bool:
    plans = market.model.written_plans() if isinstance(market.model, LifecycleModel) else ()
    return any(plan.signups_count == "paying" for _, plan in plans)


def number_faults(data: dict[str, Any], market: Market) -> Iterator[Fault]:
    """Of the keys that name the model's numbers."""
    patterns = mapping_at(data, "uncertainty", "scale")
    changes = {(*at, "numbers", n): x for at in _SCENARIOS for n, x in mapping_at(data, *at, "numbers").items()}
    stated = stated_numbers(market.model) if patterns or changes else {}
    known = [name for name, number in stated.items() if not isinstance(number, Unknown)]
    names = [*known, *(key for key in discount.Discounting.model_fields if data.get(key) not in NULLS)]
    for pattern in patterns:
        if not any(fnmatchcase(name, pattern) for name in names):
            yield Fault(("uncertainty", "scale", pattern), unknown("number", pattern, names))
    for at, written in changes.items():
        if at[-1] not in stated:
            yield Fault(at, unknown("number", at[-1], stated))
        elif at[-1].endswith(".trial.conversion") and _counts_paying_signups(market):
            remedy = "use `multiply: {joined: ...}` with the same factor"
            yield Fault(at, f"would change nothing, as this model's sign-ups count those who pay; {remedy}")
        elif isinstance(written, str):  # or the schema reports it
            try:
                stated[at[-1]].limits(written)
            except ValueError as error:
                yield Fault(at, str(error))


def _faults_with_market(config: RunConfig, market: Market) -> Iterator[Fault]:
    model = market.model
    if config.optimize or config.ltv or config.forecast or (config.counterfactual and not config.counterfactual.date):
        # Under inflation even a price that is held moves, in real terms.
        is_inflated = market.inflation and market.inflation.willingness and market.inflation_periods
        yield from market.unknown_responses(market.prices if is_inflated else market.graph.rates_at, rising=())
    if config.optimize:
        ranges, today = config.optimize.prices, market.graph.prices
        cuts = {name for name, given in ranges.items() if len(given.menu) == 1 and given.menu[0] <= today[name]}
        yield from market.unknown_responses(
            ranges, () if config.optimize.rules.max_increase == 0 else ranges.keys() - cuts
        )
    is_finite = config.ltv and config.ltv.horizon and not config.optimize
    if not is_finite and market.real_discount(config.factor(model.periods_a_year)) > discount.MAX_DISCOUNT:
        key = "discount" if config.discount else "discount_rate_per_year"
        yield Fault((key,), "is nominal here, and does not outweigh inflation; discount more heavily")
    if config.compare and config.compare.grandfathering:
        at = ("compare", "grandfathering")
        if not isinstance(model, LifecycleModel):
            yield Fault(at, "needs a model in the lifecycle form, which knows when each subscriber joined")
        elif "never" in config.compare.grandfathering and config.optimize:
            offers = dict(market.graph.offers)
            if ranged := [n for n, given in config.optimize.prices.items() if not given.choices and n not in offers]:
                yield Fault(at, f"`never` needs menus; give `choices` for {', '.join(ranged)}")
    if config.export:
        for name in {DATE, REPEAT} & set(market.prices):
            yield Fault(("export",), f"has its own column '{name}'; rename that price")
        if config.export.stripe and not (model.start and model.currency):
            yield Fault(("export", "stripe"), "needs `start` and `currency` in the model; add them")


def _plan_faults(rules: Rules) -> Iterator[Fault]:
    market, at = rules.market, ("optimize", "rules")
    closed = rules.closed(rules.plan or 5 * market.model.periods_a_year)
    if not rules.open(len(closed["plan_periods"])).any():
        blamed = " or ".join(rule for rule, periods in closed.items() if periods.any())
        notice = f", after {market.model.notice} period(s) of notice" if market.model.notice else ""
        yield Fault(at, f"leave no period in which a price may change{notice}; relax {blamed}")
    if market.inflation and (rules.plan is None or rules.plan + market.model.notice > market.inflation_periods + 1):
        yield Fault(
            (*at, "plan_periods"),
            f"must end while inflation is modelled, which is for {market.inflation_periods} periods; "
            "set a plan that short, or raise the model's inflation.periods",
        )


def checked_schedules(config: RunConfig, market: Market, document: Document) -> dict[str, Schedule]:
    """The user's own schedules, once all that needs both the config and the market has been checked."""
    faults, schedules, policies = list(_faults_with_market(config, market)), {}, _policies(document.data) or []
    for at, spec in find(config, ScheduleSpec):
        try:
            if at[0] == "compare":
                schedules[str(at[-1])] = read_schedule(market, spec, document.folder, at)
            elif spec.file not in policies:
                read_schedule(market, spec, document.folder, at)
        except InputError as error:
            faults += error.faults
    if config.optimize:
        try:
            rules = Rules(market, config.optimize.prices, config.optimize.rules)
            refuse_if_too_large(rules, horizon_of(rules, config.factor(market.model.periods_a_year)))
            rules.first_prices()
            faults += _plan_faults(rules)
        except InputError as error:
            if not faults:
                raise
            faults += error.faults
    if faults:
        raise InputError(faults)
    return schedules
