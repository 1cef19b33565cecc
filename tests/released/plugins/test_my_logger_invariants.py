import pytest
from zoo.contracts import cases

from my_logger import MyLogger


@pytest.mark.parametrize("case", cases(MyLogger.__module__), ids=str)
def test_contract(case):
    case()


def test_each_figure_is_a_row(tmp_path):
    logger = MyLogger()
    logger.path = tmp_path / "figures.csv"
    logger.write(3, {"a": 0.5, "b": 2.0}, {})
    assert logger.path.read_text().splitlines() == ["3,a,0.5", "3,b,2.0"]
