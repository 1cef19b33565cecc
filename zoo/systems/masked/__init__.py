"""The family of diffusion on tokens, with a form for images and one for motions."""

from zoo.systems.masked.family import Masked
from zoo.systems.masked.images import MaskedImages
from zoo.systems.masked.motions import MaskedMotions

__all__ = ["Masked", "MaskedImages", "MaskedMotions"]
