import pytest
import torch
from zoo.contracts import cases

from my_architecture import MyArchitecture


@pytest.mark.parametrize("case", cases(MyArchitecture.__module__), ids=str)
def test_contract(case):
    case()


def test_a_pixel_affects_only_those_within_two_steps():
    network, t = MyArchitecture(), torch.tensor([5])
    x = torch.zeros(1, 3, 8, 8)
    touched = x.clone()
    touched[:, :, 0, 0] = 1
    changed = (network(touched, t) - network(x, t)).abs().amax((0, 1)) > 1e-6
    assert changed.nonzero().max() == 2
