"""The published BigGAN-deep code, with random weights and statistics that behave like trained ones."""

from itertools import pairwise

import torch
from pytorch_pretrained_biggan import BigGAN, BigGANConfig

CHAINS = {128: (16, 16, 8, 4, 2, 1), 256: (16, 16, 8, 8, 4, 2, 1), 512: (16, 16, 8, 8, 4, 2, 1, 1)}


@torch.no_grad()
def saved_biggan(folder, size=128, width=128, seed=0):
    """Saves a model in the published layout, and returns it."""
    layers = [row for a, b in pairwise(CHAINS[size]) for row in ((False, a, a), (True, a, b))]
    config = BigGANConfig(output_dim=size, channel_width=width, layers=layers)
    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        model = BigGAN(config).eval().requires_grad_(False)
        for module in model.modules():
            if hasattr(module, "weight_orig"):  # a power iteration, or uᵀ·W·v is nowhere near the norm
                matrix = module.weight_orig.flatten(1)
                module.weight_v.copy_(torch.nn.functional.normalize(matrix.T @ module.weight_u, dim=0))
                module.weight_u.copy_(torch.nn.functional.normalize(matrix @ module.weight_v, dim=0))
            if hasattr(module, "running_means"):
                module.running_means.normal_(0, 0.2)
                module.running_vars.uniform_(0.5, 1.5)
            if hasattr(module, "gamma"):
                module.gamma.fill_(0.7)
        model.generator.bn.weight.uniform_(0.3, 0.6)
        model.generator.bn.bias.normal_(0, 0.2)
    folder.mkdir(parents=True, exist_ok=True)
    torch.save(model.state_dict(), folder / "pytorch_model.bin")
    (folder / "config.json").write_text(config.to_json_string())
    return model
