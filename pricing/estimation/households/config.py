import datetime as dt
from typing import Annotated, Any, Literal

from pydantic import Field, PlainValidator, WithJsonSchema, model_validator

from pricing.inputs.numbers import Range, SomePeriods
from pricing.inputs.schema import Section
from pricing.market.setting import parse_date
from pricing.tables.config import Reading, TableInput

AT_SIGNUP, BY_ROW = "at_signup", "by_row"
MAX_COVARIATES = 40


def _measured(written: Any) -> str | dt.date:
    try:
        return written if written in (AT_SIGNUP, BY_ROW) else parse_date(written)
    except ValueError:
        raise ValueError(f"should be {AT_SIGNUP}, a date such as 2026-01-31, or {BY_ROW}") from None


class CovariatesConfig(Reading):
    file: TableInput
    """A table with `customer` (or `customer_id`) and the covariates. Cells may be empty."""
    columns: dict[str, str] = Field(default_factory=dict)
    """Your own headers for `customer` and `date`."""
    numbers: list[str] = Field(default_factory=list, max_length=MAX_COVARIATES)
    """The columns to use as quantities."""
    categories: list[str] = Field(default_factory=list, max_length=MAX_COVARIATES)
    """The columns to use as labels."""
    measured: Annotated[str | dt.date | None, PlainValidator(_measured), WithJsonSchema({"type": "string"})] = None
    """When the values were known: `at_signup`, by a date, or `by_row`, from a `date` column. Required."""
    window: SomePeriods | None = None
    """With `by_row`: the last periods of the history to learn from. Default: a year."""
    bins: int = Field(5, ge=1, le=20)
    """Of the propensity score."""

    @model_validator(mode="after")
    def _is_complete(self) -> "CovariatesConfig":
        names = [name.casefold() for name in (*self.numbers, *self.categories)]
        if not names or len(set(names)) < len(names):
            raise ValueError("needs the columns to use, each named once, under `numbers` or `categories`")
        if self.measured is None:
            raise ValueError(
                f"needs `measured`, so that nothing is explained by what came after it: {AT_SIGNUP}, "
                f"the date by which the values were known, or {BY_ROW} for a table with a `date` column"
            )
        return self


class ShrinkConfig(Section):
    states: int = Field(ge=2)
    """The most that the smaller model may have."""
    method: Literal["bins", "clusters"] = "bins"
    """Join only neighbours in tenure or time away, or any states that pay the same price."""
    discount_rate_per_year: Annotated[float, PlainValidator(Range("a yearly rate from 0.001 to 1", 1e-3, 1, True))] = (
        0.1
    )
    """For weighing the states and measuring the error."""
