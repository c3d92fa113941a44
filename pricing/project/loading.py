"""Loading a config with its model, and the files from which its run can be repeated."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from operator import getitem
from pathlib import Path
from typing import Any

from pricing.errors import Fault, InputError, Location
from pricing.inputs.document import CommandLine, Document, to_yaml
from pricing.inputs.schema import NULLS, find, validate
from pricing.market.model import Market, draws_beside, price_names, read_model
from pricing.market.schedule import Schedule
from pricing.project.checks import (
    checked_schedules,
    name_faults,
    number_faults,
    policy_faults,
    section_faults,
    sections_given,
)
from pricing.project.config import SEARCHES, STUDIES, RunConfig
from pricing.studies import discount
from pricing.studies.compare.config import ScheduleSpec
from pricing.studies.own_schedules import REPEAT, cycle_beside
from pricing.tables.config import TableSource

Source = str | os.PathLike[str] | Mapping[str, Any]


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
            return replace(self, known_market=market, schedules=checked_schedules(self.config, market, self.document))

    def named_files(self) -> dict[Location, list[Path]]:
        """The files that the config names, by their keys."""
        folder = self.document.folder
        named = {at: source.files(folder) for at, source in find(self.config, TableSource) if source.patterns}
        for at, spec in find(self.config, ScheduleSpec):
            if spec.file and (folder / spec.file).is_file():
                named[at] = [folder / spec.file]
        return named

    def input_files(self) -> list[Path]:
        """The config, and every file that it or its model names."""
        files = [Path(self.document.name), *(path for paths in self.named_files().values() for path in paths)]
        files += [cycle.summary for cycle in map(cycle_beside, files) if cycle]
        if self.config.model and (market := self.known_market):
            files.append(Path(market.document.name))
            if market.model.draws:
                files.append(market.document.folder / market.model.draws)
        return [path.absolute() for path in files]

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


def load(source: Source, overrides: Mapping[str, Any] | None = None) -> Project:
    """Read and check a config. Keys of `overrides` are dotted; those under `model.` reach into the model."""
    document = Document.load(source, "config")
    if isinstance(overrides, CommandLine):
        document.overrider = "--set"
    overrides = dict(overrides or {})
    if not isinstance(document.data, dict):
        raise InputError(f"{document.name}: should be a config with keys such as `model:` and `optimize:`")
    if {"plans", "states"} & document.data.keys():
        raise InputError(f"{document.name}: is a model, not a run config; give a config that names it under `model:`")
    for key in [key for key in overrides if not key.startswith("model.")]:
        document.override(key, overrides.pop(key))
    config, faults = validate(RunConfig, document.data)
    faults += [*document.repeats, *discount.cross_check(document.data), *section_faults(document.data)]
    faults += policy_faults(document.data, document.folder)
    given, market = sections_given(document.data), None
    if "fit" not in given and (overrides or not given or given - {"churn", "service"}):
        market, of_model = _market(document, config, lambda: _model_document(document), overrides)
        faults += of_model
    else:
        faults += name_faults(document.data, [])
    if faults or config is None:
        raise _all_of(faults, document)
    project = Project(config, document, overrides)
    return project.with_market(market) if market else project


def _market(
    document: Document,
    config: RunConfig | None,
    model: Callable[[], Document],
    overrides: Mapping[str, Any],
    draws: bytes | None = None,
) -> tuple[Market | None, list[Fault]]:
    """The market, if it is valid, and the faults of the model and of the config's names for its prices."""
    market, names, faults = None, [], list[Fault]()
    try:
        written = model()
        written.overrider = document.overrider
        for key, value in overrides.items():
            written.override(key.removeprefix("model."), value)
        names = price_names(written.data)
        market = Market(read_model(written, draws), written, _menus(config))
        names = market.prices
        faults += number_faults(document.data, market)
    except InputError as error:
        faults += error.faults
    return market, [*faults, *name_faults(document.data, names)]


def _all_of(faults: list[Fault], document: Document) -> InputError:
    return InputError(sorted(map(document.locate, faults), key=_file_order))


def _file_order(fault: Fault) -> tuple[str, int]:
    name, _, line = fault.source.rpartition(":")
    return name, int(line) if line.isdecimal() else 0


def _model_document(config: Document) -> Document:
    given = config.data.get("model")
    if isinstance(given, dict):
        return config.part("model")
    if not isinstance(given, str) or given in NULLS:
        missing = "is missing; add it, or a `fit` section that makes one"
        raise InputError([Fault(("model",), missing if given in NULLS else "should be a file's name, or a model")])
    if not (config.folder / given).is_file():
        where = os.path.normpath(config.folder / given)
        raise InputError([Fault(("model",), f"there is no file {where}; paths are relative to the config")])
    return Document.load(config.folder / given, "model")


def _menus(config: RunConfig | None) -> dict[str, list[float]]:
    return {name: given.menu for name, given in config.optimize.prices.items()} if config and config.optimize else {}
