"""The top of a run config."""

from typing import Annotated, Any

from pydantic import Field, TypeAdapter, WithJsonSchema

from pricing.estimation.config import FitConfig
from pricing.export.config import ExportConfig
from pricing.inputs.reference import reference
from pricing.market.general import GeneralModel
from pricing.market.lifecycle import LifecycleModel
from pricing.market.rules_config import Month
from pricing.risk.config import ChurnConfig
from pricing.service.config import ServiceConfig
from pricing.studies import discount
from pricing.studies.compare.config import CompareConfig
from pricing.studies.counterfactual.config import CounterfactualConfig
from pricing.studies.forecast.config import ForecastConfig
from pricing.studies.ltv.config import LtvConfig
from pricing.studies.optimize.config import OptimizeConfig
from pricing.studies.uncertainty.config import UncertaintyConfig

SEARCHES = ("optimize", "compare", "uncertainty", "export")
STUDIES = ("ltv", "forecast", "counterfactual")
SECTIONS = ("fit", *SEARCHES, *STUDIES, "churn")


class RunConfig(discount.Discounting):
    opens_empty = SECTIONS

    model: Annotated[Any, WithJsonSchema({"type": ["string", "object"]})] = None
    """The market model's file, relative to this one; or the model itself. `fit` makes one in its place."""
    seed: int = Field(0, ge=0)
    """Of every random draw."""
    fiscal_year_starts: Month = 1
    """The first month of the fiscal year, for quarterly projections."""
    fit: FitConfig | None = None
    optimize: OptimizeConfig | None = None
    compare: CompareConfig | None = None
    uncertainty: UncertaintyConfig | None = None
    export: ExportConfig | None = None
    ltv: LtvConfig | None = None
    forecast: ForecastConfig | None = None
    counterfactual: CounterfactualConfig | None = None
    churn: ChurnConfig | None = None
    service: ServiceConfig | None = None
    """For `pricing service`; `pricing run` leaves it alone."""


def json_schema(kind: str) -> dict[str, Any]:
    """Of a "config" or a "model"."""
    schema: Any = RunConfig if kind == "config" else LifecycleModel | GeneralModel
    return TypeAdapter(schema).json_schema()


def manual_of_keys() -> str:
    kinds: dict[str, Any] = {
        "A config": RunConfig,
        "A lifecycle model": LifecycleModel,
        "A general model": GeneralModel,
    }
    return reference({title: TypeAdapter(kind).json_schema() for title, kind in kinds.items()})
