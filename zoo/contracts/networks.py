"""The contracts of the public interfaces of networks."""

from typing import Any

import torch
from hypothesis import strategies as st
from torch import Tensor

from zoo.architectures.adversarial import Encoder, Generator, Head
from zoo.architectures.base import Denoiser
from zoo.architectures.features import FeatureNetwork
from zoo.contracts.base import SEEDS, Draw, contract, normal, require_close, require_images
from zoo.contracts.members import Member, randomised
from zoo.datasets.images import to_bytes

ROWS = st.integers(2, 5)


@contract("architecture", base=Denoiser, examples=4)
def keeps_the_shape_and_heeds_the_step(member: Member, draw: Draw) -> None:
    network, rows = _network(member, draw), draw(ROWS)
    side = network.stride * draw(st.integers(2, 4))
    x, t = normal(draw(SEEDS), rows, network.channels, side, side), torch.arange(rows) + draw(st.integers(0, 900))
    output = _row_by_row(network, x.shape, x, t)
    assert not torch.equal(network(x, t + 50), output), "it ignores the step."


@contract("architecture", base=Generator, examples=4)
def makes_the_images_that_it_declares(member: Member, draw: Draw) -> None:
    network, rows = _network(member, draw), draw(ROWS)
    z = draw(st.floats(1, 10)) * normal(draw(SEEDS), rows, network.latent_dim)
    shape = (rows, network.channels, network.size, network.size)
    require_images(_row_by_row(network, shape, z), shape)


@contract("architecture", base=Encoder, examples=4)
def makes_the_codes_that_it_declares(member: Member, draw: Draw) -> None:
    network, rows = _network(member, draw), draw(ROWS)
    images = normal(draw(SEEDS), rows, network.channels, network.size, network.size).tanh()
    _row_by_row(network, (rows, network.latent_dim), images)


@contract("architecture", base=Head, examples=4)
def gives_each_code_a_score(member: Member, draw: Draw) -> None:
    network, rows = _network(member, draw), draw(ROWS)
    _row_by_row(network, (rows,), normal(draw(SEEDS), rows, network.latent_dim or 5))


@contract("architecture", base=FeatureNetwork, examples=2)
def describes_each_image_and_its_own_protocol(member: Member, draw: Draw) -> None:
    network, rows = member.create().eval(), draw(ROWS)
    pixels = to_bytes(normal(draw(SEEDS), rows, draw(st.sampled_from([3, 1])), 16, 16))
    with torch.no_grad():
        _row_by_row(lambda images: network(images).pooled, (rows, network(pixels).pooled.shape[1]), pixels)
    assert network.label, "give it a label for the names of scores."
    assert "weights" in network.protocol, 'its protocol must hold a hash of its "weights".'


def _network(member: Member, draw: Draw) -> Any:
    return randomised(member.create(), draw(SEEDS)).requires_grad_(False).eval()


def _row_by_row(network: Any, shape: tuple[int, ...], *inputs: Tensor) -> Tensor:
    """The output, which in evaluation mode must be the same for an example alone."""
    output: Tensor = network(*inputs)
    assert output.shape == shape, f"its output has the shape {tuple(output.shape)}, not {tuple(shape)}."
    assert output.isfinite().all(), "its output is not finite."
    require_close(network(*(each[-1:] for each in inputs)), output[-1:], "an output depends on its batch.", 1e-3)
    return output
