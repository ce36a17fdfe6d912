"""The intervals cover known means at their stated rate."""

import numpy as np
import pytest

from beam_align.experiments.scoring.intervals import Bootstrap


@pytest.mark.parametrize(("episodes", "seeds", "seed_spread"), [(200, 1, 0), (8, 1, 0), (200, 3, 0.5), (9000, 1, 0)])
def test_intervals_cover_a_known_mean_95_times_in_100(episodes, seeds, seed_spread):
    rng, bootstrap, trials, covered = np.random.default_rng(0), Bootstrap(episodes), 150 if episodes > 1000 else 800, 0
    for _ in range(trials):
        # An episode's slots move together, so resampling slots would be far too sure.
        shared = 0.7 + rng.normal(size=(episodes, 1))
        runs = [shared + 0.1 * rng.normal(size=(episodes, 5)) + seed_spread * rng.normal() for _ in range(seeds)]
        interval = bootstrap(runs, over_seeds=True).interval()
        covered += interval.low <= 0.7 <= interval.high
    assert covered / trials == pytest.approx(0.95, abs=3 * np.sqrt(0.95 * 0.05 / trials))


def test_differences_are_paired():
    rng, bootstrap = np.random.default_rng(0), Bootstrap(400)
    first, noise = rng.normal(size=(2, 400, 1))
    gap = (bootstrap([first + 0.01 + 0.02 * noise]) - bootstrap([first])).interval()
    assert gap.high - gap.low == pytest.approx(2 * 1.96 * 0.02 / 20, rel=0.15)
    assert gap.excludes_zero


def test_episodes_of_different_lengths_weigh_by_their_slots():
    assert Bootstrap(2)([np.array([[1, 1, 1], [5, np.nan, np.nan]])]).mean == 2
    assert not Bootstrap(1)([np.ones((1, 3))]).interval().excludes_zero


def test_a_rows_interval_is_over_episodes_and_always_the_same():
    rng, bootstrap = np.random.default_rng(0), Bootstrap(500)
    one = rng.random((500, 3))
    single, both = bootstrap([one]).interval(), bootstrap([one, one + 0.01]).interval()
    assert both.high - both.low == pytest.approx(single.high - single.low)
    claim = bootstrap([one, one + 0.01], over_seeds=True).interval()
    assert claim.high - claim.low > 3 * (single.high - single.low)
    assert (
        claim
        == bootstrap([one, one + 0.01], over_seeds=True).interval()
        == Bootstrap(500)([one, one + 0.01], True).interval()
    )
