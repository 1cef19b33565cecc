import math

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from tests.support import normal
from zoo.augments import ADA, DiffAugment
from zoo.core.runtime.randomness import Draws

seeds = st.integers(0, 1000)
few = settings(max_examples=5)


@few
@given(seeds)
def test_the_colours_follow_the_papers_formulas(seed):
    x, draws = normal(4, 3, 8, 8, seed=seed), Draws(seed, 1, 4)
    brightness, saturation, contrast = draws.uniform("augment colour", 3, 1, 1, 1).unbind(1)
    y = x + brightness - 0.5
    y = (y - y.mean(1, keepdim=True)) * 2 * saturation + y.mean(1, keepdim=True)
    y = (y - y.mean((1, 2, 3), keepdim=True)) * (contrast + 0.5) + y.mean((1, 2, 3), keepdim=True)
    assert_close(DiffAugment(translation=0, cutout=0)(x, draws), y)


def test_a_translation_is_a_crop_of_the_padded_image_and_takes_every_shift():
    x = normal(1, 3, 8, 8)
    crops = F.pad(x, [1] * 4).unfold(2, 8, 1).unfold(3, 8, 1)[0].permute(1, 2, 0, 3, 4).flatten(0, 1)
    seen = DiffAugment(colour=0, cutout=0)(x.expand(200, -1, -1, -1), Draws(0, 1, 200))
    matches = (seen[:, None] == crops).flatten(2).all(2)
    assert (matches.sum(1) == 1).all()
    assert matches.any(0).all()


def test_a_cutout_blanks_a_square_as_far_as_it_lies_inside():
    blank = DiffAugment(colour=0, translation=0)(torch.ones(2000, 1, 16, 16), Draws(0, 1, 2000))[:, 0] == 0
    assert torch.equal(blank, blank.any(2)[:, :, None] & blank.any(1)[:, None])
    assert blank.sum((1, 2)).max() == 64
    assert blank.float().mean().item() == pytest.approx((1 / 2 - 1 / 16) ** 2, abs=0.01)


def test_ada_leaves_an_image_alone_as_often_as_all_its_transforms_are_skipped():
    x, draws, p = normal(1, 3, 8, 8).expand(4000, -1, -1, -1), Draws(0, 1, 4000), 0.1
    assert_close(ADA()(x, draws), x)
    untouched = (ADA(probability=p)(x, draws) - x).abs().amax((1, 2, 3)) < 1e-4
    # Eight transforms always change it; the two flips, the quarter turns and the jump may draw the identity.
    expected = (1 - p) ** 8 * (1 - p / 2) ** 2 * (1 - 3 * p / 4) * (1 - 3 * p / 4)
    assert untouched.float().mean().item() == pytest.approx(expected, abs=0.025)


def test_adas_hue_is_a_rotation_about_the_grey_axis():
    x, draws = normal(64, 3, 1, 1), Draws(0, 1, 64)
    only_hue = ((draws.uniform("augment colours", 5) < 0.3) == torch.tensor([0, 0, 0, 1, 0])).all(1)
    angles = math.tau * draws.uniform("augment hues", 2)[:, 0]
    generator = torch.tensor([[0, -1, 1], [1, 0, -1], [-1, 1, 0]]) / math.sqrt(3)
    rotated = torch.linalg.matrix_exp(angles[:, None, None] * generator) @ x[:, :, 0]
    assert only_hue.any()
    assert_close(ADA(probability=0.3)(x, draws)[only_hue, :, 0], rotated[only_hue], atol=1e-5, rtol=0)


@pytest.mark.parametrize(("positive", "start", "end"), [(9, 0.5, 0.6), (7, 0.5, 0.4), (0, 0.05, 0), (10, 0.8, 0.85)])
def test_adas_probability_moves_towards_its_target_by_the_batchs_share(positive, start, end):
    ada, scores = ADA(images=100, probability=start), positive - 0.5 - torch.arange(10.0)[:, None]
    ada.observe(scores, Draws(0, 1, 10))
    ada.observe(-scores, Draws(0, 1, 10))
    ada.after_step(1)
    assert ada.strength.item() == pytest.approx(end)
