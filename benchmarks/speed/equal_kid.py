"""The time for 1,000 images from the published checkpoint, beside tuned diffusers at an equal KID.

The peer runs with its stock spacings, and then with a noise range like ours. In each group, its fastest trial within a
deviation of the lowest KID counts. We take more steps until our KID is no higher than that trial's. All start from the
same noise.
"""

import sys
import tempfile
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import torch
from diffusers import DDPMPipeline, DPMSolverMultistepScheduler, UniPCMultistepScheduler

import registry
from benchmarks.speed.table import Line, Timing, data_folder
from benchmarks.speed.timing import DEVICE, seconds, tuned
from zoo.core.runtime.allocator import keep_freed_memory
from zoo.core.runtime.randomness import SampleNoise
from zoo.reports.pictures import to_picture

CHECKPOINT, SAMPLES, PEER_BATCH = "google/ddpm-cifar10-32", 1000, 25 if DEVICE.type == "cpu" else 500
NETWORK = {"type": "timm_features", "model": "inception_v3.tv_in1k", "size": 139}
KARRAS = {"use_karras_sigmas": True}
RANGE = {"use_exponential_sigmas": True, "sigma_max": 20}
PEERS = {
    "stock spacings": [
        (UniPCMultistepScheduler, KARRAS, 10),
        (UniPCMultistepScheduler, KARRAS, 7),
        (DPMSolverMultistepScheduler, KARRAS, 10),
    ],
    "a noise range": [
        (UniPCMultistepScheduler, RANGE | {"sigma_min": 0.12}, 6),
        (UniPCMultistepScheduler, RANGE | {"sigma_min": 0.04}, 8),
    ],
}
OUR_STEPS = range(4, 13)
OURS = {"type": "unipc", "noise_range": [0.12, 20]}


class Trial(NamedTuple):
    seconds: float
    kid: float
    error: float


def trial(title, draw, batches):
    images = []
    draw(batches[0][:2])
    taken = sum(seconds(lambda batch=batch: images.extend(draw(batch))) for batch in batches)
    with tempfile.TemporaryDirectory() as folder:
        for number, image in enumerate(images):
            to_picture(image).save(Path(folder, f"{number}.png"))
        data = f"cifar10:{data_folder('cifar10')}"
        (score,) = registry.evaluate(folder, ["kid"], data=data, samples=SAMPLES, network=NETWORK)
    print(f"  {title}: {score.name} {score.figure}, {taken:.1f} s", file=sys.stderr)
    return Trial(taken, score.value, score.error)


def their_trial(pipeline, solver, settings, steps):
    @torch.no_grad()
    def draw(numbers):
        scheduler = solver.from_config(pipeline.scheduler.config, **settings)
        x = SampleNoise(0, numbers, (3, 32, 32), DEVICE)()
        scheduler.set_timesteps(steps)
        with tuned():
            for t in scheduler.timesteps:
                x = scheduler.step(pipeline.unet(x, t).sample.float(), t, x).prev_sample
        return x.clamp(-1, 1)

    batches = [range(first, first + PEER_BATCH) for first in range(0, SAMPLES, PEER_BATCH)]
    return trial(f"{solver.__name__} {settings}, {steps} steps", draw, batches)


def our_trial(system, steps):
    def draw(numbers):
        return system.sample(len(numbers), first=numbers.start, sampler=OURS | {"steps": steps})

    return trial(f"speczoo, {steps} steps", draw, system.chunks(SAMPLES))


def lines():
    keep_freed_memory()
    pipeline = DDPMPipeline.from_pretrained(CHECKPOINT).to(DEVICE)
    pipeline.unet.to(memory_format=torch.channels_last)
    ours = cache(partial(our_trial, registry.load(f"hf:{CHECKPOINT}")))
    for group, peers in PEERS.items():
        trials = [their_trial(pipeline, *peer) for peer in peers]
        lowest = min(trials, key=lambda each: each.kid)
        theirs = min(each for each in trials if each.kid <= lowest.kid + lowest.error)
        taken = next((each.seconds for each in map(ours, OUR_STEPS) if each.kid <= theirs.kid), float("inf"))
        title = f"DDPM: 1,000 images at an equal KID, the peer with {group}"
        yield Line(title, Timing(taken), tuned=Timing(theirs.seconds), targets=(None, 2))
