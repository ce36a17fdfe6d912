"""Logs runs to wandb. The result files hold everything that matters, so a failure here never stops a run."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from beam_align.experiments.boards.ranking import Board
from beam_align.experiments.records import without_folders
from beam_align.experiments.scoring.results import Result
from beam_env.errors import unknown

MODES = ("auto", "offline", "off")
SERVER_TIMEOUT_S = 15


class WandbLog:
    """One wandb run, started when there is first something to log. `mode` is auto, offline or off."""

    def __init__(self, mode: str, job: str, config: dict[str, Any], folder: Path | None) -> None:
        if mode not in MODES:
            raise unknown("wandb mode", mode, MODES)
        self._mode = "off" if os.environ.get("WANDB_MODE") == "disabled" else mode
        self._job, self._config = job, without_folders(config)
        self._folder = None if "WANDB_DIR" in os.environ else folder
        self._run: Any = None
        self._restore = ExitStack()  # restores wandb's global settings, which the user's later runs share

    def __enter__(self) -> WandbLog:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        if self._run:
            with self._catching_errors():
                self._run.finish(exit_code=int(error is not None))
        self._restore.close()

    @contextmanager
    def _catching_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            print(f"wandb failed, so tracking stops here: {error}", file=sys.stderr)
            self._mode = "off"

    def _is_on(self) -> bool:
        """Start the run unless tracking is off, and return whether it is running."""
        if self._mode != "off" and self._run is None:
            with self._catching_errors():
                self._start()
        return self._mode != "off"

    def _start(self) -> None:
        # wandb starts its own telemetry with its service, unless it is offline or told not to by then.
        os.environ["WANDB_ERROR_REPORTING"] = "false"
        import wandb
        from wandb.sdk.wandb_setup import singleton

        # The mode of the environment's variable, or of the settings that `wandb offline` and `disabled` write.
        # Unlike `wandb.setup`, reading it here starts nothing.
        chosen = singleton().settings.mode
        if chosen == "disabled":
            self._mode = "off"
            return
        settings = wandb.Settings(
            silent=True, console="off", init_timeout=SERVER_TIMEOUT_S, finish_timeout=2 * SERVER_TIMEOUT_S,
            x_disable_stats=True, x_disable_meta=True, x_disable_machine_info=True,
        )  # fmt: skip
        details: dict[str, Any] = {"job_type": self._job, "config": self._config, "dir": self._folder}
        details |= {"project": os.environ.get("WANDB_PROJECT", "beam-align"), "settings": settings}
        online = self._mode == "auto" and chosen == "online"
        try:
            if online and wandb.login(prompt=False, verify=False):
                self._run = wandb.init(mode="online", **details)
        except Exception as error:
            print(f"wandb's server cannot be used, so this run is tracked offline: {error}", file=sys.stderr)
            wandb.teardown()
        if not self._run:
            shared = singleton().settings
            self._restore.callback(setattr, shared, "mode", shared.mode)
            shared.mode = "offline"
            self._run = wandb.init(mode="offline", **details)
        self._run.define_metric("train/*", step_metric="train/step")
        self._run.define_metric("by_slot/*", step_metric="by_slot/slot")

    def training(self, step: int, metrics: dict[str, float]) -> None:
        """Log the loss, and whatever else the agent reports while it trains."""
        if self._is_on():
            with self._catching_errors():
                self._run.log({f"train/{name}": value for name, value in (metrics | {"step": step}).items()})

    def result(self, result: Result) -> None:
        """Log the settings that were used, the curves over slots, and the metrics."""
        if not self._is_on():
            return
        with self._catching_errors():
            run, facts = self._run, result.facts
            settings = {f"env.{name}": value for name, value in facts["settings"].items()}
            recipe = (facts["training"] or {}).get("recipe", {})
            config = {**settings, "env_id": facts["env_id"], **recipe, **facts["options"], "commit": facts["commit"]}
            run.config.update({name: value for name, value in config.items() if name not in run.config})
            names = [name for name in ("reward", "gain", "probes") if result.mean(name) is not None]
            keys = [f"by_slot/{name}" for name in ("slot", *names)]
            for slot, values in enumerate(zip(*(result.by_slot(name) or [] for name in names), strict=True), 1):
                run.log(dict(zip(keys, (slot, *values), strict=True)))
            validation = _metrics(result.validation, "validation/") if result.validation else {}
            run.log(_metrics(result, "") | validation)

    def board(self, board: Board) -> None:
        """Log the leaderboard as a table, and each row's main metrics."""
        if not self._is_on():
            return
        with self._catching_errors():
            import wandb

            run, records = self._run, board.sheet().flat_rows()
            run.config.update({f"env.{name}": value for name, value in board.scenario.items()}, allow_val_change=True)
            table = wandb.Table(list(records[0]), [list(record.values()) for record in records])
            names = dict.fromkeys(("reward", "gain", "probes", board.metric)) if not board.over else {}
            metrics = {f"{row['label']}/{name}": row[name] for row in records for name in names}
            run.log({"leaderboard": table} | metrics)


def _metrics(result: Result, prefix: str) -> dict[str, float]:
    return {prefix + name: value for name, value in result.metrics.items() if isinstance(value, float | int)}
