"""The tables of the store's two files, and the steps that bring an older store up to date."""

from pricing.risk.config import PAID

FORMAT = 2
STATES = ("unpaid", "paid", "cancelled")  # An order only ever moves along these, so its messages may come in any order.
NO_LINES = "[]"
SCORE = (
    *("as_of", "risk", "horizon_days", "stopped", "band", "next_order", "remind_on", "revenue_at_risk", "reason"),
    *("orders", "last_order", "paper_formula", "lapse", "lapse_days"),
)

# An order that a correction has emptied stays on record, so that a repeat of its first version cannot bring it back.
_PURCHASES = f"CREATE VIEW purchases AS SELECT * FROM orders WHERE state = {PAID} AND lines != '{NO_LINES}'"
_DEAD_LETTERS = """CREATE TABLE dead_letters (
    serial INTEGER PRIMARY KEY AUTOINCREMENT, customer TEXT, reason TEXT NOT NULL, sealed BLOB NOT NULL
)"""
_CURRENCIES = "CREATE TABLE currencies (account TEXT, currency TEXT, PRIMARY KEY (account, currency)) WITHOUT ROWID"

ORDERS_FILE = f"""
CREATE TABLE facts (name TEXT PRIMARY KEY, value);
CREATE TABLE counts (name TEXT PRIMARY KEY, count INTEGER NOT NULL);
CREATE TABLE alert_folders (path TEXT PRIMARY KEY);
CREATE TABLE accounts (
    account TEXT PRIMARY KEY, serial INTEGER NOT NULL, scored_serial INTEGER,
    scored_at REAL, as_of INTEGER, settings TEXT, model TEXT, until_refit INTEGER, feed TEXT
);
-- `consent` is null where it was never asked for, and 0 with no time where it was asked for and not answered.
-- `ahead_until` is the latest time on a yes that came before its time.
CREATE TABLE customers (
    customer TEXT PRIMARY KEY, account TEXT NOT NULL, consent INTEGER, consent_at REAL, ahead_until REAL
) WITHOUT ROWID;
-- An order takes a new, higher serial whenever it changes, which tells the scorer whom to score again.
-- `lines` are what was bought, and `returns` any lines that gave money back, in `currency` if one was named.
-- A return that came by itself has a row of its own, in which `original` is the code of the order that it comes off.
CREATE TABLE orders (
    serial INTEGER PRIMARY KEY, customer TEXT NOT NULL, code TEXT NOT NULL, state INTEGER NOT NULL,
    revision INTEGER NOT NULL, day INTEGER NOT NULL, at REAL NOT NULL, lines TEXT NOT NULL,
    updated REAL NOT NULL DEFAULT 0, returns TEXT, currency TEXT, original TEXT, UNIQUE (customer, code)
);
{_PURCHASES};
CREATE TABLE scores (customer TEXT, {", ".join(SCORE)}, PRIMARY KEY (customer, as_of)) WITHOUT ROWID;
CREATE TABLE alerts (
    id TEXT PRIMARY KEY, customer TEXT NOT NULL, day INTEGER NOT NULL, event TEXT NOT NULL, state TEXT NOT NULL
);
CREATE INDEX alerted ON alerts (customer, day);
CREATE INDEX outbox ON alerts (state) WHERE state = 'waiting';
{_DEAD_LETTERS};
{_CURRENCIES};
PRAGMA user_version = {FORMAT};
"""

IDENTITIES_FILE = """
CREATE TABLE facts (name TEXT PRIMARY KEY, value);
CREATE TABLE identities (customer TEXT PRIMARY KEY, sealed BLOB NOT NULL) WITHOUT ROWID;
CREATE TABLE erased (mark TEXT PRIMARY KEY, at REAL NOT NULL) WITHOUT ROWID;
"""

# The statements that take the orders file from each format to the next. They need no key.
MIGRATIONS = {
    1: (
        "ALTER TABLE accounts DROP COLUMN newest_day",
        "ALTER TABLE accounts ADD COLUMN feed TEXT",
        "UPDATE accounts SET settings = NULL",  # so that everyone is scored afresh
        "ALTER TABLE customers ADD COLUMN ahead_until REAL",
        """UPDATE customers SET ahead_until = consent_at, consent_at = 0
        WHERE consent AND consent_at > CAST(strftime('%s') AS REAL)""",
        "ALTER TABLE orders ADD COLUMN updated REAL NOT NULL DEFAULT 0",
        "ALTER TABLE orders ADD COLUMN returns TEXT",
        "ALTER TABLE orders ADD COLUMN currency TEXT",
        "ALTER TABLE orders ADD COLUMN original TEXT",
        "ALTER TABLE scores ADD COLUMN lapse",
        "ALTER TABLE scores ADD COLUMN lapse_days",
        "DROP VIEW purchases",
        _PURCHASES,
        _DEAD_LETTERS,
        _CURRENCIES,
    )
}
