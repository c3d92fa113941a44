"""The peers: SciPy's optimisers on a jitted JAX valuation. They share no code with the product.

As a script, `python benchmarks/peers.py CONFIG.yaml` runs one start of L-BFGS-B on a general-form model.
"""

import os
import sys
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import yaml
from scipy import optimize

PERIODS = 240
EVALUATIONS = 20_000


class Arrays(NamedTuple):
    dest: np.ndarray  # [moves, states]
    rate: np.ndarray
    slope: np.ndarray  # [moves, states, elasticities then shocks]
    pays: np.ndarray  # [states, prices]
    cost: np.ndarray
    households: np.ndarray
    today: np.ndarray
    discount: float


def to_arrays(model, discount):
    prices, states = list(model["prices"]), {name: i for i, name in enumerate(model["states"])}
    leaving = [[] for _ in states]
    for move in sorted(model["moves"], key=lambda move: "rate" in move):
        leaving[states[move["from"]]].append(move)
    keys = ["elasticity", "shock"] if any("shock" in move for move in model["moves"]) else ["elasticity"]
    shape = (max(map(len, leaving)), len(states))
    dest, rate, slope = (np.zeros(shape, np.int32), np.zeros(shape), np.zeros((*shape, len(keys) * len(prices))))
    for s, moves in enumerate(leaving):
        for d, move in enumerate(moves):
            dest[d, s], rate[d, s] = states[move["to"]], move.get("rate", 0)
            slope[d, s] = [move.get(key, {}).get(price, 0) for key in keys for price in prices]
    rate[0] = 1 - rate.sum(0)
    slope[0] = -(rate[..., None] * slope).sum(0) / rate[0, :, None]
    specs = model["states"].values()
    pays = np.array([[(spec.get("pays") == p) * (1 - spec.get("fee", 0)) for p in prices] for spec in specs], float)
    cost, households = (np.array([spec.get(key, 0) for spec in specs], float) for key in ("cost", "households"))
    return Arrays(dest, rate, slope, pays, cost, households, np.array(list(model["prices"].values())), discount)


def _value(m, prices):
    """Of prices [periods, prices, schedules], the last of which hold."""
    path = jnp.concatenate([jnp.broadcast_to(m.today[None, :, None], prices[:1].shape), prices, prices[-1:]])
    signals = jnp.concatenate([path[1:] / m.today[:, None] - 1, jnp.maximum(path[1:] / path[:-1] - 1, 0)], axis=1)
    signals = signals[:, : m.slope.shape[-1]]

    def period(signal, price):
        weights = m.rate[..., None] * jnp.exp(m.slope @ signal)
        return weights * (m.discount / sum(weights)), m.pays @ price - m.cost[:, None]

    def tail(p, takings):
        matrix = jnp.eye(len(takings)).at[jnp.arange(len(takings))[None], m.dest].add(-p)
        return jnp.linalg.solve(matrix, takings)

    def step(alpha, now):
        p, takings = now if ahead else period(*now)
        return takings + sum(chance * alpha[dest] for chance, dest in zip(p, m.dest, strict=True)), None

    # One schedule is quickest with all periods' matrices made at once; a population, one period at a time.
    ahead = prices.shape[-1] == 1
    inputs = jax.vmap(period)(signals[:-1], prices) if ahead else (signals[:-1], prices)
    last = jax.vmap(tail, in_axes=-1, out_axes=-1)(*period(signals[-1], prices[-1]))
    return m.households @ jax.lax.scan(step, last, inputs, reverse=True)[0]


_values = jax.jit(_value)
_value_and_gradient = jax.jit(jax.value_and_grad(lambda prices, m: _value(m, prices[..., None])[0]))


@jax.enable_x64(True)
def lbfgsb(m, ranges, starts):
    """The best value from today's prices and `starts - 1` random schedules."""
    low, high = (np.array([spec[key] for spec in ranges.values()]) for key in ("min", "max"))
    weight = m.discount ** np.arange(PERIODS)
    weight[-1] /= 1 - m.discount
    scale = np.sqrt(weight)[:, None] / m.today
    on_device = jax.device_put(m)
    size = float(_value_and_gradient(np.tile(m.today, (PERIODS, 1)), on_device)[0]) / weight.sum()

    def loss(x):
        value, gradient = _value_and_gradient(x.reshape(scale.shape) / scale, on_device)
        return -float(value) / size, -(np.asarray(gradient) / scale).ravel() / size

    rng = np.random.default_rng(0)
    guesses = [m.today, *rng.uniform(low, high, (starts - 1, *scale.shape))]
    bounds = optimize.Bounds((low * scale).ravel(), (high * scale).ravel())
    runs = [optimize.minimize(loss, (x * scale).ravel(), jac=True, method="L-BFGS-B", bounds=bounds) for x in guesses]
    return -min(run.fun for run in runs) * size


def _decode(genes, today, menus, rules):
    """Genes [prices, changes, (wait, size), schedules] as rule-abiding paths; only the ladder is left to a penalty."""
    periods, gap = np.arange(rules["plan_periods"])[:, None], rules["min_gap"]
    paths = []
    for price, menu, changes in zip(today, menus, genes, strict=True):
        level, date = np.full(genes.shape[-1], price), -gap
        path = np.tile(level, (len(periods), 1))
        for wait, size in changes:
            date = date + gap + np.floor(wait**2 * len(periods))
            first = np.searchsorted(menu, level * (1 - rules["max_decrease"]) - 1e-9)
            beyond = np.searchsorted(menu, level * (1 + rules["max_increase"]) + 1e-9)
            level = menu[np.minimum(first + (size * (beyond - first)).astype(int), beyond - 1)]
            path = np.where(periods >= date, level, path)
        paths.append(path)
    return np.stack(paths, axis=1)


@jax.enable_x64(True)
def global_search(m, section, method, evaluations=EVALUATIONS):
    """The best value that `method` finds over each change's date and size."""
    rules, menus = section["rules"], [np.array(spec["choices"]) for spec in section["prices"].values()]
    shape = (len(menus), -(-rules["plan_periods"] // rules["min_gap"]), 2)
    on_device, best = (
        jax.device_put(m),
        [float(_values(m, np.tile(m.today[:, None], (rules["plan_periods"], 1, 1)))[0])],
    )
    size = best[0]

    def loss(x):
        prices = _decode(x.reshape(*shape, -1), m.today, menus, rules)
        disorder = np.maximum(0.01 - 1e-9 - np.diff(prices, axis=1), 0).sum(axis=(0, 1)) * ("ladder" in rules)
        values = np.asarray(_values(on_device, prices))
        best[0] = max(best[0], values[disorder == 0].max(initial=0))
        return (-values / size + 0.01 * disorder + 0.01 * (disorder > 0)).reshape(x.shape[1:])

    bounds = [(0, 1)] * int(np.prod(shape))
    if method == "dual_annealing":
        optimize.dual_annealing(loss, bounds, maxfun=evaluations, maxiter=10**6, no_local_search=True, rng=0)
    else:
        per_gene = -(-60 // len(bounds))
        generations = max(evaluations // (per_gene * len(bounds)) - 1, 1)
        options = {"tol": 0, "atol": -1, "polish": False, "vectorized": True, "updating": "deferred", "rng": 0}
        optimize.differential_evolution(loss, bounds, popsize=per_gene, maxiter=generations, **options)
    return best[0]


def load(path):
    config = yaml.load(Path(path).read_text(), yaml.CSafeLoader)
    model = yaml.load((Path(path).parent / config["model"]).read_text(), yaml.CSafeLoader)
    return to_arrays(model, config["discount"]), config["optimize"]


if __name__ == "__main__":
    jax.config.update("jax_compilation_cache_dir", os.environ.get("PEER_CACHE_DIR"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    arrays, section = load(sys.argv[1])
    print(lbfgsb(arrays, section["prices"], starts=1))
