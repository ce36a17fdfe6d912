"""The time of each row, from a number, a time of day, or a date with a time."""

import re
from contextlib import suppress
from datetime import datetime
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_env.sources.readers.cells import Batch, Labels, Table, is_number
from beam_env.sources.readers.options import LayoutError

DAY_S = 86_400
NO_TIME = "; or set trace_columns to time=none to play the rows in the file's order"
# The date is whatever stands before the time of day.
_INSTANT = (
    r"^(?:(?P<day>.*?),?[T _]+)??(?P<hour>\d\d?)[:.](?P<minute>\d\d)(?:[:.](?P<second>\d\d)(?:[.,:](?P<part>\d+))?)? ?"
    r"(?P<half>[AaPp][Mm])? ?(?:Z|UTC|GMT)?(?:(?P<sign>[+-])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?)?$"
)
_COMPACT = r"^(20\d\d[01]\d[0-3]\d)[T _]?([0-2]\d)([0-5]\d)([0-5]\d)\.?(\d*)Z?$"  # 20260314T090000
_DAY_FORMATS = (
    *("%Y %m %d", "%Y%m%d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y"),
    *("%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y", "%y %m %d"),
)


def cell_kind(table: Table, column: int) -> str | None:
    """What a column's first cell is: "number", "instant", "time of day" or "day". None if it is no time at all."""
    text = next(iter(table.sample_texts(column)), "")
    if pa.types.is_timestamp(table.sample.cells[column].type) or re.match(_COMPACT, text):
        return "instant"
    if is_number(text):
        return "number"
    if _day_numbers([text]):
        return "day"
    if not (parts := re.match(_INSTANT, text)):
        return None
    if not parts["day"]:
        return "time of day"
    return "instant" if _day_numbers([parts["day"]]) else None


class Clock:
    """Reads the times of a table from one column, or from several: a date and a time, or a frame and a slot."""

    def __init__(self, table: Table, columns: list[int]) -> None:
        self._table, self._columns, self._days = table, columns, Labels(0)
        self._kinds = [cell_kind(table, column) for column in columns]
        self._compact = any(re.match(_COMPACT, text) for text in table.sample_texts(columns[0])[:1])
        texts = [column for column in columns if pa.types.is_string(table.sample.cells[column].type)]
        self._written = self._compact or any(cell_kind(table, column) != "number" for column in texts)

    def __call__(self, batch: Batch) -> np.ndarray:
        """The numbers in the columns; or, for written times, the seconds since midnight UTC and the date's number."""
        values = self._seconds(batch) if self._written else self._table.numbers(batch, self._columns, NO_TIME)
        problem = f"is no time; expected a number, or a date and time such as 2026-03-14 09:00:00.1{NO_TIME}"
        self._table.refuse(~np.isfinite(values), batch, self._columns, problem)
        return values

    def finish(self, values: np.ndarray) -> np.ndarray:
        """The time of each row, from the values of all batches: in seconds for dates, or in the column's own unit."""
        time, *finer = values.T
        if not self._written:
            for part in finer:
                time = time * (np.ptp(part) + 1) + part
            return time
        numbers, days = self._days.finish(finer[0].astype(np.int32))
        if days == [""]:
            return time
        problem = f"{self._table.path}: the dates in {self._table.spell(self._columns)}, {days[0]!r} to {days[-1]!r},"
        readings = _day_numbers(days)
        if not readings:
            raise LayoutError(f"{problem} fit no one form; write them as 2026-03-14{NO_TIME}")
        first = time + DAY_S * readings[0][numbers]
        for reading in readings[1:]:
            if len(days) > 1 and not np.allclose(_course(time + DAY_S * reading[numbers]), _course(first), 0, 1e-3):
                raise LayoutError(f"{problem} could have the day or the month first; write them as 2026-03-14{NO_TIME}")
        return first

    def _seconds(self, batch: Batch) -> np.ndarray:
        parts = [pc.utf8_trim(batch.cells[column].cast(pa.string()), ' \t"') for column in self._columns]
        midnight = ["00:00"] if self._kinds == ["day"] else []
        encoded = pc.binary_join_element_wise(*parts, *midnight, " ").fill_null("").dictionary_encode()
        texts = encoded.dictionary  # the rows of one sweep have one time, which is parsed once
        if self._compact:
            texts = pc.replace_substring_regex(texts, _COMPACT, r"\1 \2:\3:\4.\50")
        for zone in (None, "UTC"):  # ISO 8601, without and with a zone, needs no slow regular expression
            with suppress(pa.ArrowInvalid):
                texts[:1].cast(pa.timestamp("ns", zone))
                seconds = np.asarray(texts.cast(pa.timestamp("ns", zone)).cast(pa.int64())) / 1e9
                epoch = self._days(Batch(batch.lines, [pa.array(["1970-01-01"])]))
                return np.column_stack(np.broadcast_arrays(seconds, epoch))[encoded.indices]
        found = pc.extract_regex(texts, _INSTANT)

        field = partial(pc.struct_field, found)

        def number(name: str, before: str = "0") -> np.ndarray:
            return np.asarray(pc.binary_replace_slice(field(name), 0, 0, before).cast(pa.float64()))

        half = np.asarray(pc.index_in(pc.utf8_lower(field("half")), pa.array(["am", "pm"])), float)
        hour = np.where(np.isnan(half), number("hour"), number("hour") % 12 + 12 * half)
        sign = np.where(pc.equal(field("sign"), "-"), -1, 1)
        minutes = 60 * hour + number("minute") - sign * (60 * number("zone_hour") + number("zone_minute"))
        seconds = 60 * minutes + number("second") + number("part", "0.")
        days = self._days(Batch(batch.lines, [field("day")]))
        return np.column_stack([seconds, days])[encoded.indices]


def _day_numbers(days: list[str]) -> list[np.ndarray]:
    """The number of each day since 1970, once for every form that fits all of them."""
    days, readings = [" ".join(re.findall(r"[^\W_]+", day)) for day in days], []
    for form in _DAY_FORMATS:
        with suppress(ValueError):
            readings.append(np.array([(datetime.strptime(day, form) - datetime(1970, 1, 1)).days for day in days]))
    return readings


def _course(time: np.ndarray) -> np.ndarray:
    """What matters about times: their order, and the steps of under an hour between them."""
    order = time.argsort(kind="stable")
    return np.concatenate([order, np.minimum(np.diff(time[order]), 3600)])
