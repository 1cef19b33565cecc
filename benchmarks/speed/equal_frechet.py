"""The training time in which we reach the Fréchet distance that denoising-diffusion-pytorch has after ten minutes.

Both are unconditional, and only training is timed. The peer has bf16, channels-last, fused Adam, its data in
memory, and ten times its default learning rate, which is meant for days.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from denoising_diffusion_pytorch import GaussianDiffusion, Unet
from ema_pytorch import EMA

import registry
from benchmarks.speed.table import Line, Timing, data_folder
from benchmarks.speed.timing import DEVICE, seconds, tuned
from zoo.core.allocator import keep_freed_memory
from zoo.datasets.base import chosen_rows
from zoo.reports.pictures import to_picture
from zoo.training.run import Run

BUDGET, BATCH, ROUND = 600, 16, 500
SAMPLES, SAMPLING_STEPS = 2000, 20
NETWORK = {"type": "timm_features", "model": "resnet18.a1_in1k", "size": 96}
METRIC = {"type": "frechet", "network": NETWORK, "samples": SAMPLES, "split": "test"}
PEERS = [
    {"dim": 16, "dim_mults": (1, 2, 4), "attn_heads": 1, "attn_dim_head": 16},
    {"dim": 32, "dim_mults": (1, 2, 2), "attn_heads": 1, "attn_dim_head": 16},
    {"dim": 32, "dim_mults": (1, 2, 4)},
]


def zoo(*arguments):
    return subprocess.run([sys.executable, "-m", "zoo", *map(str, arguments)], check=True, capture_output=True).stdout


def frechet(source, data):
    return json.loads(zoo("eval", source, "--data", data, "--metric", json.dumps(METRIC), "--json"))[0]["value"]


def train_peer(size, images, folder):
    """Writes its samples into the folder, and returns the steps that it took."""
    torch.manual_seed(0)
    model = GaussianDiffusion(Unet(channels=1, **size), image_size=28, sampling_timesteps=SAMPLING_STEPS)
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
    settings = ["system.denoiser.classes=0", f"system.sampler.steps={SAMPLING_STEPS}"]
    steps = spent = 0
    while spent < BUDGET:
        steps += ROUND
        changes = [word for setting in (*settings, f"train.steps={steps}") for word in ("--set", setting)]
        zoo("train", "specs/ddpm_fashion.json", "--data", data, "--out", folder, *changes)
        rates = [row["seconds/step"] for row in Run(folder).metrics if "seconds/step" in row]
        spent, score = steps * sum(rates) / len(rates), frechet(folder, data)
        print(f"  speczoo: {score:.2f} after {steps:,} steps, {spent:.0f} s", file=sys.stderr)
        if score <= goal:
            return spent
    return float("inf")


def lines():
    keep_freed_memory(DEVICE)
    root = data_folder("fashion_mnist")
    data, scores = f"fashion_mnist:{root}", []
    split = registry.create("dataset", {"type": "fashion_mnist", "root": str(root)}).split("train")
    images = (split.batch(chosen_rows(len(split), len(split)))["image"].to(DEVICE) + 1) / 2
    with tempfile.TemporaryDirectory() as folder:
        for number, size in enumerate(PEERS):
            steps = train_peer(size, images, Path(folder, str(number)))
            scores.append(frechet(Path(folder, str(number)), data))
            print(f"  {size}: {scores[-1]:.2f} after {steps:,} steps", file=sys.stderr)
        spent = time_to_reach(min(scores), data, Path(folder, "ours"))
    yield Line("DDPM: training to an equal Fréchet distance", Timing(spent), tuned=Timing(BUDGET), targets=(None, 2))
