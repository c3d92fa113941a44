"""The rule of `consent` on an order export: each row's answer, and the one that stands for each customer."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Literal
from zoneinfo import ZoneInfo

import narwhals as nw

from pricing.errors import Fault, InputError, unknown
from pricing.inputs.days import DAY
from pricing.risk.config import ChurnConfig
from pricing.risk.consent import DATE, Sense, answer, is_secondary, names_consent, sense_of
from pricing.risk.frames import Frame, among, distinct
from pricing.tables.fields import Field, listed, loosely

END_OF_TIME = 2**40  # seconds


def _stated(header: str, config: ChurnConfig) -> Literal["opt_in", "opt_out", "ignore"] | None:
    return {loosely(name): sense for name, sense in config.consent_columns.items()}.get(loosely(header))


def _sense(header: str, config: ChurnConfig) -> Sense | None:
    """The user's word on a column goes before what its name suggests."""
    if stated := _stated(header, config):
        return None if stated == "ignore" else stated
    guessed = sense_of(header)
    if loosely(header) == loosely(config.columns.get("consent", "")):
        return guessed if guessed in ("opt_out", "unclear") else "opt_in"
    return guessed


def further_fields(headers: Mapping[str, str], unused: list[str], config: ChurnConfig) -> dict[str, Field]:
    """A field for each column that may be about consent and that no field has taken."""
    every = [*headers.values(), *unused]
    if missing := [name for name in config.consent_columns if loosely(name) not in map(loosely, every)]:
        raise InputError(Fault(("churn", "consent_columns"), unknown("column", name, every)) for name in missing)
    if config.columns.get("consent") == "none":
        return {}
    found = [header for header in unused if _sense(header, config)]
    return {f"consent_{n}": Field("text", (header,), required=False) for n, header in enumerate(found, start=2)}


def with_answers(frame: Frame, headers: dict[str, str], config: ChurnConfig) -> tuple[Frame, dict[str, str]]:
    """Turn the columns of text about consent into one, `consent`: true, false, or null for no answer.

    A row says no if any of its columns does. It says yes if every column that asks for consent says yes, or, where the
    file only records refusals, if every such column denies one.

    Returns:
        The frame, and `headers` less the columns that turned out to be about something else.
    """
    candidates = [name for name in headers if name.startswith("consent")]
    used, refusals, opted_in, not_opted_out = [], [], list[nw.Expr](), list[nw.Expr]()
    for name in sorted(candidates, key=lambda name: is_secondary(headers[name])):
        header, sense = headers[name], _sense(headers[name], config)
        cells = distinct(frame, name)
        if sense is None or (sense == "possible" and not any(map(names_consent, cells))):
            continue
        try:
            answers = _read(cells, header, sense, config)
        except InputError:
            if opted_in and is_secondary(header) and not _stated(header, config):
                continue
            raise
        yes, no = (among(name, [cell for cell in cells if answers[cell] is said]) for said in (True, False))
        (not_opted_out if sense == "opt_out" else opted_in).append(yes)
        refusals.append(no)
        used.append(header)
    others = {name: header for name, header in headers.items() if name not in candidates}
    if not used:
        return frame.select(*others, "row"), others
    refuses = nw.any_horizontal(refusals, ignore_nulls=True)
    agrees = nw.all_horizontal(opted_in or not_opted_out, ignore_nulls=True)
    consent = nw.when(refuses | agrees).then(~refuses)
    named = {f"consent_{n}" if n > 1 else "consent": header for n, header in enumerate(used, start=1)}
    return frame.select(*others, "row", consent=consent), others | named


def _read(cells: Iterable[str], header: str, sense: Sense, config: ChurnConfig) -> dict[str, bool | None]:
    """What each cell of a column means. Where that is in doubt, the user is asked."""
    choices = f"`consent_columns: {{{header!r}: opt_in}}` (a yes gives consent), `opt_out` (a yes refuses) or `ignore`"
    if sense == "other_channel":
        message = f"the column '{header}' may or may not be about consent to e-mail; say {choices}"
        raise InputError([Fault(("churn", "consent_columns"), message)])
    answers, strange = dict[str, bool | None](), []
    for cell in cells:
        try:
            is_dated_yes = sense == "opt_in" and _stated(header, config) and DATE.match(cell)
            answers[cell] = True if is_dated_yes else answer(cell, sense, config.consent_words)
        except ValueError:
            strange.append(cell)
    if strange:
        message = (
            f"the column '{header}' looks like consent, and has words that may or may not give it "
            f"({listed(strange, 5)}); say {choices}, or give words of your own as `consent_words: {{WORD: yes}}`"
        )
        raise InputError([Fault(("churn", "consent_columns"), message)])
    return answers


def instant_now(time_zone: str) -> float:
    """The present as an export's instants are given: in seconds since 1970, on the clock of the zone."""
    return datetime.now(ZoneInfo(time_zone)).replace(tzinfo=UTC).timestamp()


def standing(lines: Frame, time_zone: str) -> Frame:
    """A row for each account and customer with an answer: `consents`, by the latest one.

    Every line counts, whatever became of its order. A refusal made under an e-mail address holds for each customer who
    has used that address. Doubt about the time goes to the refusal: it wins a tie, lasts to the end of its day if it
    has no time of day, and for ever if it has no date. A yes with no date, or one in the future, overrides no refusal.
    """
    now = instant_now(time_zone)
    instant, consent = nw.col("instant"), nw.col("consent")
    day_end = nw.when(instant % DAY == 0).then(instant + DAY - 1).otherwise(instant)
    timed = lines.select(
        *("account", "customer"),
        address=nw.col("email").str.to_lowercase(),
        agreed=nw.when(consent).then(nw.when(instant <= now).then(instant).otherwise(-END_OF_TIME)),
        refused=nw.when(~consent).then(day_end.fill_null(END_OF_TIME)),
    )
    by_address = timed.group_by("account", "address").agg(refused_there=nw.col("refused").max())
    timed = timed.join(by_address, on=["account", "address"], how="left").drop_nulls("customer")
    latest = timed.group_by("account", "customer").agg(nw.col("agreed", "refused", "refused_there").max())
    refused = nw.max_horizontal("refused", "refused_there")
    answered = latest.filter(~(nw.col("agreed").is_null() & refused.is_null()))
    consents = refused.is_null() | (nw.col("agreed") > refused).fill_null(False)
    return answered.select("account", "customer", consents=consents)
