import pytest
import torch
from zoo.contracts import cases

from my_estimator import MyEstimator


@pytest.mark.parametrize("case", cases(MyEstimator.__module__), ids=str)
def test_contract(case):
    case()


def test_a_critic_that_knows_nothing_gives_zero():
    assert MyEstimator()(torch.ones(8, 1), torch.ones(3, 8, 1)).item() == pytest.approx(0, abs=1e-6)
