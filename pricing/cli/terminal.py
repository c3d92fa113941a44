"""What the commands share: their common arguments, and how results are printed."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer
from rich import box
from rich.console import Console
from rich.table import Table as Grid
from rich.text import Text

from pricing.errors import InputError
from pricing.results import Block, Heading, Note, Table

output = Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 160)
messages = Console(markup=False, highlight=False, emoji=False, stderr=True, soft_wrap=True)

Config = Annotated[Path, typer.Argument(help="The run config, a YAML file.", show_default=False)]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override a key: seed=1, model.plans.basic.churn=0.04."),
]


def overrides(settings: list[str] | None) -> dict[str, str]:
    from pricing.inputs.document import CommandLine

    if malformed := [setting for setting in settings or () if "=" not in setting]:
        raise InputError(f"--set {malformed[0]}: should be KEY=VALUE, such as optimize.rules.min_gap=6")
    return CommandLine((key.strip(), value) for key, _, value in (text.partition("=") for text in settings or ()))


def show(blocks: Iterable[Block]) -> None:
    for block in blocks:
        if isinstance(block, Table):
            grid = Grid(box=box.SIMPLE_HEAD, show_edge=False)
            for name, is_numeric in zip(block.columns, block.numeric_columns(), strict=True):
                grid.add_column(Text(name), justify="right" if is_numeric else "left", overflow="fold")
            for row in block.rows:
                grid.add_row(*map(Text, row))
            output.print(grid)
        elif isinstance(block, Heading):
            output.print(f"\n{block}", style="bold", soft_wrap=True)
        elif isinstance(block, Note):
            output.print(f"Note: {block}", style="yellow", soft_wrap=True)
        else:
            output.print(block, soft_wrap=True)
