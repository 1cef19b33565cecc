"""The contracts of whatever needs a system around it, and of systems themselves."""

import json
import math
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest import mock

import torch
from hypothesis import strategies as st
from torch import Tensor

from zoo.contracts.base import SEEDS, Draw, contract, require_close, require_images
from zoo.contracts.members import KEY, Member, serves_only_metrics
from zoo.core.catalogue import KINDS
from zoo.core.runtime.hashing import state_fingerprint
from zoo.core.runtime.randomness import Draws, seeded
from zoo.core.specs.building import build_parts
from zoo.core.specs.describing import describe
from zoo.losses.base import Term
from zoo.metrics.base import Subject
from zoo.systems.abilities import Samples
from zoo.systems.images import ImageGenerator
from zoo.training import loop
from zoo.training.batches import batch_indices
from zoo.training.cost import META, dry_run
from zoo.training.plan import Plan, make_plan
from zoo.training.weights import open_system, save_weights

MOST_STEPS = 20
"""Within so many batches, even a weight that few examples use, such as that of a dropped label, has a gradient."""


@contract(*KINDS, examples=1)
def is_documented_and_builds(member: Member, draw: Draw) -> None:
    described = describe(member.component)
    assert described["doc"], "give it a docstring."
    bare = [name for name, parameter in described["parameters"].items() if not parameter["description"]]
    assert not bare, f"describe {', '.join(bare)} under Args in its docstring."
    assert all(described["tensors"].values()), "give each tensor that it publishes a docstring."
    made = member.plan().parts.system if member.component.kind == "system" else member.create()
    assert isinstance(made, member.component.product), f"it makes a {type(made).__name__}, unlike its annotation."


@contract("architecture", "conditioner", "system", unless=serves_only_metrics, examples=1)
def gives_every_parameter_a_gradient(member: Member, draw: Draw) -> None:
    plan = member.plan(draw(SEEDS))
    system = plan.parts.system
    unreached = {name: parameter for name, parameter in system.named_parameters() if parameter.requires_grad}
    for step in range(1, MOST_STEPS + 1):
        if unreached:
            values = _values(plan, step).values()
            total = torch.stack([(1 + k / 7) * value for k, value in enumerate(values)]).sum()  # so that none cancel
            unreached = {name: unreached[name] for name in unreached.keys() - _reached(total, unreached)}
    assert not unreached, f"no loss reaches {', '.join(sorted(unreached))}."


@contract("architecture", "conditioner", "space", "system", unless=serves_only_metrics, examples=1)
def survives_saving_and_loading(member: Member, draw: Draw) -> None:
    plan = member.plan(draw(SEEDS))
    system = plan.parts.system
    _values(plan)  # which moves any running statistics
    system.spec = plan.spec.model_copy(update={"seed": plan.spec.seed + 1})  # what it fails to save now differs
    with TemporaryDirectory() as folder:
        save_weights(system, Path(folder, "model.safetensors"))
        loaded = open_system(folder)
    loaded.attach(plan.split)
    require_close(_values(plan, system=loaded), _values(plan, system=system.eval()), "its losses differ once loaded.")


@contract("architecture", "conditioner", "loss", "space", "system", "times", unless=serves_only_metrics, examples=1)
def runs_on_the_meta_device(member: Member, draw: Draw) -> None:
    host = member.host
    if member.component.kind == "system":
        dry_run(host)
        return
    with META:
        parts = build_parts(host)
        batch = parts.data.example(4) if parts.data else {}
    system = parts.system
    tensors = system.tensors(system, batch, Draws(0, 1, 4, device=META))
    for term in [system.terms[KEY]] if KEY in system.terms else system.terms.values():
        term(_inputs(term, tensors))


@contract("loss", examples=3)
def is_finite_and_reaches_its_networks(member: Member, draw: Draw) -> None:
    plan = member.plan(draw(SEEDS))
    system, tensors = plan.parts.system, _tensors(plan, draw(st.integers(1, 1000)))
    term = system.terms[KEY]
    inputs = _inputs(term, tensors)
    before = {name: value.detach().clone() for name, value in inputs.items() if isinstance(value, Tensor)}
    values = term(inputs)
    require_close({name: inputs[name] for name in before}, before, "it changes tensors that other losses share.")
    for side, value in values.items():
        assert value.isfinite(), f"its value is {value.item()}."
        networks = [name for phase in system.phases for name in phase if side in (None, name) and term.trains(name)]
        trained = {
            f"{network}.{name}": parameter
            for network in networks
            for name, parameter in system.get_submodule(network).named_parameters()
            if parameter.requires_grad
        }
        assert _reached(value, trained), f"its gradient reaches none of the networks that it trains: {networks}."
    own = {name: parameter for name, parameter in term.named_parameters() if parameter.requires_grad}
    assert _reached(torch.stack(list(values.values())).sum(), own) == own.keys(), "it leaves a parameter unused."


@contract("conditioner", "sampler", "schedule", "space", "system", examples=1)
def samples_repeat_under_a_seed(member: Member, draw: Draw) -> None:
    system, seed = member.plan().parts.system, draw(SEEDS)
    if not issubclass(type(system), Samples):
        return
    weights, global_state = state_fingerprint(system), torch.get_rng_state()
    samples = system.sample(3, seed=seed)
    assert torch.equal(global_state, torch.get_rng_state()), "it draws from the global generator."
    assert all(sample.isfinite().all() for sample in samples), "its samples are not finite."
    require_close(system.sample(3, seed=seed), samples, "one seed gives two results.")
    assert not all(map(torch.equal, system.sample(3, seed=seed + 1), samples)), "it ignores the seed."
    assert state_fingerprint(system) == weights, "sampling changes its weights or statistics."
    if isinstance(system, ImageGenerator):
        require_images(samples, (3, system.channels, system.size, system.size))
        require_close(system.sample(2, seed=seed, first=1), samples[1:], "a sample depends on its batch.", 1e-3)


@contract("system", examples=1)
def resumes_exactly(member: Member, draw: Draw) -> None:
    def trained(folder: Path, steps: int) -> str:
        spec = member.host.spec.model_copy(deep=True)
        spec.train.steps = steps
        run = loop.train(make_plan(replace(member.host, spec=spec)), folder, folder.parent / "stages")
        return state_fingerprint(open_system(str(run.path)))

    if member.plan().ready:
        return
    with TemporaryDirectory() as folder:
        begun = trained(Path(folder, "resumed"), 1)
        with mock.patch.object(member.component.target, "preview", return_value={}):  # once is enough, and it is slow
            resumed, straight = (trained(Path(folder, name), 2) for name in ("resumed", "straight"))
    assert resumed != begun, "a step changes nothing."
    assert resumed == straight, "a resumed run ends on other weights."


@contract("metric", examples=1)
def scores_repeat_and_leave_the_system_alone(member: Member, draw: Draw) -> None:
    plan, seed = member.plan(), draw(SEEDS)
    system, metric = plan.parts.system.eval(), plan.parts.metrics[KEY]
    weights = state_fingerprint(system)
    scores, again = (metric(Subject(system, plan.parts.data, seed)) for _ in range(2))
    assert scores, "it gives no score."
    assert all(math.isfinite(score.value) for score in scores), f"it gives {', '.join(map(str, scores))}."
    assert len({score.name for score in scores}) == len(scores), "two of its scores have one name."
    if declared := vars(type(metric)).get("score_names"):
        given = {score.name.partition("[")[0] for score in scores}
        assert given <= set(declared), f"its score_names lack {', '.join(sorted(given - set(declared)))}."
    assert scores == again, "one seed gives two results."
    assert state_fingerprint(system) == weights, "it changes the system's weights or statistics."
    json.dumps([dict(score.protocol) for score in scores])


def _tensors(plan: Plan, step: int, system: Any = None) -> Any:
    system, size = system or plan.parts.system, plan.spec.train.batch_size
    draws = Draws(0, step, size)
    batch = {} if plan.split is None else plan.split.batch(batch_indices(0, step, size, len(plan.split)), draws)
    return system.tensors(system, batch, draws)


def _inputs(term: Term, tensors: Any) -> dict[str, Any]:
    return {name: getattr(tensors, name) for name in term.needs}


def _values(plan: Plan, step: int = 1, system: Any = None) -> dict[str, Tensor]:
    """Every side of every loss term, on one batch."""
    tensors = _tensors(plan, step, system)
    with seeded("dropout", step):
        return {
            f"{name}.{side}": value
            for name, term in tensors.system.terms.items()
            for side, value in term(_inputs(term, tensors)).items()
        }


def _reached(value: Tensor, parameters: dict[str, Tensor]) -> set[str]:
    """The parameters that a value has a gradient for, which must be finite."""
    if not value.requires_grad or not parameters:
        return set()
    found = torch.autograd.grad(value, list(parameters.values()), retain_graph=True, materialize_grads=True)
    gradients = dict(zip(parameters, found, strict=True))
    for name, gradient in gradients.items():
        assert gradient.isfinite().all(), f"the gradient of {name} is not finite."
    return {name for name, gradient in gradients.items() if gradient.any()}
