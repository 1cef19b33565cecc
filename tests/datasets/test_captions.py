import os
import pickle
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import registry
from tests.datasets.birds import write_birds
from zoo.core.runtime.randomness import Draws
from zoo.datasets import CUB, CaptionedImages
from zoo.datasets.cub import around_box

CAPTIONS = [["a red bird, small", "小鸟"], ['the "other" café']]
ROWS = 'file_name,text\na.png,"a red bird, small"\na.png,小鸟\nmore/b b.png,"the ""other"" café"\n'


def captioned(write, files, **options):
    for name in ("a.png", "more/b b.png"):
        Image.new("RGB", (8, 8)).save(write(f"photos/{name}", ""))
    for name, content in files.items():
        write(f"photos/{name}", content)
    return CaptionedImages(root=Path("photos"), **options).split("train")


@pytest.mark.parametrize(
    "files",
    [
        {"a.txt": "a red bird, small\n小鸟", "more/b b.txt": 'the "other" café\n'},
        {"a.TXT": "\ufeffa red  bird, small \r\n\r\n小鸟\r\n", "more/b b.txt": 'the "other" café'},
        {"a.txt": "a red bird, small\r\ufeff小鸟", "more/b b.txt": 'the "other" cafe\u0301'},
        {"metadata.csv": ROWS},
        {"metadata.csv": "sep=,\n" + ROWS.replace("é", "e\u0301")},
        {
            "metadata.csv": "\ufeffMy birds\r\n\r\n"
            + ROWS.replace("file_name,text", "File_Name, Text").replace("\n", "\r\n,\r\n")
        },
        {"metadata.csv": 'caption;file_name\na red bird, small;./a.png\n小鸟;a.png\nthe "other" café;more\\b b.png'},
        {"metadata.csv": "file_name\ttext\na.png\ta red bird, small\na.png\t小鸟", "more/b b.txt": 'the "other" café'},
        {
            "metadata.jsonl": '{"file_name": "a.png", "text": ["a red bird, small", "小鸟"], "id": 1}\r\n\r\n',
            "more/metadata.jsonl": '{"file_name": "b b.png", "text": "the \\"other\\" café"}',
        },
    ],
)
def test_captions_read_the_same_however_they_were_saved(write, files):
    assert captioned(write, files).captions == CAPTIONS


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"a.txt": "a bird"}, "(?s)1 of the images have no caption.*b b.png"),
        ({"metadata.csv": ROWS + "a.png,red, small\n"}, "line 5: more cells than columns"),
        ({"metadata.csv": ROWS + "c.png,gone\n"}, 'line 5: there is no file "c.png"'),
        ({"metadata.csv": ROWS + 'a.png,"unclosed\na.png,more\n'}, "line 5: .*quote"),
        ({"metadata.csv": ROWS.replace("text", "words")}, "which column holds the captions.*words"),
        ({"metadata.csv": ROWS.replace("file_name", "image")}, 'no header with a "file_name"'),
        ({"metadata.csv": "file_name,text\na.png,café".encode("cp1252")}, "line 2: the file is not UTF-8"),
        ({"a.txt": "a bird".encode("utf-16-le")}, "not UTF-8"),
        ({"metadata.csv": "file_name,text,Text\n"}, "the same name"),
        ({"metadata.jsonl": '\n{"file_name": "a.png",}'}, "line 2, column"),
        ({"metadata.csv": ROWS, "a.txt": "something else"}, "different captions"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_named(write, files, expected):
    with pytest.raises(registry.ZooError, match=expected):
        captioned(write, files)


def test_a_column_can_be_named_and_captions_are_part_of_the_fingerprint(write):
    named = captioned(write, {"metadata.csv": ROWS.replace("text", "words")}, column="words")
    assert named.fingerprint == captioned(write, {"metadata.csv": ROWS}).fingerprint
    assert named.fingerprint != captioned(write, {"metadata.csv": ROWS.replace("red", "blue")}).fingerprint


@pytest.mark.parametrize("texts", ["text", "text_c10"])
def test_cub_draws_a_caption_with_its_own_embedding(texts):
    split = CUB(root=write_birds(texts=texts), size=16, embeddings=True).split("train")
    batch = split.batch(np.full(40, 3), Draws(0, 1, 40))
    assert set(zip(batch["caption"], batch["embedding"][:, 0].tolist(), strict=True)) == {
        ("first of 3", 3),
        ("second of 3", 3.5),
    }
    assert (split.classes, batch["label"][0]) == (("001.Kind_1", "002.Kind_2"), 1)
    assert len(set(split.texts(np.arange(8))["caption"])) == 8


def test_cub_crops_about_the_box_centrally_or_at_random():
    split = CUB(root=write_birds(), size=64).split("test")
    white = split.batch(np.arange(1))["image"][0, 0] > 0
    # 60 pixels about the box become 76, so 40×20 becomes 51×25.
    assert (white.sum(1).max().item(), white.sum(0).max().item()) == pytest.approx((51, 25), abs=1)
    assert white.nonzero().float().mean(0).tolist() == pytest.approx([31.5, 31.5], abs=0.6)
    tops = (split.batch(np.zeros(200, int), Draws(0, 1, 200))["image"][:, 0, :, 32] > 0).int().argmax(1)
    assert len(tops.unique()) == 76 - 64 + 1
    assert around_box(Image.new("RGB", (100, 40)), (30, 10, 40, 20), 20).size == (30, 20)


def test_cub_lists_as_windows_saves_them(write):
    clean = CUB(root=write_birds()).birds("train")
    for file in Path("birds").rglob("*.txt"):
        write(file, "\ufeff" + file.read_text().replace("\n", " \r\n\r\n").replace(" ", "\t").replace("/", "\\"))
    assert CUB(root=Path("birds")).birds("train") == clean


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (" ", ",", 'bounding_boxes.txt: "1,30.0.*with spaces between'),
        ("4 30", "1 31", "the id 1 has two different lines"),
        ("4 30", "4 300", "bird_1.jpg.*lies outside"),
    ],
)
def test_a_wrong_cub_box_is_named(old, new, expected):
    boxes = write_birds() / "CUB_200_2011/bounding_boxes.txt"
    boxes.write_text(boxes.read_text().replace(old, new))
    with pytest.raises(registry.ZooError, match=expected):
        CUB(root=Path("birds")).split("train")


def test_a_cub_pickle_cannot_run_code():
    (write_birds() / "train/filenames.pickle").write_bytes(pickle.dumps(os.getcwd))
    with pytest.raises(registry.ZooError, match="filenames.pickle.*not data"):
        CUB(root=Path("birds")).split("train")


def test_the_real_birds_have_disjoint_species(real_data):
    data = CUB(root=real_data("cub_birds/birds_subset.zip"), size=16)
    train, test = data.split("train"), data.split("test")
    assert (len(train), len(train.classes), len(test), len(test.classes)) == (923, 16, 625, 11)
    assert not set(train.classes) & set(test.classes)
    assert {len(captions) for captions in train.captions} == {10}


def test_the_original_metadata_is_read_whole(real_data):
    data = CUB(root=real_data("cub_birds/birds_full_metadata.tar.gz"))
    train, test = data.birds("train"), data.birds("test")
    assert (len(train), len(test)) == (8855, 2933)
    assert [len({bird.species for bird in birds}) for birds in (train, test, train + test)] == [150, 50, 200]
    with pytest.raises(registry.ZooError, match="has no CUB_200_2011/images"):
        data.split("test")
