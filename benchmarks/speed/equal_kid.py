"""The time for 1,000 images from the published checkpoint, beside tuned diffusers at an equal KID.

The peer tries three solvers, and then other step counts with the best. Of those within a deviation of its lowest KID,
its fastest counts. We take more steps until our KID is no higher than that one's. All start from the same noise.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch
from diffusers import DDPMPipeline, DPMSolverMultistepScheduler, UniPCMultistepScheduler

import registry
from benchmarks.speed.table import Line, Timing, data_folder
from benchmarks.speed.timing import DEVICE, seconds, tuned
from zoo.core.devices import image_chunks
from zoo.core.randomness import SampleNoise
from zoo.reports.pictures import to_picture

CHECKPOINT, SAMPLES, PEER_BATCH = "google/ddpm-cifar10-32", 1000, 50 if DEVICE.type == "cpu" else 500
NETWORK = {"type": "timm_features", "model": "inception_v3.tv_in1k", "size": 139}
SOLVERS = {
    "UniPC, Karras": partial(UniPCMultistepScheduler.from_config, use_karras_sigmas=True),
    "UniPC, even": UniPCMultistepScheduler.from_config,
    "DPM-Solver++, Karras": partial(DPMSolverMultistepScheduler.from_config, use_karras_sigmas=True),
}
FIRST_STEPS, OTHER_STEPS, OUR_STEPS = 10, (7, 14), range(4, 15)
OURS = {"type": "unipc", "noise_range": [0.12, 20]}


class Trial(NamedTuple):
    seconds: float
    kid: float
    error: float


def trial(title, draw, batches):
    images = []
    taken = sum(seconds(lambda batch=batch: images.extend(draw(batch))) for batch in batches)
    with tempfile.TemporaryDirectory() as folder:
        for number, image in enumerate(images):
            to_picture(image).save(Path(folder, f"{number}.png"))
        data = f"cifar10:{data_folder('cifar10')}"
        (score,) = registry.evaluate(folder, ["kid"], data=data, samples=SAMPLES, network=NETWORK)
    print(f"  {title}: {score.name} {score.figure}, {taken:.1f} s", file=sys.stderr)
    return Trial(taken, score.value, score.error)


def their_trial(pipeline, solver, steps):
    @torch.no_grad()
    def draw(numbers):
        scheduler, x = SOLVERS[solver](pipeline.scheduler.config), SampleNoise(0, numbers, (3, 32, 32), DEVICE)()
        scheduler.set_timesteps(steps)
        with tuned():
            for t in scheduler.timesteps:
                x = scheduler.step(pipeline.unet(x, t).sample.float(), t, x).prev_sample
        return x.clamp(-1, 1)

    return trial(f"{solver}, {steps} steps", draw, [range(i, i + PEER_BATCH) for i in range(0, SAMPLES, PEER_BATCH)])


def our_trial(system, steps):
    def draw(numbers):
        return system.sample(len(numbers), first=numbers.start, sampler=OURS | {"steps": steps})

    return trial(f"speczoo, {steps} steps", draw, image_chunks(SAMPLES, system.size, DEVICE))


def lines():
    pipeline = DDPMPipeline.from_pretrained(CHECKPOINT).to(DEVICE)
    pipeline.unet.to(memory_format=torch.channels_last)
    firsts = {solver: their_trial(pipeline, solver, FIRST_STEPS) for solver in SOLVERS}
    solver = min(firsts, key=lambda solver: firsts[solver].kid)
    trials = [*firsts.values(), *(their_trial(pipeline, solver, steps) for steps in OTHER_STEPS)]
    lowest = min(trials, key=lambda each: each.kid)
    theirs = min(each for each in trials if each.kid <= lowest.kid + lowest.error)
    system = registry.load(f"hf:{CHECKPOINT}")
    ours = (our_trial(system, steps) for steps in OUR_STEPS)
    taken = next((each.seconds for each in ours if each.kid <= theirs.kid), float("inf"))
    yield Line("DDPM: 1,000 images at an equal KID", Timing(taken), tuned=Timing(theirs.seconds), targets=(None, 2))
