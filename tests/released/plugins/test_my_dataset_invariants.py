import pytest
import torch
from zoo.contracts import cases

from my_dataset import MyDataset


@pytest.mark.parametrize("case", cases(MyDataset.__module__), ids=str)
def test_contract(case):
    case()


def test_each_image_is_one_colour():
    images = MyDataset(count=4).split("train").batch(torch.arange(4).numpy())["image"]
    assert torch.equal(images.amin((2, 3)), images.amax((2, 3)))
