"""Replaces each "${path}" by a copy of the value at that path."""

import json
import re
from collections.abc import Collection

from zoo.core.errors import Place, Problem, SpecError, dotted, suggest
from zoo.core.specs.document import ABSENT, Document, walk
from zoo.core.specs.layers import MAX_DEPTH

REFERENCE = r"^\$\{([^{}]+)\}$"
MAX_COPIED_BYTES = 100_000


class _BrokenError(Exception):
    """A reference that cannot be followed, for a reason already reported."""


def follow_references(
    document: Document,
    start: Place,
    problems: list[Problem],
    *,
    unknown: Collection[Place] = (),
    optional: Collection[Place] = (),
) -> None:
    """Resolves the references under `start`. Those that cannot be resolved stay as they are.

    Args:
        document: Changed in place.
        start: The part to resolve.
        problems: Receives dangling references and cycles.
        unknown: Components with a wrong "type", whose defaults cannot be looked up.
        optional: References that become null if there is nothing to copy.
    """
    broken: set[Place] = set()
    copied = 0

    def settle(place: Place, chain: tuple[Place, ...]) -> None:
        nonlocal copied
        target = target_of(document.get(place))
        if target is None:
            return
        if place in broken:
            raise _BrokenError
        if place in chain or len(chain) > MAX_DEPTH:
            route = " → ".join(map(dotted, (*chain, place)))
            problems.append(document.problem(place, f"references form a cycle: {route}. Give one a value."))
            broken.update(chain)
            raise _BrokenError
        if (target := reach(target, (*chain, place))) is None:
            document.put(place, None, document.origin(place))
            return
        for inner, _ in walk(document.get(target), target):
            settle(inner, (*chain, place))
        copied += len(json.dumps(document.get(target)))
        if copied > MAX_COPIED_BYTES:
            raise SpecError([document.problem(place, f"references copy over {MAX_COPIED_BYTES:,} bytes.")])
        if any(len(inner) > MAX_DEPTH for inner, _ in walk(document.get(target), place)):
            raise SpecError([document.problem(place, f"values may nest at most {MAX_DEPTH} deep.")])
        document.put(place, document.get(target), document.origin(place))
        document.copies[place] = target

    def reach(target: Place, chain: tuple[Place, ...]) -> Place | None:
        """Steps down to the target, through any references on the way. None stands for an optional one's absence."""
        place: Place = ()
        for key in target:
            parent = document.get(place)
            if document.get((*place, key)) is ABSENT:
                if chain[-1] in optional:
                    return None
                if place not in unknown:
                    advice = suggest(key, parent) if isinstance(parent, dict) else "Write the value itself."
                    message = f"there is no {dotted((*place, key))} to copy. {advice}"
                    problems.append(document.problem(chain[-1], message))
                broken.update(chain)
                raise _BrokenError
            place = (*place, int(key) if isinstance(parent, list) else key)
            settle(place, chain)
        return place

    for place, _ in list(walk(document.get(start), start)):
        try:
            settle(place, ())
        except _BrokenError:
            continue


def target_of(value: object) -> Place | None:
    """The place that a value refers to, if it is a reference."""
    match = re.match(REFERENCE, value) if isinstance(value, str) else None
    return tuple(match[1].split(".")) if match else None
