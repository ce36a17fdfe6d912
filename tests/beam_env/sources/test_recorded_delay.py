"""With a delay, the last slots of a pass are only scored. They still belong to it."""

import numpy as np
import pytest
from simple_agents import Learner

from beam_align.experiments import evaluate, train
from beam_env import InputError, dataset

BEAMS = 8
SPLITS = ("train", "validation", "test")


def random_passes(count, slots, seed=0):
    """Powers in dBm [passes, slots, beams]."""
    return np.random.default_rng(seed).normal(-80, 5, (count, slots, BEAMS)).round(2)


def save(name, passes):
    numbers = np.repeat(np.arange(len(passes)), [len(slots) for slots in passes])
    header = ",".join(["pass", *(f"beam_{beam}_dbm" for beam in range(BEAMS))])
    np.savetxt(name, np.column_stack([numbers, np.concatenate(passes)]), "%g", ",", header=header, comments="")
    return name


def scored_passes(checkpoint, traces, delay):
    """How many passes of a file the checkpoint is scored on, over all splits."""
    count = 0
    for split in SPLITS:
        try:
            count += len(evaluate(Learner, checkpoint=checkpoint, traces=traces, split=split, delay_slots=delay).gain)
        except InputError as error:
            assert "trained on" in str(error)
    return count


def test_inspect_counts_the_passes_that_are_too_short_for_the_delay(cli):
    log = save("log.csv", [*random_passes(7, 6), *random_passes(3, 2, seed=1)])
    sizes = cli("inspect", log, "--env.delay_slots=2")["splits"]
    assert sum(sizes[split] for split in SPLITS) == 7
    assert sizes["left out"] == 3


def test_the_error_names_a_delay_that_leaves_no_pass():
    log = save("log.csv", random_passes(10, 4))
    with pytest.raises(InputError, match="more than 4 slots"):
        dataset(traces=log, delay_slots=4)


def test_a_checkpoint_knows_the_slots_that_were_only_labels_in_its_training():
    passes = random_passes(10, 24)
    train(Learner, "run", traces=save("monday.csv", passes), delay_slots=10)
    tuesday = random_passes(10, 24, seed=1)
    tuesday[:, 2:12] = passes[:, -10:]
    assert scored_passes("run", save("tuesday.csv", tuesday), delay=0) == 3  # the 7 training passes are left out


def test_a_checkpoint_is_not_scored_on_training_slots_that_only_the_delay_reaches():
    passes = random_passes(10, 24)
    train(Learner, "run", traces=save("monday.csv", passes))
    tuesday = random_passes(10, 24, seed=1)
    tuesday[:, -10:] = passes[:, 2:12]
    assert scored_passes("run", save("tuesday.csv", tuesday), delay=10) == 3
