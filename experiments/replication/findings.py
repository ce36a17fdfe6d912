"""The studies' results, with the statistics that the tables and the plots need."""

from functools import cache

import numpy as np

from beam_align.experiments.replication.studies import studies
from beam_align.experiments.scoring.intervals import Bootstrap, BootstrapSamples, Interval
from beam_align.experiments.scoring.results import Result

ALL = slice(None)
_bootstrap = cache(Bootstrap)


class Findings:
    """Results by the names of their studies."""

    def __init__(self, results: dict[str, Result]) -> None:
        self.results, self.studies = results, studies()

    def seeds(self, name: str) -> list[Result]:
        """A study's result, and those of its other training seeds."""
        return [self.results[key] for key, study in self.studies.items() if name in (key, study.seed_of)]

    def draws(self, name: str, metric: str = "gain_converged", slots: slice = ALL) -> BootstrapSamples:
        """The bootstrap of a metric over episodes and, since claims are about methods, over training seeds."""
        runs = [np.asarray(result.per_slot(metric))[:, slots] for result in self.seeds(name)]
        return _bootstrap(len(runs[0]))(runs, over_seeds=True)

    def difference(self, first: str, second: str, metric: str = "gain_converged", slots: slice = ALL) -> Interval:
        """The first study's metric minus the second's, paired by episode."""
        return (self.draws(first, metric, slots) - self.draws(second, metric, slots)).interval()

    def mean(self, name: str, metric: str = "gain_converged") -> float:
        """A metric, averaged over the training seeds."""
        return float(np.array([result.mean(metric) for result in self.seeds(name)], float).mean())

    def at_power(self, name: str, dbm: int) -> str:
        """The name of an agent's study at a transmit power."""
        return name if dbm == 15 else f"{name}.{dbm}dBm"
