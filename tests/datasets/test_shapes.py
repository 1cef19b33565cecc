import numpy as np
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from tests.support import normal
from zoo.datasets.shapes import COLOURS, SHAPES, Factors, Shapes, describe, measure, render


@settings(max_examples=5)
@given(st.integers(0, 1000), st.sampled_from([32, 64]))
def test_invariants_factors_can_be_measured_from_noisy_pixels(seed, size):
    data = Shapes(size=size, count=60, seed=seed)
    batch, truth = data.split("train").batch(np.arange(60)), data.factors("train")
    found = measure(batch["image"] + 0.02 * normal(60, 3, size, size))
    assert torch.equal(found.shape, batch["label"])
    assert torch.equal(found.colour, truth.colour)
    assert_close(found[2:], truth[2:], atol=0.012, rtol=0)


def test_a_caption_says_what_is_drawn():
    values = (SHAPES.index("square"), list(COLOURS).index("yellow"), 0.22, 0.15, -0.15, -0.8)
    factors = Factors(*(torch.tensor([value]) for value in values))
    assert describe(factors) == ["a large yellow square at the top right on a dark background"]
    image = render(factors, 20)[0]
    assert_close(image[:, 6, 14], torch.tensor([0.45, 0.45, -0.8]))
    assert_close(image[:, 14, 6], torch.full((3,), -0.8))


def test_splits_and_seeds_differ_and_repeat():
    prints = [Shapes(count=10, seed=seed).split(name).fingerprint for seed in (0, 1, 0) for name in ("train", "test")]
    assert len(set(prints)) == 4
