"""The code that a component may run: its file, and the user's files that this imports, directly or not."""

import ast
import inspect
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from textwrap import dedent

from zoo.core.catalogue import Component

LIBRARIES = {"site-packages", "dist-packages"}
FRONT_DOOR = Path(__file__).parents[2] / "__init__.py"  # it leads to all of the zoo
IMPORT = re.compile(r"^ *(?:from (\S+) )?import (.+)", re.MULTILINE)
COMPUTED_IMPORT = re.compile(r"import_module|__import__|spec_from_file_location|run_path|\bexec\(")
REGISTERED = re.compile(r"^@[\w.]*register\(.*?^(?:def|class) (\w+)", re.MULTILINE | re.DOTALL)


def code_of(component: Component) -> list[str]:
    """The text of each file, without comments, docstrings or layout."""
    target = inspect.unwrap(component.target)
    home = target.__module__.partition(".")[0]
    file = Path(getattr(sys.modules.get(target.__module__), "__file__", None) or "notebook").resolve()
    if file.is_file():
        own = _without_other_components(_statements(file.read_bytes()), target.__qualname__.partition(".")[0])
    else:
        own = _in_notebook(component)
    texts: dict[Path, str] = {}
    waiting = list(_imported(own, file, home))
    while waiting:
        if (file := waiting.pop()) not in texts and file != FRONT_DOOR:
            texts[file] = "\n".join(_statements(file.read_bytes()))
            waiting += _imported(texts[file], file, home)
    return [own, *sorted(texts.values())]


class _Undocumented(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.Expr | None:
        return None if isinstance(node.value, ast.Constant) else node


@cache
def _statements(source: bytes) -> list[str]:
    """The top-level statements, as Python itself would write them."""
    try:
        return [ast.unparse(statement) for statement in _Undocumented().visit(ast.parse(source)).body]
    except (SyntaxError, ValueError):  # a file may be half-edited by now
        return [source.decode(errors="replace")]


def _without_other_components(statements: list[str], name: str) -> str:
    """Leaves out the components that nothing else names, so that one can be added or edited beside the rest."""
    others = {found[1]: text for text in statements if (found := REGISTERED.search(text)) and found[1] != name}
    while True:
        code = "\n".join(text for text in statements if text not in others.values())
        if not (named := others.keys() & re.findall(r"\w+", code)):
            return code
        others = {other: text for other, text in others.items() if other not in named}


def _in_notebook(component: Component) -> str:
    """A notebook keeps the source of functions alone."""
    statements = []
    for function in [component.target, *vars(component.target).values()]:
        with suppress(OSError, TypeError):
            statements += _statements(dedent(inspect.getsource(function)).encode())
    return "\n".join(statements)


def _imported(code: str, file: Path, home: str) -> Iterator[Path]:
    """The files that some code may import, wherever it does so. Nothing is run to find them."""
    names = []
    for package, listed in IMPORT.findall(code):
        prefix = f"{package}." if package.strip(".") else package
        names += [prefix + entry.split()[0] for entry in listed.split(",") if entry.strip()]
    if COMPUTED_IMPORT.search(code):  # any string may then name a module, and any neighbour be meant
        names += re.findall(r"'([\w.]+)'", code)
        yield from (path for path in file.parent.glob("[!.]*.py") if path != file and path.is_file())
    for name in names:
        parts = name.lstrip(".").split(".")
        level = len(name) - len(name.lstrip("."))
        for folder in file.parents[level - 1 : level] if level else _folders_with(parts, home):
            for end in range(1, len(parts) + 1):
                stem = folder.joinpath(*parts[:end])
                yield from filter(Path.is_file, [Path(f"{stem}.py"), stem / "__init__.py"])


def _folders_with(parts: list[str], home: str) -> list[Path]:
    """Where a module's top-level package is, unless it is a library. To a plugin, the zoo is one."""
    top = parts[0]
    is_host = top == "registry" or (top == "zoo" and (home != "zoo" or parts[1:2] == ["core"]))
    if is_host or top in sys.stdlib_module_names:
        return []
    try:
        spec = find_spec(top)
    except ValueError:  # a module that was made by hand, such as __main__
        return []
    if spec is None:
        return []
    places = spec.submodule_search_locations or ([spec.origin] if spec.has_location and spec.origin else [])
    folders = [Path(place).parent for place in places]
    return [folder for folder in folders if top == home or LIBRARIES.isdisjoint(folder.parts)]
