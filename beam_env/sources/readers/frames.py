"""Tables whose columns have types: Parquet files, and arrays in memory."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl

from beam_env.errors import InputError
from beam_env.sources.readers.table import MOST_COLUMNS, Batch, Table
from beam_env.user_arrays import check_size

BATCH_CELLS = 2**21


class FrameTable(Table):
    """A polars frame. A column `rsrp` of lists stands as the columns `rsrp[0]`, `rsrp[1]`, ..."""

    row_word = "row"

    def __init__(self, path: Path, frame: pl.LazyFrame) -> None:
        self._frame = frame
        self._columns: list[pl.Expr] = []
        names: list[str] = []
        with _readable(path):
            rows = frame.select(pl.len()).collect().item()
            for place, (name, kind) in enumerate(frame.collect_schema().items()):
                column = pl.nth(place)
                if not (isinstance(kind, pl.List | pl.Array) and kind.inner.is_numeric()):
                    if kind == pl.Datetime:
                        self.instants |= {len(names)}
                    names.append(name)
                    self._columns.append(_plain(column, kind))
                    continue
                column = column.cast(pl.List(kind.inner))
                lengths = frame.select(low=column.list.len().min(), high=column.list.len().max())
                check_size(8.0 * rows * (frame.head(1).select(column.list.len()).collect().sum().item() or 0), path)
                shortest, longest = lengths.collect(engine="streaming").fill_null(0).row(0)
                items = range(min(longest, MOST_COLUMNS + 1))
                if shortest != longest:
                    self.ragged |= {len(names) + item for item in items}
                names += [f"{name}[{item}]" for item in items]
                self._columns += [column.list.get(item, null_on_oob=True) for item in items]
        super().__init__(path, names, rows)

    def batches(self, columns: Sequence[int], pad: bool = False) -> Iterator[Batch]:
        """These columns of all rows, as numbers or as text."""
        chosen = self._frame.select(self._columns[column].alias(str(column)) for column in columns)
        done = 0
        with _readable(self.path):
            for frame in chosen.collect_batches(chunk_size=max(BATCH_CELLS // len(columns), 1)):
                yield Batch(np.arange(done, done := done + len(frame)) + 1, dict(zip(columns, frame, strict=True)))


def open_parquet(path: Path) -> FrameTable:
    """The table in a Parquet file."""
    with _readable(path):
        return FrameTable(path, pl.scan_parquet(path, glob=False, hive_partitioning=False))


def _plain(column: pl.Expr, kind: pl.DataType) -> pl.Expr:
    """A column as numbers or as text. Instants and durations become seconds."""
    if kind == pl.Datetime:
        return column.dt.epoch("us") / 1e6
    if kind == pl.Duration:
        return column.dt.total_microseconds() / 1e6
    if kind == pl.Time:
        return column.dt.to_string("%H:%M:%S%.f")
    if kind.is_nested() or kind == pl.Binary:
        return pl.when(column.is_not_null()).then(pl.lit(str(kind)))
    return column if kind.is_numeric() else column.cast(pl.String)


@contextmanager
def _readable(path: Path) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise InputError(f"{path} is cut short or not a Parquet file ({str(error).splitlines()[0]})") from None
