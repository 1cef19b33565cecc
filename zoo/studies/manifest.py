"""The manifest, which says what a study compares and which runs make its table."""

from typing import Any

from pydantic import BaseModel


class Trial(BaseModel):
    """One variant under one seed.

    Attributes:
        folder: The name of its run folder.
        identity: Its run's identity.
        metrics: A hash of the metrics that it is to be scored by.
        sampling: The system's settings that change no weights, such as its sampler.
        steps: How long it is to train. The manifests of release 0.1 lack it.
        stages: The folder names of the stages that are trained for it.
        data: The fingerprints of the data that it and they train on.
    """

    folder: str
    identity: str
    metrics: str
    sampling: dict[str, Any] = {}
    steps: int | None = None
    stages: list[str] = []
    data: list[str] = []


class Variant(BaseModel):
    """What the preflight found of a variant.

    Attributes:
        changes: By dotted path, the baseline's value and its own, as text.
        same_as: The earlier variant that it does not differ from, and whose runs it shares.
        flops: Of one training step.
        trials: By seed.
    """

    changes: dict[str, tuple[str, str]]
    same_as: str | None = None
    parameters: int
    flops: int
    trials: dict[int, Trial] = {}


class Manifest(BaseModel):
    """The study as it was last started. The first variant is the baseline.

    Attributes:
        file: The path of its file from the study folder, if it has one.
        design: A hash of its variants' specs.
    """

    name: str
    description: str
    seeds: list[int]
    logged: list[str]
    scores: list[str] | None
    variants: dict[str, Variant]
    file: str | None = None
    design: str | None = None

    @property
    def baseline(self) -> str:
        return next(iter(self.variants))
