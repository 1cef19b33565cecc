import pytest
import torch
from torch.testing import assert_close

from tests.support import normal
from zoo.losses import GANQP, R1, GradientPenalty, Hinge, NonSaturating, Wasserstein


@pytest.mark.parametrize("loss", [Hinge(), NonSaturating(), Wasserstein(), GANQP()], ids=str)
def test_several_heads_play_a_game_each(loss):
    images = list(normal(2, 4, 3, 2, 2)) if isinstance(loss, GANQP) else []
    real, fake = normal(2, 3, 4, seed=1)
    games = [loss(*images, *scores) for scores in zip(real, fake, strict=True)]
    assert_close(loss(*images, real, fake), {side: sum(game[side] for game in games) for side in games[0]})


def test_two_steep_heads_do_not_cancel_in_a_penalty():
    images, slope = normal(4, 5).requires_grad_(), normal(5, seed=1)
    scores = torch.stack([images @ slope, -images @ slope])
    assert_close(R1()(images, scores), slope.square().sum())
    assert_close(GradientPenalty()(images, scores), 2 * (slope.norm() - 1) ** 2)
