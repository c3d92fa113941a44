from pydantic import Field

from pricing.inputs.schema import Section
from pricing.market.rules_config import PriceRange, RulesConfig
from pricing.solver.settings import SolverSettings

NEXT_CHANGE = "next change alone"


class OptimizeConfig(Section):
    prices: dict[str, PriceRange] = Field(min_length=1)
    """The range or menu of each price that may change. The others stay as they are."""
    rules: RulesConfig = Field(default_factory=RulesConfig)
    check_longer_plan: bool = True
    """Solve again with a longer plan, and say if the first move changes."""
    solver: SolverSettings = Field(default_factory=SolverSettings)
