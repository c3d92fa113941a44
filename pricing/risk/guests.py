"""Guests, to whom an export gives no id or all the same one. They are told apart by e-mail address, or left out."""

import re

import narwhals as nw

from pricing.inputs.days import DAY
from pricing.risk.config import GUEST, ChurnConfig
from pricing.risk.frames import Frame, among, distinct
from pricing.tables.frames import count, fetch

_ROUND_NUMBER = r"^(0+|9{4,})(\.0+)?$"  # often a placeholder, but sometimes a customer like any other
_LOW_NUMBER = r"^0*[1-9]\d?(\.0+)?$"
BUSIEST = 5  # ids that are looked at for their volume alone
_MOST_IDS = 500  # fetched to be looked at, those that look like placeholders first


def placeholders(frame: Frame, has: dict[str, str], config: ChurnConfig) -> list[str]:
    """The ids that stand for many people: those of `guests`, or else those that the export shows to be such."""
    if config.guests is not None:
        return config.guests
    sizes = frame.drop_nulls("customer").group_by("customer").agg(rows=nw.len())
    marked = sizes.with_columns(odd=nw.col("customer").str.contains(f"(?i){GUEST.pattern}|{_ROUND_NUMBER}"))
    top = fetch(marked.sort("odd", "rows", "customer", descending=True).head(_MOST_IDS))
    rows = dict(zip(top["customer"], top["rows"], strict=True))
    named, ordinary = [each for each in rows if GUEST.match(each)], list(top["customer"][~top["odd"]][:BUSIEST])
    # Each suspect's rows, as a multiple of those of a busy customer who is above suspicion.
    round_numbers = [each for each in rows if re.match(_ROUND_NUMBER, each)]
    suspects = {each: rows[each] / rows[ordinary[0] if ordinary else each] for each in round_numbers}
    if len(ordinary) == BUSIEST:
        busy = rows[ordinary[-1]]
        suspects |= {each: rows[each] / busy for each in ordinary if rows[each] > 2 * busy}
    return named + [each for each, volume in suspects.items() if _is_shared(frame, has, each, volume)]


def note(shared: list[str], has: dict[str, str]) -> str:
    """It gives no id that could be a person's."""
    is_plain = re.compile(f"{GUEST.pattern}|{_ROUND_NUMBER}", re.IGNORECASE).match
    names = dict.fromkeys(f"'{each}'" if is_plain(each) and "@" not in each else "a much-used id" for each in shared)
    fate = "told apart by e-mail address" if "email" in has else "left out"
    return f"Orders under {' or '.join(names)} are taken for those of guests, and {fate}. `guests` changes that."


def _is_shared(frame: Frame, has: dict[str, str], suspect: str, volume: float) -> bool:
    """Whether an id has more addresses or orders than one customer would. Less is asked of an id such as 0."""
    own = frame.filter(nw.col("customer") == suspect)
    order = nw.col("order" if "order" in has else "date")
    days = own.select(order=order, day=(nw.col("date") / DAY).floor())
    orders, days_active = (int(n[0]) for n in fetch(days.select(nw.all().n_unique())).values())
    addresses = {address.lower() for address in distinct(own, "email")} if "email" in has else set()
    others = frame.filter(nw.col("customer") != suspect)
    if not re.match(_ROUND_NUMBER, suspect):
        if addresses and _are_one_firms(addresses, others):
            return False
        return len(addresses) >= 10 or (volume >= 10 and orders >= 3 * days_active)
    # Where ids count up from zero, zero is somebody.
    low_numbers = others.filter(nw.col("customer").str.contains(_LOW_NUMBER))
    is_out_of_sequence = float(suspect) == 0 and count(others) > 0 and not count(low_numbers)
    return len(addresses) > 1 or is_out_of_sequence or (volume > 2 and orders >= 10)


def _are_one_firms(addresses: set[str], others: Frame) -> bool:
    """Whether several addresses have one domain, which no other customer uses."""
    domain, *more = {address.rpartition("@")[2] for address in addresses}
    has_it = nw.col("email").str.to_lowercase().str.ends_with(f"@{domain}")
    return len(addresses) > 1 and not more and not count(others.filter(has_it))


def told_apart(frame: Frame, has: dict[str, str], shared: list[str]) -> Frame:
    """Give each guest their address as an id, or the id of the one customer who has that address; or else null."""
    frame = frame.with_columns(customer=nw.when(~among("customer", shared)).then("customer")) if shared else frame
    if "email" not in has or not count(frame.filter(nw.col("customer").is_null())):
        return frame
    email, keys = nw.col("email"), ["address", *["account"] * ("account" in has)]
    is_address = email.str.contains("@", literal=True) & ~email.str.contains(f"(?i){GUEST.pattern}")
    frame = frame.with_columns(address=nw.when(is_address).then(email.str.to_lowercase()))
    known = frame.drop_nulls("customer")
    owners = known.group_by(keys).agg(owner=nw.col("customer").min(), last_owner=nw.col("customer").max())
    frame = frame.join(owners.filter(nw.col("owner") == nw.col("last_owner")), on=keys, how="left")
    customer = nw.coalesce("customer", "owner", nw.when(is_address).then(email))
    return frame.with_columns(customer=customer).drop("address", "owner", "last_owner")
