"""Tables of beam pairs: a column for each pair, or a column that names the user's beam of each row."""

import re

import numpy as np

from beam_env.sources.readers import names
from beam_env.sources.readers.cells import Labels, Table
from beam_env.sources.readers.options import LayoutError
from beam_env.sources.readers.passes import changes
from beam_env.sources.readers.sweeps import turn_starts

_RECEIVING = frozenset({"rx", "ue", "receive"})


def _names_user_beam(name: str, other_end: str) -> bool:
    """Whether a name surely means the user's beam. A bare rx may be a receiver, unless the other end is called tx."""
    words = names.words(name)
    is_bare_rx = "rx" in words and not words & names.USER and "tx" in names.words(other_end)
    return bool(words & _RECEIVING and words & names.BEAM) or is_bare_rx


def pair_columns(table: Table, free: list[str]) -> tuple[list[int], int] | None:
    """The columns such as tx3_rx1_dbm in the order of the pairs' numbers, and the count of the user's beams."""
    found: dict[tuple[str, ...], list[tuple[int, int, int]]] = {}
    for column, name in enumerate(free):
        parts = re.split(r"(?<![\dLl])(\d{1,9})", name)  # L1 is a layer
        if len(parts) != 5:
            continue
        is_receiving = [_names_user_beam(parts[place], parts[2 - place]) for place in (0, 2)]
        others = " ".join(names.words(name) - _RECEIVING - {"tx", "bs"})
        if sum(is_receiving) == 1 and names.power_rank(f"beam {others}", numbered=True) is not None:
            user_beam, beam = map(int, parts[1::2] if is_receiving[0] else parts[3::-2])
            found.setdefault(tuple(map(names.plain, parts[::2])), []).append((beam, user_beam, column))
    tables = [sorted(members) for members in found.values() if len({member[1] for member in members}) > 1]
    if not tables:
        return None
    example = table.names[tables[0][0][2]]
    if len(tables) > 1:
        raise LayoutError(
            f"{table.path} has two sets of beam pairs, {example} and {table.names[tables[1][0][2]]}; keep one"
        )
    beams, user_beams, columns = np.array(tables[0]).T
    count = int(np.ptp(user_beams)) + 1
    numbers = (beams - beams[0]) * count + user_beams - user_beams.min()
    is_whole = len(numbers) % count == 0 and np.array_equal(numbers, np.arange(len(numbers)))
    if not is_whole or beams[0] > 1 or user_beams.min() > 1:
        raise LayoutError(
            f"{table.path}: columns such as {example} must name every beam pair once, numbered from 0 or 1 at each "
            "end; add an empty column for a pair that was never heard"
        )
    return columns.tolist(), count


def user_beam_column(
    table: Table, free: list[str], beams: list[int], passes: list[int], time: list[int], is_expected: bool
) -> list[int]:
    """The column of the user's beam, in a list, if a slot goes through several of them. If not, the list is empty.

    A column that only says which of the user's beams was the best is left alone, unless pairs are expected.
    """
    is_long = len(beams) == 1
    for column in (column for column, name in enumerate(free) if names.is_receive_beam(name)):
        user_beam = _numbered(table, column)
        keys = [0 * user_beam, *(_numbered(table, other) for other in passes + time + (beams if is_long else []))]
        changes_within_beam = is_long and (changes(user_beam) & ~changes(keys[-1])).mean() > 0.45
        if not _names_user_beam(free[column], table.names[beams[0]] if beams else ""):
            if changes_within_beam:
                raise LayoutError(
                    f"{table.path}: {free[column]} could name the user's beams, or several users; set trace_columns to "
                    f"ue_beam={free[column]} or to pass={free[column]}"
                )
            continue
        parts_equal_rows = bool(time) and _distinct(keys) < _distinct([*keys, user_beam]) == len(user_beam)
        if is_long:
            in_turn = not time and _changes_with_each_sweep(table.sample_numbers(beams)[:, 0], user_beam)
        else:
            in_turn = turn_starts(changes(0 * user_beam), user_beam) is not None
        if is_expected or changes_within_beam or parts_equal_rows or in_turn:
            return [column]
    return []


def _numbered(table: Table, column: int) -> np.ndarray:
    """A number for each row of the sample, which is the same for equal cells."""
    return Labels(column)(table.sample)


def _distinct(columns: list[np.ndarray]) -> int:
    return len(np.unique(np.column_stack(columns), axis=0))


def _changes_with_each_sweep(beams: np.ndarray, user_beam: np.ndarray) -> bool:
    """Whether the rows go through the base station's beams for each of the user's."""
    restarts = np.diff(beams, prepend=np.inf) < 0
    return bool(restarts.mean() <= 0.25 and restarts[1:].any() and (changes(user_beam) == restarts)[1:].all())
