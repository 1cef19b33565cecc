import pytest
import torch
import torch.nn.functional as F

from tests.support import normal
from zoo.architectures.unet import Attention
from zoo.core.runtime.randomness import seeded
from zoo.kernels.standard import Dropout, GroupNorm, attention
from zoo.kernels.strided import DoublingConv, HalvingConv


@pytest.mark.parametrize("masked", [False, True])
def test_short_bf16_attention_has_the_fused_values_and_gradients(masked):
    inputs = [normal(2, 3, 7, 8, seed=seed).bfloat16().requires_grad_() for seed in range(3)]
    visible, weights = torch.arange(7) < torch.tensor([3, 7]).view(2, 1, 1, 1) if masked else None, normal(2, 3, 7, 8)
    ours, exact = attention(*inputs, visible), F.scaled_dot_product_attention(*(x.float() for x in inputs), visible)
    found, expected = ([y.float(), *torch.autograd.grad((y * weights).sum(), inputs)] for y in (ours, exact))
    torch.testing.assert_close(found, expected, atol=0.04, rtol=0.02)


def with_gradients(y, inputs):
    return [y.double(), *(g.double() for g in torch.autograd.grad((y * normal(*y.shape, seed=9)).sum(), inputs))]


@pytest.mark.parametrize(("channels", "side"), [(8, 32), (24, 5), (32, 5)])
def test_bf16_group_norm_has_the_values_and_gradients_of_its_formula(channels, side):
    norm = GroupNorm(2, channels)
    norm.load_state_dict({"weight": normal(channels, seed=1), "bias": normal(channels, seed=2)})
    x = (3 + normal(2, channels, side, side)).bfloat16().contiguous(memory_format=torch.channels_last).requires_grad_()
    groups = x.double().reshape(2, 2, -1)
    standard = (groups - groups.mean(2, keepdim=True)) / (groups.var(2, correction=0, keepdim=True) + 1e-5).sqrt()
    exact, ours = standard.view(x.shape) * norm.weight[:, None, None] + norm.bias[:, None, None], norm(x)
    assert GroupNorm(2, channels).bfloat16()(x).dtype is x.dtype
    assert (ours.dtype, ours.stride()) == (x.dtype, x.stride())
    for found, expected in zip(*(with_gradients(y, [x, *norm.parameters()]) for y in (ours, exact)), strict=True):
        assert (found - expected).norm() < 0.02 * expected.norm()


@pytest.mark.parametrize("p", [0.1, 0.5, 1 - 1e-9])
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_dropout_drops_its_share_independently_and_scales_the_rest(p, layout):
    x = (1 + normal(3, 33, 31, 31).abs()).contiguous(memory_format=layout).requires_grad_()
    with seeded("dropout"):
        y, again = Dropout(p)(x), Dropout(p)(x)
    kept = y != 0
    assert y.stride() == x.stride()
    assert kept.float().mean() == pytest.approx(1 - p, abs=0.005)
    for other in (again != 0, *(kept.roll(1, axis) for axis in range(4))):
        assert (kept & other).float().mean() == pytest.approx((1 - p) ** 2, abs=0.006)
    scale = min(1 / (1 - p), 2.0**16)
    torch.testing.assert_close(y, x * kept * scale, rtol=1e-4, atol=0)
    torch.testing.assert_close(torch.autograd.grad(y.sum(), x)[0], kept * scale, rtol=1e-4, atol=0)
    assert torch.equal(Dropout(p).eval()(x), x)


def test_folded_attention_has_the_values_and_gradients_of_the_four_layers():
    with seeded("attention"):
        layer = Attention(8, 8, lambda width: torch.nn.GroupNorm(2, width)).double()
    x = normal(2, 8, 3, 5, dtype=torch.float64).requires_grad_()
    q, k, v = layer.qkv(layer.norm(x).flatten(2).mT).chunk(3, 2)
    literal = x + layer.out((q @ k.mT / 8**0.5).softmax(2) @ v).mT.view(x.shape)
    torch.testing.assert_close(*(with_gradients(y, [x, *layer.parameters()]) for y in (layer(x), literal)))


@pytest.mark.parametrize("kernel", [4, 5])
@pytest.mark.parametrize(("kind", "plain"), [(HalvingConv, torch.nn.Conv2d), (DoublingConv, torch.nn.ConvTranspose2d)])
def test_strided_convolutions_have_pytorchs_values_and_gradients_by_either_route(kind, plain, kernel):
    with seeded("convolution"):
        layer = kind(3, 5, kernel).double().to(memory_format=torch.channels_last)
    x = normal(2, 3, 6, 6, dtype=torch.float64).requires_grad_()
    expected = with_gradients(plain.forward(layer, x), [x, *layer.parameters()])
    for y in (layer(x), layer.by_patches(x)):
        assert y.is_contiguous(memory_format=torch.channels_last)
        torch.testing.assert_close(with_gradients(y, [x, *layer.parameters()]), expected)


@pytest.mark.parametrize(("kind", "inputs", "outputs", "side"), [(HalvingConv, 8, 256, 8), (DoublingConv, 256, 8, 4)])
def test_deep_strided_convolutions_in_bf16_are_exact_to_its_rounding(kind, inputs, outputs, side):
    with seeded("convolution"):
        layer = kind(inputs, outputs, 4).to(memory_format=torch.channels_last)
    x = normal(2, inputs, side, side).bfloat16().requires_grad_()
    with torch.autocast("cpu"):
        ours = layer(x)
        assert torch.equal(ours, layer.by_patches(x))
    both = (with_gradients(y, [x, *layer.parameters()]) for y in (ours, layer(x.float())))
    for found, expected in zip(*both, strict=True):
        assert (found - expected).norm() < 0.01 * expected.norm()
