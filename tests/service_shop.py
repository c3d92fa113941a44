"""A store in a test's folder, with short ways to feed it and to run the commands."""

import csv
import io
import json
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager

import yaml
from typer.testing import CliRunner

from pricing.cli.commands import app
from pricing.cli.service import read_settings
from pricing.service.ingest import ingest
from pricing.service.messages import Parser
from pricing.service.store import Store
from pricing.service.vault import Vault
from tests.conftest import ROOT

EXPORT = ROOT / "configs/data/simulated_orders.csv"  # its last day is 2026-06-30


def order(number, customer="ann", date="2026-01-01", **fields):
    return {"order": number, "customer": customer, "date": date, **fields}


class Shop:
    def __init__(self, folder, churn=None, **service):
        self.folder, self.config = folder, folder / "config.yaml"
        folder.mkdir(exist_ok=True)
        self.config.write_text(yaml.safe_dump({"service": service} | ({"churn": churn} if churn else {})))
        self("init")
        self.settings = read_settings(self.config, None)

    def __call__(self, command, *arguments):
        """In this process, so that its errors are raised here and its kernels are compiled once."""
        words = ["service", command, str(self.config), *map(str, arguments)]
        result = CliRunner().invoke(app, words, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    def command(self, name, *arguments):
        return [sys.executable, "-m", "pricing", "service", name, str(self.config), *map(str, arguments)]

    @contextmanager
    def running(self, *arguments, env=None):
        with (self.folder / "log").open("a") as log:
            process = subprocess.Popen(self.command("run", *arguments), stdout=log, stderr=log, env=env)
        try:
            yield process
        finally:
            process.kill()
            process.wait()

    @contextmanager
    def locked(self):
        with Store(self.settings) as store, store.transaction():
            yield

    def log(self):
        return (self.folder / "log").read_text()

    def take(self, *messages):
        parser = Parser(self.settings)
        with Vault(self.settings) as vault, vault.transaction():
            return ingest(vault, [parser.parse(json.dumps(message).encode()) for message in messages])[0]

    def query(self, sql, file="orders.sqlite"):
        with closing(sqlite3.connect(self.folder / "store" / file, timeout=60)) as db:
            return db.execute(sql).fetchall()

    def count(self, rows="orders"):
        return self.query(f"SELECT count(*) FROM {rows}")[0][0]

    def table(self, command, *arguments):
        return {row["customer"]: row for row in csv.DictReader(io.StringIO(self(command, *arguments)))}

    def held(self, customer, *arguments):
        return json.loads(self("export", customer, *arguments))

    def status(self):
        return json.loads(self("status", "--json"))

    def sent(self, account="default"):
        path = self.folder / "alerts" / f"{account}.jsonl"
        return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []

    def bytes(self, *folders):
        return b"\0".join(path.read_bytes() for name in folders for path in (self.folder / name).iterdir())
