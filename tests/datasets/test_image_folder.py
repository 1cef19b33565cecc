import shutil
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import registry
from tests.support import TINY_DDPM
from zoo.core.runtime.randomness import Draws
from zoo.datasets import ImageFolder, image_files
from zoo.datasets.decoding import decode
from zoo.datasets.sources import mark_output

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
        *((f"turned.{suffix}", turned()) for suffix in ("jpg", "png", "webp", "avif")),
        ("turned.tif", {"picture": turned()["picture"], "exif": turned()["exif"]}),
        ("grey and alpha.png", {"picture": PICTURE.convert("LA")}),
        ("misnamed.jpg", {"format": "PNG"}),
        ("small.bmp", {}),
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
        "photos/all/cat/@eaDir/a.png/thumbnail.jpg",
    ):
        write(clutter, "x")
    Path("photos/all/cat/loop").symlink_to("..")
    assert split().classes == ("cat", "dog", "train")
    assert split().batch(np.arange(3))["label"].tolist() == [0, 1, 2]


@pytest.mark.parametrize(("train", "test"), [("train", "val"), ("Training", "Testing"), ("train2017", "val2017")])
def test_train_and_test_folders_are_splits_with_one_numbering(train, test):
    save(f"photos/{train}/cat/a.png", f"photos/{train}/dog/b.png", f"photos/{test}/dog/c.png", "photos/other/d.png")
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


@pytest.mark.parametrize("kept", [0, 5, 20])
def test_decoded_images_are_kept_up_to_a_limit_and_outside_the_process(monkeypatch, kept):
    monkeypatch.setattr(image_files, "KEPT_BYTES", kept * 3 * 256**2)
    pixels, decoded = np.random.default_rng(0).integers(0, 256, (20, 256, 256, 3), np.uint8).transpose(0, 3, 1, 2), []
    tracemalloc.start()
    images = image_files.DecodedImages(20, lambda index: decoded.append(index) or pixels[index].copy("K"))
    same = all(np.array_equal(images(index), pixels[index]) for index in [*range(20), *reversed(range(20))])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert same
    assert len(decoded) == 40 - kept
    assert peak < pixels.size / 4


def test_a_later_start_opens_no_image(monkeypatch):
    save("photos/a.png")
    first = split().fingerprint
    monkeypatch.delattr(Image, "open")
    assert split().fingerprint == first


def test_a_read_only_folder_is_left_as_it_is():
    save("photos/a.png")
    Path("photos").chmod(0o555)
    assert len(split()) == 1
    assert list(Path("photos").iterdir()) == [Path("photos/a.png")]


def test_fewer_images_than_a_batch_are_repeated():
    save("photos/a.png")
    spec = TINY_DDPM | {"data": {"type": "image_folder", "root": "photos", "size": 8}}
    registry.train(spec, out="run", overrides={"train.steps": 1, "train.batch_size": 4})
    assert all(weight.isfinite().all() for weight in registry.load("run").parameters())


def test_results_inside_the_data_are_not_data(write, capsys):
    save("photos/cat/a.png", "photos/dog/b.png")
    before = split().fingerprint
    save(mark_output(Path("photos/samples/ogan")) / "00000.png", "photos/runs/ogan/samples/1.png")
    write("photos/runs/ogan/run.json", {})
    write("photos/runs/ogan/spec.json", {})
    mark_output(Path("photos/cat"))
    assert split().fingerprint == before
    assert "photos/samples/ogan" in capsys.readouterr().err
    assert len(split("photos/samples/ogan")) == len(split("photos/samples")) == 1


def test_further_frames_are_passed_over_in_a_note(capsys):
    save("photos/film.gif", save_all=True, append_images=[PICTURE.rotate(90)])
    save("photos/camera.jpg", format="MPO", save_all=True, append_images=[PICTURE])
    assert len(split()) == 2
    assert capsys.readouterr().err.endswith("is read of these:\n  photos/film.gif\n")


def test_postscript_is_not_run_and_a_vast_image_is_not_decoded(write):
    save("photos/program.png", format="EPS")
    write("photos/vast.ppm", b"P6 20000 20000 255\n")
    with pytest.raises(registry.ZooError, match="(?s)program.png: it is none of PNG.*vast.ppm.*exceeds limit of 1789"):
        split()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.avif", "a.webp"])
def test_damage_anywhere_in_a_header_is_named_or_harmless(write, name):
    save(name, exif=turned()["exif"])
    whole, refusals = Path(name).read_bytes(), []
    for place in range(min(len(whole), 150)):
        try:
            decode(write(name, whole[:place] + b"\x01" + whole[place + 1 :]), 4, 3)
        except registry.ZooError as error:
            refusals.append(str(error))
    assert {name in refusal for refusal in refusals} == {True}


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
