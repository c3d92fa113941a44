"""The `pricing` command. Each subcommand imports what it needs, so that `--help` stays quick."""

import sys
import warnings
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from rich.text import Text

from pricing.cli import service
from pricing.cli.terminal import Config, Settings, messages, overrides, show
from pricing.errors import InputError, ModelWarning, PricingError
from pricing.results import to_json

app = typer.Typer(
    help="Tells a subscription business what to charge, and when.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.add_typer(service.app, name="service")


class Kind(StrEnum):
    CONFIG = "config"
    MODEL = "model"
    REFERENCE = "reference"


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

        result = runner.run(config, out, overrides=overrides(settings), progress=progress)
    show([*result.story(), f"\nResults are in {out}"])


@app.command()
def check(
    config: Config,
    settings: Settings = None,
    expand: Annotated[bool, typer.Option("--expand", help="Print the model in the general form instead.")] = False,
) -> None:
    """Validate a config without solving it, and read its model back in business terms."""
    from pricing import calls
    from pricing.inputs.document import to_yaml

    readback = calls.check(config, overrides=overrides(settings))
    if readback is None:
        show([f"{config} is valid, and has no market model to read back."])
    elif expand:
        typer.echo(to_yaml(readback.market.general_form()).encode(), nl=False)
    else:
        show([f"{config} is valid.", *readback.story()])


@app.command()
def init(
    folder: Annotated[Path, typer.Argument(help="Where to write it.")] = Path(),
    example: Annotated[
        str, typer.Option(help="starter, billing (fit a history), shop (churn risk), streaming, saas, ...")
    ] = "starter",
) -> None:
    """Write a commented project to start from."""
    from pricing import starter

    config = starter.init(folder, example)
    steps = ("check", "service init" if example == "service" else "run")
    show([f"Wrote {config}. Put in your own numbers, then:", *(f"  pricing {step} {config}" for step in steps)])


@app.command()
def schema(kind: Annotated[Kind, typer.Argument()] = Kind.CONFIG) -> None:
    """Print the JSON Schema of a config or a model, for editors; or both as a page to read."""
    from pricing.project.config import json_schema, manual_of_keys

    typer.echo(manual_of_keys().encode() if kind == Kind.REFERENCE else to_json(json_schema(kind)), nl=False)


def main() -> None:
    """Exits with 2 on bad input, and with 3 where a computation did not converge."""
    warnings.simplefilter("always", ModelWarning)
    warnings.showwarning = lambda message, *_: messages.print(f"Warning: {message}", style="yellow")
    try:
        app()
    except PricingError as error:
        messages.print(str(error), style="red")
        sys.exit(2 if isinstance(error, InputError) else 3)
