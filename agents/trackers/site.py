"""`site-tracker`: a filter whose states are the slots of a site's training passes. It needs no model of the array."""

from typing import Any

import numpy as np

from beam_align.agents.base import OptionSet, Probing, StateFields, budget_option
from beam_align.agents.learner import Learner, Training
from beam_align.agents.training.episodes import TrainingEpisodes
from beam_env import InputError, Settings
from beam_env.fields import option
from beam_env.observation import align_action, decibels, read_align
from beam_env.settings import NO_WINDOWS

MOST_STATES = 8_192
NEIGHBOURS = 12
STEP_CHANCES = (0.25, 0.5, 0.2, 0.05)  # of moving on by 0, 1, 2 and 3 slots along a training pass
SWITCH = 0.3  # chance of changing to a state that looks alike
JUMP = 1e-3
FREEDOM = 4.0  # degrees of freedom of Student's t distribution of a measurement's error
LIKELIEST = 256  # states that the choice of probes looks at


class SiteTracker(Learner):
    """After a full scan in slot 1, greedily probes the beams that most lower the expected loss in dB."""

    class Options(OptionSet):
        budget: int = budget_option(4)
        spread_db: float = option(0.3, "how far a pass's powers lie from those of a similar training slot", 0.001, 100)
        level_spread_db: float = option(0.5, "how far all of a slot's powers shift together", 0.001, 100)

    needs_array = False
    plays_pairs = True
    keeps_training_rows = predicts_ahead = True

    def choose_probing(self, settings: Settings) -> Probing:
        if settings.source.has_array or not settings.source.has_gains:
            raise InputError("it learns one site from measured beam powers; give them as traces")
        return {"first_probes": tuple(range(settings.num_narrow))}

    def tied_settings(self) -> dict[str, Any]:
        return super().tied_settings() | {"narrow_beams": self.settings.num_narrow}

    def train(self, run: Training) -> None:
        """Scan every slot of the training passes, and keep what was measured."""
        episodes = TrainingEpisodes(self.settings.replace(**NO_WINDOWS), run, 1)
        data = episodes.swept(np.arange(min(episodes.count or 0, MOST_STATES)))
        kept = np.arange(data.obs.shape[1]) < data.lengths[:, None]
        powers, passes = self._powers_db(data.obs[kept][:MOST_STATES])[0], np.nonzero(kept)[0][:MOST_STATES]
        self.load({"peak_db": powers.max(-1), "loss_db": powers.max(-1, keepdims=True) - powers, "passes": passes})

    def load(self, weights: dict[str, np.ndarray]) -> None:
        self.arrays, passes = weights, weights["passes"]
        self.loss_db = weights["loss_db"].astype(np.float32)
        self.powers_db = powers = weights["peak_db"].astype(np.float32)[:, None] - self.loss_db
        last = np.searchsorted(passes, passes, side="right") - 1
        self.ahead = np.minimum(np.arange(len(passes))[:, None] + np.arange(len(STEP_CHANCES)), last[:, None])
        centred = powers - powers.mean()
        distances = (centred**2).sum(-1) - 2 * centred @ centred.T
        self.alike = np.argpartition(distances, min(NEIGHBOURS, len(passes)) - 1)[:, :NEIGHBOURS]

    def state_fields(self) -> StateFields:
        return [("belief", np.float32, (len(self.loss_db),)), self.scores_field()]

    def _powers_db(self, obs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        observation = read_align(obs, self.settings)
        below_db = np.maximum(decibels(np.abs(observation.signal)), -60)
        return below_db + observation.level_db[:, None], observation.measured

    def decide(self, obs: np.ndarray, state: np.ndarray) -> np.ndarray:
        powers, measured = self._powers_db(obs)
        flags, serve = np.zeros_like(measured), np.zeros(len(obs), np.int64)
        for row in range(len(obs)):
            beams = np.flatnonzero(measured[row])
            belief = self._update(state["belief"][row], beams, powers[row, beams])
            expected = belief @ self.loss_db
            state["scores"][row] = -expected
            serve[row] = beams[powers[row, beams].argmax()] if len(beams) else expected.argmin()
            # An unmeasured beam is served only if it is expected to beat the strongest measured one.
            other = np.where(measured[row], np.inf, expected).argmin()
            if len(beams) and not measured[row, other] and expected[other] < belief @ self.loss_db[:, beams].min(-1):
                serve[row] = other
            state["belief"][row] = belief = self._predict(belief)
            flags[row, self._probes(belief)] = True
        return align_action(flags, serve)

    def _update(self, belief: np.ndarray, beams: np.ndarray, powers: np.ndarray) -> np.ndarray:
        o, error = self.options, powers - self.powers_db[:, beams]
        shift = error.sum(-1, keepdims=True) / (len(beams) + (o.spread_db / o.level_spread_db) ** 2)
        misfit = (((error - shift) / o.spread_db) ** 2).sum(-1) + (shift[:, 0] / o.level_spread_db) ** 2
        # Neighbouring beams err together, so a full scan counts as a few measurements only.
        logs = np.log(belief + JUMP / len(belief)) - (FREEDOM + min(len(beams), 16)) / 2 * np.log1p(misfit / FREEDOM)
        chances = np.exp(logs - logs.max())
        return chances / chances.sum()

    def _predict(self, belief: np.ndarray) -> np.ndarray:
        states, alike = len(belief), self.alike.shape[1]
        switched = np.bincount(self.alike.ravel(), (belief / alike).repeat(alike), states)
        belief = (1 - SWITCH) * belief + SWITCH * switched
        return np.bincount(self.ahead.ravel(), np.outer(belief, STEP_CHANCES).ravel(), states)

    def _probes(self, belief: np.ndarray) -> list[int]:
        states = np.argsort(-belief)[:LIKELIEST]
        chances, losses = belief[states], self.loss_db[states]
        left = np.full((len(states), 1), np.inf)
        chosen: list[int] = []
        for _ in range(min(self.options.budget, losses.shape[1])):
            expected = chances @ np.minimum(losses, left)
            expected[chosen] = np.inf
            chosen.append(int(expected.argmin()))
            left = np.minimum(left, losses[:, chosen[-1:]])
        return chosen
