"""Every error that the product raises on purpose."""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

Location = tuple[str | int, ...]
MAX_FAULTS_SHOWN = 40


@dataclass(frozen=True)
class Fault:
    """One thing wrong with the input: where it is, what it is, and how to mend it."""

    at: Location
    message: str
    source: str = ""  # "file:line", once known
    value: str | None = None

    def __str__(self) -> str:
        key = ".".join(map(str, self.at))
        if self.value is not None:
            key += f" = {self.value}"
        return ": ".join(part for part in (self.source, key, self.message) if part)


class PricingError(Exception):
    """The root of our errors. Anything else that escapes is a bug."""


class InputError(PricingError):
    """The input cannot be used. `faults` holds everything found wrong with it."""

    def __init__(self, faults: str | Iterable[Fault]) -> None:
        self.faults = [Fault((), faults)] if isinstance(faults, str) else list(dict.fromkeys(faults))
        lines = [str(fault) for fault in self.faults[:MAX_FAULTS_SHOWN]]
        if len(self.faults) > MAX_FAULTS_SHOWN:
            lines.append(f"... and {len(self.faults) - MAX_FAULTS_SHOWN:,} more")
        super().__init__("\n".join(lines))


class InfeasibleError(InputError):
    """No schedule meets all the rules. The message names those to relax."""


class ConvergenceError(PricingError):
    """A computation stopped short of its tolerance. `best` is what it had, where it had anything."""

    def __init__(self, message: str, best: Any = None) -> None:
        super().__init__(message)
        self.best = best


class ModelWarning(UserWarning):
    """The input can be used, but is probably not what was meant."""


def unknown(kind: str, name: str, known: Iterable[str]) -> str:
    """The message for a name that does not exist, with its nearest match."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    if near := get_close_matches(name.lower(), by_lower_case, n=1):
        return f"unknown {kind} '{name}'; did you mean '{by_lower_case[near[0]]}'?"
    names = list(by_lower_case.values())
    listed = ", ".join(names[:20]) + (", ..." if len(names) > 20 else "")
    return f"unknown {kind} '{name}'; " + (f"use one of: {listed}" if names else "there are none")
