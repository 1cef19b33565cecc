"""The paper-size MI-StackGAN step, beside the literal transcription that the tests check it against."""

from functools import partial

import torch
import torch.nn.functional as F

from benchmarks.speed.steps import built, our_step, random_batch
from benchmarks.speed.timing import DEVICE, compare, tuned
from tests.oracles.stackgan import LiteralStackGAN

SPEC = "specs/mi_stackgan_char_cnn_rnn.json"


def literal_step(spec, overrides, tune):
    literal, batch = LiteralStackGAN(built(spec, overrides)), random_batch(spec, overrides)
    d, g, t = (torch.optim.Adam(weights.values(), 2e-4, (0.5, 0.999)) for weights in (literal.d, literal.g, literal.t))
    average = [weight.detach().clone() for weight in literal.g.values()]

    def work():
        reals = [F.interpolate(batch["image"], 64, mode="bilinear", antialias=True), batch["image"]]
        with tuned(tune):
            literal.generate(batch["embedding"], *torch.randn(len(reals[0]), 228, device=DEVICE).split([128, 100], 1))
            loss = literal.discriminator_loss(reals, [real.roll(1, 0) for real in reals])
        d.zero_grad()
        loss.backward()
        d.step()
        with tuned(tune):
            loss = literal.generator_loss()
        loss.backward()
        for optimizer in (g, t):
            optimizer.step()
            optimizer.zero_grad()
        for mean, weight in zip(average, literal.g.values(), strict=True):
            mean.lerp_(weight.detach(), 0.001)

    return work


def lines():
    for batch in (24, 7):
        ours, theirs = (partial(step, SPEC, {"train.batch_size": batch}) for step in (our_step, literal_step))
        yield compare(f"MI-StackGAN: a step, paper size, batch {batch}", ours, theirs, (4, 1.6))
