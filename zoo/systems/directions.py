"""Orthogonal semantic directions in the latent space of a frozen generator."""

import inspect
import math
from collections.abc import Mapping
from typing import Annotated, Any, Self

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from zoo.conditioners.base import Label
from zoo.core.catalogue import register
from zoo.core.errors import ArgumentError, ZooError, suggest
from zoo.core.markers import Default, Mark
from zoo.core.runtime.hashing import named_fingerprint, state_fingerprint
from zoo.core.runtime.randomness import Draws
from zoo.datasets.base import Batch, Dataset, Split
from zoo.edits.base import Edit
from zoo.losses.base import Term
from zoo.optimizers.base import OptimizerFactory
from zoo.systems import ogan
from zoo.systems.abilities import Encodes, takes
from zoo.systems.direction_tensors import DirectionTensors
from zoo.systems.family import Family, Stepwise
from zoo.systems.images import ImageGenerator, LatentGenerator

PREVIEW_FRAMES = 8
EXAMPLE = {
    "extends": "specs/quick/latent_directions.json",
    "stages": {"generator": ogan.EXAMPLE | {"train": {"steps": 2, "batch_size": 4}}},
}


@register("system", "latent_directions", example=EXAMPLE)
class LatentDirections(ImageGenerator):
    """Directions that reproduce image edits (Jahanian et al., 2020), kept orthogonal (Zhou and Lu, 2022).

        z' = z + Σ_i a_i·w_i,     w_i = sinh(ℓ_i)·d_i,     d_i = v_i/‖v_i‖

    The networks are "vectors" (v) and "lengths" (ℓ). The paper has no scale, but unit directions need one. It
    grows like exp(ℓ) but can change sign, or a direction that starts backwards would shrink to nothing.

    Args:
        generator: The frozen generator.
        edits: The attributes to learn, under the names that `edit` takes.
        optimizer: The optimiser of the vectors.
        scale_optimizer: The optimiser of the scales; null fixes every scale at 1.
        sentences: What a text model draws, in turn, unless it is given others; null leaves that to the model.
    """

    tensors = DirectionTensors
    needs_data = False
    usual_metrics = ("direction_cosines", "edit_error", "cross_talk")

    def __init__(
        self,
        *,
        generator: LatentGenerator,
        edits: Annotated[dict[str, Edit], Field(min_length=1)],
        losses: dict[str, Term],
        optimizer: Annotated[OptimizerFactory, Default({"type": "adam", "lr": 1e-3})],
        scale_optimizer: Annotated[OptimizerFactory | None, Default({"type": "adam", "lr": 1e-2})],
        sentences: Annotated[list[str] | None, Mark.ADDED] = None,
    ) -> None:
        phase = {"vectors": optimizer} | ({"lengths": scale_optimizer} if scale_optimizer else {})
        super().__init__(size=generator.size, channels=generator.channels, losses=losses, phases=[phase])
        for name in edits:
            if not name.isidentifier() or name in inspect.signature(self.edit).parameters:
                raise ArgumentError("edits", f'"{name}" cannot name an argument of edit(). Choose another name.')
        _check_sentences(generator, sentences)
        self.generator, self.edits, self.sentences = generator.freeze(), edits, sentences
        self.vectors = nn.ParameterList([0.1 * torch.randn(len(edits), generator.latent_dim)])
        self.lengths = nn.ParameterList([torch.full([len(edits)], math.asinh(1))]).requires_grad_(
            scale_optimizer is not None
        )
        self.learned_on: str | None = None
        self.register_load_state_dict_post_hook(_check_generator)  # type: ignore[no-untyped-call]

    @property
    def directions(self) -> Tensor:
        """The unit directions (n, latent_dim), in the order of `edits`."""
        unit = F.normalize(self.vectors[0], dim=1) * torch.where(self.lengths[0] < 0, -1, 1)[:, None]
        return unit if self.training else unit.detach()

    @property
    def scales(self) -> Tensor:
        """How far a coefficient of 1 moves a latent along each direction, (n,)."""
        scales = torch.sinh(self.lengths[0]).abs()
        return scales if self.training else scales.detach()

    def latents(self, n: int, *, seed: int = 0) -> Tensor:
        return self.generator.latents(n, seed=seed)

    def encode(self, images: Tensor) -> Tensor:
        """Latents of a user's images, ready to `edit`, if the generator has an encoder."""
        if not isinstance(self.generator, Encodes):
            raise ZooError("Only a generator with an encoder, such as an O-GAN, can edit your own images.")
        return self.generator.encode(images)

    def condition(self, z: Tensor, label: Label = None, first: int = 0) -> Tensor | None:
        """What else the generator needs for latents number `first` on."""
        if label is not None or not self.sentences or not isinstance(self.generator, Family):
            return self.generator.condition(z, label, first)
        captions = [self.sentences[i % len(self.sentences)] for i in range(first, first + len(z))]
        with self.generator.inference():
            return self.generator.embedded({"caption": captions})

    def edit(self, z: Tensor, *, label: Label = None, **amounts: float | Tensor) -> Tensor:
        """The images of latents (N, latent_dim), changed by amounts in the user's units.

        Args:
            z: From `latents` or `encode`.
            label: The class or caption, if the generator takes one. By default each latent has its own.
            amounts: By the name of an edit: one number, or one for each latent.
        """
        return self.steer(z, self.coefficients(amounts), label)

    def coefficients(self, amounts: Mapping[str, float | Tensor]) -> Tensor:
        """a (N or 1, n) for amounts by name. An edit that is not named gets 0."""
        if unknown := sorted(amounts.keys() - self.edits.keys()):
            raise ZooError(f'No direction was learned for "{unknown[0]}". {suggest(unknown[0], self.edits)}')
        columns = []
        for name, edit in self.edits.items():
            amount = torch.as_tensor(amounts.get(name, edit.neutral), dtype=torch.float32).cpu().reshape(-1)
            columns.append(edit.coefficient(amount, self.size))
            if not columns[-1].isfinite().all():
                low, high = edit.limits(self.size)
                raise ZooError(f"{name} cannot be {amounts[name]}. It was trained from {low:g} to {high:g}.")
        if len({len(column) for column in columns} - {1}) > 1:
            raise ZooError("Each amount is one number, or one for each latent.")
        return torch.stack(torch.broadcast_tensors(*columns), 1).to(self.device)

    def steer(self, z: Tensor, coefficients: Tensor, label: Label = None) -> Tensor:
        """Like `edit`, with coefficients (N or 1, n) in place of amounts."""
        z, width = torch.atleast_2d(torch.as_tensor(z)).to(self.device, torch.float32), self.generator.latent_dim
        if z.shape[1:] != (width,) or len({len(z), len(coefficients)} - {1}) > 1:
            raise ZooError(
                f"Expected latents (N, {width}) and 1 or N amounts, not {tuple(z.shape)} and {len(coefficients)}."
            )
        z = z.expand(max(len(z), len(coefficients)), -1)
        with torch.no_grad():
            return self.in_chunks(self.generator.decode, self.walk(z, coefficients), self.condition(z, label))

    def path(self, z: Tensor, start: Tensor, end: Tensor, frames: int, label: Label = None) -> Tensor:
        """Images (N, frames, C, H, W) along the straight line between two sets of coefficients."""
        return torch.stack([self.steer(z, start.lerp(end, i / (frames - 1)), label) for i in range(frames)], 1)

    def sweep(self, z: Tensor, name: str, frames: int, label: Label = None) -> Tensor:
        """The path of one edit across the range that it was trained on."""
        start, end = (self.coefficients({name: amount}) for amount in self.edits[name].limits(self.size))
        return self.path(z, start, end, frames, label)

    def walk(self, z: Tensor, coefficients: Tensor) -> Tensor:
        """z + Σ_i a_i·w_i. It is written without a matrix product, so that it stays in float32."""
        return z + ((coefficients * self.scales)[:, :, None] * self.directions).sum(1)

    def draw_coefficients(self, draws: Draws) -> Tensor:
        amounts = {name: edit.draw(draws.uniform(name), self.size) for name, edit in self.edits.items()}
        return torch.stack([edit.coefficient(amounts[name], self.size) for name, edit in self.edits.items()], 1)

    def one_at_a_time(self, coefficients: Tensor) -> list[Tensor]:
        """For each edit, the coefficients with every other edit's set to 0."""
        return [coefficients * row for row in torch.eye(len(self.edits), device=coefficients.device)]

    def sample(self, n: int = 16, *, seed: int = 0, first: int = 0, label: Label = None, text: Label = None) -> Tensor:
        z = self.generator.latents(n, seed=seed, first=first)
        return self.in_chunks(self.generator.decode, z, self.condition(z, label if text is None else text, first))

    def check(self, data: Dataset | None) -> None:
        """It reads no images: any data in its spec is for the generator's stage."""

    def prepare(self, split: Split | None) -> None:
        self.learned_on = _public_fingerprint(self.generator)

    def conflicts(self, source: Self) -> list[str]:
        mine, theirs = ([(name, edit.effect) for name, edit in each.edits.items()] for each in (self, source))
        return [] if mine == theirs else ["edits"]

    def inherit(self, source: Self) -> None:
        self.learned_on = source.learned_on
        _check_generator(self)
        super().inherit(source)

    def preview(self, batch: Batch) -> Mapping[str, Tensor]:
        return {name: self.sweep(self.latents(4), name, PREVIEW_FRAMES).flatten(0, 1) for name in self.edits}

    def get_extra_state(self) -> dict[str, Any]:
        return {"learned_on": self.learned_on, "edits": list(self.edits)}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        if state["edits"] != list(self.edits):
            raise ZooError(f"These directions are for {', '.join(state['edits'])}, in that order.")
        self.learned_on = state["learned_on"]


def _check_generator(system: LatentDirections, _keys: object = None) -> None:
    if system.learned_on is None:
        return
    system.generator.fetch()
    public = _public_fingerprint(system.generator)
    # Stored runs may hold the hash of the whole state.
    if system.learned_on != public and system.learned_on != state_fingerprint(system.generator):
        raise ZooError("These directions were learned on another generator, and do not transfer. Train new ones.")
    system.learned_on = public


def _public_fingerprint(generator: LatentGenerator) -> str:
    """A hash of what an export holds of it."""
    private = generator.private_state()
    return named_fingerprint({name: value for name, value in generator.state_dict().items() if name not in private})


def _check_sentences(generator: LatentGenerator, sentences: list[str] | None) -> None:
    reads = takes(generator) == "text"
    if sentences and not reads:
        raise ArgumentError("sentences", "the generator takes no text. Leave them out.")
    if reads and not sentences and isinstance(generator, Stepwise) and not generator.conditioner.dropout:
        raise ArgumentError("sentences", 'the generator never trained without text. Give some, as in ["a red bird"].')
