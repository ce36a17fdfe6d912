"""The settings that tell a reader what its file leaves open, and the error for a file that they do not settle."""

from dataclasses import dataclass

from beam_env.errors import InputError

NONE = "none"  # in `trace_columns`: no column has this role
USUAL_BEAMS = 64  # of a file that holds only best beams, unless `narrow_beams` is set


class LayoutError(InputError):
    """A file whose layout is unknown or ambiguous. `open_recording` adds how to build the Recording by hand."""


@dataclass(frozen=True)
class Options:
    """What the user has said about a file. Whatever is not set is read from the file, or asked for."""

    trace_unit: str | None
    trace_first_index: int | None
    trace_columns: dict[str, str]  # the name of each role's column
    sector: tuple[tuple[float, float], ...]  # `zenith_deg` and `azimuth_deg`
    context: bool  # whether to look for side information that `trace_columns` does not name
    ue_beams: int | None = None
    narrow_beams: int | None = None

    def allow(self, content: str, *names: str) -> None:
        """Refuse the trace settings other than `names`, since they have no effect on a file with this content."""
        for name in ("trace_unit", "trace_first_index", "trace_columns"):
            if name not in names and getattr(self, name) not in (None, {}):
                raise InputError(f"{name} does not apply to {content}")
