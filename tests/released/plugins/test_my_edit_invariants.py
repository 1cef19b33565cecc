import pytest
from zoo.contracts import cases

from my_edit import MyEdit


@pytest.mark.parametrize("case", cases(MyEdit.__module__), ids=str)
def test_contract(case):
    case()


def test_it_leaves_the_brightness_alone():
    assert sum(MyEdit().effect.colour) == 0
