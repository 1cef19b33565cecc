"""The interface of augments."""

from torch import Tensor, nn

from zoo.core.markers import interface
from zoo.core.runtime.randomness import Draws


@interface("augment")
class Augment(nn.Module):
    """Transforms real and fake images before they are scored, so that a discriminator cannot learn the data by heart.

    All its randomness comes from `draws`, so a real image and the fake beside it, at every size, change alike.

    Attributes:
        reads_signs: Whether it takes a real image's score above 0 as a sign of overfitting.
    """

    reads_signs = False

    def forward(self, images: Tensor, draws: Draws) -> Tensor:
        """Maps (N, C, H, H) to the same shape, row by row. Gradient penalties differentiate it twice."""
        raise NotImplementedError

    @property
    def strength(self) -> Tensor | None:
        """A scalar to log, if it adapts."""
        return None

    def observe(self, real_scores: Tensor, draws: Draws) -> None:
        """Sees the scores (N, scales) of the real images in one part of a step, perhaps more than once."""

    def after_step(self, step: int) -> None:
        """Adapts to what it has seen. What it keeps for later steps must be in buffers."""
