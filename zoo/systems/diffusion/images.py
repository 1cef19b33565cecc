"""Gaussian diffusion of images, in pixels or in an autoencoder's space."""

import math
from collections.abc import Iterator, Mapping

import torch
from torch import Tensor

from zoo.architectures.base import Denoiser
from zoo.conditioners.base import Label
from zoo.conditioners.guidance import Guidance
from zoo.core.errors import ArgumentError, ZooError
from zoo.core.runtime.randomness import SampleNoise
from zoo.datasets.base import Batch
from zoo.samplers.base import State
from zoo.samplers.gaussian import DDIM, DPMSolver
from zoo.spaces.base import ImageSpace
from zoo.systems.abilities import Trajectory
from zoo.systems.diffusion.family import EXAMPLE, Diffusion, Known
from zoo.systems.family import SamplerLike
from zoo.systems.image_family import LatentFamily
from zoo.systems.images import blend
from zoo.systems.inputs import ImagesLike, as_mask
from zoo.systems.tokenizer.family import EXAMPLE as TOKENIZER

DECODING_STEPS = 8
OVER_A_STAGE = EXAMPLE | {
    "stages": {"tokenizer": TOKENIZER},
    "system": EXAMPLE["system"] | {"space": {"type": "tokenizer_vectors"}},
}


class ImageDiffusion(Diffusion, LatentFamily):
    """A diffusion model of images.

    Its latent is x_T, flattened.
    """

    models = ImageSpace
    example = OVER_A_STAGE
    space: ImageSpace

    @property
    def latent_dim(self) -> int:  # type: ignore[override]
        return math.prod(self.space.shape)

    def check_denoiser(self) -> None:
        if not isinstance(self.denoiser, Denoiser):
            raise ArgumentError("denoiser.type", "this network denoises motions, and the space holds images.")
        if self.space.shape[-1] % self.denoiser.stride:
            stride = self.denoiser.stride * self.size // self.space.shape[-1]
            nearest = " or ".join(str(k * stride) for k in (self.size // stride, self.size // stride + 1) if k)
            message = f"the denoiser halves images until they are 1/{stride} of the size, which does not go evenly."
            with self.blaming("space"):
                raise ArgumentError("size", f"{message} Use {nearest}, or give the denoiser fewer levels.")

    def sample(
        self,
        n: int | None = None,
        *,
        seed: int = 0,
        first: int = 0,
        sampler: SamplerLike = None,
        label: Label = None,
        text: Label = None,
        guidance: float | None = None,
        noise: Tensor | None = None,
    ) -> Tensor:
        """Draws images.

        Args:
            n: How many. By default, one for each sentence, or 16.
            seed: Sample i of a seed is the same for any `n`, up to rounding.
            first: The number of the first sample.
            sampler: A sampler or its entry, such as `{"type": "ddim", "steps": 50}`.
            label: A class by name or number, or several, which the samples take in turn.
            text: A sentence, or several, likewise.
            guidance: 1 is plain conditioning. By default, the spec's.
            noise: Standard normal noise to start from, (n, *space.shape), in place of the seed's.
        """
        start = None if noise is None else self._accept_noise(noise)
        numbers = self.numbers(n if start is None else len(start), first, text)
        request = self.request(numbers, label=label, text=text)
        return self._images(self._walks(request, numbers, seed, sampler, guidance, start))

    def draw(self, request: Batch | None, numbers: range, seed: int) -> Tensor:
        return self._images(self._walks(request, numbers, seed))

    def trajectory(
        self,
        n: int = 4,
        *,
        moments: int = 12,
        seed: int = 0,
        sampler: SamplerLike = None,
        label: Label = None,
        text: Label = None,
        guidance: float | None = None,
    ) -> Trajectory:
        """Evenly spread moments of what `sample` does with the same arguments, from noise to the image.

        Under a schedule whose noise outgrows the images, the states are shrunk to fit.
        """
        times, numbers = self.chosen_sampler(sampler).times(self.schedule), self.numbers(n)
        steps = [times[i] for i in torch.linspace(0, len(times) - 1, moments).round().long().unique()]
        with self.inference():
            walks = self._walks(self.request(numbers, label=label, text=text), numbers, seed, sampler, guidance)
            kept = [(t, self.schedule.network_input(x, t, "x0"), x0) for t, x, x0 in walks if t in steps]
            states = [torch.cat([self.space.decode(x) for t, x, _ in kept if t == step]) for step in steps]
            estimates = [torch.cat([self.space.decode(x0) for t, _, x0 in kept if t == step]) for step in steps]
        return Trajectory(steps, torch.stack(states, 1), torch.stack(estimates, 1))

    def interpolate(
        self,
        a: ImagesLike,
        b: ImagesLike,
        n: int = 8,
        *,
        seed: int = 0,
        start: int | None = None,
        sampler: SamplerLike = None,
        label: Label = None,
        text: Label = None,
    ) -> Tensor:
        """Blends images linearly, noises the blends alike, and denoises them (Ho et al., 2020, section 4.4).

        Args:
            a: The first image, (C, H, W), or a batch of them.
            b: The last image, or as many as `a` has.
            n: Frames for each pair. The result holds one pair's frames after another.
            seed: Seeds the noise, which all the frames of a pair share.
            start: The step to noise to, by default T/2. Less keeps more of the images.
            sampler: As for `sample`.
            label: The class of all the frames, or one for each.
            text: Likewise, their sentence.
        """
        start = self.schedule.steps // 2 if start is None else start
        if not 1 <= start <= self.schedule.steps:
            raise ZooError(f"start must be a step from 1 to {self.schedule.steps}, not {start}.")
        first, last = (self.in_chunks(self.space.encode, self.accept(ends)) for ends in (a, b))
        blends = blend(first, last, n)
        numbers = range(len(blends))
        request = self.request(numbers, label=label, text=text)
        return self._images(self._walks(request, numbers, seed, sampler, None, blends, start, share=n))

    def inpaint(
        self,
        images: ImagesLike,
        mask: Tensor,
        *,
        seed: int = 0,
        sampler: SamplerLike = None,
        label: Label = None,
        text: Label = None,
        guidance: float | None = None,
    ) -> Tensor:
        """Draws part of each image anew, and keeps the rest exactly. The other arguments are as for `sample`.

        Args:
            images: One image, or a batch.
            mask: True where it may draw: (H, W) for all the images, or (N, H, W) or (N, 1, H, W).
        """
        images = self.accept(images)
        mask, numbers = as_mask(mask, images), range(len(images))
        known = Known(self.in_chunks(self.space.encode, images), ~self.space.covering(mask))
        request = self.request(numbers, label=label, text=text)
        drawn = self._images(self._walks(request, numbers, seed, sampler, guidance, known=known))
        return torch.where(mask, drawn, images)

    def decode(self, z: Tensor, condition: Tensor | None = None) -> Tensor:
        """Images as a differentiable function of x_T, flattened: a short deterministic DDIM walk."""
        x = self.schedule.prior(z.unflatten(1, self.space.shape), self.schedule.steps)
        short = DDIM(steps=min(DECODING_STEPS, self.schedule.steps), clip=True).within(self.space.bound)
        denoise = self.estimator(condition, Guidance(1.0))
        return self.space.decode(short(denoise, self.schedule, x, lambda: torch.zeros_like(x)))

    def preview(self, batch: Batch) -> Mapping[str, Tensor]:
        quick, numbers = DPMSolver(steps=min(20, self.schedule.steps), clip=True), range(16)
        return {"samples": self._images(self._walks(self.shown_request(batch, numbers), numbers, 0, quick))}

    def _walks(
        self,
        request: Batch | None,
        numbers: range,
        seed: int,
        sampler: SamplerLike = None,
        guidance: float | None = None,
        x: Tensor | None = None,
        start: int | None = None,
        share: int = 1,
        known: Known | None = None,
    ) -> Iterator[State]:
        """The states of each chunk in turn. `x` and `start` are as for `walk`, and runs of `share` have one noise."""
        chosen, guide = self.chosen_sampler(sampler), self.chosen_guidance(guidance, request)
        for asked, chunk, rows in self.pieces(request, numbers):
            noise = SampleNoise(seed, [i // share for i in chunk], self.space.shape, self.device)
            begin = noise() if x is None else x[rows]
            condition = self.embedded(self.completed(asked, self.digits(begin.flatten(1))))
            denoise = self.estimator(condition, guide)
            if known is not None:
                denoise = self.keeping(Known(known.values[rows], known.mask[rows]), denoise, chosen, noise)
            yield from self.walk(chosen, denoise, noise, begin, start)

    def _images(self, walks: Iterator[State]) -> Tensor:
        with self.inference():
            return torch.cat([self.space.decode(state.x) for state in walks if state.t == 0]).clamp(-1, 1)

    def _accept_noise(self, noise: Tensor) -> Tensor:
        noise, shape = torch.as_tensor(noise), self.space.shape
        if noise.ndim not in (3, 4) or noise.shape[-3:] != shape or not noise.is_floating_point():
            found = f"{noise.dtype} {tuple(noise.shape)}"
            raise ZooError(f"Expected noise of floats, of shape (N, {str(shape)[1:]}, but got {found}.")
        return noise.reshape(-1, *shape).to(self.device, torch.float32)
