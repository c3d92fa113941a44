"""Days as numbers, counted from 1970, which is how tables and the service's store hold them."""

import datetime as dt

EPOCH = dt.date(1970, 1, 1)  # a Thursday
DAY = 86_400  # seconds


def day_of(date: dt.date) -> int:
    return (date - EPOCH).days


def date_of(day: int) -> dt.date:
    return EPOCH + dt.timedelta(days=int(day))
