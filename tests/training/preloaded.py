"""Imported once by the process that `forking` copies."""

import gc

from tests.training.systems import SYSTEMS, spec_of

for name in SYSTEMS:
    spec_of(name)
gc.freeze()  # or each copy would spend half a second searching PyTorch's objects for garbage
