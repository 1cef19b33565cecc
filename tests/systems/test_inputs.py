import numpy as np
import pytest
import torch
from PIL import Image
from torch.testing import assert_close

import registry
from tests.support import TINY_DDPM
from zoo.systems.inputs import as_images, as_mask

PIXELS = np.random.default_rng(0).integers(256, size=(8, 8, 3), dtype=np.uint8)
BYTES = torch.from_numpy(PIXELS).permute(2, 0, 1)
IMAGE = BYTES / 127.5 - 1


def test_tensors_pictures_files_and_lists_are_the_same_images(capsys):
    picture = Image.fromarray(PIXELS)
    picture.save("a.png")
    for given in (IMAGE, IMAGE.double().numpy(), picture, "a.png"):
        assert_close(as_images(given, 8, 3), IMAGE[None])
    assert_close(as_images([IMAGE, picture, "a.png"], 8, 3), IMAGE.expand(3, -1, -1, -1))
    assert capsys.readouterr().err == ""


def test_a_picture_is_turned_upright_and_cropped_as_its_file_would_be():
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.dstack([np.tile(PIXELS, (2, 3, 1)), np.full((16, 24), 128, np.uint8)])).save("a.png", exif=exif)
    assert_close(as_images(Image.open("a.png"), 8, 3), as_images("a.png", 8, 3))


@pytest.mark.parametrize(
    ("given", "advice"),
    [
        (BYTES.float(), "127.5 - 1"),
        (BYTES / 255, r"2 \* images - 1"),
        ((BYTES / 255 - 0.45) / 0.225, r"range should be \[−1, 1\]"),
        (IMAGE * torch.nan, "nan"),
        (BYTES, "uint8"),
        ({"image": IMAGE}, "dict"),
        ([], "shape"),
    ],
)
def test_other_ranges_and_types_are_refused(given, advice):
    with pytest.raises(registry.ZooError, match=advice):
        as_images(given, 8, 3)


def test_a_bright_image_passes_and_only_a_doubtful_one_is_remarked_on(capsys):
    for bright in ((128 + BYTES // 2) / 127.5 - 1, torch.zeros(3, 8, 8)):
        assert_close(as_images(bright, 8, 3)[0], bright)
    assert capsys.readouterr().err == ""
    as_images(IMAGE.sigmoid(), 8, 3)
    assert "No pixel is negative" in capsys.readouterr().err


@pytest.mark.parametrize("shape", [(8, 8), (1, 8, 8), (2, 8, 8), (2, 1, 8, 8)])
def test_a_mask_serves_all_images_or_each(shape):
    assert as_mask(np.ones(shape), torch.zeros(2, 3, 8, 8)).shape == (2, 1, 8, 8)


@pytest.mark.parametrize("mask", [torch.ones(4, 4), torch.ones(3, 8, 8), 255 * torch.ones(8, 8)])
def test_a_mask_of_another_shape_or_range_is_refused(mask):
    with pytest.raises(registry.ZooError, match="mask"):
        registry.build(TINY_DDPM).inpaint(torch.zeros(2, 3, 8, 8), mask)


def test_files_of_16_bits_are_scaled_together():
    for name, value in {"dim.png": 1023, "bright.png": 4095}.items():
        Image.fromarray(np.full((8, 8), value, np.uint16)).save(name)
    assert as_images(["dim.png", "bright.png"], 8, 1).amax((1, 2, 3)).tolist() == pytest.approx([-0.5, 1], abs=0.01)
