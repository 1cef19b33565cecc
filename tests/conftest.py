import json
import os
from pathlib import Path

import pytest
import torch
from hypothesis import HealthCheck, settings

from tests.support import unavailable
from zoo.cli import main
from zoo.core import catalogue
from zoo.core.errors import ZooError
from zoo.core.hub import as_local

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

if "PYTEST_XDIST_WORKER" in os.environ:
    torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def _isolated(tmp_path, tmp_path_factory, monkeypatch):
    """Each test works in its own folder, with its own cache, and forgets the components that it registers."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ZOO_CACHE", str(tmp_path_factory.mktemp("cache")))
    tables = {kind: dict(catalogue.components(kind)) for kind in catalogue.KINDS}
    monkeypatch.setattr(catalogue, "_components", tables)


@pytest.fixture(scope="session")
def real_data():
    """Finds a file or folder under ZOO_TEST_DATA."""
    root = os.environ.get("ZOO_TEST_DATA")

    def find(name):
        if not root or not (START / root / name).exists():
            unavailable(f"needs {name} in the folder that ZOO_TEST_DATA names")
        return START / root / name

    return find


START = Path.cwd()


@pytest.fixture(scope="session")
def published_ddpm():
    try:
        return as_local("hf:google/ddpm-cifar10-32", "*.json", "*.safetensors")
    except ZooError as error:
        unavailable(f"needs a hub model: {error}")


@pytest.fixture
def write(tmp_path):
    """Writes JSON, text or bytes to a file in the test's folder."""

    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str | bytes) else json.dumps(content)
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return path

    return write


@pytest.fixture
def zoo(capsys):
    """Runs the command, checks its exit status, and returns stdout or, after a mistake, stderr."""

    def run(*arguments, status=0):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        assert stop.value.code == status, printed.err
        return printed.err if status else printed.out

    return run
