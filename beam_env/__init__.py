"""The mmWave link simulator and its Gymnasium environments. Importing it registers their ids, and loads no kernel."""

from typing import TYPE_CHECKING, Any

import gymnasium

from beam_env.errors import InputError
from beam_env.recording import Recording
from beam_env.resolve import make_settings
from beam_env.scenarios import SCENARIOS
from beam_env.settings import Settings
from beam_env.tasks.catalogue import ACCESS, ALIGN, ALIGN_3GPP, DESIGN, TASKS

if TYPE_CHECKING:
    from beam_env.datasets import Dataset, dataset

__all__ = [
    "ACCESS",
    "ALIGN",
    "ALIGN_3GPP",
    "DESIGN",
    "SCENARIOS",
    "Dataset",
    "InputError",
    "Recording",
    "Settings",
    "dataset",
    "make_settings",
]

for _id, _task in TASKS.items():
    # The environments check their own actions and call order, more cheaply than Gymnasium's wrappers.
    gymnasium.register(
        _id,
        entry_point=f"beam_env.env:{_task.environment}Env",
        vector_entry_point=f"beam_env.vector:{_task.environment}VectorEnv",
        order_enforce=False,
        disable_env_checker=True,
    )


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from beam_env import datasets

    return getattr(datasets, name)
