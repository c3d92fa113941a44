"""The JSON message of an order, and what it means to the store."""

import time
from datetime import datetime
from functools import lru_cache
from typing import Annotated, NamedTuple, Required
from urllib.parse import quote
from zoneinfo import ZoneInfo

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError, with_config
from pydantic_core import to_json
from typing_extensions import TypedDict

from pricing.inputs.days import day_of
from pricing.risk.config import customer_key
from pricing.service.keys import Person
from pricing.service.store import PAID, STATES, Settings

DEFAULT_ACCOUNT = "default"
MAX_ROUTING_KEY = 200
DAY = 86_400

Text = Annotated[str, Field(max_length=1000)]
Code = Annotated[Text | Annotated[int, Field(ge=-(10**30), le=10**30)], Field(union_mode="left_to_right")]
Number = Annotated[float, Field(ge=-1e12, le=1e12)]
_STRICT = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False, str_strip_whitespace=True)


# Plain dictionaries are read in half the time that models take.
@with_config(_STRICT)
class Line(TypedDict, total=False):
    product: Code
    quantity: Number
    amount: Number | None


@with_config(_STRICT)
class Message(TypedDict, total=False):
    account: Code
    customer: Required[Code | None]
    date: Required[Text]
    order: Code | None
    status: Text | None
    revision: Annotated[int, Field(ge=0, lt=2**63)]
    products: list[Annotated[Line | Code, Field(union_mode="left_to_right")]] | None
    total: Number | None
    source: Text | None
    payment_method: Text | None
    consent: bool | None


_validated = TypeAdapter(Message).validator.validate_json


class Event(NamedTuple):
    person: Person
    code: str | None  # the order's; None where only consent is told
    state: int
    revision: int
    day: int
    at: float
    lines: str  # JSON: a product, a quantity and an amount for each
    consent: bool | None
    consent_at: float


class BadMessageError(Exception):
    """The reason is logged and stored, so it never quotes the message."""


@lru_cache(1024)
def routing_key(account: str) -> str:
    """One word of a topic, and a safe file name, whatever the account is called."""
    return quote(account, safe="").replace(".", "%2E")


class Parser:
    def __init__(self, settings: Settings) -> None:
        self.config, self.limit = settings.churn, settings.service.broker.max_message_bytes
        self.zone = ZoneInfo(settings.churn.time_zone)
        remembered = lru_cache(10_000)
        self.meaning, self.category = remembered(self.config.meaning), remembered(self.config.category)
        self.leaves_out = remembered(self.config.leaves_out)

    def parse(self, body: bytes, key: str | None = None) -> Event | None:
        """`key` is the routing key, by which the broker decided that the sender may speak for an account."""
        if len(body) > self.limit:
            raise BadMessageError(f"is larger than {self.limit} bytes")
        return self.read(body, key)

    def read(self, body: bytes, key: str | None = None) -> Event | None:
        """None for a guest."""
        try:
            message = _validated(body)
        except ValidationError as error:
            raise BadMessageError(_reason(error)) from None
        given, account = message.get, str(message.get("account", DEFAULT_ACCOUNT))
        code, consent = None if given("order") in (None, "") else str(message["order"]), given("consent")
        if not 0 < len(own_key := routing_key(account)) <= MAX_ROUTING_KEY:
            raise BadMessageError("account: is empty or too long")
        if key is not None and key != own_key:
            raise BadMessageError("account: is not the one in the routing key")
        if (meaning := self.meaning(given("status"))) is None:
            raise BadMessageError("status: is not a known word; add it to churn.statuses")
        if code is None and (consent is None or given("status") or given("products") or given("total")):
            raise BadMessageError("order: is missing")
        day, at, until = self._when(message["date"])
        if message["customer"] in (None, ""):
            return None
        state, person = STATES.index(meaning), (account, customer_key(str(message["customer"])))
        lines = self._lines(message) if state == PAID else []
        if state == PAID and not lines:
            code = None
        # A refusal that gives only its day outlasts a consent of that day.
        consent_at = at if consent else until
        return Event(person, code, state, given("revision", 0), day, at, to_json(lines).decode(), consent, consent_at)

    def _when(self, text: str) -> tuple[int, float, float]:
        """The day, and the earliest and latest times that the text may mean."""
        try:
            written = datetime.fromisoformat(text)
            local = written.astimezone(self.zone) if written.tzinfo else written.replace(tzinfo=self.zone)
        except (ValueError, OverflowError):
            raise BadMessageError("date: should be like 2026-03-31 or 2026-03-31T09:50:00+02:00") from None
        if not 0 < (at := local.timestamp()) < time.time() + DAY:
            raise BadMessageError("date: is in the future, or before 1970")
        return day_of(local.date()), at, at + (DAY - 1) * (len(text) <= len("2026-03-31"))

    def _lines(self, message: Message) -> list[tuple[str, float, float | None]]:
        """Those that are purchases."""
        source, payment = message.get("source") or "", message.get("payment_method") or ""
        if self.leaves_out("source", source) or self.leaves_out("payment", payment):
            return []
        given, kept, priced = message.get("products") or [""], [], False
        for item in given:
            line: Line = item if isinstance(item, dict) else {"product": item}
            product, quantity, amount = str(line.get("product", "")), line.get("quantity", 1.0), line.get("amount")
            priced |= amount is not None
            if quantity > 0 and (amount or 0) >= 0 and not self.leaves_out("product", product):
                kept.append((self.category(product), quantity, amount))
        if priced or (total := message.get("total")) is None:
            return kept
        return [(product, quantity, total / len(given)) for product, quantity, _ in kept if total >= 0]


def _reason(error: ValidationError) -> str:
    first = error.errors()[0]
    if not first["loc"]:
        return "is not a JSON object in UTF-8"
    if (field := first["loc"][0]) not in Message.__annotations__:
        return "has a field that is not one of: " + ", ".join(Message.__annotations__)
    if field == "products":
        return "products: should be a list of names, or of objects with product, quantity and amount"
    return f"{field}: " + ("is missing" if first["type"] == "missing" else first["msg"].removeprefix("Input "))
