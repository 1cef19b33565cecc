"""Processes that start from a copy of one that has already imported PyTorch, and so cost little."""

import multiprocessing
import os
from functools import cache
from multiprocessing import forkserver
from pathlib import Path
from unittest.mock import patch

PRELOADED = ["torch._dynamo", "torchmetrics.image", "tests.training.preloaded"]


@cache
def _context():
    # Forking the test's own process instead would copy its thread pools in whatever state they are.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(PRELOADED)
    with patch.dict(os.environ, PYTHONPATH=str(Path(__file__).parents[2]), OMP_NUM_THREADS="1"):
        forkserver.ensure_running()
    return context


def start(function, *arguments, **variables):
    """Calls a function in a new process, with this one's cache folder and any further environment variables."""
    variables |= {name: os.environ[name] for name in ["ZOO_CACHE"] if name in os.environ}
    process = _context().Process(target=_call, args=(function, arguments, variables), daemon=True)
    process.start()
    return process


def _call(function, arguments, variables):
    os.environ.update(variables)
    function(*arguments)
