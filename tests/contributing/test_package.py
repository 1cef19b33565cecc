import os
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder

from zoo.core.specs.reference import reference_page

ROOT = Path(__file__).parents[2]

PROGRAM = """
import pathlib, sys

import registry
system = registry.build("specs/quick/ogan.json")
assert "installed" in pathlib.Path(registry.__file__).parts

del sys.modules["registry"]
pathlib.Path("registry.py").write_text("raise SystemExit('the user’s own registry.py was imported')", "utf-8")
sys.path_importer_cache.clear()
sys.modules["hypothesis"] = sys.modules["pytest"] = None  # extras, which a plain install lacks

from zoo.cli import app
for command in ["new loss mine", "train specs/quick/ddpm.json --set train.steps=1 --set data.size=8"]:
    app(command.split(), standalone_mode=False)
"""


def test_the_wheel_works_from_an_empty_folder_and_beside_a_users_registry(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())
        archive.extractall("installed")
    specs = {f"zoo/{path.relative_to(ROOT).as_posix()}" for path in ROOT.glob("specs/**/*.json")}
    assert {"registry.py", "zoo/py.typed", *specs} <= names
    assert {name.partition("/")[0].partition("-")[0] for name in names} == {"registry.py", "speczoo", "zoo"}

    (empty := tmp_path / "empty").mkdir()
    # Without `site`, so that the libraries are found but the editable install of this checkout is not.
    path = os.pathsep.join([str(tmp_path / "installed"), sysconfig.get_path("purelib")])
    subprocess.run([sys.executable, "-S", "-c", PROGRAM], cwd=empty, env=os.environ | {"PYTHONPATH": path}, check=True)
    assert (empty / "runs/quick-ddpm/model.safetensors").exists()
    assert (empty / "mine.py").exists()


def test_the_reference_is_that_of_the_code():
    assert (ROOT / "docs/reference.md").read_text(encoding="utf-8") == reference_page(), "run `make schema`"
