"""A system that trains in milliseconds. Tests copy this file and load it as a plugin."""

import os
import signal

import torch
from torch import nn

import registry
from zoo.losses import Term
from zoo.metrics import Metric
from zoo.metrics.base import Score
from zoo.optimizers import OptimizerFactory
from zoo.systems import System, Tensors, published

TARGET = 1.0


class LineTensors(Tensors):
    @published
    def output(self):
        return self.system.line(self.draws.normal("x", 1))


@registry.register("system", "line")
class Line(System):
    tensors = LineTensors
    needs_data = False

    def __init__(self, *, losses: dict[str, Term], optimizer: OptimizerFactory, before: System | None = None) -> None:
        super().__init__(losses=losses, phases=[{"line": optimizer}])
        self.before, self.line = before, nn.Linear(1, 1)

    def after_step(self, step):
        if os.environ.get("DIE_AT") == f"{self.spec.seed}/{step}":
            os.kill(os.getpid(), signal.SIGKILL)


def distance(output):
    return (output - TARGET).square().mean()


@registry.register("loss", "pull")
def pull(output: torch.Tensor) -> torch.Tensor:
    """Pulls the output to the target."""
    return distance(output)


@registry.register("metric", "bias")
class Bias(Metric):
    def __init__(self, *, name: str = "bias", samples: int = 1) -> None:
        self.name, self.samples = name, samples

    def __call__(self, subject):
        return [Score(self.name, subject.system.line.bias.item(), {"samples": self.samples, "seed": subject.seed})]
