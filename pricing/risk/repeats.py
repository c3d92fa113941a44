"""Rows that an export has more than once: copies, corrections in a later file, and a till's lines for each scan.

Identical rows are copies, and count once, with two exceptions. Where several files hold an order, the last saved
gives it whole. And where a till has written a line for each scan, identical lines that stand together are all real.
"""

from collections.abc import Sequence
from pathlib import Path

import narwhals as nw

from pricing.inputs.days import DAY
from pricing.risk.config import CANCELLED, PAID, ChurnConfig
from pricing.risk.frames import Frame
from pricing.risk.money import DEDUCTIONS
from pricing.tables.frames import count, fetch
from pricing.tables.reader import Reader

SCANS_NOTE = (
    "Identical lines within an order are each counted, as from a till that writes a line for each scan. "
    "If they are copies, set `identical_lines: once`."
)
_MONEY = ("amount", "price", "total")
_FIGURES = ("quantity", *_MONEY)
_CONTENT = ("product", *_FIGURES)
_LINE = ("account", "customer", "order", "instant", *_CONTENT)
_ORDER = ["merchant", "customer", "number", "placed", "is_return"]
_MOST_FILES = 2**20


def file_of_row(paths: Sequence[Path], starts: Sequence[int]) -> nw.Expr:
    """A number for each row's file, which rises with the time of saving. `starts` has each file's first row."""
    oldest_first = sorted(paths, key=lambda path: path.stat().st_mtime)

    def between(first: int, end: int) -> nw.Expr:
        if end - first == 1:
            return nw.lit(oldest_first.index(paths[first]))
        middle = (first + end) // 2
        return nw.when(nw.col("row") < starts[middle]).then(between(first, middle)).otherwise(between(middle, end))

    return between(0, len(paths))


def each_once(reader: Reader, frame: Frame, config: ChurnConfig) -> tuple[Frame, bool]:
    """Merge the copies of each line.

    Args:
        reader: whose engine holds `frame`.
        frame: the export's rows, with `row`, and with `file` if there are several.
        config: for `identical_lines`.

    Returns:
        The lines, which have `outdated` if a later file corrects any; and whether any were taken for further scans.
    """
    if "file" in frame.collect_schema():
        frame = _with_outdated(reader, frame)
    lines = reader.keep(_merged(frame))
    day = (nw.col("instant") / DAY).floor()
    repeated = lines.filter(nw.col("copies") > 1).select("customer", day=day)
    if config.identical_lines == "once" or not _held(frame, _CONTENT) or not count(repeated):
        return lines, False
    in_doubt = frame.with_columns(day=day).join(repeated, on=["customer", "day"], how="semi")
    scans = reader.keep(_numbered_scans(in_doubt))
    further = scans.filter(nw.col("scan") > 1)
    if not count(further) or not (config.identical_lines == "each" or _has_a_line_for_each_scan(scans)):
        return lines, False
    return reader.keep(nw.concat([lines, _merged(further, "scan").drop("scan")])), True


def _held(frame: Frame, names: Sequence[str]) -> list[str]:
    schema = frame.collect_schema()
    return [name for name in names if name in schema]


def _column(frame: Frame, name: str, default: str | int) -> nw.Expr:
    return nw.col(name).fill_null(default) if name in frame.collect_schema() else nw.lit(default)


def _with_order_keys(frame: Frame) -> Frame:
    """Add `_ORDER`, which tells a numbered order's lines of one day, or else a customer's lines of one time.

    Returns go apart, as they may bear the number of their order.
    """
    instant, is_return = nw.col("instant"), nw.lit(False)
    for name in _held(frame, _FIGURES):
        is_return |= nw.col(name).fill_null(0) < 0
    merchant, number = _column(frame, "account", ""), _column(frame, "order", "")
    frame = frame.with_columns(merchant=merchant, number=number, is_return=is_return)
    return frame.with_columns(placed=nw.when(nw.col("number") == "").then(instant).otherwise(instant - instant % DAY))


def _merged(frame: Frame, *keys: str) -> Frame:
    """A later copy of a line may have a later status or a larger refund, and any copy may refuse marketing."""
    highest = (nw.col(name).max() for name in _held(frame, ("state", "unwanted", *DEDUCTIONS)))
    lowest = (nw.col(name).min() for name in _held(frame, ("written", "email", "consent", "currency", "outdated")))
    return frame.group_by(*_held(frame, _LINE), *keys).agg(*highest, *lowest, copies=nw.len())


def _with_outdated(reader: Reader, frame: Frame) -> Frame:
    """Mark the sales and returns of which another file has a better version. A cancellation always stands."""
    frame, file = _with_order_keys(frame), nw.col("file")
    may_give_way = nw.col("is_return") | (_column(frame, "state", PAID) != CANCELLED)
    sales = frame.filter(may_give_way).drop_nulls(["customer", "instant"])
    files = sales.group_by(_ORDER).agg(first=file.min(), last=file.max())
    in_several = reader.keep(files.filter(nw.col("first") < nw.col("last")))
    if not count(in_several):
        return frame
    replaced = reader.keep(_replaced_versions(sales.join(in_several, on=_ORDER, how="semi")))
    frame = frame.join(replaced, on=[*_ORDER, "file"], how="left")
    return frame.with_columns(outdated=may_give_way & ~nw.col("better_file").is_null())


def _replaced_versions(sales: Frame) -> Frame:
    """`_ORDER`, `file` and `better_file`, for each file's version of an order that gives way to another's.

    The best version is one that is paid, then one that has amounts, then the one saved last. But two files may be parts
    of one export, or come from two channels. So nothing gives way unless the better file restates at least half of the
    orders that the two share: it has one of their products or, where only the day tells an order, one of their lines.
    """
    is_priced = nw.lit(False)
    for name in _held(sales, _MONEY):
        is_priced |= ~nw.col(name).is_null()
    merit = 2 * (_column(sales, "state", PAID) == PAID).cast(nw.Int32) + is_priced.cast(nw.Int32)
    has_only_its_day = (nw.col("number") == "") & (nw.col("placed") % DAY == 0)
    figures = {name: nw.when(has_only_its_day).then(name) for name in _held(sales, _FIGURES)}
    versions = sales.with_columns(rank=merit * _MOST_FILES + nw.col("file"), **figures)

    rank, best, restated = nw.col("rank"), nw.col("best"), nw.col("restated")
    versions = versions.with_columns(rank.max().over(*_ORDER, "file"))
    versions = versions.with_columns(
        best=rank.max().over(*_ORDER), best_of_line=rank.max().over(*_ORDER, *_held(sales, _CONTENT))
    )
    worse = versions.filter(rank < best).with_columns(
        better_file=best % _MOST_FILES, restated=(nw.col("best_of_line") == best).cast(nw.Int32)
    )
    worse = worse.group_by(*_ORDER, "file", "better_file").agg(restated.max())
    worse, share = worse.with_columns(share=restated.mean().over("file", "better_file")), nw.col("share")
    return worse.filter((share > 0.5) | ((share == 0.5) & (restated == 1))).drop("restated", "share")


def _numbered_scans(frame: Frame) -> Frame:
    """Add `run`, which with `_ORDER` tells an unbroken run of an order's rows, and number identical rows within it."""
    frame, row = _with_order_keys(frame).with_columns(file=_column(frame, "file", 0)), nw.col("row")
    run = row - row.cum_count().over(*_ORDER, "file", order_by="row")
    frame = frame.with_columns(run=run)
    same = ("file", "run", *_held(frame, (*_LINE, "state")))
    return frame.with_columns(scan=row.cum_count().over(*same, order_by="row"))


def _has_a_line_for_each_scan(scans: Frame) -> bool:
    """A till repeats some lines of an order and not others, whereas copying repeats them all alike."""
    run, times = [*_ORDER, "file", "run"], nw.col("scan")
    lines = scans.group_by(*run, *_held(scans, ("instant", *_CONTENT))).agg(times.max())
    runs = lines.group_by(run).agg(lines=nw.len(), least=times.min(), most=times.max())
    telling = runs.filter(nw.col("lines") > 1, nw.col("most") > 1)
    uneven = fetch(telling.select(share=(nw.col("least") < nw.col("most")).cast(nw.Float64).mean()))["share"][0]
    return bool(uneven > 0.5)
