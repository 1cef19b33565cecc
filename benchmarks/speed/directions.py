"""BigGAN-deep's forward pass and a direction step, beside pytorch-pretrained-biggan, on random weights."""

import tempfile
from functools import partial
from pathlib import Path

import torch
import torch.nn.functional as F
from pytorch_pretrained_biggan import BigGAN

import registry
from benchmarks.speed.steps import built, our_step
from benchmarks.speed.timing import DEVICE, compare, tuned
from tests.oracles.biggan import saved_biggan
from zoo.architectures.distances import masked_mean
from zoo.edits import apply_edits

SPEC, WEIGHTS = "specs/latent_directions.json", "stages.generator.system.generator.weights"


def their_model(folder, tune):
    model = BigGAN.from_pretrained(folder).to(DEVICE).eval().requires_grad_(False)
    for layer in model.modules():
        if tune and hasattr(layer, "weight_orig") and layer.weight_orig.ndim == 4:
            layer.weight_orig.data = layer.weight_orig.data.contiguous(memory_format=torch.channels_last)
    return model


def generate(model, z, tune):
    with tuned(tune):
        return model(z, F.one_hot(torch.arange(len(z), device=DEVICE), 1000).float(), 1.0).float()


def our_forward(folder, batch):
    return partial(built(SPEC, {WEIGHTS: folder}).sample, batch)


def their_forward(folder, batch, tune):
    return partial(generate, their_model(folder, tune), torch.randn(batch, 128, device=DEVICE), tune)


def their_step(folder, batch, tune):
    """The same objective, on the package's generator with its weights frozen."""
    model, edits = their_model(folder, tune), list(registry.build(SPEC).edits.values())
    vectors = torch.randn(3, 128, device=DEVICE, requires_grad=True)
    lengths = torch.ones(3, device=DEVICE, requires_grad=True)
    optimizer, each = torch.optim.Adam([vectors, lengths], 1e-3), torch.eye(3, device=DEVICE)

    def work():
        z, asked = torch.randn(batch, 128, device=DEVICE), torch.rand(batch, 3, device=DEVICE) * 2 - 1
        original, unit = generate(model, z, tune), F.normalize(vectors)
        loss = (unit @ unit.T - each).square().sum()
        for a in [*(asked * row for row in each), asked]:
            target, mask = apply_edits(edits, original, a)
            loss = loss + masked_mean((generate(model, z + a * lengths.sinh() @ unit, tune) - target).square(), mask)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    return work


def lines():
    with tempfile.TemporaryDirectory() as folder:
        saved_biggan(Path(folder))
        for batch in (4, 1, 19):
            ours, theirs = (partial(forward, folder, batch) for forward in (our_forward, their_forward))
            yield compare(f"BigGAN-deep: a forward pass, 128 px, batch {batch}", ours, theirs, (4, 2))
        for batch in (4, 7):
            ours = partial(our_step, SPEC, {WEIGHTS: folder, "train.batch_size": batch})
            yield compare(
                f"Directions over it: a step, batch {batch}", ours, partial(their_step, folder, batch), (4, 2)
            )
