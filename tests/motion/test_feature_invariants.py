import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation
from torch.testing import assert_close

from tests.motion.bodies import as_kit, walk
from zoo.core.errors import ZooError
from zoo.motion.features import facing, placement, to_features, to_joints
from zoo.motion.resampling import resample, smoothed
from zoo.motion.rotations import about, arc, turned
from zoo.motion.skeletons import HUMANML3D, KIT_ML

BODIES = {HUMANML3D: lambda joints: joints, KIT_ML: as_kit}
skeletons = pytest.mark.parametrize("skeleton", BODIES, ids=lambda skeleton: skeleton.name)
vectors = st.tuples(*[st.integers(-3, 3)] * 3).map(lambda vector: torch.tensor(vector).double())


def stored(samples, name):
    return (torch.tensor(np.load(samples / f"HumanML3D/{kind}/{name}.npy")).float() for kind in KINDS)


KINDS = ("new_joint_vecs", "new_joints")


@pytest.mark.parametrize("name", ["000000", "012314"])
def test_real_features_give_the_stored_joints(samples, name):
    features, joints = stored(samples, name)
    assert_close(to_joints(features, HUMANML3D), joints, atol=1e-5, rtol=0)


@pytest.mark.parametrize("name", ["000000", "012314"])
def test_real_joints_give_the_stored_features(samples, name, monkeypatch):
    features, joints = stored(samples, name)

    def errors():
        error = (to_features(joints, HUMANML3D) - features[:-1]).abs()
        return {group: float(error[:, columns].max()) for group, columns in HUMANML3D.groups.items()}

    # The stored joints lack the last frame, which moves the smoothed heading by up to a hundredth.
    limits = {"root": 1e-3, "positions": 0.011, "rotations": 0.02, "velocities": 1e-3, "contacts": 0}
    assert all(error <= limits[group] for group, error in errors().items()), errors()
    heading = -2 * torch.cat([torch.zeros(1), features[:-1, 0]]).double().cumsum(0)
    monkeypatch.setattr("zoo.motion.features._smooth_heading", lambda *_: heading)
    assert max(errors().values()) < 1e-4, errors()


def test_kit_features_have_the_layout_of_the_real_statistics(samples):
    """No KIT-ML motion is at hand, but the mean of them all shows the unit, the sides and the rest directions."""
    mean = torch.tensor(np.load(samples / "evaluator_stats/kit_mean.npy")).float()
    pose = to_joints(mean[None], KIT_ML)
    assert abs(facing(pose, KIT_ML)) < 1e-3
    assert 0.4 < KIT_ML.leg_length(pose) < 0.6
    ours, rotations = to_features(pose.expand(2, -1, -1), KIT_ML)[0], KIT_ML.groups["rotations"]
    agreement = torch.cosine_similarity(ours[rotations].view(-1, 6), mean[rotations].view(-1, 6))
    assert agreement.min() > 0.8, agreement


@skeletons
@given(st.floats(-3, 3), vectors, st.floats(-2.5, 2.5))
def test_features_ignore_where_a_clip_stands_and_give_it_back(skeleton, angle, shift, spin):
    joints = BODIES[skeleton](walk(80, speed=0.3, spin=spin)).double()
    moved = turned(joints, torch.tensor(angle).double()) + shift
    features = to_features(moved, skeleton)
    assert features.shape == (79, skeleton.width)
    assert_close(features[:, :-4], to_features(joints, skeleton)[:, :-4], atol=1e-3, rtol=1e-4)
    recovered = to_joints(features, skeleton)
    assert recovered[0, 0, [0, 2]].tolist() == [0, 0]
    assert_close(placement(moved, skeleton).undo(recovered), moved[:-1].float(), atol=1e-4, rtol=0)


def test_joints_are_batched_causal_and_differentiable():
    features = torch.randn(2, 3, 5, 263, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    joints = to_joints(features, HUMANML3D)
    assert_close(joints[1, 2, :3], to_joints(features[1, 2, :3], HUMANML3D))
    assert torch.autograd.gradcheck(to_joints, (features[0, 0].requires_grad_(), HUMANML3D), fast_mode=True)
    assert to_joints(features.to("meta"), HUMANML3D).shape == (2, 3, 5, 22, 3)
    features[..., 1:3] = 0
    assert not to_joints(features, HUMANML3D)[..., 0, [0, 2]].any()


def test_the_wrong_skeleton_is_refused():
    with pytest.raises(ZooError, match=r"\(frames, 21, 3\), not \(40, 22, 3\)"):
        to_features(walk(), KIT_ML)
    with pytest.raises(ZooError, match="263 features, not 251"):
        to_joints(torch.zeros(4, 251), HUMANML3D)


@given(vectors, vectors, st.sampled_from(["any", "opposite"]))
def test_an_arc_is_the_shortest_rotation(start, end, case):
    end = -start if case == "opposite" else end
    rotation = arc(start, end)
    assert_close(rotation @ rotation.T, torch.eye(3).double())
    assert_close(float(torch.linalg.det(rotation)), 1.0)
    if start.any() and end.any():
        assert_close(rotation @ start / start.norm(), end / end.norm())
        assert_close((rotation.trace() - 1) / 2, torch.cosine_similarity(start, end, dim=0))


@given(vectors.filter(torch.any))
def test_rotations_about_an_axis_are_scipys(vector):
    expected = Rotation.from_rotvec(vector.numpy()).as_matrix()
    assert_close(about(vector / vector.norm(), vector.norm()), torch.tensor(expected))


def test_smoothing_is_scipys():
    values = walk()[:, 20].double()
    assert_close(smoothed(values, 20), torch.tensor(gaussian_filter1d(values, 20, axis=0, mode="nearest")))


@pytest.mark.parametrize(("rate", "wanted"), [(20, 30), (20, 120), (120, 20), (29.97, 12.5), (20, 20)])
def test_resampling_follows_the_motion_at_true_speed(rate, wanted):
    def wave(frames, fps):
        return torch.sin(3 * torch.arange(frames).double() / fps)

    result = resample(wave(61, rate), rate, wanted)
    assert 0 <= 60 / rate - (len(result) - 1) / wanted + 1e-9 < 1 / wanted
    assert_close(result, wave(len(result), wanted), atol=1e-3, rtol=0)
