"""Writes what a system shows of itself during training."""

from pathlib import Path

from torch import Tensor

from zoo.motion.clips import Clips
from zoo.reports.pictures import save_grid
from zoo.reports.skeletons import save_clips


def save_preview(preview: Tensor | Clips, folder: Path, name: str) -> Path:
    """Writes images as a grid, or motions as an animation, and returns the file."""
    if isinstance(preview, Clips):
        save_clips(preview, path := folder / f"{name}.gif")
    else:
        save_grid(preview, path := folder / f"{name}.png")
    return path
