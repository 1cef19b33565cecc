"""Notices a generator that makes nearly the same image from every latent."""

from collections.abc import Mapping

from torch import Tensor

COLLAPSED = 0.1


def relative_variety(fake: Tensor, real: Tensor) -> Tensor:
    """How much the pixels of fakes vary across the batch, relative to those of real images."""
    spreads = [(batch - batch.mean(0)).square().mean().sqrt() for batch in (fake.detach(), real.detach())]
    return (spreads[0] + 1e-6) / (spreads[1] + 1e-6)


def collapse_warnings(logged: Mapping[str, float]) -> dict[str, str]:
    if logged["variety"] >= COLLAPSED:
        return {}
    message = f"its samples vary {logged['variety']:.1%} as much as real images. Try a lower learning rate."
    return {"collapse": f"The generator has collapsed: {message}"}
