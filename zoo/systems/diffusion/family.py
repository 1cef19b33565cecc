"""Gaussian diffusion in any space: the network's prediction, and the walk from noise to data."""

from collections.abc import Iterator
from typing import Annotated, Any, NamedTuple, Self

import torch
from torch import Tensor

from zoo.architectures.base import GaussianDenoiser
from zoo.architectures.sequences import Layout
from zoo.conditioners.base import Conditioner, Unconditional
from zoo.conditioners.guidance import Guidance
from zoo.conditioners.labels import ClassNumbers
from zoo.core.catalogue import register
from zoo.core.errors import ArgumentError
from zoo.core.markers import Default, Mark
from zoo.core.runtime.hashing import state_fingerprint
from zoo.core.runtime.progress import progress
from zoo.datasets.base import Split
from zoo.losses.base import Term
from zoo.optimizers.base import OptimizerFactory
from zoo.samplers.base import Denoise, Noise, Sampler, State
from zoo.schedules.base import GaussianSchedule, Prediction
from zoo.spaces.base import Space
from zoo.spaces.tokenizer import TokenizerVectors
from zoo.systems.base import System
from zoo.systems.diffusion.tensors import DiffusionTensors
from zoo.systems.family import Formed, Stepwise
from zoo.systems.tokenizer import ImageTokenizer
from zoo.times.base import Times

LABEL_DROPOUT = 0.1
MOST_REPEATS, AGREEING_STEPS = 3, 200
EXAMPLE: dict[str, Any] = {
    "data": {"type": "shapes", "size": 8, "count": 64},
    "system": {
        "denoiser": {"type": "unet", "width": 8, "multipliers": [1, 2], "blocks": 1, "groups": 4},
        "schedule": {"type": "rectified_flow", "steps": 50},
        "prediction": "flow",
        "losses": {"denoise": {"type": "flow_mse"}},
        "sampler": {"type": "euler", "steps": 4},
    },
}


class Known(NamedTuple):
    """Part of x_0 that sampling must keep: the values, and a mask that is true where they hold."""

    values: Tensor
    mask: Tensor


@register("system", "diffusion", example=EXAMPLE)
class Diffusion(Stepwise, Formed):
    """Gaussian diffusion of images or motions. Rectified flow, EDM, DiT, latent diffusion and MDM are its specs.

    Args:
        space: What it models.
        schedule: The forward process.
        times: Where training draws t.
        prediction: What the network outputs: the noise, x_0, v, the flow's velocity, or EDM's preconditioned F.
        denoiser: The network.
        conditioner: What the network is told. With "none", a denoiser that has `classes` is told the labels.
        sampler: The sampler used unless another is asked for.
        guidance: g in x̂(none) + g·(x̂(condition) − x̂(none)), unless another is asked for; 1 is plain conditioning.
        optimizer: The optimiser of the network and the conditioner.
    """

    tensors = DiffusionTensors
    compilable = ("denoiser",)
    sampler_type = Sampler
    sampler: Sampler
    schedule: GaussianSchedule

    def __init__(
        self,
        *,
        tokenizer: ImageTokenizer | None = None,
        space: Annotated[Space, Default({"type": "pixels"})],
        schedule: GaussianSchedule,
        times: Annotated[Times, Default({"type": "uniform"})],
        prediction: Prediction,
        denoiser: GaussianDenoiser,
        conditioner: Annotated[Conditioner, Default({"type": "none"})],
        losses: dict[str, Term],
        sampler: Annotated[Sampler, Default({"type": "euler"}), Mark.INCIDENTAL],
        guidance: Annotated[float, Mark.INCIDENTAL] = 1.0,
        optimizer: Annotated[OptimizerFactory, Default({"type": "adam", "lr": 2e-4})],
    ) -> None:
        if tokenizer is not None and isinstance(space, TokenizerVectors):
            space.serve(tokenizer.space, tokenizer.autoencoder, tokenizer.codebook)
        elif tokenizer is not None or isinstance(space, TokenizerVectors):
            reason = 'the space "tokenizer_vectors" and the stage "tokenizer" of a "diffusion" go together.'
            raise ArgumentError("space.type", f"{reason} Give both, or neither.")
        if denoiser.classes and isinstance(conditioner, Unconditional):
            conditioner = ClassNumbers(denoiser.classes, LABEL_DROPOUT)
        if isinstance(conditioner, ClassNumbers):
            self.renamed = {**self.renamed, "conditioner.": "denoiser."}
        phase = dict.fromkeys(["denoiser", *conditioner.networks], optimizer)
        super().__init__(space=space, conditioner=conditioner, losses=losses, phases=[phase])
        self.space, self.denoiser, self.schedule, self.times = space, denoiser, schedule, times
        self.prediction, self.sampler, self.guidance = prediction, sampler, guidance
        self.tokenizer = tokenizer
        self.check_denoiser()
        with self.blaming("denoiser"):
            denoiser.serve(space.shape, conditioner.width)
        if (sampler.steps or 0) > (most := len(sampler.reach(schedule))):
            raise ArgumentError("sampler.steps", f"the schedule has only {most} to visit. Use at most that.")

    def check_denoiser(self) -> None:
        """Raises an `ArgumentError` if the network does not suit the space."""
        raise NotImplementedError

    def predict(self, x: Tensor, t: Tensor, condition: Tensor | None = None, layout: Layout | None = None) -> Tensor:
        """The network's output at the time t = 1 … T of each example. The network itself counts from 0."""
        by_row = t if layout is None else t[layout.owner]
        shown = self.schedule.network_input(x, by_row, self.prediction, self.space.deviation)
        if layout is not None:
            output: Tensor = self.denoiser(shown, t - 1, condition, layout)
        else:
            output = self.denoiser(shown, t - 1) if condition is None else self.denoiser(shown, t - 1, condition)
        return output.to(x.dtype)

    def converted(self, output: Tensor, target: Prediction, x: Tensor, t: Tensor | int) -> Tensor:
        """The network's output as an estimate of something else."""
        return self.schedule.convert(output, self.prediction, target, x, t, self.space.deviation)

    def estimator(self, condition: Tensor | None, guidance: Guidance, layout: Layout | None = None) -> Denoise:
        """All that a sampler sees of the model: its estimate of x_0, guided."""
        if condition is not None:
            hidden = guidance.hidden(len(condition), self.device)
            condition = self.conditioner.hide(guidance.repeated(condition), hidden)
        layout = layout and layout.repeated(guidance.copies)

        def denoise(x: Tensor, t: int) -> Tensor:
            rows = guidance.repeated(x)
            times = torch.full((len(layout or rows),), t, device=x.device)
            return self.converted(guidance(self.predict(rows, times, condition, layout)), "x0", x, t)

        return denoise

    def keeping(self, known: Known, denoise: Denoise, sampler: Sampler, noise: Noise) -> Denoise:
        """An estimate with the known part put in (Wang et al., 2023).

        Few steps leave the rest no time to agree with that part. So the estimate is then noised and made again,
        as RePaint resamples (Lugmayr et al., 2022).
        """
        repeats, bound = min(MOST_REPEATS, AGREEING_STEPS // (sampler.steps or self.schedule.steps)), self.space.bound

        def kept(x: Tensor, t: int) -> Tensor:
            x0 = torch.where(known.mask, known.values, denoise(x, t))
            for _ in range(repeats):
                x = self.schedule.diffuse(x0.clamp(-bound, bound), t, noise())
                x0 = torch.where(known.mask, known.values, denoise(x, t))
            return x0

        return kept

    def walk(
        self, sampler: Sampler, denoise: Denoise, noise: Noise, x: Tensor | None = None, start: int | None = None
    ) -> Iterator[State]:
        """Every state on the way to x_0. `x` is standard normal noise or, with `start`, data to noise to that step."""
        x, times = noise() if x is None else x, sampler.times(self.schedule, start)
        x = self.schedule.prior(x, times[0]) if start is None else self.schedule.diffuse(x, start, noise())
        with progress("denoising", len(times)) as advance:
            for state in sampler.within(self.space.bound).walk(denoise, self.schedule, x, noise, start):
                yield state
                advance()

    def prepare(self, split: Split | None) -> None:
        assert split is not None
        super().prepare(split)
        with self.blaming("space"):
            self.space.prepare(split)

    def attach(self, split: Split | None) -> None:
        assert split is not None
        super().attach(split)
        self.space.attach(split)

    def is_like(self, source: System) -> bool:
        return isinstance(source, Diffusion) and source.models is self.models

    def conflicts(self, source: Self) -> list[str]:
        mine, theirs = (torch.stack([each.schedule.signal, each.schedule.noise]) for each in (self, source))
        same = {
            "schedule": mine.shape == theirs.shape and torch.allclose(mine, theirs, rtol=1e-6, atol=0),
            "prediction": self.prediction == source.prediction,
        }
        return [name for name, matches in same.items() if not matches]

    def inherit(self, source: Self) -> None:
        if self.space.shape[0] != source.space.shape[0] or type(self.space) is not type(source.space):
            raise ArgumentError("space", "the checkpoint was trained in another space. Match it.")
        if len({state_fingerprint(each.tokenizer) for each in (self, source) if each.tokenizer}) > 1:
            raise ArgumentError("space", "the checkpoint has another tokeniser. Give it as stages.tokenizer too.")
        self.space.load_state_dict(source.space.state_dict())
        super().inherit(source)

    def inherit_network(self, name: str, source: Self) -> None:
        self.denoiser.inherit(source.denoiser, same_classes=self.class_names == source.class_names)

    def protocol(self) -> dict[str, Any]:
        guided = {"guidance": self.guidance} if self.is_guided else {}
        return super().protocol() | {"sampler": {"class": type(self.sampler).__name__, **vars(self.sampler)}} | guided

    def get_extra_state(self) -> dict[str, Any]:
        return {"class_names": self.class_names}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.class_names = list(state["class_names"])
