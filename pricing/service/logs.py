"""The service's log. It holds counts, causes and the names of accounts, and never a customer's id or pseudonym."""

import logging

log = logging.getLogger("pricing.service")


def start_logging() -> None:
    """Only ours is shown: pika's own can quote a message."""
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%S%z"))
    log.handlers = [handler]
    log.setLevel(logging.INFO)
