import pytest
import torch
from zoo.contracts import cases

from my_optimizer import my_optimizer


@pytest.mark.parametrize("case", cases(my_optimizer.__module__), ids=str)
def test_contract(case):
    case()


def test_the_first_step_is_as_long_as_the_learning_rate():
    weight = torch.nn.Parameter(torch.zeros(1))
    weight.grad = torch.full([1], 30.0)
    my_optimizer([weight], lr=0.1).step()
    assert weight.item() == pytest.approx(-0.1)
