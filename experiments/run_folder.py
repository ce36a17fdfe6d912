"""Run folders: claimed by one run at a time, resumed if unfinished, and never overwritten unasked."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from beam_align.agents.checkpoint import WEIGHTS_FILE
from beam_align.agents.files import write_whole
from beam_align.agents.learner import PROGRESS_FILE
from beam_env import InputError

FORMAT = 1
LOCK_FILE = ".lock"
PLAN_FILE = "run.json"
RESULT_FILE = "result.json"
_OWN_FILES = (RESULT_FILE, "result.npz", "validation.json", "validation.npz", WEIGHTS_FILE, PROGRESS_FILE, PLAN_FILE)


@contextmanager
def claim(folder: Path, plan: dict[str, Any], overwrite: bool = False, keeps_weights: bool = True) -> Iterator[None]:
    """Hold a folder for the run that `plan` describes. It must be new, or hold that same run unfinished."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, and a run needs a folder")
    if not keeps_weights and any((folder / name).exists() for name in (WEIGHTS_FILE, PROGRESS_FILE)):
        raise InputError(f"{folder} holds a training run; store this result in another folder")
    plan = json.loads(json.dumps({"format": FORMAT} | plan))
    if not overwrite:
        _refuse_other_content(folder, plan)
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / LOCK_FILE).acquire(timeout=0)
    except Timeout:
        raise InputError(f"another run is writing to {folder}") from None
    with lock:
        for name in _OWN_FILES if overwrite else ():
            (folder / name).unlink(missing_ok=True)
        _refuse_other_content(folder, plan)
        for partial in folder.glob(".*.partial"):
            partial.unlink()
        write_whole(folder / PLAN_FILE, json.dumps(plan, indent=1) + "\n")
        yield


def _refuse_other_content(folder: Path, plan: dict[str, Any]) -> None:
    advice = "choose another --out, or pass --overwrite"
    if (folder / RESULT_FILE).exists():
        raise InputError(f"{folder} already holds a finished run; {advice}")
    if not (folder / PLAN_FILE).exists():
        if any((folder / name).exists() for name in _OWN_FILES):
            raise InputError(f"{folder} holds files of another run; {advice}")
        return
    try:
        stored = dict(json.loads((folder / PLAN_FILE).read_bytes()))
    except (ValueError, TypeError):
        raise InputError(f"{folder / PLAN_FILE} is not the plan of a run; {advice}") from None
    differing = [name for name in plan if stored.get(name) != plan[name] and name != "command"]
    if differing:
        raise InputError(f"{folder} holds a run with other {' and '.join(differing)}; {advice}")
