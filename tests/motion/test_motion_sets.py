import io
import shutil

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import registry
from tests.motion.bodies import as_kit, mixamo, walk
from zoo.core.errors import ZooError
from zoo.datasets.base import EmptySplitError
from zoo.motion.features import to_features
from zoo.motion.resampling import resample
from zoo.motion.skeletons import HUMANML3D, KIT_ML

WALK = walk(101)


def npy(array):
    np.save(buffer := io.BytesIO(), np.asarray(array))
    return buffer.getvalue()


@pytest.fixture
def data(write, tmp_path):
    """Writes files below data/, and opens that as a data set."""

    def make(files, kind="motion_folder", **settings):
        for name, content in files.items():
            write(f"data/{name}", content if isinstance(content, str | bytes) else npy(content))
        return registry.create("dataset", {"type": kind, "root": str(tmp_path / "data"), **settings})

    return make


def contents(split):
    rows = zip(split.names, split.lengths.tolist(), split.captions, strict=True)
    return {name: (length, *captions) for name, length, captions in rows}


def test_humanml3d_follows_the_published_protocol(data, capsys):
    rows = np.arange(250.0)[:, None].repeat(263, 1)
    motions = {"0": rows[:199], "M0": -rows[:199], "short": rows[:39], "long": rows[:200], "nan": rows[:50] * np.nan}
    motions |= {"empty": rows[:0], "garbled": rows[:50]}
    texts = dict.fromkeys(motions, "a walk#a/DET walk/NOUN#0.0#0.0\n") | {"garbled": "a#b#c#d"}
    texts["0"] += "left#left/ADV#1.5#4.0\nno. #1#no/X#nan#nan\nturn#turn/VERB#1.5#4.0\n\nbrief#brief/ADJ#1.0#2.0\n"
    files = {f"HumanML3D/new_joint_vecs/{name}.npy": array for name, array in motions.items()}
    files |= {f"HumanML3D/texts/{name}.txt": text for name, text in texts.items()}
    lists = {"HumanML3D/train.txt": "\r\n".join([*motions, "absent"]), "HumanML3D/test.txt": "M0"}
    dataset = data(files | lists, "humanml3d")
    split = dataset.split("train")
    assert contents(split) == {"0": (196, "a walk", "no. #1"), "0@1.5-4": (50, "left", "turn"), "M0": (196, "a walk")}
    assert split.clip(1)[:, 0].tolist() == list(range(30, 80))
    assert split.tagged["a walk"] == ["a/DET", "walk/NOUN"]
    assert split.left_out == {
        "outside 40 to 199 frames": ["short", "long", "empty"],
        "without a caption": ["garbled"],
        "shorter than 40 frames": ["0@1-2"],
        "with NaN or infinite values": ["nan"],
        "missing": ["absent"],
    }
    assert "1 with NaN or infinite values: nan" in capsys.readouterr().err
    assert dataset.split("test").names == ["M0"]
    with pytest.raises(ZooError, match=r"0.npy has the shape \(199, 263\).*251.*would fit humanml3d"):
        data({}, "kit_ml").split("train")


def test_kit_ml_cuts_segments_at_its_own_rate(data):
    files = {"new_joint_vecs/1.npy": np.zeros((90, 251)), "texts/1.txt": "walk#walk/VERB#2.0#4.0", "train.txt": "1"}
    assert contents(data(files, "kit_ml").split("train")) == {"1@2-4": (25, "walk")}


def test_the_real_humanml3d_layout_opens(samples):
    dataset = registry.create("dataset", {"type": "humanml3d", "root": str(samples)})
    split = dataset.split("test")
    assert split.names == ["000000"]
    assert len(split.left_out["missing"]) == 4383
    assert split.tagged["he is flying kick with his left leg"][2] == "fly/VERB"
    assert torch.equal(split.clip(0), torch.tensor(np.load(samples / "HumanML3D/new_joint_vecs/000000.npy")).float())
    published = np.load(samples / "HumanML3D/Std.npy")
    assert np.array_equal(np.diff(split.statistics()[1]) == 0, np.diff(published) == 0)


@pytest.mark.parametrize(
    "files",
    [
        {"a é.npy": WALK, "a é.txt": "\ufeffa  walk\r\n\r\n"},
        {"set/joints/A.NPY": WALK.double(), "set/texts/a.txt": "a walk#a/DET walk/NOUN#0.0#0.0", "set/._A.npy": "x"},
        {"x/a.npy": WALK * 100, "captions.csv": "file,text\nx\\a.npy,a walk"},
        {"x/a.npy": WALK.flatten(1) * 1000, "Captions.csv": "My takes\n\nText;File;Start;End\na walk;a;;\n;;;\n"},
        {"test.npy": WALK[..., [0, 2, 1]] * torch.tensor([1, -1, 1]), "test.txt": "a walk"},
        {"new_joints/a.npy": WALK, "new_joint_vecs/a.npy": [0], "Mean.npy": [0], "texts/a.txt": "a walk"},
    ],
)
def test_every_layout_gives_the_same_clip(data, files):
    split = data(files).split("train")
    assert split.captions == [["a walk"]]
    assert_close(split.clip(0), to_features(WALK, HUMANML3D), atol=1e-4, rtol=0)


def test_arrays_may_be_features_or_of_the_other_skeleton(data):
    features = to_features(as_kit(WALK), KIT_ML)
    files = {"a.npy": as_kit(WALK), "b.npy": features, "captions.tsv": "file\ttext\na\tone\nb\ttwo"}
    split = data(files, skeleton="kit_ml", fps=12.5).split("train")
    assert_close(split.clip(0), features)
    assert_close(split.clip(1)[:, :-4], features[:-1, :-4], atol=0.01, rtol=0)


def test_rows_of_a_table_cut_clips_out_of_takes(data):
    table = (
        'file;start;end;text\nwalk.npy;0;1,5;"starts; slowly"\nwalk;0:02;;goes on\nwalk;2.0E+00;;walks\nrig.bvh;;;sways'
    )
    split = data({"walk.npy": WALK, "rig.bvh": mixamo(), "bare.npy": WALK, "captions.csv": table}).split("train")
    expected = {"rig": (20, "sways"), "walk@0-1.5": (29, "starts; slowly"), "walk@2-inf": (60, "goes on", "walks")}
    assert contents(split) == expected
    assert_close(split.clip(2), to_features(WALK[40:], HUMANML3D))
    assert split.left_out == {"without a caption": ["bare"]}


def test_long_takes_are_divided_and_lose_no_frame(data):
    files = {"a.npy": WALK, "a.txt": "a walk"}
    split = data(files, max_frames=40).split("train")
    assert split.names == ["a[0:33]", "a[33:66]", "a[66:100]"]
    assert torch.equal(torch.cat([split.clip(index) for index in range(3)]), to_features(WALK, HUMANML3D))
    assert data({}, min_frames=40, max_frames=40).split("train").names == ["a[0:40]", "a[30:70]", "a[60:100]"]


def test_the_rate_of_arrays_is_never_guessed(data):
    fast = walk(301, 60)
    split = data({"a.npy": fast, "a.txt": "a walk"}, source_fps=60).split("train")
    assert_close(split.clip(0), to_features(resample(fast.double(), 60, 20).float(), HUMANML3D))
    with pytest.raises(ZooError, match='Set "source_fps"'):
        data({}, fps=30).split("train")


def test_whole_takes_are_held_out_wherever_the_folder_is(data, tmp_path):
    files = {f"{k}.npy": walk(41, speed=k / 10) for k in range(10)} | {f"{k}.txt": "a walk" for k in range(10)}
    dataset = data(files, max_frames=20, holdout=0.3)
    train, test = ({name.split("[")[0] for name in dataset.split(split).names} for split in ("train", "test"))
    assert (len(train), len(test), len(train | test), len(dataset.whole("test"))) == (7, 3, 10, 20)
    archive = shutil.make_archive("copy", "zip", tmp_path, "data")
    assert (
        data({}, root=archive, max_frames=20, holdout=0.3).split("test").fingerprint
        == dataset.split("test").fingerprint
    )
    with pytest.raises(EmptySplitError, match="holdout"):
        data({}, holdout=0).split("test")


@pytest.mark.parametrize(
    ("names", "lists"),
    [
        (["a", "b", "c"], {"train.txt": "a", "val.txt": "c", "test.txt": "b.npy"}),
        (["a", "b"], {"val.txt": "b"}),
        (["train/a", "Test/b"], {}),
    ],
)
def test_a_folder_s_own_splits_are_used(data, names, lists):
    dataset = data({f"{name}.npy": WALK for name in names} | {f"{name}.txt": name[-1] for name in names} | lists)
    assert (dataset.split("train").captions, dataset.split("test").captions) == ([["a"]], [["b"]])


def test_an_edit_reaches_the_cache(data):
    before = data({"a.npy": WALK, "a.txt": "a walk"}).split("train")
    after = data({"a.txt": "a stroll"}).split("train")
    assert after.captions == [["a stroll"]]
    assert after.fingerprint != before.fingerprint


def test_one_take_that_lies_down_does_not_tip_the_folder_over(data):
    lying = WALK[..., [0, 2, 1]] * torch.tensor([1, -1, 1])
    files = {"a.npy": lying, "b.npy": WALK, "captions.csv": "file,text\na,swims\nb,walks"}
    assert_close(data(files).split("train").clip(0), to_features(lying, HUMANML3D))


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.npy": WALK[:, :21]}, r"a.npy has the shape \(101, 21, 3\).*would fit kit_ml"),
        ({"a.npy": np.zeros((50, 260))}, r"a.npy has the shape \(50, 260\)"),
        ({"a.npy": np.array(1.0)}, r"a.npy has the shape \(\)"),
        ({"a.npy": WALK * 30}, 'a.npy has legs 24 long.*"unit"'),
        ({"a.npy": np.array([{}])}, "a.npy cannot be read"),
        ({"a.npy": npy(WALK)[:500]}, "a.npy cannot be read"),
        ({"a.npy": "", "b.bvh": "", "b.txt": "x"}, "(?s)2 of the motions.*a.npy.*b.bvh"),
        ({"a.npy": WALK * np.nan}, "(?s)no usable motions.*1 with NaN"),
        ({"a.npy": WALK[:1]}, "(?s)no usable motions.*1 shorter than 16"),
        ({"a.bvh": mixamo()}, "same name"),
        ({"a.txt": ""}, "none of the 1 motions has a caption"),
        ({"a.txt": "walk#walk/VERB#one#2"}, "a.txt, line 1"),
        ({"train.txt": "a", "test.txt": "a"}, "in both"),
        ({"train.txt": ""}, "train.txt is empty"),
        ({"train.txt": "b"}, 'train.txt: there is no motion "b"'),
        ({"captions.csv": "file,text\nb.npy,x"}, 'line 2: there is no motion "b.npy"'),
        ({"x/b.npy": WALK, "y/b.npy": WALK, "captions.csv": "file,text\nb,x"}, "could be any"),
        ({"captions.csv": "file,start,end,text\na,0,100,x"}, "seconds, not frames"),
        ({"captions.csv": "file,start,end,text\na,2,1,x"}, "line 2: the end, 1, must come after"),
        ({"captions.csv": "file,start,end,text\na,-1,1,x"}, 'line 2: "-1" is not a time'),
        ({"captions.csv": "file,start_frame,end_frame,text\na,0,2,x"}, '"start_frame", "end_frame" are not understood'),
        ({"captions.csv": "file,words\na,x"}, "the columns must be"),
    ],
)
def test_mistakes_are_named(data, files, message):
    with pytest.raises(ZooError, match=message):
        data({"a.npy": WALK, "a.txt": "a walk"} | files).split("train")


def test_raw_cmu_takes_with_their_descriptions(data, cmu):
    files = {path.name: path.read_bytes() for path in (cmu / "bvh").iterdir()}
    rows = [row for row in (cmu / "descriptions.tsv").read_text().splitlines() if f"{row[:5]}.bvh" in files]
    split = data(files | {"captions.tsv": "\n".join(["file\ttext\tsubject", *rows])}).split("train")
    assert contents(split)["07_12"] == (43, "brisk walk")
    speeds = split.clip(0)[:, 1:3].norm(dim=1) * 20
    assert 1.3 < speeds.min() < speeds.max() < 2.5  # metres per second, with no leap from the T-pose
