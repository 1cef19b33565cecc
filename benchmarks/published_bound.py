"""Checks that the published DDPM has its published bound on 400 CIFAR-10 images. It takes a minute or two.

python -m benchmarks.published_bound CIFAR_FOLDER
"""

import sys

import registry
from zoo.metrics import BitsPerDim, Subject

if __name__ == "__main__":
    data = registry.create("dataset", {"type": "cifar10", "root": sys.argv[1], "holdout": 0})
    system = registry.load("hf:google/ddpm-cifar10-32", precision="fp32")
    (score,) = BitsPerDim(samples=400, terms=2, split="train")(Subject(system, data))
    print(score)
    sys.exit(0 if 3.65 <= score.value <= 3.80 else "That is outside 3.65 to 3.80.")
