"""BigGAN-deep's forward pass and a direction step, beside pytorch-pretrained-biggan, on random weights."""

import copy
import tempfile
from pathlib import Path

import torch
import torch.nn.functional as F

from benchmarks.timing import DEVICE, TUNED, compare, our_step, print_machine, tuned
from tests.oracles.biggan import saved_biggan
from zoo.architectures.distances import masked_mean
from zoo.core.randomness import Draws
from zoo.edits import apply_edits

BATCH = 4


def generate(model, z, tune):
    with tuned(tune):
        return model(z, F.one_hot(torch.arange(len(z), device=DEVICE), 1000).float(), 1.0).float()


def direction_step(model, system, tune):
    """The same objective, on the package's generator with its weights frozen."""
    vectors = torch.randn(3, 128, device=DEVICE, requires_grad=True)
    lengths = torch.ones(3, device=DEVICE, requires_grad=True)
    optimizer, edits = torch.optim.Adam([vectors, lengths], 1e-3), list(system.edits.values())

    def work():
        z, asked = system.latents(BATCH), system.draw_coefficients(Draws(0, 1, BATCH, None, DEVICE))
        original, unit = generate(model, z, tune), F.normalize(vectors)
        loss = (unit @ unit.T - torch.eye(3, device=DEVICE)).square().sum()
        for a in [*system.one_at_a_time(asked), asked]:
            target, mask = apply_edits(edits, original, a)
            loss = loss + masked_mean((generate(model, z + a * lengths.sinh() @ unit, tune) - target).square(), mask)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    return work


def main():
    with tempfile.TemporaryDirectory() as folder:
        plain = saved_biggan(Path(folder)).to(DEVICE)
        system, _, step = our_step(
            "specs/latent_directions.json", {"stages.generator.system.generator.weights": folder}
        )
    fast = copy.deepcopy(plain)
    for layer in fast.modules():
        if hasattr(layer, "weight_orig") and layer.weight_orig.ndim == 4:
            layer.weight_orig.data = layer.weight_orig.data.contiguous(memory_format=torch.channels_last)
    peers = {"pytorch-pretrained-biggan as installed": (plain, False), f"the same, {TUNED}": (fast, True)}
    z = system.latents(BATCH)
    forwards = {name: lambda peer=peer: generate(peer[0], z, peer[1]) for name, peer in peers.items()}
    compare(f"BigGAN-deep: a forward pass, 128 px, batch {BATCH}", lambda: system.sample(BATCH), forwards, rounds=3)
    steps = {name: direction_step(model, system, tune) for name, (model, tune) in peers.items()}
    compare(f"Latent directions: a training step, batch {BATCH}", step, steps, rounds=2)


if __name__ == "__main__":
    print_machine()
    main()
