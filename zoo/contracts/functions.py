"""The contracts of the small components that stand alone: edits, estimators, optimisers and rates."""

import io
import math

import torch
from hypothesis import strategies as st
from torch import nn

from zoo.contracts.base import SEEDS, Draw, contract, normal, require_close
from zoo.contracts.members import Member


@contract("edit")
def draws_within_its_limits_around_a_neutral_amount(member: Member, draw: Draw) -> None:
    edit, size = member.create(), draw(st.integers(8, 512))
    low, high = edit.limits(size)
    amounts = edit.draw(torch.linspace(0, 1 - 1e-6, 101), size)
    assert edit.unit, "name its unit."
    assert any([*edit.effect[:4], *edit.effect.colour]), "its effect changes nothing."
    assert low - 1e-5 <= amounts.min() < amounts.max() <= high + 1e-5, f"it must draw amounts from {low} to {high}."
    assert edit.coefficient(torch.tensor(edit.neutral), size) == 0, "its neutral amount must have the coefficient 0."
    steps = edit.coefficient(torch.linspace(low, high, 20), size).diff()
    assert (steps > 0).all() or (steps < 0).all(), "its coefficient must be monotone in the amount."


@contract("estimator")
def rewards_telling_pairs_apart(member: Member, draw: Draw) -> None:
    estimator, rows = member.create(), draw(st.integers(2, 16))
    negatives = estimator.negatives(rows)
    assert 1 <= negatives < rows, f"a batch of {rows} cannot give each pair {negatives} mismatched ones."
    scores = normal(draw(SEEDS), 1 + negatives, rows, draw(st.integers(1, 4)))
    value = estimator(scores[0], scores[1:])
    assert value.shape == (), "it must return a scalar."
    assert estimator(scores[0] + 1, scores[1:]) > value, "it must rise with the scores of matched pairs."
    assert estimator(scores[0], scores[1:] + 1) < value, "it must fall with the scores of mismatched pairs."
    assert estimator(200 * scores[0], 200 * scores[1:]).isfinite(), "it overflows for a confident critic."


@contract("optimizer", examples=4)
def descends_and_resumes_exactly(member: Member, draw: Draw) -> None:
    seed = draw(SEEDS)
    first = [nn.Parameter(normal(seed, *shape)) for shape in [(3,), (4, 3), (2, 3, 3, 3)]]

    def descend(optimizer: torch.optim.Optimizer, parameters: list[nn.Parameter]) -> float:
        for _ in range(5):
            optimizer.zero_grad()
            (loss := torch.stack([parameter.square().sum() for parameter in parameters]).sum()).backward()
            optimizer.step()
        return loss.item()

    optimizer = member.create()(first)
    assert all("lr" in group for group in optimizer.param_groups), 'a rate schedule needs an "lr" in every group.'
    early, saved = descend(optimizer, first), io.BytesIO()
    torch.save(optimizer.state_dict(), saved)
    second = [nn.Parameter(parameter.detach().clone()) for parameter in first]
    resumed = member.create()(second)
    resumed.load_state_dict(torch.load(io.BytesIO(saved.getvalue()), weights_only=True))
    assert descend(optimizer, first) < early, "it does not descend a bowl."
    descend(resumed, second)
    require_close(second, first, "it takes other steps once its state is saved and loaded.")


@contract("rate")
def is_a_multiplier_that_depends_on_the_step_alone(member: Member, draw: Draw) -> None:
    rate, steps = member.create(), [*range(1, 100), *draw(st.lists(st.integers(1, 10**7), max_size=5))]
    values = [rate(step) for step in steps]
    for step, value in zip(steps, values, strict=True):
        assert 0 <= value < math.inf, f"at step {step} it is {value}."
    assert any(values), "it is always 0."
    assert [rate(step) for step in reversed(steps)] == values[::-1], "it keeps state, which a resumed run would lose."
