"""The states that a subscriber passes through, and what moves them on.

Plans, terms, trials, offers and grandfathering all come down to what a subscriber's bill is (a tap), and
which state comes next. States are found by following moves, so the levers combine freely.
"""

from typing import NamedTuple

import numpy as np

from pricing.inputs.estimates import Curve, Value
from pricing.market.arrays import MAX_STATES, MIN_REMAINDER, too_large
from pricing.market.audience import Audience
from pricing.market.graph import Graph, Kind, Move, Signal, Slopes, State, Tap, level
from pricing.market.lifecycle import OFFERS, LifecycleModel
from pricing.market.placement import least


class Deal(NamedTuple):
    kind: str = ""  # the list price; or an offer's name, "trial" or "locked"
    bills_left: int = 0  # this one included; 0 is without end
    price: float = 0.0  # where locked; on an offer, the locked price to return to


LIST = Deal()


class Member(NamedTuple):
    plan: str
    tenure: int = 1  # in terms
    deal: Deal = LIST
    position: int = 0  # periods since the last bill
    ended: Deal | None = None  # the deal that paid the last bill, if this one may be a rise on it


def curve_at(curve: Curve | None, step: int) -> Value:
    return 0.0 if curve is None else curve(step)


def add_slopes(*parts: Slopes) -> Slopes:
    total: Slopes = {}
    for part in parts:
        for signal, value in part.items():
            total[signal] = total.get(signal, 0.0) + value
    return total


class Journeys:
    """One audience's subscriber states, in `states`, growing as `visit` is called."""

    def __init__(self, model: LifecycleModel, audience: Audience, graph: Graph) -> None:
        self.audience, self.graph, self.plans = audience, graph, audience.plans
        self.notice = model.notice
        self.locks = model.rises_reach_subscribers == "never"
        self.delay = 0 if self.locks else int(model.rises_reach_subscribers)
        self.states: dict[Member, State] = {}
        self.next_today: dict[Member, Member] = {}  # where those who stay go, at today's prices
        self._waiting: list[Member] = []
        reach = {name: self._longest_curve(name) for name in self.plans}
        # Switchers carry their tenure, so plans of one term count equally far.
        self.top = {
            name: max(reach[other] for other, peer in self.plans.items() if peer.term == plan.term)
            for name, plan in self.plans.items()
        }

    def name(self, text: str) -> str:
        return f"{self.audience.segment}/{text}" if self.audience.segment else text

    def away(self, plan: str, periods: int) -> str:
        return self.name(f"{plan}_gone_{periods}")

    def visit(self, member: Member) -> str:
        """The name of a member's state, which is built along with all that follow from it."""
        self._waiting.append(member)
        while self._waiting:
            if (found := self._waiting.pop()) not in self.states:
                self.states[found] = self._trial_state(found) if found.deal.kind == "trial" else self._state(found)
            if len(self.states) > MAX_STATES:
                raise too_large(f"over {MAX_STATES:,} states", f"{MAX_STATES:,}")
        return self._name_of(member)

    def newcomer(self, plan: str, trial: bool = True) -> Member:
        spec = self.plans[plan]
        if trial and spec.trial:
            return Member(plan, 1, Deal("trial", spec.trial.periods))
        return Member(plan, 1, Deal("intro", spec.intro.bills) if spec.intro else LIST)

    def response(self, plan: str, elasticity: Value, offer: str = "", tap: Tap | None = None) -> Slopes:
        """A lasting response to a plan's price or offer, or to the bill that `tap` gives in its place."""
        name = self.audience.price_of[plan, offer]
        stated_at = self.graph.rates_at.get(name, self.graph.prices[name])
        return {level(tap or Tap(name), stated_at): elasticity * self.audience.sensitivity}

    def season(self, name: str) -> Slopes:
        return {name: 1.0} if name in self.graph.seasons else {}

    def _longest_curve(self, name: str) -> int:
        plan = self.plans[name]
        curves = [plan.churn, plan.shock, plan.elasticity.churn, plan.elasticity.switch, *plan.switch.values()]
        curves += [cross.churn for cross in plan.cross_elasticity.values()]
        past_delay = -(-self.delay // plan.term) + 2 if self.delay else 1
        return max(past_delay, *plan.share_paid, *(curve.length for curve in curves if curve))

    def _name_of(self, member: Member) -> str:
        def of_deal(deal: Deal) -> str:
            parts = [deal.kind.replace("locked", ""), f"at_{deal.price:.12g}" if deal.price else ""]
            return "_".join(filter(None, [*parts, f"{deal.bills_left}_left" if deal.bills_left else ""]))

        parts = [member.plan, str(member.tenure), f"+{member.position}" if member.position else ""]
        parts += [of_deal(member.deal), f"after_{of_deal(member.ended)}" if member.ended else ""]
        return self.name("_".join(part for part in parts if part))

    def _leads_to(self, member: Member) -> str:
        self._waiting.append(member)
        return self._name_of(member)

    def _bill(self, plan: str, tenure: int, deal: Deal) -> Tap:
        """The price of a bill, on its day. A delayed rise is the lowest price of the last few periods."""
        if deal.kind == "locked":
            return Tap(deal.price)
        sheltered = 0 if deal.kind else min(self.delay, (tenure - 1) * self.plans[plan].term)
        return Tap(self.audience.price_of[plan, deal.kind], 0, sheltered, deal.price)

    def _successor(self, member: Member) -> Member:
        term, deal = self.plans[member.plan].term, member.deal
        if member.position + 1 < term:
            return member._replace(position=member.position + 1)
        tenure = min(member.tenure + 1, self.top[member.plan])
        if deal.bills_left == 1:
            after = Deal("locked", 0, deal.price) if deal.kind in OFFERS and deal.price else LIST
            return Member(member.plan, tenure, after, ended=deal._replace(bills_left=0) if term == 1 else None)
        return Member(member.plan, tenure, deal._replace(bills_left=max(deal.bills_left - 1, 0)))

    def _trial_state(self, member: Member) -> State:
        plan, left = self.plans[member.plan], member.deal.bills_left
        following, moves = member._replace(deal=Deal("trial", left - 1)), []
        if left == 1 and plan.trial:
            following = self.newcomer(member.plan, trial=False)
            # Those who drop out have still never paid. Their response is the one that gives conversion its own.
            odds = plan.conversion / (1 - least(plan.conversion, 1 - MIN_REMAINDER))
            slopes = self.response(member.plan, -plan.trial.elasticity * odds, following.deal.kind)
            moves = [Move(self.name("never"), 1 - plan.conversion, slopes)]
        self.next_today[member] = following
        name, at = self._name_of(member), ("plans", member.plan)
        stay: dict[str, Signal | None] = {self._leads_to(following): None}
        return State(name, at, stay, moves, cost=plan.cost, plan=member.plan, segment=self.audience.segment)

    def _state(self, member: Member) -> State:
        plan = self.plans[member.plan]
        bill = self._bill(member.plan, member.tenure, member.deal).earlier(self.notice + member.position)
        following = self._successor(member)
        stay: dict[str, Signal | None] = {}
        if self.locks and member.deal == LIST:
            # They keep the price of this bill: one way on for each price that it could be.
            price = self.audience.price_of[member.plan, ""]
            for point in self.graph.locked_at[price]:
                locked = following._replace(deal=Deal("locked", 0, point))
                stay[self._leads_to(locked)] = Signal(Kind.DIFFERS, bill, Tap(point))
            following = following._replace(deal=Deal("locked", 0, self.graph.prices[price]))
        else:
            stay[self._leads_to(following)] = None
        self.next_today[member] = following
        return State(
            name=self._name_of(member),
            at=("plans", member.plan),
            remainder=stay,
            moves=self._choices(member) if member.position + 1 == plan.term else [],
            bill=bill,
            term=plan.term,
            is_billed=member.position == 0,
            share_paid=1.0 if member.deal.kind in OFFERS else self._share_paid(member),
            cost=plan.cost,
            fee=plan.fee,
            plan=member.plan,
            segment=self.audience.segment,
        )

    def _share_paid(self, member: Member) -> float:
        points = sorted(self.plans[member.plan].share_paid.items())
        return float(np.interp(member.tenure, *np.transpose(points))) if points else 1.0

    def _faced(self, member: Member) -> tuple[Deal, Tap, Tap]:
        """The deal and the bill that a member weighs at the end of a term, and the bill before it."""
        plan, term = member.plan, self.plans[member.plan].term
        bill = self._bill(plan, member.tenure, member.deal)
        if term == 1:
            before = self._bill(plan, max(member.tenure - 1, 1), member.ended or member.deal).earlier(1)
            lag = self.notice if self.locks else 0  # an announced rise does not concern those who keep their price
            return member.deal, bill.earlier(lag), before.earlier(lag)
        renewal, lag = self._successor(member), max(self.notice - 1, 0)
        return (renewal.deal, self._bill(plan, renewal.tenure, renewal.deal).earlier(lag), bill.earlier(lag + term))

    def _choices(self, member: Member) -> list[Move]:
        """Leaving, taking a retention offer, and switching plan."""
        name, tenure, plan = member.plan, member.tenure, self.plans[member.plan]
        deal, bill, before = self._faced(member)
        offer = "" if deal.kind == "locked" else deal.kind
        leaving = [self.response(name, curve_at(plan.elasticity.churn, tenure), offer, bill), self.season("churn")]
        if bill != before:
            earlier = (member.ended if plan.term == 1 else None) or member.deal
            kind = Kind.LOST_DISCOUNT if earlier.kind in OFFERS and earlier.kind != deal.kind else Kind.RISE
            leaving.append({Signal(kind, bill, before): curve_at(plan.shock, tenure) * self.audience.sensitivity})
        leaving += [self.response(o, curve_at(c.churn, tenure)) for o, c in plan.cross_elasticity.items() if o != name]

        churn, moves = curve_at(plan.churn, tenure), []
        has_settled_price = not (member.deal.bills_left or member.ended or (self.locks and member.deal == LIST))
        if plan.retention and has_settled_price:
            # Churn is net of saves, and a better offer takes its extra saves from those who would have left.
            odds = plan.retention.accepted / (1 - plan.retention.accepted)
            saved = Member(
                name, min(tenure + 1, self.top[name]), Deal("retention", plan.retention.bills, member.deal.price)
            )
            tempted = self.response(name, plan.retention.elasticity, "retention")
            moves.append(Move(self._leads_to(saved), churn * odds, add_slopes(*leaving, tempted)))
            leaving.append(self.response(name, -plan.retention.elasticity * odds, "retention"))
        moves.insert(0, Move(self.away(name, 1), churn, add_slopes(*leaving)))

        for other, rate in plan.switch.items():
            if other != name:
                carried = min(tenure * plan.term // self.plans[other].term + 1, self.top[other])
                pull = curve_at(plan.elasticity.switch, tenure)
                stated = cross.switch if (cross := plan.cross_elasticity.get(other)) else None
                rival = self.response(other, -pull if stated is None else stated)
                slopes = add_slopes(self.response(name, pull, offer, bill), rival)
                moves.append(Move(self._leads_to(Member(other, carried)), rate(tenure), slopes))
        return moves
