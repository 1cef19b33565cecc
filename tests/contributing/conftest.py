import sys

import pytest


@pytest.fixture
def own_modules(tmp_path, monkeypatch):
    """Lets a test import from its folder. Those modules, and any folders that plugins add, are forgotten afterwards."""
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path)])
    yield
    for name, module in list(sys.modules.items()):
        if str(getattr(module, "__dict__", {}).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]
