from pathlib import Path

import numpy as np
import pytest
import torch

from tests.motion.bodies import walk
from zoo.datasets.motion_folder import MotionFolder

SWAPPED = [0, 2, 1, 3, 5, 4, 6, 8, 7, 9, 11, 10, 12, 14, 13, 15, 17, 16, 19, 18, 21, 20]


def take(name, number, change=lambda joints: joints):
    path = Path("takes", name)
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path.with_suffix(".npy"), change(walk(24, speed=number / 10).numpy()))
    path.with_suffix(".txt").write_text(str(number))


def mirrored(joints):
    return joints[:, SWAPPED] * [-1, 1, 1]


def numbers(split, **options):
    return sorted(int(captions[0]) for captions in MotionFolder(root=Path("takes"), **options).split(split).captions)


@pytest.mark.parametrize("names", [("training_set", "eval", "dev"), ("a/Train", "a/testing", "b/val")])
def test_split_folders_go_by_any_usual_name(names):
    for number, name in enumerate(names):
        take(f"{name}/take", number)
    assert (numbers("train"), numbers("test")) == ([0], [1])


def test_split_lists_go_by_any_usual_name(write):
    for number, name in enumerate("abc"):
        take(name, number)
    for name, text in {"train_list": "a\nc", "testing_list": "b", "val_list": "c", "train_val": "a\nc"}.items():
        write(f"takes/{name}.txt", text)
    assert (numbers("train"), numbers("test")) == ([0], [1])


def test_copies_and_mirrors_join_their_take_at_any_frame_rate():
    for number in range(20):
        take(f"{number:03d}", number)
    held = numbers("test")
    for number in range(20):
        take(f"other-{99 - number}", number, lambda joints: mirrored(joints) + np.array([1, 0, 2]))
        take(f"M{number:03d}", number, lambda joints: mirrored(joints) * [1.02, 1, 1])
    assert len(held) == 2
    assert numbers("test") == numbers("test", fps=30, source_fps=20) == sorted(held * 3)
    assert numbers("train") == sorted([*set(range(20)) - set(held)] * 3)


def test_statistics_leave_the_held_out_takes_out():
    for number in range(10):
        take(str(number), number)
    train = MotionFolder(root=Path("takes")).split("train")
    assert len(train) == 9
    torch.testing.assert_close(train.statistics()[0], torch.cat([train.clip(k) for k in range(9)]).mean(0))


def test_a_column_of_the_captions_gives_the_splits(write):
    for number, name in enumerate("abc"):
        take(name, number)
        Path(f"takes/{name}.txt").unlink()
    write("takes/captions.csv", "file,text,split\na,0,train\nb,1,test\nc,2,training\n")
    assert (numbers("train"), numbers("test")) == ([0, 2], [1])
