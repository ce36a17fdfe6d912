"""Procedure A of clause 7.6.3.2: how the clusters change as the user moves.

With a base station that stands still, equations 7.6-9, 7.6-13 and 7.6-14 describe a path that comes from a fixed
point, the cluster's image. So its length L and its direction of arrival follow from the geometry. With theta the
zenith of arrival and psi the azimuth of arrival from the heading, equations 7.6-10b, 7.6-11 and 7.6-12 become

    d ZOD = cos(theta) cos(psi) ds / L        d AOD = X sin(psi) ds / (L sin(ZOD))

for a move of ds metres. They are summed at the midpoints of steps under a metre.
"""

from typing import Any

import numpy as np

from beam_env.kernels.compiling import kernel
from beam_env.kernels.draws import phasor
from beam_env.kernels.tr38901.state import AOD, ZOD
from beam_env.kernels.tr38901.user import TURN

STEP_M = 1.0
TINY_M = 1e-6  # keeps a user who walks under an image, or through it, from dividing by zero
LEAST_SINE = 1e-3  # and likewise a path that leaves straight up or down


@kernel
def move(state: Any, start: float, end: float) -> None:
    """Update every cluster's length, departure and travel for a move between two values of the user's progress.

    A ray whose arrival is offset by a in zenith and b in azimuth shortens by the integral of sin(theta + a)
    cos(psi + b) ds (equation 7.5-25). Multiplied out, that needs four integrals for a whole cluster, its travel:
    of sin(theta) cos(psi), cos(theta) cos(psi), sin(theta) sin(psi) and cos(theta) sin(psi).
    """
    for cluster in range(state.clusters):
        ahead, left, up = state.image[0, cluster] - end, state.image[1, cluster], state.image[2, cluster]
        length = np.sqrt(ahead * ahead + left * left + up * up) if end != start else state.length[cluster]
        state.travel[0, cluster] = state.length[cluster] - length
        state.travel[1, cluster] = state.travel[2, cluster] = state.travel[3, cluster] = 0
        state.length[cluster] = length
    if end != start:
        steps = int(abs(end - start) / STEP_M) + 1
        step_m = (end - start) / steps
        for step in range(steps):
            _step(state, start + (step + 0.5) * step_m, step_m)


@kernel
def _step(state: Any, middle: float, step_m: float) -> None:
    for cluster in range(state.clusters):
        ahead, left, up = state.image[0, cluster] - middle, state.image[1, cluster], state.image[2, cluster]
        ground = ahead * ahead + left * left + TINY_M**2
        per_ground, per_length = 1 / np.sqrt(ground), 1 / np.sqrt(ground + up * up)
        forward, sideways, cos_zenith = ahead * per_ground * step_m, left * per_ground * step_m, up * per_length
        state.travel[1, cluster] += cos_zenith * forward
        state.travel[2, cluster] += left * per_length * step_m
        state.travel[3, cluster] += cos_zenith * sideways
        tilt = cos_zenith * forward * per_length * (1 / TURN)
        sine = np.maximum(abs(phasor(state.angles[ZOD, cluster] + tilt / 2)[1]), LEAST_SINE)
        state.angles[ZOD, cluster] += tilt
        state.angles[AOD, cluster] += state.mirror[cluster] * sideways * per_length / (TURN * sine)
