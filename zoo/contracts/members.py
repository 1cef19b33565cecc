"""A component under test, alone and in a host: the example of a system that has a slot for it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any, TypeVar, get_args, get_origin
from unittest import SkipTest

import torch
from pydantic.fields import FieldInfo
from torch import nn

from zoo.architectures.pretrained import Pretrained
from zoo.core.catalogue import KINDS, Component, components
from zoo.core.errors import SpecError, dotted, listed
from zoo.core.markers import wrapper_of
from zoo.core.specs.building import create
from zoo.core.specs.document import REMOVE
from zoo.core.specs.models import Slot, fits, model_of, objects
from zoo.core.specs.references import target_of
from zoo.core.specs.resolving import Resolved, resolve
from zoo.core.specs.spec import Spec
from zoo.losses.base import Term
from zoo.metrics.base import NotMeasurableError, Subject
from zoo.systems.family import Formed
from zoo.training.plan import Plan, make_plan

Network = TypeVar("Network", bound=nn.Module)

KEY = "under_test"
"""The member's name in a host's losses, metrics or edits."""
TRAIN = {"steps": 2, "batch_size": 4, "accumulate": 1, "precision": "fp32", "device": "cpu"}
FEW_SAMPLES = 20


@dataclass
class Member:
    """A component with the arguments to try it on."""

    component: Component
    arguments: Mapping[str, Any] = field(default_factory=dict)
    overrides: Mapping[str, Any] = field(default_factory=dict)
    download: bool = False

    @property
    def entry(self) -> dict[str, Any]:
        few = {"samples": FEW_SAMPLES} if self.component.kind == "metric" and self.takes("samples") else {}
        return {"type": self.component.name, **few, **self.component.example, **self.arguments}

    def takes(self, name: str) -> bool:
        return name in _fields(self.component)

    def create(self, seed: int = 0, **changes: Any) -> Any:
        return create(self.component.kind, self.entry | changes, seed=seed)

    @cached_property
    def host(self) -> Resolved:
        """The first example that takes it. A system is its own host."""
        refusals = []
        for system, changes in self._placements():
            try:
                resolved = resolve(_example(system), _shortened(system) | changes | dict(self.overrides))
                parts = ready(make_plan(resolved)).parts
                for metric in parts.metrics.values():
                    metric.fetch(Subject(parts.system, parts.data))
            except (SpecError, NotMeasurableError) as error:
                refusals.append(f"{system.name}: {error}")
            else:
                return resolved
        reason = f"no system's example takes it.{listed(refusals)}"
        if self.component.kind == "architecture" and not _learns(self.create()):
            raise SkipTest(f'"{self.component.name}" has nothing to train, and {reason}')
        raise AssertionError(reason)

    def plan(self, seed: int = 0) -> Plan:
        """Its host, with random weights, ready for a step."""
        return ready(make_plan(self.host), seed)

    def _placements(self) -> Iterator[tuple[Component, dict[str, Any]]]:
        """Each example with a slot for it, and the overrides that put it there."""
        if self.component.kind == "system":
            assert self.component.example, "give it an example: a tiny spec, without the system's type."
            yield self.component, {"system": self.arguments}
            return
        # What follows the rest of a spec, such as the size of the images, must follow the host's.
        fields = _fields(self.component)
        entry = {name: value for name, value in self.entry.items() if not target_of(fields[name].default)}
        as_it_stands = {"type": self.component.name, **self.arguments}
        systems = [form for system in components("system").values() for form in forms_of(system) if form.example]
        for system in sorted(systems, key=self._remoteness):
            for path, slot, occupant in _slots(system):
                if _fits(self.component, slot):
                    yield system, {path: as_it_stands if occupant == self.component.name else entry}

    def _suits(self, system: Any) -> bool:
        """A quick guess, which saves building hosts that will refuse it."""
        if self.component.kind == "loss":
            return set(Term(self.create()).needs) <= set(system.tensors.described())
        return self.component.kind != "metric" or issubclass(system, self.component.product.applies_to)

    def _remoteness(self, system: Component) -> tuple[bool, ...]:
        """Orders hosts: those that suit it, that use it already, that are of its own package, and that have data."""
        package = self.component.target.__module__.partition(".")[0]
        return (
            not self._suits(system.product),
            not any(occupant == self.component.name for *_, occupant in _slots(system)),
            not f"{system.target.__module__}.".startswith(f"{package}."),
            _resolved(system).data is None,
        )


@cache
def forms_of(component: Component) -> list[Component]:
    """A component and, if it is a family, each of its forms that has an `example` of its own."""
    is_family = component.kind == "system" and issubclass(component.product, Formed) and not component.product.models
    forms = component.product.__subclasses__() if is_family else []
    return [component, *(replace(component, target=form, example=form.example) for form in forms if form.example)]


def ready(plan: Plan, seed: int = 0) -> Plan:
    """Does what training does before its first step, with random weights in place of trained stages."""
    system = plan.parts.system
    for name, stage in plan.stages.items():
        system.get_submodule(name).load_state_dict(ready(stage, seed).parts.system.state_dict())
    if not plan.ready:
        plan.begin()
        system.attach(plan.split)
    randomised(system, seed)
    return plan


def randomised(network: Network, seed: int) -> Network:
    """Moves every trainable weight off its initial value, since layers that start at zero would hide faults."""
    generator = torch.Generator().manual_seed(seed)
    with torch.no_grad():
        for parameter in network.parameters():
            if parameter.requires_grad:
                parameter.add_(0.1 * torch.randn(parameter.shape, generator=generator))
    return network


def serves_only_metrics(component: Component) -> bool:
    """Whether no system trains with it, as with a feature network. The contracts of metrics then try it."""
    if component.kind != "architecture":
        return False
    takers = {
        kind
        for kind in KINDS
        for taker in components(kind).values()
        for declared in _fields(taker).values()
        if any(_fits(component, slot) for slot in _slots_in(declared.rebuild_annotation()))
    }
    return takers == {"metric"}


def _fields(component: Component) -> dict[str, FieldInfo]:
    return model_of(component, wrapper_of(component.kind)).model_fields


def _fits(component: Component, slot: Slot) -> bool:
    return slot.interface.kind == component.kind and fits(component, slot.interface)


def _learns(made: object) -> bool:
    return not isinstance(made, Pretrained) and not (isinstance(made, nn.Module) and not list(made.parameters()))


def _example(system: Component) -> dict[str, Any]:
    return {**system.example, "system": {"type": system.name, **system.example.get("system", {})}}


@cache
def _resolved(system: Component) -> Spec:
    return resolve(_example(system)).spec


def _shortened(system: Component) -> dict[str, Any]:
    return {"train": TRAIN} | {f"metrics.{name}": REMOVE for name in _resolved(system).metrics}


@cache
def _slots(system: Component) -> list[tuple[str, Slot, str | None]]:
    """Where a system's example takes components, with the type that stands there. Stages are hosts of their own."""
    found: list[tuple[str, Slot, str | None]] = []
    for place, model, values in objects(Spec, _resolved(system).model_dump(mode="json")):
        for name, declared in model.model_fields.items() if place[:1] not in (("stages",), ("metrics",)) else ():
            annotation = declared.rebuild_annotation()
            for slot in _slots_in(annotation):
                if get_origin(declared.annotation) is dict:
                    found.append((dotted((*place, name, KEY)), slot, None))
                elif not isinstance(values[name], list):
                    found.append((dotted((*place, name)), slot, (values[name] or {}).get("type")))
    return found


def _slots_in(annotation: Any) -> list[Slot]:
    return [annotation] if isinstance(annotation, Slot) else [s for a in get_args(annotation) for s in _slots_in(a)]
