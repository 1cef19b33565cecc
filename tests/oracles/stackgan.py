"""MI-StackGAN, transcribed literally: doubling before convolving, tiled vectors, and three passes of each D."""

import torch
import torch.nn.functional as F

from tests.oracles.weights import copied


def conv(p, name, h, stride=1, padding=1):
    return F.conv2d(h, p[f"{name}.weight"], p.get(f"{name}.bias"), stride, padding)


def linear(p, name, x):
    return F.linear(x, p[f"{name}.weight"], p.get(f"{name}.bias"))


def norm(p, name, h):
    return F.batch_norm(h, None, None, p[f"{name}.weight"], p[f"{name}.bias"], training=True)


def glu(h):
    first, second = h.chunk(2, 1)
    return first * second.sigmoid()


def up(p, name, h):
    return glu(norm(p, f"{name}.1", conv(p, f"{name}.0", F.interpolate(h, scale_factor=2))))


def tiled(vector, h):
    return vector[:, :, None, None].repeat(1, 1, *h.shape[2:])


def bce(logits, label):
    return F.binary_cross_entropy_with_logits(logits, torch.full_like(logits, label))


def numbered(p, prefix):
    """The numbers that follow a prefix in the names of some parameters."""
    return sorted({int(name.removeprefix(prefix).split(".")[0]) for name in p if name.startswith(prefix)})


class LiteralStackGAN:
    def __init__(self, system):
        self.g, self.d, self.t = copied(system.generator), copied(system.discriminator), copied(system.critics)

    def generate(self, embedding, epsilon, z):
        g = self.g
        self.mu, self.log_variance = glu(linear(g, "augment", embedding)).chunk(2, 1)
        c = self.mu + (0.5 * self.log_variance).exp() * epsilon
        self.y = torch.cat([c, z], 1)
        h = glu(norm(g, "project.1", linear(g, "project.0", self.y))).view(len(z), -1, 4, 4)
        for i in numbered(g, "trunk."):
            h = up(g, f"trunk.{i}", h)
        self.h0, self.fakes = h, [conv(g, "heads.0", h).tanh()]
        for i in numbered(g, "branches."):
            branch = f"branches.{i}"
            h = glu(norm(g, f"{branch}.gate", conv(g, f"{branch}.join", torch.cat([tiled(c, h), h], 1))))
            for block in (f"{branch}.blocks.{j}" for j in numbered(g, f"{branch}.blocks.")):
                inner = glu(norm(g, f"{block}.1", conv(g, f"{block}.0", h)))
                h = h + norm(g, f"{block}.3", conv(g, f"{block}.2", inner))
            h = up(g, f"{branch}.up", h)
            self.fakes.append(conv(g, f"heads.{i + 1}", h).tanh())

    def judge(self, scale, h, mu):
        d, name = self.d, f"scales.{scale}"
        for i in numbered(d, f"{name}.body.")[:1] + numbered(d, f"{name}.body.")[1::2]:
            h = conv(d, f"{name}.body.{i}", h, stride=2 if d[f"{name}.body.{i}.weight"].shape[-1] == 4 else 1)
            h = F.leaky_relu(norm(d, f"{name}.body.{i + 1}.0", h) if i else h, 0.2)
        joined = norm(d, f"{name}.joined.0", conv(d, f"{name}.join", torch.cat([tiled(mu, h), h], 1)))
        conditional = conv(d, f"{name}.conditional", F.leaky_relu(joined, 0.2), padding=0)
        return conditional, conv(d, f"{name}.unconditional", h, padding=0)

    def discriminator_loss(self, reals, wrongs):
        total = 0
        for scale, images in enumerate(zip(reals, wrongs, self.fakes, strict=True)):
            real, wrong, fake = (self.judge(scale, image.detach(), self.mu.detach()) for image in images)
            total = total + bce(real[0], 1) + bce(wrong[0], 0) + bce(fake[0], 0)
            total = total + bce(real[1], 1) + bce(wrong[1], 1) + bce(fake[1], 0)
        return total

    def global_critic(self, h, y):
        for i in numbered(self.t, "global.features."):
            h = conv(self.t, f"global.features.{i}", h, stride=2).relu()
        h = linear(self.t, "global.first", torch.cat([h.flatten(1), y], 1)).relu()
        return linear(self.t, "global.rest.2", linear(self.t, "global.rest.0", h).relu())

    def local_critic(self, h, y):
        h = torch.cat([h, tiled(y, h)], 1)
        for name in ("first", "rest.0", "rest.2"):
            h = F.conv2d(h, self.t[f"local.{name}.weight"][:, :, None, None], self.t[f"local.{name}.bias"])
            h = h if name == "rest.2" else h.relu()
        return h

    def generator_loss(self, rho=3):
        logits = [each for scale, fake in enumerate(self.fakes) for each in self.judge(scale, fake, self.mu)]
        kl = (0.5 * (self.mu**2 + self.log_variance.exp() - 1 - self.log_variance)).mean()
        total = sum(bce(each, 1) for each in logits) + 2 * kl
        for weight, critic in [(0.5, self.global_critic), (1, self.local_critic)] if rho else []:
            matched, other = (critic(h, self.y.detach()) for h in (self.h0, self.h0.roll(1, 0)))
            total = total - rho * weight * ((-F.softplus(-matched)).mean() - F.softplus(other).mean())
        return total
