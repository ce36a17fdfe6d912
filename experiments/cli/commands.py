"""What each command does with its arguments. Each shows its outcome before it waits for wandb."""

import sys
from argparse import Namespace
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from beam_align.experiments import training
from beam_align.experiments.boards.building import build_board
from beam_align.experiments.boards.config import BoardConfig, Entry
from beam_align.experiments.boards.ranking import check_plot
from beam_align.experiments.cli.arguments import parse
from beam_align.experiments.registry import spec_of
from beam_align.experiments.report import exports
from beam_align.experiments.report.tables import printable
from beam_align.experiments.runs.loaded_agent import LoadedAgent
from beam_align.experiments.runs.loading import load_agent
from beam_align.experiments.runs.wandb_log import WandbLog
from beam_align.experiments.scoring.evaluation import evaluation_plan, score_and_store
from beam_align.experiments.scoring.metrics import metric_named
from beam_align.experiments.scoring.results import Result, load_result
from beam_env import ALIGN, InputError, make_settings
from beam_env.sources.recorded import has_validation

Show = Callable[[Any, str], None]


def _config(args: Namespace) -> dict[str, Any]:
    """The arguments as wandb's config, with the names that they have in a sweep file."""
    named = {name: getattr(args, name, None) for name in ("agent", "env_id", "seed", "episodes", "checkpoint")}
    settings = {f"env.{name}": value for name, value in args.env.items()}
    flat = {**named, **args.options, **settings}
    return {name: value for name, value in flat.items() if value is not None and not isinstance(value, list)}


def _show_result(show: Show, result: Result) -> None:
    data = {**result.facts, "track": result.track, **result.metrics, "not_trained_for": result.not_trained_for}
    if result.validation:
        data["validation"] = result.validation.metrics
    if result.folder:
        data["out"] = str(result.folder)
    show(data, f"{result}\nstored in {result.folder}" if result.folder else str(result))


def _plan(args: Namespace) -> training.Plan:
    return training.Plan(args.agent, args.env_id or ALIGN, args.env, args.options, args.seed, args.init_from)


def _loaded_agent(args: Namespace) -> LoadedAgent:
    return load_agent(args.agent, args.checkpoint, args.env_id, args.env, args.options)


def train(args: Namespace, show: Show) -> None:
    """Train an agent into a run folder."""
    plan = _plan(args)
    out = Path(args.out) if args.out else training.new_folder(plan)
    if not args.out:
        print(f"training into {out}; pass that as --out to resume", file=sys.stderr)
    with WandbLog(args.wandb, "train", _config(args), out) as log:
        test, validation = training.train(plan, out, args.episodes, args.device, args.overwrite, log.training)
        result = replace(test, validation=validation)
        _show_result(show, result)
        log.result(result)


def evaluate(args: Namespace, show: Show) -> None:
    """Score one agent."""
    loaded, out = _loaded_agent(args), Path(args.out) if args.out else None
    result = score_and_store(loaded, args.episodes, args.seed, args.batch_size, args.validate, out, args.overwrite)
    _show_result(show, result)
    with WandbLog(args.wandb, "evaluate", _config(args), out) as log:
        log.result(result)


def leaderboard(args: Namespace, show: Show) -> None:
    """Rank agents, and export the board."""
    entries = [Entry(name) for name in args.agent] + [Entry(None, path) for path in args.checkpoint]
    entries += [Entry(result=load_result(folder)) for folder in args.runs]
    config = BoardConfig(entries, args.only, args.env_id or ALIGN, args.env, args.episodes, args.seed, args.budget)
    for name in args.columns or ():
        metric_named(name)
    check_plot(args.plot, None)
    for path in args.export:
        exports.check_target(Path(path), config.inputs(args.over))
    board = build_board(config, args.over, args.metric)
    for cause in board.left_out:
        print(f"left out: {printable(cause)}", file=sys.stderr)
    show(board.as_json(), exports.as_text(board.sheet(None, args.columns, args.name)))
    board.export(*args.export, columns=args.columns, names=args.name, plot=args.plot)
    with WandbLog(args.wandb, "leaderboard", _config(args), None) as log:
        log.board(board)


def inspect(args: Namespace, show: Show) -> None:
    """Show how a recording is read."""
    from beam_align.experiments.cli import inspection

    settings = make_settings(args.env_id or ALIGN, **args.env | {"traces": args.path})
    for path in args.export:
        exports.check_target(Path(path), [Path(str(settings.traces))], exports.PLOTS)
    show(*inspection.describe(settings))
    if args.export:
        from beam_align.experiments.report.plots import save

        axes = inspection.draw(settings)
        for path in args.export:
            save(axes, Path(path))


def check_trial(words: list[str]) -> tuple[list[str], dict[str, Any]]:
    """Check that a sweep's trial can start. Returns the arguments that it will run with, and its record.

    If the arguments name no command, it is `train` for an agent that can be trained, and `evaluate` for any other.
    """
    if {"-h", "--help"} & set(words):
        raise InputError("a trial cannot be --help")
    if not words or words[0] not in ("train", "evaluate"):
        agent_flags = [word for word in words if word.startswith(("--agent=", "--env_id=", "--checkpoint="))]
        args = parse(["evaluate", *agent_flags])
        trains = not args.checkpoint and spec_of(args.agent, args.env_id or ALIGN).trainable
        words = ["train" if trains else "evaluate", *words]
    args = parse(words)
    if args.out or args.overwrite:
        raise InputError("the sweep chooses each trial's folder, so a trial takes neither out nor overwrite")
    if args.command == "train":
        loaded, _, record = training.prepare(_plan(args), args.episodes)
    else:
        loaded, words = _loaded_agent(args), [*words, "--validate"]
        record = evaluation_plan(loaded, args.episodes, args.seed)
    if not has_validation(loaded.chosen):
        raise InputError("a sweep chooses its best trial on validation episodes, and the stated split has none")
    return words, record


def sweep(args: Namespace, show: Show) -> None:
    """Run a sweep file."""
    from beam_align.experiments.sweeps.runner import plan_sweep, run_sweep

    planned = plan_sweep(Path(args.file), args.out, args.count, args.seed, check_trial)
    show(*run_sweep(planned, args.jobs, args.wandb, args.slurm, args.minutes))


def reproduce(args: Namespace, show: Show) -> None:
    """Write the papers' plots and our tables."""
    from beam_align.experiments.replication.reproduce import reproduce

    show(*reproduce(Path(args.out), args.retrain, args.quick))


def bench(args: Namespace, show: Show) -> None:
    """Time the environments and the agents."""
    from beam_align.experiments.cli.bench import bench

    show(*bench(args.seconds, args.full))
