"""What each command does with its arguments. Each shows its outcome before it waits for wandb."""

import secrets
import sys
import time
from argparse import Namespace
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from beam_align.experiments import evaluation, training
from beam_align.experiments.registry import enter
from beam_align.experiments.results import Result
from beam_align.experiments.run_folder import claim
from beam_align.experiments.tracking import Tracker

Show = Callable[[Any, str], None]


def _config(args: Namespace) -> dict[str, Any]:
    """The arguments under the dotted names that a sweep gives them."""
    named = {name: getattr(args, name, None) for name in ("agent", "env_id", "seed", "episodes", "checkpoint")}
    flat = named | args.options | {f"env.{name}": value for name, value in args.env.items()}
    return {name: value for name, value in flat.items() if value is not None}


def _show_result(show: Show, result: Result, validation: Result | None, out: Path | None) -> None:
    facts, figures = result.facts, result.summary()
    data = facts | {"track": result.track} | figures
    lines = [f"{facts['agent']} on {facts['episodes']:,} {facts['settings']['split']} episodes of {facts['env_id']}"]
    for name, value in figures.items():
        values = value if isinstance(value, list) else [value]
        text = " ".join("null" if one is None else f"{one:.3f}" for one in values[:10]) + " ..." * (len(values) > 10)
        lines.append(f"  {name:<19}{text}")
    if validation:
        data["validation"] = validation.summary()
    if out:
        data["out"] = str(out)
        lines.append(f"stored in {out}")
    show(data, "\n".join(lines))


def train(args: Namespace, show: Show) -> None:
    name = f"{args.agent.replace(':', '-')}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"
    out = Path(args.out or Path("runs") / name)
    if not args.out:
        print(f"training into {out}; pass that as --out to resume", file=sys.stderr)
    with Tracker(args.wandb, "train", _config(args), out) as tracker:
        result, validation = training.train(
            training.Plan.from_arguments(args), out, args.episodes, args.device, args.overwrite, tracker.log_training
        )
        _show_result(show, result, validation, out)
        tracker.log_result(result, validation)


def evaluate(args: Namespace, show: Show) -> None:
    entrant = enter(args.agent, args.checkpoint, args.env_id, args.env, args.options)
    out = Path(args.out) if args.out else None
    plan = {"agent": entrant.name, "settings": entrant.settings.in_force(), "options": entrant.options}
    with claim(out, plan, args.overwrite, keeps_weights=False) if out else nullcontext():
        result = evaluation.evaluate(entrant, args.episodes, args.seed, None, args.batch_size)
        validation = None
        if args.validate:
            validation = evaluation.evaluate(entrant, args.episodes, args.seed, "validation", args.batch_size)
        if out and validation:
            validation.save(out, "validation")
        if out:
            result.save(out)
    _show_result(show, result, validation, out)
    with Tracker(args.wandb, "evaluate", _config(args), out) as tracker:
        tracker.log_result(result, validation)


def leaderboard(args: Namespace, show: Show) -> None:
    from beam_align.experiments import exports
    from beam_align.experiments.leaderboard import gather, rank

    for path in args.export:
        exports.check_target(Path(path))
    rows = gather(args.env_id, args.env, args.episodes, args.seed, args.budget, args.only, args.agent, args.runs)
    board = rank(rows)
    show(board.as_json(), exports.as_text(board))
    for path in args.export:
        exports.export(board, Path(path))
    with Tracker(args.wandb, "leaderboard", _config(args), None) as tracker:
        tracker.log_board(board)


def sweep(args: Namespace, show: Show) -> None:
    from beam_align.experiments.sweep import run_sweep

    show(*run_sweep(args))


def reproduce(args: Namespace, show: Show) -> None:
    from beam_align.experiments.reproduce import reproduce

    show(*reproduce(Path(args.out), args.retrain, args.quick))


def bench(args: Namespace, show: Show) -> None:
    from beam_align.experiments.bench import bench

    show(*bench(args.seconds, args.full))
