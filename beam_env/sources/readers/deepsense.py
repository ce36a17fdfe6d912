"""The official download of a DeepSense 6G scenario: a table that lists a file of powers for each slot."""

from dataclasses import replace

import numpy as np

from beam_env.errors import InputError
from beam_env.recording import Recording
from beam_env.sources.readers import log
from beam_env.sources.readers.arrays import PASSES, POWERS
from beam_env.sources.readers.cells import Labels, sample_numbers
from beam_env.sources.readers.names import is_beam, plain
from beam_env.sources.readers.options import NONE, Options
from beam_env.sources.readers.power_files import read_powers
from beam_env.sources.readers.recording import Passes, from_powers
from beam_env.sources.readers.roles import columns_named
from beam_env.sources.readers.rows import pass_numbers
from beam_env.sources.readers.text import Row, TextFile, TextTable
from beam_env.sources.readers.units import Stated


def find_header(file: TextFile) -> Row | None:
    """The header, if this is the scenarioN.csv of an official download."""
    return next((row for row in file.head if plain(POWERS) in map(plain, row[1])), None)


def read(table: TextTable, options: Options) -> Recording:
    """The power files that the table lists or, if `trace_columns` names a beam, that column of best beams.

    The table's beam indices are not read unasked: in one copy they run backwards.
    """
    named = dict(options.trace_columns)
    if "beam" in named:
        return _read_indices(table, named, options)
    options.allow(f"{table.path} of DeepSense, unless it names a column of best beams as beam=NAME", "trace_unit")
    if not (found := columns_named(table.names, PASSES)):
        raise InputError(f"{table.path} has no column {PASSES}")
    passes, column = found[0], columns_named(table.names, POWERS)[0]
    folder, files, lines, labels = table.path.parent.resolve(), [], [], Labels()
    for batch in table.batches([passes, column]):
        labels.add(batch.cells[passes])
        for line, cell in zip(batch.lines, batch.cells[column].str.strip_chars(), strict=True):
            file = (folder / cell.replace("\\", "/")).resolve()
            if not (file.is_relative_to(folder) and file.is_file()):
                beam = next(filter(is_beam, table.names), None)
                advice = f"; to play the best beams alone, set trace_columns to beam={beam}" if beam else ""
                raise InputError(f"{table.path}, line {line}: {cell!r} is no file in that folder{advice}")
            files.append(file)
            lines.append(line)
    if not files:
        raise InputError(f"{table.path} has no rows below its header")
    powers, reading = read_powers(table.path, files, Stated("linear"), options.trace_unit)
    reading |= {
        "passes_from": PASSES,
        "columns": {"pass": table.names[passes], "power": table.names[column]},
        "ignored_columns": [name for place, name in enumerate(table.names) if name and place not in (passes, column)],
    }
    reading = {"layout": "a DeepSense table, which lists a file for each slot"} | reading
    return from_powers(table.path, powers, Passes(*pass_numbers(table, {passes: labels}, np.array(lines))), reading)


def _read_indices(table: TextTable, named: dict[str, str], options: Options) -> Recording:
    """DeepSense's rows are in the order of time, and it counts its beams from 1."""
    options = replace(options, trace_columns=tuple(({"time": NONE, "power": NONE} | named).items()))
    columns = columns_named(table.names, named["beam"])
    if options.trace_first_index is None and columns and not (sample_numbers(table, columns) == 0).any():
        options = replace(options, trace_first_index=1)
    return log.read(table, options)
