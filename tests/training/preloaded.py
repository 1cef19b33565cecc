"""Imported once by the process that `forking` copies."""

from tests.training.systems import SYSTEMS, spec_of

for name in SYSTEMS:
    spec_of(name)
