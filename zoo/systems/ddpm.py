"""Denoising diffusion probabilistic models."""

import math
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, NamedTuple, Self

import torch
from pydantic import PositiveInt
from torch import Tensor

from zoo.architectures.base import Denoiser
from zoo.core.catalogue import register
from zoo.core.errors import ArgumentError, ZooError
from zoo.core.markers import Default, Fraction, Mark
from zoo.core.runtime.progress import progress
from zoo.core.runtime.randomness import SampleNoise
from zoo.core.specs.building import create
from zoo.datasets.base import Batch, Split
from zoo.losses.base import Term
from zoo.optimizers.base import OptimizerFactory
from zoo.samplers.base import Denoise, Sampler, State
from zoo.samplers.gaussian import DDIM, DPMSolver
from zoo.schedules.base import NoiseSchedule, Prediction
from zoo.systems.images import LatentGenerator, blend
from zoo.systems.labels import Label, class_numbers
from zoo.systems.tensors import Tensors, published

SamplerLike = Sampler | Mapping[str, Any] | str | None

NO_LABEL = -1
DECODING_STEPS = 8


class Trajectory(NamedTuple):
    """Moments of sampling: their steps, and x_t and the estimate of x_0 at each, as (N, moments, C, H, W)."""

    steps: list[int]
    states: Tensor
    estimates: Tensor


class DDPMTensors(Tensors["DDPM"]):
    @published
    def x0(self) -> Tensor:
        """The clean images, (N, C, H, W)."""
        return torch.as_tensor(self.batch["image"])

    @published
    def t(self) -> Tensor:
        """The step of each image, uniform on 1 … T, (N,)."""
        return self.draws.integers("t", self.system.schedule.steps) + 1

    @published
    def noise(self) -> Tensor:
        """The standard normal noise ε."""
        return self.draws.normal("noise", *self.x0.shape[1:])

    @published
    def xt(self) -> Tensor:
        """The noisy images."""
        return self.system.schedule.diffuse(self.x0, self.t, self.noise)

    @published
    def v(self) -> Tensor:
        """signal·ε − noise·x_0."""
        signal, noise = self.system.schedule.coefficients(self.t, self.x0)
        return signal * self.noise - noise * self.x0

    @published
    def snr(self) -> Tensor:
        """The signal-to-noise ratio signal²/noise², (N, 1, 1, 1)."""
        signal, noise = self.system.schedule.coefficients(self.t, self.x0)
        return (signal / noise) ** 2

    @published
    def predicted_noise(self) -> Tensor:
        """The network's output as an estimate of ε."""
        return self._as("noise")

    @published
    def predicted_x0(self) -> Tensor:
        """The network's output as an estimate of x_0, unclipped."""
        return self._as("x0")

    @published
    def predicted_v(self) -> Tensor:
        """The network's output as an estimate of v."""
        return self._as("v")

    @published
    def _output(self) -> Tensor:
        label = None
        if self.system.denoiser.classes:
            dropped = self.draws.uniform("label dropout") < self.system.label_dropout
            label = torch.where(dropped, NO_LABEL, self.batch["label"])
        return self.system.predict(self.xt, self.t, label)

    def _as(self, target: Prediction) -> Tensor:
        return self.system.schedule.convert(self._output, self.system.prediction, target, self.xt, self.t)


EXAMPLE = {
    "data": {"type": "shapes", "size": 8, "count": 64},
    "system": {
        "denoiser": {"type": "unet", "width": 8, "multipliers": [1, 2], "blocks": 1, "groups": 4},
        "schedule": {"type": "linear_alpha", "steps": 50},
        "losses": {"denoise": {"type": "noise_mse"}},
        "sampler": {"type": "ddim", "steps": 4},
    },
}


@register("system", "ddpm", example=EXAMPLE)
class DDPM(LatentGenerator):
    """Denoising diffusion (Ho et al., 2020), with classifier-free guidance (Ho and Salimans, 2022).

    It is class-conditional when its denoiser has `classes`.

    Args:
        denoiser: The network.
        schedule: The forward process.
        prediction: What the network outputs: the noise, the clean image, or v.
        sampler: The sampler used unless another is asked for.
        optimizer: The network's optimiser.
        label_dropout: How often training hides the label, which guidance needs.
    """

    tensors = DDPMTensors
    compilable = ("denoiser",)

    def __init__(
        self,
        *,
        denoiser: Denoiser,
        schedule: Annotated[NoiseSchedule, Default({"type": "linear_alpha"})],
        prediction: Prediction = "noise",
        losses: dict[str, Term],
        sampler: Annotated[Sampler, Default({"type": "ancestral"}), Mark.INCIDENTAL],
        optimizer: Annotated[OptimizerFactory, Default({"type": "adam", "lr": 2e-4})],
        label_dropout: Fraction = 0.1,
        size: Annotated[PositiveInt, Default("${data.size}")],
        channels: Annotated[PositiveInt, Default("${data.channels}")],
    ) -> None:
        super().__init__(size=size, channels=channels, losses=losses, phases=[{"denoiser": optimizer}])
        if size % (stride := denoiser.stride):
            nearest = " or ".join(str(k * stride) for k in (size // stride, size // stride + 1) if k)
            message = f"the denoiser halves images until they are 1/{stride} of the size, which does not go evenly."
            raise ArgumentError("size", f"{message} Use {nearest}, or give the denoiser fewer levels.")
        if denoiser.channels != channels:
            raise ArgumentError("denoiser.channels", f'the images have {channels}. Write "${{data.channels}}".')
        if (sampler.steps or 0) > (most := len(sampler.reach(schedule))):
            raise ArgumentError("sampler.steps", f"the schedule has only {most} to visit. Use at most that.")
        self.denoiser, self.schedule, self.sampler = denoiser, schedule, sampler
        self.prediction, self.label_dropout = prediction, label_dropout
        self.class_names: list[str] = []
        self.latent_dim = channels * size**2

    def predict(self, x: Tensor, t: Tensor, label: Tensor | None = None) -> Tensor:
        """The network's output at steps t = 1 … T. The network itself counts from 0."""
        output: Tensor = self.denoiser(x, t - 1) if label is None else self.denoiser(x, t - 1, label)
        return output.to(x.dtype)

    def sample(
        self,
        n: int = 16,
        *,
        seed: int = 0,
        first: int = 0,
        sampler: SamplerLike = None,
        label: Label = None,
        guidance: float = 1.0,
        noise: Tensor | None = None,
    ) -> Tensor:
        """Draws images.

        Args:
            n: How many.
            seed: Sample i of a seed is the same for any `n`, up to rounding.
            first: The number of the first sample.
            sampler: A sampler or its entry, such as `{"type": "ddim", "steps": 50}`.
            label: A class by name or number, or several, which the samples take in turn.
            guidance: g in x̂(none) + g·(x̂(label) − x̂(none)); 1 is plain conditioning.
            noise: x_T to start from, (n, C, H, W), in place of the seed's.
        """
        start = None if noise is None else self.accept(noise)
        with self.inference():
            walks = self._walks(n if start is None else len(start), seed, first, sampler, label, guidance, start)
            return torch.cat([state.x for state in walks if state.t == 0]).clamp(-1, 1)

    def trajectory(
        self,
        n: int = 4,
        *,
        moments: int = 12,
        seed: int = 0,
        sampler: SamplerLike = None,
        label: Label = None,
        guidance: float = 1.0,
    ) -> Trajectory:
        """Evenly spread moments of what `sample` does with the same arguments, from noise to the image."""
        times = self.chosen_sampler(sampler).times(self.schedule)
        steps = [times[i] for i in torch.linspace(0, len(times) - 1, moments).round().long().unique()]
        with self.inference():
            kept = [state for state in self._walks(n, seed, 0, sampler, label, guidance) if state.t in steps]
        states = [torch.cat([state.x for state in kept if state.t == t]) for t in steps]
        estimates = [torch.cat([state.x0 for state in kept if state.t == t]) for t in steps]
        return Trajectory(steps, torch.stack(states, 1), torch.stack(estimates, 1))

    def interpolate(
        self,
        a: Tensor,
        b: Tensor,
        n: int = 8,
        *,
        seed: int = 0,
        start: int | None = None,
        sampler: SamplerLike = None,
    ) -> Tensor:
        """Blends images linearly, noises the blends alike, and denoises them (Ho et al., section 4.4).

        Args:
            a: The first image, (C, H, W), or a batch of them.
            b: The last image, or as many as `a` has.
            n: Frames for each pair. The result holds one pair's frames after another.
            seed: Seeds the noise, which all the frames of a pair share.
            start: The step to noise to, by default T/2. Less keeps more of the images.
            sampler: As for `sample`.
        """
        start = self.schedule.steps // 2 if start is None else start
        if not 1 <= start <= self.schedule.steps:
            raise ZooError(f"start must be a step from 1 to {self.schedule.steps}, not {start}.")
        blends = blend(self.accept(a), self.accept(b), n)
        with self.inference():
            walks = self._walks(len(blends), seed, 0, sampler, None, 1.0, blends, start, share=n)
            return torch.cat([state.x for state in walks if state.t == 0]).clamp(-1, 1)

    def chosen_sampler(self, sampler: SamplerLike) -> Sampler:
        """The sampler that a user names, or else its own."""
        if sampler is None or isinstance(sampler, Sampler):
            return sampler or self.sampler
        made: Sampler = create("sampler", {"type": sampler} if isinstance(sampler, str) else sampler, base=Sampler)
        return made

    def condition(self, z: Tensor, label: Label = None, first: int = 0) -> Tensor | None:
        if label is None:
            needs_one = self.class_names and not self.label_dropout
            return self.pick(z, len(self.class_names)) if needs_one else None
        if not self.denoiser.classes:
            raise ZooError("This model takes no labels. Train one with system.denoiser.classes set.")
        names = self.class_names or [str(number) for number in range(self.denoiser.classes)]
        return class_numbers(label, names, len(z), first).to(z.device)

    def decode(self, z: Tensor, condition: Tensor | None = None) -> Tensor:
        """Images as a differentiable function of x_T, flattened: a short deterministic DDIM walk."""
        x = z.unflatten(1, (self.channels, self.size, self.size))
        short = DDIM(steps=min(DECODING_STEPS, self.schedule.steps), clip=True)
        return short(self._denoise(condition, 1.0), self.schedule, x, lambda: torch.zeros_like(x))

    def prepare(self, split: Split | None) -> None:
        assert split is not None
        room, needed = self.denoiser.classes, len(split.classes)
        if room and not needed:
            fix = "Put each class's images in a subfolder, or set this to 0."
            raise ArgumentError("denoiser.classes", f"the data has no labels. {fix}")
        if 0 < room < needed:
            raise ArgumentError("denoiser.classes", f"the data has {needed} classes. Set this to {needed}.")
        self.class_names = list(split.classes) if room else []

    def conflicts(self, source: Self) -> list[str]:
        mine, theirs = self.schedule.variances, source.schedule.variances
        same = {
            "schedule": mine.shape == theirs.shape and torch.allclose(mine, theirs, rtol=1e-6, atol=0),
            "prediction": self.prediction == source.prediction,
        }
        return [name for name, matches in same.items() if not matches]

    def inherit(self, source: Self) -> None:
        self.denoiser.inherit(source.denoiser, same_classes=self.class_names == source.class_names)

    def preview(self, batch: Batch) -> Mapping[str, Tensor]:
        quick = DPMSolver(steps=min(20, self.schedule.steps), clip=True)
        return {"samples": self.sample(16, sampler=quick, label=self.class_names or None)}

    def protocol(self) -> dict[str, Any]:
        return super().protocol() | {"sampler": {"class": type(self.sampler).__name__, **vars(self.sampler)}}

    def get_extra_state(self) -> dict[str, Any]:
        return {"class_names": self.class_names}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.class_names = list(state["class_names"])

    def _walks(
        self,
        n: int,
        seed: int,
        first: int,
        sampler: SamplerLike,
        label: Label,
        guidance: float,
        x: Tensor | None = None,
        start: int | None = None,
        share: int = 1,
    ) -> Iterator[State]:
        """The states of each chunk in turn. `x` is x_T or, with `start`, images to noise up to that step."""
        if not math.isfinite(guidance):
            raise ZooError(f"Guidance must be a finite number, not {guidance}.")
        if guidance != 1 and label is None:
            raise ZooError("Guidance pushes towards a label. Give one, or leave guidance at 1.")
        if guidance != 1 and not self.label_dropout:
            raise ZooError("Guidance needs a model that was trained with system.label_dropout above 0.")
        chosen, shape = self.chosen_sampler(sampler), (self.channels, self.size, self.size)
        with progress("sampling", n * len(chosen.times(self.schedule, start))) as advance:
            for chunk in self.chunks(n, first):
                noise = SampleNoise(seed, [i // share for i in chunk], shape, self.device)
                current = noise() if x is None else x[chunk.start - first : chunk.stop - first]
                if start is not None:
                    current = self.schedule.diffuse(current, start, noise())
                denoise = self._denoise(self.condition(current.flatten(1), label, chunk.start), guidance)
                for state in chosen.walk(denoise, self.schedule, current, noise, start):
                    yield state
                    advance(len(chunk))

    def _denoise(self, label: Tensor | None, guidance: float) -> Denoise:
        def denoise(x: Tensor, t: int) -> Tensor:
            steps = torch.full((len(x),), t, device=x.device)
            output = self.predict(x, steps, label)
            if guidance != 1:
                output = self.predict(x, steps).lerp(output, guidance)
            return self.schedule.convert(output, self.prediction, "x0", x, t)

        return denoise
