"""The `pricing service` commands."""

import typer

app = typer.Typer(help="Keep churn risk current from a stream of orders.", no_args_is_help=True)
