"""The lifecycle form as a graph: who is where today, and how those not subscribed come to join."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from pricing.errors import Fault, InputError, Location
from pricing.inputs.estimates import Curve, Unknown, Value, is_unknown
from pricing.inputs.schema import find
from pricing.market.arrays import MAX_STATES, too_large
from pricing.market.audience import Audience, audiences
from pricing.market.graph import Graph, Move, Slopes, State
from pricing.market.journeys import LIST, Deal, Journeys, Member, add_slopes, curve_at
from pricing.market.lifecycle import OFFERS, Legacy, LifecycleModel
from pricing.market.placement import by_bands, by_flow, least

LAPSED_YEARS = 3
MOST_LAPSED = 0.8  # of those not subscribed, where the number is assumed


def expand(model: LifecycleModel, menus: Mapping[str, Sequence[float]]) -> Graph:
    """`menus` lists the prices at which subscribers could come to be grandfathered."""
    graph, parts = Graph({}, []), audiences(model)
    faults = [*_name_prices(model, parts, menus, graph), *_read_seasons(model, graph)]
    for done, audience in enumerate(parts, start=1):
        market = _SegmentMarket(model, audience, graph)
        faults += market.faults
        graph.states += market.states
        if len(graph.states) / done * len(parts) > MAX_STATES:
            raise too_large(f"about {len(market.states) * len(parts):,} states", f"{MAX_STATES:,}")
    owners: dict[str, State] = {}
    if clash := next((state for state in graph.states if owners.setdefault(state.name, state) is not state), None):
        faults.append(
            Fault(("plans",), f"'{clash.plan}' and '{owners[clash.name].plan}' give the same state names; rename one")
        )
    if faults:
        raise InputError(faults)
    graph.unknown = _unknown_responses(parts)
    graph.assumptions = list(dict.fromkeys(graph.assumptions))
    return graph


def _name_prices(
    model: LifecycleModel, parts: list[Audience], menus: Mapping[str, Sequence[float]], graph: Graph
) -> Iterator[Fault]:
    owners: dict[str, tuple[str, str]] = {}
    for audience in parts:
        for (plan_name, offer), name in audience.price_of.items():
            plan = audience.plans[plan_name]
            today: Value = getattr(plan, offer).price if offer else plan.price
            graph.prices[name] = today
            graph.terms[name] = plan.term
            if plan.rates_at and not offer:
                graph.rates_at[name] = plan.rates_at
            if plan.prices_seen and not offer:
                graph.seen[name] = min(plan.prices_seen), max(plan.prices_seen)
            if owners.setdefault(name, (plan_name, offer)) != (plan_name, offer):
                yield Fault(("plans", plan_name), f"two prices would be named '{name}'; rename a plan or segment")
            if offer:
                graph.offers.append((name, audience.price_of[plan_name, ""]))
                if today > graph.prices[audience.price_of[plan_name, ""]]:
                    yield Fault(("plans", plan_name, offer, "price"), "is above the plan's own price; lower it")
            elif model.rises_reach_subscribers == "never":
                graph.locked_at[name] = sorted({today, *map(float, menus.get(name, ()))})


def _unknown_responses(parts: list[Audience]) -> dict[str, list[Location]]:
    unknown: dict[str, list[Location]] = defaultdict(list)
    for audience in parts:
        for name, plan in audience.plans.items():
            given: Unknown | Curve
            for keys, given in find(plan, (Unknown, Curve)):
                if is_unknown(given):
                    to = str(keys[1]) if keys[0] == "cross_elasticity" else name
                    lever = "intro" if keys[0] == "trial" and plan.intro else str(keys[0])
                    offer = lever if lever in OFFERS else ""
                    unknown[audience.price_of[to, offer]].append(("plans", name, *keys))
    return dict(unknown)


def _read_seasons(model: LifecycleModel, graph: Graph) -> Iterator[Fault]:
    for name, multipliers in model.seasons or ():
        if multipliers is None:
            continue
        if model.start is None:
            yield Fault(("seasons",), "needs to know the time of year; add `start`, such as 2027-03")
        elif len(multipliers) != model.periods_a_year:
            yield Fault(("seasons", name), f"has {len(multipliers)} values; give {model.periods_a_year}")
        else:
            week, month = (model.start.timetuple().tm_yday - 1) // 7, model.start.month - 1
            now = week if model.period == "week" else month * model.periods_a_year // 12
            graph.seasons[name] = np.roll(np.log(multipliers), -now)


class _SegmentMarket:
    """All the states of one segment."""

    def __init__(self, model: LifecycleModel, audience: Audience, graph: Graph) -> None:
        self.model, self.audience, self.plans = model, audience, audience.plans
        self.assumed: dict[str, list[str]] = defaultdict(list)  # the plans of which each thing is assumed
        self.faults: list[Fault] = []
        self.journeys = Journeys(model, audience, graph)
        for name in self.plans:
            self._place_subscribers(name)
            self._note_gaps(name)
        graph.assumptions += [f"{', '.join(plans)}: {what}." for what, plans in self.assumed.items()]
        outside = audience.market_size - sum(state.households for state in self.journeys.states.values())
        if self._refuse_negative(outside - 1e-9, ("market_size",), "leaves nobody outside the subscribers; raise it"):
            self.states: list[State] = []
            return
        self.away = self._place_lapsed(outside)
        lapsed = [state for states in self.away.values() for state in states]
        self.never = self._outsider("never", "never")
        self.never.households = outside - sum(state.households for state in lapsed)
        self._add_joins()
        crowd = "subscribers, lapsed and those on trial" if self._on_trial() else "subscribers and lapsed"
        self._refuse_negative(self.never.households, ("market_size",), f"is less than {crowd}; raise it")
        order = list(self.plans)
        members = sorted(self.journeys.states, key=lambda m: (order.index(m.plan), m.deal, m.tenure, m.position))
        self.states = [self.never, *(self.journeys.states[member] for member in members), *lapsed]
        self._add_growth(lapsed)

    def _refuse_negative(self, value: Value, at: tuple[str, ...], message: str) -> bool:
        if negative := bool(np.min(np.real(value)) < 0):
            self.faults.append(Fault(at, message + self.audience.where))
        return negative

    def _outsider(self, name: str, stays_as: str, plan: str = "") -> State:
        at = ("plans", plan) if plan else ("market_size",)
        named = self.journeys.name
        return State(named(name), at, {named(stays_as): None}, plan=plan, segment=self.audience.segment)

    def _follow(self, member: Member, arrivals: Value) -> tuple[dict[Member, Value], list[Member]]:
        """Cohort sizes along the way that stayers take from `member`, and the states that they settle in."""
        self.journeys.visit(member)
        cohorts: dict[Member, Value] = {}
        while member not in cohorts:
            cohorts[member] = arrivals
            arrivals = arrivals * self.journeys.states[member].staying
            member = self.journeys.next_today[member]
        return cohorts, list(cohorts)[list(cohorts).index(member) :]

    def _place_subscribers(self, name: str) -> None:
        plan, states = self.plans[name], self.journeys.states
        on_list = plan.subscribers - sum(old.subscribers for old in plan.legacy)
        self._refuse_negative(on_list + 1e-9, ("plans", name, "legacy"), "has more subscribers than the plan")
        cohorts, settled = self._follow(self.journeys.newcomer(name, trial=False), plan.paying(plan.stated_signups))
        # One who is about to lock in today's price is at the same point as one who has, and shares their place.
        kept = Deal("locked", 0, self.journeys.graph.prices[self.audience.price_of[name, ""]])
        twins = {m: m._replace(deal=kept) for m in cohorts if m.deal == LIST and m._replace(deal=kept) in settled}
        paying = [member for member in cohorts if member not in twins]
        recent = [cohorts[member] for member in paying if member not in settled]
        if plan.by_tenure:
            sizes = by_bands(on_list, plan.by_tenure, len(paying), len(settled))
        else:
            sizes = by_flow(on_list, recent, [cohorts[member] for member in settled])
        cohorts |= zip(paying, sizes, strict=True)
        for member, twin in twins.items():
            cohorts[member] = least(cohorts[member], cohorts[twin])
            cohorts[twin] = cohorts[twin] - cohorts[member]
        for member, size in cohorts.items():
            states[member].households = size
        for old in plan.legacy:
            self._place_legacy(name, old)
        if len(paying) > 1 and not plan.by_tenure:
            assumption = "subscribers are spread over tenure as today's sign-ups and churn would leave them"
            self.assumed[assumption].append(name)

    def _place_legacy(self, name: str, old: Legacy) -> None:
        term, periods = self.plans[name].term, self.plans[name].term * self.journeys.top[name]
        bands = old.by_tenure or dict.fromkeys(range(periods - term + 1, periods + 1), 1.0)
        for step, size in enumerate(by_bands(old.subscribers, bands, periods, term)):
            if step + 1 >= min(*bands, periods - term + 1):
                tenure, position = divmod(step, term)
                bills = old.bills + (position > 0) if old.bills else 0  # within a term, its bill is already paid
                self.journeys.visit(member := Member(name, tenure + 1, Deal("locked", bills, old.price), position))
                self.journeys.states[member].households = self.journeys.states[member].households + size

    def _note_gaps(self, name: str) -> None:
        plan = self.plans[name]
        gaps = {
            "churn is the same at every tenure (`churn` takes a curve)": plan.churn and plan.churn.length == 1,
            "a rise causes no passing spike in churn (`shock`)": plan.shock is None,
            "the end of an offer or a legacy price causes no passing spike in churn (`shock`)": (
                is_unknown(plan.shock)
                and any([*(getattr(plan, offer) for offer in OFFERS), *(old.bills for old in plan.legacy)])
            ),
            "no costs or fees (`cost`, `fee`)": not {"cost", "fee"} & plan.model_fields_set,
            "former subscribers are as likely to join as anyone else (`rejoin`)": plan.rejoin is None,
            "nobody switches plan (`switch`)": len(self.plans) > 1 and not plan.switch,
            "a trial's conversion ignores the price (`trial.elasticity`)": (
                plan.trial and "elasticity" not in plan.trial.model_fields_set
            ),
            "switching ignores prices (`elasticity.switch`)": plan.switch and plan.elasticity.switch is None,
            "other plans' prices move neither sign-ups nor churn (`cross_elasticity`)": (
                len(self.plans) > 1 and not plan.cross_elasticity
            ),
            "rejoining responds to price as sign-ups do (`elasticity.rejoin`)": (
                plan.rejoin and plan.elasticity.rejoin is None
            ),
            f"former subscribers are the last {LAPSED_YEARS} years' leavers, at today's pace (`lapsed`)": (
                plan.lapsed is None and (plan.rejoin or plan.winback or plan.intro or plan.trial)
            ),
        }
        for gap, applies in gaps.items():
            if applies:
                self.assumed[gap].append(name)

    def _place_lapsed(self, outside: Value) -> dict[str, list[State]]:
        anyone_joins = sum(plan.paying(plan.stated_signups) for plan in self.plans.values()) / outside
        flows: dict[str, list[Value]] = {}
        depths = {}
        for name, plan in self.plans.items():
            curves = (plan.rejoin, plan.elasticity.rejoin)
            depths[name] = max([plan.winback.after if plan.winback else 1, *(c.length for c in curves if c)])
            gone = self.journeys.away(name, 1)
            members = self.journeys.states.values()
            flows[name] = [sum(s.households * move.rate for s in members for move in s.moves if move.to == gone)]
            for away in range(1, max(LAPSED_YEARS * self.model.periods_a_year, depths[name])):
                returning = plan.rejoin(away) if plan.rejoin else least(anyone_joins, 1.0)
                flows[name].append(flows[name][-1] * (1 - returning))
        room = outside - sum(plan.lapsed for plan in self.plans.values() if plan.lapsed is not None)
        assumed = sum(sum(flows[name]) for name, plan in self.plans.items() if plan.lapsed is None)
        fit = least(1.0, MOST_LAPSED * room / (assumed + 1e-12)) if np.min(np.real(room)) > 0 else 0.0

        placed = {}
        for name, plan in self.plans.items():
            depth, flow = depths[name], flows[name]
            total = sum(flow) * fit if plan.lapsed is None else plan.lapsed
            placed[name] = [
                self._outsider(f"{name}_gone_{away}", f"{name}_gone_{min(away + 1, depth)}", name)
                for away in range(1, depth + 1)
            ]
            sizes = by_flow(total, flow[: depth - 1], [flow[depth - 1]])
            sizes = by_bands(total, plan.by_time_away, depth) if plan.by_time_away else sizes
            for state, size in zip(placed[name], sizes, strict=True):
                state.households = size
        return placed

    def _attraction(self, name: str, elasticity: Value) -> Slopes:
        journeys = self.journeys
        rivals = self.plans[name].cross_elasticity.items()
        cross = [journeys.response(o, c.signups) for o, c in rivals if o != name and c.signups is not None]
        return add_slopes(journeys.response(name, elasticity), *cross, journeys.season("signups"))

    def _rejoin(self, name: str, away: int, rate: Value, is_own: bool = True) -> Move:
        plan, deal = self.plans[name], LIST
        elasticity = plan.elasticity.rejoin(away) if plan.elasticity.rejoin else plan.elasticity.signups
        slopes = self._attraction(name, elasticity)
        if is_own and plan.winback and away >= plan.winback.after:
            deal = Deal("winback", plan.winback.bills)
            slopes = add_slopes(slopes, self.journeys.response(name, plan.winback.elasticity, "winback"))
        return Move(self.journeys.visit(Member(name, 1, deal)), rate, slopes)

    def _add_rejoins(self) -> dict[str, Value]:
        """How many come back to each plan today."""
        returning: dict[str, Value] = dict.fromkeys(self.plans, 0.0)
        for name, plan in self.plans.items():
            others = {other: share for other, share in plan.rejoin_to.items() if other != name}
            same = 1 - sum(others.values())
            self._refuse_negative(same + 1e-9, ("plans", name, "rejoin_to"), "sums to more than 1; lower the shares")
            for away, state in enumerate(self.away[name], start=1):
                for to, share in ({name: max(same, 0)} | others).items() if plan.rejoin else ():
                    state.moves.append(self._rejoin(to, away, share * curve_at(plan.rejoin, away), is_own=to == name))
                    returning[to] = returning[to] + state.households * state.moves[-1].rate
        return returning

    def _add_joins(self) -> None:
        """Sign-ups that no `rejoin` curve accounts for come evenly from everyone else outside.

        Former subscribers get no second trial, so they come back at the rate at which anyone else comes to pay.
        """
        like_anyone = [name for name, plan in self.plans.items() if plan.rejoin is None]
        never_paid = self.never.households
        pool = never_paid + sum(s.households for name in like_anyone for s in self.away[name])
        signups_each = {name: count / (pool + 1e-300) for name, count in self._signups_beyond_rejoins().items()}
        starters = {name: plan.starting(signups_each[name]) * never_paid for name, plan in self.plans.items()}
        newcomer = {name: self.journeys.visit(self.journeys.newcomer(name)) for name in self.plans}
        for state in self._on_trial():
            state.households = starters[state.plan]
            self.never.households = self.never.households - state.households

        for name, plan in self.plans.items():
            slopes = self._attraction(name, plan.elasticity.signups)
            tempted = self.journeys.response(name, plan.intro.elasticity, "intro") if plan.intro else {}
            starting = starters[name] / (self.never.households + 1e-300)
            self.never.moves.append(Move(newcomer[name], starting, add_slopes(slopes, tempted)))
            returning = plan.paying(signups_each[name])
            for former in like_anyone:
                for away, state in enumerate(self.away[former], start=1):
                    if former == name:
                        state.moves.append(self._rejoin(name, away, returning))
                    else:
                        state.moves.append(Move(self.journeys.visit(Member(name)), returning, slopes))

    def _signups_beyond_rejoins(self) -> dict[str, Value]:
        back, beyond = self._add_rejoins(), {}
        for name, plan in self.plans.items():
            returning = 0.0 if plan.signups is None else back[name]
            message = (
                f"is below the {np.max(np.real(returning)):,.0f} a period that `rejoin` brings back; "
                "sign-ups include them, so raise it, or lower `rejoin` or `lapsed`"
            )
            beyond[name] = plan.stated_signups - returning
            self._refuse_negative(beyond[name] + 1e-9, ("plans", name, "signups"), message)
        return beyond

    def _on_trial(self) -> list[State]:
        return [state for member, state in self.journeys.states.items() if member.deal.kind == "trial"]

    def _add_growth(self, lapsed: list[State]) -> None:
        growth = self.model.growth
        if growth is None or growth.per_year == 0:
            return
        pace = (1 + growth.per_year) ** (1 / self.model.periods_a_year) - 1
        beyond = self._outsider("beyond_market", "beyond_market")
        beyond.is_in_market = False
        self.states.append(beyond)
        if pace < 0:
            for state in (self.never, *lapsed):
                state.moves.append(Move(beyond.name, -pace, {}))
        elif not self._refuse_negative(growth.limit - 1 - 2 * pace, ("growth", "limit"), "leaves no room; raise it"):
            beyond.households = self.audience.market_size * (growth.limit - 1)
            beyond.moves.append(Move(self.never.name, pace / (growth.limit - 1), {}))
