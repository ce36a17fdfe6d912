"""The tables of the docs, from the studies' results."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from beam_align.experiments import studies
from beam_align.experiments.intervals import Bootstrap, Draws
from beam_align.experiments.leaderboard import Board, Row, rank
from beam_align.experiments.published import published_gain
from beam_align.experiments.results import Result
from beam_env import SCENARIOS

Lines = list[list[str]]
RECIPES = {".paper": "the paper's recipe", ".short": f"fast, {studies.SHORT_STEPS} steps", "": "fast (default)"}
CLOSE = 0.02  # in G_N: what we take the paper's "close" to mean


class Findings:
    """The studies' results, with the statistics that the tables and the figures need."""

    def __init__(self, results: dict[str, Result]) -> None:
        self.results = results
        self._bootstraps = {episodes: Bootstrap(episodes) for episodes in {len(r.gain) for r in results.values()}}

    def seeds(self, name: str) -> list[Result]:
        """A study's result, and those of its other training seeds."""
        return [result for key, result in self.results.items() if key == name or key.startswith(f"{name}.seed")]

    def draws(self, name: str, figure: str = "gain_converged", slots: slice = slice(None)) -> Draws:
        """The bootstrap of a figure, over episodes and training seeds."""
        runs = [result.per_slot(figure)[:, slots] for result in self.seeds(name)]
        return self._bootstraps[len(runs[0])](runs)

    def mean(self, name: str, figure: str = "gain_converged") -> float:
        """A figure, averaged over the training seeds."""
        return float(np.array([result.mean(figure) for result in self.seeds(name)]).mean())

    def at_power(self, name: str, dbm: int) -> str:
        """The name of an agent's study at a transmit power."""
        return name if dbm == 15 else f"{name}.{dbm}dBm"

    @cached_property
    def board(self) -> Board:
        """The default leaderboard on the full number of episodes."""
        rows = []
        for name, study in studies.studies().items():
            if studies.group_of(name) == "default" and "." not in name:
                if study.needs_training:
                    rows.append(Row(self.seeds(name), recorded=True))
                else:
                    rows.append(Row([self.results[name]], study.env.get("probe_codebook", "")))
        return rank(rows)

    def tables(self) -> dict[str, Lines]:
        """Every table by its name."""
        makers: list[Callable[[], Lines]] = [
            self.calibration, self.replication, self.claims, self.recipes, self.by_recipe, self.refinement,
            self.fine_tuned, self.trackers, self.margins, self.access, self.generalisation,
        ]  # fmt: skip
        return {maker.__name__: maker() for maker in makers}

    def calibration(self) -> Lines:
        powers = (10, 15, 20, 25)
        return [
            ["power-ratio", *(f"{dbm} dBm" for dbm in powers)],
            ["ours", *(f"{self.mean(self.at_power('power-ratio', dbm)):.3f}" for dbm in powers)],
            ["Ma et al.", *(f"{published_gain('power-ratio', dbm):.3f}" for dbm in powers)],
        ]

    def replication(self) -> Lines:
        lines = [["agent", "seeds", "G_N in slots 6 to 10", "Ma et al.", "difference"]]
        for name in (*studies.BASELINES, "sampled-dnn", "cnn", "cnn-lstm", "ca-lstm", *studies.ADAPTIVE):
            ours, theirs = self.draws(name).interval(), published_gain(name)
            against = ["", ""] if theirs is None else [f"{theirs:.3f}", f"{ours.mean - theirs:+.3f}"]
            lines.append(
                [name, str(len(self.seeds(name))) * bool(self.results[name].facts["training"]), f"{ours:.3f}", *against]
            )
        return lines

    def claims(self) -> Lines:
        def verdict(holds: bool, fails: bool) -> str:
            return "holds" if holds else "does not hold" if fails else "not shown"

        def ahead(
            claim: str, first: str, second: str, figure: str = "gain_converged", slots: slice = slice(None)
        ) -> list[str]:
            gap = (self.draws(first, figure, slots) - self.draws(second, figure, slots)).interval()
            return [claim, f"{first} - {second}", f"{gap:+.3f}", verdict(gap.low > 0, gap.high < 0)]

        lines = [["claim", "comparison", "paired difference in G_N", "verdict"]]
        lines.append(ahead("attention is ahead after convergence", "ca-lstm", "cnn-lstm"))
        lines += [
            ahead(f"ahead in slot {slot + 1}", "ca-lstm", "cnn-lstm", "gain", slice(slot, slot + 1))
            for slot in range(10)
        ]
        lines.append(ahead("ahead of the CNN in slot 1", "ca-lstm", "cnn", "gain", slice(1)))
        lines.append(ahead("the CNN beats the CNN-LSTM in slot 1", "cnn", "cnn-lstm", "gain", slice(1)))
        for plain, attentive in zip(studies.ADAPTIVE[::2], studies.ADAPTIVE[1::2], strict=True):
            base, gap = self.mean(plain), (self.draws(attentive) - self.draws(plain)).interval()
            figure = f"{gap:+.3f}, or {gap.mean / base:+.1%}"
            outcome = verdict(gap.low > 0 and gap.mean >= 0.03 * base, gap.high < 0.03 * base)
            lines.append(["3 to 4% ahead with K = 7", f"{attentive} - {plain}", figure, outcome])
        gap = (self.draws("ca-lstm-enhanced-onc") - self.draws("cnn-lstm")).interval()
        outcome = verdict(gap.low > -CLOSE, gap.high < -CLOSE)
        lines.append(
            [f"7 beams come close (within {CLOSE}) to 16", "ca-lstm-enhanced-onc - cnn-lstm", f"{gap:+.3f}", outcome]
        )
        for rule in ("onc", "mpc"):
            lines.append(ahead("enhanced beats adaptive", f"ca-lstm-enhanced-{rule}", f"ca-lstm-adaptive-{rule}"))
        return lines

    def recipes(self) -> Lines:
        paper = self.results["cnn-lstm.paper"].facts["training"]["seconds"]
        lines = [["cnn-lstm", "G_N in slots 6 to 10", "against the paper's recipe", "seconds", "share of the time"]]
        for variant, recipe in RECIPES.items():
            name = f"cnn-lstm{variant}"
            seconds = np.mean([result.facts["training"]["seconds"] for result in self.seeds(name)])
            gap = "" if variant == ".paper" else f"{(self.draws(name) - self.draws('cnn-lstm.paper')).interval():+.3f}"
            lines.append(
                [recipe, f"{self.draws(name).interval():.3f}", gap, f"{seconds:,.0f}", f"{seconds / paper:.0%}"]
            )
        return lines

    def by_recipe(self) -> Lines:
        lines = [["agent", "Ma et al.", RECIPES[".paper"], RECIPES[""]]]
        for name in studies.PUBLISHED:
            theirs, ours = published_gain(name) or 0, (self.mean(f"{name}.paper"), self.mean(name))
            lines.append([name, f"{theirs:.3f}", *(f"{gain:.3f} ({gain - theirs:+.3f})" for gain in ours)])
        return lines

    def _gain_and_cost(self, title: str, names: dict[str, str]) -> Lines:
        lines = [[title, "G_N in slots 6 to 10", "probes there", "reward"]]
        for label, name in names.items():
            figures = f"{self.mean(name, 'probes_converged'):.1f}", f"{self.mean(name, 'reward'):.3f}"
            lines.append([label, f"{self.draws(name).interval():.3f}", *figures])
        return lines

    def refinement(self) -> Lines:
        return self._gain_and_cost("ca-lstm", {f"--top_k={k}": f"ca-lstm.top{k}" for k in studies.TOP_K})

    def fine_tuned(self) -> Lines:
        names = {f"ca-lstm at {dbm} dBm": f"ca-lstm.{dbm}dBm" for dbm in studies.OTHER_POWERS}
        names |= {f"ca-lstm-enhanced-onc, K = {k}": f"ca-lstm-enhanced-onc.K{k}" for k in studies.OTHER_BUDGETS}
        return self._gain_and_cost("fine-tuned from the default's weights", names)

    def trackers(self) -> Lines:
        names: dict[str, str] = {}
        for name, budgets in studies.TRACKER_BUDGETS.items():
            label = name.replace("tracker-wide", "tracker (wide)")
            names |= {f"{label}, --budget {k}": f"{name}.K{k}" for k in budgets} | {f"{label}, no budget": name}
        return self._gain_and_cost("tracker", names)

    def margins(self) -> Lines:
        fixed = [f"neural-tracker-wide.K{k}" for k in studies.TRACKER_BUDGETS["neural-tracker-wide"]]
        pairs = [
            (tracker, paper)
            for tracker in ("neural-tracker", "neural-tracker-wide")
            for paper in ("ca-lstm", "brnn-lstm-wide", "brnn-lstm")
        ]
        pairs.append(("ppo-budget", max(fixed, key=lambda name: self.mean(name, "reward"))))
        lines = [["agent", "against", "paired difference in reward"]]
        for pair in pairs:
            gap = (self.draws(pair[0], "reward") - self.draws(pair[1], "reward")).interval()
            lines.append(
                [*(name.replace("-wide", " (wide)").replace(".K", ", --budget ") for name in pair), f"{gap:+.4f}"]
            )
        return lines

    def access(self) -> Lines:
        header = [
            "agent",
            "access ms",
            "against hold",
            "95th percentile",
            "first try",
            "energy uJ",
            "loss dB",
            "against hold",
        ]
        lines = [header]
        for name in (
            *(f"{name}-access" for name in studies.ACCESS_SEARCHES),
            "brnn-lstm-access",
            "brnn-lstm-access.classification",
        ):
            figures = self.results[name].summary()
            time, loss = (
                ""
                if name == "hold-access"
                else f"{(self.draws(name, key) - self.draws('hold-access', key)).interval():+.2f}"
                for key in ("access_time_ms", "loss_db")
            )
            lines.append([
                name.replace("-access", "").replace(".", ", "), f"{figures['access_time_ms']:.2f}", time,
                f"{figures['access_time_p95_ms']:.1f}", f"{figures['first_try']:.0%}", f"{figures['energy_uj']:,.0f}",
                f"{figures['loss_db']:.2f}", loss,
            ])  # fmt: skip
        return lines

    def generalisation(self) -> Lines:
        lines = [["agent", "trained on", *SCENARIOS]]
        for name in (*studies.TRAVELLERS, *(f"neural-tracker.{scenario}" for scenario in list(SCENARIOS)[1:])):
            agent, _, tuned = name.partition(".")
            origin = f"default, then {tuned}" if tuned else "nothing" if agent.startswith("bayes") else "default"
            rewards = (f"{self.mean(f'{name}.on-{scenario}', 'reward'):.3f}" for scenario in SCENARIOS)
            lines.append([agent.replace("-wide", " (wide)"), origin, *rewards])
        return lines
