"""What the commands write is data when it is asked for, and never by accident."""

from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import registry
from tests.datasets.photos import save_photos
from tests.support import TINY_M2DM, tiny
from zoo.datasets import ImageFolder
from zoo.systems.image_system import ImageSystem

TINY_OGAN = tiny("ogan")
BRIEF = {"train.steps": 1}


def training_split(root):
    return ImageFolder(root=Path(root), size=8, holdout=0).split("train")


def test_samples_written_among_the_data_stay_out_of_it(zoo, write):
    registry.train(TINY_OGAN, "run", BRIEF)
    save_photos("photos/cat", range(3), "{:05d}.jpg")
    save_photos("photos/dog", range(3, 6), "{:05d}.png")
    before = {root: training_split(root).fingerprint for root in ("photos", "photos/cat")}
    write("results/notes.md", "first try")
    for out in ("photos", "photos/cat", "results"):
        zoo("sample", "run", "-n", 2, "--out", out)
    assert {root: training_split(root).fingerprint for root in before} == before
    assert len(training_split("results")) == 2


def test_motions_without_captions_train_whatever_reads_none(zoo):
    registry.train(TINY_M2DM, "run", BRIEF)
    zoo("sample", "run", "-n", 3, "--frames", 24, "--out", "drawn")
    tokenizer = registry.resolve(TINY_M2DM, data="motion_folder:drawn").stages["tokenizer"]
    assert registry.train(tokenizer, "tokenizer", BRIEF).status == "finished"
    assert len(registry.create("dataset", {"type": "motion_folder", "root": "drawn"}).split("train")) == 3
    with pytest.raises(registry.ZooError, match="no captions"):
        registry.train(TINY_M2DM, "again", BRIEF, data="motion_folder:drawn")


def test_encoding_judges_the_bit_depth_by_all_the_files(zoo, monkeypatch):
    registry.train(TINY_OGAN, "run", BRIEF)
    Path("scans").mkdir()
    for number, value in enumerate([4095, 819]):
        Image.fromarray(np.full((8, 8), value, np.uint16)).save(f"scans/{number}.png")
    monkeypatch.setattr(ImageSystem, "chunks", lambda self, n: [range(k, k + 1) for k in range(n)])
    zoo("encode", "run", "scans", "--precision", "fp32")
    system = registry.load("run", precision="fp32")
    fifth = torch.full((1, system.channels, system.size, system.size), -0.6)
    np.testing.assert_allclose(np.load("codes.npz")["codes"][1:], system.encode(fifth).cpu(), atol=1e-4)
