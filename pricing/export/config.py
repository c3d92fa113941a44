from typing import Literal

from pydantic import Field

from pricing.inputs.numbers import SomePeriods
from pricing.inputs.schema import Section


class StripeConfig(Section):
    products: dict[str, str] = Field(default_factory=dict)
    """The Stripe product id of each price. Default: a placeholder."""


class ExportConfig(Section):
    opens_empty = ("stripe",)

    policy: str = "optimum"
    """The schedule to export: optimum, robust, or any policy in the comparison."""
    formats: list[Literal["csv", "json", "xlsx"]] = Field(default=["csv", "json", "xlsx"])
    """The files to write."""
    periods: SomePeriods | None = None
    """Export only this many periods, and hold the last prices after them."""
    stripe: StripeConfig | None = None
    """Also write Stripe request bodies."""
