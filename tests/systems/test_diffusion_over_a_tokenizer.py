import numpy as np
import pytest
import torch
from torch.testing import assert_close

import registry
from tests.support import FEW_STEPS
from zoo.core.errors import SpecError
from zoo.systems.diffusion.family import EXAMPLE
from zoo.systems.tokenizer.family import EXAMPLE as TOKENIZER

STAGE = {"stages.tokenizer": TOKENIZER}
SPACE = {"system.space": {"type": "tokenizer_vectors"}}
SPEC = EXAMPLE | {"system": EXAMPLE["system"] | {"type": "diffusion"}, "train": FEW_STEPS | {"ema": 0.9}}


def test_it_works_on_standardised_vectors_that_decode_as_the_tokens_do():
    system = registry.load(registry.train(SPEC, "run", STAGE | SPACE), precision="fp32")
    images = registry.create("dataset", SPEC["data"]).split("train").batch(np.arange(64))["image"]
    x = system.space.encode(images)
    assert_close(torch.std_mean(x, (0, 2, 3), correction=0), (torch.ones(4), torch.zeros(4)), atol=1e-3, rtol=0)
    assert_close(system.space.decode(x).clamp(-1, 1), system.tokenizer.reconstruct(images))
    assert system.sample(2).shape == (2, 3, 8, 8)


@pytest.mark.parametrize("half", [STAGE, SPACE])
def test_the_stage_and_the_space_need_each_other(half):
    with pytest.raises(SpecError, match="go together"):
        registry.build(SPEC, half)
