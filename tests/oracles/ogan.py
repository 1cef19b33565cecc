"""O-GAN as its author trains it: one scalar, three passes of the encoder, and one optimiser."""

import torch
import torch.nn.functional as F

from tests.oracles.weights import copied


def pearson(u, v):
    u, v = ((x - x.mean(1, keepdim=True)) / x.std(1, correction=0, keepdim=True) for x in (u, v))
    return (u * v).mean(1)


class LiteralOGAN:
    def __init__(self, system):
        self.g, self.e = copied(system.generator), copied(system.encoder)
        self.layers = len(system.generator.convs)
        self.parameters = [*self.g.values(), *self.e.values()]

    def generate(self, z):
        g = self.g

        def linear(x, name):
            return F.linear(x, g[f"{name}.weight"], g[f"{name}.bias"])

        h = linear(z, "project").view(len(z), 4, 4, -1).permute(0, 3, 1, 2).contiguous()
        for i in range(self.layers):
            gamma, beta = (linear(linear(z, f"norms.{i}.{n}.0").relu(), f"norms.{i}.{n}.2") for n in ("gamma", "beta"))
            h = F.batch_norm(h, None, None, training=True, eps=1e-3)
            h = (h * (1 + gamma[:, :, None, None]) + beta[:, :, None, None]).relu()
            h = F.conv_transpose2d(h, g[f"convs.{i}.weight"], g[f"convs.{i}.bias"], stride=2, padding=1)
        return h.tanh()

    def encode(self, h):
        e = self.e
        for i in range(self.layers):
            h = F.conv2d(h, e[f"convs.{i}.weight"], e[f"convs.{i}.bias"], stride=2, padding=1)
            if i:
                h = F.batch_norm(h, None, None, e[f"norms.{i}.weight"], e[f"norms.{i}.bias"], True, eps=1e-3)
            h = F.leaky_relu(h, 0.2)
        return F.linear(h.permute(0, 2, 3, 1).flatten(1), e["project.weight"], e["project.bias"])

    def loss(self, real, z, weight=0.5):
        fake = self.generate(z)
        code, stopped = self.encode(fake), self.encode(fake.detach()).mean(1)
        gap = self.encode(real).mean(1) - stopped
        distance = (real - fake.detach()).square().mean((1, 2, 3))
        return torch.mean(gap + (code.mean(1) - stopped) + 0.25 * gap**2 / distance - weight * pearson(z, code))
