import pytest
import torch

from zoo.contracts import cases
from zoo.samplers.dpm_solver_sde import DPMSolverSDE
from zoo.schedules import LinearBeta


@pytest.mark.parametrize("case", cases(DPMSolverSDE.__module__), ids=str)
def test_contract(case):
    case()


def test_it_matches_diffusers():
    diffusers = pytest.importorskip("diffusers")
    theirs = diffusers.DPMSolverMultistepScheduler(
        algorithm_type="sde-dpmsolver++", prediction_type="sample", timestep_spacing="trailing"
    )
    theirs.set_timesteps(10)

    def denoise(x, t):
        return (x + t / 1000).tanh()

    start, *noises = torch.randn(11, 2, 3, 4, 4, generator=torch.Generator().manual_seed(0))
    states = list(DPMSolverSDE(steps=10).walk(denoise, LinearBeta(steps=1000), start, iter(noises).__next__))
    x = start
    for t, noise, state in zip(theirs.timesteps, noises, states[1:], strict=True):
        x = theirs.step(denoise(x, t + 1), t, x, variance_noise=noise).prev_sample  # their steps count from 0
        torch.testing.assert_close(state.x, x, atol=1e-4, rtol=1e-4)
