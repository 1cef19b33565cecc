import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.testing import assert_close

import registry
from tests.support import normal
from zoo.optimizers.muon import muon, orthogonalised


@given(st.integers(1, 8), st.integers(16, 32), st.booleans(), st.integers(0, 1000))
def test_invariants_muon_keeps_the_singular_vectors_and_evens_the_values(few, many, tall, seed):
    matrix = normal(*((many, few) if tall else (few, many)), seed=seed).double()
    u, _, vh = torch.linalg.svd(matrix, full_matrices=False)
    core = u.T @ orthogonalised(matrix[None])[0] @ vh.T
    assert_close(core, core.diagonal().diag())
    assert ((core.diagonal() - 1).abs() < 0.35).all()


def test_muon_steps_a_kernel_as_torch_steps_its_matrix_and_a_bias_as_adam():
    kernel, bias, matrix, twin = (nn.Parameter(torch.zeros(shape)) for shape in [(4, 2, 3, 3), 4, (4, 18), 4])
    optimizers = [
        muon([kernel, bias], lr=0.1),
        torch.optim.Muon([matrix], 0.1, weight_decay=0, momentum=0.9, adjust_lr_fn="match_rms_adamw"),
        torch.optim.Adam([twin], 0.1, (0.9, 0.99)),
    ]
    for seed in range(3):
        for parameter in (kernel, bias, matrix, twin):
            parameter.grad = normal(parameter.numel(), seed=seed).view(parameter.shape)
        for optimizer in optimizers:
            optimizer.step()
    assert_close(kernel.flatten(1), matrix, atol=0.005, rtol=0)  # torch iterates in bf16
    assert_close(bias, twin)


@pytest.mark.parametrize("name", registry.names("optimizer"))
def test_every_optimiser_descends(name):
    weight, target = nn.Parameter(torch.zeros(3, 3)), normal(3, 3)
    optimizer = registry.create("optimizer", {"type": name, "lr": 0.05})([weight])
    for _ in range(400):
        optimizer.zero_grad()
        (weight - target).square().sum().backward()
        optimizer.step()
    assert_close(weight, target, atol=0.1, rtol=0)
