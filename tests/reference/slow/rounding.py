"""The project computes in float32 and the reference in float64. Next to a border, both sides are right."""

import math

MARGIN_DB = 3e-4


class TooCloseToCall(Exception):
    """Rounding decides what happens next. The test drops such a case, so its tolerances can stay tight."""


def decibels(power):
    return 10 * math.log10(power) if power > 0 else -math.inf


def round_down(value_db, step_db):
    """The largest multiple of the step that is not above the value."""
    if abs(math.remainder(value_db, step_db)) < MARGIN_DB:
        raise TooCloseToCall
    return step_db * math.floor(value_db / step_db)


def largest(powers):
    """The largest power. Equal powers are a true tie, as a log in whole dB has them. Nearly equal ones are not."""
    most = max(powers)
    for power in powers:
        if power != most and decibels(most) - decibels(power) < MARGIN_DB:
            raise TooCloseToCall
    return most


def at_most(value_db, limit_db):
    """Whether a value is within a limit. One that is exactly on it is, as in a log in whole dB."""
    if math.isclose(value_db, limit_db):
        return True
    if abs(value_db - limit_db) < MARGIN_DB:
        raise TooCloseToCall
    return value_db < limit_db
