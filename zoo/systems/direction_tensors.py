"""What `latent_directions` offers its losses."""

from typing import Any

import torch
from torch import Tensor

from zoo.edits.base import apply_edits
from zoo.systems.tensors import Tensors, published


class DirectionTensors(Tensors[Any]):
    @published
    def z(self) -> Tensor:
        """Latents from the generator's prior, (N, latent_dim)."""
        return torch.as_tensor(self.system.generator.prior(self.draws.normal("z", self.system.generator.latent_dim)))

    @published
    def coefficients(self) -> Tensor:
        """a: the normalised amount of each edit, drawn independently for each latent, (N, n)."""
        return torch.as_tensor(self.system.draw_coefficients(self.draws))

    @published
    def original(self) -> Tensor:
        """G(z), without gradients."""
        with torch.no_grad():
            return torch.as_tensor(self.system.generator.decode(self.z, self._condition))

    @published
    def directions(self) -> Tensor:
        """D, with unit rows, (n, latent_dim)."""
        return torch.as_tensor(self.system.directions)

    @published
    def single_images(self) -> list[Tensor]:
        """G(z + a_i·w_i) for each edit."""
        return self._moved(self.system.one_at_a_time(self.coefficients))

    @published
    def single_targets(self) -> list[Tensor]:
        """T_i(G(z), α_i) for each edit."""
        return [target for target, _ in self._singles]

    @published
    def single_masks(self) -> list[Tensor]:
        """The valid pixels of each of those targets, (N, 1, H, W)."""
        return [mask for _, mask in self._singles]

    @published
    def joint_image(self) -> Tensor:
        """G(z + Σ_i a_i·w_i)."""
        return self._moved([self.coefficients])[0]

    @published
    def joint_target(self) -> Tensor:
        """G(z) under all the edits together."""
        return self._joint[0]

    @published
    def joint_mask(self) -> Tensor:
        """The valid pixels of that target."""
        return self._joint[1]

    @published
    def _condition(self) -> Tensor | None:
        draws = self.draws
        first = draws.step * draws.batch_size + (draws.rows.start if draws.rows else 0)
        condition: Tensor | None = self.system.condition(self.z, None, first)
        return condition

    @published
    def _singles(self) -> list[tuple[Tensor, Tensor]]:
        edits = self.system.edits.values()
        return [apply_edits([edit], self.original, self.coefficients[:, i, None]) for i, edit in enumerate(edits)]

    @published
    def _joint(self) -> tuple[Tensor, Tensor]:
        return apply_edits(list(self.system.edits.values()), self.original, self.coefficients)

    def _moved(self, walks: list[Tensor]) -> list[Tensor]:
        """The images under each set of coefficients, from one pass of the generator."""
        latents = torch.cat([self.system.walk(self.z, coefficients) for coefficients in walks])
        condition = None if self._condition is None else torch.cat([self._condition] * len(walks))
        return list(self.system.generator.decode(latents, condition).chunk(len(walks)))
