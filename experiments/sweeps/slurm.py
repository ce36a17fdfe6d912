"""Sending trials to Slurm as job arrays."""

from collections.abc import Callable, Sequence
from itertools import batched
from pathlib import Path
from typing import Any

import submitit
from tqdm import tqdm

from beam_env import InputError

MOST_IN_AN_ARRAY = 1_000  # Slurm's MaxArraySize is 1,001 by default
NOTICE_S = 20  # this long before its time limit, a trial is stopped and queued again
MOST_REQUEUES = 50


class Resumable(submitit.helpers.Checkpointable):
    """A trial that goes back into the queue when it times out or is preempted. It then resumes from its run folder."""

    def __call__(self, run: Callable[[Any], None], trial: Any) -> None:
        run(trial)


def run_on_slurm(
    run: Callable[[Any], None], trials: Sequence[Any], folder: Path, partition: str, jobs: int | None, minutes: int
) -> None:
    """Run the trials, one array after the other, and wait for them."""
    executor = submitit.SlurmExecutor(folder / "slurm", max_num_timeout=MOST_REQUEUES)
    executor.update_parameters(
        job_name="beam-align", time=minutes, signal_delay_s=NOTICE_S, cpus_per_task=1, array_parallelism=jobs or 256,
        **{"partition": partition} if partition else {},
    )  # fmt: skip
    with tqdm(desc="sweep", total=len(trials), unit=" trials", disable=None) as bar:
        for part in batched(trials, MOST_IN_AN_ARRAY, strict=False):
            try:
                array = executor.map_array(Resumable(), [run] * len(part), part)
            except submitit.core.utils.FailedJobError as error:
                raise InputError(f"Slurm refused the trials: {error}") from None
            try:
                for _ in submitit.helpers.as_completed(array, poll_frequency=2):
                    bar.update()
            except KeyboardInterrupt:
                for job in array:
                    job.cancel(check=False)
                raise
