import pytest
import torch
from zoo.contracts import cases

from my_loss import MyLoss


@pytest.mark.parametrize("case", cases(MyLoss.__module__), ids=str)
def test_contract(case):
    case()


@pytest.mark.parametrize(("error", "expected"), [(0.5, 0.125), (3.0, 2.5)])
def test_small_errors_are_squared_and_large_ones_are_not(error, expected):
    loss = MyLoss(delta=1)
    assert loss(torch.full([4], error), torch.zeros(4)).item() == pytest.approx(expected)
