"""The same motion means the same at any frame rate."""

import math

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from tests.motion.bodies import mixamo, walk
from zoo.core.errors import ZooError
from zoo.motion.exporting import write_bvh
from zoo.motion.features import to_features
from zoo.motion.importing import read_motion
from zoo.motion.resampling import resample
from zoo.motion.rotations import turned
from zoo.motion.skeletons import HUMANML3D


def seconds(frames, fps):
    return torch.arange(frames).double() / fps


@pytest.mark.parametrize("fps", [10, 20, 30, 120])
@pytest.mark.parametrize(("speed", "is_down"), [(0.85, True), (0.95, False)])
def test_a_foot_is_down_below_one_speed(fps, speed, is_down):
    """The published threshold is √0.002 m in a twentieth of a second: 0.894 m/s."""
    gliding = walk()[0] + (speed * seconds(5, fps))[:, None, None] * torch.tensor([0, 0, 1])
    assert (to_features(gliding, HUMANML3D, fps)[:, -4:] == is_down).all()


def test_the_heading_is_smoothed_over_one_time():
    def heading(fps):
        turning = turned(walk()[0].double(), (3 * (seconds(4 * fps + 1, fps) - 2)).tanh()[:, None])
        return -2 * to_features(turning, HUMANML3D, fps)[:, 0].cumsum(0)

    assert_close(heading(120)[5::6], heading(20), atol=0.01, rtol=0)


@pytest.mark.parametrize(("rate", "wanted", "tremor"), [(120, 20, 19), (120, 20, 11), (30, 20, 14), (100, 12.5, 12)])
def test_a_lower_rate_drops_what_it_cannot_hold_and_keeps_the_rest(rate, wanted, tremor):
    def swing(time):
        return torch.sin(2 * math.pi * min(wanted / 3, rate / 15) * time)  # which the spline can follow

    time = seconds(6 * rate, rate)
    result = resample(swing(time) + torch.cos(2 * math.pi * tremor * time), rate, wanted)
    exact = swing(seconds(len(result), wanted))
    assert_close(result[12:-12], exact[12:-12], atol=3e-3, rtol=0)


@pytest.mark.parametrize("frames", [2, 7, 13, 241])
def test_steady_travel_is_kept_to_its_ends(frames):
    result = resample(3 + 2 * seconds(frames, 120), 120, 20)
    assert_close(result, 3 + 2 * seconds(len(result), 20))


def test_a_lower_rate_keeps_the_bones_of_a_walk():
    def bones(joints):
        return (joints[:, 1:] - joints[:, HUMANML3D.parents[1:]]).norm(dim=-1)

    fast = walk(241, 120, speed=1.5, spin=1)
    assert_close(bones(resample(fast, 120, 20)), bones(fast[::6]), atol=2e-3, rtol=0)


def test_a_gap_does_not_spread():
    values = seconds(241, 120)
    values[100:140] = math.nan
    assert resample(values, 120, 20).isnan().nonzero().flatten().tolist() == list(range(17, 24))


def test_source_fps_does_not_overrule_a_bvh_file(write):
    path = write("take.bvh", mixamo(fps=30, frames=31))
    assert len(read_motion(path, HUMANML3D, 20, source_fps=29.97)) == 21
    with pytest.raises(ZooError, match="30 frames per second.*Frame Time: 0.0166667"):
        read_motion(path, HUMANML3D, 20, source_fps=60)


def test_an_array_takes_the_rate_of_a_bvh_file_only_if_it_has_the_same_frames(tmp_path):
    write_bvh(tmp_path / "take.bvh", walk(61, 60), HUMANML3D, 60)
    for joints in (walk(61, 60), walk(21, 20)):
        np.save(tmp_path / "take.npy", joints)
        assert len(read_motion(tmp_path / "take.npy", HUMANML3D, 20)) == 21
