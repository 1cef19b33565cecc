"""The contracts of augments."""

from dataclasses import replace
from typing import Any

import torch
from hypothesis import strategies as st

from zoo.contracts.base import SEEDS, Draw, contract, normal, require_close
from zoo.contracts.members import Member
from zoo.core.runtime.randomness import Draws
from zoo.training.cost import META

ROWS = 16


@contract("augment", examples=4)
def transforms_each_image_by_its_own_draws(member: Member, draw: Draw) -> None:
    augment, seed, side = member.create(), draw(SEEDS), draw(st.sampled_from([8, 16]))
    images, draws = normal(seed, ROWS, draw(st.sampled_from([3, 1])), side, side).tanh(), Draws(seed, 1, ROWS)
    before, global_state = images.clone(), torch.get_rng_state()
    seen = augment(images, draws)
    assert (seen.shape, seen.dtype) == (images.shape, images.dtype), "it changes the shape or the type of the images."
    assert seen.isfinite().all(), "its images are not finite."
    assert torch.equal(global_state, torch.get_rng_state()), "it draws from the global generator. Use `draws`."
    require_close(images, before, "it changes its input, which losses share.")
    require_close(augment(images, draws), seen, "the same draws give two results.")
    part = replace(draws, rows=slice(3, 8))
    require_close(augment(images[3:8], part), seen[3:8], "an image depends on how its batch is split.", 1e-5)


@contract("augment", examples=2)
def has_the_gradients_that_a_penalty_needs(member: Member, draw: Draw) -> None:
    augment, seed = member.create(), draw(SEEDS)
    images, weights = normal(seed, 2, ROWS, 3, 8, 8).tanh().requires_grad_()
    score = (augment(images, Draws(seed, 1, ROWS)) * weights).square().sum()
    (gradient,) = torch.autograd.grad(score, images, create_graph=True)
    assert gradient.any(), "no gradient passes through it to the generator."
    assert torch.autograd.grad(gradient.square().sum(), weights)[0].isfinite().all(), "its second gradient is infinite."
    seen = member.create().to(META)(images.detach().to(META), Draws(seed, 1, ROWS, device=META))
    assert seen.shape == images.shape, "it fails on the meta device."


@contract("augment", examples=2)
def adapts_alike_in_parts_and_after_a_resume(member: Member, draw: Draw) -> None:
    seed = draw(SEEDS)

    def take_step(augment: Any, step: int, parts: int) -> None:
        scores, size = normal(seed + step, ROWS, 2) + 1, ROWS // parts
        for rows in (slice(start, start + size) for start in range(0, ROWS, size)):
            augment.observe(scores[rows], Draws(seed, step, ROWS, rows))
        augment.after_step(step)

    whole, split = member.create(), member.create()
    for step in range(1, 10):
        take_step(whole, step, 1)
        take_step(split, step, 4)
        split, saved = member.create(), split.state_dict()
        split.load_state_dict(saved)
    require_close(split.state_dict(), whole.state_dict(), "a step in parts, or a resume, changes how it adapts.", 1e-6)
