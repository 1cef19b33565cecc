"""Estimates how long a training step takes, by taking a few."""

import time
from contextlib import closing

from zoo.training.batches import batches
from zoo.training.cost import Cost
from zoo.training.learner import Learner
from zoo.training.plan import Plan

CPU_FLOPS = 5e10  # a larger step is timed on part of its batch, so that a login node can afford it
ENOUGH_SECONDS = 0.3
MOST_STEPS = 4


def seconds_per_step(plan: Plan, cost: Cost) -> float:
    """The fastest of a few steps on real batches. It spoils the plan's weights."""
    train, system, device = plan.spec.train, plan.parts.system, plan.device()
    size = train.batch_size // train.accumulate
    if device.type == "cpu":
        size = min(size, max(int(train.batch_size * CPU_FLOPS / max(cost.flops, 1)), system.smallest_batch, 2))
    short = train.model_copy(update={"batch_size": size, "accumulate": 1, "steps": min(MOST_STEPS, train.steps)})
    plan.begin()
    learner = Learner(system.to(device), short, plan.parts.rate)
    system.attach(plan.split)
    times, start = [], time.perf_counter()
    with closing(batches(plan.split, plan.spec.seed, short, 1, device)) as steps:
        for parts in steps:
            for value in learner.take_step(parts).values():
                value.cpu()  # waits for the device
            times.append(time.perf_counter() - start)
            start += times[-1]
            if sum(times[1:]) > ENOUGH_SECONDS:  # the first step pays for allocation
                break
    system.cpu()
    return min(times) * train.batch_size / size
