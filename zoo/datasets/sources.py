"""Gets data onto the disk as a folder: downloads, archives and listings."""

import hashlib
import os
import re
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path

from filelock import FileLock

from zoo.core.errors import ZooError, listed, suggest
from zoo.core.runtime.files import cache_folder
from zoo.core.runtime.progress import note
from zoo.datasets.archives import unpack

DATA_FIX = "Download it some other way, and give its folder with --data PATH."
OUTPUT_MARK = ".zoo-output"
SHARED_MARK = ".zoo-output-files"
OUTPUT_NAME = re.compile(r"(\d{5,}(-.*)?|frame-\d{3,}|grid|trajectory|interpolation|motions)\.(png|gif|bvh|npy|txt)")
# HEIC is listed so that it is reported as unreadable, instead of being passed over.
IMAGE_SUFFIXES = {
    *(".avif", ".bmp", ".gif", ".heic", ".heif", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg"),
    *(".pgm", ".png", ".ppm", ".tga", ".tif", ".tiff", ".webp"),
}
DATA_SUFFIXES = {*IMAGE_SUFFIXES, ".bvh", ".npy"}
CLUTTER = ("__MACOSX", "@eaDir", "$RECYCLE.BIN")  # of macOS, Synology and Windows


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
            unpack(root, folder)
    return folder


def list_files(folder: Path) -> list[Path]:
    """Every file below a folder, in the same order on any system, without hidden files, clutter or runs.

    The results that `mark_output` marked are left out too, unless there is nothing else.
    """

    def refuse(error: OSError) -> None:
        raise ZooError(f"{error.filename} cannot be listed: {error.strerror}.")

    files, outputs, results = [], [], []
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        here = Path(parent)
        if here != folder and (OUTPUT_MARK in names or {"run.json", "spec.json"} <= set(names)):
            if OUTPUT_MARK in names:
                outputs.append(here)
            folders.clear()
            continue
        above = {here.resolve(), *here.resolve().parents}  # a link back to one of these would never end
        folders[:] = [name for name in folders if _is_visible(name) and (here / name).resolve() not in above]
        written = set(filter(OUTPUT_NAME.fullmatch, names)) if SHARED_MARK in names else set()
        files += [here / name for name in names if _is_visible(name) and name not in written]
        results += [here / name for name in written]
    if results and not any(file.suffix.lower() in DATA_SUFFIXES for file in files):
        files += results
    elif not files:
        files = [file for output in outputs for file in list_files(output)]
    elif passed := sorted({*outputs, *(file.parent for file in results)}):
        note(f"Passing over what zoo wrote. Delete {OUTPUT_MARK}* in a folder to read it:{listed(passed, 5)}")
    return sorted(files, key=lambda file: composed(file.as_posix()))


def mark_output(folder: Path) -> Path:
    """Makes a folder for results, which will not count as part of any data that it lies in.

    In one that already has content, the mark covers only the files that are named as results are.
    """
    folder.mkdir(parents=True, exist_ok=True)
    is_shared = any(_is_visible(entry.name) for entry in folder.iterdir())
    if not (folder / OUTPUT_MARK).exists():
        (folder / (SHARED_MARK if is_shared else OUTPUT_MARK)).touch()
    return folder


def composed(name: str) -> str:
    """A file name with accents as one character each, however the file system stores them."""
    return unicodedata.normalize("NFC", name)


def stamp(files: Sequence[Path]) -> str:
    """A cache key that changes when any of the files is moved or modified."""
    digest, here = hashlib.sha256(), os.fspath(Path.cwd())
    for file in files:
        try:
            status = file.stat()
        except OSError as error:
            raise ZooError(f"{file} cannot be read: {error.strerror}.") from error
        path = os.path.join(here, file)  # noqa: PTH118  (many times faster than Path.absolute)
        digest.update(os.fsencode(f"{path}|{status.st_size}|{status.st_mtime_ns}\n"))
    return digest.hexdigest()[:32]


def _is_visible(name: str) -> bool:
    return not name.startswith(".") and name not in CLUTTER
