from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from pricing.inputs.numbers import Periods, Price, Yearly
from pricing.inputs.schema import Section
from pricing.market.lifecycle import RisesReach
from pricing.tables.config import Saved

OPTIMUM, HOLD, ROBUST = "optimum", "hold", "robust"
SINGLE_CHANGE, MYOPIC, STEADY_STATE = "best single change", "myopic", "best steady state"


class ScheduleSpec(Saved):
    file: str | None = None
    """A CSV file or workbook with `period` and a column for each price, or an exported JSON schedule."""
    changes: dict[str, dict[str, Price]] | None = None
    """New prices by period or date, such as {2027-06: {basic: 10.99}}."""
    repeat_from: Periods | None = None
    """After its last row it goes on from this one. Default: the last prices hold."""

    @model_validator(mode="after")
    def _has_one_source(self) -> "ScheduleSpec":
        if (self.file is None) == (self.changes is None):
            raise ValueError("needs either `file` or `changes`")
        return self


def _file_alone(written: Any) -> Any:
    return {"file": written} if isinstance(written, str) else written


def _listed(written: Any) -> Any:
    return written if isinstance(written, list) else [written]


def yearly_name(rise: float) -> str:
    return f"{rise * 100:g}% a year"


def _policy_name(name: str) -> str:
    if name in (OPTIMUM, HOLD, ROBUST, SINGLE_CHANGE, MYOPIC, STEADY_STATE) or name.endswith("% a year"):
        raise ValueError("is the name of a built-in policy; rename this schedule")
    if not name.isprintable():
        raise ValueError("has a control character; rename this schedule")
    return name


ScheduleOrFile = Annotated[ScheduleSpec, BeforeValidator(_file_alone, json_schema_input_type=str | ScheduleSpec)]
Rises = Annotated[list[Yearly], BeforeValidator(_listed, json_schema_input_type=Yearly | list[Yearly])]


class CompareConfig(Section):
    yearly_rise: Rises = Field(default_factory=lambda: [0.05], max_length=20)
    """One policy for each of these rises a year."""
    schedules: dict[Annotated[str, AfterValidator(_policy_name)], ScheduleOrFile] = Field(default_factory=dict)
    """Your own schedules, by name."""
    rule_costs: bool = True
    """Solve again without each rule."""
    grandfathering: list[RisesReach] = Field(default_factory=list, max_length=10)
    """Solve again with rises reaching subscribers in each of these ways, such as [at_once, 6, never]."""

    @property
    def policies(self) -> list[str]:
        return [SINGLE_CHANGE, *map(yearly_name, self.yearly_rise), MYOPIC, STEADY_STATE, *self.schedules]
