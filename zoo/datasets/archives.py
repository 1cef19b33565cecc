"""Unpacks tar and zip archives from outside: whole or not at all, and nowhere but in their folder."""

import shutil
import tarfile
import zipfile
from pathlib import Path

from zoo.core.errors import ZooError
from zoo.core.runtime.files import atomic
from zoo.core.runtime.progress import note
from zoo.core.runtime.reading import reading

BY_HAND = "Unpack it yourself, and give the folder."


def unpack(archive: Path, folder: Path) -> None:
    with reading(archive):
        is_tar, is_zip = tarfile.is_tarfile(archive), zipfile.is_zipfile(archive)
    if not is_tar and not is_zip:
        raise ZooError(f"{archive} is neither a folder nor a whole tar or zip archive. Give one of those.")
    note(f"Unpacking {archive} into {folder}")
    with reading(archive), atomic(folder) as draft:
        draft.mkdir()
        (_untar if is_tar else _unzip)(archive, draft)


def _untar(archive: Path, folder: Path) -> None:
    def admitted(member: tarfile.TarInfo, path: str) -> tarfile.TarInfo | None:
        if member.issym():  # older Pythons' filter can be led astray by a chain of links
            raise ZooError(f'{archive} holds a symbolic link, "{member.name}". {BY_HAND}')
        _require_room(archive, folder, member.size)
        return tarfile.data_filter(member, path)

    with tarfile.open(archive) as tar:
        tar.extractall(folder, filter=admitted)
        # tarfile takes a broken header for the end. The true end is zeros, and reading it checks gzip's CRC too.
        if tar.fileobj.tell() < tar.offset + tarfile.BLOCKSIZE or any(tar.fileobj.read(tarfile.RECORDSIZE * 2)):
            raise ValueError(f"it is cut short or damaged after {len(tar.getmembers()):,} entries")


def _unzip(archive: Path, folder: Path) -> None:
    try:
        with zipfile.ZipFile(archive, metadata_encoding="utf-8") as zipped:  # as macOS writes, without saying so
            _require_room(archive, folder, sum(member.file_size for member in zipped.infolist()))
            for member in zipped.infolist():
                member.filename = member.filename.replace("\\", "/")  # as PowerShell writes
                zipped.extract(member, folder)
    except UnicodeDecodeError as error:
        raise ZooError(f"{archive} has file names that are not UTF-8. {BY_HAND}") from error
    except RuntimeError as error:
        raise ZooError(f"{archive} has a password, or a compression that Python lacks. {BY_HAND}") from error


def _require_room(archive: Path, folder: Path, size: int) -> None:
    if size > (free := shutil.disk_usage(folder).free):
        raise ZooError(f"{archive} needs {size:,} more bytes, and the cache has {free:,}. Set ZOO_CACHE elsewhere.")
