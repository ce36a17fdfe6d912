"""Bootstrap intervals over episodes. All rows share the resampled episodes, so they are paired."""

import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

RESAMPLES = 2_000
LEVEL = 0.95
MOST_UNITS = 4_096  # more episodes than this are summed in groups, which are resampled in their place


class Interval(NamedTuple):
    """An estimate with its 95% interval."""

    mean: float
    low: float
    high: float

    @property
    def excludes_zero(self) -> bool:
        """Whether the whole interval lies on one side of zero."""
        return self.low > 0 or self.high < 0

    def __format__(self, spec: str) -> str:
        return f"{self.mean:{spec}} [{self.low:{spec}}, {self.high:{spec}}]"


class BootstrapSamples(NamedTuple):
    """A mean and its bootstrap distribution. The difference of two of them is paired by episode."""

    mean: float
    draws: np.ndarray

    def __sub__(self, other: BootstrapSamples) -> BootstrapSamples:
        return BootstrapSamples(self.mean - other.mean, self.draws - other.draws)

    def interval(self) -> Interval:
        """The percentile interval; unbounded for a single episode, which says nothing about the spread."""
        if np.isnan(self.draws).any():
            return Interval(self.mean, -np.inf, np.inf)
        low, high = np.quantile(self.draws, [(1 - LEVEL) / 2, (1 + LEVEL) / 2])
        return Interval(self.mean, float(low), float(high))


class Bootstrap:
    """One set of resamples. The same values always get the same interval.

    Args:
        episodes: their number; or, where they are not independent, the unit that each belongs to, counted from 0.
    """

    def __init__(self, episodes: int | np.ndarray) -> None:
        self.groups = (episodes if isinstance(episodes, np.ndarray) else np.arange(episodes)) % MOST_UNITS
        self._counts: dict[int, np.ndarray] = {}

    def counts(self, units: int) -> np.ndarray:
        """How often each resample [RESAMPLES, units] holds each unit."""
        if units not in self._counts:
            picks = np.random.default_rng(0).integers(units, size=(RESAMPLES, units))
            picks += units * np.arange(RESAMPLES)[:, None]  # so that each resample is counted in bins of its own
            self._counts[units] = np.bincount(picks.ravel(), minlength=picks.size).reshape(picks.shape).astype(float)
        return self._counts[units]

    def __call__(self, runs: Sequence[np.ndarray], over_seeds: bool = False) -> BootstrapSamples:
        """The mean over the slots of one agent's values [episodes, slots], one array for each training seed.

        The interval describes these trained weights. With `over_seeds` it includes the spread between training seeds.
        """
        slots = np.bincount(self.groups, (~np.isnan(runs[0])).sum(1))
        totals = np.stack([np.bincount(self.groups, np.nansum(run, 1, dtype=float)) for run in runs])[:, slots > 0]
        slots = slots[slots > 0]
        means, units, seeds = totals.sum(1) / slots.sum(), len(slots), len(runs)
        if units < 2:
            return BootstrapSamples(float(means.mean()), np.full(RESAMPLES, np.nan))
        counts = self.counts(units)
        deviations = counts @ (totals.mean(0) - means.mean() * slots) / (counts @ slots)
        # Resampling understates the spread of a small sample. Scaling as in Student's t distribution corrects that.
        scale = np.random.default_rng(units).chisquare(units - 1, RESAMPLES)
        draws = means.mean() + deviations * np.sqrt(units / scale)
        if over_seeds and seeds > 1:
            # A few seeds are too few to resample, so their mean is drawn from Student's distribution. Each method
            # has draws of its own, which follow from its values.
            rng = np.random.default_rng(zlib.crc32(np.rint(1e3 * np.sort(means)).astype("<i8").tobytes()))
            draws += rng.standard_t(seeds - 1, RESAMPLES) * means.std(ddof=1) / np.sqrt(seeds)
        return BootstrapSamples(float(means.mean()), draws)
