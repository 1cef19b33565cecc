"""The library is a guest in someone else's program."""

import os
import random
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from operator import attrgetter

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import registry
from tests.support import TINY_DDPM, tiny
from tests.training.systems import SYSTEMS, spec_of, untimed
from zoo.architectures.features import FeatureNetwork, Features
from zoo.core.runtime import allocator, memory
from zoo.core.runtime.host import true_fp32
from zoo.core.runtime.randomness import SampleNoise
from zoo.metrics.base import Metric, Score

OPERATIONS = ["cuda.matmul", "cudnn.conv", "cudnn.rnn", "mkldnn.matmul", "mkldnn.conv", "mkldnn.rnn"]


def precisions():
    return [attrgetter(f"{name}.fp32_precision")(torch.backends) for name in OPERATIONS]


def settings():
    return {
        "generators": (torch.get_rng_state().tolist(), np.random.get_state()[1].tolist(), random.getstate()),
        "torch": (torch.get_default_dtype(), torch.get_default_device(), torch.get_num_threads(), precisions()),
        "python": (dict(os.environ), list(sys.path), list(warnings.filters), sys.stderr),
    }


@contextmanager
def float64():
    torch.set_default_dtype(torch.float64)
    try:
        yield
        assert torch.get_default_dtype() is torch.float64
    finally:
        torch.set_default_dtype(torch.float32)


def outcome(spec, folder, surroundings=nullcontext):
    with surroundings():
        run = registry.train(spec, f"{folder}/run")
        samples = registry.load(run, precision="fp32", device="cpu").sample(2)
    return run.weights.read_bytes(), untimed(run), [sample.tolist() for sample in samples]


@pytest.mark.parametrize("name", SYSTEMS)
def test_the_hosts_defaults_change_no_result_and_are_left_alone(name, monkeypatch):
    monkeypatch.setattr(allocator.ctypes, "CDLL", None)
    spec = spec_of(name, steps=1)
    expected = outcome(spec, "usual")
    before = settings()
    assert outcome(spec, "float64", float64) == expected
    assert outcome(spec, "elsewhere", lambda: torch.device("meta")) == expected
    assert settings() == before


def test_it_trains_under_a_callers_inference_mode():
    assert outcome(TINY_DDPM, "inside", torch.inference_mode) == outcome(TINY_DDPM, "outside")


def test_threads_train_and_sample_as_they_would_alone():
    specs = [spec_of("ddpm", {"seed": seed, "system.denoiser.dropout": 0.3}, steps=3) for seed in range(3)]
    alone = [outcome(spec, f"alone-{spec['seed']}") for spec in specs]
    before, interval = settings(), sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with float64(), ThreadPoolExecutor(len(specs)) as pool:
            together = list(pool.map(lambda spec: outcome(spec, f"together-{spec['seed']}"), specs))
    finally:
        sys.setswitchinterval(interval)
    assert together == alone
    assert settings() == before


def test_the_limits_of_a_build_do_not_reach_the_modules_of_another_thread(monkeypatch):
    monkeypatch.setattr(memory, "MAX_TENSORS", 1)
    made = []

    def build():
        thread = threading.Thread(target=lambda: made.append(torch.nn.Linear(2, 2)))
        thread.start()
        thread.join()

    memory.within_memory(build, None)
    assert made


@pytest.mark.parametrize("seed", [np.int64(-3), -3.0, "-3", torch.tensor(-3)], ids=repr)
def test_any_whole_number_is_a_seed(seed):
    assert_close(SampleNoise(seed, [0], [4])(), SampleNoise(-3, [0], [4])())


@pytest.mark.parametrize("seed", [None, 0.5, float("nan"), float("inf"), "lucky", [1, 2], torch.Generator()])
def test_any_other_seed_is_explained(seed):
    with pytest.raises(registry.ZooError, match="seed must be a whole number"):
        SampleNoise(seed, [0], [4])
    with pytest.raises(registry.ZooError, match="seed must be a whole number"):
        registry.evaluate("run", seed=seed)


@pytest.fixture(params=["", "cudnn.", "cuda.matmul.", "mkldnn.conv.", "old"])
def rounding(request):
    """One of PyTorch's ways to ask for less than float32."""
    if request.param == "old":
        torch.set_float32_matmul_precision("medium")
        yield
        torch.set_float32_matmul_precision("highest")
        torch.backends.cuda.matmul.fp32_precision = torch.backends.mkldnn.matmul.fp32_precision = "none"
    else:
        switch = attrgetter(f"backends.{request.param}".strip("."))(torch)
        switch.fp32_precision = "tf32"
        yield
        switch.fp32_precision = "none"


def test_true_fp32_overrides_every_switch_and_restores_it(rounding):
    before = precisions()
    with true_fp32():
        with true_fp32():
            pass
        assert set(precisions()) == {"ieee"}
    assert precisions() == before


def test_true_fp32_leaves_unset_switches_following_their_parents():
    before = precisions()
    with torch.backends.flags("tf32"), true_fp32():
        pass
    assert precisions() == before
    with torch.backends.flags("ieee"):
        assert set(precisions()) == {"ieee"}


def test_features_are_true_fp32_whatever_the_caller_has_set():
    seen = set()

    @registry.register("architecture", "spy")
    class Spy(FeatureNetwork):
        def __init__(self) -> None:
            super().__init__()
            self.label, self.protocol, self.fetched = "spy", {}, True

        def forward(self, images):
            pooled = images.flatten(1).float() @ torch.eye(images[0].numel(), 2)
            seen.update([*precisions(), pooled.dtype])
            return Features(pooled, pooled)

    run = registry.train(tiny("ogan"), "run", {"train.steps": 1})
    with torch.backends.flags("tf32"), torch.autocast("cpu"):
        registry.evaluate(run, ["frechet"], samples=8, network={"type": "spy"}, device="cpu")
    assert seen == {"ieee", torch.float32}


def test_every_score_is_true_fp32_in_training_and_after_it():
    @registry.register("metric", "rounding")
    class Rounding(Metric):
        def __init__(self) -> None:
            pass

        def __call__(self, subject):
            return [Score("rounding", len(set(precisions()) - {"ieee"}), {})]

    run = registry.train(TINY_DDPM, "run", {"train.steps": 1, "metrics.rounding.type": "rounding"})
    assert run.metrics[-1]["value"] == registry.evaluate(run)[0].value == 0
