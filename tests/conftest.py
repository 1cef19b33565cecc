import gc
import json
import os
import sys
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest
import torch
from hypothesis import HealthCheck, settings

from tests.support import unavailable
from zoo.cli import main
from zoo.core import catalogue
from zoo.core.errors import ZooError
from zoo.core.runtime.allocator import keep_freed_memory
from zoo.core.runtime.hub import as_local

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

START = Path.cwd()
keep_freed_memory()  # as the command does
gc.set_threshold(50_000)  # or much of the time goes on walking the imported libraries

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


def on_the_hub(name):
    try:
        return as_local(name, "*.json", "vocab.txt", "*model.safetensors")
    except ZooError as error:
        unavailable(f"needs a hub model: {error}")


@pytest.fixture(scope="session")
def published_ddpm():
    return on_the_hub("hf:google/ddpm-cifar10-32")


@pytest.fixture(scope="session")
def resnet18():
    on_the_hub("hf:timm/resnet18.a1_in1k")
    return "resnet18.a1_in1k"


@pytest.fixture(scope="session")
def minilm():
    on_the_hub(name := "hf:sentence-transformers/all-MiniLM-L6-v2")
    return name


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serves the test's folder on the loopback address, and records the requests."""
    requests = []

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{http.server_port}/", requests
        http.shutdown()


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


@pytest.fixture
def own_modules(tmp_path, monkeypatch):
    """Lets a test import from its folder. Those modules, and any folders that plugins add, are forgotten afterwards."""
    known = set(sys.path)
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path)])
    yield
    added = tuple(set(sys.path) - known)
    for name, module in list(sys.modules.items()):
        if str(getattr(module, "__dict__", {}).get("__file__")).startswith(added):
            del sys.modules[name]
