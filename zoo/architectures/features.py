"""The fixed networks whose features images are compared by."""

import hashlib
import io
from pathlib import Path
from typing import Any, NamedTuple

import torch
from pydantic import PositiveInt
from torch import Tensor

from zoo.architectures.backbones import Backbone
from zoo.architectures.pretrained import Pretrained
from zoo.core.catalogue import register
from zoo.core.errors import ZooError
from zoo.core.markers import interface
from zoo.core.runtime.hashing import state_fingerprint
from zoo.core.runtime.reading import read_tensors
from zoo.datasets.sources import download


class Features(NamedTuple):
    """Pooled features (N, width) and class logits (N, classes), which have no columns without a classifier."""

    pooled: Tensor
    logits: Tensor


@interface("architecture")
class FeatureNetwork(Pretrained):
    """Maps images as bytes, (N, 1 or 3, H, W), to `Features`. Its attributes hold once it is fetched.

    Attributes:
        label: What a score's name calls it.
        protocol: Its weights' hash, its resizing, and whatever else the features depend on.
        standard: Whether it is the network of published FID, KID and Inception Scores.
    """

    label: str
    protocol: dict[str, Any]
    standard = False


@register("architecture", "fid_inception")
class FIDInception(FeatureNetwork):
    """The Inception-v3 of 2015-12-05 that published scores use, as torch-fidelity ports it from TensorFlow.

    It resizes as TensorFlow 1 does, without antialiasing.

    Args:
        weights: The file weights-inception-2015-12-05-6726825d.pth, or pytorch-fid's copy; null downloads it.
    """

    URL = "https://github.com/toshas/torch-fidelity/releases/download/v0.2.0/"
    FILE = "weights-inception-2015-12-05-6726825d.pth"
    SHA256 = "6726825d0af5f729cebd5821db510b11b1cfad8faad88a03f1befd49fb9129b2"

    def __init__(self, *, weights: Path | None = None) -> None:
        super().__init__()
        self.weights = weights

    def load_pretrained(self) -> None:
        from torch_fidelity import FeatureExtractorInceptionV3

        fix = "Download it some other way and give it with --weights FILE, or choose a timm --network."
        path = Path(self.weights or download("inception", self.URL, {self.FILE: self.SHA256}, fix) / self.FILE)
        # torch-fidelity would unpickle the file without limits, so it gets a copy of just the tensors.
        tensors_only = io.BytesIO()
        torch.save(read_tensors(path), tensors_only)
        tensors_only.seek(0)
        try:
            self.network = FeatureExtractorInceptionV3("inception", ["2048", "logits_unbiased"], tensors_only)
        except RuntimeError as error:
            raise ZooError(f"{path} does not hold the FID Inception network. Give {self.FILE}.") from error
        digest = hashlib.sha256(path.read_bytes()).hexdigest()
        self.standard = digest == self.SHA256
        self.label = "inception" if self.standard else f"inception-{digest[:8]}"
        self.protocol = {"network": self.label, "weights": digest[:16], "resize": "299, TensorFlow 1 bilinear"}

    def forward(self, images: Tensor) -> Features:
        self.fetch()
        return Features(*self.network(images.expand(-1, 3, -1, -1)))


@register("architecture", "timm_features", example={"model": "test_resnet.r160_in1k"})
class TimmFeatures(FeatureNetwork):
    """The pooled features and logits of a pretrained timm network, on whole images with no crop.

    Args:
        model: Its name in timm, such as "resnet18.a1_in1k".
        size: The side that images are resized to; null takes the side that it was trained at.
        weights: A file of its weights, for a machine that cannot reach the hub.
    """

    def __init__(self, *, model: str, size: PositiveInt | None = None, weights: Path | None = None) -> None:
        super().__init__()
        self.backbone = Backbone(model, size, pretrained=True, weights=weights)
        self.label = self.backbone.name.partition(".")[0]

    def load_pretrained(self) -> None:
        backbone = self.backbone
        backbone.fetch()
        self.protocol = {
            "network": backbone.name,
            "weights": state_fingerprint(backbone.network)[:16],
            "resize": f"{backbone.size}, {backbone.interpolation}, antialiased when shrinking",
        }

    def forward(self, images: Tensor) -> Features:
        self.fetch()
        network = self.backbone.network
        maps = network.forward_features(self.backbone.prepared(images / 127.5 - 1))
        logits = network.forward_head(maps)
        return Features(network.forward_head(maps, pre_logits=True), logits[:, : network.num_classes])
