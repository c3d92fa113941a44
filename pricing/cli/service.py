"""The `pricing service` commands."""

import gc
from datetime import datetime
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pricing.cli.terminal import Config, Settings, overrides, show
from pricing.errors import InputError
from pricing.results import Note, to_json

if TYPE_CHECKING:
    from pricing.service import exports, store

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
    return store.Settings(*sections, project.document.folder, Path(project.document.name))


def _write(content: bytes, out: Path | None, opened: "store.Store") -> None:
    """To standard output; or to a file that is new, or that an earlier `--out` wrote and nobody has edited."""
    from pricing.outputs import write_private_file
    from pricing.service import alert_files, vault

    if out is None:
        typer.echo(content, nl=False)
        return
    folder, place = opened.path.parent, out.resolve()
    is_for_alerts = place.suffix == ".jsonl" and place.parent in alert_files.folders(opened)
    if place == vault.key_file(opened.settings).resolve() or place.is_relative_to(folder.resolve()) or is_for_alerts:
        raise InputError(f"{out}: is the key, in the store or among the alert files; choose another --out")
    (record := folder / "outputs.sha256").touch(0o600)
    write_private_file(out, content, record, opened.settings.named_files())


def _show_report(report: "exports.Report") -> None:
    show(f"{name.capitalize()}: {count:,}" for name, count in report.counts.items() if count)
    show(map(Note, report.notes))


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
    """Put order exports in the store. A later export corrects an earlier one; the same one changes nothing."""
    found = read_settings(config, settings)
    from pricing.service import exports, vault

    with vault.Vault(found) as opened:
        _show_report(exports.load(opened, files or [], account))


@app.command()
def publish(config: Config, files: Files = None, account: Account = None, settings: Settings = None) -> None:
    """Send order exports to the queue, one message an order."""
    found = read_settings(config, settings)
    from pricing.service import exports

    _show_report(exports.publish(found, files or [], account))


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
        _write(reports.scores(opened, opened.account(account), (as_of or datetime.max).date()).csv(), out, opened)


@app.command()
def alerts(config: Config, account: Account = None, out: Out = None, settings: Settings = None) -> None:
    """List every alert, the holdout's too, with the customer's next order, as CSV."""
    found = read_settings(config, settings)
    from pricing.service import reports, vault

    with vault.Vault(found) as opened:
        _write(reports.alerts(opened, opened.account(account)).csv(), out, opened)


@app.command()
def export(config: Config, customer: str, account: Account = None, out: Out = None, settings: Settings = None) -> None:
    """Give everything that is held about one customer, as JSON."""
    found = read_settings(config, settings)
    from pricing.service import privacy, vault

    with vault.Vault(found) as opened:
        _write(to_json(privacy.export(opened, opened.account(account), customer)), out, opened)


@app.command()
def erase(
    config: Config,
    customers: Annotated[list[str] | None, typer.Argument(help="Their ids.", show_default=False)] = None,
    file: Annotated[Path | None, typer.Option(help="A file of ids: one to a line, or a CSV column.")] = None,
    account: Account = None,
    allow_unknown: Annotated[
        bool,
        typer.Option("--allow-unknown", help="Accept ids that the store lacks, and drop their orders if they come."),
    ] = False,
    settings: Settings = None,
) -> None:
    """Erase customers from the store and the alert files, for good. The service may keep running."""
    found = read_settings(config, settings)
    from pricing.service import privacy, vault
    from pricing.tables.fields import listed

    ids = [*(customers or ()), *(privacy.read_ids(file, found.churn.columns.get("customer")) if file else ())]
    with vault.Vault(found) as opened:
        erased, erased_before, unknown = privacy.erase(opened, opened.account(account), ids, allow_unknown)
    show([f"Customers erased: {erased:,}"])
    if erased_before:
        show([f"Erased before: {erased_before:,}"])
    if unknown and not allow_unknown:
        raise InputError(
            f"nothing is held under {len(unknown):,} of the ids, so they were not erased: {listed(unknown, 10)}. Give "
            "them as your orders do, and check --account; if their orders may still come, add --allow-unknown"
        )
    if unknown:
        show(
            [Note(f"nothing was held under {len(unknown):,} of the ids; their older orders are dropped if they come.")]
        )
