"""Any part in any system of its family: it trains and samples, or `zoo check` says why not.

The parts are those of the shipped specs, and every registered component that fits a slot, so a new one joins unasked.
Each is tried until one spec takes it. ZOO_TEST_HOSTS=20 tries every pair.
"""

import os
import random
import re
from functools import cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import pytest

import registry
from tests.shrinking import shrink_specs
from zoo.architectures import Pretrained
from zoo.contracts.members import ready
from zoo.core.catalogue import components
from zoo.core.runtime.randomness import Draws
from zoo.core.specs.models import Slot, model_of
from zoo.core.specs.references import target_of
from zoo.core.specs.resolving import resolve
from zoo.losses import Term
from zoo.spaces import TokenizerVectors
from zoo.systems.diffusion import Diffusion
from zoo.systems.gan import GAN
from zoo.systems.masked import Masked
from zoo.training.batches import batch_indices
from zoo.training.cost import dry_run
from zoo.training.learner import Learner
from zoo.training.plan import make_plan

QUICK = {path.stem: str(path) for path in sorted(Path(__file__).parents[2].glob("specs/quick/*.json"))}
FAMILIES = {"diffusion": Diffusion, "gan": GAN, "masked": Masked}
PAPER_NAMES = {"discriminator": "encoder"}
HOSTS_OF_EACH_PART = int(os.environ.get("ZOO_TEST_HOSTS", 1))

# The only reasons to refuse a part that the zoo ships.
SENSELESS = [
    "denoises (images|motions), and the space holds|does not derive from (ImageSpace|Denoiser)",
    "trains on (images|motions), which the data set does not hold",
    r"there is no data\.(size|channels|skeleton|fps|max_frames) to copy",
    "this data has no labels",
    'the stage "(agent|tokenizer)"',
    "nothing would be trained|no loss plays the",  # in place of the adversarial loss
    "the discriminator is no encoder|does not derive from (Encoder|TreeGenerator)",
    "which the system does not publish|compares the scales of a generator",
    "reads overfitting from the signs",
    "losses.kl: its gradient reaches none",  # without a condition
]


class Part(NamedTuple):
    family: str
    slot: str
    entry: dict | str

    def __str__(self):
        return f"{self.family}-{self.slot}-{self.entry if isinstance(self.entry, str) else self.entry['type']}"


@cache
def system_of(host):
    return registry.resolve(QUICK[host]).system


def hosts_of(family):
    return [host for host in QUICK if issubclass(type(system_of(host)).__component__.target, FAMILIES[family])]


def as_written(node):
    """An entry without the values that follow the rest of its spec."""
    fields = type(node).model_fields
    return {name: value for name, value in node.model_dump(mode="json").items() if not target_of(fields[name].default)}


def slots_in(annotation):
    inner = getattr(annotation, "__args__", ()) + getattr(annotation, "__metadata__", ())
    return [annotation] if isinstance(annotation, Slot) else [slot for each in inner for slot in slots_in(each)]


def parts_of(family):
    """Conditioners come from the specs of every family."""
    found = []
    for slot, field in model_of(components("system")[family]).model_fields.items():
        for host in QUICK if slot == "conditioner" else hosts_of(family):
            value = getattr(system_of(host), slot, None) or getattr(system_of(host), PAPER_NAMES.get(slot, slot), None)
            for each in value.values() if slot == "losses" else [value] if value and slot != "type" else []:
                if slot == "prediction" or slots_in(field.rebuild_annotation()):
                    found.append(Part(family, slot, each if slot == "prediction" else as_written(each)))
        for member in (member for each in slots_in(field.rebuild_annotation()) for member in each.members().values()):
            fields = model_of(member).model_fields
            entry = {name: value for name, value in member.example.items() if not target_of(fields[name].default)}
            found.append(Part(family, slot, {"type": member.name, **entry}))
    return [part for part in {str(part): part for part in reversed(found)}.values() if belongs(part)]


def belongs(part):
    """A loss belongs if a member publishes what it asks for. What needs a stage or a download is tested apart."""
    if part.slot == "losses":
        needs = Term(registry.create("loss", {"type": part.entry["type"]})).needs
        members = [type(system_of(host)).__component__.target for host in hosts_of(part.family)]
        return any(set(needs) <= member.tensors.described().keys() for member in members)
    if part.slot == "space":
        return not issubclass(components("space")[part.entry["type"]].product, Pretrained | TokenizerVectors)
    return part.slot != "discriminator_optimizer" and part.entry != {"type": "dynamic"}


def placings(part, host):
    """The overrides that put a part in a spec. A loss replaces the first, or else goes beside them all."""
    system = system_of(host)
    slot = part.slot if part.slot in type(system).model_fields else PAPER_NAMES[part.slot]
    unscored = {f"metrics.{name}": "$remove" for name in registry.resolve(QUICK[host]).metrics}
    for path in [f"losses.{next(iter(system.losses))}", "losses.added"] if slot == "losses" else [slot]:
        yield {f"system.{path}": part.entry, "train.precision": "fp32", "train.device": "cpu", **unscored}


def fits(part, host):
    """Whether it passes `zoo check`, and then trains and samples."""
    for overrides in placings(part, host):
        try:
            dry_run(resolved := resolve(QUICK[host], overrides))
        except registry.SpecError as error:
            refusal = str(error)
        else:
            trains_and_samples(resolved)
            return True
        if not re.search("|".join(SENSELESS), refusal):
            pytest.fail(f"{host}: {refusal}")
    return False


def trains_and_samples(resolved):
    plan = ready(make_plan(resolved))
    system, size = plan.parts.system, plan.spec.train.batch_size
    draws = Draws(0, 1, size)
    batch = plan.split.batch(batch_indices(0, 1, size, len(plan.split)), draws)
    values = Learner(system, plan.spec.train).take_step([(batch, draws)])
    assert all(value.isfinite() for value in values.values())
    assert all(value > 0 for name, value in values.items() if name in ("gradient/denoiser", "gradient/generator"))
    asked = {"text": {"text": batch["caption"][0]}, "label": {"label": 0}}.get(system.conditioner.takes, {})
    assert all(sample.isfinite().all() for sample in system.sample(2, **asked))


@pytest.fixture(autouse=True)
def _small(monkeypatch, tmp_path_factory):
    shrink_specs(monkeypatch)
    monkeypatch.setenv("ZOO_CACHE", str(tmp_path_factory.getbasetemp() / "mixing"))  # the gaits are made once


@pytest.mark.parametrize("part", [part for family in FAMILIES for part in parts_of(family)], ids=str)
def test_invariants_a_part_fits_the_shipped_specs_of_its_family(part):
    hosts = hosts_of(part.family)
    random.Random(str(part)).shuffle(hosts)
    takers = (host for host in hosts if fits(part, host))
    assert list(islice(takers, HOSTS_OF_EACH_PART)), "no shipped spec takes it"
