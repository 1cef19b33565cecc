"""What `zoo new` writes: a working component of each kind, under the placeholder names `my_name` and `MyName`.

The templates are ordinary modules, so that lint and mypy check them. Nothing imports them.
"""

import keyword
import re
import tomllib
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path

from zoo.core.catalogue import KINDS, components
from zoo.core.errors import ZooError

NAME = re.compile(r"[a-z][a-z0-9]*(_[a-z0-9]+)*")
LONGEST_NAME = 30

TEST = """\
{imports}


@pytest.mark.parametrize("case", cases({target}.__module__), ids=str)
def test_contract(case):
    case()


{own}"""


def write_component(kind: str, name: str, folder: Path | None = None) -> tuple[Path, Path]:
    """Writes a component and its test, and returns the two files. It never overwrites.

    Args:
        kind: The kind of component.
        name: What specs will call it.
        folder: Where it goes. By default, the folder of its kind in a checkout of speczoo, or else this one.
    """
    if name in components(kind):
        raise ZooError(f'There is already a {kind} called "{name}". Choose another name.')
    if not NAME.fullmatch(name) or keyword.iskeyword(name) or len(name) > LONGEST_NAME:
        raise ZooError(f'"{name}" cannot name a module. Use up to {LONGEST_NAME} characters, as in my_{kind}.')
    folder = (folder or _default_folder(kind)).expanduser().resolve()
    root = next(each for each in (folder, *folder.parents) if not (each / "__init__.py").is_file())
    module = ".".join([*folder.relative_to(root).parts, name])
    tests = folder if folder == root else root / "tests"
    paths = folder / f"{name}.py", tests / f"test_{name}_invariants.py"
    if taken := [path for path in paths if path.exists()]:
        raise ZooError(f"{taken[0]} already exists. Choose another name.")
    if folder == root and find_spec(name):
        raise ZooError(f'{name}.py would hide the module "{name}". Choose another name.')
    for path, text in zip(paths, _rendered(kind, name, module), strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    return paths


def _default_folder(kind: str) -> Path:
    here = Path.cwd()
    checkouts = [each for each in (here, *here.parents) if (each / "zoo/templates").is_dir()]
    return checkouts[0].joinpath(*KINDS[kind].split(".")) if checkouts else here


def _rendered(kind: str, name: str, module: str) -> tuple[str, str]:
    source = files(__name__).joinpath(f"{kind}.py").read_text(encoding="utf-8")
    own = tomllib.loads(files(__name__).joinpath("tests.toml").read_text(encoding="utf-8"))[kind]
    names = {"MyName": name.title().replace("_", ""), "my_name": name}
    target = names["MyName" if "class MyName" in source else "my_name"]
    if re.search(rf"\b{target}\b", re.sub(r'(?s)""".*?"""', "", source) + own + TEST + "torch"):
        raise ZooError(f'The template already uses the name "{target}". Choose another, such as my_{name}.')

    # Imports are grouped as isort would: outside the checkout, zoo is one more library.
    libraries = ["import pytest", "import torch"] if "torch." in own else ["import pytest"]
    local, contracts = [f"from {module} import {target}"], "from zoo.contracts import cases"
    if module.startswith("zoo."):
        local = sorted([*local, contracts])
    else:
        libraries.append(contracts)
        source = re.sub(r"(?m)^((?:from|import) (?:pydantic|torch|numpy).*\n)\n(?=from zoo)", r"\1", source)
    test = TEST.format(imports="\n".join([*libraries, "", *local]), target=target, own=own)
    source, test = (re.sub("MyName|my_name", lambda found: names[found[0]], text) for text in (source, test))
    return source, test
