"""The service's log. It holds counts, causes and the names of accounts, and never a customer's id or pseudonym."""

import logging

log = logging.getLogger("pricing.service")


def start_logging() -> None:
    """Only ours is shown: pika's own can quote a message."""
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%S%z"))
    log.handlers = [handler]
    log.setLevel(logging.INFO)


class Troubles(dict[str, str]):
    """What is holding up each part of the service. A cause is logged once, until it changes or is cleared."""

    def report(self, part: str, error: Exception) -> None:
        if self.get(part) != str(error):
            log.warning("%s waits, and will try again: %s", part, error)
        self[part] = str(error)
