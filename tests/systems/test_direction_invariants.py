import math
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from torch import nn
from torch.testing import assert_close

import registry
from tests.support import normal, randomised, same_weights, tiny
from zoo.architectures import PixelDistance
from zoo.architectures.biggan import Norm
from zoo.core.catalogue import components
from zoo.core.runtime.randomness import Draws
from zoo.core.specs.spec import Train
from zoo.edits import Brightness, Rotate, ShiftX, ShiftY, Zoom, apply_edits
from zoo.edits.measuring import measure_edits
from zoo.losses import Orthogonality
from zoo.metrics import CrossTalk, EditError, Subject
from zoo.systems import LatentGenerator, Tensors
from zoo.training.learner import Learner

EDITS = [component.make(component.example) for component in components("edit").values()]
seeds = st.integers(0, 1000)
offsets = st.integers(-15, 15)


def edited(edits, images, *amounts):
    columns = [
        edit.coefficient(torch.tensor([float(a)]), images.shape[-1]) for edit, a in zip(edits, amounts, strict=True)
    ]
    return apply_edits(edits, images, torch.stack(columns, 1).expand(len(images), -1))


def blob(x, y, brightness, contrast, size=16):
    """A soft spot at (x, y), in half-sides."""
    centres = (2 * torch.arange(size) + 1) / size - 1
    squared = (centres - x.view(-1, 1, 1, 1)) ** 2 + (centres[:, None] - y.view(-1, 1, 1, 1)) ** 2
    return contrast.view(-1, 1, 1, 1) * torch.exp(-4 * squared) + brightness.view(-1, 1, 1, 1)


class Blobs(LatentGenerator):
    """Its position and brightness are known linear functions of z: the rows of `factors`."""

    tensors, latent_dim = Tensors, 4
    GAINS = torch.tensor([0.15, 0.25, 0.1])

    def __init__(self) -> None:
        super().__init__(size=16, channels=1, losses={}, phases=[])
        *factors, self.contrast = torch.linalg.qr(torch.randn(4, 4)).Q  # the fourth is no edit's
        self.factors = nn.Parameter(torch.stack(factors))

    def decode(self, z, condition=None):
        return blob(*(self.GAINS * (z @ self.factors.T)).T, 1 + 0.2 * z @ self.contrast)


def over_blobs(seed=0):
    registry.register("system", "blobs")(Blobs)
    spec = {"extends": "specs/quick/latent_directions.json", "stages": {"generator": "blobs.json"}}
    Path("blobs.json").write_text('{"system": {"type": "blobs"}}')
    changes = {f"system.edits.shift_{axis}.reach": 0.2 for axis in "xy"} | {"seed": seed}
    system = registry.build(spec, changes)
    system.precision = "fp32"
    return system


def train(system, steps):
    learner = Learner(system, Train(precision="fp32"), lambda step: 1 - step / (steps + 1))
    for step in range(steps):
        learner.take_step([({}, Draws(0, step, 16))])


@pytest.mark.parametrize("edit", EDITS, ids=lambda edit: type(edit).__name__)
@given(seeds)
def test_the_neutral_edit_returns_the_input_and_draws_fill_the_range(edit, seed):
    images = normal(2, 3, 16, 16, seed=seed)
    result, mask = edited([edit], images, edit.neutral)
    assert_close(result, images)
    assert mask.all()
    amounts, (low, high) = edit.draw(torch.linspace(0, 1 - 1e-6, 2000), 16), edit.limits(16)
    assert (amounts.min().item(), amounts.max().item()) == pytest.approx((low, high), abs=1e-3)
    assert (amounts < edit.neutral).float().mean() == pytest.approx(0.5, abs=0.01)


@given(offsets, offsets, st.floats(-0.5, 0.5), seeds)
def test_a_whole_shift_moves_pixels_exactly_and_masked_ones_never_count(p, q, lift, seed):
    images, other = normal(2, 1, 3, 16, 16, seed=seed)
    target, mask = edited([ShiftX(), Brightness(), ShiftY()], images, p, lift, q)
    assert mask.sum() == (16 - abs(p)) * (16 - abs(q))
    assert_close(target, mask * (images.roll((q, p), (2, 3)) + lift))
    distance = PixelDistance()(other, target, mask)
    assert_close(distance, (other - target)[mask.bool().expand_as(target)].square().mean())
    assert torch.equal(distance, PixelDistance()(other, target + 9 * (1 - mask), mask))


@given(st.floats(-180, 180), st.floats(0.3, 3), seeds)
def test_turning_and_zooming_match_scipy(degrees, zoom, seed):
    image = normal(1, 1, 16, 16, seed=seed)
    turned, mask = edited([Rotate()], image, degrees)
    expected = ndimage.rotate(image[0, 0], degrees, reshape=False, order=1, mode="nearest")
    np.testing.assert_allclose((turned * mask)[0, 0], expected * mask[0, 0].numpy(), atol=0.01)
    zoomed, mask = edited([Zoom()], image, zoom)
    expected = ndimage.affine_transform(image[0, 0], zoom * np.eye(2), 7.5 * (1 - zoom), order=1, mode="nearest")
    np.testing.assert_allclose((zoomed * mask)[0, 0], expected * mask[0, 0].numpy(), atol=0.01)
    assert mask.mean() == pytest.approx(min(1, zoom**-2), abs=0.25)


@settings(max_examples=10)
@given(seeds)
def test_registration_recovers_a_known_edit(seed):
    edits = [ShiftX(), ShiftY(), Brightness(), Zoom(), Rotate()]
    images = F.interpolate(normal(3, 3, 6, 6, seed=seed), (64, 64), mode="bicubic")
    asked = 0.15 * normal(3, 5, seed=seed + 1).tanh()
    before, after = images[..., 16:48, 16:48], apply_edits(edits, images, asked * torch.tensor([0.5, 0.5, 1, 1, 1]))[0]
    assert_close(measure_edits(edits, before, after[..., 16:48, 16:48]), asked, atol=0.01, rtol=0)


@given(st.integers(2, 6), seeds)
def test_the_penalty_is_zero_exactly_for_orthogonal_rows_and_ignores_sign_order_and_length(n, seed):
    rows, factors = normal(n, 8, seed=seed).double(), normal(n, 1, seed=seed + 1).double()
    penalty = Orthogonality()
    unit = rows / rows.norm(dim=1, keepdim=True)
    assert_close(penalty(rows), (unit @ unit.T - torch.eye(n)).square().sum())
    assert penalty(rows) > 0
    assert_close(penalty((factors * rows).flip(0)), penalty(rows))
    assert penalty(factors * torch.linalg.qr(rows.T).Q.T) < 1e-25
    assert penalty(factors * torch.eye(n, 8)) == 0


@given(seeds)
def test_latent_edits_commute_and_opposites_cancel(seed):
    system = over_blobs(seed)
    z, (a, b) = system.latents(4, seed=seed), normal(2, 4, 3, seed=seed)
    assert_close(system.walk(system.walk(z, a), b), system.walk(system.walk(z, b), a))
    assert_close(system.walk(system.walk(z, a), -a), z)


@pytest.mark.parametrize("seed", [0, 1])
def test_training_recovers_known_factors_and_their_scales(seed):
    system = over_blobs(seed)
    train(system, 300)
    assert_close(system.directions, system.generator.factors, atol=0.03, rtol=0)
    assert_close(system.scales, 1 / Blobs.GAINS, atol=0, rtol=0.03)
    z = torch.zeros(1, 4)
    assert_close(system.edit(z, shift_x=2, brightness=0.1), blob(*torch.tensor([0.25, 0, 0.1, 1])), atol=0.03, rtol=0)


@settings(max_examples=2)
@given(seeds)
def test_training_leaves_the_generator_unchanged(seed):
    system, untouched = (randomised(registry.build(tiny("latent_directions")), seed) for _ in range(2))
    train(system, 3)
    assert same_weights(system.generator, untouched.generator)
    assert not torch.equal(system.directions, untouched.directions)


def test_the_scores_measure_a_known_leak():
    system = over_blobs()
    mixing = torch.tensor([[1, 0.3, 0], [0, 1, 0], [0, 0, 0.5]])
    walks = (mixing / Blobs.GAINS) @ system.generator.factors
    system.vectors[0].data, system.lengths[0].data = walks, walks.norm(dim=1).asinh()
    assert_close(
        torch.tensor([s.value for s in CrossTalk(samples=32)(Subject(system))[:9]]).view(3, 3),
        mixing,
        atol=0.03,
        rtol=0,
    )
    leaky, exact, halved = (score.value for score in EditError(samples=32)(Subject(system)))
    assert (exact, halved) == pytest.approx((0, 0.25), abs=1e-4)
    assert leaky == pytest.approx(0.09, abs=0.04)


@given(st.floats(1e-3, 1), seeds)
def test_statistics_vary_continuously_with_truncation(truncation, seed):
    norm = Norm(1, None)
    norm.running_means.copy_(normal(51, 1, seed=seed))
    expected = np.interp(truncation, np.linspace(0, 1, 51), norm.running_means[:, 0])
    assert math.isclose(norm.statistics(truncation)[0], expected, abs_tol=1e-5)
