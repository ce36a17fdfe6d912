"""Matrix products that leave the other cores to torch."""

import numpy as np
from threadpoolctl import ThreadpoolController

_BLAS = ThreadpoolController().select(user_api="blas")


def product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """`left @ right` on one thread: BLAS's idle threads spin, and stall a torch network that runs in between."""
    with _BLAS.limit(limits=1):
        return left @ right
