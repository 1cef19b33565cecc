import pytest
import torch
from zoo.contracts import cases

from my_metric import MyMetric


@pytest.mark.parametrize("case", cases(MyMetric.__module__), ids=str)
def test_contract(case):
    case()


def test_grey_has_no_contrast_and_black_beside_white_has_most():
    assert MyMetric.measure(torch.tensor([[0.0, 0.0], [-1.0, 1.0]])).tolist() == [0, 1]
