"""The mmWave link simulator and its Gymnasium environments. Importing it registers their ids."""

import gymnasium

from beam_env.errors import InputError
from beam_env.settings import ACCESS, ALIGN, SCENARIOS, Settings, make_settings

__all__ = ["ACCESS", "ALIGN", "SCENARIOS", "InputError", "Settings", "make_settings"]

for _id, _name in ((ALIGN, "BeamAlign"), (ACCESS, "BeamAccess")):
    # The environments check their own actions and call order, more cheaply than Gymnasium's wrappers.
    gymnasium.register(
        _id,
        entry_point=f"beam_env.env:{_name}Env",
        vector_entry_point=f"beam_env.vector:{_name}VectorEnv",
        order_enforce=False,
        disable_env_checker=True,
    )
