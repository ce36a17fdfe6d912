"""A user's function as a source: `channel(rng, settings)` gives the channel of one episode."""

import inspect
from hashlib import blake2b
from typing import Any

import numpy as np

from beam_env.capabilities import SCATTERING, SITE
from beam_env.errors import InputError, shown
from beam_env.importing import import_named
from beam_env.recording import check_channels
from beam_env.settings import PROBING, SPLITS, Settings, read_keywords
from beam_env.sources.base import Episodes, Source
from beam_env.sources.channels import Beamformer
from beam_env.user_arrays import to_numpy

CHECKED_EPISODES = 24  # by which a result knows the function; a third of them from each split


class Function(Source):
    """An endless source. Each episode's random generator follows from its split, its seed and its number."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.name = settings.channel_name
        self.function = import_named(settings.channel) if isinstance(settings.channel, str) else settings.channel
        if not callable(self.function):
            raise InputError(f"channel: {self.name} is {shown(self.function)}, not a function")
        try:
            inspect.signature(self.function).bind("rng", "settings")
        except TypeError as error:
            raise InputError(f"the channel function {self.name} must take (rng, settings): {error}") from None
        except ValueError:
            pass  # a compiled function may not state its arguments
        # Every agent must meet the same channel, so the function sees nothing of how it is probed.
        probing = (name for name in (*PROBING, "beam_pairs") if name not in settings.task.unused)
        self._shown = settings.replace(**dict.fromkeys(probing))
        self._shape = settings.slots + settings.delay_slots, *settings.channel_shape
        self._beamformer = Beamformer(settings)
        self._check_function()

    def fill(self, episodes: Episodes, rows: np.ndarray) -> None:
        for part in self._beamformer.in_parts(rows, 1):
            channels = self._channels(episodes.key[part].view(np.uint64).tolist(), self._shown)
            self._beamformer.write(channels[:, :, None], episodes, part)

    def checksum(self) -> str:
        """A checksum of some episodes of each split, by which a result knows it."""
        digest = blake2b(digest_size=8)
        for number, split in enumerate(SPLITS):
            keys = list(range(number, CHECKED_EPISODES, len(SPLITS)))
            digest.update(self._repeatable_channels(keys, self._shown.replace(split=split)).tobytes())
        return digest.hexdigest()

    def _channels(self, keys: list[int], settings: Settings) -> np.ndarray:
        """The channels [episodes, slots, *channel_shape] for these keys."""
        channels = np.empty((len(keys), *self._shape), np.complex64)
        for row, key in enumerate(keys):
            returned = self.function(np.random.default_rng(key), settings)
            if not (type(returned) is np.ndarray and returned.shape == self._shape and returned.dtype.kind == "c"):
                returned = self._converted(returned)
            channels[row] = returned
        slots, label = self._shape[0], f"the channel function {self.name}"
        if not check_channels(label, channels.reshape(len(keys) * slots, -1), np.full(len(keys), slots)).all():
            raise InputError(f"{label} returned an episode of only zeros, in which no beam is the best")
        return channels

    def _converted(self, returned: Any) -> np.ndarray:
        array = to_numpy(f"what the channel function {self.name} returns", returned)
        if array.dtype.kind != "c" or array.shape not in (self._shape, (*self._shape[:-1], *self.settings.array.shape)):
            axes = "antennas" if len(self._shape) == 2 else "the user's antennas, antennas"
            raise InputError(
                f"the channel function {self.name} must return complex numbers of shape [slots + delay_slots, "
                f"{axes}] = {list(self._shape)}, not {array.dtype} of shape {array.shape}. Take those sizes from "
                "its settings, or give the settings slots and antennas, and ue_antennas if the user has several"
            )
        return array.reshape(self._shape)

    def _repeatable_channels(self, keys: list[int], settings: Settings) -> np.ndarray:
        """The channels for these keys. They are made twice, and refused if they differ."""
        channels = self._channels(keys, settings)
        largest = np.abs(channels).max(tuple(range(1, channels.ndim)), keepdims=True)
        if (np.abs(channels - self._channels(keys, settings)) > 1e-4 * largest).any():
            raise InputError(
                f"the channel function {self.name} gives another channel each time, so agents could not be compared "
                "on the same episodes. Draw all random numbers from its argument rng"
            )
        return channels

    def _check_function(self) -> None:
        """Refuse a function whose first episode cannot be played again, and a setting that it ignores."""
        s = self.settings
        self._repeatable_channels([0], self._shown)
        unread = {name for name in SITE | SCATTERING if s.is_changed(name)}
        implied = read_keywords({"scenario": s.scenario, "speed_mps": s.speed_mps})
        if s.acceleration_mps2 == implied.get("acceleration_mps2"):
            unread.discard("acceleration_mps2")  # the scenario or the speed changed it, not the user

        class Watched(Settings):
            def __getattribute__(self, name: str) -> Any:
                unread.discard(name)
                return super().__getattribute__(name)

        watched = object.__new__(Watched)
        vars(watched).update(vars(self._shown))
        for key in range(CHECKED_EPISODES):
            if unread:
                self._channels([key], watched)
        if unread:
            raise InputError(f"{min(unread)} does not apply to the channel function {self.name}, which never reads it")
