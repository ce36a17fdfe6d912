"""Run folders. One run at a time writes to a folder, an unfinished run resumes, and only the user overwrites one."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from beam_align.agents.checkpoint import WEIGHTS_FILE
from beam_align.agents.learner import PROGRESS_FILE
from beam_align.experiments import migrations
from beam_align.experiments.records import differing, plain, without_folders
from beam_env import InputError
from beam_env.capabilities import READING
from beam_env.files import write_whole

FORMAT = 3
LOCK_FILE = ".lock"
PLAN_FILE = "run.json"
RESULT_FILE = "result.json"
_OWN_FILES = (RESULT_FILE, "result.npz", "validation.json", "validation.npz", WEIGHTS_FILE, PROGRESS_FILE, PLAN_FILE)


@contextmanager
def claim(
    folder: Path, plan: dict[str, Any], overwrite: bool = False, keeps_weights: bool = True
) -> Iterator[dict[str, Any]]:
    """Hold a folder for the run that `plan` describes. It must be new, or hold that same run unfinished.

    With `overwrite`, whatever else it holds is deleted. The same run, unfinished, is still resumed. Yields the plan
    as it is stored.
    """
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, and a run needs a folder")
    if not keeps_weights and any((folder / name).exists() for name in (WEIGHTS_FILE, PROGRESS_FILE)):
        raise InputError(f"{folder} holds a training run; store this result in another folder")
    plan = plain({"format": FORMAT} | plan)
    if "trials" in plan:
        plan["trials"] = _without_folders(plan["trials"])
    if not overwrite:
        _refuse_other_content(folder, plan)
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / LOCK_FILE).acquire(timeout=0)
    except Timeout:
        raise InputError(f"another run is writing to {folder}") from None
    with lock:
        if overwrite and (_other_content(folder, plan) or _progress_of_other_code(folder, plan)):
            for name in _OWN_FILES:
                (folder / name).unlink(missing_ok=True)
        _refuse_other_content(folder, plan)
        if _progress_of_other_code(folder, plan):
            plan["code_is_unknown"] = True  # so that it is never taken for another seed of either version
        for partial in folder.glob(".*.partial"):
            partial.unlink()
        write_whole(folder / PLAN_FILE, json.dumps(plan, indent=1) + "\n")
        yield plan


def _refuse_other_content(folder: Path, plan: dict[str, Any]) -> None:
    if content := _other_content(folder, plan):
        advice = "choose another --out" if "trials" in plan else "choose another --out, or pass --overwrite"
        raise InputError(f"{folder} {content}; {advice}")


def _other_content(folder: Path, plan: dict[str, Any]) -> str | None:
    """What the folder holds that keeps this run from using it, if anything."""
    if (folder / RESULT_FILE).exists():
        return "already holds a finished run"
    if not (folder / PLAN_FILE).exists():
        return "holds files of another run" if any((folder / name).exists() for name in _OWN_FILES) else None
    causes = changes(folder, plan, allowed_changes(folder))
    if causes and (folder / WEIGHTS_FILE).exists():
        return f"holds weights, which `evaluate --checkpoint` can score, of a run with other {' and '.join(causes)}"
    return f"holds a run with other {' and '.join(causes)}" if causes else None


def allowed_changes(folder: Path) -> tuple[str, ...]:
    """What may change before the run in a folder goes on. Mending a class after a crash does not cost the progress."""
    if (folder / WEIGHTS_FILE).exists() or (folder / RESULT_FILE).exists():
        return ()
    return ("code",) if (folder / PROGRESS_FILE).exists() else ("code", "attributes")


def _progress_of_other_code(folder: Path, plan: dict[str, Any]) -> bool:
    if not (folder / PROGRESS_FILE).exists() or (folder / WEIGHTS_FILE).exists():
        return False
    return bool(changes(folder, plan)) or "code_is_unknown" in json.loads((folder / PLAN_FILE).read_bytes())


def changes(folder: Path, plan: dict[str, Any], ignored: tuple[str, ...] = ()) -> list[str]:
    """How a plan differs from that of the run in a folder. A file's name does not matter, only its content."""
    try:
        stored, plan = dict(json.loads((folder / PLAN_FILE).read_bytes())), plain(plan)
        stored = migrations.run_plan(stored, plan, folder / PLAN_FILE)
    except ValueError, TypeError, KeyError, OSError:
        return [f"content: {PLAN_FILE} is not the plan of a run"]
    if "trials" in plan:  # a sweep may go on with more trials
        count = min(len(stored.get("trials", ())), len(plan["trials"]))
        is_same = "trials" in stored and _without_folders(stored["trials"][:count]) == plan["trials"][:count]
        return [] if is_same else ["trials"]
    if isinstance(stored.get("settings"), dict):
        stored["settings"] |= {name: value for name, value in plan["settings"].items() if name in READING}
    return differing(stored, plan, [name for name in plan if name not in ("format", "command", "init_from", *ignored)])


def _without_folders(trials: list[list[str]]) -> list[list[str]]:
    return [["=".join(map(without_folders, word.split("=", 1))) for word in words] for words in trials]
