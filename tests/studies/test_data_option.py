from pathlib import Path

import pytest

import registry
from zoo.studies.variants import lay_out

OGAN = "specs/quick/ogan.json"
DIRECTIONS = "specs/quick/latent_directions.json"


def data_of(spec):
    return spec.data.type, spec.data.root, spec.data.size


def variants(study, data, overrides=None):
    design = lay_out(study, overrides, data)
    return [design.resolve(name, 0).spec for name in design.variants]


@pytest.mark.parametrize("named", [{"type": "cifar10"}, {"type": "image_folder", "root": "elsewhere"}])
def test_it_wins_over_a_stage_that_names_data(named):
    stage = {"extends": OGAN, "data": named | {"size": 16}}
    spec = registry.resolve({"extends": DIRECTIONS, "stages": {"generator": stage}}, data="image_folder:photos")
    assert data_of(spec.stages["generator"]) == ("image_folder", Path("photos").resolve(), 16)


def test_it_reaches_every_stage_of_a_resolved_spec_and_keeps_their_own_arguments():
    resolved = registry.resolve({"extends": ["specs/quick/m2dm.json", "specs/ablations/m2dm_dynamic.json"]})
    spec = registry.resolve(resolved, data="motion_folder:clips")
    stages = [*spec.stages.values(), *spec.stages["agent"].stages.values()]
    assert {(each.data.type, each.data.root.name) for each in [spec, *stages]} == {("motion_folder", "clips")}
    assert (spec.data.window, spec.stages["tokenizer"].data.window) == (None, 32)


def test_it_wins_in_the_bundled_study_of_directions():
    for spec in variants("specs/studies/latent_directions.json", "image_folder:photos"):
        assert data_of(spec.stages["generator"]) == ("image_folder", Path("photos").resolve(), 16)


def test_it_wins_over_a_variant_that_repeats_the_type_and_lets_others_set_its_arguments():
    changes = {"again": {"data": {"type": "shapes", "channels": 1}}, "held": {"data.holdout": 0.25}}
    base, again, held = variants({"base": OGAN, "variants": changes}, "image_folder:photos", {"data.size": 16})
    assert data_of(base) == data_of(again) == data_of(held) == ("image_folder", Path("photos").resolve(), 16)
    assert (again.data.channels, held.data.holdout) == (1, 0.25)


def test_it_is_refused_where_it_could_mean_either_of_two():
    with pytest.raises(registry.ZooError, match=r'(?s)ambiguous.*variant "digits": fashion_mnist'):
        variants({"base": OGAN, "variants": {"digits": {"data": {"type": "fashion_mnist"}}}}, "image_folder:photos")
    with pytest.raises(registry.ZooError, match=r"(?s)ambiguous.*stages.tokenizer.data: humanml3d"):
        registry.resolve(
            {"extends": "specs/quick/m2dm.json", "stages": {"tokenizer": {"data": {"type": "humanml3d"}}}},
            data="motion_folder:clips",
        )
