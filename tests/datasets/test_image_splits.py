import shutil
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps

from tests.datasets.photos import numbers_in, photo, save_photos
from zoo.core.errors import ZooError
from zoo.datasets import ImageDataset, ImageFolder, Images
from zoo.datasets.captioned_images import CaptionedImages
from zoo.datasets.decoding import read_images
from zoo.reports.pictures import grid, save_animation, save_grid


def split(name="train", **options):
    return ImageFolder(**{"root": Path("photos"), "size": 8} | options).split(name)


def brightest(examples):
    return ((examples.batch(np.arange(len(examples)))["image"].flatten(1).amax(1) + 1) / 2).tolist()


class Numbered(ImageDataset):
    """A user's data set, which fits its images to the spec by itself."""

    def read(self, split):
        if split == "test":
            return None
        pictures = [photo(k).resize((self.size,) * 2).convert("RGB" if self.channels == 3 else "L") for k in range(40)]
        pixels = np.stack([np.atleast_3d(picture) for picture in pictures]).transpose(0, 3, 1, 2)
        return Images.in_memory(pixels, np.arange(40), list(map(str, range(40))))


def given(values):
    class Given(ImageDataset):
        def read(self, split):
            return Images(len(values), values.reshape(-1, 1, 1, 1).__getitem__, "given")

    return Given(size=4, channels=3).split("train")


def test_names_formats_mirrors_and_sizes_have_no_say_in_the_holdout():
    save_photos("photos", range(20))
    held = numbers_in(split("test"))
    assert len(held) == 2
    assert split("test", size=16, channels=1).fingerprint == split("test").fingerprint
    shutil.rmtree("photos")
    save_photos("photos", range(20), "{}.bmp")
    save_photos("photos", range(20), "other-{}.tif", ImageOps.mirror)
    assert numbers_in(split("test")) == sorted(held * 2)
    assert set(numbers_in(split())) == set(range(20)) - set(held)


def test_a_user_s_data_set_holds_the_same_images_out_at_any_size():
    shapes = [(8, 3), (16, 3), (32, 3), (32, 1)]
    tests = [Numbered(size=size, channels=channels, holdout=0.1).split("test") for size, channels in shapes]
    assert len({tuple(test.batch(np.arange(4))["label"].tolist()) for test in tests}) == 1


def test_a_validation_folder_is_neither_trained_on_nor_a_class():
    for number, folder in enumerate(["cat/Train Set", "dog/training", "dog/testing", "cat/val"]):
        save_photos(f"photos/{folder}", [number])
    assert (numbers_in(split()), numbers_in(split("test")), split().classes) == ([0, 1], [2], ("cat", "dog"))


def test_lists_give_the_splits(write):
    save_photos("photos/images/pie", [0, 1])
    save_photos("photos/images/soup", [2, 3])
    write("photos/meta/train.txt", "pie/000\nsoup/002.png 1\ncake/001")
    write("photos/meta/test.txt", "C:\\food\\pie\\001.png")
    write("photos/validation.txt", "A note.")
    assert (numbers_in(split()), numbers_in(split("test")), split().classes) == ([0, 2], [1], ("pie", "soup"))


def test_sheets_are_not_data_whatever_their_name_but_a_photo_is():
    save_photos("photos/cat", [0], "grid.png")
    save_photos("photos/dog", [1])
    ImageOps.expand(photo(2), 29 + 1, "white").save("photos/dog/grid.png")
    images = torch.zeros(3, 3, 8, 8)
    save_grid(images, Path("photos/nice.png"))
    save_animation([images, -images.add(1)], Path("photos/cat/film.gif"))
    for unmarked in ("grid.png", "export/samples.png", "cat/samples-0000100.png", "cat/zoom.png", "cat/zoom.gif"):
        Path("photos", unmarked).parent.mkdir(exist_ok=True)
        grid(images).save(f"photos/{unmarked}")
    assert (len(split()), split().classes) == (3, ("cat", "dog"))
    with pytest.raises(ZooError, match="grids"):
        split(root=Path("photos/export"))


@pytest.mark.parametrize(("bits", "suffix"), [(10, "png"), (12, "tif"), (14, "pgm"), (16, "png")])
def test_the_depth_is_that_of_the_whole_folder(bits, suffix):
    files = [Path(f"photos/{name}.{suffix}") for name in ("train/a", "train/b", "test/c")]
    for file, level in zip(files, [1, 0.2, 0.2], strict=True):
        file.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.full((8, 8), level * (2**bits - 1), np.uint16)).save(file)
    for _ in ("first start", "later start"):
        assert brightest(split()) + brightest(split("test")) == pytest.approx([1, 0.2, 0.2], abs=0.005)
    assert read_images(files, 8, 1).mean((1, 2, 3)).tolist() == pytest.approx([1, -0.6, -0.6], abs=0.01)


def test_a_folder_that_would_be_mostly_black_is_refused():
    Path("photos").mkdir()
    for name, level in {"a": 1000, "b": 900, "hot": 65535}.items():
        Image.fromarray(np.full((8, 8), level, np.uint16)).save(f"photos/{name}.png")
    with pytest.raises(ZooError, match="(?s)hot.png, which uses 16 bits.*a.png"):
        split()


def test_12_bit_colour_is_refused_and_16_bit_colour_is_read(write):
    def png(level):
        header, row = struct.pack(">2I5B", 1, 1, 16, 2, 0, 0, 0), struct.pack(">B3H", 0, level, level, level)
        chunks = [b"IHDR" + header, b"IDAT" + zlib.compress(row), b"IEND"]
        framed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
        return b"\x89PNG\r\n\x1a\n" + b"".join(framed)

    write("photos/a.png", png(4095))
    with pytest.raises(ZooError, match="(?s)12 of 16 bits.*a.png"):
        split()
    write("photos/b.png", png(65535))
    assert brightest(split())[1] == 1


@pytest.mark.parametrize(
    ("black", "white", "dtype"),
    [(0, 1, "f4"), (-1, 1, "f8"), (0, 255, "f2"), (0, 255, "i8"), (0, 4095, "u2"), (0, 65535, "i4")],
)
def test_numbers_of_any_type_run_from_black_to_white(black, white, dtype):
    values = (black + (white - black) * np.array([0, 0.2, 1])).astype(dtype)
    assert brightest(given(values)) == pytest.approx([0, 0.2, 1], abs=0.005)


@pytest.mark.parametrize("values", [[-2.1, 2.6], [0.0, 4000.0], [0.0, np.nan], [0, 9]])
def test_numbers_in_no_usual_range_are_refused(values):
    with pytest.raises(ZooError, match="what is black.*uint8"):
        brightest(given(np.array(values)))


@pytest.mark.parametrize("row", ["{0:03d},cat", '{1},"images/{0:03d}.png",cat'])
def test_tables_named_as_splits_are_lists(write, row):
    save_photos("photos/images", range(6))
    for name, numbers in {"train": [0, 1, 2, 5], "test": [3, 4]}.items():
        write(f"photos/{name}.csv", "\n".join(["id,label", *(row.format(n, k) for k, n in enumerate(numbers))]))
    assert (numbers_in(split()), numbers_in(split("test"))) == ([0, 1, 2, 5], [3, 4])
    Path("photos/test.csv").unlink()
    assert len(split(holdout=0)) == 6


@pytest.mark.parametrize(
    ("cells", "train", "test"),
    [("train,Test,val,", [0, 3], [1]), ("a,b,a,test_tube", [0, 1, 2, 3], None)],
)
def test_a_column_of_the_captions_gives_the_splits(write, cells, train, test):
    save_photos("photos", range(4))
    rows = [f"{k:03d}.png,noise,{cell}" for k, cell in enumerate(cells.split(","))]
    write("photos/metadata.csv", "\n".join(["file_name,text,Split", *rows]))
    data = CaptionedImages(root=Path("photos"), size=8, holdout=0)
    assert numbers_in(data.split("train")) == train
    assert (data.read("test") and numbers_in(data.split("test"))) == test


@pytest.mark.parametrize("shape", [(5, 8, 8, 3), (5, 8, 8), (5, 4, 8, 8)])
def test_pixels_in_another_layout_are_refused(shape):
    class Given(ImageDataset):
        def read(self, split):
            return Images.in_memory(np.zeros(shape, np.uint8), None, [])

    with pytest.raises(ZooError, match=r"needs \(C, H, W\)"):
        Given(size=8, channels=3).split("train")
