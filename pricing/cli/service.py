"""The `pricing service` commands."""

import gc
from collections import Counter
from datetime import datetime
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pricing.cli.terminal import Config, Settings, overrides, show
from pricing.errors import InputError
from pricing.results import Note, to_json

if TYPE_CHECKING:
    from pricing.service import store

app = typer.Typer(help="Keep churn risk current from a stream of orders.", no_args_is_help=True)

Files = Annotated[list[Path] | None, typer.Argument(help="Order exports.", show_default="the config's churn.orders")]
Account = Annotated[str | None, typer.Option(help="The account, where there are several.")]
Day = Annotated[datetime | None, typer.Option(formats=["%Y-%m-%d"], help="An earlier day.")]
Out = Annotated[Path | None, typer.Option(help="Write to this file, which you alone can read, and print nothing.")]


def read_settings(config: Path, settings: list[str] | None) -> "store.Settings":
    if not (find_spec("pika") and find_spec("cryptography")):
        raise InputError("the service is an extra; install it from the clone with: pip install '.[service]'")
    from pricing.project.loading import load
    from pricing.risk.config import ChurnConfig
    from pricing.service import store
    from pricing.service.config import ServiceConfig

    project = load(config, overrides(settings))
    sections = project.config.service or ServiceConfig(), project.config.churn or ChurnConfig()
    return store.Settings(*sections, project.document.folder)


def _write(content: bytes, out: Path | None, found: "store.Settings") -> None:
    from pricing.service.files import replace_privately
    from pricing.service.vault import key_file

    if out is None:
        typer.echo(content, nl=False)
    elif out.resolve() == key_file(found).resolve() or out.resolve().parent == found.orders_file.parent.resolve():
        raise InputError(f"{out}: is the key, or in the store; choose another --out")
    else:
        replace_privately(out, [content])


def _show_counts(counts: Counter[str]) -> None:
    show(f"{name.capitalize()}: {count:,}" for name, count in counts.items() if count)


@app.command()
def init(config: Config, settings: Settings = None) -> None:
    """Make an empty store and its key."""
    found = read_settings(config, settings)
    from pricing.service import vault

    vault.create(found)
    key = vault.key_file(found)
    show([f"Made the store {found.orders_file.parent}. Its key is {key}; back that up, apart from the store."])


@app.command()
def load(config: Config, files: Files = None, account: Account = None, settings: Settings = None) -> None:
    """Put order exports in the store. Loading one again changes nothing."""
    found = read_settings(config, settings)
    from pricing.service import exports, vault

    with vault.Vault(found) as opened:
        _show_counts(exports.load(opened, files or [], account))


@app.command()
def publish(config: Config, files: Files = None, account: Account = None, settings: Settings = None) -> None:
    """Send order exports to the queue, one message an order."""
    found = read_settings(config, settings)
    from pricing.service import exports

    _show_counts(exports.publish(found, files or [], account))


@app.command()
def run(
    config: Config,
    once: Annotated[bool, typer.Option("--once", help="Empty the queue, score what is due, send, and stop.")] = False,
    settings: Settings = None,
) -> None:
    """Consume orders, keep scores current and send alerts, until SIGTERM."""
    found = read_settings(config, settings)
    from pricing.service import consumer, logs, vault

    logs.start_logging()
    gc.set_threshold(50_000)  # Messages make no cycles, and looking for them often takes a tenth of the time.
    with vault.Vault(found) as opened:
        service = consumer.Consumer(opened)
        if once:
            service.run_once()
        else:
            service.serve()


@app.command()
def score(
    config: Config,
    account: Annotated[str | None, typer.Option(help="Only this account.")] = None,
    as_of: Day = None,
    settings: Settings = None,
) -> None:
    """Score everyone now, and leave alerts for `send`. Needs neither the key nor the identity file."""
    found = read_settings(config, settings)
    from pricing.service import scoring, store

    with store.Store(found) as opened:
        show(scoring.score_now(opened, account, as_of.date() if as_of else None))


@app.command()
def send(config: Config, settings: Settings = None) -> None:
    """Send the alerts that are waiting."""
    found = read_settings(config, settings)
    from pricing.service import alerts, vault

    with vault.Vault(found) as opened:
        show([f"Alerts sent: {alerts.send(opened):,}"])


@app.command()
def status(
    config: Config,
    json: Annotated[bool, typer.Option("--json", help="For monitors.")] = False,
    settings: Settings = None,
) -> None:
    """Show the last message, counts, dead letters and each account's last scoring."""
    found = read_settings(config, settings)
    from pricing.service import reports, store

    with store.Store(found) as opened:
        state = reports.status(opened)
    if json:
        typer.echo(to_json(state), nl=False)
    else:
        show(reports.told(state))


@app.command()
def scores(
    config: Config, account: Account = None, as_of: Day = None, out: Out = None, settings: Settings = None
) -> None:
    """List each customer's latest score, as CSV."""
    found = read_settings(config, settings)
    from pricing.service import reports, vault

    with vault.Vault(found) as opened:
        _write(reports.scores(opened, opened.account(account), (as_of or datetime.max).date()).csv(), out, found)


@app.command()
def alerts(config: Config, account: Account = None, out: Out = None, settings: Settings = None) -> None:
    """List every alert, the holdout's too, with the customer's next order, as CSV."""
    found = read_settings(config, settings)
    from pricing.service import reports, vault

    with vault.Vault(found) as opened:
        _write(reports.alerts(opened, opened.account(account)).csv(), out, found)


@app.command()
def export(config: Config, customer: str, account: Account = None, out: Out = None, settings: Settings = None) -> None:
    """Give everything that is held about one customer, as JSON."""
    found = read_settings(config, settings)
    from pricing.service import privacy, vault

    with vault.Vault(found) as opened:
        _write(to_json(privacy.export(opened, opened.account(account), customer)), out, found)


@app.command()
def erase(
    config: Config,
    customers: Annotated[list[str] | None, typer.Argument(help="Their ids.", show_default=False)] = None,
    file: Annotated[Path | None, typer.Option(help="A text file of ids, one to a line.")] = None,
    account: Account = None,
    settings: Settings = None,
) -> None:
    """Erase customers from the store and the alert files, for good. The service may keep running."""
    found = read_settings(config, settings)
    from pricing.inputs.text import read_text
    from pricing.service import privacy, vault

    ids = [*(customers or ()), *(read_text(file).splitlines() if file else ())]
    with vault.Vault(found) as opened:
        held, unknown = privacy.erase(opened, opened.account(account), ids)
    show([f"Customers erased: {held:,}"])
    if unknown:
        show([Note(f"nothing was held under {unknown:,} of the ids; their older orders will be dropped if they come.")])
