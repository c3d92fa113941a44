"""Whole households moving by chance, inside a kernel.

`jax.random` and NumPy both sample by rejection, which does not vectorise. Here each count costs one hash and
some arithmetic: exact where few are expected, and elsewhere a bell curve with the right mean, variance and skew.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

FEW = 3  # expected households, below which the binomial's terms are summed
TERMS = 12  # leave out under 2e-5 of it
SPREAD = np.uint32(0x9E3779B9)


def whole_households(households: np.ndarray, offset: np.ndarray | float = 0.5) -> np.ndarray:
    """Rounded along the first axis so that the total is kept, and never passed. A uniform `offset` keeps means."""
    so_far = np.cumsum(households, axis=0)
    return np.diff(np.floor(np.minimum(so_far + offset, so_far[-1] + 1e-3)), axis=0, prepend=0)


def _random_bits(keys: Array, rows: int) -> Array:
    """[rows, cases] from a random 32-bit key for each case, by MurmurHash3's finaliser."""
    bits = keys[None] + jnp.arange(rows, dtype=jnp.uint32)[:, None] * SPREAD
    bits = (bits ^ (bits >> 16)) * np.uint32(0x85EBCA6B)
    bits = (bits ^ (bits >> 13)) * np.uint32(0xC2B2AE35)
    return bits ^ (bits >> 16)


def _single(bits: Array) -> Array:
    return bits.astype(jnp.int32).astype(jnp.float32)


def _binomial(n: Array, p: Array, bits: Array) -> Array:
    """Only the departure from the mean is in single precision, so large counts stay whole."""
    rarer = jnp.minimum(p, 1 - p)
    size, q, level = n.astype(jnp.float32), rarer.astype(jnp.float32), _single(bits * SPREAD >> 8) * 2.0**-24
    z = (_single(lax.population_count(bits)) + level - 16.5) * (8 + 1 / 12) ** -0.5  # 32 coins, smoothed
    skew = (1 - 2 * q) * (1 / 6)
    variance = size * q * (1 - q) - 1 / 12 - 2 * skew**2  # rounding and the skew add these back
    many = jnp.floor(n * rarer + (jnp.sqrt(jnp.abs(variance)) * z + skew * (z**2 - 1) + 0.5))

    term, odds, few = jnp.exp(size * jnp.log1p(-q)), q / (1 - q), jnp.zeros_like(level)
    for k in range(TERMS):
        level = level - term
        few, term = few + jnp.where(level > 0, 1, 0), term * ((size - k) * (odds * (1 / (k + 1))))
    count = jnp.clip(jnp.where(size * q < FEW, few, many), 0, n)
    return jnp.where(p > 0.5, n - count, count)


def in_turn(p: Array) -> Array:
    """The chance of each move for those who have taken none before it. The remainder, slot 0, comes last."""

    def back(room: Array, chance: Array) -> tuple[Array, Array]:
        return room + chance, chance / jnp.maximum(room + chance, 1e-300)

    return lax.scan(back, p[0], p[1:], reverse=True)[1]


def moved(households: Array, turns: Array, keys: Array, by_chance: Array) -> Array:
    """How many take each move, [moves, states, cases]: a multinomial draw where `by_chance`, else its mean."""

    def take(n: Array, move: tuple[Array, Array]) -> tuple[Array, Array]:
        chance, key = move

        def left() -> Array:
            return n - jnp.where(by_chance[None], _binomial(n, chance, _random_bits(key, len(n))), n * chance)

        # The branch also keeps XLA from repeating the draw inside everything that uses it.
        return lax.cond(by_chance.any(), left, lambda: n - n * chance), n

    rest, before = lax.scan(take, households, (turns, keys))
    return jnp.concatenate([rest[None], before - jnp.concatenate([before, rest[None]])[1:]])
