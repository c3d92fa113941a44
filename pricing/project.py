"""A run config and its model: read, overridden, and checked as a whole before any work starts."""

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from operator import getitem
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, TypeAdapter, WithJsonSchema

from pricing.errors import Fault, InputError, Location, unknown
from pricing.estimation.config import FitConfig
from pricing.export.config import ExportConfig
from pricing.inputs.document import Document, to_yaml
from pricing.inputs.reference import reference
from pricing.inputs.schema import NULLS, find, mapping_at, validate
from pricing.market import limits
from pricing.market.general import GeneralModel
from pricing.market.lifecycle import LifecycleModel
from pricing.market.model import Market, draws_beside, price_names, read_model
from pricing.market.rules import Rules
from pricing.market.schedule import Schedule
from pricing.risk.config import ChurnConfig
from pricing.service.config import ServiceConfig
from pricing.solver.size import horizon_of, refuse_if_too_large
from pricing.studies import discount
from pricing.studies.compare.config import CompareConfig, ScheduleSpec
from pricing.studies.compare.own_schedules import DATE, REPEAT, read_schedule
from pricing.studies.counterfactual.config import CounterfactualConfig
from pricing.studies.forecast.config import ForecastConfig
from pricing.studies.ltv.config import LtvConfig
from pricing.studies.optimize.config import OptimizeConfig
from pricing.studies.uncertainty.config import UncertaintyConfig
from pricing.tables.config import TableSource

Source = str | os.PathLike[str] | Mapping[str, Any]
SEARCHES = ("optimize", "compare", "uncertainty", "export")
STUDIES = ("ltv", "forecast", "counterfactual")
SECTIONS = ("fit", *SEARCHES, *STUDIES, "churn")


class RunConfig(discount.Discounting):
    opens_empty = SECTIONS

    model: Annotated[Any, WithJsonSchema({"type": ["string", "object"]})] = None
    """The market model's file, relative to this one; or the model itself. `fit` makes one in its place."""
    seed: int = Field(0, ge=0)
    """Of every random draw."""
    fiscal_year_starts: limits.Month = 1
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


@dataclass(frozen=True)
class Project:
    """A valid config, with its market and the user's own schedules. One that fits has no market until it has run."""

    config: RunConfig
    document: Document
    model_overrides: Mapping[str, Any]
    known_market: Market | None = None
    schedules: dict[str, Schedule] = field(default_factory=dict)

    @property
    def market(self) -> Market:
        if self.known_market is None:
            raise InputError(f"{self.document.name}: has no `model`")
        return self.known_market

    @property
    def discount(self) -> float:
        return self.config.factor(self.market.model.periods_a_year)

    @property
    def uses_model(self) -> bool:
        return any(getattr(self.config, section) for section in (*SEARCHES, *STUDIES))

    @cached_property
    def warnings(self) -> list[str]:
        of_model = self.known_market.warnings() if self.known_market else []
        return list(map(str, [*map(self.document.locate, self.config.warnings()), *of_model]))

    def with_model(self, written: Document, draws: bytes) -> "Project":
        """The project once its model has been fitted."""
        market, faults = _market(self.document, self.config, lambda: written, self.model_overrides, draws)
        if faults or market is None:
            raise _all_of(faults, self.document)
        return self.with_market(market)

    def with_market(self, market: Market) -> "Project":
        with self.document.locating():
            return replace(self, known_market=market, schedules=_checked(self.config, market, self.document))

    def named_files(self) -> dict[Location, list[Path]]:
        """The files that the config names, by their keys."""
        folder = self.document.folder
        named = {at: source.files(folder) for at, source in find(self.config, TableSource) if source.patterns}
        for at, spec in find(self.config, ScheduleSpec):
            if spec.file and (folder / spec.file).is_file():
                named[at] = [folder / spec.file]
        return named

    def input_files(self) -> list[Path]:
        model = [Path(self.market.document.name)] if self.config.model else []
        return [Path(self.document.name), *model, *(path for paths in self.named_files().values() for path in paths)]

    def resolved(self) -> dict[str, bytes]:
        """Files from which the run can be repeated: overrides applied, and nothing outside them needed but data."""
        data, files = _copied(self.document.data) | {"seed": self.config.seed}, {}
        for (*parents, key), paths in self.named_files().items():
            holder, whole = reduce(getitem, parents, data), [str(path.resolve()) for path in paths]
            given = whole[0] if len(whole) == 1 else whole
            holder[key] = holder[key] | {"file": given} if isinstance(holder[key], dict) else given
        if self.config.optimize:
            data["optimize"]["solver"] = dict(self.config.optimize.solver)
        if self.schedules:
            data["compare"]["schedules"] = {name: self._inline(s) for name, s in self.schedules.items()}
        if self.config.model:
            data["model"], model = "model.yaml", self.market.document
            text = model.text or to_yaml(model.data)
            if draws := draws_beside(self.market.model, model):
                files["resolved/model_draws.json"], text = draws, to_yaml(model.data | {"draws": "model_draws.json"})
            files["resolved/model.yaml"] = text.encode()
        return {"resolved/config.yaml": to_yaml(data).encode(), **files}

    def _inline(self, schedule: Schedule) -> dict[str, Any]:
        rows = enumerate(schedule.prices.tolist())
        return {
            "changes": {t: dict(zip(self.market.prices, row, strict=True)) for t, row in rows},
            REPEAT: schedule.repeat_from,
        }


def _copied(data: Any) -> Any:
    """Mappings and lists are copied; data frames are not."""
    if isinstance(data, dict):
        return {key: _copied(value) for key, value in data.items()}
    return list(map(_copied, data)) if isinstance(data, list) else data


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
    faults += [*document.repeats, *discount.cross_check(document.data), *_section_faults(document.data)]
    given, market = _sections(document.data), None
    if "fit" not in given and (overrides or not given or given - {"churn", "service"}):
        market, of_model = _market(document, config, lambda: _model_document(document), overrides)
        faults += of_model
    else:
        faults += _cross_check(document.data, [])
    if faults or config is None:
        raise _all_of(faults, document)
    project = Project(config, document, overrides)
    return project.with_market(market) if market else project


def _sections(data: dict[str, Any]) -> set[str]:
    return {key for key in ("model", *SECTIONS, "service") if data.get(key, "null") != "null"}


def _section_faults(data: dict[str, Any]) -> Iterator[Fault]:
    given = _sections(data)
    if {"fit", "model"} <= given:
        yield Fault(("model",), "is given as well as `fit`, which makes one; keep one, and see `fit.assume`")
    fit, users = mapping_at(data, "fit"), sorted(given & {*SEARCHES, *STUDIES})
    if fit and users and all(part.get("market_size") in NULLS for part in (fit, mapping_at(fit, "assume"))):
        yield Fault(
            ("fit", "market_size"),
            f"is missing, and `{users[0]}` needs it; add the households that could ever subscribe",
        )
    for section in SEARCHES[1:]:
        if section in given and "optimize" not in given:
            yield Fault((section,), "needs an `optimize` section, which says what prices are allowed; add one")


def _market(
    document: Document,
    config: RunConfig | None,
    model: Callable[[], Document],
    overrides: Mapping[str, Any],
    draws: bytes | None = None,
) -> tuple[Market | None, list[Fault]]:
    """The market, if it is valid, and the faults of the model and of the config's names for its prices."""
    market, names, faults = None, [], []
    try:
        written = model()
        for key, value in overrides.items():
            written.override(key.removeprefix("model."), value)
        names = price_names(written.data)
        market = Market(read_model(written, draws), written, _menus(config))
        names = market.prices
    except InputError as error:
        faults += error.faults
    return market, [*faults, *_cross_check(document.data, names)]


def _all_of(faults: list[Fault], document: Document) -> InputError:
    return InputError(sorted(map(document.locate, faults), key=_file_order))


def _file_order(fault: Fault) -> tuple[str, int]:
    name, _, line = fault.source.rpartition(":")
    return name, int(line) if line.isdecimal() else 0


def _model_document(config: Document) -> Document:
    given = config.data.get("model")
    if isinstance(given, dict):
        return config.part("model")
    if not isinstance(given, str) or given == "null":
        missing = "is missing; add it, or a `fit` section that makes one"
        raise InputError([Fault(("model",), missing if given in NULLS else "should be a file's name, or a model")])
    if not (config.folder / given).is_file():
        where = os.path.normpath(config.folder / given)
        raise InputError([Fault(("model",), f"there is no file {where}; paths are relative to the config")])
    return Document.load(config.folder / given, "model")


def _menus(config: RunConfig | None) -> dict[str, list[float]]:
    return {name: given.menu for name, given in config.optimize.prices.items()} if config and config.optimize else {}


def _cross_check(data: dict[str, Any], prices: list[str]) -> Iterator[Fault]:
    yield from limits.cross_check(data.get("optimize"), prices, ("optimize",))
    for name in mapping_at(data, "export", "stripe", "products"):
        if prices and name not in prices:
            yield Fault(("export", "stripe", "products", name), unknown("price", name, prices))


def _faults_with_market(config: RunConfig, market: Market) -> Iterator[Fault]:
    model = market.model
    if config.optimize or config.ltv or config.forecast or (config.counterfactual and not config.counterfactual.date):
        yield from market.unknown_responses(market.graph.rates_at, rising=())
    if config.optimize:
        ranges, today = config.optimize.prices, market.graph.prices
        cuts = {name for name, given in ranges.items() if len(given.menu) == 1 and given.menu[0] <= today[name]}
        yield from market.unknown_responses(
            ranges, () if config.optimize.rules.max_increase == 0 else ranges.keys() - cuts
        )
    is_finite = config.ltv and config.ltv.horizon and not config.optimize
    if not is_finite and market.real_discount(config.factor(model.periods_a_year)) > discount.MAX_DISCOUNT:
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


def _checked(config: RunConfig, market: Market, document: Document) -> dict[str, Schedule]:
    """The user's own schedules, once all that needs both the config and the market has been checked."""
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
    return schedules
