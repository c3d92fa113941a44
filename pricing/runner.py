"""Running a config's sections in order, and writing what they find."""

import os
import platform
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pricing.errors import InputError, ModelWarning
from pricing.outputs import SUMMARY, write_files
from pricing.project import SECTIONS, Project, Source, load
from pricing.results import Block, Result, Table, to_json
from pricing.studies.compare.own_schedules import schedule_from_python
from pricing.studies.readback import Readback, assumed

if TYPE_CHECKING:
    from pricing.export.study import ExportResult
    from pricing.studies.compare.study import CompareResult
    from pricing.studies.optimize.study import OptimizeResult
    from pricing.studies.uncertainty.study import UncertaintyResult

MOST_WARNINGS = 10
Overrides = Mapping[str, Any] | None
Folder = str | os.PathLike[str]


@dataclass(frozen=True, repr=False)
class Run(Result):
    """A result for each section that the config has."""

    project: Project
    optimize: "OptimizeResult"
    compare: "CompareResult | None" = None
    uncertainty: "UncertaintyResult | None" = None
    export: "ExportResult | None" = None

    def _results(self) -> dict[str, Result]:
        return {name: result for name in SECTIONS if (result := getattr(self, name))}

    def summary(self) -> dict[str, Any]:
        market = self.project.market
        about = {
            "format": 1,
            "versions": {"python": platform.python_version()}
            | {p: version(p) for p in ("subscription-pricing", "jax", "numpy")},
            "seed": self.project.config.seed,
            "discount": self.project.discount,
            **{key: getattr(market.model, key) for key in ("period", "start", "currency")},
            "figures": market.figures,
            "assumptions": market.graph.assumptions,
            "warnings": self.project.warnings,
        }
        return {name: result.summary() for name, result in self._results().items()} | {"run": about}

    def files(self) -> dict[str, Table | bytes]:
        files = {name: content for result in self._results().values() for name, content in result.files().items()}
        files |= self.project.resolved()
        summary = self.summary()
        summary["run"]["files"] = [*files, SUMMARY]
        return files | {SUMMARY: to_json(summary)}

    def story(self) -> Iterator[Block]:
        for result in self._results().values():
            yield from result.story()
        yield from assumed(self.project.market.graph.assumptions)

    def write(self, out: Folder) -> None:
        """Write every file into `out`, or none."""
        files = {name: x.csv() if isinstance(x, Table) else x for name, x in self.files().items()}
        write_files(Path(out), files, self.project.input_files())


def _load(config: Source, overrides: Overrides) -> Project:
    project = load(config, overrides)
    more = len(project.warnings) - MOST_WARNINGS
    for message in project.warnings[:MOST_WARNINGS] + [f"... and {more} more"] * (more > 0):
        warnings.warn(message, ModelWarning, stacklevel=3)
    return project


def check(config: Source, *, overrides: Overrides = None) -> Readback:
    """Validate a config without solving it, and read its model back in business terms."""
    project = _load(config, overrides)
    return Readback(project.market, project.discount, project.warnings)


def value(
    config: Source,
    schedule: Folder | Mapping[str, Sequence[float]],
    repeat_from: int | None = None,
    *,
    overrides: Overrides = None,
) -> float:
    """The exact value of one schedule: a file, or a data frame or mapping with a column of each price that moves."""
    from pricing.chain.evaluator import Evaluator

    project = _load(config, overrides)
    given = schedule_from_python(project.market, schedule, repeat_from)
    market = project.market.covering([given])
    return float(Evaluator(market, market.chain(project.discount)).values_of([market.announced(given)])[0, 0])


def run(
    config: Source,
    out: Folder | None = None,
    *,
    overrides: Overrides = None,
    progress: Callable[[str], None] | None = None,
) -> Run:
    """Run every section of a config, given as a path or a mapping; with `out`, also write the files there."""
    project = _load(config, overrides)
    if project.config.optimize is None:
        raise InputError(f"{project.document.name}: has nothing to run; add an `optimize` section")
    if out is not None and Path(out).exists() and not Path(out).is_dir():
        raise InputError(f"{out}: is a file, not a folder; choose another --out")
    with project.document.locating():
        result = _run_sections(project, progress or (lambda message: None))
    if out is not None:
        result.write(out)
    return result


def _run_sections(project: Project, progress: Callable[[str], None]) -> Run:
    # Imported here, so that checking a config never loads JAX and a run loads only what it uses.
    from pricing.studies.context import Context
    from pricing.studies.optimize.study import OptimizeResult

    config, results = project.config, dict[str, Any]()
    settings: Any = config.optimize
    context = Context(project.market, config.discounting(), settings, config.seed, config.fiscal_year_starts, progress)
    if config.compare:
        from pricing.studies.compare.study import CompareResult

        results["compare"] = CompareResult(context, config.compare, project.schedules)
    if config.uncertainty:
        from pricing.studies.uncertainty.study import UncertaintyResult

        results["uncertainty"] = UncertaintyResult(context, config.uncertainty)
    if config.export:
        from pricing.export.study import ExportResult

        results["export"] = ExportResult(context, config.export)
    # Last, because a compared policy may have led to a better optimum.
    return Run(project, OptimizeResult(context), **results)


def _section(
    name: str, config: Source, overrides: Overrides, options: dict[str, Any], out: Folder | None = None
) -> Any:
    """Run one section with `options` as its keys, after only those sections that supply its policies."""
    later = dict.fromkeys(SECTIONS[SECTIONS.index(name) + 1 :], "null")
    chosen = {f"{name}.{key}": value for key, value in options.items()}
    return getattr(run(config, out, overrides={f"{name}.": None, **(overrides or {}), **later, **chosen}), name)


def optimize(config: Source, *, overrides: Overrides = None, **options: Any) -> "OptimizeResult":
    """The best schedule. Keywords are the keys of the `optimize` section, and replace the config's."""
    return _section("optimize", config, overrides, options)


def compare(config: Source, *, overrides: Overrides = None, **options: Any) -> "CompareResult":
    """The optimum beside other policies. Keywords are the keys of the `compare` section."""
    return _section("compare", config, overrides, options)


def uncertainty(config: Source, *, overrides: Overrides = None, **options: Any) -> "UncertaintyResult":
    """Intervals, sensitivities and a robust schedule. Keywords are the keys of the `uncertainty` section."""
    return _section("uncertainty", config, overrides, options)


def export_schedule(config: Source, out: Folder, *, overrides: Overrides = None, **options: Any) -> "ExportResult":
    """Run the config and write its files, with an export. Keywords are the keys of the `export` section."""
    return _section("export", config, overrides, options, out)
