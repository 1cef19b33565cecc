import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torch.testing import assert_close

import registry
from tests.support import FEW_STEPS, TINY_DDPM, normal, same_weights, tiny
from zoo.architectures import PerceptualDistance
from zoo.datasets.decoding import read_images
from zoo.datasets.images import to_bytes

DIRECTIONS = tiny("latent_directions")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return registry.train(DIRECTIONS, tmp_path_factory.mktemp("runs") / "directions")


def over(source, out="run", **options):
    return registry.train(DIRECTIONS, out, {"stages.generator": source}, **options)


def test_a_generator_named_by_spec_is_trained_once_and_reused(run):
    registry.train(tiny("latent_directions", "directions_lambda0"), run.path.parent / "unconstrained")
    (stage,) = (run.path.parent / "stages").iterdir()
    assert same_weights(registry.load(run).generator, registry.load(stage))


@pytest.mark.parametrize("spec", [TINY_DDPM, tiny("ogan"), tiny("mi_stackgan")], ids=["ddpm", "ogan", "stackgan"])
def test_any_generator_serves_by_its_run_folder(spec):
    generator = registry.load(registry.train(spec, "generator"))
    trained = over("generator")
    assert not Path("stages").exists()
    shutil.rmtree("generator")
    system = registry.load(trained)
    assert same_weights(system.generator, generator)
    assert all(row["gradient/vectors"] > 0 for row in trained.metrics if "single" in row)
    z = system.latents(2)
    assert_close(system.edit(z), system.sample(2))
    assert not torch.equal(system.edit(z, shift_x=2), system.edit(z))


def test_directions_refuse_another_generator(run):
    other = registry.train(tiny("ogan"), "other", {"seed": 1})
    with pytest.raises(registry.ZooError, match="learned on another generator"):
        over("other", init=run)
    assert not Path("run").exists()
    learned = {name: value for name, value in registry.load(run).state_dict().items() if "generator" not in name}
    with pytest.raises(registry.ZooError, match="learned on another generator"):
        registry.load(over("other")).load_state_dict(learned, strict=False)

    registry.train(other.spec_file, overrides={"train.steps": 4})
    with pytest.raises(registry.ZooError, match="stages.generator.weights: the content differs"):
        over("other")
    (own,) = (run.path.parent / "stages").iterdir()
    assert over(own, "tuned", init=run).status == "finished"


def test_any_number_of_edits_train_together_and_a_scale_can_be_fixed():
    edits = {name: {"type": name} for name in ("zoom", "rotate")} | {"red": {"type": "colour", "channel": "red"}}
    system = registry.load(registry.train(DIRECTIONS, "run", {"system.edits": edits, "system.scale_optimizer": None}))
    assert_close(system.directions.norm(dim=1).cpu(), torch.ones(6))
    assert (system.scales == 1).all()
    coefficients = system.coefficients({"shift_y": 4, "zoom": np.e, "rotate": -90, "red": 0.1})
    assert_close(coefficients.cpu(), torch.tensor([[0, 0.5, 0, 1, -2, 0.1]]))
    with pytest.raises(registry.ZooError, match="zoom cannot be 0"):
        system.edit(system.latents(1), zoom=0)


def test_the_perceptual_distance_ignores_masked_pixels_and_never_trains(resnet18):
    distance = PerceptualDistance(model=resnet18, size=32).train()
    a, b = normal(2, 2, 3, 16, 16).tanh()
    mask = torch.ones(2, 1, 16, 16)
    mask[..., :5] = 0
    assert distance(a, a + (1 - mask), mask) == 0
    assert 0 < distance(a, a.lerp(b, 0.1), mask) < distance(a, b, mask)

    sizes = {f"system.losses.{term}.distance.size": 32 for term in ("single", "joint")}
    trained = registry.train(tiny("latent_directions", "directions_perceptual"), "run", sizes)
    assert same_weights(registry.load(trained, device="cpu").losses["single"].loss.distance, distance)
    assert trained.record["step"] == FEW_STEPS["steps"]


def test_edit_sweeps_each_direction_into_a_strip_and_a_gif(run, zoo):
    found = json.loads(zoo("edit", run.path, "-n", 2, "--frames", 3, "--json"))
    assert [Path(path).name for path in found["pictures"]][:3] == ["shift_x.png", "shift_x.gif", "shift_y.png"]
    assert Image.open(found["pictures"][0]).size == (3 * 66 + 2, 2 * 66 + 2)
    assert Image.open(found["pictures"][-1]).n_frames > 1


def test_edit_takes_a_photograph_and_amounts_in_the_users_units(run, zoo):
    Image.new("RGB", (40, 30), "red").save("photo.png")
    zoo("edit", run.path, "--shift-x", "-3", "photo.png", "--brightness=-.5", "--out", "edited")
    system = registry.load(run)
    expected = system.edit(system.encode(read_images([Path("photo.png")], 16, 3)), shift_x=-3, brightness=-0.5)
    np.testing.assert_array_equal(Image.open("edited/00000.png"), to_bytes(expected)[0].permute(1, 2, 0).cpu())


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["--shift-z", 1], 'No direction was learned for "shift_z". Did you mean'),
        (["--shift-x"], "--shift-x needs a number"),
        (["--brightness", "nan"], "brightness cannot be nan"),
        (["--label", "cat"], "takes no class"),
    ],
)
def test_a_wrong_edit_is_explained(run, zoo, arguments, expected):
    assert expected in zoo("edit", run.path, *arguments, status=2)
    assert not Path("samples").exists()


def test_a_missing_run_is_named_at_its_place():
    with pytest.raises(registry.SpecError, match='stages.generator = "nowhere": .*does not exist'):
        over("nowhere")
