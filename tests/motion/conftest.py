import zipfile

import pytest


def unzipped(archive, tmp_path_factory, wanted):
    folder = tmp_path_factory.mktemp("real")
    with zipfile.ZipFile(archive) as zipped:
        zipped.extractall(folder, [name for name in zipped.namelist() if wanted(name)])
    return folder


@pytest.fixture(scope="session")
def samples(real_data, tmp_path_factory):
    """Three real HumanML3D clips, with the full set's lists and statistics."""
    return unzipped(real_data("humanml3d_kit_samples/samples.zip"), tmp_path_factory, lambda name: "KIT" not in name)


@pytest.fixture(scope="session")
def cmu(real_data, tmp_path_factory):
    """Four raw CMU takes, and the index's descriptions."""
    names = ("07_12.bvh", "08_10.bvh", "49_05.bvh", "49_07.bvh", "descriptions.tsv")
    return unzipped(real_data("cmu_mocap/cmu_raw.zip"), tmp_path_factory, lambda name: name.endswith(names)) / "cmu_raw"
