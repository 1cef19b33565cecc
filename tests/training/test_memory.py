"""What cannot fit is refused, and nothing grows. benchmarks/memory.py measures long runs."""

import gc
from pathlib import Path

import pytest
import torch

import registry
from tests.support import TINY_DDPM, TINY_M2DM
from tests.training.systems import SYSTEMS, at_step, spec_of
from zoo.core.runtime import memory
from zoo.core.specs.resolving import resolve
from zoo.training.cost import dry_run
from zoo.training.learner import Learner
from zoo.training.plan import make_plan
from zoo.training.preflight import training_bytes

HUGE = {"system.denoiser.width": 2**11}


@pytest.fixture
def job(write, monkeypatch):
    """Limits the memory as a cluster's scheduler does."""

    def limit(count, membership="0::/jobs/7/step", file="jobs/7/memory.max"):
        monkeypatch.setattr(memory, "MEMBERSHIP", write("cgroup", f"1:cpu:/\n{membership}\n"))
        monkeypatch.setattr(memory, "CONTROL_GROUPS", write("groups/memory.max", "max\n").parent)
        write(f"groups/{file}", f"{count}\n")

    return limit


def test_either_version_of_control_groups_limits_the_memory(job):
    job(1000)
    assert memory.memory_of(torch.device("cpu")) == 1000
    job(2000, "4:memory:/a", "memory/a/memory.limit_in_bytes")
    assert memory.memory_of(torch.device("cpu")) == 2000


def test_a_model_that_cannot_fit_is_refused_but_can_be_checked(job):
    job(10**9)
    refusal = r'weights take \d+\.\d GB, and there are 1.0 GB of memory. Make "denoiser" smaller'
    with pytest.raises(registry.SpecError, match=refusal):
        registry.build(TINY_DDPM, HUGE)
    with pytest.raises(registry.SpecError, match=refusal):
        registry.train(TINY_DDPM, "run", HUGE)
    assert not Path("run").exists()
    assert dry_run(resolve(TINY_DDPM, HUGE)).parameters > 1e9


def test_a_weight_that_is_filled_as_it_is_made_is_measured_first(job):
    job(10**9)
    with pytest.raises(registry.SpecError, match=r"weights take [\d,]{6,}\.\d GB"):
        registry.build(TINY_M2DM, {"stages.tokenizer.system.codebook.codes": 10**12})


@pytest.mark.parametrize(
    ("change", "refusal"),
    [
        ({"system.denoiser.width": 2**40}, "system.denoiser.*does not fit in memory"),
        ({"system.denoiser.width": 2**80}, "system.denoiser.*does not fit in memory"),
        ({"system.denoiser.blocks": 10**6}, "at most 500 weight tensors"),
    ],
)
def test_absurd_sizes_are_refused(change, refusal, monkeypatch):
    monkeypatch.setattr(memory, "MAX_TENSORS", 500)
    with pytest.raises(registry.SpecError, match=refusal):
        registry.build(TINY_DDPM, change)


def test_a_measured_model_starts_the_same_and_loading_is_refused_too(job, monkeypatch):
    run, weights = registry.train(TINY_DDPM, "run", {"train.steps": 1}), registry.build(TINY_DDPM).state_dict()
    monkeypatch.setattr(memory, "UNMEASURED_BYTES", 1000)
    torch.testing.assert_close(registry.build(TINY_DDPM).denoiser.head.bias, weights["denoiser.head.bias"])
    job(10_000)
    with pytest.raises(registry.ZooError, match="weights take"):
        registry.load(run)


def test_weights_that_fit_only_without_their_training_state_are_refused(job):
    weights = memory.weight_bytes(registry.build(TINY_DDPM))
    assert training_bytes(make_plan(resolve(TINY_DDPM)), memory.CPU) == pytest.approx(5 * weights, rel=0.01)
    job(4 * weights)
    with pytest.raises(registry.SpecError, match="gradients, average and optimiser state take"):
        registry.train(TINY_DDPM, "run")
    assert registry.train(TINY_DDPM, "run", {"system.optimizer": {"type": "sgd"}, "train.steps": 1})


def test_a_batch_that_cannot_fit_gets_advice(monkeypatch):
    at_step(monkeypatch, 1, lambda _: torch.empty(2**50))
    with pytest.raises(registry.ZooError, match="ran out of memory. Raise train.accumulate"):
        registry.train(TINY_DDPM, "run")


@pytest.mark.parametrize("name", SYSTEMS)
def test_steps_leave_no_tensors_behind(name, monkeypatch):
    take_step, counts = Learner.take_step, {}

    def counted(learner, parts):
        if learner.step in (2, 4):
            alive = sum(type(each) is torch.Tensor for each in gc.get_objects())
            counts.setdefault(learner.system.spec.system.type, []).append(alive)
        return take_step(learner, parts)

    monkeypatch.setattr(Learner, "take_step", counted)
    gc.freeze()  # so that counting passes over the millions of objects that were here before
    try:
        registry.train(spec_of(name, steps=5, log_every=2) | {"metrics": {}}, "run")
    finally:
        gc.unfreeze()
    assert all(later <= earlier for earlier, later in counts.values()), counts
