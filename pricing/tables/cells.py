"""SQL for the cells that can be read in only one way, which DuckDB converts as it reads."""

import re

from pricing.inputs.days import DAY
from pricing.tables.config import Reading
from pricing.tables.fields import Field
from pricing.tables.sheets import literal

TYPES = {"id": "VARCHAR", "text": "VARCHAR", "number": "DOUBLE", "date": "INTEGER", "instant": "BIGINT"}
TYPES |= {"boolean": "BOOLEAN"}
NO_ID = "['NULL', 'null', 'NaN', 'nan', 'None', 'NA', 'N/A', 'n/a', '#N/A', '<NA>', '\\N']"
SPREADSHEET_ERRORS = ("#REF!", "#N/A", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!", "#SPILL!", "#ERROR!")
_NUMERIC = re.compile(r"U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?|DOUBLE|FLOAT|DECIMAL.*")
_UNIX = r"'9\d{8}([.,]\d+)?|[12]\d{9}(\d{3}){0,3}([.,]\d+)?'"  # seconds since 1970, or thousandths of them, and so on
_EDGES = r"'^[\s\pZ\x{200B}\x{FEFF}]+|[\s\pZ\x{200B}\x{FEFF}]+$'"


def trimmed(cell: str) -> str:
    """Trimming is slow, and few cells need it."""
    tidy = f"{cell} >= '!' AND strlen({cell}) = length({cell}) AND NOT (suffix({cell}, ' ') OR suffix({cell}, chr(9)))"
    cut = f"nullif(regexp_replace({cell}, {_EDGES}, '', 'g'), '')"
    return f"(CASE WHEN {tidy} THEN {cell} WHEN {cell} != '' THEN {cut} END)"


def on_clock(field: Field, seconds: str, in_utc: str, settings: Reading) -> str:
    """From seconds since 1970, which are on UTC's clock where `in_utc` holds and otherwise on the user's."""
    if settings.time_zone != "UTC":
        local = f"epoch(timezone({literal(settings.time_zone)}, to_timestamp({seconds})))"
        seconds = f"CASE WHEN {in_utc} THEN {local} ELSE {seconds} END"
    return f"floor(({seconds}) / {DAY if field.kind == 'date' else 1})::{TYPES[field.kind]}"


def plain_value(field: Field, column: str, stored: str, settings: Reading) -> str:
    """The value of a cell that can be read in only one way; otherwise null. `stored` is the column's own type."""
    cell, utc = f"{column}::VARCHAR", str(field.utc)
    failed = f"(starts_with({cell}, '#') AND list_contains({list(SPREADSHEET_ERRORS)}, {cell}))"
    if field.kind == "text":
        return f"CASE WHEN NOT {failed} THEN nfc_normalize({trimmed(cell)}) END"
    if field.kind == "id":
        absent = "false" if field.filled else f"(strlen({cell}) <= 4 AND list_contains({NO_ID}, {cell}))"
        rounded = rf"contains({cell}, 'E+') AND regexp_full_match({cell}, '\d[.,]\d+E\+\d+')"
        return f"CASE WHEN {absent} OR {failed} OR ({rounded}) THEN NULL ELSE {trimmed(cell)} END"
    if field.kind == "boolean":
        return f"try_cast({cell} AS BOOLEAN)"
    if field.kind == "number":
        # A point before three digits may group thousands, so 1.250 waits for the rest of the table.
        point = "'%.%'" if settings.decimal_mark == "," else "'%.___'"
        number = f"try_cast({cell if stored == 'FLOAT' or not _NUMERIC.fullmatch(stored) else column} AS DOUBLE)"
        doubtful = "false" if _NUMERIC.fullmatch(stored) else f"rtrim({cell}) LIKE {point}"
        return f"CASE WHEN NOT {doubtful} AND isfinite({number}) THEN {number} END"
    if stored == "DATE" or stored.startswith("TIMESTAMP"):
        in_utc = "true" if "ZONE" in stored else "false" if stored == "DATE" else utc
        return f"CASE WHEN isfinite({column}) THEN {on_clock(field, f'epoch({column})', in_utc, settings)} END"
    if settings.date_format:
        return f"NULL::{TYPES[field.kind]}"
    day = f"(try_cast({cell} AS DATE) - DATE '1970-01-01')" + f"::BIGINT * {DAY}" * (field.kind == "instant")
    moment = f"epoch(try_cast({cell} AS TIMESTAMP))"
    # Whatever the unit, the first ten digits are the seconds; or the first nine, before September 2001.
    unix = f"left({cell}, CASE WHEN {cell} < '9' THEN 10 ELSE 9 END)::BIGINT"
    return f"""CASE
        WHEN {cell} LIKE '____-__-__' THEN {day}
        WHEN {cell} LIKE '____-__-_____:__:__' OR {cell} LIKE '____-__-_____:__'
            THEN {on_clock(field, moment, utc, settings)}
        WHEN NOT contains({cell}, ':') AND regexp_full_match({cell}, {_UNIX})
            THEN {on_clock(field, unix, "true", settings)}
        END"""
