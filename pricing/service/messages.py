"""The JSON message of an order, and what it means to the store."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from typing import Annotated, Any, NamedTuple, Required
from urllib.parse import quote
from zoneinfo import ZoneInfo

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError, with_config
from pydantic_core import from_json, to_json
from typing_extensions import TypedDict

from pricing.inputs.days import DAY, day_of
from pricing.risk.config import GUEST, PAID, customer_key
from pricing.risk.consent import answer, sense_of
from pricing.service.keys import Person
from pricing.service.schema import NO_LINES, STATES
from pricing.service.store import Settings

DEFAULT_ACCOUNT = "default"
MAX_ROUTING_KEY = 200
LONG_AGO = 0.0  # the time of a yes that is to override no refusal

Text = Annotated[str, Field(max_length=1000)]
Code = Annotated[Text | Annotated[int, Field(ge=-(10**30), le=10**30)], Field(union_mode="left_to_right")]
Number = Annotated[float, Field(ge=-1e12, le=1e12)]
Lines = list[tuple[str, float, float | None]]  # a product, a quantity and an amount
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
    updated: Text | None
    products: list[Annotated[Line | Code, Field(union_mode="left_to_right")]] | None
    total: Number | None
    currency: Annotated[str, Field(max_length=40)] | None
    source: Text | None
    payment_method: Text | None
    consent: Annotated[bool | Code | None, Field(union_mode="left_to_right")]


_validated = TypeAdapter(Message).validator.validate_json
_code = TypeAdapter(Code, config=_STRICT).validate_python


class Event(NamedTuple):
    person: Person
    at: float
    code: str | None = None  # the order's; None where only consent is told
    state: int = PAID
    revision: int = 0
    updated: float = 0  # when this version of the order was current, if that is known
    day: int = 0
    lines: str = NO_LINES  # JSON: a product, a quantity and an amount for each
    returns: str | None = None  # likewise, for the lines that gave money back
    currency: str | None = None  # of the amounts, if there are any and it is named
    original: str | None = None  # for a return by itself, the code of the order that it comes off
    consent: bool | None = None  # None where the message has no such field
    consent_at: float | None = None  # None where the field is blank


class BadMessageError(Exception):
    """The reason is logged and stored, so it never quotes the message."""


@lru_cache(1024)
def routing_key(account: str) -> str:
    """One word of a topic, and a safe file name, whatever the account is called."""
    return quote(account, safe="").replace(".", "%2E")


def return_code(order: str, day: int) -> str:
    """A return that comes by itself may bear the number of its order, and must not replace that."""
    return f"{order} returned on {day}"


class Parser:
    def __init__(self, settings: Settings) -> None:
        self.config, self.limit = settings.churn, settings.service.broker.max_message_bytes
        self.zone = ZoneInfo(settings.churn.time_zone)
        remembered = lru_cache(10_000)
        self.meaning, self.category = remembered(self.config.meaning), remembered(self.config.category)
        self.leaves_out, self.has_filters = remembered(self.config.leaves_out), bool(self.config.leave_out)
        self.is_guest = GUEST.match if self.config.guests is None else set(self.config.guests).__contains__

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
        code = None if given("order") in (None, "") else str(message["order"])
        if not 0 < len(own_key := routing_key(account)) <= MAX_ROUTING_KEY:
            raise BadMessageError("account: is empty or too long")
        if key is not None and key != own_key:
            raise BadMessageError("account: is not the one in the routing key")
        if (meaning := self.meaning(given("status"))) is None:
            raise BadMessageError("status: is not a known word; add it to churn.statuses")
        if code is None and ("consent" not in message or given("status") or given("products") or given("total")):
            raise BadMessageError("order: is missing")
        day, at, until = self._when(message["date"])
        if (customer := given("customer")) in (None, "") or self.is_guest(customer := str(customer)):
            return None
        state, revision = STATES.index(meaning), given("revision", 0)
        updated = self._when(written, "updated")[1] if (written := given("updated")) else 0
        is_correction = bool(revision or updated)
        has_lines = state == PAID and not (is_correction and _leaves_nothing(message))
        bought, returned = self._lines(message) if has_lines else ([], [])
        original = None
        if state == PAID and not bought:
            if returned and not revision and code:
                original, code = code, return_code(code, day)
            elif not is_correction:
                code = None
        lines, returns = to_json(bought).decode(), to_json(returned).decode() if returned else None
        consent, consent_at = self._consent(message["consent"], at, until) if "consent" in message else (None, None)
        person = account, customer_key(customer)
        named = given("currency")
        currency = named.upper() if named and any(amount for _, _, amount in bought + returned) else None
        order = code, state, revision, updated, day, lines, returns, currency, original
        return Event(person, at, *order, consent, consent_at)

    def salvage(self, body: bytes, key: str | None = None) -> tuple[Person | None, Event | None]:
        """From a bad message, whom it is about and any refusal of marketing, as far as those can be read.

        A refusal counts in any field that looks like consent. Where its date is at fault, it counts from now.
        """
        try:
            message = from_json(body.decode("utf-8-sig", "replace"), allow_partial=True)
            account, customer = message.get("account", DEFAULT_ACCOUNT), message["customer"]
            person = str(_code(account)), customer_key(str(_code(customer)))
        except (ValueError, LookupError, AttributeError):
            return None, None
        if not all(person) or key not in (None, routing_key(person[0])):
            return None, None
        if False not in self._answers(message):
            return person, None
        at = until = time.time()
        with suppress(BadMessageError):
            _, at, until = self._when(str(message.get("date")))
        return person, Event(person, at, consent=False, consent_at=until)

    def _answers(self, fields: dict[str, Any]) -> Iterator[bool | None]:
        for name, value in fields.items():
            if (sense := sense_of(name)) and sense != "other_channel":
                for cell in value.values() if isinstance(value, dict) else [value]:
                    with suppress(ValueError):
                        yield answer(str(cell), sense, self.config.consent_words)

    def _consent(self, given: bool | str | int | None, at: float, until: float) -> tuple[bool, float | None]:
        """Whether it is a yes, and the time at which it ranks. Doubt about the time goes to the refusal."""
        words = self.config.consent_words
        try:
            said = given if given is None or isinstance(given, bool) else answer(str(given), "opt_in", words)
        except ValueError as error:
            raise BadMessageError(f"consent: {error}") from None
        if said is None:
            return False, None
        if said:
            return True, at if at <= time.time() else LONG_AGO
        return False, until

    def _when(self, text: str, field: str = "date") -> tuple[int, float, float]:
        """The day, and the earliest and latest times that the text may mean."""
        try:
            written = datetime.fromisoformat(text)
            local = written.astimezone(self.zone) if written.tzinfo else written.replace(tzinfo=self.zone)
        except (ValueError, OverflowError):
            raise BadMessageError(f"{field}: should be like 2026-03-31 or 2026-03-31T09:50:00+02:00") from None
        if not 0 < (at := local.timestamp()) < time.time() + DAY:
            raise BadMessageError(f"{field}: is in the future, or before 1970")
        return day_of(local.date()), at, at + (DAY - 1) * (len(text) <= len("2026-03-31"))

    def _lines(self, message: Message) -> tuple[Lines, Lines]:
        """Those that are purchases, and those that give money back. The latter have an amount below zero."""
        bought: Lines = []
        returned: Lines = []
        source, payment = message.get("source") or "", message.get("payment_method") or ""
        if self.has_filters and (self.leaves_out("source", source) or self.leaves_out("payment", payment)):
            return bought, returned
        items, total = message.get("products") or [""], message.get("total")
        share = None if total is None or _has_amounts(items) else total / len(items)
        for item in items:
            line: Line = item if isinstance(item, dict) else {"product": item}
            product, quantity, amount = str(line.get("product", "")), line.get("quantity", 1.0), line.get("amount")
            if amount is None:
                amount = share
            if self.has_filters and self.leaves_out("product", product):
                continue
            if quantity > 0 and (amount or 0) >= 0:
                bought.append((self.category(product), quantity, amount))
            elif amount and (quantity < 0 or amount < 0):
                returned.append((self.category(product), quantity, -abs(amount)))
        return bought, returned


def _has_amounts(items: Sequence[Line | str | int]) -> bool:
    for item in items:  # noqa: SIM110 (a generator is slower, and this runs for every message)
        if isinstance(item, dict) and item.get("amount") is not None:
            return True
    return False


def _leaves_nothing(message: Message) -> bool:
    """Whether it says that nothing is bought, by an empty list of products or a total of zero and no products."""
    products, total = message.get("products"), message.get("total")
    return not products and not total and (products is not None or total is not None)


def _reason(error: ValidationError) -> str:
    first = error.errors()[0]
    if not first["loc"]:
        return "is not a JSON object in UTF-8"
    if (field := first["loc"][0]) not in Message.__annotations__:
        return "has a field that is not one of: " + ", ".join(Message.__annotations__)
    if field == "products":
        return "products: should be a list of names, or of objects with product, quantity and amount"
    return f"{field}: " + ("is missing" if first["type"] == "missing" else first["msg"].removeprefix("Input "))
