"""What makes a step fast, checked without a clock. benchmarks/speed has the timings."""

import os
import platform
import subprocess
import sys
from functools import partial

import pytest
import torch
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

import registry
from tests.support import TINY_DDPM, tiny
from zoo.core.errors import SpecError
from zoo.core.specs.resolving import resolve
from zoo.training.batches import batches
from zoo.training.learner import Learner
from zoo.training.plan import make_plan

WAITING = ("_local_scalar_dense", "nonzero", "masked_select", "_unique2", "bincount", "equal", "repeat_interleave")
FAULTS = """
import contextlib, resource, zoo.cli
with contextlib.suppress(SystemExit), contextlib.redirect_stdout(None):
    zoo.cli.main(["--help"])
def faults():
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    len(b"1" * 2**26)
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before
print([faults() for _ in range(3)][-1])
"""


class Operations(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = set()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        name = operation.overloadpacket.__name__
        by_mask = name.startswith("index") and isinstance(args[1], list)
        by_mask = by_mask and any(index is not None and index.dtype is torch.bool for index in args[1])
        self.names.add("nonzero" if by_mask else name)
        return operation(*args, **kwargs or {})


@pytest.mark.parametrize("name", ["ddpm", "ogan", "latent_directions", "mi_stackgan", "m2dm"])
def test_no_step_reads_a_value_back_from_the_device(name):
    plan = make_plan(resolve(TINY_DDPM if name == "ddpm" else tiny(name)))
    for each in (*plan.stages.values(), plan):
        for stage, source in each.stages.items():
            each.parts.system.get_submodule(stage).load_state_dict(source.parts.system.state_dict())
        each.begin()
        learner = Learner(each.parts.system, each.spec.train, each.parts.rate)
        learner.system.attach(each.split)
        parts = next(batches(each.split, 0, each.spec.train, 1, torch.device("cpu")))
        with Operations() as seen:
            learner.take_step(parts)
        assert "_fused_adamw_" in seen.names or "_fused_adam_" in seen.names
        assert not seen.names.intersection(WAITING)


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc is configured")
def test_the_command_reuses_freed_memory_unless_the_user_has_configured_the_allocator():
    def faults(**settings):
        return int(subprocess.check_output([sys.executable, "-c", FAULTS], env=os.environ | settings))

    assert faults() < 10 < faults(MALLOC_TRIM_THRESHOLD_="0")


def test_a_compiled_run_trains_and_samples_like_a_plain_one(monkeypatch, zoo):
    graphs = []

    def recorded(graph, _inputs):
        graphs.append(graph)
        return graph

    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=recorded, fullgraph=True))
    settings = {"system.denoiser.dropout": 0, "train.steps": 2}
    plain = registry.load(registry.train(TINY_DDPM, "plain", settings))
    assert not graphs
    compiled = registry.load(registry.train(TINY_DDPM, "compiled", settings | {"train.compile": True}))
    assert len(graphs) == 1
    assert_close(compiled.sample(2), plain.sample(2))
    zoo("sample", "plain", "--compile", "-n", 2)
    assert len(graphs) == 2
    torch.compiler.reset()


def test_compiling_another_system_is_refused(zoo):
    with pytest.raises(SpecError, match="no network to compile"):
        registry.train(tiny("ogan"), "run", {"train.compile": True})
    registry.train(tiny("ogan"), "run")
    assert "no network to compile" in zoo("sample", "run", "--compile", status=2)
    assert "takes no sampler" in zoo("eval", "run", "--sampler", "ddim", status=2)
