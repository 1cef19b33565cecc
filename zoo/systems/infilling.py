"""Joins generated frames to given ones. Motions are (F, J, 3), on the CPU."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from zoo.core.errors import ZooError
from zoo.motion.rotations import turned

Keep = slice | range | Tensor | np.ndarray | Sequence[int | slice | range]


def kept_frames(keep: Keep, frames: int, stride: int) -> Tensor:
    """Which frames to keep, as a mask. It must cover a whole token, or the model would know nothing of them."""
    mask = np.zeros(frames, dtype=bool)
    listed = isinstance(keep, list | tuple) and any(isinstance(part, slice | range) for part in keep)
    for part in keep if listed else [keep]:  # type: ignore[union-attr]
        try:
            chosen = np.arange(frames)[part if isinstance(part, slice) else np.asarray(part)]
        except IndexError as error:
            raise ZooError(f"The frames to keep do not fit a motion of {frames} frames: {error}") from error
        if not chosen.size:
            raise ZooError(f"A span to keep holds none of the motion's {frames} frames.")
        mask[chosen] = True
    if mask.all():
        raise ZooError(f"That keeps all {frames} frames, and leaves nothing to generate.")
    if not mask[: frames - frames % stride].reshape(-1, stride).all(1).any():
        raise ZooError(f"Keep at least one whole token: {stride} frames in a row, from a multiple of {stride}.")
    return torch.from_numpy(mask)


def bridged(values: Tensor, kept: Tensor) -> Tensor:
    """The kept rows, with straight lines between them, and the nearest one beyond them."""
    places, rows = kept.nonzero()[:, 0].numpy(), values[kept].reshape(int(kept.sum()), -1).numpy()
    columns = [np.interp(np.arange(len(values)), places, column) for column in rows.T]
    return torch.from_numpy(np.stack(columns, 1)).to(values).view(values.shape)


def stitched(made: Tensor, given: Tensor, kept: Tensor) -> Tensor:
    """`made`, turned and shifted so that it equals `given` on the kept frames. Each gap absorbs the change evenly."""
    made = made[: len(given)]
    poses = [joints - joints[:, :1] for joints in (made, given)]
    ours, theirs = (torch.complex(pose[..., 2], pose[..., 0]) for pose in poses)
    angle = (theirs * ours.conj()).sum(1).angle()  # the turn about the vertical that fits best
    angle[kept] = torch.from_numpy(np.unwrap(angle[kept].numpy())).to(angle)
    angle = bridged(angle, kept)
    path = turned(made[:, 0].diff(dim=0, prepend=made[:1, 0]), angle).cumsum(0)
    made = turned(poses[0], angle[:, None]) + path[:, None]
    return torch.where(kept[:, None, None], given, made + bridged(given - made, kept))
