"""Running a sweep with no server: each trial is the command line, in a process and a folder of its own."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numba
from filelock import FileLock
from tqdm import tqdm

from beam_align.experiments import migrations
from beam_align.experiments.records import without_folders
from beam_align.experiments.report.sheet import number
from beam_align.experiments.report.tables import text_table
from beam_align.experiments.runs.run_folder import LOCK_FILE, PLAN_FILE, RESULT_FILE, allowed_changes, changes, claim
from beam_align.experiments.scoring.results import load_result
from beam_align.experiments.sweeps.file import Sweep, read_sweep
from beam_env import TASKS, InputError
from beam_env.files import write_whole

FORMAT = 2
PROGRAM = (sys.executable, "-P", "-m", "beam_align.experiments.run")
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"), "1")
TrialCheck = Callable[[list[str]], tuple[list[str], dict[str, Any]]]  # arguments -> final arguments, and record


class Trial(NamedTuple):
    """One point of a sweep."""

    parameters: dict[str, Any]
    words: list[str]
    folder: Path
    record: dict[str, Any]
    old_defaults: Sequence[str] = ()  # flags that come before its own, if an older release began the sweep

    @property
    def finished(self) -> bool:
        """Whether it has its result."""
        return (self.folder / RESULT_FILE).exists()


class PlannedSweep(NamedTuple):
    """A sweep whose trials have all been checked."""

    sweep: Sweep
    folder: Path
    trials: list[Trial]


def run_trial(trial: Trial) -> None:
    """Run a trial to its end. Its output goes to a log beside its folder."""
    with FileLock(trial.folder / LOCK_FILE):  # a trial of a killed sweep may still be running
        if trial.finished:
            return
    command = [*PROGRAM, *trial.words, f"--out={trial.folder.absolute()}"]
    with trial.folder.with_suffix(".log").open("w") as log:
        subprocess.run(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=os.environ | _ONE_THREAD)


def plan_sweep(file: Path, out: str | None, count: int | None, seed: int, check: TrialCheck) -> PlannedSweep:
    """Read a sweep file, and check each of its trials."""
    sweep, folder, trials = read_sweep(file, count, seed), Path(out or Path("runs") / file.stem), []
    old_defaults = migrations.flags_to_resume(folder.glob(f"trial-*/{PLAN_FILE}"))
    for index, parameters in enumerate(sweep.trials):
        kept = {name: value for name, value in parameters.items() if not (sweep.bare_switches and value is False)}
        words = [*sweep.command, *(f"--{name}={value}" for name, value in kept.items())]
        try:
            words, record = check(words)
            flags = old_defaults if (words[0], record["agent"]) == ("train", "neural-tracker") else []
            if flags:
                _, record = check([words[0], *flags, *words[1:]])
            for env_id, task in TASKS.items():
                if sweep.metric in task.load().own_metrics and record["env_id"] != env_id:
                    raise InputError(f"the metric {sweep.metric} exists only in {env_id}")
        except InputError as error:
            raise InputError(f"the trial `{shlex.join(words)}` cannot run: {error}") from None
        trials.append(Trial(parameters, words, folder / f"trial-{index:04}", record, flags))
    return PlannedSweep(sweep, folder, trials)


def run_sweep(
    planned: PlannedSweep, jobs: int | None, wandb: str, slurm: str | None, minutes: int
) -> tuple[dict[str, Any], str]:
    """Run the trials that have no result yet, and choose the best on validation episodes."""
    sweep, folder, trials = planned
    for key in sweep.ignored:
        print(f"{key} is ignored: without a wandb server, every trial runs to its end", file=sys.stderr)
    if slurm is not None and not shutil.which("sbatch"):
        raise InputError("--slurm needs sbatch, which is not on the PATH")
    with claim(folder, {"trials": [trial.words for trial in trials]}):
        for trial in trials:
            was_started = (trial.folder / PLAN_FILE).exists()
            if was_started and (causes := changes(trial.folder, trial.record, allowed_changes(trial.folder))):
                changed = " and ".join(causes)
                raise InputError(f"{trial.folder} holds a trial with other {changed}; choose another --out")
        waiting = [
            trial._replace(words=[trial.words[0], f"--wandb={wandb}", *trial.old_defaults, *trial.words[1:]], record={})
            for trial in trials
            if not trial.finished
        ]
        started = [] if _target_reached(sweep, trials) else waiting
        if started and slurm is not None:
            from beam_align.experiments.sweeps.slurm import run_on_slurm

            absolute = [trial._replace(folder=trial.folder.absolute()) for trial in started]
            run_on_slurm(run_trial, absolute, folder.absolute(), slurm, jobs, minutes)
        elif started:
            started = _run_locally(sweep, started, jobs or numba.config.NUMBA_NUM_THREADS)
        report = _report(sweep, trials, lambda value: value)
        shareable = _report(sweep, trials, without_folders)
        write_whole(folder / "sweep.json", json.dumps(shareable, indent=1, default=str) + "\n")
    if failed := [trial.folder.with_suffix(".log") for trial in started if not trial.finished]:
        last = failed[0].read_text(errors="replace").strip().splitlines()[-1:] if failed[0].exists() else []
        raise ChildProcessError(
            f"{len(failed)} of {len(trials)} trials failed, and the others are in {folder / 'sweep.json'}. "
            f"The same command runs them again. {failed[0]} ends: {''.join(last).removeprefix('beam-align: error: ')}"
        )
    return json.loads(json.dumps(report, default=str)), _as_text(sweep, report)


def _target_reached(sweep: Sweep, trials: list[Trial]) -> bool:
    """Whether one of these trials has reached the sweep's target on the validation episodes."""
    if sweep.target is None:
        return False
    values = [load_result(trial.folder, "validation").metrics[str(sweep.metric)] for trial in trials if trial.finished]
    sign = 1 if sweep.maximise else -1
    return any(sign * value >= sign * sweep.target for value in values if value is not None)


def _run_locally(sweep: Sweep, trials: list[Trial], jobs: int) -> list[Trial]:
    """Run the trials until one reaches the target. Returns those that were started."""
    pool, reached = ThreadPoolExecutor(jobs), threading.Event()

    def run(trial: Trial) -> Trial | None:
        if reached.is_set():
            return None
        run_trial(trial)
        if _target_reached(sweep, [trial]):
            reached.set()
        return trial

    try:
        return list(filter(None, tqdm(pool.map(run, trials), "sweep", len(trials), unit=" trials", disable=None)))
    finally:
        pool.shutdown(cancel_futures=True)


def _report(sweep: Sweep, trials: list[Trial], shown: Callable[[Any], Any]) -> dict[str, Any]:
    rows: list[dict[str, Any]] = [
        {
            "folder": shown(str(trial.folder)),
            "parameters": shown(trial.parameters),
            "validation": load_result(trial.folder, "validation").metrics,
            "test": load_result(trial.folder).metrics,
        }
        for trial in trials
        if trial.finished
    ]
    candidates = [row for row in rows if row["validation"].get(sweep.metric) is not None]
    choose = max if sweep.maximise else min
    best = choose(candidates, key=lambda row: row["validation"][sweep.metric], default=None)
    return {"format": FORMAT, "metric": sweep.metric and f"validation/{sweep.metric}", "best": best, "trials": rows}


def _as_text(sweep: Sweep, report: dict[str, Any]) -> str:
    metric, names = sweep.metric or "reward", list(sweep.trials[0])
    test_metrics = dict.fromkeys((metric, "gain_converged", "probes"))
    columns = [("validation", metric), *(("test", name) for name in test_metrics)]
    lines = [["trial", *names, *(f"{split} {name}" for split, name in columns), ""]]
    for row in report["trials"]:
        values = [number(row[split][name], ".3f") for split, name in columns]
        chosen = "best on validation" if row is report["best"] else ""
        lines.append([Path(row["folder"]).name, *(str(row["parameters"][name]) for name in names), *values, chosen])
    return text_table(lines)
