"""Systems that are no paper's, to show what the loop carries without knowing it."""

import torch
from torch import nn

import registry
from zoo.datasets import Dataset, Split
from zoo.losses import Term
from zoo.optimizers import OptimizerFactory
from zoo.systems import System, Tensors, published

FIT = {"type": "fit", "losses": {"error": {"type": "product"}}, "optimizer": {"type": "sgd", "lr": 0.1}}
LINE = {
    "data": {"type": "ragged"},
    "system": FIT,
    "train": {"steps": 4, "batch_size": 2, "log_every": 1, "checkpoint_every": 2, "device": "cpu"},
}


class GameTensors(Tensors):
    @published
    def product(self):
        return (self.system.a.weight * self.system.b.weight).sum()

    @published
    def later_product(self):
        return (self.system.a.weight * self.system.b.weight).sum()


class Game(System):
    """Two scalar players, who start at 2 and 3."""

    tensors = GameTensors
    needs_data = False

    def __init__(self, *, losses: dict[str, Term], optimizer: OptimizerFactory, together: bool) -> None:
        phases = [{"a": optimizer, "b": optimizer}] if together else [{"a": optimizer}, {"b": optimizer}]
        super().__init__(losses=losses, phases=phases)
        self.a, self.b = nn.Linear(1, 1, bias=False), nn.Linear(1, 1, bias=False)
        nn.init.constant_(self.a.weight, 2)
        nn.init.constant_(self.b.weight, 3)


class Ragged(Dataset, Split):
    """Sequences of one to five ones."""

    fingerprint = "ragged"

    def __len__(self):
        return 5

    def split(self, name):
        return self

    def batch(self, indices, draws=None):
        return {"sequence": [torch.ones(index + 1, 1) for index in indices]}

    def example(self, size):
        return self.batch([1] * size)


class FitTensors(Tensors):
    @published
    def product(self):
        sequences = [self.system.forward(sequence).mean() for sequence in self.batch["sequence"]]
        return (torch.stack(sequences) - 1).square().mean()


class Fit(System):
    """Learns to map its input, as the stage before has mapped it, to one."""

    tensors = FitTensors

    def __init__(self, *, losses: dict[str, Term], optimizer: OptimizerFactory, before: System | None = None) -> None:
        super().__init__(losses=losses, phases=[{"line": optimizer}])
        self.before, self.line = before, nn.Linear(1, 1)

    def forward(self, x):
        return self.line(self.before(x) if self.before else x)


def register():
    registry.register("system", "game")(Game)
    registry.register("system", "fit")(Fit)
    registry.register("dataset", "ragged")(Ragged)
    registry.register("loss", "product")(lambda product: product)
    registry.register("loss", "later_product")(lambda later_product: later_product)
