from itertools import count
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from beam_env.sources.readers.opening import open_recording


@pytest.fixture
def read(tmp_path):
    """Opens a path, or writes text, bytes or a frame to a new file and opens that. `columns` is `trace_columns`."""
    folders = count()

    def run(content, name="log.csv", columns=None, **settings):
        path = content
        if not isinstance(content, Path):
            (path := tmp_path / f"written_{next(folders)}" / name).parent.mkdir()
            if isinstance(content, pl.DataFrame):
                (content.write_parquet if name.endswith(".parquet") else content.write_csv)(path)
            else:
                path.write_bytes(content if isinstance(content, bytes) else content.encode())
        pairs = columns and tuple(tuple(pair.split("=")) for pair in columns.split(","))
        return open_recording({"traces": path, "trace_columns": pairs} | settings)

    return run


class Drive:
    """Passes of users who move slowly through the beams, as tables of several layouts."""

    def __init__(self, seed=0, passes=4, slots=30, beams=8):
        rng = np.random.default_rng(seed)
        starts = (np.arange(passes) * 0.6 + 0.05) % 0.8 * beams
        centres = starts[:, None] + np.linspace(0, 1.5, slots)
        self.db = -60 - 5 * np.abs(np.arange(beams) - centres[..., None]) - rng.random((passes, slots, beams))
        self.db = self.db.round(2)
        self.user, self.slot = (index.ravel() for index in np.indices((passes, slots)))

    def wide(self, pattern="beam_{}_dbm", values=None, **columns):
        values = (self.db if values is None else values).reshape(len(self.user), -1)
        return pl.DataFrame(columns | {pattern.format(beam): column for beam, column in enumerate(values.T)})

    def long(self, beam="beam", power="rsrp_dbm", **columns):
        beams = self.db.shape[2]
        rows = pl.DataFrame(columns)[np.arange(len(self.user)).repeat(beams)]
        return rows.hstack(pl.DataFrame({beam: np.tile(np.arange(beams), len(self.user)), power: self.db.ravel()}))

    @property
    def best(self):
        return self.db.argmax(-1).ravel()

    def strongest(self, count):
        """Flags of the strongest beams of each slot."""
        return (-self.db).argsort(-1).argsort(-1) < count

    def check(self, found, heard=True):
        """Assert that a recording holds exactly these passes."""
        expected = (10 ** (self.db / 10) * heard).astype(np.float32)
        np.testing.assert_array_equal(found.values, expected.reshape(len(self.user), -1))
        assert found.passes.tolist() == [self.db.shape[1]] * len(self.db)


@pytest.fixture
def drive():
    return Drive()
