"""Tells a subscription business what to charge, and when. What is not listed here is free to move."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from pricing.errors import ConvergenceError, InfeasibleError, InputError, ModelWarning, PricingError

if TYPE_CHECKING:
    from pricing.calls import (
        check,
        churn,
        compare,
        counterfactual,
        export_schedule,
        fit,
        forecast,
        ltv,
        optimize,
        uncertainty,
        value,
    )
    from pricing.project.loading import load
    from pricing.runner import Run, run

__all__ = [
    "ConvergenceError",
    "InfeasibleError",
    "InputError",
    "ModelWarning",
    "PricingError",
    "Run",
    "check",
    "churn",
    "compare",
    "counterfactual",
    "export_schedule",
    "fit",
    "forecast",
    "load",
    "ltv",
    "optimize",
    "run",
    "uncertainty",
    "value",
]


def __getattr__(name: str) -> Any:
    """The functions load on first use, so that the command line starts quickly."""
    if name not in __all__:
        raise AttributeError(f"module 'pricing' has no attribute '{name}'")
    module = {"load": "project.loading", "Run": "runner", "run": "runner"}.get(name, "calls")
    return getattr(import_module(f"pricing.{module}"), name)


def __dir__() -> list[str]:
    return __all__
