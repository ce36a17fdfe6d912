"""Every result that the plots and the manual's tables are made from, and how to make it again."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Any

from tqdm import tqdm

from beam_align.experiments.boards import recorded
from beam_align.experiments.records import source_checksum
from beam_align.experiments.runs.loading import load_agent
from beam_align.experiments.runs.run_folder import PLAN_FILE, RESULT_FILE, changes
from beam_align.experiments.scoring.evaluation import score
from beam_align.experiments.scoring.results import Result, load_result
from beam_align.experiments.training import Plan, prepare, train
from beam_env import ACCESS, ALIGN, ALIGN_3GPP

BASELINES = ("power-ratio", "posterior-matching", "matched-filter")
SEARCHES = ("oracle", "random", "exhaustive", "two-level", "hold", "neighbour-search", "strongest", "ucb", "thompson")
_VARIANTS = ("adaptive-onc", "adaptive-mpc", "enhanced-onc", "enhanced-mpc")
ADAPTIVE = [f"{network}-{variant}" for variant in _VARIANTS for network in ("cnn-lstm", "ca-lstm")]
PUBLISHED = ("sampled-dnn", "cnn", "cnn-lstm", *ADAPTIVE[::2])  # the networks that Ma et al. have results for
ATTENTION = {16: ("cnn-lstm", "ca-lstm"), 7: ("cnn-lstm-adaptive-onc", "ca-lstm-adaptive-onc")}  # without and with
RSRP = ("rsrp-interpolation", "rsrp-mlp", "rsrp-tracker")
OTHER_POWERS = (10, 20, 25)
OTHER_BUDGETS = (3, 5, 9)
TOP_K = (2, 3, 4)
GRIDS = (64, 128)  # of posterior-matching, besides its default of 256
TRACKER_BUDGETS = {
    "bayes-tracker": (2, 3, 4, 8),
    "neural-tracker": (2, 3, 4, 8),
    "bayes-wide": (6, 16),
    "neural-tracker-wide": (4, 5, 6, 7, 16),
}
TRACKER_DELAYS = (1, 2, 3, 8)
ACCESS_SEARCHES = ("exhaustive", "two-level", "hooke-jeeves", "neighbour-search", "hold", "bayes-tracker")
SCENARIOS = ("default", "pedestrian", "vehicular", "low-power", "blockage", "rsrp")
ARRAYS = (32, 48, 128, 256)
# The agents whose shipped weights are played in the other scenarios. The first two also play on the other arrays.
TRANSFER = ("bayes-tracker", "neural-tracker", "learned-probes", "brnn-lstm", "neural-tracker-wide", "ppo", "ca-lstm")
WINDOWS: dict[str, Any] = {"observe_slots": 5, "predict_slots": 5}
IN_WINDOWS = ("bayes-tracker", "neural-tracker", "ekf", "learned-probes", "ca-lstm", "exhaustive")
STANDING: dict[str, Any] = {"speed_mps": 0, "slots": 100}
ON_STANDING = ("ucb", "thompson", "bayes-tracker", "neural-tracker")
CASES = ("bm-case1", "bm-case1-8", "bm-case2")
ON_SET_B = ("oracle", "strongest", "matched-filter", *RSRP)
DELAYS = (1, 2, 4, 8)
CASE_1_EPISODES = 16_384
# The kinds of report in dense-urban-case1, by their labels.
REPORTS: dict[str, dict[str, Any]] = {
    **{f"steps of {step} dB": {"rsrp_step_db": step} for step in (1, 2, 4)},
    **{f"an error of {error} dB": {"rsrp_error_db": error} for error in (1, 2, 4)},
    **{f"the {beams} strongest": {"report_beams": beams} for beams in (8, 4, 2)},
}
TURNING: dict[str, Any] = {"scenario": "dense-urban", "beam_pairs": True, "ue_rotation_dps": 50}
ON_PAIRS = ("exhaustive", "two-stage", "two-level", "hold", "neighbour-search", "ucb", "thompson", "rsrp-tracker")
BUDGETS_3GPP = (4, 8)
FINE_TUNING = {"steps": 400, "lr": 0.003}
SHORT_STEPS = 350  # with these, the fast recipe takes cnn-lstm to where the paper's recipe ends
SCENARIO_EPISODES = 1_024
BEFORE_POOLING = {"attention": "before-pooling"}

# The shipped weights by the names of their files, and how they were trained.
SHIPPED_PLANS = {
    "ca-lstm": Plan("ca-lstm"),
    "ca-lstm-enhanced-onc": Plan("ca-lstm-enhanced-onc"),
    "neural-tracker": Plan("neural-tracker", options={"steps": 10_000, "lr": 0.004, "varied": True}),
    "neural-tracker-wide": Plan("neural-tracker", env={"probe_codebook": "wide"}, options={"steps": 6_000}),
    "learned-probes": Plan("learned-probes"),
    "ppo": Plan("ppo"),
    "ppo-budget": Plan("ppo-budget"),
    "brnn-lstm": Plan("brnn-lstm"),
    "brnn-lstm-wide": Plan("brnn-lstm", env={"probe_codebook": "wide"}),
    "brnn-lstm-access": Plan("brnn-lstm", ACCESS),
    "rsrp-interpolation": Plan("rsrp-interpolation", ALIGN_3GPP),
    "rsrp-mlp": Plan("rsrp-mlp", ALIGN_3GPP, options={"varied": True, "steps": 20_000}),
    "rsrp-tracker": Plan("rsrp-tracker", ALIGN_3GPP, options={"varied": True, "steps": 12_000}),
    "rsrp-tracker-pairs": Plan(
        "rsrp-tracker",
        ALIGN_3GPP,
        {"scenario": "dense-urban", "beam_pairs": True},
        {"varied": True, "batch_size": 32, "steps": 2_000},
    ),
    "position-mlp": Plan("position-mlp", env={"context": True}),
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
    row: str | None = None  # its label on the leaderboard of its id, if it has a row there
    seed_of: str | None = None  # the study of which this is another training seed

    @property
    def needs_training(self) -> bool:
        """Whether it plays with weights that do not ship."""
        return self.weights not in (None, *SHIPPED_PLANS)

    def but(self, episodes: int | None = None, options: dict[str, Any] | None = None, **env: Any) -> Study:
        """The same agent and weights in other settings, off the leaderboard."""
        return replace(self, env=self.env | env, options=self.options | (options or {}), episodes=episodes, row=None)


def _trained() -> Iterator[tuple[str, str, Plan, str | None, str | None]]:
    """For each training: its study's name, its own name, its plan, its row's label, and the study that it repeats."""
    for name, plan in SHIPPED_PLANS.items():
        label: str | None = f"{plan.agent} (wide)" if "probe_codebook" in plan.env else plan.agent
        if plan.env.keys() & {"context", "scenario"}:  # all rows of a board share those settings
            label = None
        yield f"{name}-3gpp" if plan.env_id == ALIGN_3GPP else name, name, plan, label, None
    rows = {name: Plan(name) for name in (*PUBLISHED, *ADAPTIVE, "recurrent-ppo", "dqn") if name not in SHIPPED_PLANS}
    rows |= {f"{name}-3gpp": Plan(name, ALIGN_3GPP) for name in ("cnn-lstm", "ca-lstm", "brnn-lstm", "learned-probes")}
    rows["ppo-3gpp"] = Plan("ppo", ALIGN_3GPP, options={"steps": 3_000_000})
    rows |= {f"{name}-cost": Plan(name) for name in RSRP[1:]}
    others = {
        f"{name}.paper": Plan(name, options={"recipe": "paper"})
        for name in (*PUBLISHED, *(pair[1] for pair in ATTENTION.values()))
    }
    for _, name in ATTENTION.values():
        others[f"{name}.before"] = Plan(name, options=BEFORE_POOLING)
        others[f"{name}.before.paper"] = Plan(name, options=BEFORE_POOLING | {"recipe": "paper"})
    others["cnn-lstm.short"] = Plan("cnn-lstm", options={"steps": SHORT_STEPS})
    others["brnn-lstm-access.classification"] = Plan("brnn-lstm", ACCESS, options={"head": "classification"})
    others["brnn-lstm-access.last"] = Plan("brnn-lstm", ACCESS, options={"readout": "last-position"})
    others["learned-probes.power"] = Plan("learned-probes", env={"measurement": "power"})
    others |= {f"learned-probes.K{budget}": Plan("learned-probes", options={"budget": budget}) for budget in (4, 8)}
    others |= {f"{name}-3gpp.set-b": Plan(name, ALIGN_3GPP, {"probe_codebook": "narrow"}) for name in ATTENTION[16]}
    for dbm in OTHER_POWERS:
        others[f"ca-lstm.{dbm}dBm"] = Plan("ca-lstm", ALIGN, {"tx_power_dbm": dbm}, FINE_TUNING, init_from="ca-lstm")
    name = "ca-lstm-enhanced-onc"
    for budget in OTHER_BUDGETS:
        others[f"{name}.K{budget}"] = Plan(name, options=FINE_TUNING | {"budget": budget}, init_from=name)
    yield from ((name, name, plan, plan.agent, None) for name, plan in rows.items())
    yield from ((name, name, plan, None, None) for name, plan in others.items())
    plans = {**SHIPPED_PLANS, **rows, **others}
    pairs = [name for pair in ATTENTION.values() for name in (*pair, f"{pair[1]}.before")]
    for name, seed in product((*pairs, *ADAPTIVE[4:6]), (1, 2)):
        repeat = f"{name}.seed{seed}"
        yield repeat, repeat, replace(plans[name], seed=seed), name if name in rows else None, name


def trainings() -> dict[str, Plan]:
    """Every training by its name. One that fine-tunes another comes after it, and names it in `init_from`."""
    return {name: plan for _, name, plan, _, _ in _trained()}


def studies() -> dict[str, Study]:
    """Every result by its name."""
    found = {
        name: Study(name, row=name) for name in (*SEARCHES, *BASELINES, "ekf", "bayes-wide", "bayes-tracker", RSRP[0])
    }
    found |= {f"{name}-3gpp": Study(name, None, ALIGN_3GPP, row=name) for name in (*SEARCHES, "matched-filter")}
    found |= {f"{name}-access": Study(name, None, ACCESS, row=name) for name in ACCESS_SEARCHES}
    for study, name, plan, row, first in _trained():
        found[study] = Study(plan.agent, name, plan.env_id, plan.env, row=row, seed_of=first)
    found |= {f"{name}.{dbm}dBm": found[name].but(tx_power_dbm=dbm) for name in BASELINES for dbm in OTHER_POWERS}
    found |= {f"ca-lstm.top{k}": found["ca-lstm"].but(options={"top_k": k}) for k in TOP_K}
    found |= {f"posterior-matching.grid{n}": found["posterior-matching"].but(options={"grid": n}) for n in GRIDS}
    found["posterior-matching.plain"] = found["posterior-matching"].but(options={"grid": GRIDS[0], "clutter": 0})
    found["learned-probes.bits2"] = found["learned-probes"].but(phase_bits=2)
    budgets_3gpp = dict.fromkeys(("rsrp-tracker-3gpp", "neighbour-search-3gpp"), BUDGETS_3GPP)
    for name, budgets in (TRACKER_BUDGETS | budgets_3gpp).items():
        found |= {f"{name}.K{budget}": found[name].but(options={"budget": budget}) for budget in budgets}
    for name in TRANSFER:
        found |= {f"{name}.on-{one}": found[name].but(SCENARIO_EPISODES, scenario=one) for one in SCENARIOS}
    for name in TRANSFER[:2]:
        found |= {f"{name}.on-{m}": found[name].but(SCENARIO_EPISODES, antennas=m, narrow_beams=m) for m in ARRAYS}
        found |= {f"{name}.delay{delay}": found[name].but(delay_slots=delay) for delay in TRACKER_DELAYS}
    found |= {f"{name}.windows": found[name].but(**WINDOWS) for name in IN_WINDOWS}
    found |= {f"{name}.standing": found[name].but(SCENARIO_EPISODES, {"budget": 1}, **STANDING) for name in ON_STANDING}
    found["neighbour-search.K4"] = found["neighbour-search"].but(options={"budget": 4})
    found |= {f"{name}.{case}": found[f"{name}-3gpp"].but(scenario=case) for name in ON_SET_B for case in CASES}
    for delay in DELAYS:
        found[f"exhaustive.delay{delay}"] = found["exhaustive-3gpp"].but(delay_slots=delay)
        found[f"rsrp-tracker.delay{delay}"] = found["rsrp-tracker-3gpp"].but(delay_slots=delay, fixed_probes=True)
    return found | _dense_urban(found)


def _dense_urban(known: dict[str, Study]) -> dict[str, Study]:
    """The studies of the dense urban scenarios."""
    found = {"rsrp-tracker-pairs-3gpp": known["rsrp-tracker-pairs-3gpp"].but(SCENARIO_EPISODES, **TURNING)}
    for name in ON_PAIRS[:-1]:
        found[f"{name}.pairs"] = Study(name, None, ALIGN_3GPP, TURNING, episodes=SCENARIO_EPISODES)
    for name in ON_SET_B[1:]:
        found[f"{name}.dense1"] = known[f"{name}-3gpp"].but(CASE_1_EPISODES, scenario="dense-urban-case1")
    for label, report in REPORTS.items():
        found[f"rsrp-mlp.{label}"] = found["rsrp-mlp.dense1"].but(CASE_1_EPISODES, measurement="rsrp", **report)
    return found | {f"{name}.dense2": known[f"{name}-3gpp"].but(scenario="dense-urban-case2") for name in RSRP[1:]}


def retrain(runs: Path) -> tuple[dict[str, Path], list[str]]:
    """Run every training. Returns the run folders, and the names of the finished runs that could be reused."""
    folders, reused = dict[str, Path](), []
    for name, plan in trainings().items():
        plan = replace(plan, init_from=plan.init_from and str(folders[plan.init_from]))
        record, folder = prepare(plan).record, runs / name
        if (folder / PLAN_FILE).exists() and not _contains_run(folder, record):  # never overwrite another run
            folder = runs / f"{name}-{source_checksum()}"
        if (folder / RESULT_FILE).exists() and _contains_run(folder, record):
            reused.append(name)
        else:
            train(plan, folder)
        folders[name] = folder
    return folders, reused


def _contains_run(folder: Path, record: dict[str, Any]) -> bool:
    """Whether a folder holds this run: unfinished, or finished by this code."""
    if changes(folder, record):
        return False
    finished = (folder / RESULT_FILE).exists()
    return not finished or load_result(folder).facts["training"].get("source") == source_checksum()


def play(study: Study, checkpoint: Path | None = None) -> Result:
    """A study's result, with the shipped weights unless a checkpoint is given."""
    return score(load_agent(study.agent, checkpoint, study.env_id, study.env, study.options), study.episodes)


def obtain(replay: bool, folders: dict[str, Path]) -> dict[str, Result]:
    """Each study's result: played with the weights in `folders`, played again if it can be, or the recorded one."""
    results = {}
    for name, study in tqdm(studies().items(), "results", leave=False, delay=1, disable=None):
        play_now = folders or (replay and not study.needs_training)
        results[name] = play(study, folders.get(study.weights or "")) if play_now else recorded.load(name)
    return results


def pack(results: dict[str, Result], path: Path) -> None:
    """Write the results as a file that can take the place of the one that ships."""
    recorded.pack(results, [name for name, study in studies().items() if study.row and study.needs_training], path)
