"""Importing the code that a user names."""

import pkgutil
import sys
from pathlib import Path
from typing import Any

from beam_env.errors import InputError


def import_named(name: str) -> Any:
    """The object that the user names as `module:name`. The module may lie in the current folder."""
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.insert(0, here)
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError, SyntaxError) as error:
        raise InputError(f"cannot import {name}: {error}") from None
