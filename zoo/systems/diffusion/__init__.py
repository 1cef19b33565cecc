"""The family of Gaussian diffusion, with a form for images and one for motions."""

from zoo.systems.diffusion.family import Diffusion
from zoo.systems.diffusion.images import ImageDiffusion
from zoo.systems.diffusion.motions import MotionDiffusion

__all__ = ["Diffusion", "ImageDiffusion", "MotionDiffusion"]
