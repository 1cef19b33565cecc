"""Which folder a study gets: its own again, even once its file is edited, moved or renamed, and never another's."""

import os
from pathlib import Path

from zoo.core.errors import ZooError
from zoo.studies.folder import StudyFolder
from zoo.studies.manifest import Manifest

RUNS = Path("runs")


def claim(manifest: Manifest, file: Path | None, out: Path | None) -> StudyFolder:
    """Chooses the folder, and enters in the manifest whose it is. Writes nothing."""
    folder = _chosen(StudyFolder(out), manifest, file) if out else _usual(manifest, file)
    owner = (folder.is_study and _file_of(folder, folder.read())) or file  # a copy does not displace its original
    manifest.file = Path(os.path.relpath(owner, folder.path.resolve())).as_posix() if owner else None
    return folder


def _chosen(folder: StudyFolder, manifest: Manifest, file: Path | None) -> StudyFolder:
    folder.check_usable()
    if not folder.is_study:
        return folder
    held = folder.read()
    owner = _file_of(folder, held)
    if _is_same(folder, manifest, file) or (owner is None and held.name == manifest.name):
        return folder
    whose = f" of {owner}" if owner else ""
    mine = file or f'"{manifest.name}"'
    raise ZooError(f'{folder.path} holds the study "{held.name}"{whose}, not {mine}. Choose another --out.')


def _usual(manifest: Manifest, file: Path | None) -> StudyFolder:
    """runs/study-NAME or, where another study has that, a name with the file's folders in it."""
    usual_first = sorted(RUNS.glob("study-*"), key=lambda path: path.name != f"study-{manifest.name}")
    for folder in map(StudyFolder, usual_first):
        if folder.is_study and _is_same(folder, manifest, file):
            return folder
    above = file.parent.parts[1:] if file else ()
    names = ["-".join(["study", *above[len(above) - count :], manifest.name]) for count in range(len(above) + 1)]
    folders = [StudyFolder(RUNS / name) for name in names]
    return _chosen(next((folder for folder in folders if not folder.is_study), folders[0]), manifest, file)


def _is_same(folder: StudyFolder, manifest: Manifest, file: Path | None) -> bool:
    try:
        held = folder.read()
    except ZooError:
        return False
    if owner := _file_of(folder, held):
        return owner == file or (held.name, held.design) == (manifest.name, manifest.design)
    if file is None:
        return held.name == manifest.name and held.file is None
    # Its file has gone, or was never recorded, so only what it compares can tell.
    if held.name != manifest.name:
        return held.file is not None and held.design == manifest.design
    theirs, mine = (dict(list(each.variants.items())[1:]) for each in (held, manifest))
    changes = [variant.changes for variant in theirs.values()]
    return not (theirs and mine) or any(name in theirs or each.changes in changes for name, each in mine.items())


def _file_of(folder: StudyFolder, held: Manifest) -> Path | None:
    """The file of the study in a folder, if it is still where it was."""
    file = (folder.path.resolve() / (held.file or "")).resolve()
    return file if file.is_file() else None
