import pytest
import torch
import torch.nn.functional as F

from tests.support import normal
from zoo.architectures.layers import attention


@pytest.mark.parametrize("masked", [False, True])
def test_short_bf16_attention_has_the_fused_values_and_gradients(masked):
    inputs = [normal(2, 3, 7, 8, seed=seed).bfloat16().requires_grad_() for seed in range(3)]
    visible, weights = torch.arange(7) < torch.tensor([3, 7]).view(2, 1, 1, 1) if masked else None, normal(2, 3, 7, 8)
    ours, exact = attention(*inputs, visible), F.scaled_dot_product_attention(*(x.float() for x in inputs), visible)
    found, expected = ([y.float(), *torch.autograd.grad((y * weights).sum(), inputs)] for y in (ours, exact))
    torch.testing.assert_close(found, expected, atol=0.04, rtol=0.02)
