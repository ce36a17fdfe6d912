"""Reading in a forked process, such as a worker of a vector environment.

polars waits for ever in a fork of a process that has used it, since a fork has none of its threads.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from typing import Any

_CALL = """
import pickle, sys
sys.path[:] = pickle.load(sys.stdin.buffer)
function, arguments = pickle.load(sys.stdin.buffer)
try:
    answer = function(*arguments)
except (ValueError, OSError) as error:
    answer = error
pickle.dump(answer, sys.stdout.buffer)
"""
_polars_is_stuck = False


def _after_fork() -> None:
    global _polars_is_stuck
    _polars_is_stuck = "polars" in sys.modules


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def with_working_polars[Result](function: Callable[..., Result], *arguments: Any) -> Result:
    """Call a function here or, where polars would not work, in a fresh Python process."""
    if not _polars_is_stuck:
        return function(*arguments)
    request = pickle.dumps(sys.path) + pickle.dumps((function, arguments))
    done = subprocess.run([sys.executable, "-P", "-c", _CALL], input=request, stdout=subprocess.PIPE, check=True)
    if isinstance(answer := pickle.loads(done.stdout), Exception):
        raise answer
    return answer
