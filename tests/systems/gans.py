"""The three GANs at a size that takes a moment."""

import torch

import registry
from tests.support import FEW_STEPS, normal, randomised, tiny

UNSCORED = {"metrics": "$remove"}
GANS = {
    "gan": {
        "extends": "specs/quick/gan.json",
        "data": {"size": 16, "count": 64},
        "system": {"generator": {"latent_dim": 8, "width": 2}, "discriminator": {"width": 4}},
        "train": FEW_STEPS,
        **UNSCORED,
    },
    "ogan": tiny("ogan") | UNSCORED,
    "mi_stackgan": tiny("mi_stackgan") | UNSCORED,
}
LABELS = {"type": "labels", "classes": 4, "width": 6, "dropout": 0}
TEXT = {"type": "text", "encoder": {"type": "word_encoder", "width": 6, "vocabulary": 40}}


def built(name, overrides=None, labels=(0, 1, 2, 3)):
    """A system with random weights in float64, and a batch for it."""
    system = randomised(registry.build(GANS[name], overrides)).double()
    if system.conditioner.takes == "text":
        system.text_encoder.set_extra_state({"words": list("abcd")})
    images = normal(4, 3, 16, 16, dtype=torch.float64).tanh()
    return system, {"image": images, "label": torch.tensor(labels), "caption": list("abcd")}
