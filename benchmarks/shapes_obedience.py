"""Measures, from the pixels, whether a run on the built-in shapes does what it is asked: labels, or edits."""

import sys

import numpy as np
import torch

import registry
from zoo.core.runtime.randomness import Draws
from zoo.datasets.shapes import measure

SAMPLES = 400
FACTORS = {"shift_x": "x", "shift_y": "y", "brightness": "brightness"}


def labels(system):
    asked = torch.arange(SAMPLES) % len(system.class_names)
    for guidance in (1, 3):
        found = getattr(measure(system.sample(SAMPLES, label=asked, guidance=guidance)), system.spec.data.label)
        print(f"guidance {guidance}: {(found == asked).float().mean():.1%} of {SAMPLES} samples match their label")


def edits(system):
    z = system.latents(SAMPLES)
    before = measure(system.edit(z))
    for name, factor in FACTORS.items():
        asked = system.edits[name].draw(Draws(0, 0, SAMPLES).uniform(name), system.size)
        change = getattr(measure(system.edit(z, **{name: asked})), factor) - getattr(before, factor)
        print(f"{name}: the measured change correlates at {np.corrcoef(asked, change)[0, 1]:.2f} with the request")


if __name__ == "__main__":
    loaded = registry.load(sys.argv[1])
    (edits if hasattr(loaded, "edits") else labels)(loaded)
