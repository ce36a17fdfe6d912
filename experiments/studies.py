"""Every result that the figures and the docs' tables are made from, and how to make it again."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from tqdm import tqdm

from beam_align.experiments.evaluation import evaluate
from beam_align.experiments.registry import enter
from beam_align.experiments.results import RECORDED, Result, load_result
from beam_align.experiments.run_folder import RESULT_FILE
from beam_align.experiments.training import Plan, train
from beam_env import ACCESS, ALIGN, SCENARIOS

BASELINES = ("power-ratio", "posterior-matching", "matched-filter")
ADAPTIVE = [
    f"{front}-lstm-{scheme}-{rule}"
    for scheme in ("adaptive", "enhanced")
    for rule in ("onc", "mpc")
    for front in ("cnn", "ca")
]
PUBLISHED = ("sampled-dnn", "cnn", "cnn-lstm", *ADAPTIVE[::2])  # the networks that Ma et al. have figures for
THREE_SEEDS = ("cnn-lstm", "ca-lstm", "cnn-lstm-enhanced-onc", "ca-lstm-enhanced-onc")
OTHER_POWERS = (10, 20, 25)
OTHER_BUDGETS = (3, 5, 9)
TOP_K = (2, 3, 4)
TRACKER_BUDGETS = {
    "bayes-tracker": (3, 4),
    "neural-tracker": (3, 4),
    "bayes-wide": (6, 16),
    "neural-tracker-wide": (4, 5, 6, 7, 16),
}
ACCESS_SEARCHES = ("exhaustive", "two-level", "hooke-jeeves", "neighbour-search", "hold")
TRAVELLERS = ("bayes-tracker", "neural-tracker", "brnn-lstm", "neural-tracker-wide", "ppo", "ca-lstm")
FINE_TUNING = {"steps": 400, "lr": 0.003}
SHORT_STEPS = 350  # with these, the fast recipe takes cnn-lstm to where the paper's recipe ends
SCENARIO_EPISODES = 1_024

# The shipped weights, and how they were trained.
SHIPPED_PLANS = {
    "ca-lstm": Plan("ca-lstm"),
    "ca-lstm-enhanced-onc": Plan("ca-lstm-enhanced-onc"),
    "neural-tracker": Plan("neural-tracker", options={"steps": 6_000}),
    "neural-tracker-wide": Plan("neural-tracker", env={"probe_codebook": "wide"}, options={"steps": 6_000}),
    "ppo": Plan("ppo"),
    "ppo-budget": Plan("ppo-budget"),
    "brnn-lstm": Plan("brnn-lstm"),
    "brnn-lstm-wide": Plan("brnn-lstm", env={"probe_codebook": "wide"}),
    "brnn-lstm-access": Plan("brnn-lstm", ACCESS),
}


@dataclass(frozen=True)
class Study:
    """One result: an agent, the training that it needs if any, and how it is played."""

    agent: str
    weights: str | None = None  # the name of its training in `trainings()`
    env_id: str = ALIGN
    env: dict[str, Any] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)
    episodes: int | None = None

    @property
    def needs_training(self) -> bool:
        """Whether it plays with weights that do not ship."""
        return self.weights not in (None, *SHIPPED_PLANS)


def trainings() -> dict[str, Plan]:
    """Every training by its name. One that fine-tunes another comes after it, and names it in `init_from`."""
    plans = SHIPPED_PLANS | {
        name: Plan(name) for name in ("sampled-dnn", "cnn", "cnn-lstm", *ADAPTIVE, "recurrent-ppo", "dqn")
    }
    plans |= {f"{name}.seed{seed}": Plan(name, seed=seed) for name in THREE_SEEDS for seed in (1, 2)}
    plans |= {f"{name}.paper": Plan(name, options={"recipe": "paper"}) for name in PUBLISHED}
    plans["cnn-lstm.short"] = Plan("cnn-lstm", options={"steps": SHORT_STEPS})
    plans["brnn-lstm-access.classification"] = Plan("brnn-lstm", ACCESS, options={"head": "classification"})
    for dbm in OTHER_POWERS:
        plans[f"ca-lstm.{dbm}dBm"] = Plan("ca-lstm", ALIGN, {"tx_power_dbm": dbm}, FINE_TUNING, init_from="ca-lstm")
    for budget in OTHER_BUDGETS:
        name = "ca-lstm-enhanced-onc"
        plans[f"{name}.K{budget}"] = Plan(name, options=FINE_TUNING | {"budget": budget}, init_from=name)
    for scenario in list(SCENARIOS)[1:]:
        name = "neural-tracker"
        plans[f"{name}.{scenario}"] = Plan(name, ALIGN, {"scenario": scenario}, FINE_TUNING, init_from=name)
    return plans


def studies() -> dict[str, Study]:
    """Every result by its name. A name without a dot, or with a seed after it, is a row of the leaderboard."""
    untrained = (
        "oracle",
        "random",
        "exhaustive",
        "two-level",
        *BASELINES,
        "hold",
        "neighbour-search",
        "bayes-wide",
        "bayes-tracker",
    )
    found = {name: Study(name) for name in untrained}
    found |= {
        name: Study(plan.agent, name, plan.env_id, plan.env)
        for name, plan in trainings().items()
        if "scenario" not in plan.env
    }
    found |= {f"{name}-access": Study(name, env_id=ACCESS) for name in ACCESS_SEARCHES}
    found |= {f"{name}.{dbm}dBm": Study(name, env={"tx_power_dbm": dbm}) for name in BASELINES for dbm in OTHER_POWERS}
    found |= {f"ca-lstm.top{k}": replace(found["ca-lstm"], options={"top_k": k}) for k in TOP_K}
    for name, budgets in TRACKER_BUDGETS.items():
        found |= {f"{name}.K{budget}": replace(found[name], options={"budget": budget}) for budget in budgets}
    tuned = {name: Study(plan.agent, name) for name, plan in trainings().items() if "scenario" in plan.env}
    for name, study in ({name: found[name] for name in TRAVELLERS} | tuned).items():
        for scenario in SCENARIOS:
            found[f"{name}.on-{scenario}"] = replace(
                study, env=study.env | {"scenario": scenario}, episodes=SCENARIO_EPISODES
            )
    return found


def group_of(name: str) -> str:
    """The folder of a recorded result: `default` for the rows of the default leaderboard."""
    return "default" if "-access" not in name and name.partition(".")[2] in ("", "seed1", "seed2") else "studies"


def obtain(out: Path, replay: bool, retrain: bool) -> Iterator[tuple[str, Result]]:
    """Each study's result: the recorded one, or one that is played now and stored in out/results."""
    runs = out / "runs"
    for name, plan in trainings().items() if retrain else ():
        if not (runs / name / RESULT_FILE).exists():
            train(replace(plan, init_from=plan.init_from and str(runs / plan.init_from)), runs / name)
    for name, study in tqdm(studies().items(), "results", leave=False, delay=1, disable=None):
        if retrain or (replay and not study.needs_training):
            checkpoint = runs / study.weights if retrain and study.weights else None
            result = evaluate(enter(study.agent, checkpoint, study.env_id, study.env, study.options), study.episodes)
            (folder := out / "results" / group_of(name) / name).mkdir(parents=True, exist_ok=True)
            result.save(folder)
            yield name, result
        else:
            yield name, load_result(RECORDED / group_of(name) / name)
