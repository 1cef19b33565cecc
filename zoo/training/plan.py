"""Everything that can be checked before training starts, and the identity that follows from it."""

import json
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import torch

from zoo.architectures.pretrained import Pretrained
from zoo.core.errors import ArgumentError, SpecError, ZooError, dotted
from zoo.core.runtime.devices import training_device
from zoo.core.runtime.hashing import json_fingerprint, state_fingerprint
from zoo.core.runtime.progress import note
from zoo.core.specs.building import Parts, build_parts
from zoo.core.specs.document import ABSENT, differences
from zoo.core.specs.models import stages_of
from zoo.core.specs.resolving import Resolved
from zoo.core.specs.spec import Spec
from zoo.core.specs.views import binding, essential
from zoo.datasets.base import Split
from zoo.datasets.seen import Seen
from zoo.metrics.base import NotMeasurableError, Subject
from zoo.systems.base import System
from zoo.training.lineage import began_with, seen_by, seen_by_run
from zoo.training.run import Run
from zoo.training.weights import open_system


@dataclass(frozen=True)
class Plan:
    """A spec, built, with its data and pretrained weights at hand.

    Args:
        init: The weights to fine-tune. A run that is under way no longer opens them.
        fingerprints: Hashes of what the spec only points at: data, weights and stages.
        ready: Whether its system is to be used as it is: it came with weights, or has nothing to train.
        inherited: What the weights that it starts from were trained on.
    """

    resolved: Resolved
    parts: Parts
    split: Split | None
    init: System | None
    stages: dict[str, "Plan"]
    fingerprints: dict[str, Any]
    ready: bool = False
    inherited: Seen = field(default_factory=Seen)

    @property
    def spec(self) -> Spec:
        return self.resolved.spec

    @cached_property
    def identity(self) -> str:
        """A hash of all that decides the weights."""
        return json_fingerprint([essential(self.spec), self.fingerprints])[:16]

    @cached_property
    def seen(self) -> Seen:
        """All that its system will have been trained on."""
        seen = self.inherited | Seen.of(self.split)
        for stage in self.stages.values():
            seen |= stage.seen
        return seen.found_in(self.parts.data)

    def device(self, outer: torch.device | None = None) -> torch.device:
        """Where to train. A stage that names no device follows the run that needs it."""
        if outer and self.spec.train.device == "auto":
            return outer
        try:
            return training_device(self.spec.train.device)
        except ZooError as error:
            raise SpecError([self.resolved.problem(("train", "device"), str(error))]) from error

    def begin(self) -> None:
        """Readies the system for its first step, once its stages are trained."""
        try:
            self.parts.system.prepare(self.split)
            if self.init is not None:
                self.parts.system.inherit(self.init)
        except ArgumentError as error:
            place = ("system", *error.argument.split("."))
            raise SpecError([self.resolved.problem(place, error.reason)]) from error


def make_plan(resolved: Resolved, run: Run | None = None, begun: Collection[str] = ()) -> Plan:
    """Builds a spec and its stages, and opens or downloads all that they need. Writes no run folder.

    Args:
        run: The run that it may resume.
        begun: The fingerprints of the data of other runs that it goes with. The data is divided as it was for those.
    """
    parts = build_parts(resolved)
    if resolved.spec.weights or not parts.system.phases:
        inherited = _load_ready(resolved, parts.system)
        weights = {"weights": state_fingerprint(parts.system)}
        return Plan(resolved, parts, None, None, {}, weights, ready=True, inherited=inherited)
    inherited = Seen()
    if run and run.has_progress:
        begun, inherited = began_with(run), seen_by_run(run)
    if parts.data:
        parts = replace(parts, data=parts.data.as_trained(begun))
    stages = {name: make_plan(resolved.stage(name), begun=begun) for name in resolved.spec.stages}
    if parts.data and not parts.system.needs_data and all(stage.ready for stage in stages.values()):
        raise SpecError([resolved.problem(("data",), "nothing here trains on data. Leave it out.")])
    if run and run.has_progress and run.record.get("init", ABSENT) == resolved.spec.train.init:
        init, init_fingerprint = None, run.record["fingerprints"]["init"]
    else:
        init = _open_init(resolved, parts.system)
        init_fingerprint = None if init is None else state_fingerprint(init)
        if init is not None:
            _check_stages(resolved, stages, init)
            inherited |= seen_by(init, str(resolved.spec.train.init))
    split = _open_data(resolved, parts)
    for part in parts.system.modules():
        if isinstance(part, Pretrained):
            part.recall(begun)
    fingerprints = {
        "data": None if split is None else split.fingerprint,
        "init": init_fingerprint,
        "pretrained": parts.system.fetch(skip=stages),
        "stages": {name: stage.fingerprints for name, stage in stages.items()},
    }
    for name, metric in parts.metrics.items():
        try:
            metric.fetch(Subject(parts.system, parts.data))
        except NotMeasurableError as error:
            note(f'The metric "{name}" will be left out: {error}')
        except ZooError as error:
            raise SpecError([resolved.problem(("metrics", name), str(error))]) from error
    return Plan(resolved, parts, split, init, stages, fingerprints, inherited=inherited)


def _load_ready(resolved: Resolved, system: System) -> Seen:
    """Gives a system its weights, and returns what they were trained on."""
    spec, seen = resolved.spec, Seen()
    try:
        if spec.weights:
            source = open_system(spec.weights)
            seen = seen_by(source, spec.weights)
            source = _stages_in(source).get(dotted(resolved.place[-1:]), source)
            assert source.spec is not None
            if essential(source.spec)["system"] != essential(spec)["system"]:
                raise ZooError("they belong to another system than this spec's. Write the stage as just their path.")
            system.load_state_dict(source.state_dict())
        system.fetch()
    except ZooError as error:
        raise SpecError([resolved.problem(("weights",) if spec.weights else ("system",), str(error))]) from error
    return seen


def _open_data(resolved: Resolved, parts: Parts) -> Split | None:
    if parts.system.needs_data and parts.data is None:
        raise SpecError([resolved.problem(("data",), "the system trains on data. Give some with --data TYPE:PATH.")])
    try:
        return parts.data.split("train") if parts.system.needs_data else None
    except ZooError as error:
        place = ("data", "root") if getattr(resolved.spec.data, "root", None) else ("data",)
        raise SpecError([resolved.problem(place, str(error))]) from error


def _open_init(resolved: Resolved, system: System) -> System | None:
    """Opens the weights to fine-tune, and refuses a spec that would read them differently."""
    spec = resolved.spec
    if spec.train.init is None:
        return None
    try:
        source = open_system(spec.train.init)
        assert source.spec is not None
        if not system.is_like(source):
            raise ZooError(f"it holds a {source.spec.system.type} system. Give weights of this spec's sort.")
    except ZooError as error:
        raise SpecError([resolved.problem(("train", "init"), str(error))]) from error
    theirs = source.spec.system.model_dump(mode="json", exclude_none=True)
    needed: dict[Any, Any] = {(name,): theirs[name] for name in system.conflicts(source)}
    needed |= {place: old for place, old, _ in differences(binding(source.spec), binding(spec)) if old is not ABSENT}
    problems = []
    for place, value in needed.items():
        written = value if isinstance(value, str) else f"'{json.dumps(value, separators=(',', ':'))}'"
        target = dotted(resolved.document.source((*resolved.place, "system", *place)))
        message = f"the checkpoint was trained with another value. Match it: --set {target}={written}"
        problems.append(resolved.problem(("system", *place), message))
    if problems:
        raise SpecError(problems)
    return source


def _check_stages(resolved: Resolved, stages: dict[str, Plan], init: System) -> None:
    """Refuses to train a stage anew when the weights to fine-tune depend on the one that they came with."""
    wanted = stages_of(resolved.spec.system.__component__)
    for name, theirs in _stages_in(init).items():
        if wanted[name][1] and not stages[name].ready and theirs.spec:
            same_data = init.trained_on in (None, stages[name].fingerprints["data"])
            if not same_data or essential(theirs.spec) != essential(stages[name].spec):
                fix = f"Keep theirs: --set stages.{name}={resolved.spec.train.init}"
                message = f"this would train another {name} than the checkpoint was trained with. {fix}"
                raise SpecError([resolved.problem(("stages", name), message)])


def _stages_in(system: System) -> dict[str, System]:
    return {name: child for name, child in system.named_children() if isinstance(child, System)}
