"""Draws of the model's uncertain numbers, and the value of schedules in each."""

import zlib
from collections.abc import Callable, Mapping, Sequence
from fnmatch import fnmatchcase

import numpy as np

from pricing.chain.evaluator import Evaluator
from pricing.chain.kernel import in_parallel
from pricing.errors import InputError, Location
from pricing.inputs.estimates import Estimate, FittedEstimate, Unknown, Value, dotted, map_estimates, stated_numbers
from pricing.market.arrays import some_draws
from pricing.market.response import Chain
from pricing.market.schedule import Schedule
from pricing.studies.basis import Basis

SLOPES_AT_ONCE = 6_000_000  # bounds memory, however many draws there are
STATES_AT_ONCE = 12_000  # enough for long vectors, few enough to stay in cache


class Numbers:
    """The model's and the discount's numbers by dotted name, and multipliers on groups of them by pattern."""

    def __init__(self, basis: Basis, scale: Mapping[str, Estimate]) -> None:
        self.basis, self.scale = basis, dict(scale)
        self.stated = stated_numbers(basis.market.model) | stated_numbers(basis.discounting)

    def matches(self, pattern: str) -> bool:
        return any(fnmatchcase(name, pattern) for name in self.stated)

    @property
    def is_uncertain(self) -> bool:
        """Whether any draw can differ from the model as written."""
        return any(x.spread for x in self.stated.values()) or any(x.spread or x != 1 for x in self.scale.values())

    def chain(self, values: Mapping[str, Value], scales: Mapping[str, Value], draws: int) -> Chain:
        """The chain in which the named numbers take `values`, and those that match a pattern are scaled."""

        def number(at: Location, estimate: Estimate) -> Value:
            name = dotted(at)
            if isinstance(estimate, Unknown) and name not in values:
                return estimate  # it must stay unknown, or it would hide what `defaults` assumes in its place
            value = values.get(name, float(estimate))
            for pattern, factor in scales.items():
                value = value * factor if fnmatchcase(name, pattern) else value
            return value

        market = self.basis.market
        discount = map_estimates(self.basis.discounting, number).factor(market.model.periods_a_year)
        if market.real_discount(self.basis.discount) < 1 <= np.max(np.real(market.real_discount(discount))):
            raise InputError("in some draws the discount, after inflation, is not below 1; narrow its range")
        is_complex = any(np.iscomplexobj(value) for value in (*values.values(), *scales.values()))
        return market.varied(number, discount + 0j if is_complex else discount, draws)


class Draws:
    """A Latin hypercube. Each number has its own stream, so making one more uncertain leaves the others' draws."""

    def __init__(self, numbers: Numbers, count: int, stream: int) -> None:
        self.numbers, self.count = numbers, count

        listed = [x for x in (*numbers.stated.values(), *numbers.scale.values()) if "draws" in x.spread]
        fitted = {len(x.spread["draws"]) for x in listed if isinstance(x, FittedEstimate)}
        if len(lengths := {len(x.spread["draws"]) for x in listed} - fitted) > 1:
            raise InputError(f"listed draws are taken together, so need one length; found {sorted(lengths)}")

        def drawn(name: str, estimate: Estimate) -> np.ndarray:
            # Listed draws belong together: the first of one number goes with the first of every other. But the
            # user's lists are independent of a fit's, unless they are just as long.
            if "draws" in estimate.spread:
                name = "own listed" if fitted and len(estimate.spread["draws"]) not in fitted else "listed"
            generator = np.random.default_rng([numbers.basis.seed, stream, zlib.crc32(name.encode())])
            return estimate.quantiles((generator.permutation(count) + generator.random(count)) / count)

        self.values = {name: drawn(name, x) for name, x in numbers.stated.items() if x.spread}
        self.scales = {pattern: drawn(f"scale {pattern}", x) for pattern, x in numbers.scale.items()}

    def chain(self, which: np.ndarray, changed: Mapping[str, float] | None = None) -> Chain:
        """Draw number `count` is the model as written. `changed` numbers take one value in every draw."""
        values = {name: np.append(x, self.numbers.stated[name])[which] for name, x in self.values.items()}
        scales = {pattern: np.append(x, 1.0)[which] for pattern, x in self.scales.items()}
        return self.numbers.chain({**values, **(changed or {})}, scales, len(which))

    def _batches(self, count: int, size: int) -> np.ndarray:
        """Equal batches of a whole number of `size` draws; the last is filled up with repeats."""
        most = max(SLOPES_AT_ONCE // (self.numbers.basis.market.wiring.size * size), 1)
        groups = -(-count // size)
        batches = -(-groups // most)
        batches += batches % 2 if groups > 1 else 0
        return np.resize(np.arange(count), (batches, -(-groups // batches) * size))

    def each(self, function: Callable[[Chain, np.ndarray], np.ndarray], count: int, size: int) -> np.ndarray:
        """[count, ...] from `function(chain, which)`, which is given `size` draws at a time."""

        def of_batch(which: np.ndarray) -> np.ndarray:
            chain, starts = self.chain(which), range(0, len(which), size)
            return np.concatenate([function(some_draws(chain, i, size), which[i : i + size]) for i in starts])

        return np.concatenate(in_parallel(of_batch, self._batches(count, size)))[:count]

    def values_of(self, schedules: Sequence[Schedule]) -> np.ndarray:
        """[draws, schedules]."""
        market, shortest = self.numbers.basis.market, [schedule.shortest() for schedule in schedules]
        size = max(STATES_AT_ONCE // len(market.states), 1)
        return self.each(lambda chain, _: Evaluator(market, chain).values_of(shortest), self.count, size)
