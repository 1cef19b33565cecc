"""A sampling step and a training step of the published U-Net, beside diffusers."""

import tempfile
from pathlib import Path

import torch
import torch.nn.functional as F
from diffusers import DDPMPipeline
from diffusers.training_utils import EMAModel

from benchmarks.timing import DEVICE, TUNED, compare, our_step, print_machine, tuned
from zoo.interop.diffusers import write_diffusers

BATCH = 16
STEPS = 2


def sampling(pipeline, tune):
    def work():
        with tuned(tune):
            pipeline(BATCH, num_inference_steps=STEPS, output_type="np")

    return work


def training(pipeline, images, tune):
    unet, scheduler = pipeline.unet.train(), pipeline.scheduler
    optimizer = torch.optim.Adam(unet.parameters(), 2e-4, fused=tune or None)
    average = EMAModel(unet.parameters(), foreach=tune)

    def work():
        noise, t = torch.randn_like(images), torch.randint(1000, (BATCH,), device=DEVICE)
        with tuned(tune):
            predicted = unet(scheduler.add_noise(images, noise, t), t).sample
        F.mse_loss(predicted.float(), noise).backward()
        torch.nn.utils.clip_grad_norm_(unet.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        average.step(unet.parameters())

    return work


def main():
    system, batch, step = our_step("specs/ddpm.json", {"train.batch_size": BATCH})
    with tempfile.TemporaryDirectory() as folder:
        write_diffusers(system, Path(folder, "pipeline"))
        plain, fast = (DDPMPipeline.from_pretrained(Path(folder, "pipeline")).to(DEVICE) for _ in range(2))
    fast.unet.to(memory_format=torch.channels_last)
    peers = {"diffusers as installed": (plain, False), f"diffusers, {TUNED}": (fast, True)}
    for pipeline, _ in peers.values():
        pipeline.set_progress_bar_config(disable=True)
    compare(
        f"DDPM: {STEPS} sampling steps, batch {BATCH}",
        lambda: system.sample(BATCH, sampler={"type": "ancestral", "steps": STEPS}),
        {name: sampling(*peer) for name, peer in peers.items()},
        rounds=5,
    )
    trainers = {name: training(pipeline, batch["image"], tune) for name, (pipeline, tune) in peers.items()}
    compare(f"DDPM: a training step, batch {BATCH}", step, trainers, rounds=3)


if __name__ == "__main__":
    print_machine()
    main()
