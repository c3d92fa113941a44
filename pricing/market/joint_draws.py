"""The file of joint draws beside a fitted model: {"format": 1, "draws": {dotted name: [a value for each draw]}}.

Draws are moved to centre on the number in the model, so editing that number takes effect.
"""

import json
from collections.abc import Mapping
from typing import TypeVar

import numpy as np

from pricing.errors import InputError, Location
from pricing.inputs.estimates import Estimate, FittedEstimate, Unknown, dotted, map_estimates, with_spread

FORMAT = 1
T = TypeVar("T")


def draws_file(draws: Mapping[str, np.ndarray]) -> bytes:
    lines = (f"{json.dumps(name)}: [{','.join(map('{:.5g}'.format, x.tolist()))}]" for name, x in draws.items())
    return (f'{{"format": {FORMAT}, "draws": {{\n' + ",\n".join(lines) + "\n}}\n").encode()


def with_draws(model: T, content: bytes, name: str) -> T:
    """The model, with draws behind each number that has some and no range of its own."""
    try:
        written = json.loads(content)
        if written["format"] > FORMAT:
            raise InputError(f"{name}: was written by a newer version, in format {written['format']}; upgrade")
        table = np.array(list(written["draws"].values()), float)
        if table.size and not (table.ndim == 2 and np.isfinite(table).all()):
            raise ValueError
    except (ValueError, LookupError, TypeError, AttributeError):
        raise InputError(f"{name}: is not a file of draws as `fit` writes it") from None
    draws = dict(zip(written["draws"], table, strict=True))

    def drawn(at: Location, number: Estimate) -> Estimate:
        if number.spread or isinstance(number, Unknown) or (values := draws.get(dotted(at))) is None:
            return number
        limits, mean = number.limits, values.mean()
        moved = values * (number / mean) if limits.low >= 0 and mean > 0 else values + (number - mean)
        return with_spread(number, limits, {"draws": moved.clip(limits.low, limits.high)}, FittedEstimate)

    return map_estimates(model, drawn)
