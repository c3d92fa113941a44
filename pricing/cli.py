"""The `pricing` command. Each subcommand imports what it needs, so that `--help` stays quick."""

import os
import sys
import warnings
from collections.abc import Iterable
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from rich import box
from rich.console import Console
from rich.table import Table as Grid
from rich.text import Text

from pricing.errors import InputError, ModelWarning, PricingError
from pricing.results import Block, Heading, Note, Table, to_json

app = typer.Typer(
    help="Tells a subscription business what to charge, and when.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
output = Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 160)
messages = Console(markup=False, highlight=False, emoji=False, stderr=True, soft_wrap=True)

Config = Annotated[Path, typer.Argument(help="The run config, a YAML file.", show_default=False)]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override a key: seed=1, model.plans.basic.churn=0.04."),
]


class Kind(StrEnum):
    CONFIG = "config"
    MODEL = "model"


def _overrides(settings: list[str] | None) -> dict[str, str]:
    if malformed := [setting for setting in settings or () if "=" not in setting]:
        raise InputError(f"--set {malformed[0]}: should be KEY=VALUE, such as optimize.rules.min_gap=6")
    return {key.strip(): value for key, _, value in (setting.partition("=") for setting in settings or ())}


def _show(blocks: Iterable[Block]) -> None:
    for block in blocks:
        if isinstance(block, Table):
            grid = Grid(box=box.SIMPLE_HEAD, show_edge=False)
            for index, name in enumerate(block.columns):
                is_numeric = index > 0 and all(
                    str(row[index])[-2:].strip("%KMB)")[-1:].isdigit() or row[index] in ("", "-") for row in block.rows
                )
                grid.add_column(Text(name), justify="right" if is_numeric else "left", overflow="fold")
            for row in block.rows:
                grid.add_row(*map(Text, row))
            output.print(grid)
        elif isinstance(block, Heading):
            output.print(f"\n{block}", style="bold", soft_wrap=True)
        else:
            output.print(
                f"Note: {block}" if isinstance(block, Note) else block,
                style="yellow" if isinstance(block, Note) else None,
                soft_wrap=True,
            )


@app.command()
def run(
    config: Config,
    out: Annotated[Path, typer.Option(help="The folder for the results.")] = Path("results"),
    settings: Settings = None,
) -> None:
    """Run every section of a config, show the answer, and write the results."""
    from pricing import runner

    stages: set[str] = set()
    with messages.status("Reading the config") as status:

        def progress(message: str) -> None:
            status.update(Text(message))
            if not messages.is_terminal and (stage := message.partition(":")[0]) not in stages:
                stages.add(stage)
                messages.print(f"{stage}...")

        result = runner.run(config, out, overrides=_overrides(settings), progress=progress)
    _show([*result.story(), f"\nResults are in {out}"])


@app.command()
def check(
    config: Config,
    settings: Settings = None,
    expand: Annotated[bool, typer.Option("--expand", help="Print the model in the general form instead.")] = False,
) -> None:
    """Validate a config without solving it, and read its model back in business terms."""
    from pricing import runner
    from pricing.inputs.document import to_yaml

    readback = runner.check(config, overrides=_overrides(settings))
    if expand:
        typer.echo(to_yaml(readback.market.general_form()), nl=False)
    else:
        _show([f"{config} is valid.", *readback.story()])


@app.command()
def init(
    folder: Annotated[Path, typer.Argument(help="Where to write it.")] = Path(),
    example: Annotated[
        str, typer.Option(help="starter, streaming, saas, newspaper, or a lever's example.")
    ] = "starter",
) -> None:
    """Write a commented project to start from."""
    from pricing import starter

    config = starter.init(folder, example)
    _show([f"Wrote {config}. Put in your own numbers, then:", f"  pricing check {config}", f"  pricing run {config}"])


@app.command()
def schema(kind: Annotated[Kind, typer.Argument()] = Kind.CONFIG) -> None:
    """Print the JSON Schema of a config or a model, for editors."""
    from pricing.project import json_schema

    typer.echo(to_json(json_schema(kind)), nl=False)


def main() -> None:
    """Exits with 2 on bad input, and with 3 where a computation did not converge."""
    from platformdirs import user_cache_dir

    os.environ.setdefault("PRICING_CACHE_DIR", user_cache_dir("subscription-pricing"))
    warnings.simplefilter("always", ModelWarning)
    warnings.showwarning = lambda message, *_: messages.print(f"Warning: {message}", style="yellow")
    try:
        app()
    except PricingError as error:
        messages.print(str(error), style="red")
        sys.exit(2 if isinstance(error, InputError) else 3)
