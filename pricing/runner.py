"""Running a config's sections in order, and writing what they find."""

import os
import platform
import warnings
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pricing.errors import InputError, ModelWarning
from pricing.project.config import SECTIONS, RunConfig
from pricing.project.loading import Project, Source, load
from pricing.results import Block, Chart, Progress, Result, Table, quietly
from pricing.studies.readback import assumed

if TYPE_CHECKING:
    from pricing.estimation.study import FitResult
    from pricing.export.study import ExportResult
    from pricing.risk.study import ChurnResult
    from pricing.studies.basis import Basis
    from pricing.studies.compare.study import CompareResult
    from pricing.studies.counterfactual.study import CounterfactualResult
    from pricing.studies.forecast.study import ForecastResult
    from pricing.studies.ltv.study import LtvResult
    from pricing.studies.optimize.study import OptimizeResult
    from pricing.studies.uncertainty.study import UncertaintyResult

MOST_WARNINGS = 10
Overrides = Mapping[str, Any] | None
Folder = str | os.PathLike[str]


@dataclass(frozen=True, repr=False)
class Run(Result):
    """A result for each section that the config has."""

    project: Project
    inputs: list[Path]  # found as it ran, since the working folder may change before it is written
    fit: "FitResult | None" = None
    optimize: "OptimizeResult | None" = None
    compare: "CompareResult | None" = None
    uncertainty: "UncertaintyResult | None" = None
    export: "ExportResult | None" = None
    ltv: "LtvResult | None" = None
    forecast: "ForecastResult | None" = None
    counterfactual: "CounterfactualResult | None" = None
    churn: "ChurnResult | None" = None

    def _results(self) -> dict[str, Result]:
        return {name: result for name in SECTIONS if (result := getattr(self, name))}

    @property
    def assumptions(self) -> list[str]:
        return market.graph.assumptions if (market := self.project.known_market) else []

    def summary(self) -> dict[str, Any]:
        return {name: result.summary() for name, result in self._results().items()} | {"run": self._about()}

    def _about(self) -> dict[str, Any]:
        """The run's own entry in the summary."""
        about = {
            "format": 1,
            "versions": {"python": platform.python_version()}
            | {p: version(p) for p in ("subscription-pricing", "jax", "numpy")},
            "seed": self.project.config.seed,
        }
        if market := self.project.known_market:
            about |= {key: getattr(market.model, key) for key in ("period", "start", "currency")}
            about |= {"discount": self.project.discount or None, "figures": market.figures}
        return about | {"assumptions": self.assumptions, "warnings": self.project.warnings}

    def files(self) -> dict[str, Table | bytes]:
        from pricing.report.layout import REPORT, report

        files = {name: content for result in self._results().values() for name, content in result.files().items()}
        files |= self.project.resolved()
        about = self._about()
        return files | {REPORT: report(self._results(), self.project.known_market, about, self.project.document.data)}

    def files_with_ids(self) -> set[str]:
        return {name for result in self._results().values() for name in result.files_with_ids()}

    def story(self) -> Iterator[Block]:
        for result in self._results().values():
            yield from result.story()
        yield from assumed(self.assumptions)

    def charts(self) -> Iterator[Chart]:
        for result in self._results().values():
            yield from result.charts()

    def write(self, out: Folder) -> None:
        """Write every file into `out`, or none. A file of the user's that is in the way raises `InputError`."""
        from pricing.outputs import write_results

        files = {name: x.csv() if isinstance(x, Table) else x for name, x in self.files().items()}
        write_results(Path(out), files, self.summary(), self.inputs, self.files_with_ids())


def _one_blas_thread() -> AbstractContextManager[Any]:
    """A fit's matrices are small. More threads gain nothing, and on a busy machine they wait on each other."""
    from threadpoolctl import threadpool_limits

    return threadpool_limits(1, "blas")


def prepare(config: Source, overrides: Overrides, progress: Progress = quietly) -> tuple[Project, "FitResult | None"]:
    """The project with its model, which is fitted first where the config says so."""
    project, fitted = load(config, overrides), None
    if settings := project.config.fit:
        from pricing.estimation.study import FitResult

        with project.document.locating(), _one_blas_thread():
            fitted = FitResult(settings, project.document.folder, project.config.seed, progress)
            if project.uses_model:
                fitted.require_prices()
            if fitted.written or project.uses_model:
                with fitted.model.explaining():
                    project = project.with_model(fitted.model.document, fitted.model.draws)
    more = len(project.warnings) - MOST_WARNINGS
    for message in project.warnings[:MOST_WARNINGS] + [f"... and {more} more"] * (more > 0):
        warnings.warn(message, ModelWarning, stacklevel=3)
    return project, fitted


def run(config: Source, out: Folder | None = None, *, overrides: Overrides = None, progress: Progress = quietly) -> Run:
    """Run every section of a config, given as a path or a mapping; with `out`, also write the files there."""
    if out is not None and Path(out).exists() and not Path(out).is_dir():
        raise InputError(f"{out}: is a file, not a folder; choose another for the results")
    project, fitted = prepare(config, overrides, progress)
    if not any(getattr(project.config, name) for name in SECTIONS):
        raise InputError(f"{project.document.name}: has nothing to run; add a section: {', '.join(SECTIONS)}")
    with project.document.locating():
        sections = _run_sections(project, fitted, progress)
        result = Run(project, project.input_files(), fitted, **sections)
    if out is not None:
        result.write(out)
    return result


# Sections are imported as they run, so that checking a config never loads JAX and a run loads only what it uses.
def _run_sections(project: Project, fitted: "FitResult | None", progress: Progress) -> dict[str, Any]:
    config, results = project.config, dict[str, Any]()
    if project.known_market:
        from pricing.studies.basis import Basis

        basis = Basis(
            market=project.market,
            discounting=config.discounting(),
            seed=config.seed,
            fiscal_year_starts=config.fiscal_year_starts,
            folder=project.document.folder,
            progress=progress,
            fit=fitted,
            scale=config.uncertainty.scale if config.uncertainty else {},
        )
        results, basis = _run_searches(project, basis)
        with _one_blas_thread() if fitted else nullcontext():
            results |= _run_studies(config, basis)
    if config.churn:
        from pricing.risk.study import ChurnResult

        results["churn"] = ChurnResult(config.churn, project.document.folder, progress)
    return results


def _run_searches(project: Project, basis: "Basis") -> tuple[dict[str, Any], "Basis"]:
    """The sections that look for schedules, and the basis with those that they found."""
    config, results = project.config, dict[str, Any]()
    if not config.optimize:
        return results, basis
    from pricing.studies.context import Context
    from pricing.studies.optimize.study import OptimizeResult

    context = Context(**vars(basis), config=config.optimize)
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
    results["optimize"] = OptimizeResult(context)
    return results, replace(basis, named=context.found())


def _run_studies(config: RunConfig, basis: "Basis") -> Iterator[tuple[str, Result]]:
    if config.ltv:
        from pricing.studies.ltv.study import LtvResult

        yield "ltv", LtvResult(basis, config.ltv)
    if config.forecast:
        from pricing.studies.forecast.study import ForecastResult

        yield "forecast", ForecastResult(basis, config.forecast)
    if config.counterfactual:
        from pricing.studies.counterfactual.study import CounterfactualResult

        yield "counterfactual", CounterfactualResult(basis, config.counterfactual)
