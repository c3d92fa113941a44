"""What Python users call: one section at a time, a check, or one schedule's value."""

import json
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from pricing.errors import InputError
from pricing.project.config import SECTIONS, STUDIES
from pricing.project.loading import Source
from pricing.runner import Folder, Overrides, prepare, run
from pricing.studies.discount import MAX_DISCOUNT
from pricing.studies.own_schedules import schedule_from_python
from pricing.studies.readback import Readback

if TYPE_CHECKING:
    from pricing.estimation.study import FitResult
    from pricing.export.study import ExportResult
    from pricing.risk.study import ChurnResult
    from pricing.studies.compare.study import CompareResult
    from pricing.studies.counterfactual.study import CounterfactualResult
    from pricing.studies.forecast.study import ForecastResult
    from pricing.studies.ltv.study import LtvResult
    from pricing.studies.optimize.study import OptimizeResult
    from pricing.studies.uncertainty.study import UncertaintyResult


def check(config: Source, *, overrides: Overrides = None) -> Readback | None:
    """Validate a config without solving it, and read its model, if it has or fits one, back in business terms."""
    project, _ = prepare(config, overrides)
    project.named_files()
    return Readback(project.market, project.discount, project.warnings) if project.known_market else None


def value(
    config: Source,
    schedule: Folder | Mapping[str, Sequence[float]],
    repeat_from: int | None = None,
    *,
    overrides: Overrides = None,
) -> float:
    """The exact value of one schedule: a file, or a data frame or mapping with a column of each price that moves."""
    from pricing.chain.evaluator import Evaluator

    project, _ = prepare(config, overrides)
    if not 0 < project.market.real_discount(project.discount) <= MAX_DISCOUNT:
        raise InputError(f"{project.document.name}: a schedule's value needs a `discount` below 1")
    given = schedule_from_python(project.market, schedule, repeat_from)
    market = project.market.covering([given])
    return float(Evaluator(market, market.chain(project.discount)).values_of([market.announced(given)])[0, 0])


def _section(
    name: str, config: Source, overrides: Overrides, options: dict[str, Any], out: Folder | None = None
) -> Any:
    """Run one section with `options` as its keys, after only those sections that supply its model or policies."""
    before = () if name == "churn" else SECTIONS[: SECTIONS.index(name)]
    needed = [section for section in before if section not in ("export", *STUDIES)]
    others = {section: "null" for section in SECTIONS if section not in (name, *needed)}
    # An override's text is read as YAML, but a keyword's stays as it is.
    chosen = {f"{name}.{k}": json.dumps(v, ensure_ascii=False) if isinstance(v, str) else v for k, v in options.items()}
    return getattr(run(config, out, overrides={f"{name}.": None, **(overrides or {}), **others, **chosen}), name)


def fit(config: Source | None = None, *, overrides: Overrides = None, **options: Any) -> "FitResult":
    """A market model from billing history. Keywords are the keys of the `fit` section, and need no config."""
    return _section("fit", config or {}, overrides, options)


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


def ltv(config: Source, *, overrides: Overrides = None, **options: Any) -> "LtvResult":
    """Lifetime values, classic and incremental. Keywords are the keys of the `ltv` section."""
    return _section("ltv", config, overrides, options)


def forecast(config: Source, *, overrides: Overrides = None, **options: Any) -> "ForecastResult":
    """Subscribers and revenue ahead. Keywords are the keys of the `forecast` section."""
    return _section("forecast", config, overrides, options)


def counterfactual(config: Source, *, overrides: Overrides = None, **options: Any) -> "CounterfactualResult":
    """What a price change earned, or would earn. Keywords are the keys of the `counterfactual` section."""
    return _section("counterfactual", config, overrides, options)


def churn(config: Source | None = None, *, overrides: Overrides = None, **options: Any) -> "ChurnResult":
    """Each customer's risk, from order history. Keywords are the keys of the `churn` section, and need no config."""
    return _section("churn", config or {}, overrides, options)
