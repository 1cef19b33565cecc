"""Our side of a training step: the loop's own, on a random batch."""

import torch

import registry
from benchmarks.speed.timing import DEVICE
from zoo.core.runtime.randomness import Draws
from zoo.core.specs.building import build_parts
from zoo.core.specs.resolving import resolve
from zoo.training.batches import moved
from zoo.training.learner import Learner


def built(spec, overrides=None):
    system = registry.build(spec, overrides).to(DEVICE)
    system.fetch()
    return system


def random_batch(spec, overrides):
    resolved = resolve(spec, overrides)
    with torch.device("meta"):
        data = build_parts(resolved).data
    batch = data.example(resolved.spec.train.batch_size) if data else {}
    for value in batch.values():
        if torch.is_tensor(value):
            value.copy_(torch.rand_like(value) * 2 - 1 if value.is_floating_point() else torch.arange(len(value)))
    return moved(batch, DEVICE)


def stepping(system, batch):
    learner, size = Learner(system, system.spec.train), system.spec.train.batch_size
    return lambda: learner.take_step([(batch, Draws(0, learner.step, size, None, DEVICE))])


def our_step(spec, overrides, compile=False):
    return stepping(built(spec, overrides | {"train.compile": compile}), random_batch(spec, overrides))
