"""Bootstrap intervals over episodes and training seeds. All rows share the resampled episodes, so they are paired."""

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
        """Whether the data tell the sign."""
        return self.low > 0 or self.high < 0

    def __format__(self, spec: str) -> str:
        return f"{self.mean:{spec}} [{self.low:{spec}}, {self.high:{spec}}]"


class Draws(NamedTuple):
    """A mean and its bootstrap distribution. The difference of two of them is paired by episode."""

    mean: float
    draws: np.ndarray

    def __sub__(self, other: "Draws") -> "Draws":
        return Draws(self.mean - other.mean, self.draws - other.draws)

    def interval(self) -> Interval:
        """The percentile interval; unbounded for a single episode, which says nothing about the spread."""
        if np.isnan(self.draws).any():
            return Interval(self.mean, -np.inf, np.inf)
        low, high = np.quantile(self.draws, [(1 - LEVEL) / 2, (1 + LEVEL) / 2])
        return Interval(self.mean, float(low), float(high))


class Bootstrap:
    """One set of resamples of `episodes` episodes."""

    def __init__(self, episodes: int, seed: int = 0) -> None:
        self.rng, units = np.random.default_rng(seed), min(episodes, MOST_UNITS)
        self.groups = np.arange(episodes) % units
        picks = self.rng.integers(units, size=(RESAMPLES, units)) + units * np.arange(RESAMPLES)[:, None]
        self.counts = np.bincount(picks.ravel(), minlength=picks.size).reshape(picks.shape).astype(float)

    def __call__(self, runs: Sequence[np.ndarray]) -> Draws:
        """The mean over the slots of one agent's values [episodes, slots], one array for each training seed."""
        totals = np.stack([np.bincount(self.groups, np.nansum(run, 1, dtype=float)) for run in runs])
        slots = np.bincount(self.groups, (~np.isnan(runs[0])).sum(1))
        means, units, seeds = totals.sum(1) / slots.sum(), len(slots), len(runs)
        if units < 2:
            return Draws(float(means.mean()), np.full(RESAMPLES, np.nan))
        deviations = self.counts @ (totals.mean(0) - means.mean() * slots) / np.maximum(self.counts @ slots, 1)
        # Resampling understates the spread of a small sample, such as a few passes; Student's scale corrects that.
        scale = np.random.default_rng(units).chisquare(units - 1, RESAMPLES)
        draws = means.mean() + deviations * np.sqrt(units / scale)
        if seeds > 1:  # and a few seeds are too few to resample, so their mean is drawn from Student's distribution
            draws += self.rng.standard_t(seeds - 1, RESAMPLES) * means.std(ddof=1) / np.sqrt(seeds)
        return Draws(float(means.mean()), draws)
