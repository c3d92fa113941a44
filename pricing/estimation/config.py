from contextlib import suppress
from typing import Any

from pydantic import Field, model_validator

from pricing.estimation.households.config import CovariatesConfig, ShrinkConfig
from pricing.history.config import HistoryConfig
from pricing.inputs.estimates import Chance, Count, parse_estimate
from pricing.inputs.numbers import COUNT, Factor, Increase, Periods, Share
from pricing.inputs.schema import Section
from pricing.tables.config import TableInput


class RenewalsConfig(Section):
    file: TableInput
    """A row for each offer of renewal."""
    columns: dict[str, str] = Field(default_factory=dict)
    """The headers of `left`, `old_price` and `new_price`."""
    controls: list[str] | None = None
    """Columns that say who the customer is. Default: all the others."""
    randomised: bool = False
    """Whether the new prices were drawn by chance."""


class ChoicesConfig(Section):
    file: TableInput
    """A row for each purchase, with the option chosen and a column such as `price.basic` for each option."""
    columns: dict[str, str] = Field(default_factory=dict)
    """The headers of `choice` and `customer`."""
    price: str = "price"
    """What the price columns are called, before or after the option's name."""
    features: list[str] = Field(default_factory=list)
    """Likewise, other numbers that differ between the options."""
    constants: bool = True
    """Whether each option has an appeal of its own."""


class RememberedChurn(Section):
    before: Chance
    """Before the announcement."""
    during: Chance
    """In the periods just after it."""
    after: Chance
    """Once things had settled."""


class RememberedSignups(Section):
    before: Count
    """A period, before the announcement."""
    during: Count = None
    """In the periods just after it."""
    after: Count
    """Once things had settled."""


class LastRise(Section):
    size: Increase
    """As a share of the price before it."""
    churn: RememberedChurn
    """Of all subscribers, a period."""
    signups: RememberedSignups
    during_periods: int = Field(1, ge=1, le=24)
    """How long "during" lasted, from the announcement."""
    after_periods: int = Field(6, ge=1, le=60)
    """How long after that "after" is."""
    doubt: Share = 0.05
    """The standard deviation, as a share, of each figure that is given without a range."""

    @model_validator(mode="after")
    def _is_usable(self) -> "LastRise":
        if not (self.size and all(x != 0 for x in (*dict(self.churn).values(), *dict(self.signups).values()))):
            raise ValueError("needs a size, churn and sign-ups above zero")
        return self


class FitConfig(HistoryConfig):
    market_size: Count = None
    """Households that could ever subscribe. Needed by any section that uses the model."""
    assume: dict[str, Any] = Field(default_factory=dict)
    """Parts of a lifecycle model to lay over the fitted one: costs, notice, and responses that the data cannot tell."""
    backtest_periods: Periods | None = None
    """The last periods, to predict from a fit on the earlier ones. Default: a quarter of them, up to a year."""
    arm_shares: dict[str, Factor] = Field(default_factory=dict)
    """How visitors were split between the arms of a price test. Default: evenly."""
    cohorts: TableInput | None = None
    """A cohort retention table, in place of `subscriptions`."""
    cohort_size: int = Field(1000, ge=1, le=10**12)
    """How many started, where that table gives only shares."""
    last_rise: LastRise | None = None
    """What you remember of the last rise, for responses that no history shows."""
    renewals: RenewalsConfig | None = None
    """Offers of renewal at different prices."""
    choices: ChoicesConfig | None = None
    """Purchases among options at different prices."""
    covariates: CovariatesConfig | None = None
    """What is known of each customer, to give each chances of their own."""
    shrink: ShrinkConfig | None = None
    """Also write a model with fewer states."""

    @property
    def stated_market_size(self) -> float | None:
        """The central value that the model will have, wherever it is given."""
        with suppress(KeyError, ValueError):  # the model's own check reports a bad one
            return float(parse_estimate(COUNT, self.assume["market_size"]))
        return self.market_size

    @property
    def has_history(self) -> bool:
        return bool(self.subscriptions or self.invoices or self.cohorts)

    @model_validator(mode="after")
    def _has_evidence(self) -> "FitConfig":
        if (self.subscriptions or self.invoices) and self.cohorts:
            raise ValueError("has both `subscriptions` and `cohorts`; keep one")
        if not (self.has_history or self.last_rise or self.renewals or self.choices):
            raise ValueError("needs `subscriptions`, or one of `cohorts`, `last_rise`, `renewals` and `choices`")
        if self.last_rise and not (self.has_history or "plans" in self.assume):
            raise ValueError("needs a business for `last_rise` to act on; add a history, or your plans under `assume`")
        if self.covariates and not (self.subscriptions or self.invoices):
            raise ValueError("needs each customer's history for `covariates`; add `subscriptions`")
        return self
