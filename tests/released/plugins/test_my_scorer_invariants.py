import pytest
import torch
from zoo.contracts import cases

from my_scorer import MyScorer


@pytest.mark.parametrize("case", cases(MyScorer.__module__), ids=str)
def test_contract(case):
    case()


def test_a_code_sixteen_times_rarer_matters_twice_as_much():
    rare, common = MyScorer(power=0.25).of_codes(torch.tensor([0, 15])).tolist()
    assert rare == pytest.approx(2 * common)
