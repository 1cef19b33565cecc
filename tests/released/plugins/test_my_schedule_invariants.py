import pytest
from zoo.contracts import cases

from my_schedule import MySchedule


@pytest.mark.parametrize("case", cases(MySchedule.__module__), ids=str)
def test_contract(case):
    case()


@pytest.mark.parametrize("steps", [31, 100, 4000])
def test_little_signal_is_left(steps):
    assert MySchedule(steps=steps).signal[-1] < 0.007
