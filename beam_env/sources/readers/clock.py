"""The time of each row, from a number, a time of day, or a date with a time."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

import numpy as np
import polars as pl

from beam_env.errors import InputError
from beam_env.sources.readers.cells import Labels, Numbers, is_number, sample_texts
from beam_env.sources.readers.table import Batch, Table

DAY_S = 86_400
# The date is whatever stands before the time of day.
_INSTANT = (
    r"^(?:(?<day>.*?),?[T _]+)??(?<hour>\d\d?)[:.](?<minute>\d\d)(?:[:.](?<second>\d\d)(?:[.,:](?<fraction>\d+))?)?"
    r" ?(?<half>[AaPp][Mm])? ?(?:Z|UTC|GMT)?(?:(?<sign>[+-])(?<zone_hour>\d\d):?(?<zone_minute>\d\d)?)?$"
)
_COMPACT = r"^(20\d\d[01]\d[0-3]\d)[T _]?([0-2]\d)([0-5]\d)([0-5]\d)\.?(\d*)(Z?)$"  # 20260314T090000
_DAY_FORMATS = (
    *("%Y %m %d", "%Y%m%d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y"),
    *("%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y", "%y %m %d"),
)


def cell_kind(table: Table, column: int) -> str | None:
    """What a column's first cell is: "number", "instant", "time of day" or "day". None if it is no time at all."""
    texts = sample_texts(table, column).head(1)
    if column in table.instants or texts.str.contains(_COMPACT).any():
        return "instant"
    if not len(texts) or is_number(texts[0]):
        return "number" if len(texts) else None
    if _day_numbers([texts[0]]):
        return "day"
    parts = texts.str.extract_groups(_INSTANT)[0]
    if not parts or not parts["hour"]:
        return None
    return "time of day" if not parts["day"] else "instant" if _day_numbers([parts["day"]]) else None


class Clock:
    """Collects the times of a table from one column, or from several: a date and a time, or a frame and a slot."""

    def __init__(self, table: Table, columns: Sequence[int], numbers: Numbers, advice: str = "") -> None:
        self._table, self._columns, self._numbers, self._advice = table, columns, numbers, advice
        kinds = [cell_kind(table, column) for column in columns]
        self._written = any(
            kind != "number" and table.sample.cells[column].dtype == pl.String
            for kind, column in zip(kinds, columns, strict=True)
        )
        self._only_days, self._days = kinds == ["day"], Labels()
        self._compact = sample_texts(table, columns[0]).head(1).str.contains(_COMPACT).any()
        self._written |= self._compact
        self._values = np.empty((table.most_rows, 1 if self._written else len(columns)))
        self._rows = 0

    def add(self, batch: Batch) -> None:
        """Take the next rows."""
        values = self._seconds(batch) if self._written else self._numbers.read(batch, self._columns, self._advice)
        if not np.isfinite(values).all():
            row, column = np.argwhere(~np.isfinite(values))[0]
            cell = " ".join(str(batch.cells[column][int(row)] or "").strip() for column in self._columns)
            raise InputError(
                f"{self._table.place(batch.lines[row], self._columns[column])}: {cell!r} is no time; expected "
                f"a number, or a date and time such as 2026-03-14 09:00:00.1{self._advice}"
            )
        self._values[self._rows : self._rows + len(values)] = values
        self._rows += len(values)

    def finish(self) -> np.ndarray:
        """The time of each row: in seconds for dates, and in the column's own unit for numbers."""
        time, *finer = self._values[: self._rows].T
        for part in finer:
            time = time * (np.ptp(part) + 1) + part
        if not self._written:
            return time
        numbers, days = self._days.finish()
        if days.to_list() == [""]:
            return time
        problem = f"{self._table.path}: the dates in {self._table.spell(self._columns)}"
        if not (readings := _day_numbers(days.to_list())):
            odd = next((day for day in days if not _day_numbers([day])), days[-1])
            raise InputError(f"{problem}, such as {odd!r}, fit no one form; write them as 2026-03-14{self._advice}")
        times = [time + DAY_S * reading[numbers] for reading in readings[: 1 if len(days) == 1 else None]]
        # Which form is meant matters only if it changes the order, or what follows within the hour.
        if len(times) > 1 and any(not np.allclose(_course(other), _course(times[0]), 0, 1e-3) for other in times[1:]):
            raise InputError(
                f"{problem}, such as {days[0]!r} and {days[1]!r}, could have the day or the month first; "
                f"write them as 2026-03-14{self._advice}"
            )
        return times[0]

    def _seconds(self, batch: Batch) -> np.ndarray:
        """The seconds since midnight UTC [rows, 1]. The dates are kept aside, until all of them are known."""
        parts = [batch.cells[column].cast(pl.String).str.strip_chars() for column in self._columns]
        texts = parts[0] if len(parts) == 1 else pl.select(pl.concat_str(parts, separator=" ")).to_series()
        if self._only_days:
            texts += " 00:00"
        if self._compact:
            texts = texts.str.replace(_COMPACT, "${1} ${2}:${3}:${4}.${5}0")
        runs = texts.rle().struct.unnest()  # the rows of one sweep have one time
        found = runs["value"].str.extract_groups(_INSTANT).struct.unnest()

        def number(name: str) -> pl.Expr:
            return pl.col(name).cast(pl.Float64, strict=False).fill_null(0)

        half, hour = pl.col("half").str.to_lowercase(), pl.col("hour").cast(pl.Float64, strict=False)
        hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "pm"))
        zone = (60 * number("zone_hour") + number("zone_minute")) * pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
        fraction = ("0." + pl.col("fraction")).cast(pl.Float64, strict=False).fill_null(0)
        seconds = found.select(60 * (60 * hour + number("minute") - zone) + number("second") + fraction).to_numpy()
        rows = np.arange(len(runs)).repeat(runs["len"])
        self._days.add(found["day"].gather(rows))
        return seconds[rows]


def _day_numbers(days: list[str]) -> list[np.ndarray]:
    """The number of each day since 1970, once for every form that fits all of them."""
    days, readings = [" ".join(re.findall(r"[^\W_]+", day)) for day in days], []
    for form in _DAY_FORMATS:
        with suppress(ValueError):
            readings.append(np.array([(datetime.strptime(day, form) - datetime(1970, 1, 1)).days for day in days]))
    return readings


def _course(time: np.ndarray) -> np.ndarray:
    order = time.argsort(kind="stable")
    return np.concatenate([order, np.minimum(np.diff(time[order]), 3600)])
