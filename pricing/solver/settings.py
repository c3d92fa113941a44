"""How hard the solver tries."""

from pydantic import Field

from pricing.inputs.schema import Section


class SolverSettings(Section):
    tolerance: float = Field(1e-6, ge=1e-10, le=1e-2)
    """It has converged when a further round of backups gains less than this share of the value."""
    max_rounds: int = Field(60, ge=1, le=10_000)
    """Past this, a solve that still gains has not converged."""
    restarts: int = Field(0, ge=0, le=1000)
    """Searches from random schedules, beyond the usual ones."""
    accept_unconverged: bool = False
    """Write the best schedule so far, marked as not converged, where otherwise the run would fail."""
