import gzip
import hashlib
import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import registry
from zoo.datasets import CIFAR10, MNIST, FashionMNIST
from zoo.datasets.images import to_bytes
from zoo.datasets.pickles import unpickle

PIXELS = np.random.default_rng(0).integers(0, 256, (20, 3, 32, 32), dtype=np.uint8)
LABELS = np.arange(20) % 10


def everything(split):
    batch = split.batch(np.arange(len(split)))
    return to_bytes(batch["image"]).numpy(), batch["label"].numpy()


def idx(array):
    return bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.astype("u1").tobytes()


def write_cifar(write, release):
    for name, rows in {
        "data_batch_1": slice(0, 8),
        "data_batch_2": slice(8, 15),
        "test_batch": slice(15, 20),
    }.items():
        flat = PIXELS[rows].reshape(-1, 3072)
        if release == "binary":
            write(f"cifar/batches/{name}.bin", np.column_stack([LABELS[rows], flat]).astype("u1").tobytes())
        else:
            write(f"cifar/batches/{name}", pickle.dumps({"data": flat, "labels": LABELS[rows].tolist()}, 2))


def write_mnist(write, suffix=".gz"):
    for prefix, rows in {"train": slice(0, 15), "t10k": slice(15, 20)}.items():
        for name, array in {"images-idx3": PIXELS[rows, 0, :28, :28], "labels-idx1": LABELS[rows]}.items():
            write(f"mnist/{prefix}-{name}-ubyte{suffix}", gzip.compress(idx(array)) if suffix else idx(array))


@pytest.mark.parametrize("release", ["binary", "python"])
@pytest.mark.parametrize("packing", [None, "gztar", "zip"])
def test_cifar_reads_either_release_packed_or_not(write, release, packing):
    write_cifar(write, release)
    data = CIFAR10(root=Path(shutil.make_archive("packed", packing, "cifar") if packing else "cifar"))
    for split, rows in {"train": slice(0, 15), "test": slice(15, 20)}.items():
        np.testing.assert_equal(everything(data.split(split)), (PIXELS[rows], LABELS[rows]))


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_arrays_unpickle_under_every_protocol(write, protocol):
    stored = [PIXELS[:2].T, LABELS.astype(">i4"), np.float32(0.5), np.array(["é", "b"])]
    np.testing.assert_equal(unpickle(write("a.pickle", pickle.dumps(stored, protocol))), stored)


def test_cifar_counts_a_batch_once_beside_its_twin_in_the_other_release(write):
    write_cifar(write, "binary")
    write_cifar(write, "python")
    assert len(CIFAR10(root=Path("cifar")).split("train")) == 15


@pytest.mark.parametrize(("suffix", "root"), [("", "mnist"), (".gz", "."), (".gz", "mnist/train-images-idx3-ubyte.gz")])
def test_mnist_reads_its_files_gzipped_or_not(write, suffix, root):
    write_mnist(write, suffix)
    np.testing.assert_equal(everything(MNIST(root=Path(root)).split("test")), (PIXELS[15:, :1, :28, :28], LABELS[15:]))


def test_two_sets_of_idx_files_are_ambiguous(write):
    write_mnist(write)
    shutil.copytree("mnist", "fashion")
    with pytest.raises(registry.ZooError, match="fashion and mnist. Give one"):
        MNIST(root=Path()).split("train")


@pytest.mark.parametrize(
    ("kind", "name", "content", "expected"),
    [
        (CIFAR10, "data_batch_1.bin", bytes(3000), "whole number of 3073-byte records"),
        (CIFAR10, "data_batch_1.bin", bytes([10] * 3073), "labels do not fit"),
        (CIFAR10, "data_batch_1", pickle.dumps(os.getcwd), "getcwd, which is not data"),
        (CIFAR10, "data_batch_1", pickle.dumps(np.array([None])), "array of object, which is not data"),
        (CIFAR10, "data_batch_1", b"cnumpy\nndarray\n(I1\ntR.", "holds more than data"),
        (CIFAR10, "data_batch_1", pickle.dumps(7), 'lacks "data"'),
        (CIFAR10, "readme.txt", b"", "has no data_batch_1"),
        (MNIST, "train-images-idx3-ubyte", idx(PIXELS[:, 0])[:-1], "header announces"),
        (MNIST, "train-images-idx3-ubyte.gz", gzip.compress(idx(PIXELS[:, 0]))[:-20], "cannot be read"),
        (MNIST, "train-images-idx3-ubyte", b"<html>", "not an IDX file"),
    ],
    ids=range(10),
)
def test_a_damaged_file_is_named(write, kind, name, content, expected):
    with pytest.raises(registry.ZooError, match=expected):
        kind(root=write(f"data/{name}", content).parent).split("train")


@pytest.mark.parametrize("kind", [CIFAR10, MNIST, FashionMNIST])
def test_a_download_is_checked_and_made_once(write, server, monkeypatch, kind):
    write_mnist(write)
    write_cifar(write, "python")
    shutil.make_archive("mnist/cifar-10-python", "gztar", "cifar")
    url, requests = server
    monkeypatch.setattr(kind, "URL", f"{url}mnist/")
    with pytest.raises(registry.ZooError, match="does not match the known hash"):
        kind().split("train")
    assert not [path for path in Path(os.environ["ZOO_CACHE"]).rglob("*") if path.is_file()]

    sums = {name: "md5:" + hashlib.md5(Path("mnist", name).read_bytes()).hexdigest() for name in kind.CHECKSUMS}
    monkeypatch.setattr(kind, "CHECKSUMS", sums)
    requests.clear()
    assert (len(kind().split("train")), len(kind().split("test"))) == (15, 5)
    assert len(requests) == len(sums)


def test_a_failed_download_says_how_to_supply_the_data(server, monkeypatch):
    monkeypatch.setattr(MNIST, "URL", server[0])
    with pytest.raises(registry.ZooError, match="(?s)404.*--data PATH"):
        MNIST().split("train")


def test_the_checksums_are_those_that_torchvision_publishes():
    from torchvision import datasets

    assert {datasets.CIFAR10.filename: f"md5:{datasets.CIFAR10.tgz_md5}"} == CIFAR10.CHECKSUMS
    for ours, theirs in [(MNIST, datasets.MNIST), (FashionMNIST, datasets.FashionMNIST)]:
        assert {name: f"md5:{checksum}" for name, checksum in theirs.resources} == ours.CHECKSUMS
        assert ours.URL in theirs.mirrors


def test_the_real_cifar_subset_holds_out_a_disjoint_test_split(real_data):
    data = CIFAR10(root=real_data("cifar10/cifar-10-binary-4k.tar.gz"))
    (train, labels), (test, _) = everything(data.split("train")), everything(data.split("test"))
    assert (len(train), len(test)) == (3597, 403)
    assert not {image.tobytes() for image in train} & {image.tobytes() for image in test}
    red, _, blue = train[labels == data.split("train").classes.index("ship")].mean((0, 2, 3))
    assert blue > red + 10


def test_the_real_fashion_subset(real_data):
    data = FashionMNIST(root=real_data("fashion_mnist"), size=32, channels=3)
    assert (len(data.split("train")), len(data.split("test"))) == (20_000, 10_000)
    batch = data.split("test").batch(np.arange(3))
    assert [data.split("test").classes[label] for label in batch["label"]] == [
        "ankle-boot",
        "pullover",
        "trouser",
    ]
    assert batch["image"].shape == (3, 3, 32, 32)
    assert torch.equal(batch["image"][:, 0], batch["image"][:, 2])
