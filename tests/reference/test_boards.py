"""Each row of a drawn leaderboard equals `evaluate` of its entry alone, under one label at every point.

A new kind of entry gets a line in `PLAYED` or in the fixture `stored`. A new setting gets a line in `AXES`.
"""

from collections import Counter
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pytest
from cases import one_of, seeded
from hypothesis import given
from hypothesis import strategies as st
from simple_agents import Follower, Learner, Scanner, Thrifty

from beam_align.experiments import evaluate, leaderboard, train
from beam_env import InputError


def one_path(rng, settings):
    sines = np.full((settings.slots + settings.delay_slots, 1), rng.uniform(-1, 1))
    return 1e-5 * np.exp(-1j * np.pi * sines * np.arange(settings.num_antennas))


# With 24 narrow beams, a full scan is more than the 16 probes that the first slot may take under a budget.
SHARED = {"antennas": 16, "narrow_beams": 24, "wide_beams": 6, "episodes": 4}
DEFAULTS = {"slots": 3, "seed": 0}
AXES = {
    "budget": [2, 4, 6],
    "tx_power_dbm": [15, 30],
    "element_snr_db": [-5, 5],
    "channel": ["cost", one_path],
    "delay_slots": [0, 1, 2],
    "measurement": ["complex", "rsrp"],
    "slots": [3, 1],
    "fixed_probes": [False, True],
    "num_first_probes": [2, 4],
}
UNCHANGED = DEFAULTS | {"tx_power_dbm": 15, "delay_slots": 0, "measurement": "complex", "fixed_probes": False}
UNCHANGED["channel"] = "cost"


@dataclass(eq=False, repr=False)
class Entry:
    given: Any  # what the leaderboard gets
    alone: dict  # the arguments with which `evaluate` plays it
    made_with: dict | None = None  # of a stored result: its settings that differ from the board's defaults
    budget_option: int | None = None  # of a stored result whose agent has that option
    method: str | None = None  # without labels, the runs of one method share a row

    def __repr__(self):
        if self.made_with is not None:
            return f"stored result of {self.alone} with {self.made_with}"
        return repr(self.given)


def plain(agent):
    return Entry(agent, {"agent": agent})


def with_options(agent, **options):
    return Entry({"agent": agent, **options}, {"agent": agent, **options})


ORACLE = plain("oracle")
PLAYED = {
    "name": plain("power-ratio"),
    "name with a budget option": plain("neighbour-search"),
    "name with its own dice": plain("random"),
    "name with two rounds": plain("two-level"),
    "name with a full scan": plain("exhaustive"),
    "name of a class": plain("simple_agents:Thrifty"),
    "class": plain(Thrifty),
    "class with a full first scan": plain(Scanner),
    "instance with 5 probes": plain(Follower(5, 0, 24)),
    "instance with 2 probes": plain(Follower(2, 1, 24)),
    "budget 3": with_options(Thrifty, budget=3),
    "budget 5": with_options("neighbour-search", budget=5),
    "budget 3 that is only a cap": with_options(Follower(3, 2, 24), budget=3),
    "budget 3 that is broken": with_options(Follower(4, 2, 24), budget=3),
    "no delay": with_options(Thrifty, shift=2, longest_delay=0),
    "short delay": with_options(Thrifty, shift=3, longest_delay=1),
    "own probing": with_options(Thrifty, probe_codebook="narrow"),
}


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """Checkpoints and stored results. Each value lists the forms in which one run can be given."""
    folder = tmp_path_factory.mktemp("runs")
    found = {}
    for seed, probes in [(0, 3), (1, 3), (2, 5)]:
        run = folder / f"seed-{seed}"
        trained = train(Learner, run, probes=probes, **SHARED | DEFAULTS | {"seed": seed})
        alone = {"checkpoint": run}
        method = f"{probes} probes"
        found[f"training seed {seed}"] = [
            Entry(run, alone, method=method),
            Entry({"agent": Learner, "checkpoint": run}, alone, method=method),
            Entry(trained, alone, made_with={}, method=method),
        ]
    results = {
        "stored with budget 2": ({"agent": Thrifty, "budget": 2}, {}, 2),
        "stored with its default budget": ({"agent": Thrifty, "shift": 1}, {}, 4),
        "stored with a full first scan": ({"agent": Scanner}, {}, None),
        "stored at another power": ({"agent": Follower(3, 4, 24)}, {"tx_power_dbm": 30}, None),
        "stored with 2 first probes": ({"agent": Follower(2, 6, 24)}, {"num_first_probes": 2}, None),
        "stored with another seed": ({"agent": Follower(1, 5, 24)}, {"seed": 1}, None),
    }
    for name, (alone, made_with, budget_option) in results.items():
        result = evaluate(out=folder / name, **SHARED | DEFAULTS | alone | made_with | {"episodes": 6})
        found[name] = [Entry(result, alone, made_with, budget_option)]
    return found


def was_made_for(entry, point):
    """Whether a stored result has the settings and the budget of this point."""
    settings = {name: value for name, value in point.items() if name != "budget"}
    if not settings.get("fixed_probes") and "num_first_probes" in entry.made_with:
        # Where a board leaves the first probes to the agents, any number of them is in order.
        settings.setdefault("num_first_probes", entry.made_with["num_first_probes"])
    if UNCHANGED | entry.made_with != UNCHANGED | settings:
        return False
    return entry.budget_option is None or point.get("budget", entry.budget_option) == entry.budget_option


@cache
def metrics_alone(entry, point):
    """The metrics of an entry by itself at a point of the board, or None if it is refused there."""
    point = dict(point)
    if entry.made_with is not None and not was_made_for(entry, point):
        return None
    if point.get("fixed_probes") and "probe_codebook" in entry.alone:
        return None  # all rows share the fixed probes, so an entry cannot bring other beams
    keywords = SHARED | point | entry.alone | (entry.made_with or {})
    if "budget" in point and "budget" in entry.alone:
        keywords["budget"] = min(point["budget"], entry.alone["budget"])
    try:
        return evaluate(**keywords).metrics
    except InputError:
        return None


def summary(runs, seeds):
    """The mean metrics of some runs, in a form that can be compared and counted. It is None without runs."""
    if not runs:
        return None
    means = {}
    for name in sorted(runs[0]):
        values = [run[name] for run in runs]
        means[name] = None if None in values else np.mean(values, 0).round(9).tolist()
    return f"{seeds} seeds: {means}"


def expected_curve(entries, points):
    """The row that these entries share, at each point."""
    curve = []
    for point in points:
        runs = [metrics_alone(entry, frozenset(point.items())) for entry in entries]
        runs = [run for run in runs if run is not None]
        curve.append(summary(runs, len(runs)))
    return tuple(curve)


def curves_by_label(board, values, metrics):
    curves = {}
    for row in board.rows:
        curve = curves.setdefault(row["label"], [None] * len(values))
        index = [getattr(value, "__name__", value) for value in values].index(row.get("over"))
        assert curve[index] is None, f"two rows have the label {row['label']}"
        curve[index] = summary([{name: row[name] for name in metrics}], row["seeds"])
    return {label: tuple(curve) for label, curve in curves.items()}


def sharing_a_row(entries, points):
    """Runs of one method share a row if they can play the same points."""
    groups = {}
    for index, entry in enumerate(entries):
        plays = tuple(row is not None for row in expected_curve([entry], points))
        groups.setdefault((entry.method or index, plays), []).append(entry)
    return list(groups.values())


class Plan(NamedTuple):
    """The arguments of a board."""

    labelled: dict  # entries by their labels
    unlabelled: list
    runs: list  # stored results that are given by their folders
    keywords: dict
    over: dict | None

    def points(self):
        if not self.over:
            return [self.keywords]
        ((name, values),) = self.over.items()
        return [self.keywords | {name: value} for value in values]

    def only(self, keep):
        return self._replace(
            labelled={label: entry for label, entry in self.labelled.items() if keep(entry)},
            unlabelled=list(filter(keep, self.unlabelled)),
            runs=list(filter(keep, self.runs)),
        )

    def board(self):
        agents = {label: entry.given for label, entry in self.labelled.items()}
        agents = agents or [entry.given for entry in self.unlabelled]
        runs = [entry.given.folder for entry in self.runs]
        return leaderboard(agents, runs=runs, over=self.over, **SHARED | self.keywords)


@st.composite
def plans(draw, stored):
    entries = [PLAYED[name] for name in draw(st.lists(one_of(*PLAYED), min_size=1, max_size=4))]
    runs = []
    for name in draw(st.lists(one_of(*stored), max_size=4, unique=True)):
        entry = draw(one_of(*stored[name]))
        by_folder = entry.made_with is not None and draw(st.booleans())
        (runs if by_folder else entries).append(entry)
    entries = draw(st.permutations(entries))

    keywords = DEFAULTS | {"seed": draw(one_of(0, 0, 0, 1))}
    if draw(st.booleans()):
        keywords["budget"] = draw(one_of(*AXES["budget"]))
    for name in draw(st.lists(one_of(*AXES), max_size=1)):
        keywords[name] = draw(one_of(*AXES[name]))
    over = None
    if name := draw(one_of(*AXES, "budget", "delay_slots", None)):
        over = {name: draw(st.permutations(AXES[name]))}
        keywords.pop(name, None)

    if draw(one_of(False, False, True)):
        return Plan({f"row {index}": entry for index, entry in enumerate(entries)}, [], runs, keywords, over)
    return Plan({}, entries, runs, keywords, over)


def as_the_oracle_plays(point):
    """The oracle takes no first probes, unless they are fixed."""
    return point if point.get("fixed_probes") else point | {"num_first_probes": None}


def check_board(plan):
    points = plan.points()
    oracle = expected_curve([ORACLE], map(as_the_oracle_plays, points))
    over_budget_with_one_slot = "budget" in (plan.over or {}) and plan.keywords["slots"] == 1
    if over_budget_with_one_slot or None in oracle:
        with pytest.raises(InputError, match="budget"):
            plan.board()
        return

    # An entry that can play no point is an error. The rest is checked without it.
    playable = plan.only(lambda entry: any(expected_curve([entry], points)))
    if playable != plan:
        with pytest.raises(InputError):
            plan.board()

    board = playable.board()
    values = next(iter(plan.over.values())) if plan.over else [None]
    found = curves_by_label(board, values, metrics_alone(ORACLE, frozenset(DEFAULTS.items())))
    assert found.pop("oracle") == oracle
    for label, entry in playable.labelled.items():
        assert found.pop(label) == expected_curve([entry], points), label
    # The board chooses the other labels. Whatever they are, each must follow one entry through all points.
    groups = sharing_a_row(playable.unlabelled + playable.runs, points)
    expected = [expected_curve(group, points) for group in groups]
    assert Counter(found.values()) == Counter(expected)

    entries = [*playable.labelled.values(), *playable.unlabelled, *playable.runs]
    assert len(board.left_out) == sum(expected_curve([entry], points).count(None) for entry in entries)


def test_each_row_is_what_evaluate_gives_for_its_entry_alone(stored):
    seeded(60)(given(plans(stored))(check_board))()


def test_a_stored_result_stands_only_at_its_own_number_of_first_probes(stored):
    check_board(Plan({}, [], stored["stored with 2 first probes"], DEFAULTS, {"num_first_probes": [2, 4]}))


def test_a_curve_over_the_budget_needs_more_than_one_slot():
    check_board(Plan({}, [PLAYED["class"]], [], DEFAULTS | {"slots": 1}, {"budget": [2, 4]}))


def test_two_entries_of_one_class_keep_their_labels_where_the_first_cannot_play():
    check_board(Plan({}, [PLAYED["no delay"], PLAYED["class"]], [], DEFAULTS, {"delay_slots": [0, 1]}))
