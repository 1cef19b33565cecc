"""M2DM's second stage, written the plain way: padded batches, one formula at a time, nothing cached."""

import math

import torch
import torch.nn.functional as F

STRENGTH, MASK_SHARE = 0.9, 0.9


def cumulative(t, steps, importance, codes):
    """ᾱ_t, γ̄_t and β̄_t."""
    time = torch.as_tensor(t, dtype=torch.float64, device=importance.device) / steps
    u = time - STRENGTH / math.pi * (importance.double() - 1).clamp(-1, 1) * torch.sin(math.pi * time)
    return 1 - u, MASK_SHARE * u, (1 - MASK_SHARE) * u / codes


def reverse(predicted, xt, s, t, steps, by_code):
    """p(x_s | x_t), (N, L, K + 1), from P (N, L, K) and steps (N,), by the two closed forms."""
    codes = len(by_code)
    early, late = (cumulative(step[:, None, None], steps, by_code, codes) for step in (s, t))
    alpha, gamma = late[0] / early[0], (late[1] - early[1]) / (1 - early[1])
    tables = (*early, *late, alpha, gamma, (1 - alpha - gamma) / codes)
    keep_s, mask_s, each_s, keep_t, mask_t, each_t, alpha, gamma, beta = (table.to(predicted) for table in tables)

    weight = predicted / mask_t
    from_mask = weight * gamma * keep_s + (weight * gamma * each_s).sum(2, keepdim=True)
    from_mask = torch.cat([from_mask, (weight * mask_s).sum(2, keepdim=True)], 2)

    seen = F.one_hot(xt, codes + 1)[..., :codes].to(predicted)
    weight = predicted / (keep_t * seen + each_t)
    from_code = weight * beta * keep_s + (weight * beta * each_s).sum(2, keepdim=True)
    from_code = from_code + seen * (weight * alpha * keep_s + (weight * alpha * each_s).sum(2, keepdim=True))
    return torch.where((xt == codes)[..., None], from_mask, F.pad(from_code, (0, 1)))


def waves(position, count):
    return position[..., None] / 1000 ** (torch.arange(count, device=position.device) / count)


def sinusoids(position, width):
    return torch.cat([waves(position, width // 2).sin(), waves(position, width // 2).cos()], -1)


def attention(query, key, value, visible, heads, rotary):
    query, key, value = (each.unflatten(2, (heads, -1)).transpose(1, 2) for each in (query, key, value))
    if rotary:
        angle = waves(torch.arange(query.shape[2], device=query.device), query.shape[3] // 2)
        cos, sin = angle.cos(), angle.sin()
        query, key = (
            torch.stack([x[..., ::2] * cos - x[..., 1::2] * sin, x[..., ::2] * sin + x[..., 1::2] * cos], -1).flatten(3)
            for x in (query, key)
        )
    scores = (query @ key.mT / math.sqrt(query.shape[3])).masked_fill(~visible[:, None, None], -math.inf)
    return (scores.softmax(3) @ value).transpose(1, 2).flatten(2)


class LiteralDenoiser:
    """Runs on copies of a `TokenTransformer`'s weights."""

    def __init__(self, denoiser):
        self.weights = {name: value.detach().clone().requires_grad_() for name, value in denoiser.named_parameters()}
        self.layers, self.heads = len(denoiser.transformer.blocks), denoiser.transformer.heads

    def linear(self, x, name):
        return F.linear(x, self.weights[f"{name}.weight"], self.weights[f"{name}.bias"])

    def __call__(self, x, valid, t, words, known):
        """Logits (N, L, K)."""
        w, linear = self.weights, self.linear
        words = F.layer_norm(torch.cat([w["no_text"].expand(len(x), 1, -1), words], 1), words.shape[2:])
        known, width = F.pad(known, (1, 0), value=True), w["embedding.weight"].shape[1]
        h = w["embedding.weight"][x] * math.sqrt(width) + sinusoids(torch.arange(x.shape[1], device=x.device), width)
        time = F.silu(linear(sinusoids(t, width).to(h), "time.0"))
        for block in (f"transformer.blocks.{number}" for number in range(self.layers)):
            scale, shift, cross_scale, cross_shift = linear(time, f"{block}.modulation")[:, None].chunk(4, 2)
            triples = linear(F.layer_norm(h, [width]) * (1 + scale) + shift, f"{block}.triples").chunk(3, 2)
            h = h + linear(attention(*triples, valid, self.heads, rotary=True), f"{block}.mix")
            query = linear(F.layer_norm(h, [width]) * (1 + cross_scale) + cross_shift, f"{block}.queries")
            pairs = linear(words, f"{block}.pairs").chunk(2, 2)
            h = h + linear(attention(query, *pairs, known, self.heads, rotary=False), f"{block}.memory_mix")
            h = h + linear(F.gelu(linear(F.layer_norm(h, [width]), f"{block}.mlp.0")), f"{block}.mlp.2")
        return linear(F.layer_norm(h, [width], w["transformer.norm.weight"], w["transformer.norm.bias"]), "logits")


def bound(logits, x0, xt, valid, t, steps, by_code):
    """The variational term and its auxiliary cross-entropy, averaged within each clip and then over clips."""
    logits = logits.to(torch.promote_types(logits.dtype, torch.float32))
    true = reverse(F.one_hot(x0, len(by_code)).to(logits), xt, t - 1, t, steps, by_code)
    model = reverse(logits.softmax(2), xt, t - 1, t, steps, by_code)
    kl = (true * ((true + 1e-30).log() - (model + 1e-30).log())).sum(2)
    each = kl + 5e-4 * (2 - (t[:, None] - 1) / steps) * F.cross_entropy(logits.mT, x0, reduction="none")
    return ((each * valid).sum(1) / valid.sum(1)).mean()


@torch.no_grad()
def sample(denoiser, valid, words, known, steps, by_code, guidance=2.0, truncation=0.86):
    codes, device = len(by_code), valid.device
    x = torch.where(torch.rand(valid.shape) < MASK_SHARE, codes, torch.randint(codes, valid.shape)).to(device)
    for step in range(steps, 0, -1):
        t = torch.full((len(x),), step, device=device)
        text, null = (denoiser(x, valid, t, words, each).float().log_softmax(2) for each in (known, known & False))
        chances, order = (null + guidance * (text - null)).softmax(2).sort(descending=True)
        kept = torch.zeros_like(chances).scatter(2, order, chances * (chances.cumsum(2) - chances < truncation))
        step_back = reverse(kept / kept.sum(2, keepdim=True), x, t - 1, t, steps, by_code)
        x = torch.multinomial(step_back.flatten(0, 1).clamp(min=0), 1).view_as(x)
    return x
