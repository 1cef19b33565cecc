import pytest
from zoo.contracts import cases

from my_rate import my_rate


@pytest.mark.parametrize("case", cases(my_rate.__module__), ids=str)
def test_contract(case):
    case()


def test_it_peaks_at_one():
    assert [my_rate(step, peak=100) for step in (50, 100, 400)] == [0.5, 1, 0.5]
