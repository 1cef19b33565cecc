"""How far a model's samples are from clean shapes, and a grid of the first few.

python -m benchmarks.shapes_misfit RUN [PICTURE]

Misfit is ‖x − x̂‖²/‖x̂ − background‖², where x̂ is the shape that `measure` finds in x, rendered. Real shapes score 0.
"""

import sys
from pathlib import Path

import numpy as np

import registry
from zoo.datasets.shapes import SHAPES, Shapes, measure, render
from zoo.reports.pictures import save_grid

SAMPLES, SHOWN = 128, 12


def main(source, picture=None):
    system = registry.load(source)
    images = system.sample_for(Shapes(size=system.size).split("test"), range(SAMPLES), seed=0).cpu()
    found = measure(images)
    clean = render(found, system.size)
    ink = (clean - found.brightness.view(-1, 1, 1, 1)).square().sum((1, 2, 3))
    print(f"median misfit {((images - clean).square().sum((1, 2, 3)) / ink).median():.3f} over {SAMPLES} samples")
    print(dict(zip(SHAPES, np.bincount(found.shape, minlength=len(SHAPES)).tolist(), strict=True)))
    if picture:
        save_grid(images[:SHOWN], Path(picture), SHOWN)


if __name__ == "__main__":
    main(*sys.argv[1:])
