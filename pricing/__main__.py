"""The command line's entry point, where the choices that affect a whole process are made."""

import atexit
import gc
import io
import os
import signal
import sys


def _unwind_when_stopped() -> None:
    """Make a request to stop unwind like Ctrl-C, so that nothing half written or temporary is left behind."""
    received: list[int] = []

    def unwind(number: int, _: object) -> None:
        received.append(number)
        sys.exit(128 + number)

    @atexit.register  # first, so that it runs after every other clean-up
    def end_by_the_signal() -> None:
        """Tearing down libraries in mid-computation can crash, and DuckDB loses the exit code."""
        for number in received:
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)

    for number in (signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, unwind)


def main() -> None:
    gc.set_threshold(200_000)  # importing makes many objects and frees few
    _unwind_when_stopped()
    from platformdirs import user_cache_dir

    from pricing.cli import commands

    # A pipe or a file may have an encoding, such as Windows-1252, that lacks a currency's sign.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    os.environ.setdefault("PRICING_CACHE_DIR", user_cache_dir("subscription-pricing"))
    try:
        commands.main()
    finally:
        gc.freeze()  # spares a last collection on the way out


if __name__ == "__main__":
    main()
