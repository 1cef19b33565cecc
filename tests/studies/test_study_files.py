import json

import jsonschema
import pytest
from referencing import Registry, Resource

import registry
from zoo.core.specs.describing import bundled
from zoo.core.specs.layers import bundled_specs, locate
from zoo.studies.file import study_schema
from zoo.studies.variants import lay_out

OGAN = "specs/quick/ogan.json"
NO_PEARSON = "specs/ablations/ogan_lambda0.json"


def specs(study, overrides=None):
    design = lay_out(study, overrides)
    return {name: design.resolve(name, 5).spec for name in design.variants}


@pytest.mark.parametrize(("base", "width"), [(OGAN, 32), ("specs/ogan.json", 64), ("alone.json", 32)])
def test_one_ablation_serves_every_size_even_of_a_base_that_extends_nothing(write, base, width):
    write("alone.json", registry.resolve(OGAN).model_dump_json())
    spec = specs({"base": base, "variants": {"off": NO_PEARSON}})["off"]
    assert (spec.system.generator.width, spec.system.losses["pearson"].weight, spec.seed) == (width, 0, 5)


def test_axes_cross_and_pair():
    axes = {
        "term": {"on": {}, "off": NO_PEARSON},
        "system.generator.width, system.encoder.width": [[8, 16], [24, 40]],
    }
    found = specs({"base": OGAN, "axes": axes, "baseline": "off, generator.width=8, encoder.width=16"})
    assert next(iter(found)).startswith("off")
    values = [
        (s.losses["pearson"].weight, s.generator.width, s.encoder.width) for _, v in found.items() for s in [v.system]
    ]
    assert values == [(0, 8, 16), (0.5, 8, 16), (0.5, 24, 40), (0, 24, 40)]


def test_overrides_change_the_base_and_metrics_replace_its_own():
    study = {"base": OGAN, "variants": {"long": {"train.steps": 9}}, "metrics": ["correlation", "linear_probe"]}
    found = specs(study, {"train.steps": 3, "metrics.correlation.samples": 7})
    assert [spec.train.steps for spec in found.values()] == [3, 9]
    assert list(found["long"].metrics) == ["correlation", "linear_probe"]
    assert found["long"].metrics["correlation"].samples == 7
    assert list(specs(study | {"metrics": {"m": {"type": "reconstruction"}}})["long"].metrics) == ["m"]
    assert specs(study, {"base": "specs/ogan.json"})["base"].data.size == 128


def test_paths_start_at_the_study_file_however_it_was_saved(write):
    write("work/off.json", {"system": {"losses": {"pearson": {"weight": 0}}}})
    text = json.dumps({"base": OGAN, "variants": {"λ": "../off.json"}}, indent=1, ensure_ascii=False)
    file = write("work/studies/s.json", "\ufeff" + text.replace("\n", "\r\n"))
    assert specs(file)["λ"].system.losses["pearson"].weight == 0
    with pytest.raises(registry.SpecError, match="line 2, column 2"):
        lay_out(write("commented.json", "{\n // why\n}"))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"varients": {}}, 'Did you mean "variants"'),
        ({"baseline": "slwo"}, 'Did you mean "slow"'),
        ({"seeds": [1, 1]}, "Give each once"),
        ({"variants": {"a": 3}}, "variants.a = 3: it should be the path of a spec, or an object"),
        ({"variants": {"a": {"seed": 3}}}, 'Set "seeds" instead'),
        ({"variants": {"a\nb": {}}}, "cannot name a variant"),
        ({"variants": {"a": "nowhere.json"}}, "no spec file at nowhere.json"),
        ({"axes": {"train.steps": []}}, "with at least one"),
        ({"axes": {"train.steps": [1, 1]}}, 'two variants are called "steps=1"'),
        ({"axes": {"train.steps, train.clip": [[1]]}}, "a value for each of the 2 paths"),
        ({"axes": {f"a{i}": list(range(100)) for i in range(9)}}, "at most 10,000"),
        ({"logged": ["pul"]}, 'Did you mean "pull"'),
    ],
)
def test_mistakes_are_named(zoo, study, keys, message):
    assert message in zoo("study", study(**keys), status=2)


def test_every_variant_is_checked_before_any_trains(zoo, study, steps, tmp_path):
    file = study(variants={"fine": {"train.clip": 1}, "a": {"train.stpes": 1}, "b": {"system.optimizer.lr": -1}})
    for command in ("study", "check"):
        error = zoo(command, file, status=2)
        assert 'variant "a": train.stpes' in error
        assert 'variant "b": system.optimizer.lr' in error
    assert not steps
    assert not (tmp_path / "runs").exists()


def test_a_spec_and_a_study_are_told_apart(zoo, study):
    assert "this is a spec" in zoo("study", OGAN, status=2)
    assert "zoo study" in zoo("train", study(), status=2)


def test_the_schema_file_is_fresh():
    assert json.loads((bundled_specs() / "studies/schema.json").read_text()) == study_schema(), "run `make schema`"


@pytest.fixture(scope="module")
def validator():
    of_specs = Resource.from_contents(json.loads((bundled_specs() / "schema.json").read_text()))
    schema = study_schema() | {"$id": "file:///specs/studies/schema.json"}
    return jsonschema.Draft7Validator(schema, registry=Registry().with_resource("file:///specs/schema.json", of_specs))


@pytest.mark.parametrize("name", bundled(studies=True))
def test_every_bundled_study_is_listed_fits_the_schema_and_resolves(zoo, validator, name):
    assert name in zoo("list", "studies")
    validator.validate(json.loads(locate(name).read_bytes()))
    assert len({spec.model_dump_json(exclude={"description"}) for spec in specs(name).values()}) > 1


@pytest.mark.parametrize("wrong", [{"seed": [0]}, {"variants": {"a": {"system": {"type": "oagn"}}}}, {"seeds": [-1]}])
def test_the_schema_rejects_mistakes(validator, wrong):
    assert not validator.is_valid({"base": OGAN} | wrong)


def test_a_misspelt_built_in_score_is_refused_without_data(zoo, write):
    file = write("s.json", {"base": OGAN, "scores": ["latent_corelation"]})
    assert 'Did you mean "latent_correlation"' in zoo("check", file, status=2)
