"""A market model in either form, checked and ready to compute with."""

import datetime as dt
import math
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from pricing.errors import Fault, InputError, Location, unknown
from pricing.inputs.document import Document
from pricing.inputs.estimates import Estimate, FittedEstimate, Value, map_estimates
from pricing.inputs.schema import mapping_at, validate
from pricing.market import general, lifecycle, response
from pricing.market.arrays import Wiring, rate_faults
from pricing.market.expansion import expand
from pricing.market.general import GeneralModel
from pricing.market.graph import Graph, Kind, Signal, Tap
from pricing.market.joint_draws import with_draws
from pricing.market.lifecycle import LifecycleModel
from pricing.market.response import Array, Chain
from pricing.market.schedule import Schedule, rows_at

Model = GeneralModel | LifecycleModel
INFLATION_YEARS = 5
STEP_ROUNDING = 32  # timelines are padded to a multiple of this, so that similar ones share compiled kernels
STEEP_REMAINDER = 50


def _is_general(data: Any) -> bool:
    return bool({"prices", "states", "moves"} & mapping_at(data).keys()) and "plans" not in mapping_at(data)


def price_names(data: Any) -> list[str]:
    return (general if _is_general(data) else lifecycle).price_names(data)


def draws_beside(model: Model, document: Document) -> bytes | None:
    path = document.folder / (model.draws or "")
    return path.read_bytes() if model.draws and path.is_file() else None


def read_model(document: Document, draws: bytes | None = None) -> Model:
    """The model that a document describes, with `draws` or those beside it. The error has all that is wrong."""
    model: Model | None
    if _is_general(document.data):
        model, faults = validate(GeneralModel, document.data)
        faults += general.cross_check(document.data)
    else:
        model, faults = validate(LifecycleModel, document.data)
        faults += lifecycle.cross_check(document.data)
    if model is None or faults or document.repeats:
        raise InputError(document.locate(fault, always=True) for fault in (*document.repeats, *faults))
    draws = draws or draws_beside(model, document)
    return with_draws(model, draws, str(document.folder / model.draws)) if draws and model.draws else model


class Timeline(NamedTuple):
    """A schedule laid out until it and the calendar repeat together: after the last step comes `loop`."""

    rows: np.ndarray  # [memory + steps] rows of the schedule; -1 is before period 0
    calendar: np.ndarray  # [steps, columns]
    loop: int

    @property
    def cycle(self) -> int:
        return len(self.calendar) - self.loop


class Market:
    """Households, their moves, and today's prices."""

    def __init__(self, model: Model, document: Document, menus: Mapping[str, Sequence[float]] | None = None):
        self.model, self.document, self.menus = model, document, dict(menus or {})
        with document.locating(always=True):
            self.graph = self._graph_of(model)
            self.wiring = Wiring(self.graph)
            if faults := list(self._last_change_faults()):
                raise InputError(faults)
        self.prices = list(self.graph.prices)
        self.states = list(self.wiring.states)
        self.today = np.array(list(self.graph.prices.values()))
        self.last_changed = self._last_changes()
        self.inflation = model.inflation if isinstance(model, LifecycleModel) else None

    def _graph_of(self, model: Model) -> Graph:
        graph = model.graph() if isinstance(model, GeneralModel) else expand(model, self.menus)
        # A plan's fault shows in most of its states; one of them is enough.
        if faults := {fault.at: fault for fault in reversed(list(rate_faults(graph)))}:
            raise InputError(reversed(faults.values()))
        return graph

    def _last_changes(self) -> dict[str, dt.date]:
        """By price. A segment's own price has its plan's date, unless it is given one."""
        dates, offers = self.model.last_changed, dict(self.graph.offers)
        plan_of = {s.bill.price: s.plan for s in self.graph.states if s.bill and s.bill.price not in offers}
        found = {name: dates.get(name) or dates.get(plan_of.get(name, name)) for name in self.prices}
        return {name: day for name, day in found.items() if day}

    def _last_change_faults(self) -> Iterator[Fault]:
        plans = {state.plan for state in self.graph.states}  # whose own price every segment may have replaced
        for name in self.model.last_changed:
            if name not in self.graph.prices and name not in plans:
                yield Fault(("last_changed", name), unknown("price", name, self.graph.prices))
            elif self.model.start is None:
                yield Fault(("last_changed", name), "is a date, so the model needs `start`; add it, such as 2027-03")

    @cached_property
    def has_draws(self) -> bool:
        drawn: list[bool] = []
        map_estimates(self.model, lambda _, number: drawn.append(isinstance(number, FittedEstimate)))
        return any(drawn)

    @cached_property
    def _chain(self) -> Chain:
        return self.wiring.chain(self.graph, 0.0)

    def chain(self, discount: float = 0.0) -> Chain:
        return self._chain._replace(discount=np.full(len(self.states), self.real_discount(discount)))

    def varied(self, change: Callable[[Location, Estimate], Value], discount: Value, draws: int) -> Chain:
        """The chain of several draws, in which `change` gives each of the model's numbers."""
        try:
            graph = self._graph_of(map_estimates(self.model, change))
        except InputError as error:
            narrow = "in some draws; narrow the ranges"
            faults = [Fault(fault.at, f"{fault.message} ({narrow})") for fault in error.faults]
            raise InputError(map(self.document.locate, faults)) from None
        dtype = complex if np.iscomplexobj(discount) else float
        return self.wiring.chain(graph, self.real_discount(discount), draws, dtype)

    @property
    def households(self) -> np.ndarray:
        return self._chain.households[0]

    @property
    def size(self) -> float:
        """The households in the market today, without those that it may grow to reach."""
        return float(self.households @ [state.is_in_market for state in self.graph.states])

    @property
    def memory(self) -> int:
        """How many periods back prices still matter."""
        return self.wiring.memory

    @property
    def season(self) -> int:
        return self.model.periods_a_year if self.graph.seasons else 1

    @property
    def inflation_periods(self) -> int:
        if self.inflation is None:
            return 0
        given = self.inflation.periods
        return INFLATION_YEARS * self.model.periods_a_year if given is None else given

    @property
    def figures(self) -> str | None:
        """Whether money is real or nominal, where inflation makes them differ."""
        return self.inflation.figures if self.inflation else None

    def reporting_index(self, periods: Array) -> Array:
        """Turns real amounts, which the chain works in, into those that results show."""
        pace = self.inflation.willingness if self.inflation and self.figures == "nominal" else 0.0
        return (1 + pace) ** (periods / self.model.periods_a_year)

    def real_discount(self, discount: Value) -> Value:
        return discount * self.reporting_index(1)

    def calendar(self, steps: int) -> np.ndarray:
        """[steps, columns]: each season, the real cost index, and the index of what people will pay."""
        periods = np.arange(steps)
        years = np.minimum(periods, self.inflation_periods) / self.model.periods_a_year
        willing = self.inflation.willingness if self.inflation else 0.0
        costs = willing if self.inflation is None or self.inflation.costs is None else self.inflation.costs
        seasons = [year[periods % len(year)] for year in self.graph.seasons.values()]
        return np.stack([*seasons, ((1 + costs) / (1 + willing)) ** years, (1 + willing) ** years], axis=1)

    def timeline(self, length: int, repeat_from: int, at_least: int = 0) -> Timeline:
        cycle = math.lcm(length - repeat_from, self.season)
        steps = max(max(repeat_from + self.memory, self.inflation_periods) + cycle, at_least)
        rows = np.concatenate([np.full(self.memory, -1), rows_at(np.arange(steps), length, repeat_from)])
        return Timeline(rows, self.calendar(steps), steps - cycle)

    def unknown_responses(self, moving: Iterable[str], rising: Container[str] | None = None) -> list[Fault]:
        """A fault for each response that is needed before these prices can move. By default all may rise."""
        remedy = "assume a number or a range, in the model or under `fit.assume`"
        faults = (
            Fault(at, f"is needed for another price of {name}; {remedy}")
            for name in dict.fromkeys(moving)
            for at in self.graph.unknown.get(name, ())
            if "shock" not in at[2:] or ((rising is None or name in rising) and not self.graph.locked_at)
        )
        return list(map(self.document.locate, faults))

    def announced(self, schedule: Schedule) -> Schedule:
        """A schedule by the periods in which its prices are announced, which is how kernels take it."""
        notice = self.model.notice
        changes = schedule.changes(self.today)
        rising = {self.prices[change.price] for change in changes if change.after > change.before}
        if faults := self.unknown_responses((self.prices[change.price] for change in changes), rising):
            raise InputError(faults)
        if early := [change for change in changes if change.period < notice]:
            raise InputError(
                f"{self.prices[early[0].price]} changes in period {early[0].period}, but the model gives "
                f"{notice} period(s) of notice; move the change to period {notice} or later"
            )
        if self.inflation and (schedule.cycle > 1 or schedule.shortest().repeat_from > self.inflation_periods):
            raise InputError(
                f"prices change after the {self.inflation_periods} periods for which inflation is modelled; "
                "end the changes sooner, or raise the model's inflation.periods"
            )
        return schedule.after(notice)

    def charged(self, announced: Schedule) -> Schedule:
        return announced.delayed(self.model.notice, self.today).shortest()

    def covering(self, schedules: Sequence[Schedule]) -> "Market":
        """This market, with a place for subscribers to keep any price that the schedules charge."""
        menus = {
            name: sorted({*points, *(p for s in schedules for p in s.prices[:, self.prices.index(name)].tolist())})
            for name, points in self.graph.locked_at.items()
        }
        return self if menus == self.graph.locked_at else Market(self.model, self.document, menus)

    def features(self, prices: Array, previous: Array | None = None) -> Array:
        """Period 0's features, after `previous` prices (default: the same) had stood for a long time."""
        xp = prices.__array_namespace__()
        window = xp.stack([prices, *[prices if previous is None else xp.asarray(previous)] * self.memory])
        return response.features(self._chain, window[..., None], xp.asarray(self.calendar(1).T))

    def transition(self, prices: Array, previous: Array | None = None) -> tuple[np.ndarray, Array]:
        """P(c) in sparse form: each move's destination and probability, both as [moves, states].

        Give JAX arrays to differentiate, jit or vmap it. Slot 0 is a state's remainder, and its other moves
        follow in the order written.
        """
        xp = prices.__array_namespace__()
        chain = self._chain._replace(slope=xp.asarray(self._chain.slope))
        return self._chain.dest, response.probabilities(chain, self.features(prices, previous))[..., 0]

    def warnings(self) -> list[Fault]:
        found = list(self.model.warnings())
        if self.model.draws and not self.has_draws:
            found.append(Fault(("draws",), "is not beside the model, so the fit's uncertainty is left out"))
        responses = [i for i, signal in enumerate(self.wiring.price_signals) if signal.kind != Kind.DIFFERS]
        steepest = np.abs(self._chain.slope[0][:, responses]).max(axis=1)
        for state, slope in zip(self.graph.states, steepest, strict=True):
            if slope > STEEP_REMAINDER:
                message = (
                    f"only {state.staying:.2g} of '{state.name}' is left to its remainder move, which so gets an "
                    f"elasticity of {slope:.3g}; make the likeliest move the remainder"
                )
                found.append(Fault(state.at, message))
        return [self.document.locate(fault) for fault in found]

    def general_form(self) -> dict[str, Any]:
        """The same model with every state and move written out."""
        bills = {None, *(Tap(name).earlier(self.model.notice) for name in self.prices)}
        simple = all(state.term == state.share_paid == 1 and state.bill in bills for state in self.graph.states)
        responses: dict[Signal | str, tuple[str, str]] = {}
        for name, (lasting, passing) in general.signals(self.graph.prices).items():
            responses |= {lasting: ("elasticity", name), passing: ("shock", name)}
        if faults := self.unknown_responses(self.prices):
            raise InputError(faults)
        if not simple or self.inflation or not self.wiring.signals.keys() <= responses.keys():
            raise InputError(
                "the general form cannot hold longer terms, discounts, grandfathering, seasons or inflation"
            )
        states: dict[str, Any] = {}
        moves: list[dict[str, Any]] = []
        for state in self.graph.states:
            numbers = {"households": state.households, "cost": state.cost, "fee": state.fee}
            states[state.name] = {key: float(value) for key, value in numbers.items() if value}
            states[state.name] |= {"pays": state.bill.price} if state.bill else {}
            for move in state.moves:
                moves.append({"from": state.name, "to": move.to, "rate": float(move.rate)})
                for signal, value in move.slopes.items():
                    if value:
                        key, price = responses[signal]
                        moves[-1].setdefault(key, {})[price] = float(value)
            moves.append({"from": state.name, "to": next(iter(state.remainder))})
        setting = {k: v for k in ("period", "start", "currency", "notice") if (v := getattr(self.model, k))}
        setting |= {"last_changed": self.last_changed} if self.last_changed else {}
        return {**setting, "prices": self.graph.prices, "states": states, "moves": moves}
