"""Latitude and longitude as metres east and north of an origin."""

import numpy as np

from beam_env.errors import InputError

Origin = tuple[float, float]  # latitude and longitude in degrees
METRES_PER_DEGREE = 6_371_000 * np.pi / 180  # on a sphere; the true length is within 0.6% of this
LARGEST_CONTEXT = 1e6  # no value of the side information is further from zero


def origin_of(degrees: np.ndarray) -> Origin:
    """An origin amid these latitudes and longitudes [rows, 2]. The order of the rows does not matter."""
    latitude, longitude = np.quantile(degrees, 0.5, axis=0, method="lower").round(4).tolist()
    return latitude, longitude


def to_metres(degrees: np.ndarray, origin: Origin) -> np.ndarray:
    """Latitudes and longitudes [rows, 2] as metres east and north of the origin (an equirectangular projection)."""
    north, east = (degrees - origin).T
    east = (east + 180) % 360 - 180
    metres = np.column_stack([east, north]) * _metres_per_degree(origin)
    if np.abs(metres).max() > LARGEST_CONTEXT:
        latitude, longitude = degrees[np.abs(metres).max(-1).argmax()]
        raise InputError(
            f"the position {latitude:g}, {longitude:g} is over {LARGEST_CONTEXT / 1000:,.0f} km from the origin "
            f"{origin[0]:g}, {origin[1]:g} (context_origin), so they are not of one site"
        )
    return metres


def to_degrees(metres: np.ndarray, origin: Origin) -> np.ndarray:
    """The inverse of `to_metres`."""
    return (metres / _metres_per_degree(origin))[:, ::-1] + origin


def _metres_per_degree(origin: Origin) -> np.ndarray:
    """The length of a degree of longitude and of latitude."""
    return METRES_PER_DEGREE * np.array([np.cos(np.radians(origin[0])), 1])
