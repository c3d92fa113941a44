"""The command line's entry point, where the choices that affect a whole process are made."""

import gc
import io
import os
import signal
import sys


def main() -> None:
    gc.set_threshold(200_000)  # importing makes many objects and frees few
    from platformdirs import user_cache_dir

    from pricing.cli import commands

    # A request to stop unwinds like Ctrl-C, so that temporary copies of the user's data are removed.
    for stop in (signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
        if signal.getsignal(stop) == signal.SIG_DFL:
            signal.signal(stop, lambda number, _: sys.exit(128 + number))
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
