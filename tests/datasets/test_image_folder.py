import shutil
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import registry
from zoo.core.randomness import Draws
from zoo.datasets import ImageFolder, image_files
from zoo.datasets.decoding import decode

# Dark above and light below, so that a turn shows.
GREY = np.repeat([40, 200], 8 * 16).reshape(16, 16).astype(np.uint8)
PICTURE = Image.fromarray(GREY).convert("RGB")


def save(*names, picture=PICTURE, **options):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        picture.save(name, **options)


def split(root="photos", name="train", **options):
    return ImageFolder(root=Path(root), **{"size": 16} | options).split(name)


def turned():
    exif = Image.Exif()
    exif[0x0112] = 6
    return {"picture": PICTURE.transpose(Image.Transpose.ROTATE_90), "exif": exif, "quality": 100}


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("plain.png", {}),
        ("été 1.JPG", {"quality": 100}),
        ("a.webp", {"lossless": True}),
        ("grey.png", {"picture": Image.fromarray(GREY)}),
        ("palette.gif", {"picture": PICTURE.quantize()}),
        ("alpha.png", {"picture": PICTURE.convert("RGBA")}),
        ("cmyk.jpg", {"picture": PICTURE.convert("CMYK"), "quality": 100}),
        ("deep.png", {"picture": Image.fromarray(GREY.astype(np.uint16) * 257)}),
        ("deep.tif", {"picture": Image.fromarray(GREY.astype(np.uint16) * 257)}),
        ("deep.pgm", {"picture": Image.fromarray(GREY.astype(np.uint16) * 257)}),
        ("wide.png", {"picture": Image.fromarray(np.pad(GREY, ((0, 0), (5, 5))))}),
        ("turned.jpg", turned()),
    ],
)
def test_a_picture_reads_the_same_however_it_was_saved(name, options):
    save(f"photos/{name}", **options)
    image = split().batch(np.arange(1))["image"]
    torch.testing.assert_close(image, torch.tensor(GREY / 127.5 - 1).float().expand(1, 3, -1, -1), atol=0.02, rtol=0)


def test_what_is_transparent_is_white():
    save("clear.png", picture=Image.new("RGBA", (4, 4), (9, 9, 9, 0)))
    assert (decode(Path("clear.png"), 4, 3) == 255).all()


def test_subfolders_are_labels_and_clutter_is_not_data(write):
    save("photos/all/dog/b.png", "photos/all/cat/young/a.png", "photos/all/train/c.png", "photos/.cache/d.png")
    for clutter in (
        "photos/__MACOSX/._a.png",
        "photos/all/.DS_Store",
        "photos/all/cat/._a.png",
        "photos/notes.txt",
    ):
        write(clutter, "x")
    Path("photos/all/cat/loop").symlink_to("..")
    assert split().classes == ("cat", "dog", "train")
    assert split().batch(np.arange(3))["label"].tolist() == [0, 1, 2]


def test_train_and_test_folders_are_splits_with_one_numbering():
    save("photos/train/cat/a.png", "photos/train/dog/b.png", "photos/val/dog/c.png", "photos/unlabelled/d.png")
    assert (len(split()), split().classes) == (2, ("cat", "dog"))
    assert split(name="test").batch(np.arange(1))["label"].tolist() == [1]


def test_loose_images_leave_everything_unlabelled():
    save("photos/a.png", "photos/cat/b.png")
    assert (len(split()), split().classes) == (2, ())


def test_every_unreadable_file_is_named_at_the_start(write):
    save("photos/good.png", "photos/cut.jpg")
    write("photos/cut.jpg", Path("photos/cut.jpg").read_bytes()[:-30])
    write("photos/empty.png", "")
    Path("photos/gone.png").symlink_to("nowhere")
    with pytest.raises(registry.ZooError, match="gone.png"):
        split()
    Path("photos/gone.png").unlink()
    with pytest.raises(registry.ZooError, match="(?s)2 of the images.*cut.jpg.*empty.png"):
        split()


def test_the_fingerprint_follows_content_and_labels_but_not_place():
    save("photos/a/1.png", "photos/b/2.png", "photos/b/3.png")
    original = split().fingerprint
    assert split(shutil.make_archive("moved", "zip", ".", "photos")).fingerprint == original
    Path("photos/b/2.png").rename("photos/a/2.png")
    relabelled = split().fingerprint
    save("photos/a/1.png", picture=PICTURE.rotate(90))
    assert len({original, relabelled, split().fingerprint}) == 3


def test_a_folder_larger_than_the_memory_budget_streams(monkeypatch):
    save(*(f"photos/{i}.png" for i in range(100)))
    monkeypatch.setattr(image_files, "MEMORY_BYTES", 1 << 19)
    tracemalloc.start()
    data = split(size=256, holdout=0)
    assert all(data.batch(np.array([i]))["image"].mean() < 0 for i in range(100))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100 * 3 * 256**2 / 4


def test_half_of_the_training_images_are_mirrored():
    save("photos/a.png", picture=PICTURE.rotate(90))
    data, indices = split(flip=True), np.zeros(400, dtype=np.int64)
    plain, augmented = data.batch(indices)["image"], data.batch(indices, Draws(0, 1, 400))["image"]
    mirrored = (augmented == plain.flip(3)).flatten(1).all(1)
    assert mirrored.float().mean() == pytest.approx(0.5, abs=0.08)
    assert torch.equal(augmented[~mirrored], plain[~mirrored])


def test_the_real_flowers(real_data):
    data = ImageFolder(root=real_data("flowers64/flower_photos_64.tar.gz"), size=16)
    assert len(data.split("train")) + len(data.split("test")) == 3670
    assert data.split("train").classes == ("daisy", "dandelion", "roses", "sunflowers", "tulips")
