"""The paper-size MI-StackGAN step and its memory, beside the literal transcription that the tests use."""

import resource
import sys

import torch
import torch.nn.functional as F

from benchmarks.timing import BF16, DEVICE, compare, our_step, print_machine, tuned
from tests.oracles.stackgan import LiteralStackGAN


def literal_step(system, batch, tune):
    literal = LiteralStackGAN(system)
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


def main():
    system, batch, step = our_step("specs/mi_stackgan_char_cnn_rnn.json", {})
    step()
    step()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(f"\nMI-StackGAN: the process peaks at {peak / 1e9:.1f} GB over two steps")
    precisions = {"literal, fp32": False} | ({"literal, bf16": True} if BF16 else {})
    peers = {name: literal_step(system, batch, tune) for name, tune in precisions.items()}
    compare("MI-StackGAN: a training step, 128 px, batch 24", step, peers, rounds=2)


if __name__ == "__main__":
    print_machine()
    main()
