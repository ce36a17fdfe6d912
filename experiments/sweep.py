"""Running a sweep with no server: each trial is the command line, in a process and a folder of its own."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numba
from filelock import FileLock
from tqdm import tqdm

from beam_align.agents.files import write_whole
from beam_align.experiments import training
from beam_align.experiments.arguments import parse
from beam_align.experiments.evaluation import choose_episodes
from beam_align.experiments.registry import agent_class, enter, is_trainable
from beam_align.experiments.results import ACCESS_FIGURES, load_result
from beam_align.experiments.run_folder import LOCK_FILE, RESULT_FILE, claim
from beam_align.experiments.sweep_file import Sweep, read_sweep
from beam_align.experiments.tables import text_table
from beam_env import ACCESS, ALIGN, InputError

FORMAT = 1
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"), "1")


class Trial(NamedTuple):
    """One point of a sweep."""

    parameters: dict[str, Any]
    words: list[str]
    folder: Path


def run_trial(trial: Trial) -> None:
    """Run a trial to its end. Its output goes to a log beside its folder."""
    with FileLock(trial.folder / LOCK_FILE):  # a trial of a killed sweep may still be running
        if (trial.folder / RESULT_FILE).exists():
            return
    command = [sys.executable, "-P", "-m", "beam_align.experiments.run", *trial.words, f"--out={trial.folder}"]
    with trial.folder.with_suffix(".log").open("w") as log:
        subprocess.run(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=os.environ | _ONE_THREAD)


def _checked_words(sweep: Sweep, parameters: dict[str, Any]) -> list[str]:
    """The arguments of one trial. Whatever would make it fail at its start is refused here."""
    flags = [f"--{name}={value}" for name, value in parameters.items()]
    words = [*(sweep.command or ["train"]), *flags]
    try:
        if {"-h", "--help"} & set(words):
            raise InputError("a trial cannot be --help")
        args = parse(words)
        if not sweep.command and not is_trainable(agent_class(args.agent, args.env_id or ALIGN)):
            args = parse(words := ["evaluate", *flags])
        if args.out or args.overwrite:
            raise InputError("the sweep chooses each trial's folder, so a trial takes neither out nor overwrite")
        if args.command == "train":
            entrant, _ = training.prepare(training.Plan.from_arguments(args), args.episodes)
        else:
            entrant, words = (
                enter(args.agent, args.checkpoint, args.env_id, args.env, args.options),
                [*words, "--validate"],
            )
            choose_episodes(entrant, entrant.settings, args.episodes, args.seed)
        if sweep.metric in ACCESS_FIGURES and entrant.settings.env_id != ACCESS:
            raise InputError(f"the metric {sweep.metric} exists only in {ACCESS}")
    except InputError as error:
        raise InputError(f"the trial `{shlex.join(words)}` cannot run: {error}") from None
    return words


def _run_locally(trials: list[Trial], jobs: int) -> None:
    pool = ThreadPoolExecutor(jobs)
    try:
        for _ in tqdm(pool.map(run_trial, trials), "sweep", len(trials), unit=" trials", disable=None):
            pass
    finally:
        pool.shutdown(cancel_futures=True)


def _run_on_slurm(trials: list[Trial], folder: Path, args: Namespace) -> None:
    import submitit

    executor = submitit.SlurmExecutor(folder / "slurm")
    partition = {"partition": args.slurm} if args.slurm else {}
    executor.update_parameters(
        job_name="beam-align", time=args.minutes, cpus_per_task=1, array_parallelism=args.jobs or 256, **partition
    )
    try:
        jobs = executor.map_array(run_trial, trials)
    except submitit.core.utils.FailedJobError as error:
        raise InputError(f"Slurm refused the trials: {error}") from None
    try:
        for _ in tqdm(submitit.helpers.as_completed(jobs, poll_frequency=2), "sweep", len(jobs), disable=None):
            pass
    except KeyboardInterrupt:
        for job in jobs:
            job.cancel(check=False)
        raise


def run_sweep(args: Namespace) -> tuple[dict[str, Any], str]:
    """Run the trials that have no result yet, and choose the best on validation episodes."""
    sweep = read_sweep(Path(args.file), args.count, args.seed)
    folder = Path(args.out or Path("runs") / Path(args.file).stem).absolute()
    trials = [
        Trial(parameters, _checked_words(sweep, parameters), folder / f"trial-{number:04}")
        for number, parameters in enumerate(sweep.trials)
    ]
    if args.slurm is not None and not shutil.which("sbatch"):
        raise InputError("--slurm needs sbatch, which is not on the PATH")
    with claim(folder, {"trials": [trial.words for trial in trials]}):
        waiting = [
            trial._replace(words=[trial.words[0], f"--wandb={args.wandb}", *trial.words[1:]])
            for trial in trials
            if not (trial.folder / RESULT_FILE).exists()
        ]
        if waiting and args.slurm is not None:
            _run_on_slurm(waiting, folder, args)
        else:
            _run_locally(waiting, args.jobs or numba.config.NUMBA_NUM_THREADS)
        report = _report(sweep, trials)
        write_whole(folder / "sweep.json", json.dumps(report, indent=1, default=str) + "\n")
    if failed := [trial.folder.with_suffix(".log") for trial in trials if not (trial.folder / RESULT_FILE).exists()]:
        last = failed[0].read_text(errors="replace").strip().splitlines()[-1:] if failed[0].exists() else []
        raise ChildProcessError(
            f"{len(failed)} of {len(trials)} trials failed, and the others are in {folder / 'sweep.json'}. "
            f"The same command runs them again. {failed[0]} ends: {''.join(last).removeprefix('beam-align: error: ')}"
        )
    return json.loads(json.dumps(report, default=str)), _as_text(sweep, report)


def _report(sweep: Sweep, trials: list[Trial]) -> dict[str, Any]:
    rows: list[dict[str, Any]] = [
        {
            "folder": str(trial.folder),
            "parameters": trial.parameters,
            "validation": load_result(trial.folder, "validation").summary(),
            "test": load_result(trial.folder).summary(),
        }
        for trial in trials
        if (trial.folder / RESULT_FILE).exists()
    ]
    candidates = [row for row in rows if row["validation"].get(sweep.metric) is not None]
    best = (max if sweep.maximise else min)(candidates, key=lambda row: row["validation"][sweep.metric], default=None)
    return {"format": FORMAT, "metric": sweep.metric and f"validation/{sweep.metric}", "best": best, "trials": rows}


def _as_text(sweep: Sweep, report: dict[str, Any]) -> str:
    metric, names = sweep.metric or "reward", list(sweep.trials[0])
    figures = [
        ("validation", metric),
        *(("test", name) for name in dict.fromkeys((metric, "gain_converged", "probes"))),
    ]
    lines = [["trial", *names, *(f"{split} {name}" for split, name in figures), ""]]
    for row in report["trials"]:
        values = ["-" if row[split][name] is None else f"{row[split][name]:.3f}" for split, name in figures]
        chosen = "best on validation" * (row is report["best"])
        lines.append([Path(row["folder"]).name, *(str(row["parameters"][name]) for name in names), *values, chosen])
    return text_table(lines)
