"""A few examples in the layout of each data set that reads files. Each writer returns its folder."""

from pathlib import Path

import numpy as np

from zoo.datasets import Gaits, Shapes
from zoo.motion.features import to_joints
from zoo.motion.skeletons import SKELETONS
from zoo.reports.pictures import to_picture


def write_photos(name="photos"):
    folder, batch = _made(name), Shapes(size=16, count=100).split("train").batch(np.arange(40))
    for number, (image, caption) in enumerate(zip(batch["image"], batch["caption"], strict=True)):
        to_picture(image).save(folder / f"{number}.png")
        (folder / f"{number}.txt").write_text(caption)
    return folder


def write_digits(name="digits"):
    folder, pixels = _made(name), np.random.default_rng(0).bytes(5 * 28 * 28)
    for split in ("train", "t10k"):
        (folder / f"{split}-images-idx3-ubyte").write_bytes(np.array([0x803, 5, 28, 28], ">i4").tobytes() + pixels)
        (folder / f"{split}-labels-idx1-ubyte").write_bytes(np.array([0x801, 5], ">i4").tobytes() + bytes(range(5)))
    return folder


def write_cifar(name="cifar"):
    folder = _made(name)
    for label, file in enumerate([*(f"data_batch_{k}" for k in range(1, 6)), "test_batch"]):
        (folder / f"{file}.bin").write_bytes(bytes([label]) + np.random.default_rng(label).bytes(3072))
    return folder


def write_motions(name="motions"):
    """Joint arrays with a caption beside each."""
    folder = _made(name)
    for number, (features, caption) in enumerate(_gaits()):
        np.save(folder / f"{number}.npy", to_joints(features, SKELETONS["humanml3d"]).numpy())
        (folder / f"{number}.txt").write_text(caption)
    return folder


def write_benchmark(name="HumanML3D", width=263):
    folder, gaits = _made(name), _gaits()
    for number, (features, caption) in enumerate(gaits):
        np.save(_made(folder / "new_joint_vecs") / f"{number}.npy", features[:, :width].numpy())
        (_made(folder / "texts") / f"{number}.txt").write_text(f"{caption}#a/DET person/NOUN#0.0#0.0\n")
    for split, numbers in {"train": range(8), "test": range(8, len(gaits))}.items():
        (folder / f"{split}.txt").write_text("\n".join(map(str, numbers)))
    return folder


def _gaits():
    split = Gaits(count=12).split("train")
    return [(split.clip(number), split.captions[number][0]) for number in range(len(split))]


def _made(name):
    Path(name).mkdir(parents=True, exist_ok=True)
    return Path(name).resolve()
