"""What the name of a column says about it."""

import re
from functools import lru_cache
from typing import NamedTuple

from beam_env.sources.readers.units import Stated


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


ID = _set("id ids index indices idx no nr num number name label")
PASS = _set("pass seq sequence episode trajectory traj track run drive trial route trip session lap experiment walk")
RUNNING = _set("seq sequence")  # these may count rows instead of passes
USER = _set("ue user imsi imei supi rnti crnti device terminal vehicle car client sta phone handset mobile subscriber")
CELL = _set("pci cell cellid nci gnb bs trp site arfcn nrarfcn")
CLOCK = _set("time timestamp stamp datetime date t ts epoch utc elapsed seconds secs sec ms millis milliseconds")
CLOCK_DETAIL = _set("s us \u00b5s \u03bcs ns micros nanos in of day iso unix gps local rel relative abs absolute")
CLOCK_DETAIL |= _set("system host wall clock log sim rx recv received capture record recorded event")
SWEEP = _set("sweep scan snapshot burst report measurement meas round")
COUNTER = SWEEP | _set("sample step frame sfn slot tick tti iteration packet counter")
BEAM = _set("beam beams ssb ssbri cri codeword")
BEST = _set("best optimal serving strongest selected top")
RADIO = _set("nr g l ss csi rs dl unit ghz mmwave narrow pcell")  # as in "5G NR SS-RSRP" and "L1-RSRP"
POWER = _set("rsrp brsrp rsrps power powers pwr rss strength level")
RATIO = _set("rssi snr sinr gain gains")  # taken for the power only where no column holds the power itself
LOSS = _set("loss losses pathloss pl attenuation")
AMPLITUDE = _set("amplitude amplitudes amp magnitude mag")
POWER_DETAIL = _set("b p rx received measured signal path value")
DB, LINEAR = _set("db dbm dbw"), _set("mw w watt watts lin linear")

TAG = _set("id uid tag name")  # a column with such a word may name passes
NO_PASS = BEAM | CLOCK | COUNTER | POWER | RATIO | LOSS | _set("rank order subframe split")  # never name a pass

_KNOWN = ID | PASS | USER | CELL | CLOCK | CLOCK_DETAIL | COUNTER | BEAM | BEST | RADIO | POWER | RATIO | LOSS
_KNOWN |= POWER_DETAIL | DB | LINEAR | {"tx", "test"}
_WORD = re.compile("|".join(sorted((word for word in _KNOWN if len(word) > 1), key=lambda word: (-len(word), word))))


def plain(name: str) -> str:
    """A column's name in lower case, with its words and numbers joined by underscores."""
    return "_".join(re.findall(r"[^\W\d_]+|\d+", name.lower()))


@lru_cache(maxsize=4096)
def words(name: str) -> frozenset[str]:
    """The words of a name, without its numbers. Known words that are run together come apart: SSBIndex."""
    found: list[str] = []
    for letters in re.findall(r"[^\W\d_]+", name.lower()):
        parts = _WORD.findall(letters)
        found += parts if "".join(parts) == letters else [letters]
    return frozenset(found)


def says(name: str, core: frozenset[str], detail: frozenset[str] = ID) -> bool:
    """Whether a name has one of the `core` words, and besides them only words of `detail`."""
    return bool((found := words(name)) & core) and found <= core | detail


def is_beam(name: str) -> bool:
    """Whether a column of this name holds beam numbers."""
    return (
        says(name, BEAM, ID | BEST | RADIO | {"tx", "bs", "gnb"})
        or says(name, _set("best"))
        or words(name) in ({"tx", "index"}, {"tx", "idx"}, {"tx", "sector"}, {"csi", "rs", "index"})
    )


def is_receive_beam(name: str) -> bool:
    """Whether a column of this name holds the numbers of the user's beams."""
    return bool(words(name) & {"rx", "ue", "receive"} and words(name) & BEAM) or says(name, _set("rx"))


def power_rank(name: str, numbered: bool) -> int | None:
    """How surely a column holds powers: 0 is the surest, and None is not at all.

    Among columns with the beams' numbers in their names, `beam_3` or a bare `3` is enough.
    """
    found, quantities = words(name), POWER | RATIO | LOSS
    allowed = quantities | BEAM | RADIO | POWER_DETAIL | DB | LINEAR
    if numbered and (found & BEAM or not found & quantities):
        allowed |= {"tx"}
    if not found <= allowed or not (found & (quantities | DB | LINEAR) or numbered):
        return None
    if found and found <= RADIO - {"narrow"} | {"path", "value"}:
        return None
    return 2 if found & LOSS else 1 if found & RATIO else 0


def stated_by(names: list[str]) -> Stated | None:
    """What the names of power columns say about their values; None if they contradict each other."""
    found = frozenset().union(*map(words, names))
    if found & DB and found & LINEAR:
        return None
    unit = "db" if found & DB else "linear" if found & LINEAR else None
    unnamed = not found & (POWER | RATIO | LOSS | {"p"})
    return Stated(unit, bool(found & {"dbm", "dbw"} or ("rsrp" in found and not unit)), bool(found & LOSS), unnamed)


class Family(NamedTuple):
    """Columns whose names differ only in a number."""

    pattern: str  # the first one's name, with * for the number
    numbers: list[int]  # rising
    columns: list[int]


def families(names: list[str]) -> list[Family]:
    """All sets of two or more columns whose names differ in one number, and perhaps in a unit: the largest first."""
    found: dict[tuple[str, ...], list[tuple[int, int, str]]] = {}
    for column, name in enumerate(names):
        for number in re.finditer(r"\d{1,9}", name):
            before, after = name[: number.start()], name[number.end() :]
            if (name.strip().isdecimal() or words(name)) and plain(before).split("_")[-1] != "l":  # L1 is a layer
                parts = f"{plain(before)}_*_{plain(after)}".split("_")
                key = tuple(part for part in parts if part and part not in DB | LINEAR)
                found.setdefault(key, []).append((int(number[0]), column, f"{before}*{after}"))
    result = []
    for members in sorted(found.values(), key=len, reverse=True):
        numbers, columns, patterns = zip(*sorted(members), strict=True)
        if len(set(numbers)) > 1:
            result.append(Family(patterns[0], list(numbers), list(columns)))
    return result


def columns_named(header: list[str], name: str) -> list[int]:
    """The columns that one entry of `trace_columns` means: a name, names joined by +, or a name with * for a number."""
    for tidy in (str.strip, plain):
        found = [column for column, other in enumerate(header) if tidy(other) == tidy(name) != ""]
        if found and "*" not in name:
            return found
    if "+" in name:
        parts = [columns_named(header, part) for part in name.split("+")]
        return [column for part in parts for column in part] if all(parts) else []
    pattern = re.escape(name.strip() if "*" in name else f"{name}[*]").replace(r"\*", r"(\d+)", 1)
    matches = [re.fullmatch(pattern, other, re.IGNORECASE) for other in header]
    numbers = {column: int(match[1]) for column, match in enumerate(matches) if match}
    return sorted(numbers, key=numbers.__getitem__)
