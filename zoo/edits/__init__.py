"""Image edits: the targets that latent directions learn to reproduce."""

from zoo.core.catalogue import exports
from zoo.edits.base import Edit, Effect, apply_edits

__getattr__ = exports(__name__)
__all__ = ["Edit", "Effect", "apply_edits"]
