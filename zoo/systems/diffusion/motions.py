"""Gaussian diffusion of motions."""

from collections import deque
from collections.abc import Sequence

import torch
from torch import Tensor

from zoo.architectures.base import FrameDenoiser
from zoo.architectures.sequences import Layout
from zoo.core.errors import ArgumentError
from zoo.core.runtime.randomness import SampleNoise
from zoo.datasets.base import Batch
from zoo.spaces.base import MotionSpace
from zoo.systems.diffusion.family import Diffusion, Known
from zoo.systems.motion_family import Given, MotionGenerator, Order

EXAMPLE = {
    "extends": "specs/quick/mdm.json",
    "data": {"count": 16, "max_frames": 16},
    "system": {
        "denoiser": {"width": 8, "layers": 1, "heads": 2},
        "conditioner": {"encoder": {"width": 8, "vocabulary": 40}},
        "sampler": {"steps": 3},
        "optimizer": {"type": "adam"},
    },
}


class MotionDiffusion(Diffusion, MotionGenerator):
    """It denoises the features of all the frames of a motion at once."""

    models = MotionSpace
    example = EXAMPLE
    space: MotionSpace

    def check_denoiser(self) -> None:
        if not isinstance(self.denoiser, FrameDenoiser):
            raise ArgumentError("denoiser.type", "this network denoises images, and the space holds motions.")

    def draw_chunk(self, request: Batch | None, order: Order, given: Sequence[Given]) -> list[Tensor]:
        layout = Layout(order.lengths, self.device)
        padded_noise = SampleNoise(order.seed, order.numbers, (self.max_frames, *self.space.shape), self.device)

        def noise() -> Tensor:
            return layout.pack(padded_noise())

        denoise = self.estimator(self.embedded(request), order.guidance, layout)
        if given:
            denoise = self.keeping(self._known(given), denoise, order.sampler, noise)
        (last,) = deque(self.walk(order.sampler, denoise, noise), maxlen=1)
        return layout.split(self.space.decode(last.x))

    def _known(self, given: Sequence[Given]) -> Known:
        features = torch.cat([self.features_of(joints) for joints, _ in given]).to(self.device)
        # A frame's features hold the step to the next frame, so both must be kept.
        kept = torch.cat([kept & torch.cat([kept[1:], kept[-1:]]) for _, kept in given])
        return Known(self.space.encode(features), kept[:, None].to(self.device))
