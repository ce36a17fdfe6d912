"""The manual's tables, from the studies' results."""

from itertools import product

import numpy as np

from beam_align.experiments.boards.ranking import Board, Ranking, Row
from beam_align.experiments.replication import studies
from beam_align.experiments.replication.findings import ALL, Findings
from beam_align.experiments.replication.published import published_gain
from beam_align.experiments.report.exports import as_markdown
from beam_align.experiments.report.sheet import number
from beam_align.experiments.scoring.results import Result
from beam_env import ALIGN, ALIGN_3GPP

Lines = list[list[str]]
RECIPES = {".paper": "the paper's recipe", ".short": f"fast, {studies.SHORT_STEPS} steps", "": "fast (default)"}
PLACEMENTS = {"": "after pooling (Table 1)", ".before": "before pooling (section 3.3)"}
KPI_NAMES = ["Top-1", "Top-2", "Top-4", "within 1 dB", "RSRP difference, dB", "overhead saved", "parameters", "FLOPs"]
CLOSE = 0.02  # the difference in G_N that we count as the paper's "close"
CLAIMED = 0.03  # the smallest relative gain that the paper claims for attention with 7 beams


def all_tables(found: Findings) -> dict[str, Lines]:
    """Every table by its name."""
    makers = [
        headline, calibration, replication, attention, claims, recipes, by_recipe, refinement, fine_tuned, posterior,
        trackers, learned_probes, margins, access, generalisation, arrays, beam_prediction, closed_loop, delays,
        windows, classical, standing, dense_case1, dense_reports, dense_case2, beam_pairs, delayed_trackers,
    ]  # fmt: skip
    return {maker.__name__: maker(found) for maker in makers}


def leaderboards(found: Findings) -> dict[str, str]:
    """The two main leaderboards on the full number of episodes, as Markdown."""
    boards = {}
    for name, env_id in (("leaderboard", ALIGN), ("leaderboard_3gpp", ALIGN_3GPP)):
        rows = [
            Row(found.seeds(key) if study.needs_training else [found.results[key]], study.row, study.needs_training)
            for key, study in found.studies.items()
            if study.row and study.env_id == env_id and not study.seed_of
        ]
        boards[name] = as_markdown(Board([(None, Ranking(rows))]).sheet())
    return boards


def _verdict(holds: bool, fails: bool) -> str:
    if holds:
        return "holds"
    return "does not hold" if fails else "not shown"


def _gain(found: Findings, name: str) -> str:
    """G_N in slots 6 to 10, with its interval."""
    return f"{found.draws(name).interval():.3f}"


def _reward(found: Findings, name: str) -> str:
    return f"{found.mean(name, 'reward'):.3f}"


def headline(found: Findings) -> Lines:
    """The README's table."""
    lines = [["channel", "agent", "probes a slot", "G_N in slots 6 to 10", "reward"]]
    for channel, names in {
        "COST2100-style": ("neural-tracker", "learned-probes", "ca-lstm", "exhaustive"),
        "3GPP UMa": ("rsrp-tracker-3gpp", "ca-lstm-3gpp", "strongest-3gpp"),
    }.items():
        for name in names:
            probes, gain = found.mean(name, "probes_converged"), found.mean(name)
            lines.append([channel, found.studies[name].agent, f"{probes:.1f}", f"{gain:.3f}", _reward(found, name)])
    return lines


def attention(found: Findings) -> Lines:
    """Channel attention in both places and under both recipes, against the same network without it."""
    lines = [["beams", "recipe", "attention", "seeds", "G_N without", "paired difference", "in %", "verdict"]]
    for beams, (plain, attentive) in studies.ATTENTION.items():
        for recipe, placement in product(("", ".paper"), PLACEMENTS):
            name, base = f"{attentive}{placement}{recipe}", found.mean(plain + recipe)
            gap = found.difference(name, plain + recipe)
            claim, least = ("3% ahead", CLAIMED * base) if beams == 7 else ("ahead", 0)
            verdict = _verdict(gap.low > 0 and gap.mean >= least, gap.high < least)
            values = str(len(found.seeds(name))), f"{base:.3f}", f"{gap:+.3f}", f"{gap.mean / base:+.1%}"
            lines.append([str(beams), RECIPES[recipe], PLACEMENTS[placement], *values, f"{claim}: {verdict}"])
    return lines


def posterior(found: Findings) -> Lines:
    """Posterior matching by the size of its grid."""
    return [
        ["posterior-matching", "G_N in slots 6 to 10"],
        ["256 directions (default)", _gain(found, "posterior-matching")],
        *([f"--grid={n}", _gain(found, f"posterior-matching.grid{n}")] for n in studies.GRIDS[::-1]),
        [f"--grid={studies.GRIDS[0]} --clutter=0", _gain(found, "posterior-matching.plain")],
        ["Ma et al.", f"{published_gain('posterior-matching'):.3f}"],
    ]


def learned_probes(found: Findings) -> Lines:
    """Learned beams against the wide ones."""
    names = {
        "16 learned beams (shipped)": "learned-probes", "the same, with phase_bits=2": "learned-probes.bits2",
        "16, trained without phase": "learned-probes.power", "8 learned beams": "learned-probes.K8",
        "4 learned beams": "learned-probes.K4", "16 wide beams, neural-tracker": "neural-tracker-wide.K16",
    }  # fmt: skip
    lines = [["probes", "G_N in slot 1", "G_N in slots 6 to 10"]]
    for label, name in names.items():
        lines.append([label, f"{found.draws(name, 'gain', slice(1)).interval():.3f}", _gain(found, name)])
    return lines


def arrays(found: Findings) -> Lines:
    """The two open trackers on other arrays."""
    lines = [[name, *(_reward(found, f"{name}.on-{m}") for m in studies.ARRAYS)] for name in studies.TRANSFER[:2]]
    return [["antennas and beams", *map(str, studies.ARRAYS)], *lines]


def delayed_trackers(found: Findings) -> Lines:
    """The two open trackers across a delay."""
    lines = [["delay_slots", *map(str, studies.TRACKER_DELAYS)]]
    for name in studies.TRANSFER[:2]:
        lines.append([name, *(_reward(found, f"{name}.delay{delay}") for delay in studies.TRACKER_DELAYS)])
    return lines


def _kpis(result: Result) -> list[str]:
    """The key performance indicators of 3GPP's studies, in the order of KPI_NAMES."""
    metrics, beams = result.metrics, np.prod(result.facts["settings"]["narrow_beams"])
    shares = (number(metrics[key], ".3f") for key in ("top1", "top2", "top4", "within_1db"))
    sizes = (number(metrics[key], ",") for key in ("parameters", "flops"))
    return [*shares, f"{metrics['loss_db']:.2f}", f"{1 - metrics['probes'] / beams:.0%}", *sizes]


def beam_prediction(found: Findings) -> Lines:
    """The three scenarios of BeamAlign3GPP-v0."""
    lines = [["scenario", "agent", *KPI_NAMES]]
    for case, agent in product(studies.CASES, studies.ON_SET_B[1:]):
        lines.append([case, agent, *_kpis(found.results[f"{agent}.{case}"])])
    return lines


def dense_case1(found: Findings) -> Lines:
    """Spatial beam prediction in the dense urban set-up."""
    lines = [[agent, *_kpis(found.results[f"{agent}.dense1"])] for agent in studies.ON_SET_B[1:]]
    return [["agent", *KPI_NAMES], *lines]


def dense_reports(found: Findings) -> Lines:
    """The same with the kinds of report."""
    lines = [["report", "Top-1", "within 1 dB", "RSRP difference, dB"]]
    for label, name in {"ideal": "dense1", **{label: label for label in studies.REPORTS}}.items():
        metrics, top1 = found.results[f"rsrp-mlp.{name}"].metrics, found.draws(f"rsrp-mlp.{name}", "top1").interval()
        lines.append([label, f"{top1:.3f}", f"{metrics['within_1db']:.3f}", f"{metrics['loss_db']:.2f}"])
    return lines


def dense_case2(found: Findings) -> Lines:
    """Top-1 at each of the four predicted instants."""
    lines = [["ms after the last report", "rsrp-mlp, held", "rsrp-tracker", "paired difference"]]
    for instant in range(4):
        slot = slice(4 + instant, 5 + instant)
        held, predicted = (found.draws(f"{name}.dense2", "top1", slot) for name in studies.RSRP[1:])
        gap = (predicted - held).interval()
        lines.append([str(80 * (instant + 1)), f"{held.mean:.3f}", f"{predicted.mean:.3f}", f"{gap:+.3f}"])
    return lines


def beam_pairs(found: Findings) -> Lines:
    """Choosing among 512 pairs, for a user who turns."""
    lines = [["agent", "reward", "G_N in slots 6 to 10", "probes", "probes in slots 6 to 10"]]
    for agent in studies.ON_PAIRS:
        name = "rsrp-tracker-pairs-3gpp" if agent == "rsrp-tracker" else f"{agent}.pairs"
        probes = (f"{found.mean(name, metric):.1f}" for metric in ("probes", "probes_converged"))
        lines.append([agent, _reward(found, name), _gain(found, name), *probes])
    return lines


def closed_loop(found: Findings) -> Lines:
    """BeamAlign3GPP-v0 where the agent chooses its probes."""
    labels = {"exhaustive-3gpp": "all 64 beams", "rsrp-tracker-3gpp": "its own choice"}
    for k, agent in product(studies.BUDGETS_3GPP, ("rsrp-tracker", "neighbour-search")):
        labels[f"{agent}-3gpp.K{k}"] = f"budget {k}"
    labels |= {"learned-probes-3gpp": "16 learned beams", "brnn-lstm-3gpp": "budget 6", "ppo-3gpp": "its own choice"}
    labels |= {f"{agent}-3gpp": "8 wide beams" for agent in studies.ATTENTION[16]}
    labels |= {f"{agent}-3gpp.set-b": "Set B" for agent in studies.ATTENTION[16]}
    lines = [["probes", "agent", "G_N in slots 6 to 10", "Top-1", "RSRP difference, dB"]]
    for name, label in labels.items():
        top1, loss_db = (found.mean(name, metric) for metric in ("top1", "loss_db"))
        lines.append([label, found.studies[name].agent, _gain(found, name), f"{top1:.3f}", f"{loss_db:.2f}"])
    return lines


def delays(found: Findings) -> Lines:
    """Prediction across a delay, against an exhaustive search whose measurements are out of date."""
    lines = [["delay in slots", "exhaustive, 64 probes", "rsrp-tracker, Set B", "paired difference"]]
    for delay in studies.DELAYS:
        stale, predicted = (found.draws(f"{name}.delay{delay}") for name in ("exhaustive", "rsrp-tracker"))
        gap = (predicted - stale).interval()
        lines.append([str(delay), f"{stale.mean:.3f}", f"{predicted.mean:.3f}", f"{gap:+.3f}"])
    return lines


def calibration(found: Findings) -> Lines:
    """The power-ratio baseline, to which the channel's only free parameter was fitted."""
    powers = (10, 15, 20, 25)
    return [
        ["power-ratio", *(f"{dbm} dBm" for dbm in powers)],
        ["ours", *(f"{found.mean(found.at_power('power-ratio', dbm)):.3f}" for dbm in powers)],
        ["Ma et al.", *(f"{published_gain('power-ratio', dbm):.3f}" for dbm in powers)],
    ]


def replication(found: Findings) -> Lines:
    """Our results beside those of Ma et al."""
    lines = [["agent", "seeds", "G_N in slots 6 to 10", "Ma et al.", "difference"]]
    for name in (*studies.BASELINES, "sampled-dnn", "cnn", "cnn-lstm", "ca-lstm", *studies.ADAPTIVE):
        ours, theirs = found.draws(name).interval(), published_gain(name)
        against = ["", ""] if theirs is None else [f"{theirs:.3f}", f"{ours.mean - theirs:+.3f}"]
        seeds = str(len(found.seeds(name))) if found.results[name].facts["training"] else ""
        lines.append([name, seeds, f"{ours:.3f}", *against])
    return lines


def claims(found: Findings) -> Lines:
    """The attention paper's other claims, each with a verdict."""

    def ahead(claim: str, first: str, second: str, metric: str = "gain_converged", slots: slice = ALL) -> list[str]:
        gap = found.difference(first, second, metric, slots)
        return [claim, f"{first} - {second}", f"{gap:+.3f}", _verdict(gap.low > 0, gap.high < 0)]

    lines = [["claim", "comparison", "paired difference in G_N", "verdict"]]
    lines.append(ahead("attention is ahead in slots 1 to 5", "ca-lstm", "cnn-lstm", "gain", slice(5)))
    lines.append(ahead("ahead of the CNN in slot 1", "ca-lstm", "cnn", "gain", slice(1)))
    lines.append(ahead("the CNN beats the CNN-LSTM in slot 1", "cnn", "cnn-lstm", "gain", slice(1)))
    for plain, attentive in zip(studies.ADAPTIVE[2::2], studies.ADAPTIVE[3::2], strict=True):
        base, gap = found.mean(plain), found.difference(attentive, plain)
        metric = f"{gap:+.3f}, or {gap.mean / base:+.1%}"
        outcome = _verdict(gap.low > 0 and gap.mean >= CLAIMED * base, gap.high < CLAIMED * base)
        lines.append(["3 to 4% ahead with K = 7", f"{attentive} - {plain}", metric, outcome])
    pair = "ca-lstm-enhanced-onc", "cnn-lstm"
    gap = found.difference(*pair)
    outcome = _verdict(gap.low > -CLOSE, gap.high < -CLOSE)
    lines.append([f"7 beams come close (within {CLOSE}) to 16", " - ".join(pair), f"{gap:+.3f}", outcome])
    for rule in ("onc", "mpc"):
        lines.append(ahead("enhanced beats adaptive", f"ca-lstm-enhanced-{rule}", f"ca-lstm-adaptive-{rule}"))
    return lines


def recipes(found: Findings) -> Lines:
    """The gain that each training recipe achieves, and how long it takes."""
    paper = found.results["cnn-lstm.paper"].facts["training"]["seconds"]
    lines = [["cnn-lstm", "G_N in slots 6 to 10", "against the paper's recipe", "seconds", "share of the time"]]
    for variant, recipe in RECIPES.items():
        name = f"cnn-lstm{variant}"
        seconds = np.mean([result.facts["training"]["seconds"] for result in found.seeds(name)])
        gap = "" if variant == ".paper" else f"{found.difference(name, 'cnn-lstm.paper'):+.3f}"
        lines.append([recipe, _gain(found, name), gap, f"{seconds:,.0f}", f"{seconds / paper:.0%}"])
    return lines


def by_recipe(found: Findings) -> Lines:
    """Each published network under both recipes."""
    lines = [["agent", "Ma et al.", RECIPES[".paper"], RECIPES[""]]]
    for name in studies.PUBLISHED:
        theirs, ours = published_gain(name) or 0, (found.mean(f"{name}.paper"), found.mean(name))
        lines.append([name, f"{theirs:.3f}", *(f"{gain:.3f} ({gain - theirs:+.3f})" for gain in ours)])
    return lines


def _gain_and_cost(found: Findings, title: str, names: dict[str, str]) -> Lines:
    lines = [[title, "G_N in slots 6 to 10", "probes there", "reward"]]
    for label, name in names.items():
        lines.append([label, _gain(found, name), f"{found.mean(name, 'probes_converged'):.1f}", _reward(found, name)])
    return lines


def refinement(found: Findings) -> Lines:
    """Top-k refinement."""
    return _gain_and_cost(found, "ca-lstm", {f"--top_k={k}": f"ca-lstm.top{k}" for k in studies.TOP_K})


def fine_tuned(found: Findings) -> Lines:
    """The points away from 15 dBm and K = 7."""
    names = {f"ca-lstm at {dbm} dBm": f"ca-lstm.{dbm}dBm" for dbm in studies.OTHER_POWERS}
    names |= {f"ca-lstm-enhanced-onc, K = {k}": f"ca-lstm-enhanced-onc.K{k}" for k in studies.OTHER_BUDGETS}
    return _gain_and_cost(found, "fine-tuned from the default's weights", names)


def trackers(found: Findings) -> Lines:
    """The trackers by their budgets."""
    names: dict[str, str] = {}
    for name, budgets in studies.TRACKER_BUDGETS.items():
        label = str(found.studies[name].row)
        names |= {f"{label}, --budget {k}": f"{name}.K{k}" for k in budgets} | {f"{label}, no budget": name}
    return _gain_and_cost(found, "tracker", names)


def margins(found: Findings) -> Lines:
    """Paired differences between the leading agents."""
    fixed = {k: f"neural-tracker-wide.K{k}" for k in studies.TRACKER_BUDGETS["neural-tracker-wide"]}
    best = max(fixed, key=lambda k: found.mean(fixed[k], "reward"))
    pairs = [("neural-tracker", other, "") for other in ("bayes-tracker", "brnn-lstm")]
    pairs += [("neural-tracker-wide", other, "") for other in ("ca-lstm", "brnn-lstm-wide", "brnn-lstm")]
    lines = [["agent", "against", "paired difference in reward"]]
    for one, other, label in [*pairs, ("ppo-budget", fixed[best], f"neural-tracker (wide), --budget {best}")]:
        gap = found.difference(one, other, "reward")
        lines.append([str(found.studies[one].row), label or str(found.studies[other].row), f"{gap:+.4f}"])
    return lines


def access(found: Findings) -> Lines:
    """Access time, loss and energy in BeamAccess-v0."""
    names = {name: f"{name}-access" for name in (*studies.ACCESS_SEARCHES, "brnn-lstm")}
    names["brnn-lstm --readout=last-position"] = "brnn-lstm-access.last"
    names["brnn-lstm --head=classification"] = "brnn-lstm-access.classification"
    time_headings = ["access ms", "against hold", "95th percentile", "first try"]
    lines = [["agent", *time_headings, "energy uJ", "loss dB", "against hold"]]
    for label, name in names.items():
        metrics = found.results[name].metrics
        gaps = [f"{found.difference(name, 'hold-access', key):+.2f}" for key in ("access_time_ms", "loss_db")]
        time, loss = ("", "") if label == "hold" else gaps
        lines.append([
            label, f"{metrics['access_time_ms']:.2f}", time, f"{metrics['access_time_p95_ms']:.1f}",
            f"{metrics['first_try']:.0%}", f"{metrics['energy_uj']:,.0f}", f"{metrics['loss_db']:.2f}", loss,
        ])  # fmt: skip
    return lines


def generalisation(found: Findings) -> Lines:
    """The shipped weights in each named scenario."""
    lines = [["agent", *studies.SCENARIOS]]
    for name in studies.TRANSFER:
        rewards = [_reward(found, f"{name}.on-{scenario}") for scenario in studies.SCENARIOS]
        lines.append([str(found.studies[name].row), *rewards])
    return lines


def windows(found: Findings) -> Lines:
    """The shipped agents when five slots are observed and five predicted."""
    lines = [["agent", "G_N in the predicted slots", "Top-1 there", "reward"]]
    for name in studies.IN_WINDOWS:
        study = f"{name}.windows"
        gain, top1 = found.draws(study, "gain_predicted").interval(), found.mean(study, "top1_predicted")
        lines.append([name, f"{gain:.3f}", f"{top1:.3f}", _reward(found, study)])
    return lines


def classical(found: Findings) -> Lines:
    """The trackers that need no training, with 4 probes a slot."""
    on_3gpp = {"ucb": "ucb-3gpp", "thompson": "thompson-3gpp", "neighbour-search": "neighbour-search-3gpp.K4"}
    lines = [["reward with a budget of 4", "COST2100-style channel", "3GPP UMa"]]
    for name in ("bayes-tracker.K4", "ekf", "neighbour-search.K4", "ucb", "thompson"):
        agent = found.studies[name].agent
        rewards = [f"{found.draws(one, 'reward').interval():.3f}" if one else "" for one in (name, on_3gpp.get(agent))]
        lines.append([agent, *rewards])
    return lines


def standing(found: Findings) -> Lines:
    """One probe a slot, on a user who stands still."""
    lines = [["G_N with a budget of 1", "slots 1 to 10", "slots 91 to 100"]]
    for name in studies.ON_STANDING:
        gains = (found.draws(f"{name}.standing", "gain", slots).mean for slots in (slice(10), slice(-10, None)))
        lines.append([name, *(f"{gain:.3f}" for gain in gains)])
    return lines
