"""The top level of a spec."""

import re
from typing import Annotated

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt, ValidationInfo, field_validator

from zoo.core.markers import Fraction, Interface, Mark, Precision, Source
from zoo.core.specs.models import Node, Slot, Strict

Interval = Annotated[PositiveInt, Mark.INCIDENTAL]


class Train(Strict):
    """How the loop trains the system."""

    steps: PositiveInt = 1000
    """Optimiser steps. Raising it extends a finished run."""
    batch_size: PositiveInt = 64
    """Examples in one optimiser step, over all processes and accumulated parts."""
    accumulate: PositiveInt = 1
    """Parts that each process splits its share of a batch into, to save memory."""
    rate: Annotated[Node, Slot(Interface("rate"))] | None = None
    """A schedule that multiplies every learning rate."""
    clip: PositiveFloat | None = None
    """The largest gradient norm of each network."""
    ema: Fraction | None = None
    """Decay of the weight average that is scored and saved; min(ema, (1 + n)/(10 + n)) at step n."""
    init: Source | None = None
    """Weights to fine-tune: a run, a .safetensors file, a diffusers folder or "hf:owner/name"."""
    precision: Precision = "auto"
    """Precision of the networks; "auto" takes bf16 only where the hardware has it natively."""
    device: Annotated[str, Mark.INCIDENTAL] = "auto"
    """A device such as "cpu", "cuda:1" or "mps"; "auto" takes the accelerator if there is one."""
    compile: Annotated[bool, Mark.INCIDENTAL] = False
    """Train through torch.compile, which takes a minute or more to start. It applies to Gaussian diffusion."""
    log_every: Interval = 50
    """Steps between rows of metrics.jsonl."""
    checkpoint_every: Interval = 1000
    """Steps between checkpoints."""
    preview_every: Interval | None = None
    """Steps between previews; the last step always has one."""
    evaluate_every: Interval | None = None
    """Steps between evaluations of the metrics; the last step always has one."""

    @field_validator("device")
    @classmethod
    def _is_device(cls, device: str) -> str:
        if not re.fullmatch(r"auto|cpu|(cuda|mps|xpu)(:\d+)?", device):
            raise ValueError('it should be "auto", "cpu", "cuda", "cuda:N" or "mps"')
        return device

    @field_validator("accumulate")
    @classmethod
    def _divides_batch(cls, accumulate: int, known: ValidationInfo) -> int:
        if known.data.get("batch_size", accumulate) % accumulate:
            raise ValueError(f"it must divide batch_size, which is {known.data['batch_size']}")
        return accumulate


class Spec(Strict):
    """A system, its data and its training."""

    description: Annotated[str, Mark.INCIDENTAL] = ""
    """What the spec is for."""
    seed: NonNegativeInt = 0
    """Seeds the initial weights, the data order and the noise."""
    data: Annotated[Node, Slot(Interface("dataset"))] | None = None
    """The data set."""
    stages: dict[str, "Spec"] = {}  # noqa: RUF012
    """Specs to train first. Each is handed, frozen, to the system's parameter of the same name."""
    weights: Source | None = None
    """For a stage: a run folder or weights file to use as it is. Writing the stage as that path sets it."""
    system: Annotated[Node, Slot(Interface("system"))]
    """The system and its components."""
    train: Train = Train.model_construct()
    """How the system is trained."""
    metrics: Annotated[dict[str, Annotated[Node, Slot(Interface("metric"))]], Mark.INCIDENTAL] = {}  # noqa: RUF012
    """Scores to compute, under names of your choice."""
    loggers: Annotated[dict[str, Annotated[Node, Slot(Interface("logger"))]], Mark.INCIDENTAL] = {}  # noqa: RUF012
    """Experiment trackers, under names of your choice. A stage without any uses those of the run that needs it."""
