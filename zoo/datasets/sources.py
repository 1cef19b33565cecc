"""Gets data onto the disk as a folder: downloads, archives and listings."""

import hashlib
import os
import pickle
import tarfile
import unicodedata
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from zoo.core.errors import ZooError, suggest
from zoo.core.files import atomic, cache_folder
from zoo.core.progress import note
from zoo.core.reading import reading

DATA_FIX = "Download it some other way, and give its folder with --data PATH."


def download(name: str, base_url: str, checksums: Mapping[str, str], fix: str = DATA_FIX) -> Path:
    """Downloads files into the cache unless they are there, checks them, and returns their folder."""
    import pooch

    folder = cache_folder("downloads") / name
    pooch.get_logger().setLevel("WARNING")
    for file, checksum in checksums.items():
        try:
            pooch.retrieve(base_url + file, checksum, file, folder, progressbar=True)
        except (OSError, ValueError) as error:
            raise ZooError(f"{base_url + file} could not be downloaded: {error}\n{fix}") from error
    return folder


def as_folder(root: Path) -> Path:
    """`root` if it is a folder; if it is a tar or zip archive, its content, unpacked once into the cache."""
    if root.is_dir():
        return root
    if not root.exists():
        beside = [path.name for path in root.parent.glob("[!.]*")]
        advice = suggest(root.name, beside) if beside else ""
        advice = advice if advice.startswith("Did") else "Give a folder or an archive with --data PATH."
        raise ZooError(f"{root} does not exist. {advice}")
    folder = cache_folder("unpacked") / stamp([root])
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            _unpack(root, folder)
    return folder


def _unpack(archive: Path, folder: Path) -> None:
    with reading(archive):
        is_tar, is_zip = tarfile.is_tarfile(archive), zipfile.is_zipfile(archive)
    if not is_tar and not is_zip:
        raise ZooError(f"{archive} is neither a folder nor a whole tar or zip archive. Give one of those.")
    note(f"Unpacking {archive} into {folder}")
    with reading(archive), atomic(folder) as draft:
        draft.mkdir()
        if is_tar:
            with tarfile.open(archive) as tar:
                tar.extractall(draft, filter="data")
        else:
            with zipfile.ZipFile(archive) as zipped:
                zipped.extractall(draft)


def list_files(folder: Path) -> list[Path]:
    """Every file below a folder, in the same order on any system, without hidden files, macOS's extras or runs."""

    def refuse(error: OSError) -> None:
        raise ZooError(f"{error.filename} cannot be listed: {error.strerror}.")

    files = []
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        here = Path(parent)
        if here != folder and {"run.json", "spec.json"} <= set(names):  # a run's previews are not data
            folders.clear()
            continue
        above = {here.resolve(), *here.resolve().parents}  # a link back to one of these would never end
        folders[:] = [name for name in folders if _is_visible(name) and (here / name).resolve() not in above]
        files += [here / name for name in names if _is_visible(name)]
    return sorted(files, key=lambda file: composed(file.as_posix()))


def composed(name: str) -> str:
    """A file name with accents as one character each, however the file system stores them."""
    return unicodedata.normalize("NFC", name)


def stamp(files: Sequence[Path]) -> str:
    """A cache key that changes when any of the files is moved or modified."""
    digest = hashlib.sha256()
    for file in files:
        with reading(file):
            status = file.stat()
        digest.update(os.fsencode(f"{file.absolute()}|{status.st_size}|{status.st_mtime_ns}\n"))
    return digest.hexdigest()[:32]


def unpickle(path: Path) -> Any:
    """Reads a Python 2 or 3 pickle of plain values and NumPy arrays. One that would run code is refused."""
    with reading(path), path.open("rb") as file:
        return _Unpickler(file, encoding="latin1").load()


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy.core.", "numpy._core.")
        allowed = {
            "numpy": (np.ndarray.__name__, np.dtype.__name__),
            "numpy._core.multiarray": ("_reconstruct", "scalar"),
            "numpy._core.numeric": ("_frombuffer",),
            "_codecs": ("encode",),
        }
        if name not in allowed.get(module, ()):
            raise pickle.UnpicklingError(f"it asks for {module}.{name}, which is not data")
        return super().find_class(module, name)


def _is_visible(name: str) -> bool:
    return not name.startswith(".") and name != "__MACOSX"
