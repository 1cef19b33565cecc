import torch
from zoo.losses import NoiseMSE
from zoo.schedules import Cosine

schedule, loss, network = Cosine(steps=1000), NoiseMSE(), torch.nn.Conv2d(3, 3, 3, padding=1)
images, noise = torch.rand(8, 3, 32, 32) * 2 - 1, torch.randn(8, 3, 32, 32)
t = torch.randint(1, schedule.steps + 1, (8,))  # counted from 1
loss(network(schedule.diffuse(images, t, noise)), noise).backward()
