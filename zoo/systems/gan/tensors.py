"""What every GAN offers its losses.

Real and fake images pass through the discriminator apart: joined, they would share batch statistics.
"""

from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor

from zoo.architectures.adversarial import Drawing
from zoo.core.runtime.randomness import Draws
from zoo.datasets.base import Batch
from zoo.systems.collapse import relative_variety
from zoo.systems.tensors import Tensors, published


class GANTensors(Tensors[Any]):
    """Logits are (N, scales, heads). A score is the same as (scales·heads, N), or as (N,) if there is only one.

    Attributes:
        stream: The name under which the latents are drawn.
    """

    logged: ClassVar[tuple[str, ...]] = ("variety",)
    stream = "z"
    renewed = (
        *("real_score", "fake_score", "mixed_score", "generator_logits", "code", "real_code"),
        *("_real_features", "_fake_features", "_real_logits"),
    )

    def __init__(self, system: Any, batch: Batch, draws: Draws) -> None:
        super().__init__(system, batch, draws)
        if system.augment is not None and system.augment.strength is not None:
            self.logged = (*self.logged, "augment_strength")  # type: ignore[misc]

    @published
    def real(self) -> Tensor:
        """Real images x, (N, C, H, W)."""
        # A penalty may differentiate with respect to them. It costs nothing if none does.
        return torch.as_tensor(self.batch["image"]).detach().requires_grad_()

    @published
    def z(self) -> Tensor:
        """Standard normal latents, (N, latent_dim)."""
        return self.draws.normal(self.stream, self.system.latent_dim).to(self.real.dtype)

    @published
    def fake(self) -> Tensor:
        """G(z), at the largest size."""
        return self.fakes[-1]

    @published
    def reals(self) -> list[Tensor]:
        """The real images at each scale that is judged, smallest first."""
        return self._at_each_scale([self.real])

    @published
    def fakes(self) -> list[Tensor]:
        """The generated images at each scale that is drawn, smallest first."""
        return self._drawing.images

    @published
    def real_score(self) -> Tensor:
        """D(x): (N,), or (heads, N) for several scales or heads."""
        return _as_score(self._real_logits)

    @published
    def fake_score(self) -> Tensor:
        """D(G(z)), likewise."""
        return _as_score(self.generator_logits)

    @published
    def mixed(self) -> Tensor:
        """A random blend of each real image with its fake."""
        return self.real.lerp(self.fake, self._blend).detach().requires_grad_()

    @published
    def mixed_score(self) -> Tensor:
        """D of those blends. A smaller scale judges the blend with its own fake."""
        *smaller, _ = zip(self.reals, self._judged_fakes, self._at_each_scale([self.mixed]), strict=True)
        blends = [shrunk + (real.lerp(fake, self._blend) - shrunk).detach() for real, fake, shrunk in smaller]
        return _as_score(self._judge(self._features([*blends, self.mixed])))

    @published
    def real_logits(self) -> Tensor:
        """Of the real images with their conditions: (N, scales, heads), conditional if any, then unconditional."""
        return self._real_logits

    @published
    def wrong_logits(self) -> Tensor:
        """Of real images of other classes. They are this batch's, permuted, so their features are reused."""
        return self._judge([h.index_select(0, self._wrong[0]) for h in self._real_features])

    @published
    def is_wrong(self) -> Tensor:
        """1 where that image really goes against the condition, and 0 where the batch had none to offer, (N,)."""
        return self._wrong[1].to(self.real.dtype)

    @published
    def fake_logits(self) -> Tensor:
        """Of the fakes, for the discriminator: the fakes and the condition are detached."""
        return self._judge(self._features([fake.detach() for fake in self._judged_fakes]))

    @published
    def generator_logits(self) -> Tensor:
        """Of the fakes, for the generator: they are not detached."""
        return torch.as_tensor(self.system.discriminator(self._fake_features, self._told))

    @published
    def matched_score(self) -> Tensor:
        """The conditional heads' scores of the real images with their own conditions, (scales, N)."""
        return self.real_logits[:, :, 0].T

    @published
    def wrong(self) -> Tensor:
        """For each condition, a real image that goes against it, or its fake where the batch has none."""
        partners, differs = self._wrong
        return torch.where(differs[:, None, None, None], self.real[partners], self.fake).detach()

    @published
    def wrong_score(self) -> Tensor:
        """The conditional heads' scores of those, (scales, N)."""
        return torch.where(self._wrong[1], self.wrong_logits[:, :, 0].T, self.generator_logits[:, :, 0].T)

    @published
    def code(self) -> Tensor:
        """E(G(z)), if the discriminator is an encoder. It is neither normalised nor augmented."""
        return self._fake_features[0] if self.system.augment is None else self._encoded(self.fake)

    @published
    def real_code(self) -> Tensor:
        """E(x), likewise."""
        return self._real_features[0] if self.system.augment is None else self._encoded(self.real)

    @published
    def variety(self) -> Tensor:
        """The spread of the fakes across the batch, relative to that of the real images."""
        return relative_variety(self.fake, self.real)

    @published
    def augment_strength(self) -> Tensor:
        """How strong an adaptive augment is now, such as the probability of `ada`; 0 without one."""
        strength = None if self.system.augment is None else self.system.augment.strength
        return self.real.new_zeros(()) if strength is None else strength

    @published
    def _hidden(self) -> Tensor | None:
        conditioner = self.system.conditioner
        return conditioner.hidden(self.draws) if conditioner.dropout else None

    @published
    def _condition(self) -> Tensor | None:
        condition: Tensor | None = self.system.embedded(self.batch)
        if condition is not None and self._hidden is not None:
            condition = self.system.conditioner.hide(condition, self._hidden)
        return condition

    @published
    def _told(self) -> Tensor | None:
        """What the discriminator judges against. Detached, so that the generator cannot win by changing it."""
        return None if self._condition is None else self._condition.detach()

    @published
    def _drawing(self) -> Drawing:
        self.system.game.check_sides()
        drawing: Drawing = self.system.generator.draw(self.z, self._condition)
        return drawing

    @published
    def _judged_fakes(self) -> list[Tensor]:
        return self._at_each_scale(self.fakes)

    @published
    def _blend(self) -> Tensor:
        return self.draws.uniform("mix", 1, 1, 1).to(self.real.dtype)

    @published
    def _real_features(self) -> list[Tensor]:
        return self._features(self.reals)

    @published
    def _fake_features(self) -> list[Tensor]:
        return self._features(self._judged_fakes)

    @published
    def _real_logits(self) -> Tensor:
        logits = self._judge(self._real_features)
        if self.system.augment is not None:
            self.system.augment.observe(logits[:, :, -1], self.draws)
        return logits

    @published
    def _wrong(self) -> tuple[Tensor, Tensor]:
        partners, differs = wrong_pairs(torch.as_tensor(self._classes(), device=self.real.device))
        return partners, differs if self._hidden is None else differs & ~self._hidden

    def _classes(self) -> Tensor | list[int]:
        """Without labels, each different caption is a class. Without a condition, no image goes against it."""
        if self._condition is None:
            return [0] * len(self.real)
        if "label" in self.batch:
            return torch.as_tensor(self.batch["label"])
        names = self.batch.get("caption", range(len(self.real)))
        return [names.index(name) for name in names]

    def _at_each_scale(self, images: list[Tensor]) -> list[Tensor]:
        """A size that the images lack is shrunk from the largest."""
        by_side = {image.shape[-1]: image for image in images}
        return [
            by_side[side] if side in by_side else F.interpolate(images[-1], side, mode="bilinear", antialias=True)
            for side in self.system.discriminator.sizes
        ]

    def _features(self, images: list[Tensor]) -> list[Tensor]:
        augment = self.system.augment
        seen = images if augment is None else [augment(image, self.draws) for image in images]
        return list(self.system.discriminator.features(seen))

    def _judge(self, features: list[Tensor]) -> Tensor:
        condition = None if self._told is None else self._told.detach()
        return torch.as_tensor(self.system.discriminator(features, condition))

    def _encoded(self, images: Tensor) -> Tensor:
        return torch.as_tensor(self.system.discriminator.encoder(images))


def wrong_pairs(classes: Tensor) -> tuple[Tensor, Tensor]:
    """A permutation of the batch that gives each example one of another class, and where it succeeded.

    Grouped by class and rotated half way, it succeeds everywhere unless one class fills over half the batch.
    """
    first_of_class = (classes[:, None] == classes).int().argmax(1)  # so that the classes' order is random
    grouped = first_of_class.argsort(stable=True)
    partners = grouped.roll(len(classes) // 2)[grouped.argsort()]
    return partners, classes[partners] != classes


def _as_score(logits: Tensor) -> Tensor:
    return logits.flatten(1).T.squeeze(0)
