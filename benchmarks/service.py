"""Ingest against a bare consumer, on a private RabbitMQ; and the commands on a store of some size. Linux only."""

import json
import os
import re
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import numpy as np

from benchmarks.churn_shops import Shop as Simulated
from benchmarks.measure import print_table, timed, with_memory
from pricing.service.broker import Letter, connected
from tests.broker import RabbitMQ, wait_for
from tests.service_shop import Shop

SIZES = (100_000, 300_000)


def bodies(count):
    """With all of the paper's fields, ten orders to a customer."""
    rng = np.random.default_rng(0)
    times = np.datetime64("2025-01-01T00:00:00") + np.sort(rng.integers(500 * 86_400, size=count)).astype(
        "timedelta64[s]"
    )
    for number, (customer, at) in enumerate(zip(rng.integers(count // 10, size=count).tolist(), times, strict=True)):
        order = {"account": "shop", "customer": f"person{customer}@example.com", "order": number, "date": f"{at}Z"}
        products = [{"product": "coffee", "quantity": 2, "amount": 23.0}, {"product": "filters", "amount": 4.5}]
        how = {"total": 27.5, "source": "web", "payment_method": "card", "status": "paid"}
        yield json.dumps({**order, "products": products, **how}).encode()


def usage(pid):
    """CPU seconds, and peak memory in MB."""
    ticks = Path(f"/proc/{pid}/stat").read_text().split()[13:15]
    peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK"), int(peak) / 1024


def consumed(command, database, progress, count):
    """Seconds and CPU seconds from subscribing to the last commit, and peak memory."""
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert "consuming" in process.stderr.readline()
            start, (before, _) = time.perf_counter(), usage(process.pid)
            with closing(sqlite3.connect(database, timeout=60)) as db:
                wait_for(lambda: db.execute(progress).fetchall() == [(count,)], 600)
            seconds, (after, memory) = time.perf_counter() - start, usage(process.pid)
        finally:
            process.terminate()
    return seconds, after - before, memory


def ingest(folder):
    def rows(rabbit):
        for count in SIZES:
            shop, bare = Shop(folder / f"ingest-{count}"), folder / f"bare-{count}.sqlite"
            consumers = {
                "bare": ([sys.executable, "-m", "benchmarks.bare_consumer", bare], bare, "max(rowid) FROM orders"),
                "pricing": (
                    shop.command("run"),
                    shop.settings.orders_file,
                    "count FROM counts WHERE name = 'messages'",
                ),
            }
            rates = []
            for name, (command, database, progress) in consumers.items():
                with connected(shop.settings) as broker:
                    broker.declare_orders()
                    broker.publish(Letter("pricing.orders", "shop", body) for body in bodies(count))
                seconds, cpu, memory = consumed(command, database, f"SELECT {progress}", count)
                with rabbit.connect() as connection:
                    connection.channel().queue_delete("pricing.orders")
                rates.append(count / seconds)
                share = f"{rates[-1] / rates[0]:.0%}"
                yield f"{count:,}", name, f"{rates[-1]:,.0f}", share, f"{1e6 * cpu / count:.0f}", f"{memory:.0f}"
            assert shop.count() == count

    with RabbitMQ(folder / "rabbit") as rabbit:
        os.environ["PRICING_BROKER_URL"] = rabbit.url()
        header = ["Messages", "Consumer", "Messages a second", "Of bare", "CPU µs a message", "Peak MB"]
        print_table("Ingest from a full queue (the scorer's process waits, and is not counted)", header, rows(rabbit))


def commands(folder):
    shop, orders = Shop(folder / "commands"), Simulated(customers=50_000).orders()
    orders.rename_axis("order").to_csv(export := folder / "orders.csv")
    steps = [("load", export), ("score",), ("send",), ("status",), ("export", 1), ("erase", *range(500))]

    def rows():
        for step in steps:
            seconds, (_, memory) = timed(lambda step=step: with_memory(*shop.command(*step)))
            yield step[0] + " (500 customers)" * (step[0] == "erase"), f"{seconds:.1f}", f"{memory:.0f}"

    title = f"Commands on {len(orders):,} orders of {orders.customer.nunique():,} customers"
    print_table(title, ["Command", "Seconds", "Peak MB"], rows())


PARTS = [ingest, commands]
