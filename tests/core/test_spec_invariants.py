import json

from hypothesis import given
from hypothesis import strategies as st

import registry
from tests.support import GAUSSIAN_SAMPLERS, GAUSSIAN_SCHEDULES, TINY_DDPM
from zoo.core.specs.document import Document, differences, walk
from zoo.core.specs.layers import Layer, Origin, overrides_layer

keys = st.sampled_from("abc")
leaves = st.none() | st.integers(0, 3) | st.lists(st.integers(0, 3), max_size=2)
trees = st.dictionaries(keys, st.recursive(leaves, lambda inner: st.dictionaries(keys, inner), max_leaves=6))
changes = st.fixed_dictionaries(
    {},
    optional={
        "seed": st.integers(0, 2**40),
        "description": st.text().filter(lambda text: not text.startswith("$")),
        "data.size": st.sampled_from([8, 16]),
        "system.schedule.type": st.sampled_from(GAUSSIAN_SCHEDULES),
        "system.sampler.type": st.sampled_from(GAUSSIAN_SAMPLERS),
        "system.optimizer.lr": st.floats(1e-9, 10),
        "system.denoiser.multipliers": st.lists(st.integers(1, 4), min_size=2, max_size=3),
        "system.losses.extra": st.just({"type": "x0_mse", "weight": 0.5}),
        "train.ema": st.none() | st.floats(0, 0.999),
    },
)


def merged(*layers):
    document, problems = Document(Origin("")), []
    for number, values in enumerate(layers):
        document.merge(Layer(values, Origin(str(number))), problems)
    assert not problems
    return document


def leaves_of(tree):
    return {p: v for p, v in walk(tree) if not isinstance(v, dict) and all(isinstance(key, str) for key in p)}


@given(trees, trees)
def test_merging_is_idempotent_and_an_empty_layer_is_neutral(a, b):
    assert merged(a, {}).values == merged({}, a).values == merged(a, a).values == a
    assert merged(a, b, b).values == merged(a, b).values


@given(trees, trees)
def test_the_later_layer_wins_and_the_rest_survives_with_its_origin(a, b):
    written = leaves_of(b)
    touched = {place for place, _ in walk(b)}
    kept = {
        place: value
        for place, value in leaves_of(a).items()
        if place not in touched and not any(place[:n] in written for n in range(len(place)))
    }
    document = merged(a, b)
    assert leaves_of(document.values) == kept | written
    assert all(document.origin(place).name == str(int(place in written)) for place in kept | written)


@given(trees, trees, keys)
def test_a_changed_type_drops_the_arguments_and_removal_drops_the_entry(a, b, key):
    assert merged({key: a | {"type": "x"}}, {key: b | {"type": "y"}}).values == {key: b | {"type": "y"}}
    assert merged(a | {key: b}, {key: "$remove"}).values == {k: v for k, v in a.items() if k != key}


@given(trees, trees)
def test_trees_have_no_differences_exactly_when_equal(a, b):
    assert (not list(differences(a, b))) == (a == b)


@given(trees, st.randoms())
def test_dotted_overrides_nest_in_any_order(tree, random):
    pairs = [(".".join(place), value) for place, value in leaves_of(tree).items()]
    random.shuffle(pairs)
    assert leaves_of(overrides_layer(dict(pairs), Origin(""), []).values) == leaves_of(tree)


@given(changes)
def test_a_resolved_spec_round_trips_as_object_dict_and_file(write, overrides):
    spec = registry.resolve(TINY_DDPM, overrides)
    assert registry.resolve(spec) == spec
    assert registry.resolve(spec.model_dump()) == spec
    assert registry.resolve(write("resolved.json", spec.model_dump_json())) == spec
    assert registry.Spec.model_validate(json.loads(spec.model_dump_json())) == spec


@given(changes)
def test_overrides_equal_a_file_that_extends(write, overrides):
    write("base.json", TINY_DDPM)
    child = write("child.json", {"extends": "base.json"} | overrides_layer(overrides, Origin(""), []).values)
    assert registry.resolve(child) == registry.resolve(TINY_DDPM, overrides)
