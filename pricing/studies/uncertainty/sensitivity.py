"""Which numbers the recommendation hangs on, and how wrong the price responses would have to be."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pricing.chain.evaluator import Evaluator
from pricing.inputs.estimates import Estimate
from pricing.market.graph import Kind
from pricing.market.response import Chain
from pricing.results import Table
from pricing.studies.context import Context
from pricing.studies.draws import SLOPES_AT_ONCE, Numbers
from pricing.studies.outlook import first_move
from pricing.studies.readback import long_run_elasticity

STEP = 1e-40
USUAL_DOUBT = 0.1  # assumed of a number that is given without a range
MOST_NUMBERS = 300
GROUPS = {"*elasticity*": "every elasticity", "*shock*": "every shock"}
COLUMNS = ["number", "value", "doubt", "has_range", "swing", "gain_per_unit", "value_per_unit"]
MULTIPLIERS = 1.25 ** np.arange(1, 22)


def _doubt(name: str, estimate: Estimate | float) -> float:
    if isinstance(estimate, Estimate) and estimate.spread:
        return float(estimate.quantiles((np.arange(1000) + 0.5) / 1000).std())
    return USUAL_DOUBT * abs(1 - estimate if name == "discount" else estimate)


def sensitivities(context: Context, numbers: Numbers) -> Table:
    """Derivatives of the optimum's value, and of its gain over holding prices, by each number.

    Reverse-mode autodiff gives them by the chain's arrays. The expansion from the user's numbers to those
    arrays is plain arithmetic, so an imaginary step carries forward derivatives through it exactly.
    """
    stated = {name: x for name, x in numbers.stated.items() if x != 0}
    if len(stated) > MOST_NUMBERS:
        stated = {name: x for name, x in stated.items() if x.spread or name.startswith("discount")}
    groups: dict[str, Any] = {pattern: 1.0 for pattern in GROUPS if numbers.matches(pattern)} | numbers.scale
    directions = [(name, False) for name in stated] + [(pattern, True) for pattern in groups]
    gradients = [context.evaluator.model_gradient(s) for s in (context.optimum.schedule, context.hold)]

    rows, batch = [], max(SLOPES_AT_ONCE // (2 * context.market.wiring.size), 1)
    for start in range(0, len(directions), batch):
        part = directions[start : start + batch]
        steps = dict(zip(part, 1j * STEP * np.eye(len(part)), strict=True))
        values = {name: stated[name] + step for (name, is_group), step in steps.items() if not is_group}
        chain = numbers.chain(
            values, {name: 1 + step for (name, is_group), step in steps.items() if is_group}, len(part)
        )
        of_optimum, of_holding = (_chain_rule(chain, gradient) for gradient in gradients)
        for (name, is_group), slope, held in zip(part, of_optimum, of_holding, strict=True):
            number = groups[name] if is_group else stated[name]
            label = GROUPS.get(name, f"scale {name}") if is_group else name
            doubt, has_range = _doubt(name, number), bool(getattr(number, "spread", False))
            rows.append([label, float(number), doubt, has_range, abs(slope - held) * doubt, slope - held, slope])
    return Table(COLUMNS, sorted(rows, key=lambda row: -row[COLUMNS.index("swing")]))


def _chain_rule(chain: Chain, gradient: dict[str, np.ndarray]) -> list[float]:
    draws, total = len(chain.households), np.zeros(len(chain.households))
    for name, slope in gradient.items():
        moves = len(slope) if name in ("log_rate", "slope") else 1
        total += np.einsum("mdx,mx->d", getattr(chain, name).imag.reshape(moves, draws, -1), slope.reshape(moves, -1))
    return (total / STEP).tolist()


@dataclass(frozen=True)
class BreakEven:
    """Where the first change, made alone and then held, earns just what holding prices does."""

    move: str
    gain: float  # with the responses as given
    long_run_elasticity: float | None
    multiplier: float | None  # on every elasticity and shock
    long_run_elasticity_there: float | None


def break_even(context: Context) -> BreakEven | None:
    from scipy.optimize import brentq

    market = context.market
    if (alone := context.optimum.schedule.opening(market.today)) is None:
        return None
    chain = context.evaluator.chain
    responds = np.zeros(chain.slope.shape[-1], bool)
    responds[np.flatnonzero(chain.signal_kind != Kind.DIFFERS)] = True

    def scaled(multiplier: float) -> Chain:
        return chain._replace(slope=chain.slope * np.where(responds, multiplier, 1))

    def gain(multiplier: float) -> float:
        changed, held = Evaluator(market, scaled(multiplier)).values_of([alone, context.hold])[0]
        return float(changed - held)

    def elasticity(multiplier: float) -> float | None:
        return long_run_elasticity(market, scaled(multiplier), market.today > 0, chain.subscriber)

    move, now = first_move(market, market.charged(alone)), gain(1.0)
    for far in (m**sign for m in MULTIPLIERS for sign in (1, -1)) if now > 0 else ():
        if gain(far) <= 0:
            root = float(brentq(gain, 1.0, far, xtol=1e-9))
            return BreakEven(move, now, elasticity(1.0), root, elasticity(root))
    return BreakEven(move, now, elasticity(1.0), None, None)
