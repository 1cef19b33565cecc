"""The diffusion transformer, against diffusers' and in the systems that take it."""

import pytest
import torch
from torch.testing import assert_close

import registry
from tests.support import FEW_STEPS, TINY_DDPM, normal, randomised
from zoo.architectures.dit import Block, DiT
from zoo.core.errors import ZooError

TINY = {"type": "dit", "patch": 2, "width": 16, "layers": 1, "heads": 2}
CHANNELS, CLASSES, PATCH, WIDTH = 4, 5, 2, 16


def copy(target, weight, bias=None):
    target.load_state_dict({"weight": weight} | ({} if bias is None else {"bias": bias}))


def peer_of(network, side):
    """diffusers' DiT with the same weights. Its table of classes holds the images of the one-hot conditions."""
    from diffusers import DiTTransformer2DModel

    peer = DiTTransformer2DModel(
        num_attention_heads=2,
        attention_head_dim=WIDTH // 2,
        in_channels=CHANNELS,
        num_layers=len(network.blocks),
        sample_size=side,
        patch_size=PATCH,
        num_embeds_ada_norm=CLASSES,
        norm_eps=1e-6,
    )
    copy(peer.pos_embed.proj, network.stem.weight.view(WIDTH, CHANNELS, PATCH, PATCH), network.stem.bias)
    for theirs, mine in zip(peer.transformer_blocks, network.blocks, strict=True):
        embedder, first = theirs.norm1.emb, network.time[0]
        embedder.time_proj.downscale_freq_shift = 0  # the paper's frequencies
        copy(embedder.timestep_embedder.linear_1, first.weight.roll(128, 1), first.bias)  # cosines come first
        copy(embedder.class_embedder.embedding_table, torch.cat([network.condition.weight.T, torch.zeros(1, WIDTH)]))
        projections = (theirs.attn1.to_q, theirs.attn1.to_k, theirs.attn1.to_v)
        for layer, weight, bias in zip(projections, mine.qkv.weight.chunk(3), mine.qkv.bias.chunk(3), strict=True):
            copy(layer, weight, bias)
        for layer, source in [
            (embedder.timestep_embedder.linear_2, network.time[2]),
            (theirs.norm1.linear, mine.modulation),
            (theirs.attn1.to_out[0], mine.out),
            (theirs.ff.net[0].proj, mine.mlp[0]),
            (theirs.ff.net[2], mine.mlp[2]),
        ]:
            copy(layer, source.weight, source.bias)
    copy(peer.proj_out_1, network.modulation.weight, network.modulation.bias)
    channels_last = torch.arange(CHANNELS * PATCH**2).view(CHANNELS, -1).T.flatten()
    copy(peer.proj_out_2, network.head.weight[channels_last], network.head.bias[channels_last])
    return peer.eval()


@pytest.mark.parametrize("side", [4, 10])
def test_the_whole_network_matches_diffusers_at_fractional_times(side):
    network = DiT(patch=PATCH, width=WIDTH, layers=2, heads=2)
    network.serve((CHANNELS, side, side), CLASSES)
    peer = peer_of(randomised(network, scale=0.2), side)
    x, t, labels = normal(3, CHANNELS, side, side), torch.tensor([0.0, 17.25, 998.5]), torch.tensor([4, 0, 2])
    assert_close(network(x, t, torch.eye(CLASSES)[labels]), peer(x, t, labels).sample, atol=1e-3, rtol=1e-3)
    assert_close(network(x, t), peer(x, t, torch.full((3,), CLASSES)).sample, atol=1e-3, rtol=1e-3)


def test_a_block_starts_as_the_identity_and_the_network_at_zero():
    h = normal(2, 9, WIDTH)
    assert torch.equal(Block(WIDTH, 2, local=True)(h, normal(2, 1, WIDTH), 1), h)
    assert not DiT(width=WIDTH, layers=1, heads=2)(normal(2, 3, 4, 4), 7).any()


def test_the_defaults_have_the_size_of_the_papers_small_model():
    with torch.device("meta"):
        count = sum(weight.numel() for weight in DiT(channels=4).parameters())
    assert round((count + 1001 * 384) / 1e6) == 33  # its table 4, with the table of classes


@pytest.mark.parametrize(
    ("base", "conditioner", "asked"),
    [
        ({"extends": "specs/quick/dit.json"}, {"type": "labels", "width": 8}, ({"label": 0}, {"label": 1})),
        (
            {"extends": "specs/quick/text_to_image.json", "metrics": "$remove"},
            None,
            ({"text": "a red circle"}, {"text": "a blue square"}),
        ),
        (TINY_DDPM, {"type": "labels", "width": 8}, ({"label": 0}, {"label": 1})),
    ],
)
def test_it_trains_on_grey_images_and_heeds_its_condition(base, conditioner, asked):
    overrides = {"system.denoiser": TINY, "system.sampler.steps": 2, "data.channels": 1, "data.count": 40}
    overrides |= {"data.size": 8, "system.prediction": "x0"}
    overrides |= {f"train.{name}": value for name, value in FEW_STEPS.items()}
    overrides |= {"system.conditioner": conditioner} if conditioner else {}
    system = registry.load(registry.train(base, "run", overrides).path, precision="fp32")
    first, second = (system.sample(2, **each) for each in asked)
    assert first.shape == (2, 1, 8, 8)
    assert not torch.equal(first, second)


@pytest.mark.parametrize(
    ("overrides", "cause"), [({"system.denoiser.heads": 5}, "divide"), ({"data.size": 30}, "28 or 32")]
)
def test_sizes_that_do_not_fit_are_refused(overrides, cause):
    with pytest.raises(ZooError, match=cause):
        registry.build("specs/quick/dit.json", overrides)


def test_a_local_block_reaches_exactly_the_neighbouring_patches():
    block, h = randomised(Block(WIDTH, 2, local=True)).requires_grad_(False), normal(1, 5 * 4, WIDTH)
    block.out.weight.zero_()  # which silences attention
    touched = h.clone()
    touched[0, 0, 0] += 1
    before, after = (block(each, normal(1, 1, WIDTH), 5) for each in (h, touched))
    assert ((after - before).abs().amax(2)[0] > 0).nonzero()[:, 0].tolist() == [0, 1, 4, 5]
