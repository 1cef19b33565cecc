"""Hashes of the code behind a run, which tell when its results are stale."""

import ast
import inspect
import sys
import sysconfig
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache
from importlib.util import resolve_name
from types import ModuleType
from typing import Any

from zoo.core.catalogue import Component, components
from zoo.core.runtime.hashing import json_fingerprint
from zoo.core.specs.models import objects
from zoo.core.specs.spec import Spec

Sources = dict[str, dict[str, list[str]]]
"""Under "trained" and under "scored": for each component, as "kind/name", every version of it that took part."""

STANDARD_LIBRARY = sysconfig.get_path("stdlib")


def sources(spec: Spec, earlier: Iterable[Mapping[str, Any]] = ()) -> Sources:
    """The code that a spec runs now.

    Args:
        spec: The spec, with its stages.
        earlier: The records of the runs whose weights it goes on from: its stages, and itself when resuming.
    """
    found: Sources = {"trained": {}, "scored": {}}
    for place, model, _ in objects(Spec, spec.model_dump(mode="json")):
        component, scoring = getattr(model, "__component__", None), place[:1] == ("metrics",)
        if component and component.kind != "logger" and (scoring or "metrics" not in place):
            found["scored" if scoring else "trained"][f"{component.kind}/{component.name}"] = [source_hash(component)]
    for record in earlier:
        for label, versions in record.get("sources", {}).get("trained", {}).items():
            found["trained"][label] = sorted({*versions, *found["trained"].get(label, [])})
    return found


def changed_sources(record: Mapping[str, Any], parts: Iterable[str] = ("trained", "scored")) -> list[str]:
    """The components of a run's record whose code is now another, or is not loaded and so cannot be checked."""
    changed = set()
    for part in parts:
        for label, versions in record.get("sources", {}).get(part, {}).items():
            kind, _, name = label.partition("/")
            component = components(kind).get(name)
            if component is None:
                changed.add(f"{label} (not loaded; give its --plugin to check it)")
            elif versions != [source_hash(component)]:
                changed.add(label)
    return sorted(changed)


@cache
def source_hash(component: Component) -> str:
    """A hash of a component's definition, and of the definitions that it names, directly or not.

    Comments, docstrings, layout and the rest of its file do not count. Nor do libraries and `zoo.core`.
    """
    target = component.target
    home = target.__module__.partition(".")[0]
    waiting, seen, texts = [_address(target)], set(), set()
    while waiting:
        module_name, name = address = waiting.pop()
        module = sys.modules.get(module_name)
        if address in seen or module is None or not _is_followed(module, home):
            continue
        seen.add(address)
        statements = _statements(_source(module))
        for statement in statements.get(name, ()):
            text, names = _digested(statement)
            if isinstance(statement, ast.ImportFrom):
                origin = resolve_name("." * statement.level + (statement.module or ""), module.__package__)
                waiting += [(origin, alias.name) for alias in statement.names if name in (alias.asname, alias.name)]
            else:
                texts.add(text)
                waiting += [_looked_up(module, each) for each in names]
        if inspect.isclass(value := vars(module).get(name)) or inspect.isfunction(value):
            waiting.append(_address(value))
    if not texts:  # as in a notebook, which keeps the source of functions alone
        for function in [target, *vars(target).values()]:
            with suppress(OSError, TypeError):
                texts.add(inspect.getsource(function))
    return json_fingerprint(sorted(texts))[:12]


def _address(value: Any) -> tuple[str, str]:
    """The module of a class or function, and the top-level name that holds its definition."""
    return value.__module__, value.__qualname__.partition(".")[0]


def _looked_up(module: ModuleType, dotted: str) -> tuple[str, str]:
    """Follows a name such as `statistics.coverage` for as long as it leads through modules."""
    name, _, rest = dotted.partition(".")
    inner = vars(module).get(name)
    return _looked_up(inner, rest) if rest and isinstance(inner, ModuleType) else (module.__name__, name)


def _is_followed(module: ModuleType, home: str) -> bool:
    name, file = module.__name__, vars(module).get("__file__")
    if file is None or name.startswith("zoo.core."):
        return False
    is_library = file.startswith(STANDARD_LIBRARY) or "site-packages" in file or "dist-packages" in file
    return name.partition(".")[0] in ("zoo", home) or not is_library


def _source(module: ModuleType) -> str:
    try:
        return inspect.getsource(module)
    except (OSError, TypeError):
        return ""


@cache
def _statements(source: str) -> dict[str, list[ast.stmt]]:
    """The top-level statements of a module, by each name that they bind."""
    found = defaultdict(list)
    with suppress(SyntaxError):  # the file may be half-edited by now
        for statement in ast.parse(source).body:
            if isinstance(statement, ast.FunctionDef | ast.ClassDef):
                names = [statement.name]
            elif isinstance(statement, ast.ImportFrom):
                names = [alias.asname or alias.name for alias in statement.names]
            else:
                names = [n.id for n in ast.walk(statement) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)]
            for name in names:
                found[name].append(statement)
    return found


@cache
def _digested(statement: ast.stmt) -> tuple[str, set[str]]:
    """A statement's code without its docstrings, and the dotted names in it."""
    names = set()
    for node in ast.walk(statement):
        if isinstance(node, ast.Name | ast.Attribute):
            names.add(ast.unparse(node))
        elif isinstance(node, ast.FunctionDef | ast.ClassDef) and ast.get_docstring(node, clean=False) is not None:
            node.body = node.body[1:]
    return ast.unparse(statement), names
