"""The evaluator: it plays one episode at a time, and works out each metric from a list of slots."""

import math
from typing import NamedTuple

import numpy as np

from slow import beams, link
from slow.rounding import at_most, decibels, largest
from slow.settings import ACCESS, is_predicted

TRY_MS = 0.2
MW_FOR_EACH_ELEMENT = 5.4 + 2 * 78  # an antenna and two phase shifters
MW_FOR_THE_REST = 20 + 43 + 20 + 20  # the amplifier, the RF chain, the converter and the combiner


class Scored(NamedTuple):
    """One slot, as the metrics see it."""

    gain: float
    probes: int
    snr: float  # of the served beam, linear
    hit: bool  # whether no narrow beam was better
    rank: int | None  # of the best beam among the agent's likeliest, from 0
    mrt_gain: float | None


def judge(slot, scores):
    best = largest(slot.powers)
    hit = largest([slot.power, best]) == slot.power
    rank = None
    if scores is not None:
        # The served beam comes first, then the others by their scores. Ties go by index.
        others = [beam for beam in range(len(scores)) if beam != slot.served]
        others.sort(key=lambda beam: (-scores[beam], beam))
        order = others if slot.served is None else [slot.served, *others]
        rank = 0 if hit else [slot.powers[beam] for beam in order].index(best)
    mrt_gain = slot.best_vector_power and slot.gain * best / slot.best_vector_power
    return Scored(slot.gain, slot.probes, slot.gain * best, hit, rank, mrt_gain)


def play(agent, s, seed, number):
    """The scored slots of one episode."""
    env = link.start(s, seed, number)
    state = agent.initial_state(1)
    obs = env.observe()
    slots = []
    while not env.over:
        actions, state = agent.act(obs[None].astype(np.float32), state)
        obs, _, ended = env.step(actions[0])
        if ended:
            scores = agent.scores(state)[0] if hasattr(agent, "scores") else None
            slots.append(judge(ended, scores))
    return slots


def play_all(agent, s, seed, episodes):
    return [play(agent, s, seed, number) for number in s.source.scored_numbers(s, episodes)]


def keeps_budget(s, episodes, budget):
    """The first slot may have 16 probes, a wide sweep or the budget; in access and on measured beams, a full scan."""
    first = max(budget, max(16, len(beams.cells(s.wide_beams))) * s.per_beam)
    if s.env_id == ACCESS or not s.source.has_array:
        first = max(budget, len(beams.probed(s)))
    if s.fixed_probes:
        first = budget
    for slots in episodes:
        for index, slot in enumerate(slots):
            if slot.probes > (first if index == 0 else budget):
                return False
    return True


def mean(values):
    values = list(values)
    return sum(values) / len(values) if values else None


def percentile_95(values):
    """The smallest value that 95% of the values do not exceed."""
    values = sorted(values)
    return values[math.ceil(95 * len(values) / 100) - 1] if values else None


def metrics(s, episodes):
    """Every metric by its key."""
    every = [slot for slots in episodes for slot in slots]
    ranked = [slot for slots in episodes for slot in slots[s.warmup_slots :]]
    second_halves = [slot for slots in episodes for slot in slots[len(slots) // 2 :]]
    converged = ranked if s.env_id == ACCESS else second_halves
    predicted = [slot for slots in episodes for index, slot in enumerate(slots) if is_predicted(s, index)]
    longest = max(len(slots) for slots in episodes)
    by_slot = [[slots[index] for slots in episodes if index < len(slots)] for index in range(longest)]

    found = {
        "reward": mean(slot.gain - s.probe_cost * slot.probes for slot in ranked),
        "gain": mean(slot.gain for slot in every),
        "gain_converged": mean(slot.gain for slot in converged),
        "gain_predicted": mean(slot.gain for slot in predicted),
        "top1_predicted": mean(slot.hit for slot in predicted),
        "mrt_gain": mean(slot.mrt_gain for slot in every if slot.mrt_gain is not None),
        "gain_by_slot": [mean(slot.gain for slot in slots) for slots in by_slot],
        "probes": mean(slot.probes for slot in every),
        "probes_converged": mean(slot.probes for slot in converged),
        "probes_by_slot": [mean(slot.probes for slot in slots) for slots in by_slot],
        "loss_db": mean(min(-decibels(slot.gain), 30) for slot in ranked),
        "within_1db": mean(at_most(-decibels(slot.gain), 1) for slot in ranked),
        "served_unheard": mean(slot.gain == 0 for slot in ranked),
        "top1": mean(slot.hit for slot in ranked),
        "top2": mean(slot.rank < 2 for slot in ranked if slot.rank is not None),
        "top4": mean(slot.rank < 4 for slot in ranked if slot.rank is not None),
        "snr_db": mean(decibels(slot.snr) for slot in ranked),
        "spectral_efficiency": mean(math.log2(1 + slot.snr) for slot in ranked),
        "net_spectral_efficiency": mean(
            math.log2(1 + slot.snr) * max(0, 1 - s.probe_cost * slot.probes) for slot in ranked
        ),
        "parameters": None,  # only a torch network has these two
        "flops": None,
    }
    if s.env_id == ACCESS:
        power_mw = len(beams.cells(s.antennas)) * MW_FOR_EACH_ELEMENT + MW_FOR_THE_REST
        found["access_time_ms"] = mean(TRY_MS * slot.probes for slot in ranked)
        found["access_time_p95_ms"] = percentile_95(TRY_MS * slot.probes for slot in ranked)
        found["energy_uj"] = mean(power_mw * TRY_MS * slot.probes for slot in ranked)
        found["first_try"] = mean(slot.probes == 1 for slot in ranked)

    unknown = []
    if ranked and found["served_unheard"] > 0.01:
        unknown += ["loss_db"]
    if not s.source.has_array:
        unknown += ["snr_db", "spectral_efficiency", "net_spectral_efficiency"]
    if not s.source.has_gains:
        unknown += [
            "gain",
            "gain_converged",
            "gain_predicted",
            "gain_by_slot",
            "loss_db",
            "within_1db",
            "served_unheard",
        ]
    return found | dict.fromkeys(unknown)
