import gzip
import io
import os
import shutil
import tarfile
import zipfile
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

import registry
from zoo.core.runtime.reading import read_tensors
from zoo.datasets.sources import as_folder, list_files


def tarred(*names, **attributes):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        for name in names:
            member = tarfile.TarInfo(name)
            for key, value in ({"size": 4} | attributes).items():
                setattr(member, key, value)
            archive.addfile(member, io.BytesIO(b"data"))
    return buffer.getvalue()


def zipped(*names):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name in names:
            archive.writestr(name, "data")
    return buffer.getvalue()


def changed(content, place, byte):
    return content[:place] + bytes([byte]) + content[place:][1:]


@pytest.mark.parametrize(
    "content",
    [
        tarred("été/a", mode=0o400),
        gzip.compress(tarred("été/a")),
        zipped("été/a"),
        zipped("été\\", "été\\a"),
        zipped("12t34/a").replace(b"12t34", "été".encode()),
        zipped("../../été/a"),
    ],
    ids=["tar", "gzip", "zip", "PowerShell", "macOS", "climbing"],
)
def test_names_survive_and_stay_inside(write, content):
    folder = as_folder(write("archive", content))
    assert list_files(folder) == [folder / "été/a"]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (tarred("../../../escaped"), "outside the destination"),
        (tarred("link", type=tarfile.SYMTYPE, linkname=".", size=0), "symbolic link"),
        (tarred("a", "b")[:1100], "cut short or damaged after 1 entries"),
        (changed(tarred("a", "b"), 1030, 1), "cut short or damaged after 1 entries"),
        (gzip.compress(tarred("a"), 0, mtime=0).replace(b"data", b"date"), "CRC"),
        (zipped("a").replace(b"data", b"date"), "CRC"),
        (zipped("a")[:-30], "nor a whole tar or zip"),
        (zipped("caf_").replace(b"caf_", "café".encode("cp437")), "not UTF-8. Unpack it yourself"),
        (changed(zipped("a"), zipped("a").index(b"PK\1\2") + 8, 1), "password"),
    ],
    ids=range(9),
)
def test_a_bad_archive_is_named_and_leaves_nothing(write, content, expected):
    with pytest.raises(registry.ZooError, match=expected):
        as_folder(write("archive", content))
    assert {path.suffix for path in Path(os.environ["ZOO_CACHE"]).rglob("*") if path.is_file()} <= {".lock"}


@pytest.mark.parametrize("pack", [tarred, zipped])
def test_an_archive_larger_than_the_disk_is_refused(write, monkeypatch, pack):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=3))
    with pytest.raises(registry.ZooError, match="needs 4 more bytes"):
        as_folder(write("archive", pack("a")))


@pytest.mark.parametrize("value", [os.getcwd, {"nested": torch.zeros(1)}, 3])
def test_a_torch_file_may_hold_only_tensors(value):
    torch.save({"weight": value}, "model.pt")
    with pytest.raises(registry.ZooError, match="holds more than tensors"):
        read_tensors(Path("model.pt"))
