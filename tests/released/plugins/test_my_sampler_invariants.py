import pytest
from zoo.contracts import cases

from my_sampler import MySampler


@pytest.mark.parametrize("case", cases(MySampler.__module__), ids=str)
def test_contract(case):
    case()


def test_it_visits_evenly_spaced_steps():
    from zoo.schedules import Cosine

    assert MySampler(steps=4).times(Cosine(steps=100)) == [100, 75, 50, 25, 0]
