"""Data sets. Building one reads nothing: files are opened when a split is asked for."""

from zoo.core.catalogue import exports
from zoo.datasets.base import Batch, Dataset, Split
from zoo.datasets.images import ImageDataset, Images
from zoo.datasets.motions import MotionDataset, Motions

__getattr__ = exports(__name__)
__all__ = ["Batch", "Dataset", "ImageDataset", "Images", "MotionDataset", "Motions", "Split"]
