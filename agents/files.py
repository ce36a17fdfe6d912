"""Writing files so that an interruption or a full disk leaves the old one whole."""

import os
from pathlib import Path


def write_whole(path: Path, content: bytes | str) -> None:
    """Replace a file in one step, once its new content is on the disk."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, f"cannot write {path}: {error.strerror}") from error
    finally:
        partial.unlink(missing_ok=True)
