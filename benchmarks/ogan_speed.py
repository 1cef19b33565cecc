"""The paper-size O-GAN step, beside the literal transcription that the tests check it against."""

import torch

from benchmarks.timing import BF16, DEVICE, compare, our_step, print_machine, tuned
from tests.oracles.ogan import LiteralOGAN


def literal_step(system, images, tune):
    literal = LiteralOGAN(system)
    optimizer = torch.optim.RMSprop(literal.parameters, 1e-4, alpha=0.99, eps=1e-7)

    def work():
        with tuned(tune):
            loss = literal.loss(images, torch.randn(len(images), system.latent_dim, device=DEVICE))
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    return work


def main():
    system, batch, step = our_step("specs/ogan.json", {})
    precisions = {"literal, fp32": False} | ({"literal, bf16": True} if BF16 else {})
    peers = {name: literal_step(system, batch["image"], tune) for name, tune in precisions.items()}
    compare("O-GAN: a training step, 128 px, batch 64", step, peers, rounds=3)


if __name__ == "__main__":
    print_machine()
    main()
