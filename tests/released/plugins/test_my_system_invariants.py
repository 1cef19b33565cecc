import pytest
from zoo.contracts import cases

from my_system import MySystem


@pytest.mark.parametrize("case", cases(MySystem.__module__), ids=str)
def test_contract(case):
    case()


def test_it_publishes_what_its_loss_asks_for():
    assert MySystem.tensors.described().keys() == {"x0", "predicted_x0"}
