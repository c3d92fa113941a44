"""A run config and its model: read, overridden, and checked as a whole before any work starts."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, TypeAdapter, WithJsonSchema

from pricing.errors import Fault, InputError, unknown
from pricing.export.config import ExportConfig
from pricing.inputs.document import Document, to_yaml
from pricing.inputs.schema import mapping_at, validate
from pricing.market import limits
from pricing.market.general import GeneralModel
from pricing.market.lifecycle import LifecycleModel
from pricing.market.model import Market, price_names, read_model
from pricing.market.rules import Rules
from pricing.market.schedule import Schedule
from pricing.solver.size import horizon_of, refuse_if_too_large
from pricing.studies import discount
from pricing.studies.compare.config import CompareConfig
from pricing.studies.compare.own_schedules import DATE, REPEAT, read_schedule
from pricing.studies.optimize.config import OptimizeConfig
from pricing.studies.uncertainty.config import UncertaintyConfig

Source = str | os.PathLike[str] | Mapping[str, Any]
SECTIONS = ("optimize", "compare", "uncertainty", "export")


class RunConfig(discount.Discounting):
    opens_empty = SECTIONS

    model: Annotated[Any, WithJsonSchema({"type": ["string", "object"]})]
    """The market model's file, relative to this one; or the model itself."""
    seed: int = Field(0, ge=0)
    fiscal_year_starts: limits.Month = 1
    """The first month of the fiscal year, for quarterly projections."""
    optimize: OptimizeConfig | None = None
    compare: CompareConfig | None = None
    uncertainty: UncertaintyConfig | None = None
    export: ExportConfig | None = None


@dataclass(frozen=True)
class Project:
    """A valid config, with its market and the user's own schedules."""

    config: RunConfig
    market: Market
    schedules: dict[str, Schedule]
    warnings: list[str]
    document: Document

    @property
    def discount(self) -> float:
        return self.config.factor(self.market.model.periods_a_year)

    def input_files(self) -> list[Path]:
        specs = self.config.compare.schedules.values() if self.config.compare else ()
        schedules = [self.document.folder / spec.file for spec in specs if spec.file]
        return [Path(self.document.name), Path(self.market.document.name), *schedules]

    def resolved(self) -> dict[str, bytes]:
        """Files from which the run can be repeated: overrides applied, and nothing outside them needed."""
        data = self.document.data | {"model": "model.yaml", "seed": self.config.seed}
        if self.config.optimize:
            data["optimize"] = data["optimize"] | {"solver": dict(self.config.optimize.solver)}
        if self.schedules:
            data["compare"] = data["compare"] | {"schedules": {n: self._inline(s) for n, s in self.schedules.items()}}
        model = self.market.document
        return {
            "resolved/config.yaml": to_yaml(data).encode(),
            "resolved/model.yaml": (model.text or to_yaml(model.data)).encode(),
        }

    def _inline(self, schedule: Schedule) -> dict[str, Any]:
        rows = enumerate(schedule.prices.tolist())
        return {
            "changes": {t: dict(zip(self.market.prices, row, strict=True)) for t, row in rows},
            REPEAT: schedule.repeat_from,
        }


def json_schema(kind: str) -> dict[str, Any]:
    """Of a "config" or a "model"."""
    schema: Any = RunConfig if kind == "config" else LifecycleModel | GeneralModel
    return TypeAdapter(schema).json_schema()


def load(source: Source, overrides: Mapping[str, Any] | None = None) -> Project:
    """Read and check a config. Keys of `overrides` are dotted; those under `model.` reach into the model."""
    document, overrides = Document.load(source, "config"), dict(overrides or {})
    if not isinstance(document.data, dict):
        raise InputError(f"{document.name}: should be a config with keys such as `model:` and `optimize:`")
    if {"plans", "states"} & document.data.keys():
        raise InputError(f"{document.name}: is a model, not a run config; give a config that names it under `model:`")
    for key in [key for key in overrides if not key.startswith("model.")]:
        document.override(key, overrides.pop(key))
    config, faults = validate(RunConfig, document.data)
    faults += [*document.repeats, *discount.cross_check(document.data)]
    market, names = None, []
    try:
        written = _model_document(document, overrides)
        names = price_names(written.data)
        market = Market(read_model(written), written, _menus(config))
        names = market.prices
    except InputError as error:
        faults += error.faults
    faults += _cross_check(document.data, names)
    if faults or market is None or config is None:
        raise InputError(sorted(map(document.locate, faults), key=_file_order))
    with document.locating():
        return _checked(config, market, document)


def _file_order(fault: Fault) -> tuple[str, int]:
    name, _, line = fault.source.rpartition(":")
    return name, int(line) if line.isdecimal() else 0


def _model_document(config: Document, overrides: Mapping[str, Any]) -> Document:
    given = config.data.get("model")
    if isinstance(given, dict):
        document = config.part("model")
    elif not isinstance(given, str):
        raise InputError(
            [Fault(("model",), "is missing; add it" if given is None else "should be a file's name, or a model")]
        )
    elif not (config.folder / given).is_file():
        where = os.path.normpath(config.folder / given)
        raise InputError([Fault(("model",), f"there is no file {where}; paths are relative to the config")])
    else:
        document = Document.load(config.folder / given, "model")
    for key, value in overrides.items():
        document.override(key.removeprefix("model."), value)
    return document


def _menus(config: RunConfig | None) -> dict[str, list[float]]:
    return {name: given.menu for name, given in config.optimize.prices.items()} if config and config.optimize else {}


def _cross_check(data: dict[str, Any], prices: list[str]) -> Iterator[Fault]:
    yield from limits.cross_check(data.get("optimize"), prices, ("optimize",))
    for section in SECTIONS[1:]:
        if data.get(section, "null") != "null" and "optimize" not in data:
            yield Fault((section,), "needs an `optimize` section, which says what prices are allowed; add one")
    for name in mapping_at(data, "export", "stripe", "products"):
        if prices and name not in prices:
            yield Fault(("export", "stripe", "products", name), unknown("price", name, prices))


def _faults_with_market(config: RunConfig, market: Market) -> Iterator[Fault]:
    model = market.model
    if market.real_discount(config.factor(model.periods_a_year)) > discount.MAX_DISCOUNT:
        key = "discount" if config.discount else "discount_rate_per_year"
        yield Fault((key,), "is nominal here, and does not outweigh inflation; discount more heavily")
    if config.compare and config.compare.grandfathering:
        at = ("compare", "grandfathering")
        if not isinstance(model, LifecycleModel):
            yield Fault(at, "needs a model in the lifecycle form, which knows when each subscriber joined")
        elif "never" in config.compare.grandfathering and config.optimize:
            offers = dict(market.graph.offers)
            if ranged := [n for n, given in config.optimize.prices.items() if not given.choices and n not in offers]:
                yield Fault(at, f"`never` needs menus; give `choices` for {', '.join(ranged)}")
    if config.export:
        for name in {DATE, REPEAT} & set(market.prices):
            yield Fault(("export",), f"has its own column '{name}'; rename that price")
        if config.export.stripe and not (model.start and model.currency):
            yield Fault(("export", "stripe"), "needs `start` and `currency` in the model; add them")


def _plan_faults(rules: Rules) -> Iterator[Fault]:
    market, at = rules.market, ("optimize", "rules")
    closed = rules.closed(rules.plan or 5 * market.model.periods_a_year)
    if not rules.open(len(closed["plan_periods"])).any():
        blamed = " or ".join(rule for rule, periods in closed.items() if periods.any())
        notice = f", after {market.model.notice} period(s) of notice" if market.model.notice else ""
        yield Fault(at, f"leave no period in which a price may change{notice}; relax {blamed}")
    if market.inflation and (rules.plan is None or rules.plan + market.model.notice > market.inflation_periods + 1):
        yield Fault(
            (*at, "plan_periods"),
            f"must end while inflation is modelled, which is for {market.inflation_periods} periods; "
            "set a plan that short, or raise the model's inflation.periods",
        )


def _checked(config: RunConfig, market: Market, document: Document) -> Project:
    faults, schedules = list(_faults_with_market(config, market)), {}
    for name, spec in config.compare.schedules.items() if config.compare else ():
        try:
            schedules[name] = read_schedule(market, spec, document.folder, ("compare", "schedules", name))
        except InputError as error:
            faults += error.faults
    if config.optimize:
        try:
            rules = Rules(market, config.optimize.prices, config.optimize.rules)
            refuse_if_too_large(rules, horizon_of(rules, config.factor(market.model.periods_a_year)))
            rules.first_prices()
            faults += _plan_faults(rules)
        except InputError as error:
            if not faults:
                raise
            faults += error.faults
    if faults:
        raise InputError(faults)
    warnings = [*map(document.locate, config.warnings()), *market.warnings()]
    return Project(config, market, schedules, list(map(str, warnings)), document)
