"""Networks. Shapes: N batch, C channels, H height, W width."""

from zoo.architectures.adversarial import Encoder, Generator, Head
from zoo.architectures.base import Denoiser, FrameDenoiser
from zoo.architectures.pretrained import Pretrained
from zoo.core.catalogue import exports

__getattr__ = exports(__name__)
__all__ = ["Denoiser", "Encoder", "FrameDenoiser", "Generator", "Head", "Pretrained"]
