"""The training time in which we reach the Fréchet distance that denoising-diffusion-pytorch has after ten minutes.

Both are unconditional, and only training is timed. The peer has bf16, channels-last, fused Adam, its data in
memory, and ten times its default learning rate, which is meant for days.
"""

import sys
import tempfile
from pathlib import Path

import torch
from denoising_diffusion_pytorch import GaussianDiffusion, Unet
from ema_pytorch import EMA

import registry
from benchmarks.speed.table import Line, Timing, data_folder
from benchmarks.speed.timing import DEVICE, seconds, tuned
from zoo.core.runtime.allocator import keep_freed_memory
from zoo.datasets.base import chosen_rows
from zoo.reports.pictures import to_picture

SPEC = "specs/ddpm_fashion.json"
BUDGET, BATCH, ROUND = 600, 16, 1000
SAMPLES, PEER_SAMPLING_STEPS = 2000, 50
OUR_SAMPLER = {"type": "unipc", "steps": 20, "clip": True}
NETWORK = {"type": "timm_features", "model": "resnet18.a1_in1k", "size": 96}
METRIC = {"type": "frechet", "network": NETWORK, "samples": SAMPLES, "split": "test"}
PEER = {"dim": 16, "dim_mults": (1, 2, 4), "attn_heads": 1, "attn_dim_head": 16}
"""The best of the sizes that docs/speed.md lists."""


def frechet(source, data, sampler=None):
    return registry.evaluate(source, [METRIC], data=data, sampler=sampler)[0].value


def train_peer(images, folder):
    """Writes its samples into the folder, and returns the steps that it took."""
    torch.manual_seed(0)
    model = GaussianDiffusion(Unet(channels=1, **PEER), image_size=28, sampling_timesteps=PEER_SAMPLING_STEPS)
    model.to(DEVICE, memory_format=torch.channels_last)
    optimizer = torch.optim.Adam(model.parameters(), 1e-3, (0.9, 0.99), fused=True)
    average = EMA(model, beta=0.995, update_every=10)

    def step():
        with tuned():
            loss = model(images[torch.randint(len(images), (BATCH,))])
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        average.update()

    spent = 0.0
    while spent < BUDGET:
        spent += seconds(step)
    with tuned():
        samples = torch.cat([average.ema_model.eval().sample(50) for _ in range(SAMPLES // 50)])
    folder.mkdir()
    for number, image in enumerate(samples):
        to_picture(2 * image.float() - 1).save(folder / f"{number}.png")
    return int(average.step)


def time_to_reach(goal, data, folder):
    """Extends a run until it scores as well as the goal, or has taken as long as the peer."""
    steps = spent = 0
    while spent < BUDGET:
        steps += ROUND
        run = registry.train(SPEC, folder, {"system.denoiser.classes": 0, "train.steps": steps}, data=data)
        rates = [row["seconds/step"] for row in run.metrics if "seconds/step" in row]
        spent, score = steps * sum(rates) / len(rates), frechet(folder, data, OUR_SAMPLER)
        print(f"  speczoo: {score:.2f} after {steps:,} steps, {spent:.0f} s", file=sys.stderr)
        if score <= goal:
            return spent
    return float("inf")


def lines():
    keep_freed_memory()
    root = data_folder("fashion_mnist")
    data = f"fashion_mnist:{root}"
    split = registry.create("dataset", {"type": "fashion_mnist", "root": str(root)}).split("train")
    images = (split.batch(chosen_rows(len(split), len(split)))["image"].to(DEVICE) + 1) / 2
    with tempfile.TemporaryDirectory() as folder:
        steps = train_peer(images, Path(folder, "peer"))
        goal = frechet(Path(folder, "peer"), data)
        print(f"  denoising-diffusion-pytorch: {goal:.2f} after {steps:,} steps", file=sys.stderr)
        spent = time_to_reach(goal, data, Path(folder, "ours"))
    yield Line("DDPM: training to an equal Fréchet distance", Timing(spent), tuned=Timing(BUDGET), targets=(None, 2))
