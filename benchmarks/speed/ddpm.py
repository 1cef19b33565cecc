"""A sampling step and a training step of the U-Net, beside diffusers with the same weights."""

import tempfile
from functools import partial
from pathlib import Path

import torch
import torch.nn.functional as F
from diffusers import DDPMPipeline
from diffusers.training_utils import EMAModel

from benchmarks.speed.steps import built, our_step, random_batch
from benchmarks.speed.timing import DEVICE, compare, tuned
from zoo.interop.diffusers import write_diffusers

PAPER, QUICK = "specs/ddpm.json", "specs/quick/ddpm.json"
STEPS = 5


def their_pipeline(spec, tune, compile):
    with tempfile.TemporaryDirectory() as folder:
        write_diffusers(built(spec), Path(folder, "pipeline"))
        pipeline = DDPMPipeline.from_pretrained(Path(folder, "pipeline")).to(DEVICE)
    pipeline.set_progress_bar_config(disable=True)
    if tune:
        pipeline.unet.to(memory_format=torch.channels_last)
    if compile:
        pipeline.unet.compile()
    return pipeline


def our_sampling(spec, batch, compile=False):
    system = built(spec)
    if compile:
        system.compile()
    return lambda: system.sample(batch, sampler={"type": "ancestral", "steps": STEPS})


def their_sampling(spec, batch, tune, compile=False):
    pipeline = their_pipeline(spec, tune, compile)

    def work():
        with tuned(tune):
            pipeline(batch, num_inference_steps=STEPS, output_type="np")

    return work


def their_step(spec, overrides, tune, compile=False):
    pipeline, images = their_pipeline(spec, tune, compile), random_batch(spec, overrides)["image"]
    unet, scheduler = pipeline.unet.train(), pipeline.scheduler
    optimizer = torch.optim.Adam(unet.parameters(), 2e-4, fused=tune or None)
    average = EMAModel(unet.parameters(), foreach=tune)

    def work():
        noise, t = torch.randn_like(images), torch.randint(1000, (len(images),), device=DEVICE)
        with tuned(tune):
            predicted = unet(scheduler.add_noise(images, noise, t), t).sample
        F.mse_loss(predicted.float(), noise).backward()
        torch.nn.utils.clip_grad_norm_(unet.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        average.step(unet.parameters())

    return work


def lines():
    for name, spec, batch in [("paper", PAPER, 16), ("paper", PAPER, 3), ("quick", QUICK, 300)]:
        title = f"DDPM: {STEPS} sampling steps, {name} size, batch {batch}"
        ours, theirs = partial(our_sampling, spec, batch), partial(their_sampling, spec, batch)
        yield compare(title, ours, theirs, (2.7, 1.35), compiled=batch == 16)
    for name, spec, batch in [("paper", PAPER, 16), ("paper", PAPER, 45), ("quick", QUICK, 12)]:
        overrides = {"train.batch_size": batch, "system.optimizer": {"type": "adam"}}
        ours, theirs = partial(our_step, spec, overrides), partial(their_step, spec, overrides)
        title = f"DDPM: a step, {name} size, batch {batch}"
        yield compare(title, ours, theirs, (2.4, 1.3), compiled=batch == 16)
