"""The least that a safe consumer can do: insert each body unread, commit, acknowledge. One thread, and no index."""

import os
import sqlite3
import sys

import pika

BATCH, PREFETCH = 5000, 10_000
db, bodies = sqlite3.connect(sys.argv[1]), []
db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE orders (body BLOB)")


def receive(channel, method, _, body):
    bodies.append((body,))
    if len(bodies) == BATCH:
        with db:
            db.executemany("INSERT INTO orders VALUES (?)", bodies)
        bodies.clear()
        channel.basic_ack(method.delivery_tag, multiple=True)


def consume(channel):
    channel.basic_qos(prefetch_count=PREFETCH)
    channel.basic_consume("pricing.orders", receive)
    print("consuming", file=sys.stderr, flush=True)


address = pika.URLParameters(os.environ["PRICING_BROKER_URL"])
pika.SelectConnection(address, lambda connection: connection.channel(on_open_callback=consume)).ioloop.start()
