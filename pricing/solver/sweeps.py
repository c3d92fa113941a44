"""Point-based value iteration, for problems in which only `n` matters: no shocks, lags, seasons or linked periods.

Any schedule's alpha is then a valid continuation at any time, and V*(n) is the maximum of `alpha . n` over
all of them. A sweep backs up along the current path, last period first:

    max over prices c and recent alphas of   n . margin(c) + discount * alpha . P(c) n

Choosing the alpha as well as the prices lets a backup shift the whole future by some periods, which is what
re-times a cycle of promotions. All prices move at once, over a joint menu whose P(c) has low rank.
"""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from pricing.chain.kernel import kernel, on_device
from pricing.chain.steps import forward, rows_of
from pricing.chain.valuation import back_up
from pricing.market import response
from pricing.market.response import Chain
from pricing.market.schedule import Schedule
from pricing.solver.problem import NOISE, Candidate, Problem
from pricing.solver.size import MAX_NUMBERS, OPEN_HORIZON

POOL = 32
MENU_SIZE = 256
GRID_POINTS = {1: 17, 2: 9, 3: 5}
# The first sweeps would swing the path from all cheap to all dear, so it moves only part of the way.
DAMPING = (0.3, 0.3, 0.3, 0.5, 0.5, 0.5)
EARLY_SWEEPS = 5  # after which the path is worth reporting
MAX_SWEEPS = 40
SETTLED = 2e-5  # relative gain over the last two sweeps


class Menu(NamedTuple):
    """Joint price choices. `p[choice]` is about `basis @ loading[choice]`, which is all that ranking needs."""

    p: Any  # [choices, moves, states]
    takings: Any  # [choices, states]
    basis: Any  # [moves, states, rank]
    loading: Any  # [choices, rank]


class Controller(NamedTuple):
    """For each backed-up point: the choice made, the point whose alpha follows, and its own alpha."""

    choice: Any
    following: Any
    alpha: Any


def applies(problem: Problem) -> bool:
    market = problem.market
    is_timeless = market.memory == 0 and market.season == 1 and not market.inflation_periods
    return is_timeless and not problem.rules.links_periods and len(problem.rules.movable) > 0


@kernel
def _sweep(chain: Chain, menu: Menu, points: Array, pool: Array) -> Controller:
    steps = len(points)

    def step(pool: Array, now: tuple[Array, ...]) -> tuple[Array, Controller]:
        t, n, takings = now
        moved = forward(chain, menu.basis, (chain.discount * n)[:, None])
        worth = takings[None] + (pool @ moved) @ menu.loading.T
        slot = worth.max(axis=1).argmax()
        choice = worth[slot].argmax()
        alpha = back_up(chain, menu.p[choice][..., None], menu.takings[choice][:, None], pool[slot][:, None])[:, 0]
        return pool.at[t % POOL].set(alpha), Controller(choice, t + 1 + (slot - t - 1) % POOL, alpha)

    inputs = jnp.arange(steps), points, points @ menu.takings.T
    return lax.scan(step, jnp.roll(pool, steps % POOL, axis=0), inputs, reverse=True)[1]


@kernel
def _follow(chain: Chain, menu: Menu, controller: Controller) -> tuple[Array, Array, Array]:
    """The choices and households along the controller's path, and the alphas that suit its end."""
    steps = len(controller.choice)

    def best_point(n: Array) -> Array:
        return (controller.alpha[: steps - POOL] @ n).argmax()

    def step(state: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
        n, point = state
        point = lax.cond(point < steps, lambda: point, lambda: best_point(n))
        choice = controller.choice[point]
        return (forward(chain, menu.p[choice][..., None], n[:, None])[:, 0], controller.following[point]), (choice, n)

    (end, _), (choices, points) = lax.scan(step, (chain.households.ravel(), jnp.array(0)), length=steps)
    return choices, points, lax.dynamic_slice_in_dim(controller.alpha, best_point(end), POOL)


@kernel
def _one_backup(chain: Chain, menu: Menu, visits: Array, alpha: Array) -> tuple[Array, Array]:
    """At each period, the best choice with the future unchanged, and what it gains."""

    def step(now: tuple[Array, Array]) -> Array:
        n, later = now
        worth = (chain.discount * n)[None] * rows_of(later, chain.dest)
        return worth.ravel() @ menu.basis.reshape(worth.size, -1)

    worth = visits @ menu.takings.T + lax.map(step, (visits, alpha[1:])) @ menu.loading.T
    choice = worth.argmax(axis=1)

    def exact(now: tuple[Array, ...]) -> Array:
        choice, n, here, later = now
        return n @ (
            back_up(chain, menu.p[choice][..., None], menu.takings[choice][:, None], later[:, None])[:, 0] - here
        )

    return choice, lax.map(exact, (choice, visits, alpha[:-1], alpha[1:]))


@kernel
def _tabulate(chain: Chain, choices: Array, calendar: Array) -> tuple[Array, Array]:
    def one(prices: Array) -> tuple[Array, Array]:
        z = response.features(chain, prices[None, :, None], calendar[:, None])
        return response.probabilities(chain, z)[..., 0], response.margin(chain, z)[:, 0]

    return lax.map(one, choices)


class Sweeper:
    def __init__(self, problem: Problem) -> None:
        self.problem, self.chain = problem, problem.evaluator.device_chain
        self.choices, self.is_whole = self._joint_menu()
        p, takings = _tabulate(self.chain, self.choices, problem.market.calendar(1)[0])
        self.menu = on_device(Menu(p, takings, *_low_rank(p, 4 + 4 * min(len(problem.rules.movable), 5))))

    def _joint_menu(self) -> tuple[np.ndarray, bool]:
        """The choices, and whether with gradients they cover every price well enough."""
        rules, count = self.problem.rules, len(self.problem.rules.movable)
        room = max(min(MENU_SIZE, MAX_NUMBERS // self.problem.evaluator.chain.dest.size), 16)
        points = max(min(GRID_POINTS.get(count, 4), int(room ** (1 / count) + 1e-9)), 2)
        whole = np.prod([points if menu is None else len(menu) for menu in rules.menus], dtype=float) <= room
        axes = [
            menu
            if whole and menu is not None
            else np.unique(rules.snap(k, np.linspace(rules.lower[k], rules.upper[k], points)))
            for k, menu in enumerate(rules.menus)
        ]
        if points**count <= room:
            choices = np.array(list(itertools.product(*axes)))
        else:
            generator = np.random.default_rng(0)
            choices = np.stack([generator.choice(axis, room) for axis in axes], axis=1)
        allowed = rules.allows_levels(choices)
        covers = (whole or all(rules.menus[k] is None for k in rules.movable)) and count <= 3
        start = self.problem.start.schedule.prices[0]
        return np.vstack([start, np.where(allowed[:, None], choices, start)]), bool(
            covers and (allowed.all() or not rules.continuous)
        )

    def paths(self) -> Iterator[Schedule]:
        """The best path's prices, for at least the problem's horizon: once it has taken shape, and once settled."""
        periods, alpha = (
            max(self.problem.horizon, OPEN_HORIZON[0]),
            np.asarray(self.problem.start.marginals.alpha[-1]),
        )
        still = Controller(np.zeros(periods, int), np.arange(periods) + 1, np.tile(alpha, (periods, 1)))
        choices, points, pool = _follow(self.chain, self.menu, still)
        households = self.problem.evaluator.chain.households
        values: list[float] = []
        for share in itertools.islice(itertools.chain(DAMPING, itertools.repeat(1.0)), MAX_SWEEPS):
            controller = _sweep(self.chain, self.menu, points, pool)
            found, visited, pool = _follow(self.chain, self.menu, controller)
            points = points + share * (visited - points)
            values.append(float(controller.alpha[0] @ households.ravel()) / len(households) / self.problem.scale)
            if values[-1] == max(values):
                choices = found
            if len(values) == EARLY_SWEEPS:
                yield Schedule.held(self.choices[choices])
            if len(values) > len(DAMPING) + 2 and max(values[-2:]) < max(values[:-2]) + SETTLED:
                break
        yield Schedule.held(self.choices[choices])

    def back_up(self, best: Candidate) -> Candidate:
        """Back up every period once, and take the largest few gains that lie well apart, or else the largest."""
        guide, schedule = best.marginals, best.schedule
        choice, gain = _one_backup(self.chain, self.menu, guide.visits, guide.alpha)
        apart: list[int] = []
        for t in np.argsort(-gain, kind="stable")[:8]:
            if gain[t] > NOISE * self.problem.scale and all(abs(t - other) > POOL // 2 for other in apart):
                apart.append(t)
        for count in dict.fromkeys([len(apart), 1] if apart else []):
            prices = schedule.prices.copy()
            prices[apart[:count]] = self.choices[choice[apart[:count]]]
            if (found := self.problem.better(best, Schedule(prices, schedule.repeat_from))) is not best:
                return found
        return best


def _low_rank(p: Any, rank: int) -> tuple[np.ndarray, np.ndarray]:
    """A basis and loadings, by one round of subspace iteration from a seeded start."""
    table = p.reshape(len(p), -1)
    sketch = np.random.default_rng(0).standard_normal((len(table), min(rank, len(table))))
    spread = table - table[0]
    for _ in range(2):
        sketch = np.linalg.qr(spread @ (spread.T @ sketch))[0]
    basis = np.column_stack([table[0], spread.T @ sketch[:, : rank - 1]])
    return basis.astype(np.float32).reshape(*p.shape[1:], -1), np.column_stack(
        [np.ones(len(table)), sketch[:, : rank - 1]]
    )
