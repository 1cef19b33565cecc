"""The contracts of spaces and conditioners."""

import numpy as np
import torch

from zoo.contracts.base import SEEDS, Draw, contract, require_close
from zoo.contracts.members import Member
from zoo.datasets.base import Batch
from zoo.spaces.base import ImageSpace
from zoo.training.plan import Plan

ROWS = 3


@contract("space", examples=1)
def has_the_shape_and_range_that_it_declares(member: Member, draw: Draw) -> None:
    plan = member.plan(draw(SEEDS))
    space, batch = plan.parts.system.space.eval(), _batch(plan, ROWS)
    x, _ = space.read(batch)
    assert x.shape[1:] == space.shape, f"its rows have the shape {tuple(x.shape[1:])}, not {space.shape}."
    assert x.abs().max() <= space.bound + 1e-5, f"x reaches {x.abs().max():g}, beyond its bound of {space.bound:g}."
    alone, _ = space.read(_batch(plan, 1))
    require_close(alone, x[: len(alone)], "an example's x depends on its batch.", 1e-3)
    back = space.decode(x.clone().requires_grad_())
    assert back.requires_grad, "its way back must carry gradients."
    if isinstance(space, ImageSpace):
        assert back.shape == batch["image"].shape, f"its way back gives the shape {tuple(back.shape)}."


@contract("conditioner", examples=1)
def embeds_each_example_and_hides_it_whole(member: Member, draw: Draw) -> None:
    plan = member.plan(draw(SEEDS))
    system = plan.parts.system.eval()
    conditioner = system.conditioner
    if not system.is_conditional:
        return
    vectors = conditioner.embed(_batch(plan, ROWS))
    assert vectors.shape == (ROWS, conditioner.width), f"its vectors have the shape {tuple(vectors.shape)}."
    require_close(conditioner.embed(_batch(plan, 1)), vectors[:1], "a condition depends on its batch.", 1e-4)
    hidden = conditioner.hide(vectors, torch.tensor([True, True, False]))
    require_close(hidden[0], hidden[1], "a hidden condition still tells of its example.")
    require_close(hidden[2], vectors[2], "hiding one condition changes another.")


def _batch(plan: Plan, rows: int) -> Batch:
    assert plan.split is not None
    return plan.split.batch(np.arange(rows))
