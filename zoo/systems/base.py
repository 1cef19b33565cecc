"""The interfaces of systems: what the training loop and the command line rely on."""

from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn

from zoo.architectures.pretrained import Pretrained
from zoo.architectures.text import TextEncoder
from zoo.core.errors import ArgumentError, ZooError, suggest
from zoo.core.markers import Precision, interface
from zoo.core.runtime.devices import autocast, choose_precision
from zoo.core.specs.spec import Spec
from zoo.datasets.base import Batch, Dataset, Split
from zoo.losses.base import Term
from zoo.motion.clips import Clips
from zoo.optimizers.base import OptimizerFactory
from zoo.systems.tensors import Tensors

Phase = Mapping[str, OptimizerFactory]
"""Networks, by attribute name, with their optimisers. Those of one phase step together."""


@interface("system")
class System(nn.Module):
    """Networks, and the losses and phases that train them.

    Args:
        losses: The terms of the objective, under names of your choice.
        phases: What is optimised, in order, within each step.

    Attributes:
        tensors: The class of the tensors that it publishes to its losses.
        spec: The spec that it was built from, if any.
        trained_on: The fingerprint of its training split, if any.
        trained_before: Those of any other data that its stages, or the weights that it began from, were trained on.
        needs_data: Whether it trains on the batches of a data set.
        smallest_batch: The fewest examples that it can take a step on.
        compilable: The networks that `compile` applies to.
        sides: The networks that take another's side in a loss with a value for each, and whose side they take.
        usual_metrics: What `zoo eval` computes when neither the user nor the spec names a metric.
    """

    tensors: ClassVar[type[Tensors[Any]]]
    usual_metrics: tuple[str, ...] = ()
    compilable: tuple[str, ...] = ()
    sides: Mapping[str, str] = {}
    needs_data = True
    smallest_batch = 1
    spec: Spec | None = None
    trained_on: str | None = None
    trained_before: Sequence[str] = ()
    frozen = False
    _precision: Precision = "auto"

    def __init__(self, *, losses: Mapping[str, Term], phases: Sequence[Phase]) -> None:
        super().__init__()
        self.phases = phases
        offered, networks = self.tensors.described(), list(chain(*phases))
        for name, term in losses.items():
            if not name or "." in name or hasattr(nn.ModuleDict(), name) or name in ("step", *self.tensors.logged):
                raise ArgumentError("losses", f'"{name}" cannot name a term. Choose another, without dots.')
            if missing := next((need for need in term.needs if need not in offered), None):
                message = f'this loss asks for "{missing}", which the system does not publish.'
                raise ArgumentError(f"losses.{name}.type", f"{message} {suggest(missing, offered)}")
            if unknown := next((network for network in term.updates or () if network not in networks), None):
                message = f'the system trains no network "{unknown}". {suggest(unknown, networks)}'
                raise ArgumentError(f"losses.{name}.updates", message)
        trains = any(term.weight and term.trains(network) for term in losses.values() for network in networks)
        if phases and losses and not trains:  # stored weights have none, if their plugins are missing
            raise ArgumentError("losses", "nothing would be trained. Add a loss with a weight other than 0.")
        self.losses = nn.ModuleDict(losses)

    @property
    def terms(self) -> dict[str, Term]:
        return {name: term for name, term in self.losses.items() if isinstance(term, Term)}

    @property
    def precision(self) -> Precision:
        """The precision of its networks, and of its stages', during inference."""
        return self._precision

    @precision.setter
    def precision(self, precision: Precision) -> None:
        for module in self.modules():
            if isinstance(module, System):
                module._precision = precision

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def check(self, data: Dataset | None) -> None:
        """Raises an `ArgumentError` if the system cannot train on this data. Reads nothing."""

    def fetch(self, skip: Container[str] = ()) -> dict[str, str]:
        """Gets the pretrained weights of its parts, other than those named, and returns a hash of each."""
        return {
            name: module.fingerprint()
            for name, module in self.named_modules()
            if isinstance(module, Pretrained) and name.partition(".")[0] not in skip
        }

    def prepare(self, split: Split | None) -> None:
        """Takes what it needs from the training data, such as class names, before the first step."""

    def attach(self, split: Split | None) -> None:
        """Readies what it does not save, such as caches, whenever training starts or resumes."""

    def after_step(self, step: int) -> None:
        """Changes its weights other than by a gradient, as in resetting dead codes, once every phase has stepped."""

    def is_like(self, source: "System") -> bool:
        """Whether a checkpoint is of a sort that it can be fine-tuned from."""
        assert self.spec is not None
        assert source.spec is not None
        return source.spec.system.type == self.spec.system.type

    def conflicts(self, source: Self) -> list[str]:
        """The parameters, other than networks, that must match a checkpoint's to fine-tune it, but do not."""
        return []

    def inherit(self, source: Self) -> None:
        """Takes over a checkpoint's networks for fine-tuning, after `prepare`."""
        for name in chain(*self.phases):
            self.inherit_network(name, source)

    def inherit_network(self, name: str, source: Self) -> None:
        mine, theirs = self.get_submodule(name), source.get_submodule(name)
        if isinstance(mine, TextEncoder) and isinstance(theirs, TextEncoder):
            mine.inherit(theirs)
        else:
            mine.load_state_dict(theirs.state_dict())

    def private_state(self) -> list[str]:
        """The keys of its state that hold training data, its stages' included. An export leaves them out."""
        stages = {name: child for name, child in self.named_children() if isinstance(child, System)}
        return [f"{name}.{key}" for name, stage in stages.items() for key in stage.private_state()]

    def imitate(self, batch: Batch) -> Tensor | None:
        """For a system that can collapse: a sample for each real image, from the same latents each time."""
        return None

    def preview(self, batch: Batch) -> Mapping[str, Tensor | Clips]:
        """Batches of images, or motions, by name, to watch training by. `batch` is the same few examples each time."""
        return {}

    def protocol(self) -> dict[str, Any]:
        """What its samples depend on, besides the weights and the seed."""
        return {"precision": choose_precision(self.precision, self.device)}

    def chunks(self, n: int, first: int = 0) -> list[range]:
        """Splits the numbers of n samples into batches that run at full speed."""
        return [range(first, first + n)]

    def compile(self, **options: Any) -> None:
        """Compiles its networks in place when they are next called, with the options of `torch.compile`."""
        self.check_compilable()
        for name in self.compilable:
            self.get_submodule(name).compile(**options)

    def check_compilable(self) -> None:
        if not self.compilable:
            raise ZooError("this system has no network to compile. Run it without.")

    def freeze(self) -> Self:
        """Fixes the weights and statistics for good. Gradients still flow through to the inputs."""
        self.frozen = True
        return self.requires_grad_(False).eval()

    def train(self, mode: bool = True) -> Self:
        return super().train(mode and not self.frozen)

    @contextmanager
    def inference(self) -> Iterator[None]:
        """Runs the networks in evaluation mode, without gradients, at the system's precision."""
        training = self.training
        self.eval()
        try:
            with torch.no_grad(), autocast(self.precision, self.device):
                yield
        finally:
            self.train(training)
