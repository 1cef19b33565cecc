"""Builds the objects that a validated spec describes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from zoo.core.component import keyword_only
from zoo.core.errors import ArgumentError, Place, Problem, SpecError, dotted, suggest
from zoo.core.markers import Interface
from zoo.core.runtime.host import float32_by_default
from zoo.core.runtime.memory import TooLargeError, is_exhaustion, within_memory
from zoo.core.runtime.randomness import seeded
from zoo.core.specs.models import Node, stages_of, summary
from zoo.core.specs.resolving import Resolved, resolve_entry


@dataclass(frozen=True)
class Parts:
    """What a spec builds. Building reads no data and downloads nothing."""

    system: Any
    data: Any
    rate: Any
    metrics: dict[str, Any]
    loggers: dict[str, Any]


def create(kind: str, entry: Mapping[str, Any] | Node, *, seed: int = 0, base: type | None = None) -> Any:
    """Builds one component from its entry, such as `{"type": "cosine", "steps": 100}`.

    Args:
        kind: The kind of component.
        entry: Its "type" and arguments.
        seed: Seeds its initial weights.
        base: A class that it must derive from.
    """
    node, document = resolve_entry(Interface(kind, base), entry)
    builder = _Builder(seed, document.problem)
    component = builder.build(node, (kind,))
    builder.finish()
    return component


def build_parts(resolved: Resolved) -> Parts:
    """Builds everything in a spec, or raises a `SpecError` with every mismatch between its components."""
    try:
        return within_memory(lambda: _build_parts(resolved), lambda parts: parts.system)
    except TooLargeError as error:
        raise SpecError([resolved.problem(("system",), str(error))]) from None


def _build_parts(resolved: Resolved) -> Parts:
    spec = resolved.spec
    builder = _Builder(spec.seed, resolved.problem)
    stages = _build_stages(resolved, builder.problems)
    parts = Parts(
        data=builder.build(spec.data, ("data",)),
        system=None if stages is None else builder.build(spec.system, ("system",), stages),
        rate=builder.build(spec.train.rate, ("train", "rate")),
        metrics=builder.build(spec.metrics, ("metrics",)),
        loggers=builder.build(spec.loggers, ("loggers",)),
    )
    builder.finish()
    builder.attempt(("system",), lambda: parts.system.check(parts.data))
    if spec.train.batch_size < (fewest := parts.system.smallest_batch * spec.train.accumulate):
        message = f"the system compares the examples of a batch with each other. Use at least {fewest}."
        builder.problems.append(resolved.problem(("train", "batch_size"), message))
    if spec.train.compile:
        builder.attempt(("train", "compile"), parts.system.check_compilable)
    for name, metric in parts.metrics.items():
        builder.attempt(("metrics", name), lambda metric=metric: metric.check(parts.system))  # type: ignore[misc]
    builder.finish()
    parts.system.spec = spec
    return parts


def _build_stages(resolved: Resolved, problems: list[Problem]) -> dict[str, Any] | None:
    """Builds the frozen systems that the spec's system takes, or returns None after adding problems."""
    given, wanted = resolved.spec.stages, stages_of(resolved.spec.system.__component__)
    stages = {}
    for name, (_, required) in wanted.items():
        if required and name not in given:
            problems.append(resolved.problem(("stages", name), "the system needs this stage. Add its spec."))
    for name in given:
        if name not in wanted:
            message = f"the system takes no such stage. {suggest(name, wanted)}"
            problems.append(resolved.problem(("stages", name), message))
        else:
            try:
                stages[name] = _build_stage(resolved, name, wanted[name][0])
            except SpecError as error:
                problems += error.problems
    return None if problems else stages


def _build_stage(resolved: Resolved, name: str, wanted: Interface) -> Any:
    """Only a built system tells whether it suits, since a family's abilities follow from its space."""
    system = _build_parts(resolved.stage(name)).system
    if wanted.base and not issubclass(type(system), wanted.base):
        message = f"this system does not suit the stage, which takes: {summary(wanted.base)}"
        raise SpecError([resolved.problem(("stages", name, "system", "type"), message)])
    return system.freeze()


@dataclass
class _Builder:
    seed: int
    describe: Callable[[Place, str], Problem]
    problems: list[Problem] = field(default_factory=list)

    def build(self, value: Any, place: Place, stages: Mapping[str, Any] | None = None) -> Any:
        if isinstance(value, dict):
            return {key: self.build(item, (*place, key)) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return type(value)(self.build(item, (*place, index)) for index, item in enumerate(value))
        if not isinstance(value, Node):
            return value
        known = len(self.problems)
        arguments = {name: self.build(item, (*place, name)) for name, item in value if name != "type"}
        if len(self.problems) > known:
            return None
        # Seeded by its place, a part starts the same whatever else the spec holds.
        with seeded(self.seed, "weights", dotted(place)), float32_by_default():
            return self.attempt(place, lambda: _make(value, arguments | dict(stages or {})))

    def attempt(self, place: Place, action: Callable[[], Any]) -> Any:
        try:
            return action()
        except ArgumentError as error:
            self.problems.append(self.describe((*place, *error.argument.split(".")), error.reason))
        except ValueError as error:
            self.problems.append(self.describe(place, str(error)))
        except (RuntimeError, TypeError, MemoryError) as error:
            if not is_exhaustion(error):
                raise
            self.problems.append(self.describe(place, "it does not fit in memory. Make it smaller."))
        return None

    def finish(self) -> None:
        if self.problems:
            raise SpecError(self.problems)


def _make(node: Node, arguments: dict[str, Any]) -> Any:
    wrapper = node.__wrapper__
    if wrapper is None:
        return node.__component__.make(arguments)
    added = {parameter.name: arguments.pop(parameter.name) for parameter in keyword_only(wrapper)}
    return wrapper(node.__component__.make(arguments), **added)
