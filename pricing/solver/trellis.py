"""Bellman backups on a trellis: the best rule-abiding way to weave between a few price paths, the lanes.

A node is (period, lane, age, switches): its age is the periods since it switched lane, up to the minimum gap,
at which it is free to switch again. Each node keeps one survivor, whose households, takings and price history
are exact. Where survivors meet, the one with the larger `takings + households . alpha` goes on, with alpha
from the best schedule so far. Bills and shocks still to come from earlier prices are added to second order.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from pricing.chain.kernel import kernel
from pricing.chain.steps import forward
from pricing.chain.valuation import cycle_value
from pricing.market import response
from pricing.market.response import Array, Chain, Course, course_features
from pricing.market.rules import exceeds
from pricing.market.schedule import differs

CACHED_NUMBERS = 2**20  # about what a processor's cache holds, with a step's other arrays


class Limits(NamedTuple):
    most_up: Array
    most_down: Array
    gap: Array
    max_changes: Array
    previous: Array  # [prices]
    since: Array  # [prices]
    may_start: Array  # [lanes] entered without a switch
    is_open: Array  # [steps]
    allowed: Array  # [steps, lanes]
    floors: Array  # [steps, 2] on subscribers and recurring revenue; 0 is none
    penalty: Array  # for falling short by a whole floor


class Guide(NamedTuple):
    """The best schedule so far; see `Marginals`."""

    weights: Array  # [draws]
    alpha: Array
    features: Array
    slope: Array
    bend: Array


class Survivors(NamedTuple):
    """The trailing axes are [ages, nodes], with nodes as switches x lanes."""

    households: Array  # [states, ...]
    takings: Array  # minus infinity where no schedule gets there
    history: Array  # [lags, prices, ...] newest first
    since: Array  # [prices, ...] periods since each changed
    changes: Array  # [prices, ...]


class Pointers(NamedTuple):
    """For each node, to trace the way back."""

    came_from: Array  # the lane from which its youngest survivor switched
    aged_in: Array  # whether its free survivor has only now become free


@dataclass(frozen=True)
class _Trellis:
    chain: Chain
    limits: Limits
    guide: Guide
    prices: Array  # [steps, prices, lanes]
    calendar: Array
    memory: int
    ages: int
    counts: int
    has_floors: bool

    @property
    def width(self) -> int:
        return self.prices.shape[-1]

    @property
    def lane_of(self) -> np.ndarray:
        return np.tile(np.arange(self.width), self.counts)

    def rounded(self, x: Array) -> Array:
        """A large trellis waits on memory, so it ranks in single precision, unless a floor's penalty magnifies that."""
        is_large = self.chain.households.size * self.ages * len(self.lane_of) > CACHED_NUMBERS
        return x.astype(jnp.float32) if is_large and not self.has_floors else x

    def ahead(self, by_step: Array, t: Array) -> Array:
        """The rows for as long as a price of step t is remembered."""
        return by_step[jnp.minimum(t + jnp.arange(max(self.memory, 1)), len(by_step) - 1)]

    def start(self) -> Survivors:
        limits, shape = self.limits, (self.ages, len(self.lane_of))

        def everywhere(x: Array) -> Array:
            return jnp.broadcast_to(x[..., None, None], (*x.shape, *shape))

        free = jnp.where(limits.may_start, 0, -jnp.inf)
        return Survivors(
            households=everywhere(self.rounded(self.chain.households.ravel())),
            takings=jnp.full(shape, -jnp.inf).at[-1, : self.width].set(free),
            history=everywhere(jnp.tile(limits.previous, (max(self.memory, 1), 1))),
            since=everywhere(limits.since),
            changes=everywhere(0 * limits.since),
        )

    def obeys(self, t: Array, before: Survivors, price: Array) -> Array:
        limits, last = self.limits, before.history[0]
        within = ~exceeds(price, last * limits.most_up) & ~exceeds(last * limits.most_down, price)
        may_change = limits.is_open[t] & (before.since >= limits.gap) & (before.changes < limits.max_changes)
        return ((may_change & within) | ~differs(price, last)).all(axis=0)

    def pending(self, t: Array, history: Array, coming: Array) -> Array:
        """What the steps that remember `history` [lags, prices, cases] are worth, beyond the guide's."""
        if not self.memory:
            return 0.0
        course = Course(jnp.concatenate([history[::-1], coming]), self.ahead(self.calendar, t), t)
        known, slope, bend = (self.ahead(x, t)[..., None] for x in self.guide[2:])
        change = course_features(self.chain, course) - known
        return (change * (slope + 0.5 * bend * change)).sum(axis=(0, 1))

    def choose(self, t: Array, old: Survivors, weight: Array) -> tuple[Survivors, Pointers]:
        """The backup: which survivor takes each node into step t."""
        nodes, width = len(self.lane_of), self.width
        eldest = [max(self.ages - 2, 0), self.ages - 1]
        rivals = jax.tree.map(lambda x: x[..., eldest, :].reshape(*x.shape[:-2], -1), old)
        rank = rivals.takings + self.rounded(weight * self.guide.alpha[t]) @ rivals.households

        # Edges: every free survivor into every lane, then each that is about to be free along its own.
        source = np.r_[nodes + np.repeat(np.arange(nodes), width), np.arange(nodes)]
        coming = self.ahead(self.prices, t)[..., np.r_[np.tile(np.arange(width), nodes), self.lane_of]]
        edges = jax.tree.map(lambda x: x[..., source], rivals._replace(households=None))
        merit = rank[source] + self.pending(t, edges.history, coming)
        merit = jnp.where(self.obeys(t, edges, coming[0]), merit, -jnp.inf)
        switching, ageing = merit[:-nodes].reshape(self.counts, width, width), merit[-nodes:]
        staying = jnp.diagonal(switching, axis1=1, axis2=2).ravel()
        if self.counts > 1:
            switching = jnp.concatenate([jnp.full_like(switching[:1], -jnp.inf), switching[:-1]])
        came_from, entering = switching.argmax(axis=1).ravel(), switching.max(axis=1).ravel()
        aged_in = (ageing if self.ages > 1 else entering) > staying

        def older(x: Array, entry: Array) -> Array:
            aged = jnp.concatenate([entry[..., None, :], x[..., :-1, :]], axis=-2)
            just_freed = aged_in.reshape(*[1] * (x.ndim - 1), -1)
            free = jnp.where(just_freed, aged[..., -1:, :], x[..., -1:, :])
            return jnp.concatenate([aged[..., :-1, :], free], axis=-2)

        origin = came_from + np.maximum(np.arange(nodes) // width - 1, 0) * width
        entries = jax.tree.map(lambda x: x[..., -1, :][..., origin], old)
        entries = entries._replace(takings=jnp.where(entering > -jnp.inf, entries.takings, -jnp.inf))
        return jax.tree.map(older, old, entries), Pointers(came_from, aged_in)

    def advance(self, t: Array, here: Survivors, weight: Array) -> Survivors:
        """Step t itself, at each node's lane's prices."""
        chain, limits = self.chain, self.limits
        price = jnp.broadcast_to(self.prices[t][:, None, self.lane_of], here.history.shape[1:])
        window = jnp.concatenate([price[None], here.history])
        # With a memory of one period, all who did not just switch face the same probabilities.
        distinct = min(self.ages, 2) if self.memory <= 1 else self.ages
        groups = [slice(None)] if distinct == self.ages else [slice(0, 1), slice(1, None)]
        cases = window[: self.memory + 1, :, :distinct].reshape(self.memory + 1, len(price), -1)
        z = response.features(chain, cases, self.calendar[t][:, None])

        def by_group(x: Array) -> list[tuple[Array, Array]]:
            x = self.rounded(x).reshape(*x.shape[:-1], distinct, -1)
            return [(x[..., group, :], here.households[:, group]) for group in groups]

        def total(per_household: Array, by_state: Array) -> Array:
            return jnp.concatenate(
                [jnp.tensordot(self.rounded(by_state), x * n, 1) for x, n in by_group(per_household)]
            )

        earned = total(response.margin(chain, z), weight)
        if self.has_floors:
            recurring = response.recurring_revenue(chain, z)
            for floor, amount in zip(limits.floors[t], (jnp.ones_like(recurring), recurring), strict=True):
                mean = total(amount, chain.subscriber) / len(chain.households)
                earned -= limits.penalty * jnp.maximum(floor * (1 - 1e-12) - mean, 0) / (floor + 1e-300)
        alive = self.obeys(t, here, price) & limits.allowed[t][None, self.lane_of]
        changed = differs(price, here.history[0])
        rates = chain._replace(log_rate=self.rounded(chain.log_rate), slope=self.rounded(chain.slope))
        moved = [forward(chain, p, n) for p, n in by_group(response.probabilities(rates, self.rounded(z)))]
        return Survivors(
            households=jnp.concatenate(moved, axis=1),
            takings=jnp.where(alive, here.takings + earned, -jnp.inf),
            history=window[:-1],
            since=jnp.where(changed, 1, here.since + 1),
            changes=here.changes + changed,
        )


@kernel
def back_up_lanes(
    chain: Chain,
    lanes: Course,
    limits: Limits,
    guide: Guide,
    steps: Array,
    *,
    ages: int,
    counts: int,
    held_cycle: int,
    has_floors: bool,
) -> tuple[Array, Pointers]:
    """Each node's whole value after `steps` steps, and the pointers of every step.

    Each lane then repeats its last `held_cycle` steps; if that is 0, all go on as the guide does.
    """
    memory = len(lanes.prices) - len(lanes.calendar)
    trellis = _Trellis(chain, limits, guide, lanes.prices[memory:], lanes.calendar, memory, ages, counts, has_floors)

    def step(t: Array, state: tuple[Survivors, Array, Any]) -> tuple[Survivors, Array, Any]:
        survivors, weight, pointers = state
        survivors, chosen = trellis.choose(t, survivors, weight)
        pointers = jax.tree.map(lambda table, row: table.at[t].set(row), pointers, chosen)
        return trellis.advance(t, survivors, weight), weight * chain.discount, pointers

    shape = len(lanes.calendar), len(trellis.lane_of)
    blank = Pointers(jnp.zeros(shape, int), jnp.zeros(shape, bool))
    weight = jnp.repeat(guide.weights, chain.households.shape[1])
    end, weight, pointers = lax.fori_loop(0, steps, step, (trellis.start(), weight, blank))
    tails = guide.alpha[steps][:, None]
    if held_cycle:
        prices = lax.dynamic_slice_in_dim(lanes.prices, steps - held_cycle, memory + held_cycle)
        calendar = lax.dynamic_slice_in_dim(lanes.calendar, steps - held_cycle, held_cycle)
        z = course_features(chain, Course(prices, calendar, 0))
        tails = cycle_value(chain, z, jnp.array(held_cycle))[:, trellis.lane_of]
    return end.takings + jnp.tensordot(weight, end.households * tails[:, None], 1), pointers
