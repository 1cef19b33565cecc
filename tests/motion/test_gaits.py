import numpy as np
import pytest
import torch
from PIL import Image, ImageSequence

import registry
from tests.motion.bodies import as_kit, bones, walk
from zoo.core.errors import ZooError
from zoo.core.runtime.randomness import Draws
from zoo.datasets.gaits import CAPTIONS, GAITS, Gaits, measure
from zoo.motion.clips import Clips
from zoo.motion.features import to_joints
from zoo.motion.skeletons import HUMANML3D, KIT_ML
from zoo.reports.skeletons import COLOURS, SIDE, save_clips, save_strip


@pytest.mark.parametrize("noise", [0, 0.02])
def test_every_caption_can_be_measured_from_the_joints(noise):
    split, random = Gaits(count=112).split("train"), torch.Generator().manual_seed(0)
    for index, captions in enumerate(split.captions):
        joints = to_joints(split.clip(index), HUMANML3D)
        assert {CAPTIONS[text] for text in captions} == {measure(torch.normal(joints, noise, generator=random))}


def test_the_words_mean_what_they_say():
    ends = {gait: Gaits().joints("train", index) for index, gait in enumerate(GAITS)}
    assert ends["walk", "forward", "slowly"][-1, 0, 2] > 1
    assert ends["jump", "left", "quickly"][-1, 0, 0] > 0.5  # a body that faces +Z has its left at +X
    assert ends["wave", "right", "slowly"][-1, 21, 1] > ends["wave", "right", "slowly"][-1, 12, 1]
    assert ends["turn", "left", "slowly"][20, 16, 2] < 0 < ends["turn", "left", "slowly"][20, 17, 2]


def test_a_statue_does_nothing_even_if_it_slides():
    statue = walk()[:1].repeat(40, 1, 1)
    assert (
        measure(statue).action == measure(statue + torch.arange(40).view(-1, 1, 1) * torch.tensor([0, 0, 0.04])).action
    )
    assert measure(statue).action == "none"


def test_bones_keep_their_length_and_planted_feet_their_place():
    for index in range(len(GAITS)):
        joints = Gaits().joints("train", index)
        assert bones(joints).norm(dim=-1).std(0).max() < 1e-5
        toes = joints[:, [10, 11]]
        planted = (toes[1:, :, 1] < 1e-6) & (toes[:-1, :, 1] < 1e-6)
        assert planted.float().mean() > 0.2
        assert toes.diff(dim=0)[planted].abs().max() < 1e-4
        assert joints[..., 1].min() > -1e-6


def test_seed_and_split_change_the_clips_and_windows_do_not():
    def fingerprint(split="train", **settings):
        return Gaits(count=1, **settings).split(split).fingerprint

    assert fingerprint() == fingerprint(window=8, whole_every=2)
    assert len({fingerprint(), fingerprint("test"), fingerprint(seed=1)}) == 3


def test_batches_are_padded_clips_or_windows_of_them():
    data = Gaits(count=6, window=60, whole_every=3)
    split, indices = data.split("train"), np.array([5, 0, 1, 2, 3, 4])
    assert split.lengths.min() < 60 < split.lengths.max()
    for draws in (None, Draws(0, 3, 6)):
        batch = split.batch(indices, draws)
        assert batch.keys() == data.example(6).keys()
        assert batch["frames"] == split.lengths[indices].tolist()
        for features, frames, index in zip(batch["features"], batch["frames"], batch["index"], strict=True):
            assert torch.equal(features[:frames], split.clip(index))
            assert not features[frames:].any()

    longest, starts = int(split.lengths.argmax()), set()
    windows = split.clip(longest).unfold(0, 60, 1).mT
    batch = split.batch(np.full(300, longest), Draws(0, 1, 300))
    for features in batch["features"]:
        starts.add(int((windows[:, 0] == features[0]).all(1).nonzero()[0]))
    assert starts == set(range(len(windows)))
    assert set(batch["caption"]) == set(split.captions[longest])

    whole, half = split.batch(indices, Draws(0, 1, 6)), split.batch(indices[3:], Draws(0, 1, 6, slice(3, 6)))
    assert whole["frames"] == np.minimum(split.lengths[indices], 60).tolist()
    assert torch.equal(whole["features"][3:, : half["features"].shape[1]], half["features"])


def test_statistics_share_a_deviation_within_each_group():
    split = Gaits(count=28).split("train")
    rows, (mean, std) = torch.cat([split.clip(index) for index in range(28)]).double(), split.statistics()
    assert torch.allclose(mean, rows.mean(0).float(), atol=1e-6)
    for start, stop in [(0, 1), (1, 3), (3, 4), (4, 67), (67, 193), (193, 259), (259, 263)]:
        assert torch.allclose(std[start:stop], rows.std(0, correction=0)[start:stop].mean().float())
    assert Gaits(count=1).split("train").statistics()[1][0] == 1  # a straight walk never turns


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"type": "gaits", "skeleton": "kit_ml"}, "skeleton"),
        ({"type": "kit_ml", "fps": 20}, "12.5 frames per second"),
        ({"type": "humanml3d", "max_frames": 30}, "at least 40"),
    ],
)
def test_settings_that_the_data_cannot_have_are_refused(spec, message):
    with pytest.raises(ZooError, match=message):
        registry.create("dataset", spec)


def columns_of(picture, colour):
    return np.nonzero(np.abs(np.asarray(picture.convert("RGB"), int) - COLOURS[colour]).max(2) < 10)[1]


@pytest.mark.parametrize("fps", [12.5, 30, 120])
def test_an_animation_plays_at_true_speed(tmp_path, fps):
    frames = round(0.8 * fps)
    clips = Clips([walk(frames, fps), walk(3, fps)], HUMANML3D, fps, ["a person walks " * 20, "ein Mädchen 走"])
    save_clips(clips, tmp_path / "clips.gif")
    with Image.open(tmp_path / "clips.gif") as gif:
        durations = [frame.info["duration"] for frame in ImageSequence.Iterator(gif)]
        assert gif.width == 2 * SIDE
        assert columns_of(gif, "left").max() > SIDE  # the shorter clip is still there at the end
    assert sum(durations) == pytest.approx(800, abs=20)
    assert min(durations) >= 20


@pytest.mark.parametrize(("joints", "skeleton"), [(walk(1), HUMANML3D), (as_kit(walk(1)), KIT_ML)])
def test_a_body_that_faces_us_has_its_left_on_our_right(tmp_path, joints, skeleton):
    save_strip(Clips([joints], skeleton, 20), tmp_path / "strip.png")
    with Image.open(tmp_path / "strip.png") as strip:
        upper_body = strip.crop((0, 0, strip.width, SIDE // 2))
    assert columns_of(upper_body, "left").mean() > columns_of(upper_body, "right").mean() + 5


def test_a_diverged_model_can_still_be_drawn(tmp_path):
    clips = Clips([torch.full((2, 22, 3), torch.nan), torch.zeros(2, 22, 3), walk(2) * 1e30], HUMANML3D, 20)
    save_clips(clips, tmp_path / "clips.gif")
    with Image.open(tmp_path / "clips.gif") as gif:
        assert gif.size == (3 * SIDE, SIDE)
