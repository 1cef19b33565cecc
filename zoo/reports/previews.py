"""Writes what a system shows of itself during training."""

from pathlib import Path

from torch import Tensor

from zoo.reports.pictures import save_grid


def save_preview(preview: Tensor, folder: Path, name: str) -> Path:
    """Writes images as a grid, and returns the file."""
    path = folder / f"{name}.png"
    save_grid(preview, path)
    return path
