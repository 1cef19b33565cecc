import csv
import io
import zipfile
from dataclasses import replace

import bvhio
import numpy as np
import pybvh
import pytest
import torch
from torch.testing import assert_close

from tests.motion.bodies import as_kit, bones, mixamo, read_independently, walk
from zoo.core.errors import ZooError
from zoo.motion.bvh import read_take, write_take
from zoo.motion.exporting import write_bvh
from zoo.motion.features import placement
from zoo.motion.importing import read_motion
from zoo.motion.puppet import Style, perform
from zoo.motion.skeletons import HUMANML3D, KIT_ML

LIMB_BONES = [joint - 1 for joint in (4, 5, 7, 8, 10, 11, 18, 19, 20, 21)]


def close(one, other, metres=1e-4):
    assert_close(one, other, atol=metres, rtol=0, check_dtype=False)


def turns(path):
    """The degrees that each joint turns in each frame."""
    rotations = read_take(path).pose()[1]
    return (((rotations[1:] * rotations[:-1]).sum((2, 3)) - 1) / 2).clamp(-1, 1).acos().rad2deg()


@pytest.fixture
def plain(write):
    return read_motion(write("plain.bvh", mixamo()), HUMANML3D, 20)


def test_a_file_is_read_as_another_reader_reads_it(write):
    take = read_take(path := write("take.bvh", mixamo(frames=4, positions="all")))
    for name, positions in read_independently(path).items():
        close(take.pose()[0][:, [node.name for node in take.nodes].index(name)], positions, 1e-3)
    close(read_motion(path, HUMANML3D, 30)[:, 20], read_independently(path)["mixamorig:LeftHand"] / 100)


@pytest.mark.parametrize(
    "form",
    [
        *({"order": order} for order in ("XYZ", "XZY", "YXZ", "YZX", "ZYX")),
        *({"scale": scale} for scale in (0.01, 10, 1 / 2.54)),
        *({"positions": positions} for positions in ("all", "added")),
        *({"prefix": prefix} for prefix in ("", "mixamorig", "mixamorig9:", "My Hero:")),
        {"fps": 120, "frames": 121},
        {"fps": 24, "frames": 25},
        {"z_up": True},
        {"laid": True},
    ],
    ids=str,
)
def test_every_form_of_a_file_gives_the_same_joints(write, plain, form):
    close(read_motion(write("take.BVH", mixamo(**form)), HUMANML3D, 20), plain, 1e-3)


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "\ufeff" + text.replace("\n", " \r\n\r\n"),
        lambda text: text.replace("\n{", " {").replace(" ", "\t"),
        lambda text: text.replace("rotation", "ROTATION").replace("End Site", "End site Tip"),
        lambda text: text.replace("Frames: 31", "Frames: 30").rstrip(),
    ],
)
def test_every_way_of_saving_gives_the_same_joints(write, plain, change):
    assert torch.equal(read_motion(write("take.bvh", change(mixamo())), HUMANML3D, 20), plain)


def test_an_unknown_unit_is_scaled_to_an_adult_unless_it_is_given(write, plain):
    path = write("take.bvh", mixamo(scale=0.05))
    close(read_motion(path, HUMANML3D, 20), plain * 0.82 / 0.83)
    close(read_motion(path, HUMANML3D, 20, unit=0.2), plain)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: "", "line 1: this is not BVH"),
        (lambda text: text[:700], "damaged or cut short"),
        (lambda text: text.replace("}\nMOTION", "MOTION"), "damaged or cut short"),
        (lambda text: text[:-40], r"line \d+: a frame must be 75 numbers"),
        (lambda text: text[: text.index("\n", len(text) // 2)], "declares 31 frames but has 1"),
        (lambda text: text.replace("0.033333", "30"), "seconds between frames"),
        (lambda text: text.replace("0.033333", "0"), "seconds between frames"),
        (lambda text: text.replace("CHANNELS 6", "CHANNELS 5"), "line 2: this joint is damaged"),
        (lambda text: text.replace("MOTION", text[10:]), "second skeleton"),
        (lambda text: text.replace("LeftToeBase", "Toe"), 'the left_foot. Say which in "joint_map".*:Toe,'),
    ],
)
def test_a_damaged_file_is_named(write, change, message):
    with pytest.raises(ZooError, match=f"take.bvh.*{message}"):
        read_motion(write("take.bvh", change(mixamo())), HUMANML3D, 20)


def test_a_joint_map_fills_the_gaps_of_a_ready_one(write, plain):
    path = write("take.bvh", mixamo().replace("LeftToeBase", "L Toe"))
    close(read_motion(path, HUMANML3D, 20, joint_map={"left_foot": "L Toe"}), plain)
    with pytest.raises(ZooError, match='Did you mean "left_foot"'):
        read_motion(path, HUMANML3D, 20, joint_map={"leftfoot": "L Toe"})
    with pytest.raises(ZooError, match="the left_foot, neck"):
        read_motion(path, HUMANML3D, 20, joint_map="cmu")


def test_raw_cmu_takes_agree_with_another_conversion(cmu, real_data):
    """It lengthens the thorax and the forearms, so the legs and the lower back are compared."""
    with zipfile.ZipFile(real_data("cmu_mocap/cmu_joints.zip")) as converted:
        rows = csv.DictReader(io.StringIO(converted.read("cmu_joints/index.csv").decode()))
        ids = {row["source"]: row["id"] for row in rows}
        for path in (cmu / f"bvh/{name}.bvh" for name in ("08_10", "49_05", "49_07")):
            theirs = torch.tensor(np.load(converted.open(f"cmu_joints/new_joints/{ids[path.stem]}.npy")))
            ours, lower = read_motion(path, HUMANML3D, 120)[::6], [0, 1, 2, 3, 4, 5, 7, 8, 10, 11]
            distances = [torch.pdist(joints[:, lower].flatten(0, 1)) for joints in (ours, theirs)]
            close(*distances, 2e-3)


@pytest.mark.parametrize("skeleton", [HUMANML3D, KIT_ML], ids=lambda skeleton: skeleton.name)
def test_other_readers_find_the_joints_that_were_written(tmp_path, skeleton):
    joints = walk(12, 12.5, speed=0.3, spin=2)
    joints = joints if skeleton is HUMANML3D else as_kit(joints)
    write_bvh(path := tmp_path / "out.bvh", joints, skeleton, 12.5)
    read = read_independently(path)
    close(torch.stack([read[name] for name in skeleton.names], 1), joints)
    close(read_motion(path, skeleton, 12.5), joints)
    assert pybvh.read_bvh_file(path).frame_time == pytest.approx(0.08)


def test_a_real_clip_is_written_exactly(tmp_path, samples):
    joints = torch.tensor(np.load(samples / "HumanML3D/new_joints/012314.npy"))
    write_bvh(tmp_path / "out.bvh", joints, HUMANML3D, 20)
    close(read_motion(tmp_path / "out.bvh", HUMANML3D, 20), joints)


@pytest.mark.parametrize(
    "form", [{}, {"positions": "all"}, {"positions": "added"}, {"z_up": True, "scale": 0.01}, {"laid": True}], ids=str
)
def test_a_rig_is_kept_and_moves_as_the_motion_does(write, tmp_path, form):
    rig, joints = write("rig.bvh", mixamo(**form)), walk(20, speed=0.5, spin=0.5)
    write_bvh(path := tmp_path / "out.bvh", joints, HUMANML3D, 20, rig)

    def hierarchy(file):
        layout = bvhio.readAsBvh(str(file), loadKeyFrames=False).Root.layout()
        return [
            (joint.Name, depth, np.round([*joint.Offset, *joint.EndSite], 3).tolist()) for joint, _, depth in layout
        ]

    assert hierarchy(path) == hierarchy(rig)
    posed = read_motion(path, HUMANML3D, 20)
    assert torch.cosine_similarity(bones(posed), bones(joints), dim=-1)[:, LIMB_BONES].min() > 0.9999
    close(posed[:, 0, [0, 2]], joints[:, 0, [0, 2]] * 0.83 / 0.8)
    close(posed[..., 1].amin(1), torch.zeros(20), 0.01)


def test_a_take_put_back_on_its_own_rig_is_the_same_motion(cmu, tmp_path):
    cartwheel = cmu / "bvh/49_07.bvh"
    joints = read_motion(cartwheel, HUMANML3D, 120)[::6]
    write_bvh(path := tmp_path / "out.bvh", joints, HUMANML3D, 20, cartwheel)
    close(read_motion(path, HUMANML3D, 20), joints, 1e-3)
    close(read_independently(path)["RightHand"] * 0.0254 / 0.45, joints[:, 21], 1e-3)


@pytest.mark.parametrize("order", [None, "ZYX", "XYZ", "YXZ"])
def test_two_full_turns_show_no_flips_and_no_jumps_in_the_angles(write, tmp_path, order):
    joints = perform(Style(spin=1.6, lift=0.04, lean=0.05, swing=0.2, waving=1), 480, 60)
    write_bvh(path := tmp_path / "out.bvh", joints, HUMANML3D, 60, order and write("rig.bvh", mixamo(order)))
    values = read_take(path).values[:, 3:]
    assert values[:, :3].abs().max() > 700
    fastest_bone = torch.cosine_similarity(bones(joints)[1:], bones(joints)[:-1], dim=-1).min().acos().rad2deg()
    assert turns(path).max() < 1.5 * fastest_bone
    assert values.diff(dim=0).abs().max() < 2 * fastest_bone
    assert values[:, :3].diff(dim=0).abs().max() < 2  # the body turns 1.53° a frame


def test_an_arm_that_swings_right_round_does_not_flip(tmp_path):
    joints, angle = walk(1).repeat(121, 1, 1), torch.linspace(0, 2 * torch.pi, 121)
    along = torch.stack([angle.cos(), 0.03 * angle.sin(), angle.sin()], 1)
    joints[:, 18], joints[:, 20] = joints[:, 16] + 0.26 * along, joints[:, 16] + 0.52 * along
    write_bvh(path := tmp_path / "out.bvh", joints, HUMANML3D, 60)
    assert turns(path).max() < 45


def test_knees_and_elbows_are_hinges(write, tmp_path):
    joints = perform(Style(velocity=(0, 2), stance=0.3, lift=0.25, swing=0.6, elbow=1.5), 60, 60)
    write_bvh(path := tmp_path / "out.bvh", joints, HUMANML3D, 60, write("rig.bvh", mixamo()))
    take = read_take(path)
    names, rotations = [node.name[10:] for node in take.nodes], take.pose()[1]
    for upper, lower, axis in [("LeftUpLeg", "LeftLeg", 0), ("RightArm", "RightForeArm", 1)]:
        hinges = rotations[:, [names.index(upper), names.index(lower)], :, axis]
        assert (hinges[:, 0] * hinges[:, 1]).sum(1).min() > 0.99


def test_a_rig_may_have_no_frames_and_a_fixed_root_above_its_pelvis(write, tmp_path):
    take = read_take(write("rig.bvh", mixamo()))
    nodes = [replace(node, parent=node.parent + 1) for node in take.nodes]
    nodes.insert(0, replace(take.nodes[0], name="Reference", offset=(5, 0, 0), channels=()))
    write_take(replace(take, nodes=nodes, values=take.values[:0]), tmp_path / "fixed.bvh")
    for rig in ("rig.bvh", "fixed.bvh"):
        write_bvh(tmp_path / f"on_{rig}", walk(), HUMANML3D, 20, tmp_path / rig)
    posed = [read_motion(tmp_path / f"on_{rig}", HUMANML3D, 20) for rig in ("rig.bvh", "fixed.bvh")]
    close(*posed)
    assert abs(placement(posed[0], HUMANML3D).heading) < 1e-3


def test_noise_can_be_written_but_not_nan(tmp_path):
    noise = torch.randn(5, 22, 3, generator=torch.Generator().manual_seed(0))
    for joints in (noise, noise[:1]):
        write_bvh(tmp_path / "noise.bvh", joints, HUMANML3D, 20)
        assert read_take(tmp_path / "noise.bvh").values.isfinite().all()
    with pytest.raises(ZooError, match="NaN"):
        write_bvh(tmp_path / "nan.bvh", noise * torch.nan, HUMANML3D, 20)
    assert not (tmp_path / "nan.bvh").exists()
