"""Each file of a folder is read at its own rate."""

from types import SimpleNamespace

import pytest
from torch.testing import assert_close

from tests.motion.bodies import mixamo, walk
from tests.motion.test_motion_sets import contents, data  # noqa: F401
from zoo.cli.motions import MotionWriter
from zoo.core.errors import ZooError
from zoo.core.specs.resolving import resolve
from zoo.datasets.gaits import Gaits
from zoo.datasets.motion_folder import MotionFolder
from zoo.motion.clips import Clips
from zoo.motion.features import to_features
from zoo.motion.skeletons import HUMANML3D

# ruff: noqa: F811

TAKE = {"take.bvh": mixamo(fps=30, frames=61), "take.txt": "a sway"}


def test_source_fps_is_for_the_arrays_of_a_mixed_folder(data):
    split = data(TAKE | {"a.npy": walk(61, 60), "a.txt": "a walk"}, source_fps=60, holdout=0).split("train")
    assert contents(split) == {"a": (20, "a walk"), "take": (40, "a sway")}


def test_source_fps_that_only_contradicts_bvh_files_is_refused(data):
    dataset = data(TAKE, source_fps=60)
    with pytest.raises(ZooError, match="Frame Time"):
        dataset.split("train")
    assert contents(dataset.formerly().split("train")) == {"take": (20, "a sway")}


@pytest.mark.parametrize("fps", [20, 60])
def test_what_sample_writes_opens_as_data(data, tmp_path, fps):
    system = SimpleNamespace(skeleton=HUMANML3D, fps=20, clips=lambda joints, _: Clips([joints[0][:2]], HUMANML3D, 20))
    motions = [walk(21), walk(31, speed=0.4)]
    MotionWriter(system, fps, None, None).write(motions, ["one", "two"], tmp_path / "data", as_json=False)
    split = data({}, holdout=0).split("train")
    assert contents(split) == {"00000": (20, "one"), "00001": (30, "two")}
    assert_close(split.clip(1)[:, :4], to_features(motions[1], HUMANML3D)[:, :4], atol=2e-3, rtol=0)


def test_feet_lift_as_often_at_any_rate(data):
    def contact(fps):
        dataset = data({"a.npy": walk(121, 120), "a.txt": "a walk"}, source_fps=120, fps=fps)
        return float(dataset.split("train").clip(0)[:, -4:].mean())

    assert contact(120) == pytest.approx(contact(20), abs=0.06)
    assert contact(120) < 0.8


@pytest.mark.parametrize(
    ("source_fps", "fps", "is_same"), [(20, 20, True), (10, 20, True), (60, 20, False), (30, 30, False)]
)
def test_the_fingerprint_changes_with_the_features(data, source_fps, fps, is_same):
    dataset = data({"a.npy": walk(61, source_fps), "a.txt": "a walk"}, source_fps=source_fps, fps=fps, holdout=0)
    now, before = dataset.split("train"), dataset.formerly().split("train")
    assert (now.fingerprint == before.fingerprint) == now.clip(0).equal(before.clip(0)) == is_same


def test_gaits_at_another_rate_have_both_readings():
    dataset = Gaits(fps=60, count=1)
    now, before, joints = dataset.split("train"), dataset.formerly().split("train"), dataset.joints("train", 0)
    assert now.fingerprint != before.fingerprint
    assert_close(now.clip(0), to_features(joints, HUMANML3D, 60))
    assert_close(before.clip(0), to_features(joints, HUMANML3D))


def test_a_run_keeps_the_table_as_it_first_read_it(data):
    dataset = data({"a.npy": walk(101), "captions.csv": "file,onset,offset,text\na,0,2,a\ufffd\ufffdwalk"}, holdout=0)
    assert contents(dataset.split("train")) == {"a@0-2": (39, "a walk")}
    assert contents(dataset.formerly().split("train")) == {"a": (100, "a walk")}


@pytest.mark.parametrize(
    ("spec", "overrides", "fps"),
    [
        ("specs/m2dm_small.json", {}, 20),
        ("specs/m2dm_small.json", {"data.skeleton": "kit_ml"}, 12.5),
        ("specs/quick/m2dm.json", {"data.skeleton": "kit_ml"}, 12.5),
        ("specs/m2dm_kit.json", {}, 12.5),
        ("specs/m2dm_kit.json", {"data.fps": 30}, 30),
        ({"extends": "specs/quick/m2dm.json", "data": {"fps": 30}}, {}, 30),
    ],
)
def test_a_folder_has_its_skeleton_s_rate_unless_one_is_written(spec, overrides, fps):
    resolved = resolve(spec, overrides, "motion_folder:takes").spec
    assert resolved.data.fps == resolved.stages["tokenizer"].system.fps == fps
    assert MotionFolder(skeleton="kit_ml").fps == 12.5
