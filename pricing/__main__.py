"""The command line's entry point, where the choices that affect a whole process are made."""

import gc
import os


def main() -> None:
    gc.set_threshold(200_000)  # importing makes many objects and frees few
    from platformdirs import user_cache_dir

    from pricing.cli import commands

    os.environ.setdefault("PRICING_CACHE_DIR", user_cache_dir("subscription-pricing"))
    try:
        commands.main()
    finally:
        gc.freeze()  # spares a last collection on the way out


if __name__ == "__main__":
    main()
