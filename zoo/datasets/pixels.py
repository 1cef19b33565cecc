"""What the numbers in images mean, and a key that knows an image again."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zoo.core.errors import ZooError
from zoo.datasets.holdout import content_key

Pixels = NDArray[np.uint8]

DEPTHS = (8, 10, 12, 14, 16)
RANGES = ((0, 1), (-1, 1), (0, 255))
OVERSHOOT = 0.1
"""Of a range, which resampling may have left beyond its ends."""
DARK = 1 / 16
"""Of white. An image with nothing brighter looks black."""
KEY_ROWS = 64


def depth_for(peak: float) -> int:
    """The fewest bits, of those that cameras and scanners have, that hold the brightest value."""
    return next(bits for bits in DEPTHS if peak < 2**bits)


def black_and_white(low: float, high: float, dtype: np.dtype[Any]) -> tuple[int, int]:
    """The range that a whole data set is in, judged by its darkest and brightest values."""
    if dtype.kind in "iu" and low >= 0 and 255 < high < 2**16:
        return 0, 2 ** depth_for(high) - 1
    for black, white in RANGES:
        span = white - black
        if black - OVERSHOOT * span <= low and black + DARK * span < high <= white + OVERSHOOT * span:
            return black, white
    raise ZooError(
        f"the images hold {dtype} values from {low:g} to {high:g}, so it is not clear what is black and what is white. "
        "Give bytes (uint8), or floats from 0 to 1, from −1 to 1 or from 0 to 255."
    )


def check_shape(pixels: NDArray[Any]) -> None:
    if pixels.ndim != 4 or pixels.shape[1] not in (1, 3):
        raise ZooError(
            f"each image has the shape {pixels.shape[1:]}, and needs (C, H, W) with 1 or 3 channels. "
            "For a batch (N, H, W, C), give pixels.transpose(0, 3, 1, 2); for (N, H, W), pixels[:, None]."
        )


def image_key(pixels: NDArray[Any]) -> int:
    """Of whole numbers (C, H, W). The mirror image has the same key, and so has grey that is stored as colour."""
    rows = pixels[:, :: math.ceil(pixels.shape[1] / KEY_ROWS)].astype("<u4")
    packed = rows[0] << 16 | rows[len(rows) // 2] << 8 | rows[-1] if pixels.dtype == np.uint8 else rows[0]
    return content_key(min(packed.tobytes(), packed[:, ::-1].tobytes()) + str(pixels.shape[1:]).encode())
