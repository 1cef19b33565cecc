"""timm's networks, fed with the zoo's images."""

from pathlib import Path
from typing import Annotated, Any

import torch
import torch.nn.functional as F
from pydantic import PositiveInt
from torch import Tensor, nn

from zoo.architectures.adversarial import Encoder
from zoo.architectures.dcgan import LATENT_DIM, LatentDim
from zoo.architectures.pretrained import Pretrained
from zoo.core.catalogue import register
from zoo.core.errors import ArgumentError, ZooError, suggest
from zoo.core.markers import Default, Mark


class Backbone(Pretrained):
    """A timm network behind its own resizing and normalisation.

    Args:
        model: Its name in timm, such as "resnet18.a1_in1k".
        size: The side that it sees; None takes the side that it was trained at.
        pretrained: Load the published weights when first needed.
        weights: A file to load them from, instead of the hub.
        options: More arguments for `timm.create_model`.
    """

    def __init__(
        self, model: str, size: int | None, *, pretrained: bool, weights: Path | None = None, **options: Any
    ) -> None:
        import timm

        super().__init__()
        self.name, self.weights, self.options = model.removeprefix("timm/"), weights, options
        # Names only: timm would also take a hub repository or a folder, and fetch from it while building.
        known = {*timm.list_models(), *timm.list_models(include_tags=True)}
        if self.name not in known:
            raise ArgumentError("model", f"timm has no such model. {suggest(self.name, known)}")
        self.network: Any = timm.create_model(self.name, pretrained=False, **options)
        self.fetched = not pretrained
        config = timm.get_pretrained_cfg(self.name).to_dict()  # type: ignore[union-attr]
        native, smallest = config["input_size"][-1], (config.get("min_input_size") or [32])[-1]
        self.size = native if size is None or config["fixed_input_size"] else max(size, smallest)
        self.interpolation = config["interpolation"] if config["interpolation"] == "bilinear" else "bicubic"
        self.mean = nn.Buffer(torch.tensor(config["mean"]).view(-1, 1, 1), persistent=False)
        self.std = nn.Buffer(torch.tensor(config["std"]).view(-1, 1, 1), persistent=False)
        self.network.to(memory_format=torch.channels_last)

    def load_pretrained(self) -> None:
        import timm

        overlay = {"file": str(self.weights)} if self.weights else None
        try:
            trained = timm.create_model(self.name, pretrained=True, pretrained_cfg_overlay=overlay, **self.options)
        except Exception as error:  # timm passes on whatever the hub, the network or the unpickler raises
            cause = str(error).strip().partition("\n")[0]
            fix = 'Download its model.safetensors elsewhere, and give that file as "weights".'
            raise ZooError(f'The weights of timm\'s "{self.name}" could not be loaded: {cause}\n{fix}') from error
        self.network.load_state_dict(trained.state_dict())

    def prepared(self, images: Tensor) -> Tensor:
        """Images (N, 1 or 3, H, W) in [−1, 1], as the network expects them."""
        self.fetch()
        if images.shape[2:] != (self.size, self.size):
            shrinking = images.shape[-1] > self.size
            images = F.interpolate(images, (self.size, self.size), mode=self.interpolation, antialias=shrinking)
        return (((images + 1) / 2 - self.mean) / self.std).contiguous(memory_format=torch.channels_last)

    def forward(self, images: Tensor) -> Any:
        return self.network(self.prepared(images))


@register(
    "architecture",
    "timm_encoder",
    example={"model": "test_resnet", "size": 32, "channels": 3, "latent_dim": 8},
)
class TimmEncoder(Encoder):
    """Any timm backbone, with a linear layer on its pooled features.

    Images are resized only if the backbone takes one fixed size, or they are below its smallest.

    Args:
        model: Its name in timm, such as "resnet18" or "resnet18.a1_in1k".
        pretrained: Start from the published weights.
        weights: A file of those weights, for a machine that cannot reach the hub.
        size: The side of the images.
        channels: Channels of the images.
        latent_dim: The length of the code; null takes that of the generator's latents.
    """

    def __init__(
        self,
        *,
        model: str,
        pretrained: Annotated[bool, Mark.ADJUSTABLE] = False,
        weights: Path | None = None,
        size: Annotated[PositiveInt, Default("${data.size}")],
        channels: Annotated[PositiveInt, Default("${data.channels}")],
        latent_dim: Annotated[LatentDim | None, Default("${system.generator.latent_dim}")] = None,
    ) -> None:
        super().__init__()
        self.size, self.channels, self.latent_dim = size, channels, latent_dim or LATENT_DIM
        self.follows_generator = latent_dim is None
        if weights and not pretrained:
            raise ArgumentError("weights", 'they are loaded only when "pretrained" is true. Set that too.')
        self.backbone = Backbone(model, size, pretrained=pretrained, weights=weights, num_classes=0)
        self.project = nn.Linear(self.backbone.network.head_hidden_size, self.latent_dim)

    def serve(self, latent_dim: int) -> None:
        if self.follows_generator:
            self.latent_dim, self.project = latent_dim, nn.Linear(self.project.in_features, latent_dim)

    def forward(self, images: Tensor) -> Tensor:
        code: Tensor = self.project(self.backbone(images))
        return code.to(images.dtype)
