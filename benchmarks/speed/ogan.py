"""The O-GAN step, beside the literal transcription that the tests check it against."""

from functools import partial

import torch

from benchmarks.speed.steps import built, our_step, random_batch
from benchmarks.speed.timing import DEVICE, compare, tuned
from tests.oracles.ogan import LiteralOGAN


def literal_step(spec, overrides, tune):
    system, images = built(spec, overrides), random_batch(spec, overrides)["image"]
    literal, latent_dim = LiteralOGAN(system), system.latent_dim
    optimizer = torch.optim.RMSprop(literal.parameters, 1e-4, alpha=0.99, eps=1e-7)

    def work():
        with tuned(tune):
            loss = literal.loss(images, torch.randn(len(images), latent_dim, device=DEVICE))
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    return work


def lines():
    for name, spec, batch in [("paper", "ogan", 64), ("paper", "ogan", 22), ("quick", "quick/ogan", 32)]:
        overrides = {"train.batch_size": batch, "train.ema": None, "system.optimizer": {"type": "rmsprop"}}
        ours, theirs = (partial(step, f"specs/{spec}.json", overrides) for step in (our_step, literal_step))
        yield compare(f"O-GAN: a step, {name} size, batch {batch}", ours, theirs, (3, 1.2))
