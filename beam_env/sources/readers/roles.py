"""Which columns of a table hold the pass, the time, the beam and the power."""

import re
from dataclasses import dataclass, field

import numpy as np

from beam_env.errors import InputError
from beam_env.setting_values import ROLES
from beam_env.sources.readers import names
from beam_env.sources.readers.cells import Table
from beam_env.sources.readers.clock import cell_kind
from beam_env.sources.readers.context import position_columns
from beam_env.sources.readers.names import Family, columns_named, families, plain, power_rank, says, words
from beam_env.sources.readers.options import NONE, LayoutError, Options
from beam_env.sources.readers.pairs import pair_columns, user_beam_column


@dataclass
class Roles:
    """The columns of each role, by their places in the table.

    Powers without beams are a wide table, and beams without powers are best beams. With both, each beam column says
    whose power stands in the matching power column.
    """

    named: frozenset[str]  # the roles that the user has set, which are taken as they are
    passes: list[int]
    time: list[int]
    beams: list[int]
    powers: list[int]
    split: list[int]
    context: list[int]
    ignored: list[int]  # the columns that have no role, and a position that was only recognised
    cells: list[int]  # those of them that name a base station's cell
    ue_beam: list[int] = field(default_factory=list)  # those that name the user's beam of each row, if any
    user_beams: int = 1  # if the powers are a column for each pair: how many of the user's beams they go through

    @property
    def columns(self) -> dict[str, list[int]]:
        """The columns of each role, by its name in `trace_columns`."""
        found = self.passes, self.time, self.beams, self.ue_beam, self.powers, self.split, self.context
        return dict(zip(ROLES, found, strict=True))


def find_roles(table: Table, options: Options) -> Roles:
    """The roles that `trace_columns` names, and the others as the header says."""
    if not any(table.names):
        options.allow(f"{table.path}, which has no header; add one", "trace_unit", "trace_first_index")
        beams, powers = ([0], []) if len(table.names) == 1 else ([], list(range(len(table.names))))
        return Roles(frozenset(), [], [], beams, powers, [], [], [], [])
    named = _named(table, options)
    taken = {column for columns in named.values() for column in columns}
    free = ["" if column in taken else name for column, name in enumerate(table.names)]
    pairs = None if named.keys() & {"beam", "ue_beam", "power"} else pair_columns(table, free)
    beams, powers = ([], pairs[0]) if pairs else _beams_and_powers(table, free, named)
    free = ["" if column in {*beams, *powers} else name for column, name in enumerate(free)]
    passes = named["pass"] if "pass" in named else _passes(table, free)
    time = named["time"] if "time" in named else _time(table, free)
    split = named.get("split", columns_named(free, "split"))
    if len(split) > 1:
        raise InputError(f"{table.path}: the split must be one column, not {table.spell(split)}")
    context = named.get("context", [])
    if options.context and "context" not in named:
        context = position_columns(table.path, free)
    ue_beam = named.get("ue_beam", [])
    if powers and not pairs and "ue_beam" not in named:
        ue_beam = user_beam_column(table, free, beams, passes, time, (options.ue_beams or 1) > 1)
    used = {*passes, *time, *beams, *ue_beam, *powers, *split, *named.get("context", [])}
    ignored = sorted(set(range(len(free))) - used)
    cells = [column for column in ignored if says(free[column], names.CELL, names.ID | names.RADIO | {"physical"})]
    cells = [] if "pass" in named else cells
    user_beams = pairs[1] if pairs else 1
    return Roles(frozenset(named), passes, time, beams, powers, split, context, ignored, cells, ue_beam, user_beams)


def _named(table: Table, options: Options) -> dict[str, list[int]]:
    named: dict[str, list[int]] = {}
    for role, name in options.trace_columns.items():
        columns = columns_named(table.names, name)
        if not columns and name.lower() != NONE:
            every = table.spell(range(len(table.names)))
            raise InputError(f"trace_columns: {table.path} has no column {name!r} for the {role}; it has {every}")
        if len({table.names[column] for column in columns}) < len(columns):
            raise InputError(f"trace_columns: {table.path} has several columns named {name!r}; rename one")
        if shared := [column for others in named.values() for column in others if column in columns]:
            raise InputError(f"trace_columns gives two roles to {table.spell(shared)}")
        named[role] = columns
    return named


def _beams_and_powers(table: Table, free: list[str], named: dict[str, list[int]]) -> tuple[list[int], list[int]]:
    """The columns of beam numbers and of powers. `free` has the names of the columns that have no role yet."""
    numbered = families(free)
    in_family = {column for family in numbered for column in family.columns}
    single = ["" if column in in_family else name for column, name in enumerate(free)]
    beams, powers = named.get("beam"), named.get("power")
    lists = [family for family in numbered if _lists_beams(table, family, numbered, powers)]
    if powers is None and (beams is None or len(beams) != 1):
        ranks = [None if family in lists else power_rank(family.pattern, numbered=True) for family in numbered]
        if chosen := _surest(table, "power", [family.pattern for family in numbered], ranks):
            powers = numbered[chosen[0]].columns
    if powers and len(powers) > 1:
        if beams is None:
            lists = [family for family in lists if len(family.columns) == len(powers)]
            chosen = _surest(table, "beam", [family.pattern for family in lists], [0] * len(lists))
            beams = lists[chosen[0]].columns if chosen else []
        if not beams:
            _check_numbering(table, powers, single)
    else:
        beams, powers = _one_beam_and_power(table, free, single, beams, powers)
    if beams and len(beams) != len(powers or [0]):
        raise LayoutError(
            f"{table.path}: each beam column ({table.spell(beams)}) needs one power column "
            f"({table.spell(powers or []) or 'none'}); check trace_columns"
        )
    return beams, powers or []


def _one_beam_and_power(
    table: Table, free: list[str], single: list[str], beams: list[int] | None, powers: list[int] | None
) -> tuple[list[int], list[int] | None]:
    """The columns of a long table or of best beams, unless they are given. `single` leaves out numbered columns."""
    quantities = [power_rank(name, numbered=False) for name in single]
    if beams is None:
        # Beside a power, a column of best beams only repeats what the other rows say.
        has_power = any(rank is not None for rank in quantities) if powers is None else bool(powers)
        ranks = [int(has_power and bool(words(name) & names.BEST)) if names.is_beam(name) else None for name in single]
        beams = _surest(table, "beam", single, ranks)
    if not beams:
        if powers is None:  # say so if there are several columns of beams
            _surest(table, "beam", free, [0 if words(name) & names.BEAM else None for name in free])
        raise LayoutError(
            f"{table.path} has no header that names the beams: expected columns beam_0, beam_1, ... of powers, or "
            f"a column beam, with or without a column power. It has {table.spell(range(len(table.names)))}; name "
            "them with trace_columns, as beam=NAME,power=NAME or as power=NAME_* for numbered columns"
        )
    if powers is None and not words(table.names[beams[0]]) & names.BEST:
        powers = _surest(table, "power", single, quantities, ", or power=none if the rows are best beams")
    return beams, powers


def _lists_beams(table: Table, family: Family, numbered: list[Family], powers: list[int] | None) -> bool:
    """Whether numbered columns hold beam numbers, as in ssb_1, rsrp_1, ssb_2, rsrp_2 for the strongest beams."""
    partners = [other for other in numbered if other.numbers == family.numbers and other != family]
    if not names.is_beam(family.pattern) or not (partners or powers):
        return False
    values = table.sample_numbers(family.columns)
    return bool(words(family.pattern) & names.ID) or not ((values > np.floor(values)) | (values < -1)).any()


def _surest(table: Table, role: str, choices: list[str], ranks: list[int | None], more: str = "") -> list[int]:
    """The place of the one choice with the lowest rank, in a list. The list is empty if none has a rank."""
    lowest = min((rank for rank in ranks if rank is not None), default=-1)
    best = [place for place, rank in enumerate(ranks) if rank == lowest]
    if len(best) > 1:
        first, second = (choices[place] for place in best[:2])
        raise LayoutError(
            f"{table.path}: {first} and {second} could both be the {role}; set trace_columns to {role}={first} or "
            f"{role}={second}{more}"
        )
    return best


def _check_numbering(table: Table, powers: list[int], others: list[str]) -> None:
    """Refuse power columns whose names or places do not give each beam's number."""
    if table.ragged & set(powers):
        raise LayoutError(
            f"{table.path}: the lists in {table.names[powers[0]].rpartition('[')[0]} differ in length, so a place in "
            "them names no beam; fill them with NaN, or name a column of lists of beams with trace_columns beam=NAME"
        )
    for family in families([table.names[column] for column in powers]):
        first, count = family.numbers[0], len(family.numbers)
        strays = [name for name in others if re.findall(r"\d+", name) in ([str(first - 1)], [str(first + count)])]
        strays = [name for name in strays if power_rank(name, numbered=True) == 0 and words(name) & names.BEAM]
        if first > 1 or family.numbers != list(range(first, first + count)) or strays:
            raise LayoutError(
                f"{table.path}: the beams' columns {family.pattern} must be named alike, and numbered from 0 or 1, "
                "each once; add an empty column for a beam that was never heard, or choose among several sets with "
                "trace_columns power=NAME_*"
            )


def _passes(table: Table, free: list[str]) -> list[int]:
    """All columns that name a pass or a user: the rows of one pass agree in every one of them."""
    passes = [column for column, name in enumerate(free) if says(name, names.PASS, names.ID | {"test"})]
    users = [column for column, name in enumerate(free) if says(name, names.USER, names.ID | {"c"})]
    users = [column for column in users if table.sample_texts(column)]
    # A user's RNTI changes at every handover, so any other name is better.
    lasting = [column for column in users if not words(free[column]) & {"rnti", "crnti"}]
    return passes + (lasting if passes or lasting else users)


def _time(table: Table, free: list[str]) -> list[int]:
    """The column, or the pair of a date and a time of day, that most likely gives the order."""
    ranked, days = [], []
    for column, name in enumerate(free):
        if not name or not (distinct := len(set(table.sample_texts(column)))):
            continue
        kind = cell_kind(table, column)
        if says(name, names.CLOCK, names.CLOCK_DETAIL | names.COUNTER | names.ID):
            if kind == "day" or (words(name) == {"date"} and kind == "number" and distinct < len(table.sample.lines)):
                days.append(column)
            else:
                ranked.append((0 if kind else 5, -distinct, column, kind))
        elif distinct > 1 and kind == "instant":
            ranked.append((3, -distinct, column, kind))
        elif distinct > 1 and kind == "number" and says(name, names.COUNTER, names.ID | {"count", "system"}):
            ranked.append((1 if words(name) & names.SWEEP else 2, -distinct, column, kind))
        elif distinct > 1 and kind == "number" and plain(name) in ("index", "idx", "row"):
            ranked.append((4, -distinct, column, kind))
    if not ranked:
        return []
    _, _, column, kind = min(ranked)
    return [*days[:1], column] if kind == "time of day" else [column]
