"""Bellman backups on a trellis: the best rule-abiding way to weave between a few price paths, the lanes.

A node is (period, lane, periods since the last switch of lane, switches so far). Each keeps one survivor:
its households, takings and price history, all exact. Where survivors meet, the one with the larger
`takings + households . alpha` goes on, with alpha from the best schedule so far, which is lane 0. A bill or a
shock that is still to come from a survivor's earlier prices is added to second order.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from pricing.chain.kernel import kernel
from pricing.chain.steps import forward
from pricing.chain.valuation import cycle_value
from pricing.market import response
from pricing.market.graph import Kind
from pricing.market.response import SAME_PRICE, Chain, Course, course_features
from pricing.market.rules import exceeds
from pricing.market.schedule import Schedule, differs
from pricing.solver.problem import NOISE, Candidate

FLOOR_PENALTY = 1e4  # times the problem's scale, for falling short by the whole floor


class Limits(NamedTuple):
    most_up: Any
    most_down: Any
    gap: Any
    max_changes: Any
    previous: Any  # [prices]
    since: Any  # [prices]
    may_start: Any  # [lanes] entered without a switch
    penalty: Any


class Period(NamedTuple):
    """What the trellis knows of one step. Stacked, each field has a leading axis of steps."""

    index: Any
    is_open: Any
    allowed: Any  # [lanes]
    floors: Any  # [2]
    alpha: Any  # [states]


class Survivors(NamedTuple):
    """Trailing axes are [ages, nodes], with nodes as switches x lanes."""

    households: Array
    takings: Array
    history: Array  # [lags, prices, ...] newest first
    since: Array
    changes: Array


def _obeys(
    limits: Limits, is_open: Array, before: Array, after: Array, since: Array, changes: Array
) -> Array:
    """For arrays with prices on the first axis."""
    within = ~exceeds(after, before * limits.most_up) & ~exceeds(before * limits.most_down, after)  # type: ignore[arg-type]
    permitted = is_open & (since >= limits.gap) & (changes < limits.max_changes) & within
    return (permitted | (jnp.abs(after - before) <= SAME_PRICE)).all(axis=0)


@kernel
def _weave(
    chain: Chain,
    lanes: Course,
    limits: Limits,
    periods: Period,
    guide: tuple[Array, Array, Array],
    weights: Array,
    final: Array,
    *,
    ages: int,
    counts: int,
    cycle_room: int,
    has_floors: bool,
) -> tuple[Array, Array, Array]:
    """Each node's total, and for each step and node the lane it was entered from and whether it just aged in."""
    steps, (_, prices, width) = len(lanes.calendar), lanes.prices.shape
    memory, nodes = len(lanes.prices) - steps, counts * width
    ahead = max(memory, 1)
    future, calendar = (
        jnp.concatenate([x, *[x[-1:]] * ahead]) for x in (lanes.prices[memory:], lanes.calendar)
    )
    known, slope, bend = (jnp.pad(x, ((0, ahead), (0, 0))) for x in guide)
    lane_of = np.tile(np.arange(width), counts)

    def pending(t: Array, history: Array, coming: Array) -> Array:
        """What the next `memory` steps are worth, beyond the guide's, after `history` [lags, prices, cases]."""
        if not memory:
            return jnp.zeros(history.shape[-1])
        course = Course(
            jnp.concatenate([history[::-1], coming]), lax.dynamic_slice_in_dim(calendar, t, memory), t
        )
        at, first, second = (lax.dynamic_slice_in_dim(x, t, memory)[..., None] for x in (known, slope, bend))
        change = course_features(chain, course) - at
        return (change * (first + 0.5 * second * change)).sum(axis=(0, 1))

    def step(
        carry: tuple[Survivors, Array], now: Period
    ) -> tuple[tuple[Survivors, Array], tuple[Array, Array]]:
        old, weight = carry
        coming = lax.dynamic_slice_in_dim(future, now.index, ahead)

        # Edges: every free survivor into every lane, then each that is about to be free along its own.
        source = np.concatenate([np.repeat(np.arange(nodes), width) + nodes, np.arange(nodes)])
        target = np.concatenate([np.tile(np.arange(width), nodes), lane_of])
        eldest = jax.tree.map(
            lambda x: x[..., [max(ages - 2, 0), ages - 1], :].reshape(*x.shape[:-2], -1), old
        )
        rank = eldest.takings + (weight * now.alpha) @ eldest.households
        history, offered = eldest.history[..., source], coming[..., target]
        obeys = _obeys(
            limits, now.is_open, history[0], offered[0], eldest.since[:, source], eldest.changes[:, source]
        )
        merit = jnp.where(obeys, rank[source] + pending(now.index, history, offered), -jnp.inf)
        switching, ageing = merit[:-nodes].reshape(counts, width, width), merit[-nodes:]
        staying = jnp.diagonal(switching, axis1=1, axis2=2).ravel()
        if counts > 1:
            switching = jnp.concatenate([jnp.full_like(switching[:1], -jnp.inf), switching[:-1]])
        came_from, entering = switching.argmax(axis=1).ravel(), switching.max(axis=1).ravel()
        origin = came_from + np.repeat(np.maximum(np.arange(counts) - 1, 0) * width, width)
        aged_in = (ageing if ages > 1 else entering) > staying

        def shifted(x: Array, entry: Array) -> Array:
            aged = jnp.concatenate([entry[..., None, :], x[..., :-1, :]], axis=-2)
            freed = jnp.where(aged_in.reshape(*[1] * (x.ndim - 1), -1), aged[..., -1:, :], x[..., -1:, :])
            return jnp.concatenate([aged[..., :-1, :], freed], axis=-2)

        entries = jax.tree.map(lambda x: x[..., -1, :][..., origin], old)
        entries = entries._replace(takings=jnp.where(entering > -jnp.inf, entries.takings, -jnp.inf))
        here = jax.tree.map(shifted, old, entries)

        price = jnp.broadcast_to(coming[0][:, None, lane_of], here.history.shape[1:])
        alive = (
            _obeys(limits, now.is_open, here.history[0], price, here.since, here.changes)
            & now.allowed[None, lane_of]
        )
        window = jnp.concatenate([price[None], here.history])
        # With a memory of one period, all who did not just switch face the same probabilities.
        distinct = min(ages, 2) if memory <= 1 else ages
        z = response.features(
            chain,
            window[: memory + 1, :, :distinct].reshape(memory + 1, prices, -1),
            calendar[now.index][:, None],
        )

        def by_age(x: Array) -> list[Array]:
            x = x.reshape(*x.shape[:-1], distinct, nodes)
            return [x] if distinct == ages else [x[..., :1, :], x[..., 1:, :]]

        n = [here.households] if distinct == ages else [here.households[:, :1], here.households[:, 1:]]

        def total(per_household: Array, weight: Array) -> Array:
            amounts = (x * y for x, y in zip(n, by_age(per_household), strict=True))
            return jnp.concatenate([jnp.tensordot(weight, amount, 1) for amount in amounts])

        earned = total(response.margin(chain, z), weight)
        if has_floors:
            recurring = response.recurring_revenue(chain, z)
            for floor, amount in zip(now.floors, (jnp.ones_like(recurring), recurring), strict=True):
                short = (
                    1 - 1e-12 - total(amount, chain.subscriber) / len(weights) / jnp.maximum(floor, 1e-300)
                )
                earned -= limits.penalty * jnp.where(floor > 0, jnp.maximum(short, 0), 0)
        moved = [
            forward(chain, p, x) for p, x in zip(by_age(response.probabilities(chain, z)), n, strict=True)
        ]
        changed = jnp.abs(price - here.history[0]) > SAME_PRICE
        new = Survivors(
            households=jnp.concatenate(moved, axis=1),
            takings=jnp.where(alive, here.takings + earned, -jnp.inf),
            history=window[:-1],
            since=jnp.where(changed, 1, here.since + 1),
            changes=here.changes + changed,
        )
        return (new, weight * chain.discount), (came_from, aged_in)

    def everywhere(x: Array) -> Array:
        return jnp.broadcast_to(x[..., None, None], (*x.shape, ages, nodes))

    start = Survivors(
        households=everywhere(chain.households.ravel()),
        takings=jnp.full((ages, nodes), -jnp.inf)
        .at[-1, :width]
        .set(jnp.where(limits.may_start, 0, -jnp.inf)),
        history=everywhere(jnp.tile(limits.previous, (ahead, 1))),
        since=everywhere(limits.since),
        changes=everywhere(0 * limits.since),
    )
    weight = jnp.repeat(weights, chain.households.shape[1])
    (end, weight), (came_from, aged_in) = lax.scan(step, (start, weight), periods)
    if cycle_room:
        ending = Course(lanes.prices[-memory - cycle_room :], lanes.calendar[-cycle_room:], lanes.loop)
        tails = cycle_value(chain, course_features(chain, ending), jnp.array(cycle_room))[:, lane_of]
    else:
        tails = final[:, None]
    return end.takings + jnp.tensordot(weight, end.households * tails[:, None], 1), came_from, aged_in


def weave(best: Candidate, lanes: np.ndarray, width: int) -> Schedule | None:
    """The best weave of `lanes` [lane, period, price] with the best schedule, if it promises a gain.

    Where that schedule ends in a cycle, the cycle and the way into it stay as they are.
    """
    problem, schedule = best.problem, best.schedule
    rules, market, evaluator = problem.rules, problem.market, problem.evaluator
    free_until = len(schedule) if schedule.cycle == 1 else max(schedule.repeat_from - rules.gap, 0)
    paths = np.repeat(schedule.prices[None], width, axis=0)
    stop = None if schedule.cycle == 1 else free_until
    paths[1 : len(lanes) + 1, :stop] = lanes[:, :stop]
    course, rows, room = evaluator.course(paths, schedule.repeat_from, problem.steps)
    steps, guide = len(course.calendar), best.marginals

    is_open = rules.open(steps) & (np.arange(steps) < len(schedule) if schedule.cycle == 1 else True)
    floors = rules.floors / np.c_[np.ones(steps), market.reporting_index(np.arange(steps))]
    periods = Period(
        index=np.arange(steps),
        is_open=is_open,
        allowed=rules.allows_levels(paths).T[rows[market.memory :]],
        floors=floors * (np.arange(steps) < problem.floor_periods)[:, None],
        alpha=guide.alpha[:-1],
    )
    varies = differs(paths, paths[:1]).any(axis=(0, 1))
    may_start = ~differs(paths[:, 0], rules.previous)[:, varies].any(axis=1) | (np.arange(width) == 0)
    penalty = FLOOR_PENALTY * problem.scale
    limits = Limits(
        rules.most_up,
        rules.most_down,
        rules.gap,
        rules.max_changes,
        rules.previous,
        rules.since,
        may_start,
        penalty,
    )
    # A gate is open or shut, so its derivative says nothing.
    smooth = np.ones(guide.slope.shape[1])
    smooth[np.flatnonzero(evaluator.chain.signal_kind == Kind.DIFFERS)] = 0
    ages = min(rules.gap, problem.horizon)
    counts = rules.max_changes + 1 if rules.max_changes < -(-problem.horizon // rules.gap) else 1
    totals, came_from, aged_in = _weave(
        evaluator.device_chain,
        course,
        limits,
        periods,
        (guide.features, guide.slope * smooth, guide.bend * smooth),
        best.weights,
        guide.alpha[-1],
        ages=ages,
        counts=counts,
        cycle_room=room if schedule.cycle == 1 else 0,
        has_floors=bool(problem.floor_periods),
    )
    to_beat = best.weights @ best.values - penalty * best.shortfall
    if not totals.max() > to_beat + NOISE * problem.scale:
        return None

    age, node = map(int, np.unravel_index(totals.argmax(), totals.shape))
    taken = np.empty(steps, int)
    for t in reversed(range(steps)):
        taken[t] = node % width
        if age == ages - 1 and not aged_in[t, node]:
            continue
        if age > 0:
            age -= 1
        else:
            age, node = ages - 1, max(node // width - 1, 0) * width + int(came_from[t, node])
    return Schedule(paths[taken[: len(schedule)], np.arange(len(schedule))], schedule.repeat_from)
