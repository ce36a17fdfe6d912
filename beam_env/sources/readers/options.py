"""The settings that tell a reader what its file leaves open."""

from dataclasses import dataclass

from beam_env.errors import InputError

NONE = "none"  # in `trace_columns`: no column has this role


@dataclass(frozen=True)
class Options:
    """What the user has said about a file. Whatever is not set is read from the file, or asked for."""

    trace_unit: str | None = None
    trace_first_index: int | None = None
    trace_columns: tuple[tuple[str, str], ...] = ()  # pairs of a role and a column's name
    narrow_beams: int | None = None

    def allow(self, content: str, *names: str) -> None:
        """Refuse the trace settings other than `names`, since they have no effect on a file with this content."""
        for name in ("trace_unit", "trace_first_index", "trace_columns"):
            if name not in names and getattr(self, name) not in (None, ()):
                raise InputError(f"{name} does not apply to {content}")
