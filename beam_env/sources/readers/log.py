"""A user's own table of beam powers or of best beams, wide or long."""

from typing import Any

import numpy as np

from beam_env.errors import InputError
from beam_env.recording import Recording
from beam_env.sources.readers import doubts, names, sweeps
from beam_env.sources.readers.numbering import NO_BEAM, USUAL_BEAMS, first_index, listed_beams
from beam_env.sources.readers.options import Options
from beam_env.sources.readers.order import GAP_STEPS, changes, long_gaps, time_order
from beam_env.sources.readers.recording import Passes, from_indices, from_powers
from beam_env.sources.readers.roles import Roles, find_roles, time_candidates
from beam_env.sources.readers.rows import NO_TIME, Rows, load_rows
from beam_env.sources.readers.table import Table
from beam_env.sources.readers.units import linear_powers
from beam_env.user_arrays import check_size


def read(table: Table, options: Options) -> Recording:
    """The powers if the table has them, and otherwise the best beams: pass by pass, in the order of time."""
    roles = find_roles(table, options)
    return _Log(table, roles, load_rows(table, roles), options).recording()


class _Log:
    """The steps from a table's rows to its slots. Each notes in `reading` what it found."""

    def __init__(self, table: Table, roles: Roles, rows: Rows, options: Options) -> None:
        self.table, self.roles, self.rows, self.options = table, roles, rows, options
        self.reading: dict[str, Any] = {"layout": None, "notes": []}

    def recording(self) -> Recording:
        doubts.check_wrapping(self.table, self.roles, self.rows)
        if not self.roles.beams:
            return self._wide()
        self.rows.take(time_order(self.rows.passes, self.rows.time))
        if len(self.roles.beams) > 1:
            self._check_times()
            return self._listed(
                np.arange(len(self.rows.lines)), "a row for each slot, with pairs of a beam and a power"
            )
        if self.roles.powers and (slots := self._slots_of_rows()) is not None:
            return self._listed(slots, "a row for each slot and beam")
        return self._best_beams()

    def _wide(self) -> Recording:
        table, rows = self.table, self.rows
        self.options.allow(f"{table.path}, which has a column for each beam", "trace_unit", "trace_columns")
        if not any(table.names):
            doubts.check_bare_matrix(table.path, rows.powers, "add a header")
        self._to_linear(None)
        doubts.check_wide(table, self.roles, rows.powers)
        rows.take(time_order(rows.passes, rows.time))
        self._check_times()
        self.reading["layout"] = "a row for each slot, and a column for each beam"
        return self._of_powers(rows.powers)

    def _best_beams(self) -> Recording:
        table, rows, options = self.table, self.rows, self.options
        self.roles.powers, rows.powers = [], np.empty((len(rows.lines), 0))
        self._check_times()
        doubts.check_best_beams(table, self.roles, rows)
        options.allow(f"{table.path}, which is read as best beams", "trace_first_index", "trace_columns")
        beams = options.narrow_beams or USUAL_BEAMS
        first = first_index(table.path, rows.beams, beams, options.trace_first_index)
        self.reading |= {"layout": "a row for each slot, with its best beam", "first_index": first}
        best = rows.beams[:, 0] - first
        return from_indices(table.path, best, self._passes(best), beams, self.reading)

    def _slots_of_rows(self) -> np.ndarray | None:
        """The slot of each row of a table with a beam and a power; None if the rows are best beams."""
        table, roles, rows = self.table, self.roles, self.rows
        beams = rows.beams[:, 0]
        if found := sweeps.sweep_starts(rows.passes, rows.time, beams):
            starts, self.reading["sweeps_from"] = found
            return starts.cumsum(dtype=np.int32) - 1
        if sweeps.like_best_beams(rows.passes, rows.time, beams):
            if "power" not in roles.named:
                return None
            self._check_times()
            return np.arange(len(beams))
        beam, power = table.spell(roles.beams), table.spell(roles.powers)
        raise InputError(
            f"{table.path}: each row could be one beam of a sweep, with its power in {power}, or a slot with its best "
            f"beam in {beam}, and nothing shows where a sweep starts; set trace_columns to time=NAME for a column that "
            f"is the same throughout a sweep{self._other_times()}, or to power=none for best beams"
        )

    def _listed(self, slots: np.ndarray, layout: str) -> Recording:
        """The recording of a table that names the beam of each power."""
        table, rows = self.table, self.rows
        doubts.check_one_cell(table, self.roles, rows)
        doubts.check_one_user(table, self.roles, rows, slots)
        self._to_linear(slots if rows.beams.shape[1] == 1 else None)
        if (stray := (rows.beams == NO_BEAM) & (rows.powers > 0)).any():
            row, column = np.argwhere(stray)[0]
            raise InputError(f"{table.place(rows.lines[row], self.roles.beams[column])}: a power has no beam")
        starts = np.flatnonzero(changes(slots))
        if rows.split is not None and (mixed := changes(rows.split) & ~changes(slots)).any():
            place = table.place(rows.lines[mixed.argmax()], self.roles.split[0])
            raise InputError(f"{place}: the split changes within a slot; give all rows of a slot the same split")
        longest = int(np.diff(starts, append=len(slots)).max()) * rows.beams.shape[1]
        first, count = listed_beams(table.path, rows.beams, longest, self.options)
        check_size(4.0 * len(starts) * count, f"{table.path}, as {len(starts):,} slots of {count:,} beams,")
        if (powers := sweeps.spread(slots, rows.beams, rows.powers, first, count)) is None:
            repeat = sweeps.first_repeat(slots, rows.beams)
            assert repeat is not None
            raise self._repeated(*repeat, "list one beam twice in one slot")
        if self.options.narrow_beams is None and longest < count:
            self.reading["notes"].append("the highest beam listed is taken as the last (narrow_beams)")
        self.reading |= {"layout": layout, "first_index": first}
        rows.lines = np.minimum.reduceat(rows.lines, starts).repeat(np.diff(starts, append=len(slots)))
        rows.take(starts)
        return self._of_powers(powers)

    def _to_linear(self, slots: np.ndarray | None) -> None:
        table, rows, columns = self.table, self.rows, self.roles.powers
        header = [table.names[column] for column in columns]
        if (stated := names.stated_by(header)) is None:
            raise InputError(f"{table.path}: some powers are in dB and some are linear")
        rows.powers, found = linear_powers(
            table.path,
            rows.powers,
            stated._replace(unnamed=stated.unnamed and not self.roles.beams),
            self.options.trace_unit,
            lambda row, column: table.place(rows.lines[row], columns[column]),
            slots,
        )
        if found["unit"] == "linear" and names.words(header[0]) & names.AMPLITUDE:
            raise InputError(f"{table.path}: {header[0]} holds amplitudes; square them, and name them as powers")
        if stated.loss:
            self.reading["notes"].append("the values are losses")
        self.reading |= found

    def _of_powers(self, powers: np.ndarray) -> Recording:
        best = np.where(powers.any(-1), powers.argmax(-1), NO_BEAM)
        return from_powers(self.table.path, powers, self._passes(best), self.reading)

    def _check_times(self) -> None:
        """Refuse two slots of one pass at one time. A time that only says when each pass began is ignored."""
        rows = self.rows
        if rows.time is None:
            return
        inside = ~changes(rows.passes)
        if not (repeats := inside & ~changes(rows.time)).any():
            return
        if "time" in self.roles.named or not rows.passes.any() or (repeats != inside).any():
            raise self._repeated(int(repeats.argmax()) - 1, int(repeats.argmax()), "have the same time")
        self.roles.time, rows.time = [], None
        rows.take(np.lexsort((rows.lines, rows.passes)))

    def _repeated(self, earlier: int, later: int, problem: str) -> InputError:
        table, roles = self.table, self.roles
        first, second = sorted(self.rows.lines[[earlier, later]])
        ignored = table.spell(roles.ignored(table))
        own = "".join(f"{table.names[column]}+" for column in roles.passes)
        advice = f"If they belong to different users, name the column that tells them apart: pass={own}NAME. "
        if roles.beams and not roles.powers:
            advice += "If they are beams of one sweep, name their power: power=NAME. "
        advice += f"If one follows the other, name a finer time: time=NAME{self._other_times()}{NO_TIME}"
        return InputError(
            f"{table.path}, {table.row_word}s {first} and {second} {problem}"
            f"{f' ({table.spell(roles.time)})' if roles.time else ''}, so trace_columns must say more. "
            f"{advice.replace('set trace_columns to ', '')}. Unused columns: {ignored or 'none'}"
        )

    def _other_times(self) -> str:
        ignored = set(self.roles.ignored(self.table))
        free = [name if column in ignored else "" for column, name in enumerate(self.table.names)]
        others = [columns[-1] for columns in time_candidates(self.table, free)]
        return f" (perhaps {self.table.spell(others)})" if others else ""

    def _passes(self, best: np.ndarray) -> Passes:
        """The pass of each slot: by its columns or, where none names the passes, by the gaps in time."""
        table, roles, slots = self.table, self.roles, self.rows
        passes, gaps = slots.passes, np.zeros(0, bool) if slots.time is None else long_gaps(slots.passes, slots.time)
        doubts.check_running_number(table, roles, slots)
        doubts.check_order(table, roles, slots, best)
        doubts.check_passes(table, roles, slots, best, bool(gaps.any()))
        doubts.check_minutes(table, roles, slots, gaps)
        pass_names: list[str] | None = slots.names
        one_user = not passes.any() and all(names.words(table.names[column]) & names.USER for column in roles.passes)
        if gaps.any() and one_user and "pass" not in roles.named:
            passes, pass_names = gaps.cumsum(), None
            self.reading["passes_from"] = f"gaps of over {GAP_STEPS} usual steps"
        else:
            if roles.passes:
                self.reading["passes_from"] = table.spell(roles.passes)
            if gaps.any():
                self.reading["notes"].append(f"long gaps played across: {np.count_nonzero(gaps):,}")
        columns = {"pass": roles.passes, "time": roles.time, "beam": roles.beams, "power": roles.powers}
        columns["split"] = roles.split
        self.reading |= {
            "order": table.spell(roles.time) or "the file's rows",
            "columns": {role: table.spell(found) for role, found in columns.items() if found},
            "ignored_columns": [table.names[column] for column in roles.ignored(table) if table.names[column]],
        }
        return Passes(passes, pass_names, slots.split)
